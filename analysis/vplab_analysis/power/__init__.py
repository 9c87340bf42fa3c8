"""The power of a design's tests, from studies of simulated people."""

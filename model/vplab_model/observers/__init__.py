"""Models that take the same course as people."""

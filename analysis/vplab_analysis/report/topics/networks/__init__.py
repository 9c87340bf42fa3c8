"""The two-stream networks."""

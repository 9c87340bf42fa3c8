"""From the lines of a journal up to a whole person."""

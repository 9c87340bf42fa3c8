"""From degrees and contrasts to the pixels of one screen, in NumPy."""

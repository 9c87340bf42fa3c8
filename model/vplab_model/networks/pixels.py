"""The conventions for a network's images, which are whole grey levels on a square canvas that is mostly blank."""

GREY = 127
FULL_CONTRAST = 128

Span = tuple[int, int]
Region = tuple[Span, Span]
"""A rectangle of pixels: its rows and its columns, each as a start and a stop."""

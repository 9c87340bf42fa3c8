"""A network's images: whole grey levels on a square canvas, of which only a region need not be blank."""

GREY = 127
FULL_CONTRAST = 128

Span = tuple[int, int]
Region = tuple[Span, Span]
"""Rows and columns, each as a start and a stop."""

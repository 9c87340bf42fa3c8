"""Tests and fits on plain numbers. They know nothing of a study."""

"""The CNN invariance study."""

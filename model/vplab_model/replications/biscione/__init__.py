"""The CNN invariance study of Biscione and Bowers (2022)."""

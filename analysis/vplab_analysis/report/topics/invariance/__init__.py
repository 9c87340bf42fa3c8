"""The CNN invariance study, which replicates Biscione and Bowers (2022)."""

"""Replications of the network studies of Manenti et al. (2023) and of Biscione and Bowers (2022)."""

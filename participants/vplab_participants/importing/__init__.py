"""Importing other programs' tables of trials and of thresholds."""

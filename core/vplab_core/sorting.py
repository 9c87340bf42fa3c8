"""Sorting names in the order that people expect."""

from natsort import natsort_keygen, ns

natural_key = natsort_keygen(alg=ns.IGNORECASE)
"""A sort key that puts `day2` before `day10`."""

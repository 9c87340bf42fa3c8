"""Bringing two copies of people's records together, for the backup and for merging."""

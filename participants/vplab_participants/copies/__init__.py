"""Joining two copies of people's records: the backup, and merging."""

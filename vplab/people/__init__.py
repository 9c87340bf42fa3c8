"""The wiring for people: sessions, their status, the backup and merging."""

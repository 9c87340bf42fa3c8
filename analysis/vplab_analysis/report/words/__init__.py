"""Wording. Each function takes results, and returns text or a table."""

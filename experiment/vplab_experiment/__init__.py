"""Presenting sessions to people, in the lab's booth (`booth`) or in their own browser (`web`).

Both take their pixels from `screen` and their instructions from `wording`. The booth's hardware is in `devices`.
"""

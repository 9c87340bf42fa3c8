"""Reading what was stored in formats 1 and 2, so that the other modules need to know only the current format.

Each function takes stored data, and returns it as the current format has it. Nothing is written here.
"""

"""Reading formats 1 and 2. No other module knows that they exist.

Each function takes stored data, and returns it as today's format has it. Nothing is written here.
"""

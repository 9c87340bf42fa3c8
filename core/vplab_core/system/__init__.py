"""Processes, memory, the terminal and the import of a lab's own code."""

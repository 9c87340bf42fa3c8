"""The parts of the report. Each topic has a file or a folder, with its words and its figures."""

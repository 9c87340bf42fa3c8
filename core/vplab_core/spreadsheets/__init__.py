"""Reading the tables that users bring from other programs. Start at `reading.read_sheet`."""

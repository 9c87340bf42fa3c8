"""The commands that write the report and run the power analysis."""

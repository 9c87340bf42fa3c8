"""The wiring for the report and the power analysis."""

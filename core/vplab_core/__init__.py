"""What every other package builds on, with no science in it: errors, settings, files, tables and processes."""

"""Drawing. Each function takes results, and returns a figure."""

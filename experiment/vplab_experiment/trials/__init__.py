"""The logic of a sitting and of its trials, on any devices."""

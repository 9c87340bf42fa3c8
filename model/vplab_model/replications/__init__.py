"""The network studies of the two papers."""

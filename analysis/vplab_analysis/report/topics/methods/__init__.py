"""The methods section."""

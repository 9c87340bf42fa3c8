"""A dataset that is safe to share."""

"""Faster ways to AlexNet's exact responses."""

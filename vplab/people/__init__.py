"""The commands that deal with participants: enrolling them, running their sessions, and looking after their data."""

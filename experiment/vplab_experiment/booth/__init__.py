"""The booth: a session, from its checks to its last trial."""

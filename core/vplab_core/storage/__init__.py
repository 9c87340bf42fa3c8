"""Writing vplab's own files so that a crash loses nothing."""

"""What vplab writes, so that a crash loses nothing."""

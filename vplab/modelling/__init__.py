"""The commands for networks and model observers. They turn options into jobs, and decide where those run."""

"""The wiring for networks and model observers: from options to jobs, and where those run."""

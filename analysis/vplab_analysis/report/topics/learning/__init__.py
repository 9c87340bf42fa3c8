"""Learning and transfer: the results of the people from one source."""

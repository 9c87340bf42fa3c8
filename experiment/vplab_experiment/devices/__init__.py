"""The devices of a booth, real and virtual."""

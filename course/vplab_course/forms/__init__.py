"""The two ways to write a study down. Both end in a `Course`."""

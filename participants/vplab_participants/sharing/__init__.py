"""Writing a de-identified copy of a dataset, which is safe to share."""

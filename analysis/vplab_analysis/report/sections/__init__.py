"""Which results, words and figures make up each part of the page."""

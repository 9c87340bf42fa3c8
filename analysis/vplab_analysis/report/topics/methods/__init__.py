"""The methods section, in paragraphs that are ready to paste into a paper."""

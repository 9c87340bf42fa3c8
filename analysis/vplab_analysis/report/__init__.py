"""The report: one page, with its tables and its figures.

Start at `build.py`, which asks each of the `topics` for a `Section` of the page (`page.py`). Then `write.py` draws the
figures and saves the files. The other modules hold the wording, the tests and the plots that several topics share.
"""

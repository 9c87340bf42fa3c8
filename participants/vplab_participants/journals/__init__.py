"""The files that hold all that is known of a person: their log, and a journal for each session.

`journal` is the file format that both use. `log`, `headers` and `entries` define the lines, and `formats` converts
them. `records` reads a whole person, and `soundness` checks that none of their records is lost or misplaced.
"""

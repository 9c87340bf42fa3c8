"""Importing other programs' tables of trials and of thresholds. `store.import_files` runs three steps.

1. Reading: `rows` turns each file into rows, with the help of `layouts`, `roles`, `values` and `stages`.
2. Planning: `plan` scores `withheld` responses, checks the `levels`, divides the rows into `sessions` and settles their
   `questions`. Then `matching` compares the sessions with those that are stored, and `ordering` numbers the new ones.
3. Writing: `writing` stores all of the plan, or none.
"""

"""The command `vplab import`, which adds data that other software has collected."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from vplab_core.errors import counted
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.store import import_files

from vplab.people.backups import after_change
from vplab.workspace import Workspace


def _total(added: pd.DataFrame) -> str:
    counts = {"trial": added["n_trials"].sum(), "threshold": added["n_thresholds"].sum()}
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count) or "0 trials"
    people = counted(added["participant"].nunique(), "person", "people")
    return f"Imported {what} in {counted(len(added), 'session')} of {people}."


def import_trials(space: Workspace, files: Sequence[Path], options: ImportOptions) -> pd.DataFrame:
    """Store the files' sessions, say what was understood, and return a row for each session added."""
    added, notes, changed = import_files(space.register, files, options, space.settings)
    space.say_all([*notes, _total(added)])
    after_change(space, changed)
    return added

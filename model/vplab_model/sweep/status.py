"""Which runs are done, running, queued or failed. Importing this needs no torch."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from vplab_core.errors import UserError
from vplab_core.storage.locks import lock_file, locked
from vplab_participants import runs

LOCK = "run.lock"


def slurm_jobs() -> set[str] | None:
    """Return the IDs of Slurm's queued and running jobs, or None if Slurm cannot be asked."""
    if shutil.which("squeue") is None:
        return None
    try:
        command = ["squeue", "--noheader", "--array", "--format=%i"]
        return set(subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.split())
    except subprocess.SubprocessError:
        return None


def _in_use(folder: Path) -> bool:
    """Tell whether some program holds a run's lock."""
    try:
        with locked(folder / LOCK, "busy"):
            return False
    except UserError:
        return True


def held_outside_slurm(folder: Path) -> bool:
    """Tell whether a run's lock is held by a program that is not a Slurm job."""
    state = runs.read_state(folder)
    if state and state.slurm_job:
        return False
    return _in_use(folder)


def busy_note(folder: Path) -> str:
    """Explain why a run was left alone. Without `flock`, a lock outlives a program killed on another machine."""
    return f"Another program holds {lock_file(folder / LOCK)}. If none is running on any machine, delete that file."


def run_folders(root: Path) -> list[Path]:
    """Return the folder of every run below `root` that was started or submitted."""
    return sorted({path.parent for name in (runs.RESULT, runs.STATE) for path in root.rglob(name)})


def _state_name(folder: Path, state: runs.RunState | None, held_by_slurm: set[str] | None) -> str:
    if state is None:
        return "done" if (folder / runs.RESULT).exists() else "interrupted"
    if state.state == "failed":
        return "failed"
    if not state.slurm_job:
        return "running" if _in_use(folder) else "interrupted"
    if held_by_slurm is None or state.slurm_job in held_by_slurm:  # where Slurm cannot be asked, the record stands
        return state.state
    return "interrupted"


def run_status(folders: Iterable[Path]) -> pd.DataFrame:
    """Return each run's `folder`, `state` and `error`. A run whose program is gone is `interrupted`."""
    states = {folder: runs.read_state(folder) for folder in folders}
    any_submitted = any(state and state.slurm_job for state in states.values())
    held_by_slurm = slurm_jobs() if any_submitted else None
    rows = []
    for folder, state in states.items():
        error = state.error if state else ""
        rows.append((folder, _state_name(folder, state, held_by_slurm), error))
    return pd.DataFrame(rows, columns=["folder", "state", "error"])

"""The format of a network's run: a folder that the model package writes and the analysis package reads.

`result.json` is written once, whole, so its presence means that the run is done. Until then `state.json`
says whether it is queued, running or failed.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict
from vplab_core.errors import Damaged, UserError
from vplab_core.settings import validate
from vplab_core.storage.files import portable
from vplab_core.storage.records import damaged, read_record, write_record

from vplab_participants.upgrade.records import upgraded_run_settings

RESULT = "result.json"
STATE = "state.json"
TWIN = "twin"
"""The subfolder of a model observer's run that holds its twin, which took only the tests."""
MENDED_MODEL = {"revision": 2}
"""The mark of the present model observer, which is stored among a run's settings. A run without it is of an earlier
model, which had one read-out for all tasks that judge the same field, a gain for each task, and no twin."""
CORRECTED_EMBEDDING = {"embedding_revision": 2}
"""The mark of a same/different network that is built as its authors' code builds it. It is stored among a run's
settings. A run with `embedding = "code"` and no such mark had dropout and pooling, which the authors' network lacks."""


def without_hash(variant: str) -> str:
    """Return a variant's name without the hash of its settings at the end."""
    return variant.rpartition("_")[0] or variant


class RunResult(BaseModel):
    """What a finished run stores."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null")

    labels: dict[str, Any]
    """The columns that identify this run in every table."""
    settings: dict[str, Any]
    seed: int
    tables: dict[str, dict[str, list[Any]]]
    """Each table of measurements, by column."""
    details: dict[str, Any]
    """Facts about how the run was computed, such as its engine, device, steps and pictures."""
    versions: dict[str, str]
    seconds: float

    @property
    def identity(self) -> str:
        """A key made of the run's labels. Two results with the same key are copies of one run."""
        return repr(sorted(self.labels.items()))


class RunState(BaseModel):
    """Where an unfinished run stands."""

    state: Literal["queued", "running", "failed"]
    progress: float = 0
    slurm_job: str | None = None
    error: str = ""
    traceback: str = ""


def read_result(folder: Path) -> RunResult:
    """Read a finished run."""
    record = read_record(folder / RESULT)
    try:
        result = RunResult.model_validate(record)
        return result.model_copy(update={"settings": upgraded_run_settings(result.settings)})
    except (LookupError, TypeError, ValueError, UserError):
        raise damaged(folder / RESULT, "it is not the record of a run") from None


class Runs(NamedTuple):
    """The finished runs below a folder, keyed by each run's own folder."""

    results: dict[Path, RunResult]
    set_aside: dict[Path, str]
    """The reason for each run that is left out."""


def read_runs(root: Path) -> Runs:
    """Read every finished run. Those that are damaged, or are copies of another, are set aside."""
    read: dict[Path, RunResult] = {}
    set_aside: dict[Path, str] = {}
    for folder in sorted(path.parent for path in root.rglob(RESULT)):
        try:
            read[folder] = read_result(folder)
        except Damaged as error:
            set_aside[folder] = f"{error} Or delete it, and run it again."

    def originals_first(folder: Path) -> tuple[bool, int]:
        """Sort an original before its copies. It is the one in its variant's folder that has the shortest path."""
        misplaced = folder.relative_to(root).parts[:1] != (read[folder].labels.get("variant"),)
        return misplaced, len(str(folder))

    originals: dict[str, Path] = {}
    for folder in sorted(read, key=originals_first):
        original = originals.setdefault(read[folder].identity, folder)
        if original != folder:
            set_aside[folder] = f"{folder} is a copy of {original}. Move it out of the study."
    return Runs({folder: result for folder, result in read.items() if folder not in set_aside}, set_aside)


def by_variant(results: Iterable[RunResult]) -> dict[str, list[RunResult]]:
    """Group runs by the name of their variant."""
    variants: dict[str, list[RunResult]] = {}
    for result in results:
        variants.setdefault(result.labels["variant"], []).append(result)
    return variants


def folder_of(variant: Path, *, group: str, run: int) -> Path:
    """Return the folder of a group's run.

    A name that Windows forbids is changed, unless a finished run is already stored under it.
    """
    place = Path(group, f"run-{run:03d}")
    return variant / (place if (variant / place / RESULT).exists() else portable(place))


def files_of(folder: Path) -> list[Path]:
    """Return what a finished run has stored: its result, and any journals and weights."""
    return [folder / RESULT, *sorted(folder.rglob("*.jsonl")), *folder.glob("*.safetensors")]


def write_result(folder: Path, result: RunResult) -> None:
    """Store a finished run."""
    write_record(folder / RESULT, result.model_dump(mode="json"))
    (folder / STATE).unlink(missing_ok=True)


def write_state(folder: Path, state: RunState) -> None:
    """Store where a run stands."""
    with suppress(PermissionError):  # on Windows, while another program is reading it
        write_record(folder / STATE, state.model_dump(), sync=False)


def read_state(folder: Path) -> RunState | None:
    """Return where a run stands, or None if it is done or was never started."""
    try:
        if (folder / RESULT).exists():
            return None
        return validate(RunState, read_record(folder / STATE), folder / STATE)
    except (UserError, OSError):  # a worker may be replacing or removing it, and it holds no measurement
        return None


def _with_nan(values: list[Any]) -> list[Any]:
    """Restore the NaNs, which JSON holds as null."""
    return [math.nan if value is None else value for value in values]


def gather(results: Iterable[RunResult], table: str) -> pd.DataFrame:
    """Join the same table of many runs, adding each run's labels as columns."""
    frames = []
    for result in results:
        if columns := result.tables.get(table):
            filled = {name: _with_nan(values) for name, values in columns.items()}
            frames.append(pd.DataFrame(result.labels | filled))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

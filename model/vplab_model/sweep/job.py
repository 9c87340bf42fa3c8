"""What a job is, what its work is given, and what that work returns."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from vplab_core.errors import UserError
from vplab_core.system.output import ShowProgress
from vplab_participants import runs

NUMPY = "numpy"
"""The name that stands in for a device where the work needs no torch."""


class Measurements(NamedTuple):
    """What a job's work returns: tables and other details, which are stored in the run's result.json."""

    tables: dict[str, pd.DataFrame]
    details: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a job's work is given."""

    folder: Path
    seed: int
    device: str
    report: ShowProgress


class OwnCode(NamedTuple):
    """The folder that holds a lab's own classes, and the import paths of those that a job needs."""

    folder: Path = Path()
    names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run of a network or a model. It can be pickled, and needs no internet."""

    folder: Path
    labels: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    work: Callable[[Context], Measurements]
    own_code: OwnCode = field(default_factory=OwnCode)
    recipe: dict[str, Any] | None = None
    """The settings that determine this run, where `settings` also holds some that do not. A run in another variant with
    the same recipe and seed is the same run, and can be adopted."""

    def __post_init__(self) -> None:
        # The settings are compared with stored ones, in which every tuple has become a list.
        object.__setattr__(self, "settings", json.loads(json.dumps(self.settings)))

    @property
    def name(self) -> str:
        """The labels that tell this run from the others in its variant."""
        return " ".join(str(value) for key, value in self.labels.items() if key != "variant")

    @property
    def is_done(self) -> bool:
        """Whether its result is stored."""
        return (self.folder / runs.RESULT).exists()


def missing(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that have no result. A result with other settings is refused, never overwritten."""
    todo = []
    for job in jobs:
        if not job.is_done:
            todo.append(job)
        elif runs.read_result(job.folder).settings != job.settings:
            raise UserError(f"{job.folder} holds a run with other settings. Move it away, or rename the group.")
    return todo

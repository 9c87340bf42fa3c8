"""What a researcher may want in a notebook: gaze samples, a task's stimulus, and a trained network."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from vplab_core import limits
from vplab_core.errors import UserError, choose, listed
from vplab_core.settings import validate
from vplab_core.storage.files import damaged
from vplab_course.task import Task
from vplab_course.trial import to_frames
from vplab_experiment.devices.booth import SAMPLE_FIELDS
from vplab_participants.journals.entries import AttemptRow
from vplab_stimuli.stimulus import Grid

from vplab.workspace import Workspace

if TYPE_CHECKING:
    from vplab_model.trained import TrainedNetwork

    from vplab.modelling.simulations import Options

_ATTEMPT_COLUMNS = ("sitting", "trial", "attempt", "outcome")


def _samples(folder: Path, row: AttemptRow) -> pd.DataFrame:
    path = folder / str(row.gaze_file)
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            samples = pd.DataFrame({name: file[name] for name in SAMPLE_FIELDS})
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise damaged(path, f"it cannot be read ({type(error).__name__})") from error
    begun = np.searchsorted(list(row.onsets.values()), samples["time_s"], side="right")
    phases = np.array([None, *map(str, row.onsets)])[begun]
    return samples.assign(
        sitting=row.sitting, trial=row.trial, attempt=row.attempt, outcome=str(row.outcome), phase=phases
    )


def gaze(space: Workspace, participant: str, number: int) -> pd.DataFrame:
    """Return every gaze sample of a session."""
    sessions = {session.number: session for session in space.register.person(participant).sessions}
    if number not in sessions:
        raise UserError(f"'{participant}' has no session {number}. Their sessions: {listed(sessions) or 'none'}.")
    rows = [row for row in sessions[number].events(AttemptRow) if row.gaze_file]
    if not rows:
        why = "They are kept where `vplab run` tracks fixation."
        raise UserError(f"Session {number} of '{participant}' has no gaze samples. {why}")
    table = pd.concat([_samples(sessions[number].folder, row) for row in rows], ignore_index=True)
    return table[[*_ATTEMPT_COLUMNS, "phase", *SAMPLE_FIELDS]]


def stimulus(
    space: Workspace,
    name: str,
    changes: Mapping[str, Any],
    *,
    group: str | None,
    level: float | None,
    more: bool,
    pixels_per_degree: float | None,
    seed: int,
) -> NDArray[np.float32]:
    """Draw the stimulus of a task's first condition, with changed settings."""
    examples, screen = space.settings.examples, space.rig.screen
    if group is not None:
        examples = [example for example in examples if example.group == space.settings.group(group).name]
    tasks: dict[str, Task] = {}
    for example in examples:
        for each in example.course.tasks:
            tasks.setdefault(each.name, each)
    task = tasks[choose("task", name, tasks)]
    level = task.procedure.easy_level if level is None else level
    typical = task.variants[0]
    base = validate(type(typical), typical.values() | dict(changes), "The stimulus")
    task = Task(**{key: getattr(task, key) for key in Task.model_fields} | {"stimulus": base, "vary": {}})
    target = task.pair(0, level, more=more)[0]
    drawn = validate(type(target), target.values(), "The stimulus at this level")
    scale = screen.pixels_per_degree(drawn.eccentricity_deg) if pixels_per_degree is None else pixels_per_degree
    if not 0 < scale < math.inf:
        raise UserError(f"pixels_per_degree is {scale}. It must be above 0.")
    if fault := drawn.too_fine(scale):
        raise UserError(f"{fault}, or raise pixels_per_degree.")
    frames = to_frames(task.stimulus_s(level), screen.refresh_hz)
    pixels = (frames if drawn.moves else 1) * (2 * drawn.reach_deg * scale) ** 2
    limits.check_count("Pixels of the stimulus", int(pixels), limits.TRIAL_PIXELS, "Lower pixels_per_degree.")
    grid = Grid.square(drawn.reach_deg, scale, frames=frames, refresh_hz=screen.refresh_hz)
    with space.importing([task]):
        return np.array(list(drawn.frames(grid, np.random.default_rng(seed))), dtype=np.float32)


def network(space: Workspace, options: "Options", run: int) -> "TrainedNetwork":
    """Return one run's network: as it was kept, or else trained again from its seed."""
    from vplab_model.trained import trained_network

    from vplab.modelling import simulations

    if options.observer == "reweighting":
        raise UserError("The reweighting model has no network. Use observer='network', or leave it out.")
    job = next(job for job in simulations.plan(space, options) if job.labels["run"] == run)
    return trained_network(job, space.settings.compute, space.say)

"""The table of measures: how one observer did in each session, task and condition."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from vplab_course.procedures.procedure import Adaptive, pooled
from vplab_course.procedures.staircase import Staircase
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Measure
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.scoring import track_thresholds

from vplab_analysis.measures.cells import Cell, MeasureKey, TaskMeasure
from vplab_analysis.measures.choices import mean_rating
from vplab_analysis.measures.fits import FittedThreshold, fit_cells
from vplab_analysis.measures.staircases import mean_of_reversals
from vplab_analysis.statistics.detection import Detection, forced_choice_d_prime


class MeasureRow(NamedTuple):
    """One session, task and condition."""

    stage: str
    session: int
    task: str
    condition: str
    measure: Measure
    n_trials: int
    """Answered main trials."""
    n_scored: int
    """Those that have a right answer, and are no outlier."""
    n_correct: int
    accuracy: float
    threshold: float = math.nan
    threshold_low: float = math.nan
    threshold_high: float = math.nan
    """The 95% interval."""
    percent_correct: float = math.nan
    """What the threshold stands for."""
    note: str = ""
    """Why a threshold is missing or doubtful."""
    finished: bool = True
    counted: bool = True
    """Whether the session counts towards its stage, and so enters the changes."""
    method: str = "fit"
    """Or "reported", for a threshold that was imported without its trials."""
    extrapolated: bool = False
    """Whether the fit lies far outside the tested levels, and so is held at its bound."""
    threshold_reversals: float = math.nan
    """The geometric mean of a staircase's reversals."""
    threshold_procedure: float = math.nan
    """The own estimate of any other adaptive procedure, such as QUEST+."""
    unit: str = ""
    """The field that has the level. An import has none, or "1/level" if higher was harder."""
    chance: float = math.nan
    d_prime: float = math.nan
    criterion: float = math.nan
    response_time: float = math.nan
    """The median."""
    noise_sd: float = math.nan
    rating: float = math.nan
    """The mean of the task's first rating, whose choices count from 1."""

    @property
    def key(self) -> MeasureKey:
        """The task and condition."""
        return MeasureKey(self.task, self.condition)

    def as_threshold(self) -> "MeasureRow":
        """Return the row with its threshold as the measure. One that the levels were not chosen to find may be none."""
        is_guess = self.extrapolated and self.measure != "threshold"
        return self._replace(measure="threshold", threshold=math.nan if is_guess else self.threshold)


def _noise_sd(cell: Cell) -> float:
    if cell.task:
        return cell.task.noise_sd
    header = cell.score.session.header
    value = cell.key.condition.replace(",", ".")
    is_noise = isinstance(header, ImportHeader) and header.conditions_are_noise
    return float(value) if is_noise and value.replace(".", "", 1).isdecimal() else math.nan


def _row(cell: Cell, how: TaskMeasure, fitted: FittedThreshold) -> MeasureRow:
    session = cell.score.session
    tally = cell.score.tally(cell.among)
    times = cell.score.response_time[cell.among & np.isfinite(cell.score.response_time)]
    detection = fitted.detection or cell.detection()
    if isinstance(cell.task, ScriptedTask) and how.measure == "accuracy" and len(cell.task.procedure.counts()) == 1:
        detection = Detection(d_prime=forced_choice_d_prime(tally, choices=len(cell.task.answers)))
    return MeasureRow(
        stage=session.stage,
        session=session.number,
        task=cell.key.task,
        condition=cell.key.condition,
        measure=how.measure,
        n_trials=int(cell.among.sum()),
        n_scored=tally.total,
        n_correct=tally.correct,
        accuracy=tally.accuracy,
        threshold=fitted.threshold,
        threshold_low=fitted.low,
        threshold_high=fitted.high,
        percent_correct=fitted.percent_correct,
        note=fitted.note,
        finished=session.finished,
        counted=cell.counted,
        method="reported" if cell.reported else "fit",
        extrapolated=fitted.at_bound,
        unit=cell.unit,
        chance=cell.chance if tally.total else math.nan,
        d_prime=detection.d_prime,
        criterion=detection.criterion,
        response_time=float(np.median(times)) if len(times) else math.nan,
        noise_sd=_noise_sd(cell),
        rating=mean_rating(cell),
    )


def measure_person(cells: Sequence[Cell], ways: dict[MeasureKey, TaskMeasure], lapse: float) -> list[MeasureRow]:
    """Measure each of a person's cells.

    Parameters
    ----------
    lapse
        The fixed lapse rate of the fits.

    Returns
    -------
    list of Measured
        A row for each cell. Thresholds are linear, in the unit of the task's level.
    """
    tracks = {session: track_thresholds(session) for session in {cell.score.session for cell in cells}}
    rows = []
    for cell, fitted in zip(cells, fit_cells(cells, ways, lapse), strict=True):
        row = _row(cell, ways[cell.key], fitted)
        if cell.task and isinstance(cell.task.procedure, Adaptive):
            own = pooled(track.level for track in tracks[cell.score.session][cell.key])
            is_staircase = isinstance(cell.task.procedure, Staircase)
            row = row._replace(threshold_reversals=own) if is_staircase else row._replace(threshold_procedure=own)
        elif ways[cell.key].has_tracks:
            row = row._replace(threshold_reversals=pooled(map(mean_of_reversals, cell.staircases())))
        rows.append(row)
    return rows

"""The table of measures: how one observer did in each session, task and condition."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from vplab_course.criterion import Tally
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
    """A row of the table of measures: one observer's result in one session, task and condition."""

    stage: str
    session: int
    task: str
    condition: str
    measure: Measure
    n_trials: int
    """The number of main trials that were answered."""
    n_scored: int
    """The number of those that have a right answer, and are not outliers."""
    n_correct: int
    accuracy: float
    threshold: float = math.nan
    threshold_low: float = math.nan
    threshold_high: float = math.nan
    """`threshold_low` and `threshold_high` are the threshold's 95% interval."""
    percent_correct: float = math.nan
    """The percentage of right answers at the threshold."""
    note: str = ""
    """Why a threshold is missing or doubtful."""
    finished: bool = True
    counted: bool = True
    """Whether the session counts towards its stage, and so enters the changes."""
    method: str = "fit"
    """How the threshold was found: "fit", or "reported" if it was imported without its trials."""
    extrapolated: bool = False
    """Whether the fit lies far outside the tested levels, and so is held at its bound."""
    threshold_reversals: float = math.nan
    """The geometric mean of a staircase's reversals."""
    threshold_procedure: float = math.nan
    """The estimate that any other adaptive procedure, such as QUEST+, gives by itself."""
    unit: str = ""
    """The stimulus field that the level sets. For an import it is "", or "1/level" if higher levels were harder."""
    chance: float = math.nan
    d_prime: float = math.nan
    criterion: float = math.nan
    response_time: float = math.nan
    """The median response time, in seconds."""
    noise_sd: float = math.nan
    rating: float = math.nan
    """The mean of the task's first rating, whose choices count from 1."""

    @property
    def key(self) -> MeasureKey:
        """The task and condition."""
        return MeasureKey(self.task, self.condition)

    def as_threshold(self) -> "MeasureRow":
        """Return the row with its threshold as the measure.

        If the task was not meant to find a threshold, one that lies at its bound is taken as missing.
        """
        is_guess = self.extrapolated and self.measure != "threshold"
        return self._replace(measure="threshold", threshold=math.nan if is_guess else self.threshold)


def tally_of(rows: Sequence[MeasureRow]) -> Tally:
    """Add up the right answers and the scored trials of some rows."""
    return Tally(sum(row.n_correct for row in rows), sum(row.n_scored for row in rows))


def _noise_sd(cell: Cell) -> float:
    """Return the SD of the external noise. In an import, the condition's name may state it."""
    if cell.task:
        return cell.task.noise_sd
    header = cell.score.session.header
    value = cell.key.condition.replace(",", ".")
    is_noise = isinstance(header, ImportHeader) and header.conditions_are_noise
    return float(value) if is_noise and value.replace(".", "", 1).isdecimal() else math.nan


def _row(cell: Cell, task_measure: TaskMeasure, fitted: FittedThreshold) -> MeasureRow:
    session = cell.score.session
    tally = cell.score.tally(cell.among)
    times = cell.score.response_time[cell.among & np.isfinite(cell.score.response_time)]
    detection = fitted.detection or cell.detection()
    if (
        isinstance(cell.task, ScriptedTask)
        and task_measure.measure == "accuracy"
        and len(cell.task.procedure.counts()) == 1
    ):
        detection = Detection(d_prime=forced_choice_d_prime(tally, choices=len(cell.task.answers)))
    return MeasureRow(
        stage=session.stage,
        session=session.number,
        task=cell.key.task,
        condition=cell.key.condition,
        measure=task_measure.measure,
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


def measure_person(
    cells: Sequence[Cell], task_measures: dict[MeasureKey, TaskMeasure], lapse: float
) -> list[MeasureRow]:
    """Measure each of a person's cells.

    Parameters
    ----------
    lapse
        The fixed lapse rate of the fits.

    Returns
    -------
    list of MeasureRow
        A row for each cell. Thresholds are linear, in the unit of the task's level.
    """
    tracks = {session: track_thresholds(session) for session in {cell.score.session for cell in cells}}
    rows = []
    for cell, fitted in zip(cells, fit_cells(cells, task_measures, lapse), strict=True):
        row = _row(cell, task_measures[cell.key], fitted)
        if cell.task and isinstance(cell.task.procedure, Adaptive):
            estimate = pooled(track.level for track in tracks[cell.score.session][cell.key])
            is_staircase = isinstance(cell.task.procedure, Staircase)
            row = (
                row._replace(threshold_reversals=estimate)
                if is_staircase
                else row._replace(threshold_procedure=estimate)
            )
        elif task_measures[cell.key].has_tracks:
            row = row._replace(threshold_reversals=pooled(map(mean_of_reversals, cell.staircases())))
        rows.append(row)
    return rows

"""The table of measures: how one observer did in each session, task and condition."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from vplab_course.procedures.procedure import Adaptive, Threshold, pooled, weibull_percent
from vplab_course.task import Measure
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import track_thresholds

from vplab_analysis.measures.cells import Cell, Key, Measuring, Method, measuring
from vplab_analysis.measures.staircases import read_track
from vplab_analysis.tests.weibull import fit_weibull

FAR_OUTSIDE = 2
"""A fitted threshold that lies beyond the tested levels by more than this factor is a guess."""


class Measured(NamedTuple):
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
    threshold: float
    percent_correct: float
    """What the threshold stands for."""
    note: str
    """Why a threshold, or that of some tracks, is missing or doubtful."""
    finished: bool
    counted: bool
    """Whether the session counts towards its stage, and so enters the changes."""
    method: str = ""
    extrapolated: bool = False
    """Whether the threshold is far outside the tested levels, and so enters no index."""
    response_time: float = math.nan
    """The median."""
    noise_sd: float = math.nan

    @property
    def key(self) -> Key:
        """The task and condition."""
        return Key(self.task, self.condition)

    @property
    def usable_threshold(self) -> float:
        """The threshold, unless it is extrapolated."""
        return math.nan if self.extrapolated else self.threshold


class _Found(NamedTuple):
    threshold: Threshold
    percent_correct: float
    extrapolated: bool = False


def _fitted(cell: Cell, lapse: float) -> _Found:
    used = cell.with_level & cell.score.scored
    level = cell.score.level[used]
    fit = fit_weibull(level, n_correct=cell.score.correct[used].astype(float), n_total=np.ones(len(level)), lapse=lapse)
    if not fit.identifiable or fit.inside_range:
        return _Found(Threshold(fit.alpha, fit.reason), weibull_percent(lapse))
    far = not level.min() / FAR_OUTSIDE <= fit.alpha <= level.max() * FAR_OUTSIDE
    note = "far outside the tested levels, so left out of the indices" if far else "outside the tested levels"
    return _Found(Threshold(fit.alpha, note), weibull_percent(lapse), extrapolated=far)


def _of_tracks(tracks: Sequence[Threshold]) -> Threshold:
    reasons = Counter(track.note for track in tracks if track.note)
    note = "; ".join(f"{count} of {len(tracks)} tracks: {reason}" for reason, count in reasons.items())
    return Threshold(pooled(track.level for track in tracks), note)


def _from_reversals(cell: Cell) -> _Found:
    tracks = [read_track(run) for run in cell.staircases()]
    settled = np.concatenate([[], *(answers for threshold, answers in tracks if not math.isnan(threshold.level))])
    percent = 100 * float(settled.mean()) if len(settled) else math.nan
    return _Found(_of_tracks([threshold for threshold, _ in tracks]), percent)


def _noise_sd(cell: Cell) -> float:
    if cell.task:
        return math.nan if "noise_sd" in cell.task.vary else cell.task.stimulus.noise_sd
    header = cell.score.session.header
    value = cell.key.condition.replace(",", ".")
    is_noise = isinstance(header, ImportHeader) and header.conditions_are_noise
    return float(value) if is_noise and value.replace(".", "", 1).isdecimal() else math.nan


def _row(cell: Cell, how: Measuring, found: _Found) -> Measured:
    session = cell.score.session
    tally = cell.score.tally(cell.among)
    times = cell.score.response_time[cell.among & np.isfinite(cell.score.response_time)]
    return Measured(
        stage=session.stage,
        session=session.number,
        task=cell.key.task,
        condition=cell.key.condition,
        measure=how.measure,
        n_trials=int(cell.among.sum()),
        n_scored=tally.total,
        n_correct=tally.correct,
        accuracy=tally.accuracy,
        threshold=found.threshold.level,
        percent_correct=found.percent_correct,
        note=found.threshold.note,
        finished=session.finished,
        counted=cell.counted,
        method=how.method.value,
        extrapolated=found.extrapolated,
        response_time=float(np.median(times)) if len(times) else math.nan,
        noise_sd=_noise_sd(cell),
    )


def measure_person(person: Person, cells: Sequence[Cell], lapse: float) -> list[Measured]:
    """Measure each of a person's cells. Constant stimuli get a Weibull fit, and tracks their geometric mean.

    Parameters
    ----------
    lapse
        The fixed lapse rate of the fits.

    Returns
    -------
    list of Measured
        A row for each cell. Thresholds are linear, in the unit of the task's level.
    """
    ways = measuring(person, cells)
    tracks = {session: track_thresholds(session) for session in {cell.score.session for cell in cells}}
    rows = []
    for cell in cells:
        how = ways[cell.key]
        if cell.reported:
            how = how._replace(method=Method.REPORTED)
            found = _Found(Threshold(pooled(cell.reported)), percent_correct=math.nan)
        elif cell.task and isinstance(cell.task.procedure, Adaptive):
            found = _Found(_of_tracks(tracks[cell.score.session][cell.key]), cell.task.procedure.percent_correct)
        elif how.method is Method.REVERSALS:
            found = _from_reversals(cell)
        else:
            found = _fitted(cell, lapse)
        rows.append(_row(cell, how, found))
    return rows

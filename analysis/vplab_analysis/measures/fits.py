"""Thresholds from the likelihood of all of a person's trials. The report and `power` both fit them here."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.procedures.procedure import pooled

from vplab_analysis.measures.cells import Cell, MeasureKey, TaskMeasure
from vplab_analysis.statistics.detection import Detection
from vplab_analysis.statistics.estimates import LOG_LIKELIHOOD_95
from vplab_analysis.statistics.thresholds import (
    AnswerCounts,
    ForcedChoice,
    PsychometricFunction,
    YesNo,
    YesNoAtEachLevel,
    fit_thresholds,
    target_of,
)

_ALIKE_LEVELS = 0.01  # the width of a bin in ln(level): the levels in one are counted together, at their mean


class CellCounts(NamedTuple):
    """What the fit needs to know of one session, task and condition."""

    counts: Array
    """Each level, its right answers and its trials, as (3, levels). Only trials that the level affects count."""
    family: Hashable
    """Cells of the same family share one slope."""
    chance: float
    percent_correct: float | None
    """The percentage of right answers that the procedure aims at, if it is adaptive."""
    detection: Detection | None = None
    """In a task of yes or no, the performance over all the cell's trials."""
    absent_shows_level: bool = False
    """Whether the level also changes a trial without the signal, as the time to a mask does."""
    lapse_is_fitted: bool = False
    """Whether the data choose between the fixed lapse rate and none. They do where d′ is the measure, for d′ grows
    without bound near the ceiling, and a wrong lapse rate would bias it."""

    @property
    def kind(self) -> tuple[bool, ...]:
        """Cells of the same kind are fitted with the same type of psychometric function."""
        return self.detection is None, self.absent_shows_level, self.lapse_is_fitted


class FittedThreshold(NamedTuple):
    """One cell's threshold, with its 95% interval."""

    threshold: float = math.nan
    low: float = math.nan
    high: float = math.nan
    percent_correct: float = math.nan
    at_bound: bool = False
    note: str = ""
    detection: Detection | None = None
    """In a task of yes or no, d′ at the geometric mean of the levels. A d′ from pooled hits would depend on c."""
    log_posterior: float = math.nan
    """The log posterior of the cell's family, at its peak."""


def _function(cells: Sequence[CellCounts], lapse: float) -> tuple[PsychometricFunction, Array]:
    """Return the psychometric function for cells of one kind, and the share of right answers at each threshold."""
    detections = [cell.detection for cell in cells if cell.detection]
    if not detections:
        target = np.array([target_of(cell.percent_correct, chance=cell.chance, lapse=lapse) for cell in cells])
        return ForcedChoice(chance=np.array([cell.chance for cell in cells]), target=target, lapse=lapse), target
    _, criterion, false_alarm_rate = np.array(detections).T
    unknown = np.full(len(cells), math.nan)
    if cells[0].absent_shows_level:
        return YesNoAtEachLevel(criterion=criterion, lapse=lapse), unknown
    return YesNo(false_alarm_rate=false_alarm_rate, lapse=lapse), unknown


def _detection_at_mean_level(cell: CellCounts, threshold: float, slope: float) -> Detection | None:
    """Return the fitted d′ at the geometric mean of a cell's levels, with its criterion, in a task of yes or no."""
    if cell.detection is None:
        return None
    levels, _, trials = cell.counts
    d_prime = (math.exp(np.average(np.log(levels), weights=trials)) / threshold) ** slope
    if not cell.absent_shows_level:
        return cell.detection.at(d_prime)
    criterion = cell.detection.criterion_over((levels / threshold) ** slope, trials)
    return cell.detection._replace(d_prime=d_prime, criterion=criterion)


def _fit_once(
    cells: Sequence[CellCounts], function: PsychometricFunction, target: Array, *, intervals: bool
) -> Iterator[FittedThreshold]:
    families: dict[Hashable, int] = {}
    family = np.array([families.setdefault(cell.family, len(families)) for cell in cells])
    cell_of_row = np.repeat(np.arange(len(cells)), [cell.counts.shape[1] for cell in cells])
    answers = AnswerCounts(cell_of_row, *np.hstack([cell.counts for cell in cells]))
    thresholds = fit_thresholds(answers, family, function, intervals=intervals)
    for cell, share, (level, at_bound, slope, low, high, log_posterior) in zip(
        cells, target.tolist(), zip(*(column.tolist() for column in thresholds), strict=True), strict=True
    ):
        lowest, highest = cell.counts[0, 0], cell.counts[0, -1]
        note = "" if lowest <= level <= highest else f"{'above' if level > highest else 'below'} the tested levels"
        yield FittedThreshold(
            threshold=level,
            low=low,
            high=high,
            percent_correct=100 * share,
            at_bound=at_bound,
            note=f"at its bound, and perhaps far {note}" if at_bound else note,
            detection=_detection_at_mean_level(cell, level, slope),
            log_posterior=log_posterior,
        )


def _fit_with_lapse(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> Iterator[FittedThreshold]:
    """Fit cells of one kind with one lapse rate.

    Where c enters the function it is taken from a first fit, because rates that are pooled over levels shrink it.
    """
    function, target = _function(cells, lapse)
    if cells[0].absent_shows_level:
        first = _fit_once(cells, function, target, intervals=False)
        criterion = np.array([each.detection.criterion for each in first if each.detection])
        function = YesNoAtEachLevel(criterion=criterion, lapse=lapse)
    return _fit_once(cells, function, target, intervals=intervals)


def _fit_one_kind(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> list[FittedThreshold]:
    """Fit cells of one kind. Where the lapse rate is fitted, it is 0 unless a family's trials clearly show lapses."""
    with_lapses = list(_fit_with_lapse(cells, lapse, intervals=intervals))
    if not cells[0].lapse_is_fitted:
        return with_lapses
    pairs = zip(with_lapses, _fit_with_lapse(cells, 0, intervals=intervals), strict=True)
    return [
        lapsing if lapsing.log_posterior > steady.log_posterior + LOG_LIKELIHOOD_95 else steady
        for lapsing, steady in pairs
    ]


def fit_counts(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> list[FittedThreshold]:
    """Fit any number of cells from their counts. They may be of different people."""
    by_kind: dict[tuple[bool, ...], list[int]] = {}
    for place, cell in enumerate(cells):
        by_kind.setdefault(cell.kind, []).append(place)
    fitted: dict[int, FittedThreshold] = {}
    for places in by_kind.values():
        fitted |= zip(
            places, _fit_one_kind([cells[place] for place in places], lapse, intervals=intervals), strict=True
        )
    return [fitted[place] for place in range(len(cells))]


def _counts_by_level(cell: Cell, used: NDArray[np.bool_]) -> Array:
    level = cell.score.level[used]
    _, index, total = np.unique((np.log(level) / _ALIKE_LEVELS).round(), return_inverse=True, return_counts=True)
    return np.array([np.bincount(index, level) / total, np.bincount(index, cell.score.correct[used]), total], float)


def _cell_counts(cell: Cell, task_measure: TaskMeasure) -> CellCounts:
    """Count a cell's answers. Tasks with one unit form a family, but an import's unit is known only within a task."""
    absent_shows_level = bool(cell.answer_format.yes_no and cell.task and cell.task.absent_shows_level)
    used = cell.with_level & cell.score.scored
    return CellCounts(
        counts=_counts_by_level(cell, used if absent_shows_level else used & ~cell.absent),
        family=cell.task.level_field if cell.task else cell.key.task,
        chance=cell.chance,
        percent_correct=task_measure.percent_correct,
        detection=cell.detection() if cell.answer_format.yes_no else None,
        absent_shows_level=absent_shows_level,
        lapse_is_fitted=task_measure.measure == "d_prime",
    )


def fit_cells(
    cells: Sequence[Cell], task_measures: Mapping[MeasureKey, TaskMeasure], lapse: float
) -> list[FittedThreshold]:
    """Return the threshold of each of one person's cells. An imported threshold is taken as it is."""
    fitted = {}
    to_fit = {}
    for place, cell in enumerate(cells):
        counts = _cell_counts(cell, task_measures[cell.key])
        if cell.reported:
            fitted[place] = FittedThreshold(pooled(cell.reported))
        elif counts.counts.shape[1] < (1 if task_measures[cell.key].has_tracks else 2):
            fitted[place] = FittedThreshold(note="fewer than two levels")
        elif counts.detection and math.isnan(counts.detection.false_alarm_rate):
            fitted[place] = FittedThreshold(note="no trials without a signal")
        else:
            to_fit[place] = counts
    fitted |= zip(to_fit, fit_counts(list(to_fit.values()), lapse, intervals=True), strict=True)
    return [fitted[place] for place in range(len(cells))]

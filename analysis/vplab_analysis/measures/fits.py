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
from vplab_analysis.statistics.thresholds import (
    AnswerCounts,
    ForcedChoice,
    PsychometricFunction,
    YesNo,
    YesNoAtEachLevel,
    fit_thresholds,
    target_of,
)

_ALIKE_LEVELS = 0.01  # in ln: levels that differ by less are counted together, at their mean
_CLEARLY_BETTER = 1.92  # log units, as in a likelihood-ratio test at 0.05


class CellCounts(NamedTuple):
    """What the fit takes of one session, task and condition."""

    counts: Array
    """(3, levels): each level, its right answers and its trials. Trials that cannot show their level are left out."""
    family: Hashable
    """Those that have the same share a slope."""
    chance: float
    percent_correct: float | None
    """What the procedure aims at."""
    detection: Detection | None = None
    """If the question is yes or no, over all its trials."""
    absent_shows_level: bool = False
    lapse_is_fitted: bool = False
    """Where d′ is the measure, it is. d′ grows without bound near the top, so a wrong lapse rate would bias it."""

    @property
    def kind(self) -> tuple[bool, ...]:
        """Those that have the same get one kind of function."""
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
    """For yes or no at several levels, d′ is that at their geometric mean. Pooled hits would make it follow c."""
    height: float = math.nan
    """How well its family is fitted."""


def _function(cells: Sequence[CellCounts], lapse: float) -> tuple[PsychometricFunction, Array]:
    """Return the function of like cells, and the share of right answers that each one's threshold stands for."""
    detections = [cell.detection for cell in cells if cell.detection]
    if not detections:
        target = np.array([target_of(cell.percent_correct, chance=cell.chance, lapse=lapse) for cell in cells])
        return ForcedChoice(chance=np.array([cell.chance for cell in cells]), target=target, lapse=lapse), target
    _, criterion, false_alarm_rate = np.array(detections).T
    unknown = np.full(len(cells), math.nan)
    if cells[0].absent_shows_level:
        return YesNoAtEachLevel(criterion=criterion, lapse=lapse), unknown
    return YesNo(false_alarm_rate=false_alarm_rate, lapse=lapse), unknown


def _at_middle(cell: CellCounts, threshold: float, slope: float) -> Detection | None:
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
    found = fit_thresholds(answers, family, function, intervals=intervals)
    for cell, share, (level, at_bound, slope, low, high, height) in zip(
        cells, target.tolist(), zip(*(column.tolist() for column in found), strict=True), strict=True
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
            detection=_at_middle(cell, level, slope),
            height=height,
        )


def _fit_at(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> Iterator[FittedThreshold]:
    """Fit with one lapse rate. Rates that are pooled over levels shrink c, so a first fit gives the second its c."""
    function, target = _function(cells, lapse)
    if cells[0].absent_shows_level:
        first = _fit_once(cells, function, target, intervals=False)
        criterion = np.array([each.detection.criterion for each in first if each.detection])
        function = YesNoAtEachLevel(criterion=criterion, lapse=lapse)
    return _fit_once(cells, function, target, intervals=intervals)


def _fit_alike(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> list[FittedThreshold]:
    """Where the lapse rate is fitted, a family has none unless its trials clearly show them."""
    lapsing = list(_fit_at(cells, lapse, intervals=intervals))
    if not cells[0].lapse_is_fitted:
        return lapsing
    pairs = zip(lapsing, _fit_at(cells, 0, intervals=intervals), strict=True)
    return [own if own.height > steady.height + _CLEARLY_BETTER else steady for own, steady in pairs]


def fit_counted(cells: Sequence[CellCounts], lapse: float, *, intervals: bool) -> list[FittedThreshold]:
    """Fit any number of cells, of any people."""
    by_kind: dict[tuple[bool, ...], list[int]] = {}
    for place, cell in enumerate(cells):
        by_kind.setdefault(cell.kind, []).append(place)
    fitted: dict[int, FittedThreshold] = {}
    for places in by_kind.values():
        fitted |= zip(places, _fit_alike([cells[place] for place in places], lapse, intervals=intervals), strict=True)
    return [fitted[place] for place in range(len(cells))]


def _counts(cell: Cell, used: NDArray[np.bool_]) -> Array:
    level = cell.score.level[used]
    _, index, total = np.unique((np.log(level) / _ALIKE_LEVELS).round(), return_inverse=True, return_counts=True)
    return np.array([np.bincount(index, level) / total, np.bincount(index, cell.score.correct[used]), total], float)


def _counted(cell: Cell, how: TaskMeasure) -> CellCounts:
    """An import's unit is known only within a task."""
    absent_shows_level = bool(cell.answering.yes_no and cell.task and cell.task.absent_shows_level)
    used = cell.with_level & cell.score.scored
    return CellCounts(
        counts=_counts(cell, used if absent_shows_level else used & ~cell.absent),
        family=cell.task.level_field if cell.task else cell.key.task,
        chance=cell.chance,
        percent_correct=how.percent_correct,
        detection=cell.detection() if cell.answering.yes_no else None,
        absent_shows_level=absent_shows_level,
        lapse_is_fitted=how.measure == "d_prime",
    )


def fit_cells(cells: Sequence[Cell], ways: Mapping[MeasureKey, TaskMeasure], lapse: float) -> list[FittedThreshold]:
    """Return the threshold of each of one person's cells. One that was imported as such is taken as it is."""
    fitted = {}
    left = {}
    for place, cell in enumerate(cells):
        counted = _counted(cell, ways[cell.key])
        if cell.reported:
            fitted[place] = FittedThreshold(pooled(cell.reported))
        elif counted.counts.shape[1] < (1 if ways[cell.key].has_tracks else 2):
            fitted[place] = FittedThreshold(note="fewer than two levels")
        elif counted.detection and math.isnan(counted.detection.false_alarm_rate):
            fitted[place] = FittedThreshold(note="no trials without a signal")
        else:
            left[place] = counted
    fitted |= zip(left, fit_counted(list(left.values()), lapse, intervals=True), strict=True)
    return [fitted[place] for place in range(len(cells))]

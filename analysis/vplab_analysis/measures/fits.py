"""One person's thresholds, from the likelihood of all their trials."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_course.procedures.procedure import pooled

from vplab_analysis.measures.cells import Cell, Key, Measuring
from vplab_analysis.tests.thresholds import Answers, ForcedChoice, Function, YesNo, fit_thresholds, target_of

_ALIKE_LEVELS = 0.01  # in ln: levels that differ by less are counted together, at their mean


class Fitted(NamedTuple):
    """One cell's threshold, with its 95% interval."""

    threshold: float = math.nan
    low: float = math.nan
    high: float = math.nan
    percent_correct: float = math.nan
    at_bound: bool = False
    note: str = ""
    d_prime: float = math.nan
    """For yes or no at several levels, that at their geometric mean. Pooled hits would make it follow the criterion."""


def _counts(cell: Cell) -> Array:
    """Return (3, levels): each level, its right answers and its trials."""
    used = cell.with_level & cell.score.scored
    level = cell.score.level[used]
    _, index, total = np.unique((np.log(level) / _ALIKE_LEVELS).round(), return_inverse=True, return_counts=True)
    return np.array([np.bincount(index, level) / total, np.bincount(index, cell.score.correct[used]), total], float)


def _fit(
    cells: Sequence[Cell], counts: Sequence[Array], ways: Mapping[Key, Measuring], lapse: float
) -> Iterator[Fitted]:
    """Fit cells that are all of yes or no, or all of a forced choice. An import's unit is known only within a task."""
    function: Function
    if cells[0].answering.yes_no:
        target = np.full(len(cells), math.nan)
        function = YesNo(false_alarm_rate=np.array([cell.detection().false_alarm_rate for cell in cells]), lapse=lapse)
    else:
        target = np.array(
            [target_of(ways[cell.key].percent_correct, chance=cell.chance, lapse=lapse) for cell in cells]
        )
        function = ForcedChoice(chance=np.array([cell.chance for cell in cells]), target=target, lapse=lapse)
    family, _ = pd.factorize(np.array([cell.task.level_field if cell.task else cell.key.task for cell in cells]))
    cell_of_row = np.repeat(np.arange(len(cells)), [own.shape[1] for own in counts])
    found = fit_thresholds(Answers(cell_of_row, *np.hstack(counts)), family, function, intervals=True)
    for place, (levels, _, trials) in enumerate(counts):
        level, note = float(found.level[place]), ""
        if not levels[0] <= level <= levels[-1]:
            note = f"{'above' if level > levels[-1] else 'below'} the tested levels"
        middle = math.exp(np.average(np.log(levels), weights=trials))
        yield Fitted(
            threshold=level,
            low=float(found.low[place]),
            high=float(found.high[place]),
            percent_correct=100 * float(target[place]),
            at_bound=bool(found.at_bound[place]),
            note=f"at its bound, and perhaps far {note}" if found.at_bound[place] else note,
            d_prime=(middle / level) ** float(found.slope[place]) if cells[0].answering.yes_no else math.nan,
        )


def fit_cells(cells: Sequence[Cell], ways: Mapping[Key, Measuring], lapse: float) -> list[Fitted]:
    """Return each cell's threshold. One that was imported as such is taken as it is."""
    counts = [_counts(cell) for cell in cells]
    fitted = {}
    for place, cell in enumerate(cells):
        if cell.reported:
            fitted[place] = Fitted(pooled(cell.reported))
        elif counts[place].shape[1] < (1 if ways[cell.key].has_tracks else 2):
            fitted[place] = Fitted(note="fewer than two levels")
        elif cell.answering.yes_no and math.isnan(cell.detection().false_alarm_rate):
            fitted[place] = Fitted(note="no trials without a signal")
    for yes_no in (False, True):
        if left := [
            place for place, cell in enumerate(cells) if place not in fitted and cell.answering.yes_no == yes_no
        ]:
            found = _fit([cells[place] for place in left], [counts[place] for place in left], ways, lapse)
            fitted |= dict(zip(left, found, strict=True))
    return [fitted[place] for place in range(len(cells))]

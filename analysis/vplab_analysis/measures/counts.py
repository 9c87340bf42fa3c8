"""The scores of model observers of whom only counts of right answers were kept. They are measured as people's are."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from vplab_course.criterion import Tally
from vplab_course.procedures.procedure import Adaptive
from vplab_course.task import Task

from vplab_analysis.measures.fits import CellCounts, fit_counts
from vplab_analysis.measures.scales import averaged
from vplab_analysis.statistics.detection import detection

_CELL = ["observer", "stage", "day", "task"]


def scores_of(counts: pd.DataFrame, tasks: Iterable[Task], *, lapse: float) -> pd.DataFrame:
    """Measure each observer in each session and task.

    Parameters
    ----------
    counts
        The number of `right` answers in `total` trials, by `observer`, `stage`, `day`, `task`, `level`, and whether
        the signal was `absent`.
    tasks
        The tasks whose labels are in the column `task`.

    Returns
    -------
    DataFrame
        The `score` by `observer`, `stage`, `day` and `task`: the logarithm of a threshold, an accuracy or a d′.
    """
    by_label = {task.label: task for task in tasks}
    counts = counts.sort_values([*_CELL, "level"], ignore_index=True)
    cells = counts[_CELL].drop_duplicates()
    values, is_absent = counts[["level", "right", "total"]].to_numpy(float).T, counts["absent"].to_numpy(bool)
    scores = []
    to_fit: dict[int, CellCounts] = {}
    for place, (observer, label, start, end) in enumerate(
        zip(cells["observer"], cells["task"], cells.index, [*cells.index[1:], len(counts)], strict=True)
    ):
        task, own, absent = by_label[label], values[:, start:end], is_absent[start:end]
        yes_no = None
        if task.main.signal is not None:
            yes_no = detection(
                *(Tally(*own[1:, among].sum(axis=1).astype(int).tolist()) for among in (~absent, absent))
            )
        scores.append(yes_no.d_prime if yes_no else own[1].sum() / own[2].sum())
        if isinstance(task.procedure, Adaptive) or (yes_no and len(np.unique(own[0].round(9))) > 1):
            shows_level = bool(yes_no) and task.absent_shows_level
            to_fit[place] = CellCounts(
                counts=own if shows_level or not yes_no else own[:, ~absent],
                family=(observer, task.level_field),
                chance=task.chance,
                percent_correct=task.procedure.percent_correct if isinstance(task.procedure, Adaptive) else None,
                detection=yes_no,
                absent_shows_level=shows_level,
                lapse_is_fitted=task.measure == "d_prime",
            )
    for (place, cell_counts), fitted in zip(
        to_fit.items(), fit_counts(list(to_fit.values()), lapse, intervals=False), strict=True
    ):
        if cell_counts.lapse_is_fitted:
            scores[place] = fitted.detection.d_prime if fitted.detection else math.nan
        else:
            scores[place] = averaged(fitted.threshold, "threshold")
    return cells.assign(score=scores).reset_index(drop=True)

"""Checking each task's levels against its answers, so that what is stored is linear, and easier where it is higher."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from vplab_core.errors import UserError
from vplab_course.trial import Outcome

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import FileRows
from vplab_participants.importing.values import FEW

_SURE_Z = 3
_TELLING_TRIALS = 200  # in so many, a level's effect on the answers would show
_LEAST_ON_A_SIDE = 0.2
_TELLING_REPEATS = 5  # so many answers on each side do not fall apart by chance
_RUN = ["participant", "file", "session", "stage", "condition", "track"]
"""What the trials have in common that are compared with each other."""


def _trend(values: pd.Series, right: pd.Series, runs: pd.Series) -> float:
    """Return the z of Mantel's (1963) test that right answers go with higher values, by their ranks within each run."""
    known = values.notna()
    values, right, runs = values[known], right[known], runs[known]
    size = values.groupby(runs).transform("size")
    rank = values.groupby(runs).rank() / (size + 1) - 0.5
    accuracy = right.groupby(runs).transform("mean")
    variance = (rank**2 * accuracy * (1 - accuracy) * size / (size - 1).clip(lower=1)).sum()
    return float((rank * right).sum() / math.sqrt(variance)) if variance > 0 else 0.0


def _ease(values: pd.Series, trials: pd.DataFrame) -> float:
    """Return a z that is positive if higher values are easier, and negative if they are harder.

    Higher values are easier if they are answered rightly more often. A staircase holds accuracy steady, and shows it
    by falling after right answers. The clearer of the two signs counts.
    """
    right = (trials["outcome"] == Outcome.CORRECT).astype(float)
    runs = trials.groupby(_RUN, sort=False).ngroup()
    fall = values - values.groupby(runs).shift(-1)
    return max(_trend(values, right, runs), _trend(fall, right, runs), key=abs)


def _telling(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the trials that show what a level does. At level 0 there may be no right answer, or no signal."""
    return rows[rows["outcome"].isin([Outcome.CORRECT, Outcome.INCORRECT]) & (rows["level"].abs() > 0)]


def _has_one_size(rows: pd.DataFrame) -> bool:
    """Tell whether each run has one size, on both sides, so that accuracy cannot rise with it."""
    runs = rows.assign(size=rows["level"].abs()).groupby(_RUN)
    return bool(runs["size"].nunique().max() == 1 and runs["level"].nunique().max() == 2)


def _is_held_fixed(rows: pd.DataFrame) -> bool:
    """Tell whether all of a person's sessions have the same values. If not, those may differ in difficulty."""
    of_session = rows.groupby(["participant", "file", "session", "stage"])["level"].transform("nunique")
    return bool((of_session == rows.groupby("participant")["level"].transform("nunique")).all())


def _sign_decides_answer(trials: pd.DataFrame) -> bool:
    """Tell whether, within each run, other answers are right below 0 than above it, at sizes that are alike."""
    right = trials[trials["outcome"] == Outcome.CORRECT]
    answer = right["response"].mask(right["response"] == "", right["answer"]).dropna().astype(str).str.casefold()
    right = right.loc[answer.index]
    is_below = right["level"] < 0
    below, above = -right["level"][is_below], right["level"][~is_below]
    if not (below.min() <= above.max() and above.min() <= below.max()):  # a negative value may be a mere code
        return False
    runs = right.groupby(_RUN, sort=False).ngroup()
    counts = pd.DataFrame({"below": is_below, "above": ~is_below}).groupby([runs, answer]).sum()
    on_both_sides = counts.min(axis=1).sum()
    repeats = (counts - 1).clip(lower=0).groupby(level=0).sum().min(axis=1).sum()
    return bool(repeats >= _TELLING_REPEATS and on_both_sides <= FEW * repeats)


def _signed_is_level(rows: pd.DataFrame, options: ImportOptions, subject: str) -> bool:
    """Tell a level whose sign is a side from a column that the answers do not depend on. All else is refused."""
    trials = _telling(rows)
    if _sign_decides_answer(trials):
        return True
    level = trials["level"]
    by_size = abs(_ease(level.abs(), trials))
    by_value = abs(_ease(level, trials))
    if _LEAST_ON_A_SIDE <= (level < 0).mean() <= 1 - _LEAST_ON_A_SIDE:
        if by_size > max(_SURE_Z, by_value) or _has_one_size(rows):
            return True
        has_no_effect = max(by_size, by_value) <= _SURE_Z and len(trials) >= _TELLING_TRIALS
        if has_no_effect and _is_held_fixed(rows) and "level" not in options.columns:
            return False
    raise UserError(
        f"{subject} has negative values, and the answers do not show that its sign is only a side. If the values are "
        "logarithms, add --level-scale log10 or db. If the sign is a side, add --level-scale linear. If the column "
        "is not the difficulty, add --column level="
    )


def _subject(rows: pd.DataFrame, files: Mapping[str, FileRows]) -> str:
    """Name the column of a task's levels, at the lowest."""
    row = rows.nsmallest(1, "level").iloc[0]
    return f"{row['file']}, line {row['line']}: '{files[str(row['file'])].level_column}'"


def _without_other_columns(
    rows: pd.DataFrame, files: Mapping[str, FileRows], options: ImportOptions, notes: list[str]
) -> pd.DataFrame:
    """Remove the levels of each task in which they are signed, and are not the difficulty."""
    level = rows["level"].copy()
    for task, own in rows.groupby("task", sort=False):
        is_signed = options.level_scale is None and (own["level"] < 0).any()
        if is_signed and not _signed_is_level(own, options, _subject(own, files)):
            level[own.index] = np.nan
            notes.append(
                f"Accuracy in '{task}' does not depend on the signed column that is named like a level, so it is no "
                "level, and there are no thresholds. To keep it, add --level-scale linear."
            )
    return rows.assign(level=level)


def checked(
    rows: pd.DataFrame, files: Mapping[str, FileRows], options: ImportOptions, held: Collection[str], notes: list[str]
) -> pd.DataFrame:
    """Return the rows with levels and thresholds that are easier where they are higher, and `reciprocal` if turned.

    `held` has the tasks that the study holds as reciprocals already.
    """
    rows = _without_other_columns(rows, files, options, notes)
    turned = []
    for task, own in rows.dropna(subset=["level", "threshold"], how="all").groupby("task", sort=False):
        trials = _telling(own)
        ease = _ease(trials["level"].abs(), trials)
        if (options.higher_is_harder or task in held) and ease <= _SURE_Z:
            turned.append(task)
            notes.append(
                f"In '{task}' higher is harder, so its levels and thresholds are stored and reported as reciprocals: "
                "0.2 becomes 5, and 0.4 becomes 2.5."
            )
        elif ease < -_SURE_Z:
            raise UserError(
                f"{_subject(own, files)} is harder where it is higher, as the answers in '{task}' show. Add "
                "--higher-is-harder to import its reciprocals, or --column level= if it is not the difficulty."
            )
    if options.higher_is_harder and not turned:
        raise UserError(f"{rows['file'].iloc[0]} has no levels that are harder where higher. Drop --higher-is-harder.")
    reciprocal = rows["task"].isin(turned)
    values = rows[["level", "threshold"]]
    values = values.mask(reciprocal, 1 / values.where(values != 0), axis=0)  # the easiest of all has no reciprocal
    return rows.assign(level=values["level"], threshold=values["threshold"], reciprocal=reciprocal)

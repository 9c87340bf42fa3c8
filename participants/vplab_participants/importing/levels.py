"""Checking each task's levels against its answers, so that what is stored is linear, and easier where it is higher."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from vplab_core.errors import UserError
from vplab_course.trial import Outcome

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import SESSION_COLUMNS, FileRows
from vplab_participants.importing.values import TOLERATED_SHARE

_SURE_Z = 3  # a trend counts as real above this z score
_ENOUGH_TRIALS = 200  # with this many trials, a level's effect on the answers would show
_LEAST_ON_A_SIDE = 0.2  # if a level's sign is a side, each sign has at least this share of the trials
_ENOUGH_REPEATS = 5  # this many repeated answers on each side would not separate by sign by chance
_RUN_COLUMNS = [*SESSION_COLUMNS, "condition", "track"]
"""The columns that identify a run of trials, such as one staircase. Trials are compared only within their run."""


def _trend_z(values: pd.Series, right: pd.Series, runs: pd.Series) -> float:
    """Return the z of Mantel's (1963) test that right answers go with higher values, by their ranks within each run."""
    known = values.notna()
    values, right, runs = values[known], right[known], runs[known]
    size = values.groupby(runs).transform("size")
    rank = values.groupby(runs).rank() / (size + 1) - 0.5
    accuracy = right.groupby(runs).transform("mean")
    variance = (rank**2 * accuracy * (1 - accuracy) * size / (size - 1).clip(lower=1)).sum()
    return float((rank * right).sum() / math.sqrt(variance)) if variance > 0 else 0.0


def _ease_z(values: pd.Series, trials: pd.DataFrame) -> float:
    """Return a z score that is positive if higher values are easier, and negative if they are harder.

    There are two kinds of evidence that higher is easier, and the stronger one counts. With fixed levels, higher values
    are answered rightly more often. A staircase holds accuracy steady, but its level falls after right answers.
    """
    right = (trials["outcome"] == Outcome.CORRECT).astype(float)
    runs = trials.groupby(_RUN_COLUMNS, sort=False).ngroup()
    fall = values - values.groupby(runs).shift(-1)
    return max(_trend_z(values, right, runs), _trend_z(fall, right, runs), key=abs)


def _informative_trials(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the answered trials whose level is not 0. At level 0 there may be no right answer, or no signal."""
    return rows[rows["outcome"].isin([Outcome.CORRECT, Outcome.INCORRECT]) & (rows["level"].abs() > 0)]


def _has_one_size(rows: pd.DataFrame) -> bool:
    """Tell whether each run has a single size of level, with both signs, so that accuracy cannot vary with size."""
    runs = rows.assign(size=rows["level"].abs()).groupby(_RUN_COLUMNS)
    return bool(runs["size"].nunique().max() == 1 and runs["level"].nunique().max() == 2)


def _is_held_fixed(rows: pd.DataFrame) -> bool:
    """Tell whether each person has the same levels in all sessions. If not, the sessions may differ in difficulty."""
    of_session = rows.groupby(SESSION_COLUMNS)["level"].transform("nunique")
    return bool((of_session == rows.groupby("participant")["level"].transform("nunique")).all())


def _sign_decides_answer(trials: pd.DataFrame) -> bool:
    """Tell whether, within each run, negative levels have other right answers than positive levels of similar size."""
    right = trials[trials["outcome"] == Outcome.CORRECT]
    answer = right["response"].mask(right["response"] == "", right["answer"]).dropna().astype(str).str.casefold()
    right = right.loc[answer.index]
    is_below = right["level"] < 0
    below, above = -right["level"][is_below], right["level"][~is_below]
    if not (below.min() <= above.max() and above.min() <= below.max()):  # a negative value may be a mere code
        return False
    runs = right.groupby(_RUN_COLUMNS, sort=False).ngroup()
    counts = pd.DataFrame({"below": is_below, "above": ~is_below}).groupby([runs, answer]).sum()
    on_both_sides = counts.min(axis=1).sum()
    repeats = (counts - 1).clip(lower=0).groupby(level=0).sum().min(axis=1).sum()
    return bool(repeats >= _ENOUGH_REPEATS and on_both_sides <= TOLERATED_SHARE * repeats)


def _signed_is_level(rows: pd.DataFrame, options: ImportOptions, subject: str) -> bool:
    """Tell whether a column with negative values is a level whose sign gives the side, such as a tilt.

    Return False if the answers do not depend on the column at all. If neither is clear, the column is refused.
    """
    trials = _informative_trials(rows)
    if _sign_decides_answer(trials):
        return True
    level = trials["level"]
    by_size = abs(_ease_z(level.abs(), trials))
    by_value = abs(_ease_z(level, trials))
    if _LEAST_ON_A_SIDE <= (level < 0).mean() <= 1 - _LEAST_ON_A_SIDE:
        if by_size > max(_SURE_Z, by_value) or _has_one_size(rows):
            return True
        has_no_effect = max(by_size, by_value) <= _SURE_Z and len(trials) >= _ENOUGH_TRIALS
        if has_no_effect and _is_held_fixed(rows) and "level" not in options.columns:
            return False
    raise UserError(
        f"{subject} has negative values, and the answers do not show that its sign is only a side. If the values are "
        "logarithms, add --level-scale log10 or db. If the sign is a side, add --level-scale linear. If the column "
        "is not the difficulty, add --column level="
    )


def _level_place(rows: pd.DataFrame, files: Mapping[str, FileRows]) -> str:
    """Name the file, line and column of a task's lowest level, for an error message."""
    row = rows.nsmallest(1, "level").iloc[0]
    return f"{row['file']}, line {row['line']}: '{files[str(row['file'])].level_column}'"


def _without_false_levels(
    rows: pd.DataFrame, files: Mapping[str, FileRows], options: ImportOptions, notes: list[str]
) -> pd.DataFrame:
    """Blank the levels of each task whose column of levels is signed, and turns out not to be the difficulty."""
    level = rows["level"].copy()
    for task, own in rows.groupby("task", sort=False):
        is_signed = options.level_scale is None and (own["level"] < 0).any()
        if is_signed and not _signed_is_level(own, options, _level_place(own, files)):
            level[own.index] = np.nan
            notes.append(
                f"Accuracy in '{task}' does not depend on the signed column that is named like a level, so it is no "
                "level, and there are no thresholds. To keep it, add --level-scale linear."
            )
    return rows.assign(level=level)


def checked(
    rows: pd.DataFrame, files: Mapping[str, FileRows], options: ImportOptions, held: Collection[str], notes: list[str]
) -> pd.DataFrame:
    """Return the rows with levels and thresholds that are easier where they are higher.

    In a task where higher was harder, they become their reciprocals, and the new column `reciprocal` is true. `held`
    names the tasks that the study already stores as reciprocals.
    """
    rows = _without_false_levels(rows, files, options, notes)
    inverted = []
    for task, own in rows.dropna(subset=["level", "threshold"], how="all").groupby("task", sort=False):
        trials = _informative_trials(own)
        ease = _ease_z(trials["level"].abs(), trials)
        if (options.higher_is_harder or task in held) and ease <= _SURE_Z:
            inverted.append(task)
            notes.append(
                f"In '{task}' higher is harder, so its levels and thresholds are stored and reported as reciprocals: "
                "0.2 becomes 5, and 0.4 becomes 2.5."
            )
        elif ease < -_SURE_Z:
            raise UserError(
                f"{_level_place(own, files)} is harder where it is higher, as the answers in '{task}' show. Add "
                "--higher-is-harder to import its reciprocals, or --column level= if it is not the difficulty."
            )
    if options.higher_is_harder and not inverted:
        raise UserError(f"{rows['file'].iloc[0]} has no levels that are harder where higher. Drop --higher-is-harder.")
    reciprocal = rows["task"].isin(inverted)
    values = rows[["level", "threshold"]]
    values = values.mask(reciprocal, 1 / values.where(values != 0), axis=0)  # a level of 0 has no reciprocal
    return rows.assign(level=values["level"], threshold=values["threshold"], reciprocal=reciprocal)

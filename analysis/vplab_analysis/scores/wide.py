"""The paper's indices, as columns of the table of participants: for the short form and for imports."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from vplab_core.provenance import derive_seed
from vplab_course.criterion import Tally
from vplab_course.indices import learning_index, specificity_index
from vplab_course.procedures.procedure import pooled
from vplab_participants.journals.entries import RunHeader
from vplab_participants.journals.records import Person
from vplab_participants.scoring import SessionScore

from vplab_analysis.scores.cells import Key
from vplab_analysis.scores.changes import Role
from vplab_analysis.scores.measures import Measured

Row = dict[str, Any]
TEST_COLUMNS = ("accuracy_{}", "loss_{}", "si_{}", "si_{}_low", "si_{}_high", "si_{}_threshold", "days_to_{}")
_BOOTSTRAPS = 2000


class _Session(NamedTuple):
    """One task's part of a session, over all its conditions."""

    number: int
    tally: Tally
    threshold: float


def _sessions(rows: Sequence[Measured]) -> list[_Session]:
    sessions = []
    for number in dict.fromkeys(row.session for row in rows):
        own = [row for row in rows if row.session == number]
        tally = Tally(sum(row.n_correct for row in own), sum(row.n_scored for row in own))
        thresholds = [row.usable_threshold for row in own]
        if len(thresholds) == 1:
            threshold = thresholds[0]
        else:
            threshold = math.nan if np.isnan(thresholds).any() else pooled(thresholds)
        sessions.append(_Session(number, tally, threshold))
    return sessions


def _si_interval(sessions: Sequence[_Session], seed: int) -> tuple[float, float]:
    """Resample each session's trials. The interval is unbounded, so NaN, if the gain may well be nothing."""
    rng = np.random.default_rng(seed)
    tallies = [session.tally for session in sessions]
    if not all(tally.total for tally in tallies):
        return math.nan, math.nan
    first, last, transfer = (rng.binomial(each.total, each.accuracy, _BOOTSTRAPS) / each.total for each in tallies)
    gained = last > first
    if gained.mean() < 0.975:
        return math.nan, math.nan
    low, high = np.quantile((last - transfer)[gained] / (last - first)[gained], [0.025, 0.975])
    return float(low), float(high)


def tests_of(person: Person, measures: Sequence[Measured]) -> list[str]:
    """Return the tests that get columns: those whose task has the stage's name, as in the short form."""
    tests = [stage.name for stage in person.stages if not stage.trains]
    return [name for name in tests if any(row.stage == row.task == name for row in measures)]


def _days_between(days: Mapping[int, date | None], earlier: int, later: int) -> float:
    """Count the days between two sessions, by their numbers. It is NaN unless the dates run in order."""
    start, end = days[earlier], days[later]
    between = [day for number, day in days.items() if day and earlier <= number <= later]
    return (end - start).days if start and end and between == sorted(between) else math.nan


def _test_columns(person: Person, name: str, *, first: _Session, last: _Session, test: _Session) -> Row:
    """Compare a test with the first training session and the last."""
    low, high = _si_interval([first, last, test], derive_seed(person.id, name))
    days = {session.number: session.day for session in person.kept_sessions}
    return {
        f"loss_{name}": last.tally.accuracy - test.tally.accuracy,
        f"si_{name}": specificity_index(first.tally.accuracy, last.tally.accuracy, test.tally.accuracy),
        f"si_{name}_low": low,
        f"si_{name}_high": high,
        f"si_{name}_threshold": specificity_index(first.threshold, last.threshold, test.threshold, thresholds=True),
        f"days_to_{name}": _days_between(days, last.number, test.number),
    }


def paper_indices(person: Person, roles: Mapping[Key, Role], measures: Sequence[Measured]) -> tuple[Row, list[str]]:
    """Work out LI and SI (Manenti et al., 2023), from the first session of the one trained task to its last.

    Returns
    -------
    columns
        Accuracies are proportions, and the indices have no unit. Each test has those of `TEST_COLUMNS`.
    notes
        Why an index is missing, or says little.
    """
    trained = {key.task for key, role in roles.items() if role.trained}
    counted = [row for row in measures if row.counted]
    training = _sessions([row for row in counted if {row.task} == trained])
    tests = {name: _sessions([row for row in counted if row.task == name])[0] for name in tests_of(person, counted)}
    named = [*tests.items(), *zip(("first", "second"), training, strict=False)]
    row: Row = {f"accuracy_{name}": session.tally.accuracy for name, session in named}
    if len(training) < 2:
        return row, ["LI and SI need two finished sessions of one trained task"]
    first, last = training[0], training[-1]
    row["accuracy_last"] = last.tally.accuracy
    row["gain"] = last.tally.accuracy - first.tally.accuracy
    row["li"] = learning_index(first.tally.accuracy, last.tally.accuracy)
    row["li_threshold"] = learning_index(first.threshold, last.threshold, thresholds=True)
    for name, test in tests.items():
        row |= _test_columns(person, name, first=first, last=last, test=test)
    notes = []
    if tests and row["gain"] <= 0:
        notes.append("no gain, so SI is undefined")
    if any(each.measure == "threshold" and each.n_scored for each in counted):
        notes.append("the levels change, as with a staircase, so accuracy says little")
    return row, notes


def by_variant(score: SessionScore) -> Iterator[Row]:
    """Yield a session's accuracy with each of the stimuli that its task mixes, if there are several."""
    header = score.session.header
    if not isinstance(header, RunHeader):
        return
    variants = [variant.values() for variant in header.schedule.tasks[0].variants]
    varied = [name for name in variants[0] if len({values[name] for values in variants}) > 1]
    if not varied:
        return
    shown = np.array([header.schedule.slots[row.trial - 1].variant for row in score.rows])
    for number, values in enumerate(variants):
        label = ", ".join(f"{name} {values[name]}" for name in varied)
        yield {"condition": label, "accuracy": score.tally(shown == number).accuracy}

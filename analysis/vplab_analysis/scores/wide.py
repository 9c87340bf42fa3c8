"""The paper's indices, as columns of the table of participants: for the short form and for imports."""

import math
from collections.abc import Iterator, Mapping, Sequence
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
        threshold = math.nan if np.isnan(thresholds).any() else pooled(thresholds)
        sessions.append(_Session(number, tally, thresholds[0] if len(own) == 1 else threshold))
    return sessions


def _si_interval(sessions: Sequence[_Session], seed: int) -> tuple[float, float]:
    """Resample each session's trials. The interval is unbounded, so NaN, if the gain may well be nothing."""
    rng, tallies = np.random.default_rng(seed), [session.tally for session in sessions]
    if not all(tally.total for tally in tallies):
        return math.nan, math.nan
    first, last, transfer = (rng.binomial(t.total, t.accuracy, _BOOTSTRAPS) / t.total for t in tallies)
    gained = last > first
    if gained.mean() < 0.975:
        return math.nan, math.nan
    low, high = np.quantile((last - transfer)[gained] / (last - first)[gained], [0.025, 0.975])
    return float(low), float(high)


def tests_of(person: Person, measures: Sequence[Measured]) -> list[str]:
    """Return the tests that get columns: those whose task has the stage's name, as in the short form."""
    tests = [stage.name for stage in person.stages if not stage.trains]
    return [name for name in tests if any(row.stage == row.task == name for row in measures)]


def paper_indices(person: Person, roles: Mapping[Key, Role], measures: Sequence[Measured]) -> tuple[Row, list[str]]:
    """Return a person's columns, and notes on them. They are of the one trained task, from its first to its last."""
    trained = {key.task for key, role in roles.items() if role.trained}
    counted = [row for row in measures if row.counted]
    training = _sessions([row for row in counted if {row.task} == trained])
    by_test = {name: _sessions([row for row in counted if row.task == name]) for name in tests_of(person, counted)}
    tests = {name: sessions[0] for name, sessions in by_test.items()}
    named = [*tests.items(), *zip(("first", "second"), training, strict=False)]
    row: Row = {f"accuracy_{name}": session.tally.accuracy for name, session in named}
    if len(training) < 2:
        return row, ["LI and SI need two finished sessions of one trained task"]
    first, last = training[0], training[-1]
    before, after = first.tally.accuracy, last.tally.accuracy
    row |= {"accuracy_last": after, "gain": after - before, "li": learning_index(before, after)}
    row["li_threshold"] = learning_index(first.threshold, last.threshold, thresholds=True)
    days = {session.number: session.day for session in person.kept_sessions}
    for name, test in tests.items():
        row[f"loss_{name}"] = after - test.tally.accuracy
        row[f"si_{name}"] = specificity_index(before, after, test.tally.accuracy)
        row[f"si_{name}_low"], row[f"si_{name}_high"] = _si_interval([first, last, test], derive_seed(person.id, name))
        row[f"si_{name}_threshold"] = specificity_index(
            first.threshold, last.threshold, test.threshold, thresholds=True
        )
        start, end = days[last.number], days[test.number]
        between = [day for number, day in days.items() if day and last.number <= number <= test.number]
        in_order = between == sorted(between)
        row[f"days_to_{name}"] = (end - start).days if start and end and in_order else math.nan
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
    shown = np.array([header.schedule.slots[row.trial - 1].variant for row in score.rows])
    for number, values in enumerate(variants if varied else ()):
        label = ", ".join(f"{name} {values[name]}" for name in varied)
        yield {"condition": label, "accuracy": score.tally(shown == number).accuracy}

"""The paper's indices, as columns of the table of participants: for the short form and for imports."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from vplab_core.provenance import derive_seed
from vplab_course.forms.design import TRAINING
from vplab_course.indices import learning_index, specificity_index
from vplab_participants.entries import RunHeader
from vplab_participants.records import Person
from vplab_participants.scoring import SessionScore

from vplab_analysis.changes import Change
from vplab_analysis.measures import Measured

Row = dict[str, Any]
TEST_COLUMNS = ("accuracy_{}", "loss_{}", "si_{}", "si_{}_low", "si_{}_high", "si_{}_threshold", "days_to_{}")
_BOOTSTRAPS = 2000


def _si_interval(scores: Sequence[SessionScore], seed: int) -> tuple[float, float]:
    """Resample each session's trials. The interval is unbounded, so NaN, if the gain may well be nothing."""
    rng = np.random.default_rng(seed)
    first, last, transfer = (
        rng.binomial(t.total, t.accuracy, _BOOTSTRAPS) / t.total for t in (s.tally() for s in scores)
    )
    gained = last > first
    if gained.mean() < 0.975:
        return math.nan, math.nan
    low, high = np.quantile((last - transfer)[gained] / (last - first)[gained], [0.025, 0.975])
    return float(low), float(high)


def _adaptive(training: Sequence[SessionScore]) -> bool:
    """Tell whether the levels differ so much between sessions that a staircase probably set them."""
    if not all(np.isfinite(score.level).all() for score in training):
        return False
    first, last = (Counter(score.level.tolist()) for score in (training[0], training[-1]))
    shared = sum(min(first[level] / first.total(), last[level] / last.total()) for level in first)
    return shared < 0.75


def paper_indices(
    person: Person, counted: Mapping[str, list[SessionScore]], measures: Sequence[Measured], changes: Sequence[Change]
) -> tuple[Row, list[str]]:
    """Return a person's columns, and notes on them. Each stage has one task, and each test one session."""
    training = counted[TRAINING]
    tests = {stage: scores[0] for stage, scores in counted.items() if stage != TRAINING and scores}
    named = [*tests.items(), *zip(("first", "second"), training, strict=False)]
    row: Row = {f"accuracy_{name}": score.tally().accuracy for name, score in named}
    if len(training) < 2:
        return row, ["LI and SI need two finished training sessions"]
    by_stage, thresholds = {c.stage: c for c in changes}, {each.session: each.threshold for each in measures}
    learning, ends = by_stage[TRAINING], (training[0], training[-1])
    first, last = (thresholds[score.session.number] for score in ends)
    row |= {"accuracy_last": learning.after, "gain": learning.after - learning.before, "li": learning.improvement}
    row["li_threshold"] = learning_index(first, last, thresholds=True)
    for name, score in tests.items():
        row[f"loss_{name}"], row[f"si_{name}"] = learning.after - by_stage[name].after, by_stage[name].si
        row[f"si_{name}_low"], row[f"si_{name}_high"] = _si_interval([*ends, score], derive_seed(person.id, name))
        row[f"si_{name}_threshold"] = specificity_index(first, last, thresholds[score.session.number], thresholds=True)
        start, end = ends[1].session.day, score.session.day
        row[f"days_to_{name}"] = (end - start).days if start and end else math.nan
    notes = []
    if tests and row["gain"] <= 0:
        notes.append("no gain, so SI is undefined")
    if _adaptive(training):
        notes.append("the levels change between sessions, as with a staircase, so accuracy says little")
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

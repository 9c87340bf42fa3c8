"""What is kept of one person's trials: their learning curves, their bias, and the counts and tracks for the figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_course.scripted import ScriptedTask
from vplab_course.stages import Stage
from vplab_course.template import TemplateTask
from vplab_participants.journals.headers import RunHeader

from vplab_analysis.measures.cells import Cell, MeasureKey, TaskMeasure
from vplab_analysis.measures.changes import Role
from vplab_analysis.measures.sessions import MeasureRow
from vplab_analysis.measures.staircases import TrialSequence
from vplab_analysis.statistics.bias import Bias, fit_bias
from vplab_analysis.statistics.curves import Curve, fit_curve
from vplab_analysis.statistics.trends import Trend, over_sessions, within_session

_MOST_LEVELS = 41
_BIN_LOG10 = 0.05


class SessionTracks(NamedTuple):
    """One session's tracks of one task and condition."""

    key: MeasureKey
    session: int
    runs: list[TrialSequence]
    threshold: float


class LevelCounts(NamedTuple):
    """The points of a psychometric function: the answers at each level of one task and condition."""

    key: MeasureKey
    when: Literal["first", "last", "all"]
    """With "first" or "last", `hits` counts the right answers in that session. With "all", it counts the answer "more"
    in all sessions, and the levels are signed."""
    level: Array
    hits: Array
    trials: Array
    chance: float = 0.5


def _by_key(cells: Sequence[Cell], *, yes_no: bool = False) -> dict[MeasureKey, list[Cell]]:
    """Group the cells that count and have levels by task and condition. Tasks of yes or no need `yes_no`."""
    by_key: dict[MeasureKey, list[Cell]] = {}
    for cell in cells:
        if cell.counted and cell.with_level.any() and (yes_no or not cell.answer_format.yes_no):
            by_key.setdefault(cell.key, []).append(cell)
    return by_key


def _trend(cells: Sequence[Cell], measures: Sequence[MeasureRow], lapse: float) -> Trend:
    """Test whether the threshold of one task and condition changed: over its sessions, or within the only one."""
    cell = cells[0]
    if len(cells) == 1:
        used = cell.with_level & cell.score.scored
        return within_session(cell.score.level[used], cell.score.correct[used], chance=cell.chance, lapse=lapse)
    thresholds = {row.session: row.threshold for row in measures if row.key == cell.key}
    return over_sessions(np.array([thresholds[each.score.session.number] for each in cells]))


def learning_curves(
    cells: Sequence[Cell],
    roles: Mapping[MeasureKey, Role],
    stages: Sequence[Stage],
    measures: Sequence[MeasureRow],
    lapse: float,
) -> Iterator[tuple[MeasureKey, Curve]]:
    """Fit a learning curve to each trained task and condition, numbering its trials through all training sessions.

    Training that a criterion ends gets no test of its trend, for it ends on a good session even with no learning.
    """
    training = {stage.name: stage for stage in stages if stage.trains}
    for key, own in _by_key([cell for cell in cells if cell.score.session.stage in training]).items():
        if roles[key].trained or not any(role.trained for role in roles.values()):
            level = np.concatenate([cell.score.level[cell.among] for cell in own])
            correct = np.concatenate([cell.score.correct[cell.among] for cell in own])
            used = level > 0
            if curve := fit_curve(np.flatnonzero(used).astype(float) + 1, level[used], correct[used], own[0].chance):
                has_criterion = any(training[cell.score.session.stage].criterion for cell in own)
                trend = Trend() if has_criterion else _trend(own, measures, lapse)
                yield key, curve._replace(trend=trend.fall, p_change=trend.p)


def count_by_level(level: Array, hits: Array, trials: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the distinct levels, with their hits and their trials. If there are many, they are rounded to 1 dB."""
    if len(np.unique(level)) > _MOST_LEVELS:
        size = np.log10(np.abs(level), out=np.zeros(len(level)), where=level != 0)
        level = np.sign(level) * 10 ** ((size / _BIN_LOG10).round() * _BIN_LOG10)
    levels, index = np.unique(level, return_inverse=True)
    return levels, np.bincount(index, hits).astype(float), np.bincount(index, trials).astype(float)


def psychometric_counts(cells: Sequence[Cell]) -> Iterator[LevelCounts]:
    """Yield each task and condition's counts in its first and last session, and by signed level if both signs occur."""
    for key, own in _by_key(cells).items():
        for place, cell in enumerate([own[0], own[-1]][: len(own)]):
            used = cell.with_level & cell.score.scored
            counts = count_by_level(cell.score.level[used], cell.score.correct[used].astype(float))
            yield LevelCounts(key, "last" if place else "first", *counts, chance=cell.chance)
        if isinstance(own[0].task, ScriptedTask):  # its choices need not be two directions along one axis
            continue
        signed, more = map(np.concatenate, zip(*(cell.signed() for cell in own), strict=True))
        if own[0].answer_format.choices == 2 and (signed < 0).any() and (signed > 0).any():
            yield LevelCounts(key, "all", *count_by_level(signed, more.astype(float)))


def biases(counts: Sequence[LevelCounts], lapse: float) -> dict[MeasureKey, Bias]:
    """Fit the bias of each task and condition that has counts by signed level."""
    signed = [each for each in counts if each.when == "all"]
    return {each.key: fit_bias(each.level, n_more=each.hits, n_total=each.trials, lapse=lapse) for each in signed}


def accuracy_by_variant(cell: Cell) -> dict[str, float]:
    """Return a session's accuracy with each of the stimuli that a task of fixed levels mixes, if there are several."""
    task, score, header = cell.task, cell.score, cell.score.session.header
    if not (isinstance(task, TemplateTask) and isinstance(header, RunHeader)):
        return {}
    if task.measure != "accuracy" or task.variant_count == 1:
        return {}
    varied = [name for name in task.stimulus.values() if len(task.vary.get(name, ())) > 1]
    shown = np.array([header.schedule.trials[row.trial - 1].variant for row in score.rows])
    labels = (", ".join(f"{name} {variant.values()[name]}" for name in varied) for variant in task.variants)
    return {label: score.tally(cell.among & (shown == number)).accuracy for number, label in enumerate(labels)}


def example_tracks(
    cells: Sequence[Cell],
    measures: Sequence[MeasureRow],
    roles: Mapping[MeasureKey, Role],
    task_measures: Mapping[MeasureKey, TaskMeasure],
) -> list[SessionTracks]:
    """Return the first and the last session of one adaptive task: a trained one, if there is any."""
    adaptive = {(row.key, row.session): row for row in measures if task_measures[row.key].has_tracks}
    by_key = _by_key([cell for cell in cells if (cell.key, cell.score.session.number) in adaptive], yes_no=True)
    if not by_key:
        return []
    key = max(by_key, key=lambda key: roles[key].trained)
    ends = {cell.score.session.number: cell for cell in (by_key[key][0], by_key[key][-1])}
    return [
        SessionTracks(key, session=number, runs=cell.staircases(), threshold=adaptive[key, number].threshold)
        for number, cell in ends.items()
    ]

"""What is kept of one person's trials: their learning curves, their bias, and counts and tracks for the figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_course.stages import Stage

from vplab_analysis.scores.cells import Cell, Key, Method
from vplab_analysis.scores.changes import Role
from vplab_analysis.scores.measures import Measured
from vplab_analysis.scores.staircases import Run
from vplab_analysis.scores.wide import Row
from vplab_analysis.statistics.bias import fit_bias
from vplab_analysis.statistics.curves import fit_curve

_MOST_LEVELS = 41
_BIN_LOG10 = 0.05


class Tracks(NamedTuple):
    """One session's tracks of one task and condition."""

    key: Key
    session: int
    runs: list[Run]
    threshold: float


def _by_key(cells: Sequence[Cell]) -> dict[Key, list[Cell]]:
    """Sort the cells that count, and have levels, by task and condition."""
    by_key: dict[Key, list[Cell]] = {}
    for cell in cells:
        if cell.counted and cell.with_level.any():
            by_key.setdefault(cell.key, []).append(cell)
    return by_key


def learning_curves(cells: Sequence[Cell], roles: Mapping[Key, Role], stages: Sequence[Stage]) -> Iterator[Row]:
    """Fit each trained task and condition. Its answered trials are counted through all its training sessions."""
    training = {stage.name for stage in stages if stage.trains}
    for key, own in _by_key([cell for cell in cells if cell.score.session.stage in training]).items():
        if roles[key].trained or not any(role.trained for role in roles.values()):
            level = np.concatenate([cell.score.level[cell.among] for cell in own])
            correct = np.concatenate([cell.score.correct[cell.among] for cell in own])
            used = level > 0
            if curve := fit_curve(np.flatnonzero(used).astype(float) + 1, level[used], correct[used]):
                yield key._asdict() | curve._asdict()


def count_by_level(level: Array, hits: Array, trials: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the distinct levels, with their hits and their trials. Many levels are first rounded to 1 dB."""
    if len(np.unique(level)) > _MOST_LEVELS:
        size = np.log10(np.abs(level), out=np.zeros(len(level)), where=level != 0)
        level = np.sign(level) * 10 ** ((size / _BIN_LOG10).round() * _BIN_LOG10)
    levels, index = np.unique(level, return_inverse=True)
    return levels, np.bincount(index, hits).astype(float), np.bincount(index, trials).astype(float)


def psychometric_counts(cells: Sequence[Cell]) -> Iterator[Row]:
    """Yield the right answers by level, in the first and the last session of each task and condition."""
    for key, own in _by_key(cells).items():
        ends = {"first": own[0], "last": own[-1]} if len(own) > 1 else {"first": own[0]}
        for when, cell in ends.items():
            used = cell.with_level & cell.score.scored
            level, hits, trials = count_by_level(cell.score.level[used], cell.score.correct[used].astype(float))
            yield key._asdict() | {"when": when, "level": level, "hits": hits, "trials": trials}


def biases(cells: Sequence[Cell], lapse: float) -> Iterator[Row]:
    """Yield the bias and its counts, over all sessions of each task and condition whose levels have both signs."""
    for key, own in _by_key(cells).items():
        sessions = [cell.signed() for cell in own]
        signed = np.concatenate([levels for levels, _ in sessions])
        more = np.concatenate([answers for _, answers in sessions])
        if (signed < 0).any() and (signed > 0).any():
            level, hits, trials = count_by_level(signed, more.astype(float))
            fit = fit_bias(level, n_more=hits, n_total=trials, lapse=lapse)
            yield key._asdict() | fit._asdict() | {"level": level, "hits": hits, "trials": trials}


def example_tracks(cells: Sequence[Cell], measures: Sequence[Measured], roles: Mapping[Key, Role]) -> list[Tracks]:
    """Return the first and the last session of one adaptive task: a trained one, if there is any."""
    adaptive = {(row.key, row.session): row for row in measures if row.method not in (Method.FIT, Method.REPORTED)}
    by_key = _by_key([cell for cell in cells if (cell.key, cell.score.session.number) in adaptive])
    if not by_key:
        return []
    key = max(by_key, key=lambda key: roles[key].trained)
    ends = {cell.score.session.number: cell for cell in (by_key[key][0], by_key[key][-1])}
    return [
        Tracks(key, session=number, runs=cell.staircases(), threshold=adaptive[key, number].threshold)
        for number, cell in ends.items()
    ]

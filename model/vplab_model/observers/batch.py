"""Taking many observers through a course in step, trial by trial, and keeping only their counts of right answers.

They meet the same schedule and procedures as a person does. To save time, no journal is written, no check is asked, and
the responses of channels that do not learn are looked up in a table. Each stage lasts its largest number of sessions.
"""

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_core.system.output import ShowProgress
from vplab_course.procedures.procedure import Adaptive, Track, pooled
from vplab_course.schedule import PlannedTrial, plan_trials
from vplab_course.stages import Course, Stage
from vplab_course.task import Task

from vplab_model.observers.channels import Responses
from vplab_model.observers.observer import RIGHT, UNTOLD, WRONG, Choices
from vplab_model.observers.scaling import InstructedObservers
from vplab_model.observers.viewing import REFRESH_HZ, Movie, View

_GRID_LOG10 = 0.1
_DRAWS = 256  # how often a random stimulus is drawn for each level and answer, over all of its variants
_FEWEST_DRAWS = 8  # for each variant
_STEADY = 0.01  # one draw is enough if two differ by less than this share of the difference between the answers
_FIRST_SEED = 10_000  # above the seeds of the examples, and of the trials that set the gain
_LEVEL_BIN_LN = 0.01  # levels are counted in bins of this width in their natural logarithm


class ResponseTable:
    """A table of the fixed channels' responses to one task. Each entry is computed when it is first needed.

    It has the task's constant levels, or else levels about 0.1 log units apart. Neighbouring levels are drawn with the
    same noise, so the response to a level between them can be interpolated.
    """

    def __init__(self, view: View, encode: Callable[[Movie], Responses]) -> None:
        self._view, self._encode = view, encode
        task = view.task
        low, high = task.procedure.extremes
        levels = [level for level in task.procedure.counts() if level is not None]
        levels = levels or np.geomspace(low, high, math.ceil(math.log10(high / low) / _GRID_LOG10) + 1).tolist()
        self._levels = np.unique([task.shown(level, REFRESH_HZ) for level in (*levels, task.easy_level)])
        one, another_answer, another_draw = (
            encode(view.trial(task.easy_level, variant=0, choice=choice, seed=seed))
            for choice, seed in ((0, 0), (1, 0), (0, 1))
        )
        is_steady = np.linalg.norm(one - another_draw) < _STEADY * np.linalg.norm(one - another_answer)
        self._draws = 1 if is_steady else max(_DRAWS // task.variant_count, _FEWEST_DRAWS)
        shape = len(self._levels), task.variant_count, len(view.choices), self._draws
        self._row_of = np.full(shape, -1)
        self._rows = np.zeros((1024, len(one)), np.float32)
        self._count = 0

    def _add(self, level: int, variant: int, choice: int, draw: int) -> None:
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
        seed = _FIRST_SEED + variant * self._draws + draw
        self._rows[self._count] = self._encode(self._view.trial(float(self._levels[level]), variant, choice, seed=seed))
        self._row_of[level, variant, choice, draw] = self._count
        self._count += 1

    def _at(self, *index: NDArray[np.intp]) -> Responses:
        """Look up the responses at arrays of level, variant, choice and draw, and compute those that are missing."""
        if (rows := self._row_of[index]).min() < 0:
            for key in set(zip(*(each[rows < 0].tolist() for each in index), strict=True)):
                self._add(*key)
            rows = self._row_of[index]
        return self._rows.take(rows, axis=0)

    def responses(self, levels: Array, variants: Choices, choices: Choices, rng: np.random.Generator) -> Responses:
        """Return the responses to one trial for each observer, shaped (observers, inputs)."""
        positions = np.interp(levels, self._levels, np.arange(len(self._levels)))
        below = (positions + 1e-6).astype(np.intp)
        share = (positions - below).astype(np.float32)
        draws = (self._draws * rng.random(len(levels))).astype(np.intp)
        responses = self._at(below, variants, choices, draws)
        if share.max() > 1e-6:
            above = self._at(below + (share > 1e-6), variants, choices, draws)
            responses += share[:, None] * (above - responses)
        return responses


class _Answered(NamedTuple):
    """The outcome of one trial. Each array has a value for each observer."""

    level: Array
    absent: NDArray[np.bool_]
    """Whether the signal was absent, in a task of yes or no."""
    correct: NDArray[np.bool_]
    took_part: NDArray[np.bool_]
    """Whether the observer took the trial, which they do not once their track has ended."""


def _counts(trials: Sequence[_Answered]) -> pd.DataFrame:
    """Count each observer's trials and right answers, by level and by whether the signal was absent."""
    level, absent, correct, took_part = (np.array(column) for column in zip(*trials, strict=True))
    counted = took_part & (level > 0)
    observer = np.broadcast_to(np.arange(level.shape[1]), level.shape)[counted]
    level_bin = np.rint(np.log(level[counted]) / _LEVEL_BIN_LN).astype(np.int64)
    key = (2 * observer + absent[counted]) * (np.ptp(level_bin) + 1) + level_bin - level_bin.min()
    _, first, index, total = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    return pd.DataFrame(
        {
            "observer": observer[first],
            "absent": absent[counted][first],
            "level": np.bincount(index, level[counted]) / total,
            "right": np.bincount(index, correct[counted]).astype(int),
            "total": total,
        }
    )


def _shuffled_for_each(
    planned_trials: Sequence[PlannedTrial], count: int, rng: np.random.Generator
) -> tuple[Choices, Choices]:
    """Return the trials' variants and right answers, each shaped (trials, observers).

    Each observer gets their own order, by a shuffle among the trials of the same kind, task, track and level.
    """
    alike: dict[object, list[int]] = {}
    for place, planned in enumerate(planned_trials):
        alike.setdefault((planned.kind, planned.task, planned.track, planned.level), []).append(place)
    order = np.empty((len(planned_trials), count), np.intp)
    for places in alike.values():
        order[places] = rng.permuted(np.tile(places, (count, 1)), axis=1).T
    variants = np.array([planned.variant for planned in planned_trials])
    choices = np.array([planned.choice for planned in planned_trials])
    return variants[order], choices[order]


class Player:
    """Takes batches of observers through courses. Its tables of responses are reused from one batch to the next."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._tables: dict[str, ResponseTable] = {}

    def play(
        self, instructed: InstructedObservers, course: Course, report: ShowProgress = lambda done: None
    ) -> pd.DataFrame:
        """Play a course, and count the `right` answers among the `total` trials.

        There is a row for each `stage`, `day`, `task`, `observer` and `level`. `task` is the task's label, and `day`
        counts from 0 in each stage. Trials in which the signal was `absent` have rows of their own.
        """
        last_thresholds = {task.label: [math.nan] * instructed.count for task in course.tasks}
        sessions = [(stage, day) for stage in course.taken for day in range(stage.most_sessions)]
        tables = []
        for number, (stage, day) in enumerate(sessions, 1):
            tasks = course.tasks_of(stage)
            for task, trials in zip(tasks, self._session(instructed, stage, tasks, last_thresholds), strict=True):
                tables.append(_counts(trials).assign(stage=stage.name, day=day, task=task.label))
            report(number / len(sessions))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _session(
        self,
        instructed: InstructedObservers,
        stage: Stage,
        tasks: Sequence[Task],
        last_thresholds: dict[str, list[float]],
    ) -> list[list[_Answered]]:
        """Play one session, and return each task's main trials."""
        planned_trials = plan_trials(stage, tasks, random.Random(int(self._rng.integers(2**62))))
        shown = [functools.cache(functools.partial(task.shown, refresh_hz=REFRESH_HZ)) for task in tasks]
        tracks: dict[tuple[int, int | None], list[Track]] = {}
        for index, task in enumerate(tasks):
            if isinstance(task.procedure, Adaptive):
                begun = {
                    last: task.procedure.for_session(functools.partial(float, last), shown[index]).begin()
                    for last in set(last_thresholds[task.label])
                }
                for number in range(1, stage.tracks + 1):
                    tracks[index, number] = [begun[last] for last in last_thresholds[task.label]]
        answered: list[list[_Answered]] = [[] for _ in tasks]
        shuffled = _shuffled_for_each(planned_trials, instructed.count, self._rng)
        for planned, variants, right in zip(planned_trials, *shuffled, strict=True):
            task, show = tasks[planned.task], shown[planned.task]
            own = tracks.get((planned.task, planned.track), [])
            levels = [show(track.level) for track in own] or [show(planned.level or 0)] * instructed.count
            took_part = np.array([not track.finished for track in own] or [True] * instructed.count)
            if not took_part.any():
                continue
            has_feedback = bool(task.main.feedback_in(practice=planned.kind == "practice", allowed=stage.feedback))
            validity = task.main.feedback_valid if planned.kind == "main" else 1
            correct = self._trial(
                instructed, task, np.array(levels), variants, right, validity if has_feedback else None, took_part
            )
            own[:] = [
                track.after(level, correct=was_right) if is_in else track
                for track, level, was_right, is_in in zip(
                    own, levels, correct.tolist(), took_part.tolist(), strict=False
                )
            ]
            if planned.kind == "main":
                absent = right == (-1 if task.main.signal is None else 1 - task.main.signal)
                answered[planned.task].append(_Answered(np.array(levels), absent, correct, took_part))
        for index, task in enumerate(tasks):
            if getattr(task.procedure, "start", None) == "previous":
                by_observer = zip(*(own for (task_index, _), own in tracks.items() if task_index == index), strict=True)
                thresholds = [pooled(track.threshold().level for track in own) for own in by_observer]
                pairs = zip(thresholds, last_thresholds[task.label], strict=True)
                last_thresholds[task.label] = [last if math.isnan(new) else new for new, last in pairs]
        return answered

    def _trial(
        self,
        instructed: InstructedObservers,
        task: Task,
        levels: Array,
        variants: Choices,
        right: Choices,
        validity: float | None,
        took_part: NDArray[np.bool_],
    ) -> NDArray[np.bool_]:
        """Let each observer answer one trial and learn from it, and return who was right.

        `validity` is the probability that the feedback is true, or None if there is no feedback.
        """
        rng, view, readout = self._rng, instructed.views[task.label], instructed.readouts[task.label]
        inputs: Any
        if readout.encode:
            if task.label not in self._tables:
                self._tables[task.label] = ResponseTable(view, readout.encode)
            inputs = self._tables[task.label].responses(levels, variants, right, rng)
        else:
            trials = zip(levels.tolist(), variants.tolist(), right.tolist(), strict=True)
            inputs = [view.trial(*trial, seed=int(rng.integers(2**62))) for trial in trials]
        correct: NDArray[np.bool_] = readout.answer(inputs, rng) == right
        feedback = np.full(len(correct), UNTOLD)
        if validity is not None:
            is_true = rng.random(len(correct)) < (validity if levels[0] else 0.5)  # a level of zero has no right answer
            feedback = np.where(correct == is_true, RIGHT, WRONG)
        readout.learn(feedback, took_part)
        return correct

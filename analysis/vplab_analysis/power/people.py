"""Simulated people whose answers are drawn without the trial engine, and measured as the report measures them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.criterion import Tally, Then, TrainingScore, decide
from vplab_course.design import ExampleCourse
from vplab_course.planted import ExpectedPerformance, Planted, PlantedPerson
from vplab_course.stages import Stage
from vplab_course.task import Task

from vplab_analysis.measures.cells import MeasureKey
from vplab_analysis.measures.changes import Role, changes_of, roles_in
from vplab_analysis.measures.fits import CellCounts, fit_counts
from vplab_analysis.measures.observed import ObservedPerson, accuracies_of
from vplab_analysis.measures.sessions import MeasureRow
from vplab_analysis.power.tracks import SimulatedTracks, TrackBank
from vplab_analysis.statistics.detection import detection

_MOST_RECRUITS = 200  # for each person who is to complete the study


@dataclass
class Recruit:
    """One simulated person's results."""

    example: ExampleCourse
    roles: dict[MeasureKey, Role]
    learner: PlantedPerson
    measures: list[MeasureRow] = field(default_factory=list)
    """Their rows of the table of measures, which have no thresholds until `fit_everyone` has run."""
    to_fit: dict[int, CellCounts] = field(default_factory=dict)
    """The counts of answers for each row of `measures` that needs a fit, by the row's index."""
    true_thresholds: dict[tuple[str, str, str], float] = field(default_factory=dict)
    """The level at which the tracks converge, by stage, task and condition, for tasks on which later levels depend."""
    training: list[float] = field(default_factory=list)
    """The accuracy of each training session in which accuracy shows learning."""
    hours: float = 0.0
    completed: bool = False

    def observed(self, name: str, *, selected: bool) -> ObservedPerson:
        """Return what the findings need to know of the person. The study is `selected` if it has a criterion."""
        course = self.example.course
        return ObservedPerson(
            participant=name,
            group=self.example.group,
            changes=changes_of(course.stages, self.roles, self.measures),
            untrained=not course.trained,
            accuracies=accuracies_of(course.stages, self.roles, self.measures) if selected else {},
            dropped=not self.completed,
        )


def fit_everyone(people: Sequence[Recruit], lapse: float) -> None:
    """Fill in the thresholds, and d′ at several levels, by the report's fit of each person's trials."""
    rows = [(person, index) for person in people for index in person.to_fit]
    fits = fit_counts([person.to_fit[index] for person, index in rows], lapse, intervals=False)
    for (person, index), fitted in zip(rows, fits, strict=True):
        fitted_row = person.measures[index]._replace(threshold=fitted.threshold, extrapolated=fitted.at_bound)
        person.measures[index] = (
            fitted_row._replace(d_prime=fitted.detection.d_prime) if fitted.detection else fitted_row
        )


def _constant_levels(person: Recruit, task: Task) -> Array:
    """Return a task's constant levels. One that depends on an earlier threshold is computed from the true threshold."""
    levels = [level for level in task.procedure.counts() if level]
    for earlier in task.earlier:
        if earlier.path[:2] == ("procedure", "levels"):
            threshold = person.true_thresholds[earlier.stage, earlier.threshold, earlier.condition]
            levels[int(earlier.path[2])] = earlier.times * threshold
    return np.array(levels)


class _PlannedTask(NamedTuple):
    """One task in one session, with all that is the same for everyone who has had the same sessions before it."""

    expected: ExpectedPerformance
    row: MeasureRow
    """Its row of the table of measures, with no trials yet."""
    chance: float
    tracks: SimulatedTracks | None
    """The tracks to draw from, if its procedure is adaptive."""
    absent_shows_level: bool


class Recruiter:
    """Takes people of one group through their course, with the rows of the counterbalancing in turn."""

    def __init__(self, examples: list[ExampleCourse], planted: Planted, tracks: TrackBank) -> None:
        self._examples = examples
        self._planted = planted
        self._tracks = tracks
        self._roles = [roles_in(example.course) for example in examples]
        self._threshold_sources = {
            each.threshold for example in examples for task in example.course.tasks for each in task.earlier
        }
        self._hours = [
            {stage.name: planted.session_seconds(example.course, stage) / 3600 for stage in example.course.taken}
            for example in examples
        ]
        self._planned_tasks: dict[tuple[object, ...], list[_PlannedTask]] = {}

    def _next_tasks(self, row_index: int, learner: PlantedPerson, stage: Stage) -> list[_PlannedTask]:
        """Return the tasks of a person's next session."""
        key = row_index, stage.name, *(each.name for each in learner.past)
        if key not in self._planned_tasks:
            self._planned_tasks[key] = [
                _PlannedTask(
                    expected=self._planted.expected_performance(learner, stage, task),
                    row=_empty_row(task, stage, session=len(learner.past) + 1),
                    chance=task.chance,
                    tracks=self._tracks.of(task, met=learner.has_met(task.name)),
                    absent_shows_level=task.main.signal is not None and task.absent_shows_level,
                )
                for task in learner.course.tasks_of(stage)
            ]
        return self._planned_tasks[key]

    def _at_constant_levels(
        self, task: Task, levels: Array, alpha: float, tracks: int, rng: np.random.Generator
    ) -> Array:
        """Draw the right answers at constant levels. Return counts as `SimulatedTracks.draw` does."""
        trials = tracks * np.array([count for level, count in task.procedure.counts().items() if level])
        kinds = [trials] if task.main.signal is None else [trials - trials // 2, trials // 2]
        p_correct = (self._planted.p_correct(task, levels, alpha, present=not kind) for kind in range(len(kinds)))
        return np.array([(rng.binomial(own, p), own) for own, p in zip(kinds, p_correct, strict=True)], dtype=float)

    def _measure(
        self, person: Recruit, stage: Stage, planned: _PlannedTask, alpha: float, rng: np.random.Generator
    ) -> None:
        """Draw one session of one task: the trials of its tracks, or the right answers at each of its levels."""
        task, tracks, row = planned.expected.task, planned.tracks, planned.row
        if tracks is None:
            levels = _constant_levels(person, task)
            counts = self._at_constant_levels(task, levels, alpha, stage.tracks, rng)
        else:
            levels, counts = tracks.draw(alpha, count=stage.tracks, rng=rng)
            if task.name in self._threshold_sources:
                threshold = self._planted.level_for(tracks.percent_correct / 100, task, alpha)
                person.true_thresholds[stage.name, task.name, task.condition] = threshold
        tallies = [Tally(int(right), int(trials)) for right, trials in counts.sum(axis=2).tolist()]
        yes_no = detection(*tallies) if len(tallies) > 1 else None
        if tracks or (yes_no and len(levels) > 1):
            usable = counts.sum(axis=0) if planned.absent_shows_level else counts[0]
            person.to_fit[len(person.measures)] = CellCounts(
                counts=np.concatenate([levels[None], usable]).compress(usable[1] > 0, axis=1),
                family=(person.learner.seed, row.unit),
                chance=planned.chance,
                percent_correct=tracks.percent_correct if tracks else None,
                detection=yes_no,
                absent_shows_level=planned.absent_shows_level,
                lapse_is_fitted=row.measure == "d_prime",
            )
        correct, total = map(sum, zip(*tallies, strict=True))
        d_prime = yes_no.d_prime if yes_no else math.nan
        person.measures.append(
            row._replace(n_trials=total, n_scored=total, n_correct=correct, accuracy=correct / total, d_prime=d_prime)
        )

    def _person(self, row_index: int, rng: np.random.Generator) -> Recruit:
        """Take one person through the course, with the row of the counterbalancing at `row_index`."""
        example = self._examples[row_index]
        course = example.course
        past: list[Stage] = []  # `learner` holds this list, so it knows each session that is added
        learner = PlantedPerson(course, example.group, seed=int(rng.integers(2**62)), past=past)
        person, traits = Recruit(example, self._roles[row_index], learner), learner.traits()
        for stage in course.taken:
            sessions: list[TrainingScore] = []
            then: Then = "training"
            is_scored_by_accuracy = stage.trains and course.by_accuracy(stage)
            for _ in range(stage.most_sessions):
                tasks, day = self._next_tasks(row_index, learner, stage), rng.normal()
                for planned in tasks:
                    alpha = self._planted.own_threshold(planned.expected, traits, day=day)
                    self._measure(person, stage, planned, alpha, rng)
                person.hours += self._hours[row_index][stage.name]
                past.append(stage)
                if is_scored_by_accuracy:
                    sessions.append(_with_last_block(person.measures[-len(tasks) :], stage, rng))
                    person.training.append(sessions[-1].whole.accuracy)
                    then = decide(sessions, stage.criterion, stage.most_sessions).then
                    if then != "training":
                        break
            if then == "exclude":
                return person
        person.completed = True
        return person

    def recruit(self, size: int, rng: np.random.Generator) -> list[Recruit]:
        """Run people until `size` have completed: those who are excluded are replaced."""
        recruits = []
        completed = 0
        while completed < size:
            person = self._person(completed % len(self._examples), rng)
            recruits.append(person)
            if person.completed:
                completed += 1
            if len(recruits) > _MOST_RECRUITS * (completed + 5):
                raise UserError(
                    "Hardly any simulated person reaches the criterion. "
                    "Plant more learning under [observer], or lower min_li."
                )
        return recruits


def _empty_row(task: Task, stage: Stage, *, session: int) -> MeasureRow:
    return MeasureRow(
        stage=stage.name,
        session=session,
        task=task.name,
        condition=task.condition,
        measure=task.measure,
        n_trials=0,
        n_scored=0,
        n_correct=0,
        accuracy=math.nan,
        unit=task.level_field,
    )


def _with_last_block(rows: list[MeasureRow], stage: Stage, rng: np.random.Generator) -> TrainingScore:
    """Draw how many of a session's right answers fell into its last block."""
    correct = sum(row.n_correct for row in rows)
    total = sum(row.n_scored for row in rows)
    blocks = stage.blocks * (stage.tracks * len(rows) if stage.mix == "blocked" else 1)
    last = max(total // blocks, 1)
    return TrainingScore(Tally(correct, total), Tally(int(rng.hypergeometric(correct, total - correct, last)), last))

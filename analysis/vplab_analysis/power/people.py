"""Simulated people whose measures are drawn without the trial engine."""

import functools
import math
import random
from dataclasses import dataclass, field

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_course.criterion import Tally, Then, Trained, decide
from vplab_course.design import Example
from vplab_course.planted import Planted, PlantedPerson
from vplab_course.procedures.procedure import Adaptive, pooled
from vplab_course.stages import Stage
from vplab_course.task import Task

from vplab_analysis.measures.changes import Change, changes_of, roles_in
from vplab_analysis.measures.sessions import Measured

_MOST_RECRUITS = 200  # for each place
_GRID_LOG10 = 0.1
_TRACKS = 400  # at each threshold of the grid


@dataclass
class Recruit:
    """One simulated person's results."""

    changes: list[Change] = field(default_factory=list)
    """Of one who completed."""
    training: list[float] = field(default_factory=list)
    """The accuracy of each training session in which accuracy shows learning."""
    hours: float = 0.0
    completed: bool = False


class Recruiter:
    """Takes people of one group through their course, with the rows of the counterbalancing in turn."""

    def __init__(self, examples: list[Example], planted: Planted, tracks: "TrackBank") -> None:
        self._examples = examples
        self._planted = planted
        self._tracks = tracks
        self._roles = [roles_in(example.course) for example in examples]
        self._hours = [
            {stage.name: planted.session_seconds(example.course, stage) / 3600 for stage in example.course.taken}
            for example in examples
        ]

    def _measure(self, learner: PlantedPerson, stage: Stage, task: Task, rng: np.random.Generator) -> Measured:
        """Draw one session of one task: the thresholds of its tracks, or the right answers at each of its levels."""
        alpha = self._planted.threshold_of(learner, stage, task)
        if isinstance(task.procedure, Adaptive):
            met = any(task.name in earlier.tasks for earlier in learner.past)
            threshold = pooled(self._tracks.draw(task.procedure, alpha, count=stage.tracks, rng=rng, met=met).tolist())
            tally = Tally(correct=0, total=0)
        else:
            counts = {level: stage.tracks * count for level, count in task.procedure.counts().items() if level}
            right = rng.binomial(list(counts.values()), self._planted.p_correct(np.array(list(counts)), alpha))
            threshold = math.nan
            tally = Tally(correct=int(right.sum()), total=sum(counts.values()))
        return Measured(
            stage=stage.name,
            session=len(learner.past) + 1,
            task=task.name,
            condition=task.condition,
            measure=task.measure,
            n_trials=tally.total,
            n_scored=tally.total,
            n_correct=tally.correct,
            accuracy=tally.accuracy,
            threshold=threshold,
            percent_correct=math.nan,
            note="",
            finished=True,
            counted=True,
        )

    def _person(self, place: int, rng: np.random.Generator) -> Recruit:
        """Run one person, on the row of the counterbalancing at `place`."""
        example = self._examples[place]
        course = example.course
        past: list[Stage] = []  # the learner sees it grow
        learner = PlantedPerson(course, example.group, seed=int(rng.integers(2**62)), past=past)
        person = Recruit()
        measures = []
        for stage in course.taken:
            tasks = course.tasks_of(stage)
            sessions: list[Trained] = []
            then: Then = "training"
            for _ in range(stage.most_sessions):
                rows = [self._measure(learner, stage, task, rng) for task in tasks]
                measures += rows
                person.hours += self._hours[place][stage.name]
                past.append(stage)
                if stage.trains and course.by_accuracy(stage):
                    sessions.append(_with_last_block(rows, stage, rng))
                    person.training.append(sessions[-1].whole.accuracy)
                    then = decide(sessions, stage.criterion, stage.most_sessions).then
                    if then != "training":
                        break
            if then == "exclude":
                return person
        person.completed = True
        person.changes = changes_of(course.stages, self._roles[place], measures)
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


def _with_last_block(rows: list[Measured], stage: Stage, rng: np.random.Generator) -> Trained:
    """Draw how many of a session's right answers fell into its last block."""
    correct = sum(row.n_correct for row in rows)
    total = sum(row.n_scored for row in rows)
    blocks = stage.blocks * (stage.tracks * len(rows) if stage.mix == "blocked" else 1)
    last = max(total // blocks, 1)
    return Trained(Tally(correct, total), Tally(int(rng.hypergeometric(correct, total - correct, last)), last))


class TrackBank:
    """What adaptive tracks measure. Many are played in full at each threshold of a grid, and then drawn from."""

    def __init__(self, planted: Planted, seed: int) -> None:
        self._planted = planted
        self._seed = seed
        self._played = functools.cache(self._play)

    def _play(self, procedure: Adaptive, step: int, *, goes_on: bool) -> Array:
        """Return each track's threshold over the true α, or NaN where it has none. One that `goes_on` starts at α."""
        alpha = 10 ** (step * _GRID_LOG10)
        rng = random.Random(derive_seed(self._seed, "tracks", step))
        procedure = procedure.for_session(previous=lambda: alpha if goes_on else math.nan, shown=lambda level: level)
        p_correct = functools.cache(lambda level: float(self._planted.p_correct(level, alpha)))
        found = []
        for _ in range(_TRACKS):
            track = procedure.begin()
            while not track.finished:
                level = track.level
                track = track.after(level, correct=rng.random() < p_correct(level))
            found.append(track.threshold().level / alpha)
        return np.array(found)

    def draw(self, procedure: Adaptive, alpha: float, *, count: int, rng: np.random.Generator, met: bool) -> Array:
        """Return `count` tracks' thresholds, in α's unit. `met` tells whether an earlier session had the task."""
        step = math.floor(math.log10(alpha) / _GRID_LOG10 + rng.random())  # either neighbour, by its nearness
        goes_on = met and getattr(procedure, "start", None) == "previous"
        return np.asarray(alpha * self._played(procedure, step, goes_on=goes_on)[rng.integers(_TRACKS, size=count)])

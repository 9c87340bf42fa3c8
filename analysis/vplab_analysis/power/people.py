"""Simulated people whose answers are drawn without the trial engine, and measured as the report measures them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.criterion import Tally, Then, Trained, decide
from vplab_course.design import Example
from vplab_course.planted import Planted, PlantedPerson
from vplab_course.procedures.procedure import Adaptive
from vplab_course.stages import Stage
from vplab_course.task import Task

from vplab_analysis.measures.cells import Key
from vplab_analysis.measures.changes import Role, changes_of, roles_in
from vplab_analysis.measures.observed import Observed, accuracies_of
from vplab_analysis.measures.sessions import Measured
from vplab_analysis.power.tracks import TrackBank
from vplab_analysis.tests.thresholds import Answers, ForcedChoice, fit_thresholds, target_of

_MOST_RECRUITS = 200  # for each place
_CHANCE = 0.5


class _Tracked(NamedTuple):
    """The trials behind one row of a person's measures."""

    row: int
    procedure: Adaptive
    counts: Array


@dataclass
class Recruit:
    """One simulated person's results."""

    example: Example
    roles: dict[Key, Role]
    learner: PlantedPerson
    measures: list[Measured] = field(default_factory=list)
    """They have no thresholds before `fit_everyone`."""
    tracked: list[_Tracked] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    """The accuracy of each training session in which accuracy shows learning."""
    hours: float = 0.0
    completed: bool = False

    def observed(self, name: str, *, selected: bool) -> Observed:
        """Return what the findings need. The study is `selected` if it has a criterion."""
        course = self.example.course
        return Observed(
            participant=name,
            group=self.example.group,
            changes=changes_of(course.stages, self.roles, self.measures),
            untrained=not course.trained,
            accuracies=accuracies_of(course.stages, self.roles, self.measures) if selected else {},
            dropped=not self.completed,
        )


def fit_everyone(people: Sequence[Recruit], lapse: float) -> None:
    """Fill in the thresholds of adaptive tasks, by the report's fit of each person's trials."""
    cells = [(number, person, each) for number, person in enumerate(people) for each in person.tracked]
    if not cells:
        return
    families: dict[tuple[int, str], int] = {}
    family = [
        families.setdefault((number, person.measures[each.row].unit), len(families)) for number, person, each in cells
    ]
    target = [target_of(each.procedure.percent_correct, chance=_CHANCE, lapse=lapse) for *_, each in cells]
    counts = [each.counts for *_, each in cells]
    answers = Answers(np.repeat(np.arange(len(cells)), [own.shape[1] for own in counts]), *np.hstack(counts))
    function = ForcedChoice(chance=np.full(len(cells), _CHANCE), target=np.array(target), lapse=lapse)
    found = fit_thresholds(answers, np.array(family), function)
    for (_, person, each), level, at_bound in zip(cells, found.level.tolist(), found.at_bound.tolist(), strict=True):
        person.measures[each.row] = person.measures[each.row]._replace(threshold=level, extrapolated=at_bound)


class Recruiter:
    """Takes people of one group through their course, with the rows of the counterbalancing in turn."""

    def __init__(self, examples: list[Example], planted: Planted, tracks: TrackBank) -> None:
        self._examples = examples
        self._planted = planted
        self._tracks = tracks
        self._roles = [roles_in(example.course) for example in examples]
        self._hours = [
            {stage.name: planted.session_seconds(example.course, stage) / 3600 for stage in example.course.taken}
            for example in examples
        ]

    def _measure(self, person: Recruit, stage: Stage, task: Task, rng: np.random.Generator) -> None:
        """Draw one session of one task: the trials of its tracks, or the right answers at each of its levels."""
        learner = person.learner
        alpha = self._planted.threshold_of(learner, stage, task)
        tally = Tally(correct=0, total=0)
        if isinstance(task.procedure, Adaptive):
            trials = self._tracks.draw(
                task.procedure, alpha, count=stage.tracks, rng=rng, met=learner.has_met(task.name)
            )
            person.tracked.append(_Tracked(len(person.measures), task.procedure, trials))
        else:
            counts = {level: stage.tracks * count for level, count in task.procedure.counts().items() if level}
            right = rng.binomial(list(counts.values()), self._planted.p_correct(np.array(list(counts)), alpha))
            tally = Tally(correct=int(right.sum()), total=sum(counts.values()))
        row = Measured(
            stage=stage.name,
            session=len(learner.past) + 1,
            task=task.name,
            condition=task.condition,
            measure=task.measure,
            n_trials=tally.total,
            n_scored=tally.total,
            n_correct=tally.correct,
            accuracy=tally.accuracy,
            unit=task.level_field,
        )
        person.measures.append(row)

    def _person(self, place: int, rng: np.random.Generator) -> Recruit:
        """Run one person, on the row of the counterbalancing at `place`."""
        example = self._examples[place]
        course = example.course
        past: list[Stage] = []  # the learner sees it grow
        learner = PlantedPerson(course, example.group, seed=int(rng.integers(2**62)), past=past)
        person = Recruit(example, self._roles[place], learner)
        for stage in course.taken:
            tasks = course.tasks_of(stage)
            sessions: list[Trained] = []
            then: Then = "training"
            for _ in range(stage.most_sessions):
                for task in tasks:
                    self._measure(person, stage, task, rng)
                person.hours += self._hours[place][stage.name]
                past.append(stage)
                if stage.trains and course.by_accuracy(stage):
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


def _with_last_block(rows: list[Measured], stage: Stage, rng: np.random.Generator) -> Trained:
    """Draw how many of a session's right answers fell into its last block."""
    correct = sum(row.n_correct for row in rows)
    total = sum(row.n_scored for row in rows)
    blocks = stage.blocks * (stage.tracks * len(rows) if stage.mix == "blocked" else 1)
    last = max(total // blocks, 1)
    return Trained(Tally(correct, total), Tally(int(rng.hypergeometric(correct, total - correct, last)), last))

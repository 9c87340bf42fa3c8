"""How a simulated person answers one trial."""

import random
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from vplab_course.attempts import Attempt
from vplab_course.planted import Planted, PlantedPerson
from vplab_course.stages import Stage

_REACTION_SPREAD = 0.2  # the SD of the logarithm
_SURER_IF_RIGHT = 1.0  # in SDs of how sure they feel


class Reply(NamedTuple):
    """An observer's answer to one question."""

    choice: int
    reaction_s: float


def _chosen(right: int, choices: int, rng: random.Random, *, is_right: bool) -> int:
    """Return the right choice, or any other with equal chance. Of two, the other needs no draw."""
    if is_right:
        return right
    return (right + (1 if choices == 2 else rng.randrange(1, choices))) % choices


@dataclass(frozen=True)
class PlantedObserver:
    """A simulated person in one session, who answers by the level."""

    habits: Planted
    thresholds: list[float]
    """For each of the session's tasks."""
    _known: dict[tuple[int, float, bool], float] = field(default_factory=dict)

    @classmethod
    def of(cls, planted: Planted, learner: PlantedPerson, stage: Stage) -> "PlantedObserver":
        """Return the observer of a person's next session."""
        return cls(planted, [planted.threshold_of(learner, stage, task) for task in learner.course.tasks_of(stage)])

    def _p_correct(self, attempt: Attempt) -> float:
        index, present = attempt.planned.task, attempt.planned.choice == attempt.task.main.signal
        if (key := (index, attempt.level, present)) not in self._known:  # levels recur, and NumPy is slow on one number
            p = self.habits.p_correct(attempt.task, attempt.level, self.thresholds[index], present=present)
            self._known[key] = float(p)
        return self._known[key]

    def _reaction_s(self, rng: random.Random) -> float:
        return self.habits.reaction_s * rng.lognormvariate(0, _REACTION_SPREAD)

    def replies(self, attempt: Attempt, rng: random.Random) -> list[Reply]:
        """Answer each question, or now and then none. The main question's draws come first, in a fixed order."""
        habits, planned, task = self.habits, attempt.planned, attempt.task
        is_right = rng.random() < self._p_correct(attempt)
        reaction_s = self._reaction_s(rng)
        if rng.random() < habits.late_rate:
            return []
        replies = []
        for asked in task.asked:
            choices = len(asked.question.choices)
            if asked.role == "main":
                replies.append(Reply(_chosen(planned.choice, choices, rng, is_right=is_right), reaction_s))
                continue
            if asked.role == "check":
                passes = rng.random() >= habits.check_errors
                choice = _chosen(attempt.right[asked.question.name], choices, rng, is_right=passes)
            else:
                sureness = NormalDist().cdf(rng.gauss((is_right - 0.5) * _SURER_IF_RIGHT, 1))
                choice = min(int(sureness * choices), choices - 1)
            replies.append(Reply(choice, self._reaction_s(rng)))
        return replies

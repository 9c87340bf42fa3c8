"""How a simulated person answers one trial."""

import random
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from vplab_course.attempts import Attempt
from vplab_course.planted import Planted, PlantedPerson
from vplab_course.stages import Stage

_REACTION_LOG_SD = 0.2
_CONFIDENCE_IF_RIGHT = 1.0  # how much more confident a right answer feels than a wrong one, in SDs


class Reply(NamedTuple):
    """An observer's answer to one question."""

    choice: int
    reaction_s: float


def _chosen(right: int, choices: int, rng: random.Random, *, is_right: bool) -> int:
    """Return the right choice, or one of the wrong ones at random. With two choices, no random number is drawn."""
    if is_right:
        return right
    return (right + (1 if choices == 2 else rng.randrange(1, choices))) % choices


@dataclass(frozen=True)
class PlantedObserver:
    """A simulated person in one session. Their answers depend on the level, and they never see the stimulus."""

    planted: Planted
    thresholds: list[float]
    """The person's Weibull α for each of the session's tasks."""
    _p_correct_cache: dict[tuple[int, float, bool], float] = field(default_factory=dict)

    @classmethod
    def of(cls, planted: Planted, person: PlantedPerson, stage: Stage) -> "PlantedObserver":
        """Return the observer of a person's next session."""
        return cls(planted, [planted.threshold_of(person, stage, task) for task in person.course.tasks_of(stage)])

    def _p_correct(self, attempt: Attempt) -> float:
        index, present = attempt.planned.task, attempt.planned.choice == attempt.task.main.signal
        # Levels recur, and NumPy is slow on a single number.
        if (key := (index, attempt.level, present)) not in self._p_correct_cache:
            p = self.planted.p_correct(attempt.task, attempt.level, self.thresholds[index], present=present)
            self._p_correct_cache[key] = float(p)
        return self._p_correct_cache[key]

    def _reaction_s(self, rng: random.Random) -> float:
        return self.planted.reaction_s * rng.lognormvariate(0, _REACTION_LOG_SD)

    def replies(self, attempt: Attempt, rng: random.Random) -> list[Reply]:
        """Answer each question, or none if the person is late. The main question's random draws always come first."""
        planted, planned, task = self.planted, attempt.planned, attempt.task
        is_right = rng.random() < self._p_correct(attempt)
        reaction_s = self._reaction_s(rng)
        if rng.random() < planted.late_rate:
            return []
        replies = []
        for task_question in task.task_questions:
            choices = len(task_question.question.choices)
            if task_question.role == "main":
                replies.append(Reply(_chosen(planned.choice, choices, rng, is_right=is_right), reaction_s))
                continue
            if task_question.role == "check":
                passes = rng.random() >= planted.check_errors
                choice = _chosen(attempt.right[task_question.question.name], choices, rng, is_right=passes)
            else:
                confidence = NormalDist().cdf(rng.gauss((is_right - 0.5) * _CONFIDENCE_IF_RIGHT, 1))
                choice = min(int(confidence * choices), choices - 1)
            replies.append(Reply(choice, self._reaction_s(rng)))
        return replies

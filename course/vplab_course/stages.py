"""Stages, and the course that they make up."""

import itertools
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator
from vplab_core.errors import choose
from vplab_core.settings import Name, Settings

from vplab_course.criterion import Criterion
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task
from vplab_course.template import TemplateTask

OUTLIER_THRESHOLD = 8.5
TRAINING = "training"
"""The name of the stage and of the task, in imported trials that name none."""


class StageSettings(Settings):
    """The settings of a stage, apart from its tasks."""

    name: Name
    """The stage's name in commands and tables."""
    kind: Literal["training", "test"]
    """Either "training" or "test". A task counts as trained for a person who meets it in a training stage."""
    tracks: int = Field(1, ge=1, le=1000)
    """How many times the procedure is run in each session, for each task and condition. With a staircase, this is the
    number of staircases."""
    mix: Literal["blocked", "interleaved"] = "blocked"
    """With "blocked", one track runs at a time, and the tasks take turns in the order given. With "interleaved", the
    trials of all tracks are shuffled together."""
    blocks: int = Field(1, ge=1, le=100)
    """The number of blocks, with a rest between them. It divides each track if mix is "blocked", and the whole session
    if mix is "interleaved"."""
    sessions: int | None = Field(None, ge=1, le=100)
    """The number of sessions. If unset, there is one, or as many as the criterion requires."""
    criterion: Criterion | None = None
    """Train until accuracy has risen and is stable, in place of a fixed number of sessions. This needs constant
    stimuli."""
    feedback: bool = True
    """Tell the observer whether each answer was right. Practice trials have feedback even if this is false."""
    performance: bool = False
    """Show the percent correct in the middle of each block."""
    after_days: int = Field(0, ge=0, le=3650)
    """The days that should pass before the stage's first session. `run` warns if it is early."""
    since: Name | None = None
    """An earlier stage, from whose last session after_days are counted. If unset, they are counted from the person's
    latest session."""
    same_day: bool = False
    """Start the stage's first session straight after the previous session, in the same `run`."""

    @field_validator("criterion", mode="before")
    @classmethod
    def _switch(cls, criterion: Any) -> Any:
        """Let `criterion = true` stand for the default criterion, and `false` for none."""
        if isinstance(criterion, bool):
            return {} if criterion else None
        return criterion

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.criterion and (self.sessions or not self.trains):
            raise ValueError("criterion takes the place of sessions in a training stage; remove one of them")
        if self.criterion and self.criterion.max_sessions < 2:
            raise ValueError("the criterion compares two sessions; raise its max_sessions")
        if self.since and not self.after_days:
            raise ValueError("since says from where after_days count; give after_days too")
        if self.same_day and self.after_days:
            raise ValueError("same_day and after_days contradict each other; remove one")
        return self

    @property
    def trains(self) -> bool:
        """Whether it is a training stage."""
        return self.kind == "training"

    @property
    def most_sessions(self) -> int:
        """The number of sessions, or the most that the criterion allows."""
        if self.criterion:
            return self.criterion.max_sessions
        return self.sessions or 1


class Stage(StageSettings):
    """A stage, for one person."""

    tasks: tuple[Name, ...]
    """The names of the person's tasks. If there are none, they skip the stage."""


def _from_stored(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    return ScriptedTask.model_validate(data) if "scenes" in data else TemplateTask.model_validate(data)


class Course(Settings):
    """All that happens to one person. It is stored with their first session, and holds for the others."""

    stages: tuple[Stage, ...]
    tasks: tuple[Annotated[Task, BeforeValidator(_from_stored), SerializeAsAny()], ...]
    """Each condition of each task."""
    outlier_threshold: float = OUTLIER_THRESHOLD

    @property
    def taken(self) -> list[Stage]:
        """The stages that are not skipped."""
        return [stage for stage in self.stages if stage.tasks]

    def stage(self, name: str) -> Stage:
        """Return the stage called `name`."""
        by_name = {stage.name: stage for stage in self.taken}
        return by_name[choose("stage", name, by_name)]

    def tasks_of(self, stage: Stage) -> list[Task]:
        """Return each condition of each of a stage's tasks, in the stage's order."""
        return [task for name in stage.tasks for task in self.tasks if task.name == name]

    def main_trials(self, stage: Stage) -> int:
        """Count a session's main trials, if no track ends early."""
        return stage.tracks * sum(task.procedure.length for task in self.tasks_of(stage))

    @property
    def most_trials(self) -> int:
        """The number of main trials in all sessions together, if no track or training ends early."""
        return sum(stage.most_sessions * self.main_trials(stage) for stage in self.taken)

    def by_accuracy(self, stage: Stage) -> bool:
        """Tell whether every task of a stage is measured by accuracy, and none by a threshold or d′."""
        return all(task.measure == "accuracy" for task in self.tasks_of(stage))

    def chance(self, stage: Stage) -> float:
        """Return the share of a session's trials that guessing gets right."""
        tasks = self.tasks_of(stage)
        return statistics.fmean([task.chance for task in tasks], [task.procedure.length for task in tasks])

    @property
    def trained(self) -> set[str]:
        """The names of the tasks that are met in a training stage."""
        return {name for stage in self.stages if stage.trains for name in stage.tasks}

    @property
    def trained_tasks(self) -> list[Task]:
        """Each condition of each task that is met in a training stage."""
        trained = self.trained
        return [task for task in self.tasks if task.name in trained]

    @property
    def new_after_training(self) -> list[str]:
        """The names of the untrained tasks that have no pre-test, but can be compared with a trained task."""
        pretests = itertools.takewhile(lambda stage: not stage.trains, self.stages)
        met = {name for stage in pretests for name in stage.tasks}
        return list(dict.fromkeys(task.name for task in self.tasks if task.name not in met and self.counterpart(task)))

    def comparisons(self, task: Task) -> list[str]:
        """Return the trained tasks that an untrained one could be measured against. A valid design has at most one."""
        trained = self.trained
        if task.name in trained:
            return []
        if task.compare_with in trained:
            return [task.compare_with]
        alike = (other.name for other in self.tasks if other.name in trained and other.judged == task.judged)
        return list(dict.fromkeys(alike))

    def counterpart(self, task: Task) -> Task | None:
        """Return the matching condition of the trained task that an untrained one is measured against, if any."""
        names = self.comparisons(task)
        alike = (other for other in self.tasks if other.name in names and other.condition in (task.condition, ""))
        return next(alike, None)

    def without(self, names: Collection[str]) -> "Course":
        """Return the course without the named tasks."""
        stages = []
        for stage in self.stages:
            kept = tuple(name for name in stage.tasks if name not in names)
            stages.append(stage.model_copy(update={"tasks": kept}))
        tasks = tuple(task for task in self.tasks if task.name not in names)
        return self.model_copy(update={"stages": tuple(stages), "tasks": tasks})

    def without_training(self) -> "Course | None":
        """Return the course with its tests alone, or None if no test follows training or one needs its threshold."""
        training = {stage.name for stage in self.taken if stage.trains}
        later = itertools.dropwhile(lambda stage: not stage.trains, self.taken)
        if all(stage.trains for stage in later):
            return None
        stages = tuple(stage.model_copy(update={"tasks": ()}) if stage.trains else stage for stage in self.stages)
        tasks = tuple(task for task in self.tasks if any(task.name in stage.tasks for stage in stages))
        if any(earlier.stage in training for task in tasks for earlier in task.earlier):
            return None
        return self.model_copy(update={"stages": stages, "tasks": tasks})

    def without_instructions(self) -> "Course":
        """Return the course without its tasks' instructions, which may be reworded while a study runs."""
        tasks = tuple(task.model_copy(update={"instructions": None}) for task in self.tasks)
        return self.model_copy(update={"tasks": tasks})


@dataclass(frozen=True)
class Progress:
    """Which of a person's sessions count towards each stage. The progression and the indices both follow it.

    An operator can run any stage at any time. A test counts only once the training before it has begun. No session
    counts once its stage has been left behind.
    """

    stages: list[Stage]
    counted: dict[str, list[int]]
    """The numbers of the sessions that count, by the stage's name."""

    @classmethod
    def of(cls, stages: list[Stage], finished: Iterable[tuple[int, str]]) -> "Progress":
        """Return the progress after some finished sessions, each given as its number and the name of its stage."""
        progress = cls(stages, {stage.name: [] for stage in stages})
        by_name = {stage.name: stage for stage in stages}
        for number, name in finished:
            if progress._admits(by_name[name]):
                progress.counted[name].append(number)
        return progress

    def _admits(self, stage: Stage) -> bool:
        """Tell whether one more session of a stage would count."""
        if self.left_behind(stage):
            return False
        if stage.trains:
            return True
        training = [earlier for earlier in self.stages[: self.stages.index(stage)] if earlier.trains]
        if training and not self.counted[training[-1].name]:
            return False
        return len(self.counted[stage.name]) < stage.most_sessions

    def left_behind(self, stage: Stage) -> bool:
        """Tell whether a later stage has begun. Tests with no training between them may be taken in any order."""
        with_training = stage.trains
        for later in self.stages[self.stages.index(stage) + 1 :]:
            with_training = with_training or later.trains
            if with_training and self.counted[later.name]:
                return True
        return False

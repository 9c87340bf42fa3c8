"""What equipment a design calls for. Nothing else is opened, checked or asked for."""

from collections.abc import Iterable
from dataclasses import dataclass

from vplab_course.stages import Course, Stage
from vplab_course.task import Task


@dataclass(frozen=True)
class Needs:
    """The tasks that a booth is to run, and the equipment that they need."""

    tasks: list[Task]
    tone_s: float | None
    """The duration of the shortest feedback tone, or None if there are no tones."""

    @classmethod
    def of(cls, stages: Iterable[tuple[Course, Stage]]) -> "Needs":
        """Return the needs of some stages, each given with its course."""
        tasks = []
        tones = []
        for course, stage in stages:
            for task in course.tasks_of(stage):
                tasks.append(task)
                has_tone = any(each.feedback == "tone" for each in task.task_questions)
                if has_tone and (stage.feedback or task.practice):
                    tones.append(task.trial.feedback_s)
        return cls(tasks, min(tones, default=None))

    @classmethod
    def of_courses(cls, courses: Iterable[Course]) -> "Needs":
        """Return the needs of every stage of these courses."""
        return cls.of((course, stage) for course in courses for stage in course.taken)

    @property
    def tracker(self) -> bool:
        """Whether gaze is tracked."""
        return any(task.trial.tracked for task in self.tasks)

    @property
    def keys(self) -> bool:
        """Whether an answer is given by key."""
        return any(task.keys for task in self.tasks)

    @property
    def pointer(self) -> bool:
        """Whether an answer is given by a click."""
        return any(question.device == "click" for task in self.tasks for question in task.trial_questions)

    @property
    def colours(self) -> bool:
        """Whether there are red and green targets, which must be equally bright."""
        return any(task.trial.answer == "gaze" for task in self.tasks)

    @property
    def photometer(self) -> bool:
        """Whether the results depend on exact luminances, so that the screen must be calibrated."""
        return self.colours or any("contrast" in (task.judged, task.level_field) for task in self.tasks)

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that a photometer would measure."""
        return ("grey", "red", "green") if self.colours else ("grey",)

"""The instructions before each block and the cue before each trial, which tell the observer what has changed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from vplab_course.session import tasks_around
from vplab_course.task import Task
from vplab_course.template import TemplateTask
from vplab_course.trial import ANSWERED, Place, Question, Scene, Trial
from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_stimuli.geometry import Point
from vplab_stimuli.stimulus import PLACE_FIELDS

from vplab_experiment.instructions import Instructions
from vplab_experiment.wording import exemplars, rule_of

_CENTRE = (0.0, 0.0)


class SessionTexts(NamedTuple):
    """All the texts that the observer may read in a session."""

    general: Instructions
    """The texts that belong to no one task, from the table [instructions]."""
    by_task: dict[str, str]
    """Each task's instructions, by its label."""
    custom: dict[str, str | None]
    """The instructions that the lab wrote for each task of the course, as they read today, or None if it wrote none."""


class Notice(NamedTuple):
    """A screen that stays until the observer goes on."""

    scene: Scene
    examples_of: tuple[Task, Question] | None = None
    """The question whose answers are pictured on it, if it is a screen of examples."""


def answer_keys(tasks: Iterable[Task]) -> list[str]:
    """Return the keys by which these tasks are answered."""
    return list(dict.fromkeys(key for task in tasks for key in task.keys))


class Experience(NamedTuple):
    """What a person knows from earlier sittings: the tasks of their latest block, and the keys of their sessions."""

    last_tasks: Sequence[Task] = ()
    used_keys: frozenset[str] = frozenset()

    @classmethod
    def of(cls, person: Person) -> "Experience":
        """Read a person's experience from the journals of their sessions that were not excluded."""
        experience = cls()
        for session in person.kept_sessions:
            answered = [row for row in session.events(AttemptRow) if row.outcome in ANSWERED]
            if answered and isinstance(session.header, RunHeader):
                schedule = session.header.schedule
                experience = cls(
                    last_tasks=tasks_around(schedule, schedule.trials[answered[-1].trial - 1]),
                    used_keys=experience.used_keys.union(answer_keys(schedule.tasks)),
                )
        return experience

    def untried_keys(self, tasks: Iterable[Task]) -> list[str]:
        """Return the answer keys of these tasks that the person has not used before."""
        return [key for key in answer_keys(tasks) if key not in self.used_keys]


def _places(tasks: Iterable[Task]) -> dict[Point, Place]:
    """Return each place at which a stimulus appears, as large as it must be to hold that at any level."""
    sizes: dict[Point, float] = {}
    for centre, size in (place for task in tasks for place in task.places()):
        sizes[centre] = max(size, sizes.get(centre, 0))
    return {centre: Place(centre, size) for centre, size in sizes.items()}


def _remembered_bases(task: Task) -> frozenset[float]:
    """Return the standards that the observer must keep in mind, because no trial shows them."""
    return task.remembered if isinstance(task, TemplateTask) else frozenset()


def _appearances(tasks: Iterable[Task]) -> set[tuple[object, ...]]:
    """Describe each kind of trial by all that the observer sees of it, except its place and its level."""
    appearances: set[tuple[object, ...]] = set()
    for task in tasks:
        if isinstance(task, TemplateTask):
            appearances |= {
                (each.model_dump_json(exclude=PLACE_FIELDS), task.trial, task.adapt) for each in task.variants
            }
        else:
            stimuli = task.model_dump_json(include={"stimuli"}, exclude={"stimuli": {"__all__": PLACE_FIELDS}})
            appearances.add((stimuli, task.model_dump_json(include={"scenes", "set", "vary", "questions", "trial"})))
    return appearances


class Announcer:
    """Chooses the screens before each block, by comparing its tasks with those of the block before.

    The first block is compared with `last_tasks`, with which the person's previous sitting ended.
    """

    def __init__(self, texts: SessionTexts, last_tasks: Sequence[Task]) -> None:
        self._texts = texts.general
        self._task_texts = texts.by_task
        self._custom_texts = texts.custom
        self._previous_tasks = last_tasks
        self._previous_wordings: list[tuple[object, ...]] = []
        self._cues: dict[str, Scene] = {}

    def cue(self, label: str) -> Scene:
        """Return the circles and the letter with which a trial begins, in the block that was announced last."""
        return self._cues.get(label, Scene())

    def reminder(self, reference: Trial) -> Scene:
        """Return the scene that reminds the observer of a reference, with its caption and its task's letter."""
        (scene,) = reference.scenes
        return scene._replace(text=self._texts.reminder, letter=self.cue(reference.task).letter)

    def announce(self, tasks: Sequence[Task]) -> list[Notice]:
        """Return the screens that come before a block with these tasks, and choose the cues of its trials."""
        wordings = list(dict.fromkeys(map(self._wording, tasks)))
        lettered = len(wordings) > 1 and bool(self._texts.mixed_tasks)
        circled = len({frozenset(_places([task])) for task in tasks}) > 1 and bool(self._texts.mixed_places)
        self._cues = {
            task.label: Scene(
                places=tuple(_places([task]).values()) if circled else (),
                letter=chr(ord("A") + wordings.index(self._wording(task))) if lettered else "",
            )
            for task in tasks
        }
        reworded = wordings != self._previous_wordings
        screens = [
            *self._task_screens(tasks, reworded=reworded),
            self._place_screen(tasks, reworded=reworded, circled=circled),
        ]
        self._previous_tasks = tasks
        self._previous_wordings = wordings
        return [screen for screen in screens if screen.scene.text]

    def _question(self, task: Task) -> tuple[object, ...]:
        """Return what a task asks. An earlier task is given today's text, so that a rewording counts as no new task."""
        return self._custom_texts.get(task.label, task.instructions), *rule_of(task)

    def _wording(self, task: Task) -> tuple[object, ...]:
        """Return what two tasks must have in common to share one letter and one set of instructions."""
        return self._task_texts.get(task.label), _remembered_bases(task), *rule_of(task)

    def _texts_of(self, tasks: Sequence[Task]) -> set[str | None]:
        return {self._task_texts.get(task.label) for task in tasks}

    def _change_notice(self, tasks: Sequence[Task]) -> str:
        """Return the text that warns of a new task or a new appearance, or "" if nothing is new."""
        if not self._previous_tasks:
            return ""
        new_question = set(map(self._question, tasks)) - set(map(self._question, self._previous_tasks))
        new_wording = self._previous_wordings and self._texts_of(tasks) - self._texts_of(self._previous_tasks)
        if new_question or new_wording:
            return self._texts.new_task
        return self._texts.new_look if self._looks_new(tasks) else ""

    def _looks_new(self, tasks: Sequence[Task]) -> bool:
        return bool(_appearances(tasks) - _appearances(self._previous_tasks))

    def _task_screens(self, tasks: Sequence[Task], *, reworded: bool) -> Iterator[Notice]:
        """Yield the notice of a change, and the instructions and examples that the observer has not just had."""
        yield Notice(Scene(text=self._change_notice(tasks)))
        by_wording: dict[tuple[object, ...], list[Task]] = {}
        for task in tasks:
            by_wording.setdefault(self._wording(task), []).append(task)
        for alike in by_wording.values():
            task = alike[0]
            letter = self.cue(task.label).letter
            if reworded and letter:
                yield Notice(Scene(text=self._texts.mixed_tasks.replace("{letter}", letter)))
            if reworded:
                yield Notice(Scene(text=self._task_texts.get(task.label, ""), letter=letter))
            if reworded or self._looks_new(tasks):
                scene = Scene(text=self._texts.examples, examples=True, letter=letter)
                yield from (Notice(scene, examples_of=each) for each in exemplars(alike))

    def _place_screen(self, tasks: Sequence[Task], *, reworded: bool, circled: bool) -> Notice:
        """Return the screen with a circle at each stimulus's place. Its text is empty if there is nothing to tell."""
        places = _places(tasks)
        before = _places(self._previous_tasks).keys()
        if not reworded and places.keys() == before:
            text = ""
        elif circled:
            text = self._texts.mixed_places
        elif before and places.keys() - before:
            text = self._texts.new_place
        else:
            text = self._texts.place if {*places, *before} != {_CENTRE} else ""
        return Notice(Scene(text=text, fixation="dark", places=tuple(places.values())))

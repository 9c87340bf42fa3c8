"""What the observer is told before a block, and shown before a trial, so that no change takes them by surprise."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from vplab_course.schedule import Schedule, Slot
from vplab_course.task import Task, seen_value
from vplab_course.trial import ANSWERED, Place, Scene
from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_stimuli.geometry import Point

from vplab_experiment.instructions import Instructions
from vplab_experiment.wording import PLACE_FIELDS, exemplars, rule_of

_CENTRE = (0.0, 0.0)
_DIGITS = 6  # so that −90° and 270° are one place


class Words(NamedTuple):
    """What a sitting says to the observer."""

    texts: Instructions
    by_task: dict[str, str]
    """Each task's instructions, by its label."""
    own: dict[str, str | None]
    """The lab's own instructions for each task of the course, as they read today."""


class Announcement(NamedTuple):
    """A screen that waits for the observer."""

    scene: Scene
    examples_of: Task | None = None


def tasks_around(schedule: Schedule, slot: Slot) -> list[Task]:
    """Return the tasks that are mixed with a trial's own."""
    if slot.kind == "main" and schedule.stage.mix == "interleaved":
        return schedule.tasks
    return [schedule.tasks[slot.task]]


def answer_keys(tasks: Iterable[Task]) -> list[str]:
    """Return the keys by which these tasks are answered."""
    return list(dict.fromkeys(key for task in tasks if task.trial.answer == "keys" for key in task.trial.keys))


class Experience(NamedTuple):
    """What a person brings to a sitting from their earlier ones."""

    last_tasks: Sequence[Task] = ()
    used_keys: frozenset[str] = frozenset()

    @classmethod
    def of(cls, person: Person) -> "Experience":
        """Go through the sessions that count."""
        known = cls()
        for session in person.kept_sessions:
            answered = [row for row in session.events(AttemptRow) if row.outcome in ANSWERED]
            if answered and isinstance(session.header, RunHeader):
                schedule = session.header.schedule
                known = cls(
                    last_tasks=tasks_around(schedule, schedule.slots[answered[-1].trial - 1]),
                    used_keys=known.used_keys.union(answer_keys(schedule.tasks)),
                )
        return known


def _places(tasks: Iterable[Task]) -> dict[Point, Place]:
    """Return each place at which a stimulus appears, as large as it must be to hold that at any level."""
    sizes: dict[Point, float] = {}
    for task in tasks:
        for (number, variant), level in itertools.product(enumerate(task.variants), task.procedure.extremes):
            x, y = variant.position_deg
            centre = round(x, _DIGITS), round(y, _DIGITS)
            for stimulus in task.pair(number, level, more=True):
                size = stimulus.size_deg + 2 * math.dist(stimulus.position_deg, (x, y))
                sizes[centre] = max(size, sizes.get(centre, 0))
    return {centre: Place(centre, size) for centre, size in sizes.items()}


def _remembered(task: Task) -> frozenset[float]:
    """Return the bases that the observer must keep in mind, because no trial shows them."""
    is_shown = task.trial.intervals == 2 or task.trial.reference == "every-trial"
    return frozenset(() if is_shown else task.bases)


def references_due(tasks: Sequence[Task], coming: Task, variant: int) -> list[tuple[Task, int]]:
    """Return the tasks and variants whose references make up a reminder, before a trial of `coming`.

    Beside that trial's own, there is one for each other base that the observer must keep in mind.
    """
    due = {}
    if coming.trial.reference != "none":
        due[coming.judge, seen_value(coming.variants[variant], coming.judge)] = coming, variant
    for task in tasks:
        if task.trial.reference == "reminders" and _remembered(task):
            for base, number in task.bases.items():
                due.setdefault((task.judge, base), (task, number))
    return list(due.values())


def _looks(tasks: Iterable[Task]) -> set[tuple[object, ...]]:
    """Return all that the observer sees of each kind of trial, but for its place and its level."""
    return {
        (variant.model_dump_json(exclude=PLACE_FIELDS), task.trial, task.adapt)
        for task in tasks
        for variant in task.variants
    }


class Announcer:
    """Compares each part of a session with what came before it. `last_tasks` are those of an earlier sitting."""

    def __init__(self, words: Words, last_tasks: Sequence[Task]) -> None:
        self._texts = words.texts
        self._task_texts = words.by_task
        self._own_texts = words.own
        self._before = last_tasks
        self._instructed: list[tuple[object, ...]] = []
        self._cues: dict[str, Scene] = {}

    def cue(self, task: Task) -> Scene:
        """Return the fixation phase of a trial of the part that was announced last."""
        return self._cues[task.label]

    def announce(self, tasks: Sequence[Task]) -> list[Announcement]:
        """Return the screens that come before a part with these tasks, and settle its trials' cues."""
        wordings = list(dict.fromkeys(map(self._wording, tasks)))
        lettered = len(wordings) > 1 and bool(self._texts.mixed_tasks)
        circled = len({frozenset(_places([task])) for task in tasks}) > 1 and bool(self._texts.mixed_places)
        self._cues = {
            task.label: Scene(
                fixation="dark",
                places=tuple(_places([task]).values()) if circled else (),
                letter=chr(ord("A") + wordings.index(self._wording(task))) if lettered else "",
            )
            for task in tasks
        }
        reworded = wordings != self._instructed
        screens = [*self._what(tasks, reworded=reworded), self._where(tasks, reworded=reworded, circled=circled)]
        self._before = tasks
        self._instructed = wordings
        return [screen for screen in screens if screen.scene.text]

    def _question(self, task: Task) -> tuple[object, ...]:
        """Return what a task asks. An earlier day's task has today's words, so that a rewording is no change."""
        return self._own_texts.get(task.label, task.instructions), *rule_of(task)

    def _wording(self, task: Task) -> tuple[object, ...]:
        """Return what tasks must share to go under one letter, with one set of instructions."""
        return self._task_texts.get(task.label), _remembered(task), *rule_of(task)

    def _texts_of(self, tasks: Sequence[Task]) -> set[str | None]:
        return {self._task_texts.get(task.label) for task in tasks}

    def _notice(self, tasks: Sequence[Task]) -> str:
        """Say what is new about the tasks, if anything is."""
        if not self._before:
            return ""
        new_question = set(map(self._question, tasks)) - set(map(self._question, self._before))
        new_wording = self._instructed and self._texts_of(tasks) - self._texts_of(self._before)
        if new_question or new_wording:
            return self._texts.new_task
        return self._texts.new_look if self._looks_new(tasks) else ""

    def _looks_new(self, tasks: Sequence[Task]) -> bool:
        return bool(_looks(tasks) - _looks(self._before))

    def _what(self, tasks: Sequence[Task], *, reworded: bool) -> Iterator[Announcement]:
        """Yield the notice of a change, and the instructions and examples that the observer has not just had."""
        yield Announcement(Scene(text=self._notice(tasks)))
        by_wording: dict[tuple[object, ...], list[Task]] = {}
        for task in tasks:
            by_wording.setdefault(self._wording(task), []).append(task)
        for alike in by_wording.values():
            task = alike[0]
            letter = self.cue(task).letter
            if reworded and letter:
                yield Announcement(Scene(text=self._texts.mixed_tasks.replace("{letter}", letter)))
            if reworded:
                yield Announcement(Scene(text=self._task_texts.get(task.label, ""), letter=letter))
            if reworded or self._looks_new(tasks):
                scene = Scene(text=self._texts.examples, examples=True, letter=letter)
                yield from (Announcement(scene, examples_of=each) for each in exemplars(alike))

    def _where(self, tasks: Sequence[Task], *, reworded: bool, circled: bool) -> Announcement:
        """Return the screen with a circle at each place. It has no text where there is nothing to tell."""
        places = _places(tasks)
        before = _places(self._before).keys()
        if not reworded and places.keys() == before:
            text = ""
        elif circled:
            text = self._texts.mixed_places
        elif before and places.keys() - before:
            text = self._texts.new_place
        else:
            text = self._texts.place if {*places, *before} != {_CENTRE} else ""
        return Announcement(Scene(text=text, fixation="dark", places=tuple(places.values())))

"""What the observer is told before a block, and shown before a trial, so that no change takes them by surprise."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from vplab_course.schedule import Schedule, Slot
from vplab_course.task import Task
from vplab_course.trial import ANSWERED, Place, Scene
from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person
from vplab_stimuli.geometry import Point

from vplab_experiment.instructions import Instructions

_PLACE_FIELDS = {"eccentricity_deg", "direction_deg"}
_CENTRE = (0.0, 0.0)
_DIGITS = 6  # so that −90° and 270° are one place


class Words(NamedTuple):
    """What a sitting says to the observer."""

    texts: Instructions
    by_task: dict[str, str]
    """Each task's instructions, by its label."""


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


def _question(task: Task) -> tuple[object, ...]:
    """Return what the observer must know in order to answer."""
    trial = task.trial
    return task.judge, task.answers, task.detects, trial.answer, trial.keys


def _looks(tasks: Iterable[Task]) -> set[tuple[object, ...]]:
    """Return all that the observer sees of each kind of trial, but for its place and its level."""
    return {
        (variant.model_dump_json(exclude=_PLACE_FIELDS), task.trial, task.adapt)
        for task in tasks
        for variant in task.variants
    }


class Announcer:
    """Compares each part of a session with what came before it. `last_tasks` are those of an earlier sitting."""

    def __init__(self, words: Words, last_tasks: Sequence[Task]) -> None:
        self._texts = words.texts
        self._task_texts = words.by_task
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

    def _wording(self, task: Task) -> tuple[object, ...]:
        return self._task_texts.get(task.label), *_question(task)

    def _notice(self, tasks: Sequence[Task]) -> str:
        """Say what is new about the tasks, if anything is."""
        if not self._before:
            return ""
        new_question = set(map(_question, tasks)) - set(map(_question, self._before))
        new_wording = self._instructed and set(map(self._wording, tasks)) - set(self._instructed)
        if new_question or new_wording:
            return self._texts.new_task
        return self._texts.new_look if self._looks_new(tasks) else ""

    def _looks_new(self, tasks: Sequence[Task]) -> bool:
        return bool(_looks(tasks) - _looks(self._before))

    def _what(self, tasks: Sequence[Task], *, reworded: bool) -> Iterator[Announcement]:
        """Yield the notice of a change, and the instructions and examples that the observer has not just had."""
        yield Announcement(Scene(text=self._notice(tasks)))
        first_by_wording: dict[tuple[object, ...], Task] = {}
        for task in tasks:
            first_by_wording.setdefault(self._wording(task), task)
        for task in first_by_wording.values():
            letter = self.cue(task).letter
            if reworded and letter:
                yield Announcement(Scene(text=self._texts.mixed_tasks.replace("{letter}", letter)))
            if reworded:
                yield Announcement(Scene(text=self._task_texts.get(task.label, ""), letter=letter))
            if reworded or self._looks_new(tasks):
                yield Announcement(Scene(text=self._texts.examples, examples=True, letter=letter), examples_of=task)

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

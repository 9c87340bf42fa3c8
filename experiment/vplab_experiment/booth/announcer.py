"""What the observer is told before a block, and shown before a trial, so that no change takes them by surprise."""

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
    """What a sitting says to the observer."""

    texts: Instructions
    by_task: dict[str, str]
    """Each task's instructions, by its label."""
    own: dict[str, str | None]
    """The lab's own instructions for each task of the course, as they read today."""


class Notice(NamedTuple):
    """A screen that waits for the observer."""

    scene: Scene
    examples_of: tuple[Task, Question] | None = None


def answer_keys(tasks: Iterable[Task]) -> list[str]:
    """Return the keys by which these tasks are answered."""
    return list(dict.fromkeys(key for task in tasks for key in task.keys))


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
                    last_tasks=tasks_around(schedule, schedule.trials[answered[-1].trial - 1]),
                    used_keys=known.used_keys.union(answer_keys(schedule.tasks)),
                )
        return known


def _places(tasks: Iterable[Task]) -> dict[Point, Place]:
    """Return each place at which a stimulus appears, as large as it must be to hold that at any level."""
    sizes: dict[Point, float] = {}
    for centre, size in (place for task in tasks for place in task.places()):
        sizes[centre] = max(size, sizes.get(centre, 0))
    return {centre: Place(centre, size) for centre, size in sizes.items()}


def _remembered(task: Task) -> frozenset[float]:
    return task.remembered if isinstance(task, TemplateTask) else frozenset()


def _looks(tasks: Iterable[Task]) -> set[tuple[object, ...]]:
    """Return all that the observer sees of each kind of trial, but for its place and its level."""
    looks: set[tuple[object, ...]] = set()
    for task in tasks:
        if isinstance(task, TemplateTask):
            looks |= {(each.model_dump_json(exclude=PLACE_FIELDS), task.trial, task.adapt) for each in task.variants}
        else:
            stimuli = task.model_dump_json(include={"stimuli"}, exclude={"stimuli": {"__all__": PLACE_FIELDS}})
            looks.add((stimuli, task.model_dump_json(include={"scenes", "set", "vary", "questions", "trial"})))
    return looks


class Announcer:
    """Compares each block of a session with what came before it. `last_tasks` are those of an earlier sitting."""

    def __init__(self, words: SessionTexts, last_tasks: Sequence[Task]) -> None:
        self._texts = words.texts
        self._task_texts = words.by_task
        self._own_texts = words.own
        self._before = last_tasks
        self._instructed: list[tuple[object, ...]] = []
        self._cues: dict[str, Scene] = {}

    def cue(self, label: str) -> Scene:
        """Return the circles and the letter with which a trial begins, in the block that was announced last."""
        return self._cues.get(label, Scene())

    def reminder(self, reference: Trial) -> Scene:
        """Return a reference's one scene, with its words and its task's letter."""
        (scene,) = reference.scenes
        return scene._replace(text=self._texts.reminder, letter=self.cue(reference.task).letter)

    def announce(self, tasks: Sequence[Task]) -> list[Notice]:
        """Return the screens that come before a block with these tasks, and settle its trials' cues."""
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

    def _what(self, tasks: Sequence[Task], *, reworded: bool) -> Iterator[Notice]:
        """Yield the notice of a change, and the instructions and examples that the observer has not just had."""
        yield Notice(Scene(text=self._notice(tasks)))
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

    def _where(self, tasks: Sequence[Task], *, reworded: bool, circled: bool) -> Notice:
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
        return Notice(Scene(text=text, fixation="dark", places=tuple(places.values())))

"""One model observer takes a person's whole course, and leaves a person's records."""

import itertools
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from vplab_core.provenance import derive_seed, timestamp, versions
from vplab_course.planted import Planted
from vplab_course.session import Session
from vplab_course.stages import Course
from vplab_course.template import LESS, MORE
from vplab_course.trial import Answer, Result, Trial
from vplab_participants.journals.entries import AttemptRow, Began, Event, Finished, Model
from vplab_participants.journals.log import Enrolled
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import create_session, log_decisions, next_session

from vplab_model.observers.briefing import CannotSee, Observer, Skill, View
from vplab_model.observers.scaling import Scaling, scale
from vplab_model.sweep import Context, Measurements

_REFRESH_HZ = 120  # only a duration depends on it, and no model sees that


class Theory(Protocol):
    """A kind of model, with its settings."""

    @property
    def source(self) -> Model:
        """Its name in the tables."""

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""

    def observer(self, views: list[View], seed: int, device: str) -> Observer:
        """Return an untrained observer for these tasks."""

    def keep(self, observer: Observer, folder: Path) -> None:
        """Store what an observer has learnt, if that is wanted."""


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """An observer who has had every task's instructions."""

    observer: Observer
    skills: dict[str, tuple[Skill, View]]
    """By the task's label."""
    scalings: dict[str, Scaling]
    """By the task's name."""
    unseen: dict[str, str]
    """Why a task is left out, by its name."""


class Views(NamedTuple):
    """A course's tasks, as a model is shown them."""

    drawn: list[View]
    unseen: dict[str, str]
    """Why a task cannot be drawn, by its name."""


def views_of(theory: Theory, course: Course) -> Views:
    """Return how each task is drawn for a model, and why any other cannot be."""
    views, unseen = [], {}
    for task in course.tasks:
        try:
            views.append(View.of(task, theory.pixels_per_degree))
        except CannotSee as why:
            unseen[task.name] = str(why)
    return Views(views, unseen)


def prepare(theory: Theory, course: Course, planted: Planted, *, seed: int, device: str) -> Prepared:
    """Brief and scale an untrained observer. A task's gain is that of its first condition, so the others are free."""
    views, unseen = views_of(theory, course)
    observer = theory.observer(views, seed, device)
    skills = {}
    scalings: dict[str, Scaling] = {}
    for view in views:
        task = view.task
        if task.name in unseen:  # another of its conditions cannot be seen
            continue
        rng = np.random.default_rng(derive_seed(seed, "briefing"))  # alike for tasks that are alike
        try:
            skill = observer.brief(view.briefing(rng))
            if task.name not in scalings:
                scalings[task.name] = scale(skill, view, planted.first_threshold(course, task), rng)
        except CannotSee as why:
            unseen[task.name] = str(why)
            continue
        skill.gain = scalings[task.name].gain
        skills[task.label] = (skill, view)
    return Prepared(observer=observer, skills=skills, scalings=scalings, unseen=unseen)


def _present(trial: Trial, skill: Skill, view: View, rng: np.random.Generator) -> Result:
    (question,) = trial.questions
    choice = MORE if skill.answer(view.frames(trial, rng), rng) else LESS
    return Result(trial.number, trial.attempt, answers={question.name: Answer(choice)})


def _sit(stored: StoredSession, prepared: Prepared, after_trial: Callable[[], None]) -> None:
    """Take a whole session, and write its journal once it has ended. A model needs no messages."""
    session = Session(stored.replay(), refresh_hz=_REFRESH_HZ, journal=AttemptRow.of)
    rng = np.random.default_rng(derive_seed(session.state.schedule.seed, "model"))
    entries: list[Event | None] = [Began(at=timestamp(), refresh_hz=_REFRESH_HZ, eye="both", versions=versions())]
    while (step := session.next()) is not None:
        if not isinstance(step, Trial):
            session.dismiss()
            continue
        skill, view = prepared.skills[step.task]
        result = _present(step, skill, view, rng)
        skill.learn(next((told.said for told in session.feedback(result)), None))
        entries.append(session.submit(result))
        after_trial()
    stored.entries.extend([*filter(None, entries), Finished(at=timestamp())])
    stored.create(stored.header, stored.entries)


@dataclass(frozen=True)
class CourseRun:
    """The work of one observer, as the sweep runner takes it."""

    theory: Theory
    enrolled: Enrolled
    course: Course
    planted: Planted
    """For the first thresholds alone."""

    def take(self, context: Context) -> tuple[Prepared, Person]:
        """Take the course from its start. The records go into the context's folder."""
        for left in context.folder.glob("ses-*"):  # by a run that was killed
            shutil.rmtree(left)
        person = Person.create(context.folder, self.enrolled)
        prepared = prepare(self.theory, self.course, self.planted, seed=context.seed, device=context.device)
        course = self.course.without(prepared.unseen)
        most_trials = sum(stage.most_sessions * course.main_trials(stage) for stage in course.taken)
        trials = itertools.count(1)

        def report_trial() -> None:
            context.report(min(next(trials) / most_trials, 1))

        while course.taken and (name := next_session(person, course).stage):
            stage = course.stage(name)
            session = create_session(person, course, stage, source=self.theory.source, refresh_hz=_REFRESH_HZ)
            _sit(session, prepared, after_trial=report_trial)
            log_decisions(person)
        return prepared, person

    def __call__(self, context: Context) -> Measurements:
        """Take the course, and say what was left out."""
        prepared, person = self.take(context)
        self.theory.keep(prepared.observer, context.folder)
        details = {
            "sessions": len(person.sessions),
            "unseen": prepared.unseen,
            "gains": {name: scaling.gain for name, scaling in prepared.scalings.items()},
            "above_stated": [name for name, scaling in prepared.scalings.items() if not scaling.reached],
        }
        return Measurements({}, details)

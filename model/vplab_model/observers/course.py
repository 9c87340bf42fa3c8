"""Taking one model observer and its untrained twin through a course, with the same journals as a person has."""

import itertools
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from vplab_core.provenance import derive_seed, timestamp, versions
from vplab_course.earlier import NoThreshold
from vplab_course.session import Session
from vplab_course.stages import Course
from vplab_course.trial import Answer, Result, Trial
from vplab_participants import runs
from vplab_participants.journals.entries import AttemptRow, Began, Event, Finished
from vplab_participants.journals.log import Enrolled
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import create_session, log_decisions, next_session

from vplab_model.observers.observer import FEEDBACK_CODES, Model
from vplab_model.observers.scaling import Anchor, InstructedObservers, prepare
from vplab_model.observers.viewing import REFRESH_HZ, name_of
from vplab_model.sweep import Context, Measurements

_TAKES_PART = np.array([True])


def _take_trial(
    trial: Trial, session: Session[AttemptRow], instructed: InstructedObservers, rng: np.random.Generator
) -> Result:
    """Answer each question that has a right answer, and learn from the feedback. A model gives no ratings."""
    task = instructed.views[trial.task].task
    readouts, answers = {}, {}
    for task_question in (task.main, *task.checks):
        name = name_of(trial.task, task_question)
        readout = readouts[task_question.question.name] = instructed.readouts[name]
        movie = instructed.views[name].movie(trial.scenes)
        (choice,) = readout.answer(readout.encode(movie)[None] if readout.encode else [movie], rng).tolist()
        answers[task_question.question.name] = Answer(choice)
    result = Result(trial.number, trial.attempt, answers=answers)
    said = {given.question: given.said for given in session.feedback(result)}
    for question, readout in readouts.items():
        readout.learn(np.array([FEEDBACK_CODES[said.get(question)]]), _TAKES_PART)
    return result


def _take_session(stored: StoredSession, instructed: InstructedObservers, after_trial: Callable[[], None]) -> None:
    """Take a whole session, skipping its messages, and write its journal once it has ended."""
    session = Session(stored.replay(), refresh_hz=REFRESH_HZ, journal=AttemptRow.of)
    rng = np.random.default_rng(derive_seed(session.state.schedule.seed, "model"))
    entries: list[Event | None] = [Began(at=timestamp(), refresh_hz=REFRESH_HZ, eye="both", versions=versions())]
    while (step := session.next()) is not None:
        if isinstance(step, Trial):
            entries.append(session.submit(_take_trial(step, session, instructed, rng)))
            after_trial()
        else:
            session.dismiss()
    stored.entries.extend([*filter(None, entries), Finished(at=timestamp())])
    stored.create(stored.header, stored.entries)


@dataclass(frozen=True)
class CourseRun:
    """The work of a `Job` in which one model observer takes a course."""

    model: Model
    enrolled: Enrolled
    course: Course
    anchors: Sequence[Anchor]

    def instructed(self, seed: int, device: str) -> InstructedObservers:
        """Return the observer, instructed and scaled but not yet trained."""
        return prepare(self.model, self.course, self.anchors, seed=seed, device=device)

    def take(
        self, instructed: InstructedObservers, course: Course, folder: Path, after_trial: Callable[[], None]
    ) -> Person:
        """Take a course from its start, and write the journals to `folder`.

        The course ends early if a task needs an earlier threshold that the observer does not have.
        """
        for leftover in folder.glob("ses-*"):  # a run that was killed may have left sessions
            shutil.rmtree(leftover)
        person = Person.create(folder, self.enrolled)
        while course.taken and (name := next_session(person, course).stage):
            stage = course.stage(name)
            try:
                session = create_session(person, course, stage, source=self.model.source, refresh_hz=REFRESH_HZ)
            except NoThreshold:
                break
            _take_session(session, instructed, after_trial)
            log_decisions(person)
        return person

    def __call__(self, context: Context) -> Measurements:
        """Take the twin and the observer through their courses, and return the gains and the tasks left out."""
        instructed = self.instructed(context.seed, context.device)
        course = self.course.without(instructed.unseen)
        twin_course = course.without_training()
        most_trials = course.most_trials + (twin_course.most_trials if twin_course else 0)
        trials = itertools.count(1)

        def report_trial() -> None:
            context.report(min(next(trials) / most_trials, 1))

        details: dict[str, object] = {}
        if twin_course:
            twin = self.take(instructed.twin(), twin_course, context.folder / runs.TWIN, report_trial)
            details["twin_sessions"] = len(twin.sessions)
        person = self.take(instructed, course, context.folder, report_trial)
        self.model.keep(instructed.observers, context.folder)
        unseen = dict(instructed.unseen)
        if course.taken and (name := next_session(person, course).stage):
            lacking = [task.name for task in course.tasks_of(course.stage(name)) if task.earlier]
            unseen |= dict.fromkeys(lacking, "it lacks the threshold from which the task takes a value")
        details |= {
            "sessions": len(person.sessions),
            "unseen": unseen,
            "gains": {judgement: scaling.gain for judgement, scaling in instructed.scalings.items()},
            "above_stated": [scaling.above_stated for scaling in instructed.scalings.values() if scaling.above_stated],
        }
        return Measurements({}, details)

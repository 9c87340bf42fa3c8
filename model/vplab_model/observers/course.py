"""One model observer takes a person's whole course, and leaves a person's records. So does its untrained twin."""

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

from vplab_model.observers.observer import RIGHT, UNTOLD, WRONG, Model
from vplab_model.observers.scaling import Anchor, InstructedObservers, prepare
from vplab_model.observers.viewing import REFRESH_HZ, name_of
from vplab_model.sweep import Context, Measurements

_TAKES_PART = np.array([True])
_FEEDBACK = {"right": RIGHT, "wrong": WRONG, None: UNTOLD}


def _take_trial(
    trial: Trial, session: Session[AttemptRow], prepared: InstructedObservers, rng: np.random.Generator
) -> Result:
    """Answer each question that has a right answer, and learn from the feedback. A model gives no ratings."""
    task = prepared.views[trial.task].task
    readouts, answers = {}, {}
    for asked in (task.main, *task.checks):
        name = name_of(trial.task, asked)
        readout = readouts[asked.question.name] = prepared.readouts[name]
        movie = prepared.views[name].movie(trial.scenes)
        (choice,) = readout.answer(readout.encode(movie)[None] if readout.encode else [movie], rng).tolist()
        answers[asked.question.name] = Answer(choice)
    result = Result(trial.number, trial.attempt, answers=answers)
    said = {told.question: told.said for told in session.feedback(result)}
    for question, readout in readouts.items():
        readout.learn(np.array([_FEEDBACK[said.get(question)]]), _TAKES_PART)
    return result


def _sit(stored: StoredSession, prepared: InstructedObservers, after_trial: Callable[[], None]) -> None:
    """Take a whole session, and write its journal once it has ended. A model needs no messages."""
    session = Session(stored.replay(), refresh_hz=REFRESH_HZ, journal=AttemptRow.of)
    rng = np.random.default_rng(derive_seed(session.state.schedule.seed, "model"))
    entries: list[Event | None] = [Began(at=timestamp(), refresh_hz=REFRESH_HZ, eye="both", versions=versions())]
    while (step := session.next()) is not None:
        if isinstance(step, Trial):
            entries.append(session.submit(_take_trial(step, session, prepared, rng)))
            after_trial()
        else:
            session.dismiss()
    stored.entries.extend([*filter(None, entries), Finished(at=timestamp())])
    stored.create(stored.header, stored.entries)


@dataclass(frozen=True)
class CourseRun:
    """The work of one observer, as the sweep runner takes it."""

    model: Model
    enrolled: Enrolled
    course: Course
    anchors: Sequence[Anchor]

    def prepared(self, seed: int, device: str) -> InstructedObservers:
        """Return the untrained observer."""
        return prepare(self.model, self.course, self.anchors, seed=seed, device=device)

    def take(
        self, prepared: InstructedObservers, course: Course, folder: Path, after_trial: Callable[[], None]
    ) -> Person:
        """Take a course from its start, with the records in a folder. It ends where a threshold is lacking."""
        for left in folder.glob("ses-*"):  # by a run that was killed
            shutil.rmtree(left)
        person = Person.create(folder, self.enrolled)
        while course.taken and (name := next_session(person, course).stage):
            stage = course.stage(name)
            try:
                session = create_session(person, course, stage, source=self.model.source, refresh_hz=REFRESH_HZ)
            except NoThreshold:
                break
            _sit(session, prepared, after_trial)
            log_decisions(person)
        return person

    def __call__(self, context: Context) -> Measurements:
        """Take the course, and say what was left out."""
        prepared = self.prepared(context.seed, context.device)
        course = self.course.without(prepared.unseen)
        of_twin = course.without_training()
        most_trials = course.most_trials + (of_twin.most_trials if of_twin else 0)
        trials = itertools.count(1)

        def report_trial() -> None:
            context.report(min(next(trials) / most_trials, 1))

        details: dict[str, object] = {}
        if of_twin:
            twin = self.take(prepared.twin(), of_twin, context.folder / runs.TWIN, report_trial)
            details["twin_sessions"] = len(twin.sessions)
        person = self.take(prepared, course, context.folder, report_trial)
        self.model.keep(prepared.observers, context.folder)
        unseen = dict(prepared.unseen)
        if course.taken and (name := next_session(person, course).stage):
            lacking = [task.name for task in course.tasks_of(course.stage(name)) if task.earlier]
            unseen |= dict.fromkeys(lacking, "it lacks the threshold from which the task takes a value")
        details |= {
            "sessions": len(person.sessions),
            "unseen": unseen,
            "gains": {judgement: scaling.gain for judgement, scaling in prepared.scalings.items()},
            "above_stated": [scaling.above_stated for scaling in prepared.scalings.values() if scaling.above_stated],
        }
        return Measurements({}, details)

"""Running a person's next session in the booth: opening its devices, sitting it, and what is done afterwards."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from vplab_core.errors import UserError
from vplab_core.provenance import timestamp, versions
from vplab_course.groups import Row
from vplab_course.planted import Planted, PlantedPerson
from vplab_course.planted_observer import PlantedObserver
from vplab_course.stages import Course, Stage
from vplab_participants import bids
from vplab_participants.journals.entries import Began, Finished
from vplab_participants.journals.log import Overruled
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import create_session, log_decisions, next_session

from vplab_experiment.booth.announcer import Experience, SessionTexts
from vplab_experiment.booth.check import check_gamma_table, check_settings
from vplab_experiment.booth.choosing import choose_stage, too_early
from vplab_experiment.booth.interrupts import stopping_gently
from vplab_experiment.booth.operator import Operator
from vplab_experiment.booth.preparing import (
    try_drawing,
    warning_of_changed_files,
    words_for,
)
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.request import Request
from vplab_experiment.booth.sitting import Sitting
from vplab_experiment.devices import eyelink
from vplab_experiment.devices.booth import Booth
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.mouse import MouseGaze
from vplab_experiment.devices.virtual import occupied, virtual_booth
from vplab_experiment.instructions import Instructions
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings


def observer_of(person: Person, course: Course, stage: Stage, planted: Planted) -> PlantedObserver:
    """Return the simulated observer who would take a person's place in the session about to be run."""
    past = [course.stage(session.stage) for session in person.kept_sessions if session.finished]
    own_seed, _ = person.draws
    return PlantedObserver.of(planted, PlantedPerson(course, str(person.group), own_seed, past), stage)


def sit(
    person: Person, recorder: Recorder, booth: Booth, *, words: SessionTexts, operator: Operator, **notes: Any
) -> None:
    """Run one sitting. However it ends, the table is written; if it ends well, the next step is decided and logged.

    `notes` are further fields of the record that begins it.
    """
    with closing(recorder):
        eye = person.details.eye or "both"
        recorder.log(Began(at=timestamp(), refresh_hz=booth.display.refresh_hz, eye=eye, versions=versions(), **notes))
        try:
            experience = Experience.of(person) if booth.attended else Experience()
            finished = Sitting(booth, recorder, words=words, experience=experience, operator=operator, eye=eye).run()
        finally:
            for warning in bids.write_session(recorder.session):
                operator.say(warning)
        if finished:
            recorder.log(Finished(at=timestamp()))
            log_decisions(person)


@dataclass(frozen=True)
class Runner:
    """A study's booth."""

    folder: Path
    rig: RigSettings
    texts: Instructions
    group_values: Row
    """What the group's "$names" stand for in those texts."""
    planted: Planted
    operator: Operator

    def run(self, person: Person, course: Course, request: Request) -> StoredSession:
        """Run a person's next session, or the rest of an unfinished one. The caller holds their lock."""
        log_decisions(person)  # in case a crash came between a session and its decision
        stage = choose_stage(person, course, request, date.today())
        if request.gaze == "eyelink" and not Needs.of_courses([course]).tracker:
            raise UserError('This design tracks no gaze. Drop --gaze, or set trial.fixation = "tracked" in study.toml.')
        hashes = try_drawing(person, course, stage, self.rig, later_too=True)
        if changed := warning_of_changed_files(person, hashes.files):
            self.operator.say(f"{changed} To put them back first, press Esc.")
        if warning := too_early(person, stage, date.today()):
            self.operator.say(warning)
        with ExitStack() as stack:
            hardware = Hardware(self.rig, Needs.of([(course, stage)]), stack)
            observer = observer_of(person, course, stage, self.planted)
            markers = hardware.markers()
            booth = self._open(hardware, request, observer, eye=person.details.eye or "both")
            booth = replace(booth, markers=markers)
            self._check_ready(hardware, request)
            if request.stage is not None:
                person.add(Overruled(stage=stage.name, planned=next_session(person, course), reason=request.reason))
            words = words_for(person, course, stage, self.texts)
            session = person.unfinished
            if session is None:
                session = create_session(
                    person, course, stage, source=request.source, refresh_hz=booth.display.refresh_hz
                )
            self._announce(person, session, request)
            notes = self._notes(hardware, request, words)
            with stopping_gently(self.operator.stop):
                recorder = Recorder(session, booth.clock, durable=True)
                sit(person, recorder, booth, words=words, operator=self.operator, **hashes._asdict(), **notes)
        return session

    def _check_ready(self, hardware: Hardware, request: Request) -> None:
        """Refuse a real session on a rig that fails its checks, unless that is overridden. Else only say so."""
        if not hardware.failures:
            return
        failed = "\n".join(f"{failure.check}: {failure.detail}" for failure in hardware.failures)
        if request.source == "booth" and not request.override:
            raise UserError(f'The rig is not ready.\n{failed}\nFix that, or go ahead with --override "your reason".')
        self.operator.say(failed)

    def _notes(self, hardware: Hardware, request: Request, words: SessionTexts) -> dict[str, Any]:
        """Return what the journal keeps of a sitting's circumstances."""
        rig = self.rig.model_dump(mode="json", exclude={"luminance": {"gamma_table"}})  # that is among the checks
        if self.rig.markers.kind == "off":
            del rig["markers"]
        return {
            "gaze": request.source_of_gaze(hardware.needs),
            "rig": rig,
            "blind": self.operator.blind,
            "pupil": "area" if request.source_of_gaze(hardware.needs) == "eyelink" else None,
            "calibrated": bool(self.rig.luminance.grey),
            "checks": hardware.findings,
            "override": request.override if hardware.failures else None,
            "instructions": words.texts.plain(),
            "task_instructions": words.by_task,
            "group_values": self.group_values,
            "observer": self.planted.plain() if request.simulated else None,
        }

    def _announce(self, person: Person, session: StoredSession, request: Request) -> None:
        resumed = ", resumed" if session.entries else ""
        line = f"{person.id}, session {session.number}: {session.stage}{resumed}."
        if request.simulated:
            line += " This is a rehearsal with a simulated observer."
        elif request.source == "rehearsal":
            line += " This is a rehearsal."
        self.operator.say(line)

    def _open(self, hardware: Hardware, request: Request, observer: PlantedObserver, *, eye: str) -> Booth:
        rig = self.rig
        needs = hardware.needs
        if request.headless:
            return virtual_booth(
                observer, refresh_hz=rig.screen.refresh_hz, gaze_rate_hz=rig.tracker.rate_hz, speed=request.speed
            )
        gaze = request.source_of_gaze(needs)
        real = request.source == "booth"
        if gaze == "eyelink":
            eyelink.connector(rig)  # refuses, if it must, before a window covers the screen
        if real:
            hardware.findings += check_settings(rig, needs, self.folder)
        speaker = hardware.speaker()
        window = hardware.window(measure=real)
        booth = Booth(clock=window, display=window, speaker=speaker, exact_timing=real and not window.paced)
        if real and rig.luminance.grey:
            hardware.findings.append(check_gamma_table(window.gamma_table(), rig, self.folder))
            booth = replace(booth, gamma_table=window.gamma_table)
        if request.simulated:
            return occupied(booth, observer, gaze_rate_hz=rig.tracker.rate_hz)
        if needs.pointer:
            booth = replace(booth, pointer=window.pointer)
        if needs.keys:
            booth = replace(booth, keys=hardware.keyboard(window))
        if gaze == "eyelink":
            tracker = hardware.tracker(window, eye=eye)
            return replace(booth, gaze=tracker, tracker=tracker)
        return replace(booth, gaze=MouseGaze(window)) if gaze == "mouse" else booth

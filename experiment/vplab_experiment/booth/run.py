"""Running a person's next session in the booth: the checks, the devices, the sitting and what follows it."""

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
from vplab_experiment.booth.options import RunOptions
from vplab_experiment.booth.preparing import (
    judged_eye,
    record_of_materials,
    session_line,
    texts_for,
    try_drawing,
    warning_of_changed_files,
)
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.sitting import Sitting
from vplab_experiment.devices import eyelink
from vplab_experiment.devices.booth import Booth
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.mouse import MouseGaze
from vplab_experiment.devices.virtual import virtual_booth, with_simulated_person
from vplab_experiment.instructions import Instructions
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings


def observer_of(person: Person, course: Course, stage: Stage, planted: Planted) -> PlantedObserver:
    """Return the simulated observer who would take a person's place in the session about to be run."""
    past = [course.stage(session.stage) for session in person.kept_sessions if session.finished]
    own_seed, _ = person.seed_and_reference
    return PlantedObserver.of(planted, PlantedPerson(course, str(person.group), own_seed, past), stage)


def run_sitting(
    person: Person, recorder: Recorder, booth: Booth, *, texts: SessionTexts, operator: Operator, **circumstances: Any
) -> None:
    """Run one sitting. The session's table is written however it ends, and the next step is decided if it finishes.

    `circumstances` are further fields of `Began`, the entry with which the sitting's part of the journal starts.
    """
    with closing(recorder):
        eye = judged_eye(person)
        refresh_hz = booth.display.refresh_hz
        recorder.log(Began(at=timestamp(), refresh_hz=refresh_hz, eye=eye, versions=versions(), **circumstances))
        try:
            experience = Experience.of(person) if booth.attended else Experience()
            finished = Sitting(booth, recorder, texts=texts, experience=experience, operator=operator, eye=eye).run()
        finally:
            for warning in bids.write_session(recorder.session):
                operator.say(warning)
        if finished:
            recorder.log(Finished(at=timestamp()))
            log_decisions(person)


@dataclass(frozen=True)
class Runner:
    """Runs a study's sessions in its booth."""

    folder: Path
    rig: RigSettings
    texts: Instructions
    group_values: Row
    """The value for which each "$name" in those texts stands, in the person's group."""
    planted: Planted
    operator: Operator

    def run(self, person: Person, course: Course, options: RunOptions) -> StoredSession:
        """Run a person's next session, or the rest of an unfinished one. The caller holds their lock."""
        log_decisions(person)  # in case a crash came between a session and its decision
        stage = choose_stage(person, course, options, date.today())
        if options.gaze == "eyelink" and not Needs.of_courses([course]).tracker:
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
            booth = self._open_booth(hardware, options, observer, eye=judged_eye(person))
            booth = replace(booth, markers=markers)
            self._check_ready(hardware, options)
            if options.stage is not None:
                person.add(Overruled(stage=stage.name, planned=next_session(person, course), reason=options.reason))
            texts = texts_for(person, course, stage, self.texts)
            session = person.unfinished or create_session(
                person, course, stage, source=options.source, refresh_hz=booth.display.refresh_hz
            )
            self._announce(person, session, options)
            circumstances = self._circumstances(hardware, options)
            circumstances |= record_of_materials(texts, hashes, self.group_values)
            with stopping_gently(self.operator.stop):
                recorder = Recorder(session, booth.clock, durable=True)
                run_sitting(person, recorder, booth, texts=texts, operator=self.operator, **circumstances)
        return session

    def _check_ready(self, hardware: Hardware, options: RunOptions) -> None:
        """Refuse a real session on a rig that fails its checks. With --override, or in a rehearsal, only warn."""
        if not hardware.failures:
            return
        failed = "\n".join(f"{failure.check}: {failure.detail}" for failure in hardware.failures)
        if options.source == "booth" and not options.override:
            raise UserError(f'The rig is not ready.\n{failed}\nFix that, or go ahead with --override "your reason".')
        self.operator.say(failed)

    def _circumstances(self, hardware: Hardware, options: RunOptions) -> dict[str, Any]:
        """Return the fields of `Began` that describe the rig, its checks and who answers."""
        rig = self.rig.model_dump(mode="json", exclude={"luminance": {"gamma_table"}})  # the checks record that
        if self.rig.markers.kind == "off":
            del rig["markers"]
        return {
            "gaze": options.source_of_gaze(hardware.needs),
            "rig": rig,
            "blind": self.operator.blind,
            "pupil": "area" if options.source_of_gaze(hardware.needs) == "eyelink" else None,
            "calibrated": bool(self.rig.luminance.grey),
            "checks": hardware.findings,
            "override": options.override if hardware.failures else None,
            "observer": self.planted.plain() if options.simulated else None,
        }

    def _announce(self, person: Person, session: StoredSession, options: RunOptions) -> None:
        line = session_line(person, session)
        if options.simulated:
            line += " This is a rehearsal with a simulated observer."
        elif options.source == "rehearsal":
            line += " This is a rehearsal."
        self.operator.say(line)

    def _open_booth(self, hardware: Hardware, options: RunOptions, observer: PlantedObserver, *, eye: str) -> Booth:
        """Open the devices that this session needs. Only a real session has the rig's checks run on the way."""
        rig = self.rig
        needs = hardware.needs
        if options.headless:
            return virtual_booth(
                observer, refresh_hz=rig.screen.refresh_hz, gaze_rate_hz=rig.tracker.rate_hz, speed=options.speed
            )
        gaze = options.source_of_gaze(needs)
        real = options.source == "booth"
        if gaze == "eyelink":
            eyelink.connector(rig)  # a missing address or library is reported before a window covers the screen
        if real:
            hardware.findings += check_settings(rig, needs, self.folder)
        speaker = hardware.speaker()
        window = hardware.window(measure=real)
        booth = Booth(clock=window, display=window, speaker=speaker, exact_timing=real and not window.paced)
        if real and rig.luminance.grey:
            hardware.findings.append(check_gamma_table(window.gamma_table(), rig, self.folder))
            booth = replace(booth, gamma_table=window.gamma_table)
        if options.simulated:
            return with_simulated_person(booth, observer, gaze_rate_hz=rig.tracker.rate_hz)
        if needs.pointer:
            booth = replace(booth, pointer=window.pointer)
        if needs.keys:
            booth = replace(booth, keys=hardware.keyboard(window))
        if gaze == "eyelink":
            tracker = hardware.tracker(window, eye=eye)
            return replace(booth, gaze=tracker, tracker=tracker)
        return replace(booth, gaze=MouseGaze(window)) if gaze == "mouse" else booth

"""What the server does for someone with a link. The journal is the only truth, and what is in memory is a cache."""

import json
from dataclasses import dataclass
from http import HTTPStatus

from vplab_core.provenance import versions
from vplab_course.stages import Stage
from vplab_participants import bids
from vplab_participants.earlier import own_tasks
from vplab_participants.journals.entries import Began, Finished
from vplab_participants.journals.log import Amended, Consented, Details
from vplab_participants.journals.records import Person
from vplab_participants.progression import create_session, log_decisions

from vplab_experiment.booth.announcer import Experience, SessionTexts
from vplab_experiment.booth.preparing import (
    check_may_sit,
    follows_at_once,
    try_drawing,
    warning_of_changed_files,
    words_for,
)
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import nominal
from vplab_experiment.web.links import sha256
from vplab_experiment.web.pen import Data
from vplab_experiment.web.recorder import PageRecorder
from vplab_experiment.web.rendering import sound_of
from vplab_experiment.web.requests import BeginRequest, Consent, Refused, StepRequest, Welcome
from vplab_experiment.web.screen_fit import screen_fault
from vplab_experiment.web.self_enrolment import consent_form
from vplab_experiment.web.served import ServedStudy
from vplab_experiment.web.sitting import PageSitting, abort_what_was_sent, rewind
from vplab_experiment.web.volunteer import NoSession, must_consent, now_in, return_url, source_of, stage_now

_FORGOTTEN_AFTER_S = 1800


@dataclass
class _Open:
    """A sitting, with its last reply."""

    sitting: PageSitting
    serial: int = 0
    reply: bytes = b""


def _check_admitted(study: ServedStudy, person: Person) -> None:
    source = source_of(person)
    check_may_sit(person, source)
    if source == "online" and person.course is None:
        study.enrolment.check_admits(person.id, person.details)


class RequestHandler:
    """Takes the requests of people whose link has been checked. The caller holds the person's lock."""

    def __init__(self) -> None:
        self._open: dict[str, _Open] = {}

    def welcome(self, study: ServedStudy, person: Person, asked: Welcome) -> Data:
        """Say what comes next: consent, a session, or a wait."""
        course = study.course_of(person)
        log_decisions(person)  # in case a crash came between a session and its decision
        stage = stage_now(person, course, study.online, asked.zone)
        at_once = isinstance(stage, Stage) and follows_at_once(person, course)
        back = {"return_url": "" if at_once else return_url(person, course, study.online)}
        if isinstance(stage, NoSession):
            return back | {"next": "closed", "text": stage.text, "day": stage.day and stage.day.isoformat()}
        if must_consent(person, study.online):
            return back | consent_form(study)
        _check_admitted(study, person)
        needs = Needs.of((course, each) for each in course.taken if each == stage or each.same_day)
        return back | {
            "next": "session",
            "at_once": at_once,
            "rehearsal": source_of(person) == "rehearsal",
            "tone": needs.tone_s and sound_of("high1", study.sound, seconds=needs.tone_s),
        }

    def consent(self, study: ServedStudy, person: Person, asked: Consent) -> Data:
        """Log that a person agrees to today's text. Consent that the lab has taken off the record stays off."""
        if must_consent(person, study.online) and asked.sha256 == sha256(study.online.consent):
            if person.details.consent is None:
                person.add(Amended(details=study.enrolment.completed(Details(consent=True))))
            person.add(Consented(sha256=asked.sha256, text=study.online.consent))
        return {}

    def begin(self, study: ServedStudy, person: Person, asked: BeginRequest) -> Data:
        """Begin a sitting, which takes over from any other, or say what is wrong with the screen."""
        course = study.course_of(person)
        log_decisions(person)
        stage = stage_now(person, course, study.online, asked.zone)
        if isinstance(stage, NoSession) or must_consent(person, study.online):
            raise Refused(HTTPStatus.CONFLICT, study.online.words.elsewhere)
        _check_admitted(study, person)
        if fault := screen_fault(own_tasks(person, course, stage), asked, study.online):
            return fault
        rig = RigSettings(screen=asked.screen, luminance=nominal(asked.browser.gamma), sound=study.sound)
        hashes = try_drawing(person, course, stage, rig, later_too=False)
        if changed := warning_of_changed_files(person, hashes.files):
            study.say(changed)
        words = words_for(person, course, stage, study.texts_of(person))
        self._forget(person)
        session = person.unfinished or create_session(person, course, stage, source_of(person), asked.refresh_hz)
        study.say(f"{person.id}, session {session.number}: {session.stage}{', resumed' if session.entries else ''}.")
        recorder = PageRecorder(session)
        abort_what_was_sent(recorder)
        recorder.log(
            Began(
                at=now_in(asked.zone).isoformat(),
                refresh_hz=asked.refresh_hz,
                eye=person.details.eye or "both",
                versions=versions(),
                rig=rig.model_dump(mode="json", exclude={"markers"}),
                browser=asked.browser,
                calibrated=False,
                blind=study.blind,
                instructions=words.texts.plain(),
                task_instructions=words.by_task,
                group_values=study.group_values_of(person),
                **hashes._asdict(),
            )
        )
        sitting = self._sitting(study, person, recorder, words)
        reply = sitting.open()
        self._keep(study, person, _Open(sitting))
        return reply

    def step(self, study: ServedStudy, person: Person, asked: StepRequest) -> bytes:
        """Take a result, and return what follows. A step that is sent again counts once, and gets the same reply."""
        _check_admitted(study, person)
        held = self._open.get(person.id)
        if not (held and self._is_latest(held.sitting.recorder, person, asked)):
            held = _Open(self._restored(study, person, asked), serial=asked.serial - 1)
        if asked.serial == held.serial and held.reply:
            return held.reply
        if asked.serial != held.serial + 1:
            raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
        self._open.pop(person.id, None)  # so that after any failure, the next request starts from the journal
        reply = json.dumps(held.sitting.take(asked)).encode()
        self._keep(study, person, _Open(held.sitting, asked.serial, reply))
        return reply

    @staticmethod
    def _is_latest(recorder: PageRecorder, person: Person, asked: StepRequest) -> bool:
        kept = [session.number for session in person.kept_sessions]
        is_asked = (recorder.session.number, recorder.sitting) == (asked.session, asked.sitting)
        return is_asked and kept[-1:] == [asked.session] and recorder.is_current

    def _restored(self, study: ServedStudy, person: Person, asked: StepRequest) -> PageSitting:
        """Build a page's sitting from the journal, as it stood before this step."""
        course = study.course_of(person)
        session = person.kept_sessions[-1] if person.kept_sessions else None
        sittings = session.events(Began) if session and session.number == asked.session else []
        if not (session and sittings and len(sittings) == asked.sitting and sittings[-1].browser):
            raise Refused(HTTPStatus.CONFLICT, study.online.words.elsewhere)
        recorder = PageRecorder(session, stored=rewind(session, asked))
        words = words_for(person, course, course.stage(session.stage), study.texts_of(person))
        sitting = self._sitting(study, person, recorder, words)
        if asked.presented:
            sitting.catch_up()
        return sitting

    @staticmethod
    def _sitting(study: ServedStudy, person: Person, recorder: PageRecorder, words: SessionTexts) -> PageSitting:
        return PageSitting(recorder, words=words, page_words=study.online.words, experience=Experience.of(person))

    def _keep(self, study: ServedStudy, person: Person, held: _Open) -> None:
        """Hold a sitting for its next request, or if its session is over, do what follows that."""
        session = held.sitting.recorder.session
        if not isinstance(session.entries[-1], Finished):
            self._open[person.id] = held
            return
        for warning in bids.write_session(session):
            study.say(warning)
        person = study.register.read(person.id)
        log_decisions(person)
        study.passed_on(person, session)

    def _forget(self, person: Person) -> None:
        """Drop a person's sitting, and any that has long been silent."""
        for label, held in list(self._open.items()):
            if label == person.id or held.sitting.recorder.idle_s > _FORGOTTEN_AFTER_S:
                self._open.pop(label, None)

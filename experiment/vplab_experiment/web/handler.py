"""Handling the requests of a volunteer who has a link.

The journal is the only record of a session. A sitting in memory is a cache, and can be rebuilt from the journal.
"""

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
    check_may_take_part,
    follows_at_once,
    judged_eye,
    record_of_materials,
    session_line,
    texts_for,
    try_drawing,
    warning_of_changed_files,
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
class _CachedSitting:
    """A sitting, with the number of its last step and the reply to that, in case the page sends the step again."""

    sitting: PageSitting
    serial: int = 0
    reply: bytes = b""


def _check_admitted(study: ServedStudy, person: Person) -> None:
    """Refuse a person who may not have a session, or who is about to begin and fails the study's criteria."""
    source = source_of(person)
    check_may_take_part(person, source)
    if source == "online" and person.course is None:
        study.enrolment.check_admits(person.id, person.details)


class RequestHandler:
    """Answers the requests of people whose link has been checked. The caller holds the person's lock."""

    def __init__(self) -> None:
        self._cache: dict[str, _CachedSitting] = {}

    def welcome(self, study: ServedStudy, person: Person, request: Welcome) -> Data:
        """Say what comes next: consent, a session, or a wait."""
        course = study.course_of(person)
        log_decisions(person)  # in case a crash came between a session and its decision
        stage = stage_now(person, course, study.online, request.zone)
        at_once = isinstance(stage, Stage) and follows_at_once(person, course)
        reply = {"return_url": "" if at_once else return_url(person, course, study.online)}
        if isinstance(stage, NoSession):
            return reply | {"next": "closed", "text": stage.text, "day": stage.day and stage.day.isoformat()}
        if must_consent(person, study.online):
            return reply | consent_form(study)
        _check_admitted(study, person)
        needs = Needs.of((course, each) for each in course.taken if each == stage or each.same_day)
        return reply | {
            "next": "session",
            "at_once": at_once,
            "rehearsal": source_of(person) == "rehearsal",
            "tone": needs.tone_s and sound_of("high1", study.sound, seconds=needs.tone_s),
        }

    def consent(self, study: ServedStudy, person: Person, request: Consent) -> Data:
        """Log that a person agrees to the current text. A consent that the lab has revoked stays revoked."""
        if must_consent(person, study.online) and request.sha256 == sha256(study.online.consent):
            if person.details.consent is None:
                person.add(Amended(details=study.enrolment.completed(Details(consent=True))))
            person.add(Consented(sha256=request.sha256, text=study.online.consent))
        return {}

    def begin(self, study: ServedStudy, person: Person, request: BeginRequest) -> Data:
        """Begin a sitting, which takes over from any other, or say what is wrong with the screen."""
        course = study.course_of(person)
        log_decisions(person)
        stage = stage_now(person, course, study.online, request.zone)
        if isinstance(stage, NoSession) or must_consent(person, study.online):
            raise Refused(HTTPStatus.CONFLICT, study.online.words.elsewhere)
        _check_admitted(study, person)
        if fault := screen_fault(own_tasks(person, course, stage), request, study.online):
            return fault
        rig = RigSettings(screen=request.screen, luminance=nominal(request.browser.gamma), sound=study.sound)
        hashes = try_drawing(person, course, stage, rig, later_too=False)
        if changed := warning_of_changed_files(person, hashes.files):
            study.say(changed)
        texts = texts_for(person, course, stage, study.texts_of(person))
        self._forget(person)
        session = person.unfinished or create_session(person, course, stage, source_of(person), request.refresh_hz)
        study.say(session_line(person, session))
        recorder = PageRecorder(session)
        abort_what_was_sent(recorder)
        recorder.log(
            Began(
                at=now_in(request.zone).isoformat(),
                refresh_hz=request.refresh_hz,
                eye=judged_eye(person),
                versions=versions(),
                rig=rig.model_dump(mode="json", exclude={"markers"}),
                browser=request.browser,
                calibrated=False,
                blind=study.blind,
                **record_of_materials(texts, hashes, study.group_values_of(person)),
            )
        )
        sitting = self._new_sitting(study, person, recorder, texts)
        reply = sitting.open()
        self._cache_or_finish(study, person, _CachedSitting(sitting))
        return reply

    def step(self, study: ServedStudy, person: Person, request: StepRequest) -> bytes:
        """Take a result, and return what follows. A step that is sent again counts once, and gets the same reply."""
        _check_admitted(study, person)
        cached = self._cache.get(person.id)
        if not (cached and self._is_latest(cached.sitting.recorder, person, request)):
            cached = _CachedSitting(self._rebuilt_sitting(study, person, request), serial=request.serial - 1)
        if request.serial == cached.serial and cached.reply:
            return cached.reply
        if request.serial != cached.serial + 1:
            raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
        self._cache.pop(person.id, None)  # so that after any failure, the next request starts from the journal
        reply = json.dumps(cached.sitting.take(request)).encode()
        self._cache_or_finish(study, person, _CachedSitting(cached.sitting, request.serial, reply))
        return reply

    @staticmethod
    def _is_latest(recorder: PageRecorder, person: Person, request: StepRequest) -> bool:
        """Tell whether a cached sitting is the one that the page means, and nothing else has written to its journal."""
        kept = [session.number for session in person.kept_sessions]
        is_same_sitting = (recorder.session.number, recorder.sitting) == (request.session, request.sitting)
        return is_same_sitting and kept[-1:] == [request.session] and recorder.is_current

    def _rebuilt_sitting(self, study: ServedStudy, person: Person, request: StepRequest) -> PageSitting:
        """Build a page's sitting from the journal, as it stood before this step."""
        course = study.course_of(person)
        session = person.kept_sessions[-1] if person.kept_sessions else None
        sittings = session.events(Began) if session and session.number == request.session else []
        if not (session and sittings and len(sittings) == request.sitting and sittings[-1].browser):
            raise Refused(HTTPStatus.CONFLICT, study.online.words.elsewhere)
        recorder = PageRecorder(session, stored=rewind(session, request))
        texts = texts_for(person, course, course.stage(session.stage), study.texts_of(person))
        sitting = self._new_sitting(study, person, recorder, texts)
        if request.presented:
            sitting.catch_up()
        return sitting

    @staticmethod
    def _new_sitting(study: ServedStudy, person: Person, recorder: PageRecorder, texts: SessionTexts) -> PageSitting:
        return PageSitting(recorder, texts=texts, page_words=study.online.words, experience=Experience.of(person))

    def _cache_or_finish(self, study: ServedStudy, person: Person, cached: _CachedSitting) -> None:
        """Cache a sitting for its next request. If its session is over, write its table and decide the next step."""
        session = cached.sitting.recorder.session
        if not isinstance(session.entries[-1], Finished):
            self._cache[person.id] = cached
            return
        for warning in bids.write_session(session):
            study.say(warning)
        person = study.register.read(person.id)
        log_decisions(person)
        study.on_change(person, session)

    def _forget(self, person: Person) -> None:
        """Drop a person's sitting from the cache, and any other that has long been idle."""
        for label, cached in list(self._cache.items()):
            if label == person.id or cached.sitting.recorder.idle_s > _FORGOTTEN_AFTER_S:
                self._cache.pop(label, None)

"""Where a volunteer stands: whether they may have a session now, or what they must wait for."""

import itertools
from datetime import date, datetime, tzinfo
from typing import NamedTuple
from urllib.parse import quote

from vplab_course.stages import Course, Stage
from vplab_participants.calendar import due_on
from vplab_participants.journals.entries import Began, Source
from vplab_participants.journals.log import Consented, Joined
from vplab_participants.journals.records import Person
from vplab_participants.progression import next_session

from vplab_experiment.needs import Needs
from vplab_experiment.web.links import sha256
from vplab_experiment.web.settings import OnlineSettings


class NoSession(NamedTuple):
    """The text that says why there is no session now. The page puts `day` in place of its {day}."""

    text: str
    day: date | None = None


def now_in(zone: tzinfo | None) -> datetime:
    """Return the time where a volunteer is."""
    return datetime.now(zone).replace(microsecond=0)


def now_in_zone_of(sitting: Began) -> str:
    """Return the present time, in the time zone in which a sitting began."""
    return now_in(datetime.fromisoformat(str(sitting.at)).tzinfo).isoformat()


def source_of(person: Person) -> Source:
    """Return the source under which a person's online sessions are stored."""
    return "rehearsal" if person.source == "rehearsal" else "online"


def _today(person: Person, zone: tzinfo) -> date:
    """Return today's date for a volunteer.

    It is the earlier of the dates in their present time zone and in that of their last sitting, so that changing the
    zone brings no session sooner.
    """
    sittings = person.kept_sessions[-1].events(Began) if person.kept_sessions else []
    zones = [zone, *(datetime.fromisoformat(sitting.at).tzinfo for sitting in sittings[-1:] if sitting.at)]
    return min(now_in(each).date() for each in zones)


def stage_now(person: Person, course: Course, online: OnlineSettings, zone: tzinfo) -> Stage | NoSession:
    """Return the stage that a person may take now, or why there is none.

    A rehearsal waits for no day, and may also take the booth's stages if they need no tracker.
    """
    words = online.words
    if (name := next_session(person, course).stage) is None:
        return NoSession(words.complete)
    stage = course.stage(name)
    if Needs.of([(course, stage)]).tracker:
        return NoSession(words.in_booth)
    if source_of(person) == "rehearsal":
        return stage
    if unfinished := person.unfinished:
        return stage if unfinished.header.source == "online" else NoSession(words.in_booth)
    if not online.has(name):
        return NoSession(words.in_booth)
    due = due_on(person, stage)
    return NoSession(words.come_back, due) if due and due > _today(person, zone) else stage


def must_consent(person: Person, online: OnlineSettings) -> bool:
    """Tell whether there is a text that a person has not agreed to."""
    return bool(online.consent) and all(each.sha256 != sha256(online.consent) for each in person.events(Consented))


def return_url(person: Person, course: Course, online: OnlineSettings) -> str:
    """Return the address at which a person confirms their latest visit, or "" unless that was online and is over.

    Sessions that follow each other at once count as one visit.
    """
    kept = person.kept_sessions
    if not (kept and kept[-1].finished and kept[-1].header.source == "online"):
        return ""
    visits = sum(session.header.source == "online" for session in kept)
    for before, session in itertools.pairwise(kept):
        is_chained = before.stage != session.stage and course.stage(session.stage).same_day
        visits -= is_chained and before.header.source == session.header.source == "online"
    if visits > len(online.return_urls):
        return ""
    outside_id = next((entry.outside_id for entry in person.events(Joined)), None)
    return online.return_urls[visits - 1].replace("{id}", quote(outside_id or "", safe=""))

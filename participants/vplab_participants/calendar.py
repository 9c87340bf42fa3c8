"""When a person was last seen, and when their next session is due."""

from datetime import date, timedelta
from typing import Literal

from vplab_course.stages import Stage

from vplab_participants.journals.records import Person

State = Literal["lost", "late", "due today", "waiting", "not begun"]
"""How a person stands with their next session, from the most urgent state to the least."""


def begins(person: Person, stage: Stage) -> bool:
    """Tell whether the person's next session would begin this stage, after a session of another stage."""
    kept = person.kept_sessions
    return bool(kept) and all(session.stage != stage.name for session in kept)


def last_seen(person: Person) -> date | None:
    """Return the day of their latest sitting, even if that session was excluded."""
    return next(filter(None, (session.day for session in reversed(person.readable_sessions))), None)


def due_on(person: Person, stage: Stage) -> date | None:
    """Return the day for their next session, which is of `stage`. There is none before their first."""
    dated = [(session.stage, day) for session in person.kept_sessions if (day := session.day)]
    if not dated:
        return None
    _, latest = dated[-1]
    if person.unfinished or (stage.same_day and begins(person, stage)):
        return latest
    next_day = latest + timedelta(1)
    if not begins(person, stage):
        return next_day
    since = next((day for name, day in reversed(dated) if name == stage.since), latest)
    return max(since + timedelta(stage.after_days), next_day)


def state_of(due: date | None, today: date, *, lost_after_days: int) -> State:
    """Return the state of a person whose next session is `due` on that day. None means that they have not begun."""
    if due is None:
        return "not begun"
    days_late = (today - due).days
    if days_late >= lost_after_days:
        return "lost"
    if days_late > 0:
        return "late"
    return "due today" if days_late == 0 else "waiting"

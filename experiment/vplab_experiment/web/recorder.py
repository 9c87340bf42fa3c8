"""Writes an online sitting to its journal. No file stays open between requests, so other commands can use it."""

import time
from collections.abc import Sequence
from contextlib import closing
from http import HTTPStatus

from vplab_participants.journals import formats, journal
from vplab_participants.journals.entries import Began, Event
from vplab_participants.journals.records import JOURNAL, StoredSession

from vplab_experiment.web.requests import Refused

_LONGEST_BREAK_S = 300
"""At most this much of a break counts as time in the session, so that a page that is left open earns no pay."""


def _content(entry: Event) -> journal.Line:
    """Return an entry without its stamps of time and sitting."""
    return entry.model_dump(mode="json", exclude={"at", "sitting", "time_s"})


class PageRecorder:
    """Appends to the journal of a session's latest sitting.

    `stored` are entries that are on the disk after `session.entries`. They were written for a request whose reply was
    lost. When that request comes again it must lead to the same entries, which are then not written a second time.
    """

    def __init__(self, session: StoredSession, stored: Sequence[Event] = ()) -> None:
        self.session = session
        self._stored = list(stored)
        self._path = session.folder / JOURNAL
        self._size: int | None = None
        self._time_s = (session.entries[-1].time_s or 0.0) if session.entries else 0.0
        self._last_seen = time.monotonic()
        self.sitting = len(session.events(Began))

    @property
    def is_current(self) -> bool:
        """Whether the journal still ends where this recorder last wrote to it."""
        return self._path.exists() and self._path.stat().st_size == self._size

    @property
    def idle_s(self) -> float:
        """The time since the last entry."""
        return time.monotonic() - self._last_seen

    def log(self, entry: Event) -> None:
        """Append an entry, stamped with the sitting's number and the time. It is on the disk when this returns."""
        self._time_s += min(self.idle_s, _LONGEST_BREAK_S)
        self._last_seen = time.monotonic()
        if isinstance(entry, Began):
            self.sitting += 1
            self._time_s = 0.0
        if self._stored:
            if _content(self._stored[0]) != _content(entry):
                raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
            self.session.entries.append(self._stored.pop(0))
            return
        entry = entry.model_copy(update={"sitting": self.sitting, "time_s": round(self._time_s, 3)})
        with closing(journal.Appender(self._path, sync=False, is_whole=self.is_current)) as appender:  # closing syncs
            appender.append(formats.line_of(entry))
        self._size = self._path.stat().st_size
        self.session.entries.append(entry)

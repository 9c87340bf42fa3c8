"""Naming the tracker's data files (EDFs), and keeping account of which have been fetched."""

import secrets
import string
from collections.abc import Callable

from vplab_core.storage.files import checksum
from vplab_participants.journals.entries import EdfFetched, EdfOpened
from vplab_participants.journals.records import StoredSession

from vplab_experiment.devices.booth import Tracker, TrackerError


def new_name() -> str:
    """Return a file name of 8 characters. It is random, because the tracker overwrites a file of the same name."""
    return "V" + "".join(secrets.choice(string.digits + string.ascii_uppercase) for _ in range(7))


def pending(session: StoredSession) -> dict[str, int]:
    """Return the block of each file that was opened and has not been fetched, by its name."""
    fetched = {entry.name for entry in session.events(EdfFetched)}
    return {entry.name: entry.block for entry in session.events(EdfOpened) if entry.name not in fetched}


def fetch_pending(session: StoredSession, tracker: Tracker, log: Callable[[EdfFetched], None]) -> list[str]:
    """Fetch a session's missing files, logging each. Return a warning for each that failed."""
    warnings = []
    for name, block in pending(session).items():
        path = session.folder / "edf" / f"block-{block}_{name}.edf"
        try:
            if not path.exists():  # a file gets this name only once it is verified
                tracker.fetch(name, path)
            log(EdfFetched(name=name, file=f"edf/{path.name}", sha256=checksum(path)))
        except (TrackerError, OSError) as error:
            warnings.append(f"{name}.EDF could not be fetched: {error}. It is still on the tracker; run `vplab fetch`.")
    return warnings

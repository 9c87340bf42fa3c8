"""Writes a sitting to disk: the journal and each attempt's gaze."""

import errno
import io
import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from vplab_core.errors import UserError
from vplab_core.storage.files import cause_of, write_atomic
from vplab_participants.gaze import SAMPLE_FIELDS
from vplab_participants.journals import formats, journal
from vplab_participants.journals.entries import AttemptRow, Began, Event
from vplab_participants.journals.records import JOURNAL, StoredSession

from vplab_experiment.devices.booth import Clock, GazeSample

_RESERVE_BYTES = 2_000_000


class Recorder:
    """Appends to a session's journal.

    With `durable`, each entry is forced onto the disk at once, and gaze samples are stored. Some disk space is also
    held in reserve, and given up if the disk fills, so that the current attempt is saved before the session stops.
    """

    def __init__(self, session: StoredSession, clock: Clock, *, durable: bool) -> None:
        self.session = session
        self._clock = clock
        self._durable = durable
        self.dropped_frames = sum(row.dropped_frames or 0 for row in session.events(AttemptRow))
        self._sitting = len(session.events(Began)) + 1
        self._reserve = session.folder / ".reserve"
        self._write_error: OSError | None = None
        if durable:
            write_atomic(self._reserve, os.urandom(_RESERVE_BYTES))  # random, for a disk may compress zeros
        self._journal = journal.Appender(session.folder / JOURNAL, sync=durable)

    def _write_with_retry(self, write: Callable[[], None]) -> None:
        """Try a write twice. A full disk, or a second failure, stops the session once the attempt is saved."""
        try:
            write()
        except OSError as error:
            self._write_error = error
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._reserve.unlink(missing_ok=True)
                write()
            else:  # another program may have held the file for a moment
                write()
                self._write_error = None

    def log(self, entry: Event) -> None:
        """Append an entry, stamped with the sitting's number and the time."""
        entry = entry.model_copy(update={"sitting": self._sitting, "time_s": round(self._clock.now(), 3)})
        self._write_with_retry(lambda: self._journal.append(formats.line_of(entry)))
        self.session.entries.append(entry)

    def save_attempt(self, row: AttemptRow, samples: list[GazeSample] | None) -> AttemptRow:
        """Save an attempt's gaze, if it was tracked, then its row. A failure to save gaze never costs the row."""
        if self._durable and samples is not None:
            path = Path("gaze", f"trial-{row.trial:04d}_attempt-{row.attempt}_sitting-{self._sitting}.npz")
            with suppress(OSError):
                self._write_with_retry(lambda: write_atomic(self.session.folder / path, _pack(samples)))
                row = row.model_copy(update={"gaze_file": path.as_posix()})
        self.log(row)
        self.dropped_frames += row.dropped_frames or 0
        if self._write_error:
            raise UserError(
                f"Writing to {self.session.folder} failed. {cause_of(self._write_error)} "
                "Every attempt so far is saved, and the same command goes on."
            )
        return row

    def close(self) -> None:
        """Close the journal, and free the reserved disk space."""
        self._journal.close()
        with suppress(PermissionError):
            self._reserve.unlink(missing_ok=True)


def _pack(samples: list[GazeSample]) -> bytes:
    """Return gaze samples as the bytes of an .npz file. Only the times need double precision."""
    columns = np.fromiter(itertools.chain.from_iterable(samples), np.float64).reshape(-1, len(SAMPLE_FIELDS)).T
    arrays: dict[str, Any] = {
        name: values if "time" in name else values.astype(np.float32)
        for name, values in zip(SAMPLE_FIELDS, columns, strict=True)
    }
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()

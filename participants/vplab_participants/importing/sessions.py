"""Dividing one person's rows into sessions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.provenance import timestamp, versions
from vplab_course.trial import Outcome

from vplab_participants.answer_format import AnswerFormat, scored_attempts
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import FileRows
from vplab_participants.importing.stages import ImportedStage
from vplab_participants.journals.entries import AttemptRow, Event, Reported
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.journals.records import StoredSession

_ENOUGH_CHANGES = 10  # two sessions would not share this many changes between right and wrong by chance
_CHECK_SESSIONS = "Check --column session=NAME."


def place_of(rows: pd.DataFrame) -> str:
    """Name the file and line of the first of some rows, for a message."""
    return f"{rows['file'].iloc[0]}, line {rows['line'].iloc[0]}"


def _rounded(value: float | None) -> str:
    return "nan" if value is None else f"{value:.6g}"


def _time(row: AttemptRow) -> float | None:
    """Return the response time, unless it is negative, as a stored timeout's may be."""
    return None if (row.response_time or 0) < 0 else row.response_time


@dataclass
class ImportedSession:
    """An imported session that is stored already, or is about to be."""

    header: ImportHeader
    entries: Sequence[Event]
    number: int = 0
    """The session's number. A new session has 0 until its place among the others is known."""
    place: str = ""
    """The file and line at which a new session begins."""
    from_column: bool = True
    """Whether its label is a value in the file, and not the file's name."""
    span: range = range(0)
    """The positions from a new session's first row to its last, among all the rows that are being imported."""

    @classmethod
    def stored(cls, session: StoredSession, tasks: Mapping[str, AnswerFormat]) -> "ImportedSession":
        """Read a session that was imported earlier. `tasks` gives the answer format of each task."""
        assert isinstance(session.header, ImportHeader)
        return cls(session.header, [*scored_attempts(session, tasks), *session.events(Reported)], session.number)

    @property
    def label(self) -> str:
        """The session's name in the imported file."""
        return self.header.source_session

    @property
    def trials(self) -> list[AttemptRow]:
        """Its trials. A table of thresholds has none."""
        return [entry for entry in self.entries if isinstance(entry, AttemptRow)]

    @property
    def tasks(self) -> set[str]:
        """The tasks of its trials or thresholds."""
        return {entry.task for entry in self.entries if isinstance(entry, AttemptRow | Reported)}

    @property
    def n_unanswered(self) -> int:
        """The number of trials with no answer."""
        return sum(row.outcome is Outcome.NO_RESPONSE for row in self.trials)

    @property
    def values(self) -> list[str]:
        """The session's data in order, as rounded text that compares equal whatever the file's format."""
        if trials := self.trials:
            return [f"{row.outcome} {_rounded(row.level)} {_rounded(_time(row))}" for row in trials]
        return [_rounded(entry.threshold) for entry in self.entries if isinstance(entry, Reported)]

    @property
    def is_empty(self) -> bool:
        """Whether it has only thresholds that are missing."""
        return set(self.values) == {_rounded(None)}

    @property
    def has_times(self) -> bool:
        """Whether any trial has a response time."""
        return any(_time(row) is not None for row in self.trials)

    def same_data(self, other: "ImportedSession") -> bool:
        """Tell whether two sessions have the same data.

        Trials may be in another order only if they have response times, because without those two different sessions
        could match by chance.
        """
        if self.has_times or not self.trials:
            return sorted(self.values) == sorted(other.values)
        return self.values == other.values

    @property
    def is_unmistakable(self) -> bool:
        """Whether the data is so distinctive that another session with the same data must be a copy."""
        changes = sum(one.outcome != other.outcome for one, other in itertools.pairwise(self.trials))
        return changes >= _ENOUGH_CHANGES or self.has_times

    def same_interpretation(self, other: "ImportedSession") -> bool:
        """Tell whether two sessions were imported with the same stage, tasks, conditions and answer formats."""
        return _interpretation(self) == _interpretation(other)


def _interpretation(session: ImportedSession) -> dict[str, object]:
    """Return the parts of a session that depend on how its file was interpreted."""
    return {
        "header": session.header.model_dump(include={"stage", "trained", "measure", "yes_no", "reciprocal"}),
        "choices": {row.task: session.header.choices.get(row.task, 2) for row in session.trials},
        "cells": sorted(str(entry.model_dump(include={"task", "condition"})) for entry in session.entries),
        "tracks": len({getattr(entry, "track", None) for entry in session.entries}),
    }


def _records(rows: pd.DataFrame, columns: list[str]) -> list[dict[str, Any]]:
    """Return some columns of each row, with None for what is missing."""
    values = rows[columns].to_numpy(object)
    return [dict(zip(columns, row, strict=True)) for row in np.where(pd.isna(values), np.array(None), values)]


def _entries(rows: pd.DataFrame) -> list[Event]:
    """Turn a session's rows into its journal's entries. Tracks are numbered from 1 within each task and condition."""
    is_threshold = rows["outcome"].isna()
    if is_threshold.all():
        return [Reported.model_validate(row) for row in _records(rows, ["task", "condition", "threshold"])]
    if is_threshold.any():
        raise UserError(f"{place_of(rows)}: one session has both trials and thresholds. Import only one of them.")
    columns = ["task", "condition", "track", "outcome", "response", "answer", "level", "response_time"]
    track_numbers: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    entries: list[Event] = []
    for number, row in enumerate(_records(rows, columns), 1):
        by_label = track_numbers[row["task"], row["condition"]]
        row["track"] = by_label.setdefault(row["track"], len(by_label) + 1)
        entries.append(AttemptRow.model_validate({"trial": number, "attempt": 1, "kind": "main", "block": 1, **row}))
    return entries


def _in_order(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Put trials in the order of their numbers, if those allow it, in case the table was sorted in a spreadsheet."""
    numbers = rows["trial"]
    if numbers.isna().any() or not numbers.is_unique or numbers.is_monotonic_increasing:
        return rows
    notes.append("Trials were put in the order of their numbers. To keep the file's order, add --column trial=")
    return rows.sort_values("trial")


def _session(label: str, rows: pd.DataFrame, files: Sequence[FileRows], options: ImportOptions) -> ImportedSession:
    stage: ImportedStage = rows["stage"].iloc[0]
    header = ImportHeader(
        stage=stage.name,
        place=stage.place,
        source_session=label,
        files=[Path(file).name for file in rows["file"].unique()],
        at=timestamp(),
        versions=versions(),
        cautions=list(dict.fromkeys(caution for file in files for caution in file.cautions)),
        trained=sorted(options.trained),
        measure=options.measure,
        reciprocal=sorted(set(rows["task"][rows["reciprocal"]])),
        conditions_are_noise=any(file.conditions_are_noise for file in files),
    )
    return ImportedSession(
        header,
        _entries(rows),
        place=place_of(rows),
        from_column=rows["session"].iloc[0] != "",
        span=range(rows.index.min(), rows.index.max() + 1),
    )


def _session_keys(rows: pd.DataFrame, who: str) -> pd.Series:
    """Return a key for each row's session: its label, or else its file and stage if it has no label."""
    stages = rows["stage"].map(lambda stage: stage.name)
    labels = rows["session"].str.casefold().str.replace(r"^0+(?=\d)", "", regex=True)
    what = f"{place_of(rows)}: sessions of {who}"
    limits.check_count(what, labels.nunique(), limits.PERSON_SESSIONS, _CHECK_SESSIONS)
    is_labelled = labels != ""
    stages_share_a_label = stages[is_labelled].groupby(labels).nunique().max() > 1
    if stages_share_a_label:
        labels = stages + " " + labels
    return labels.where(is_labelled, rows["file"] + "\n" + stages)


def divide(
    rows: pd.DataFrame, files: dict[str, FileRows], options: ImportOptions, notes: list[str]
) -> Iterator[ImportedSession]:
    """Yield the sessions of one person's rows. A session has one stage, so a day with two gives two."""
    who = f"'{rows['participant'].iloc[0]}'"
    for key, part in rows.groupby(_session_keys(rows, who), sort=False):
        paths = part["file"].unique()
        label = str(key) if part["session"].iloc[0] else Path(paths[0]).stem
        where = f"{place_of(part)}: session '{label}' of {who}"
        limits.check_count(f"{where}, trials", len(part), limits.SESSION_TRIALS, _CHECK_SESSIONS)
        if len(paths) > 1 and not options.join_files:
            raise UserError(
                f"{where} is also in {paths[1]}. If they are parts of one session, add --join-files. "
                "If each file is a session, add --column session="
            )
        has_threshold = part["threshold"].notna()
        if has_threshold.sum() > 1 and part[has_threshold].duplicated(["task", "condition"]).any():
            notes.append("Several thresholds of one session, task and condition count by their geometric mean.")
        yield _session(label, _in_order(part, notes), [files[path] for path in paths], options)

"""Dividing one person's rows into sessions, telling the new from the stored, and numbering them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, listed
from vplab_core.provenance import fingerprint, timestamp, versions
from vplab_course.trial import Outcome

from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import FileRows
from vplab_participants.importing.stages import ImportedStage, Stages, order_of
from vplab_participants.journals.entries import AttemptRow, Event, ImportHeader, Reported
from vplab_participants.journals.records import Session

_TELLING_CHANGES = 10  # so many turns between right and wrong do not come in the same places by chance


def place_of(rows: pd.DataFrame) -> str:
    """Name the first of some rows."""
    return f"{rows['file'].iloc[0]}, line {rows['line'].iloc[0]}"


def _number(value: float | None) -> str:
    return "nan" if value is None else f"{value:.6g}"


@dataclass
class Imported:
    """A session that is stored, or is about to be."""

    header: ImportHeader
    entries: Sequence[Event]
    number: int = 0
    place: str = ""
    """Where a new one begins in its file."""
    from_column: bool = True
    """Whether its label is a value in the file, and not the file's name."""

    @classmethod
    def stored(cls, session: Session) -> "Imported":
        """Read one."""
        assert isinstance(session.header, ImportHeader)
        return cls(session.header, [*session.events(AttemptRow), *session.events(Reported)], session.number)

    @property
    def label(self) -> str:
        """What the file calls it."""
        return self.header.source_session

    @property
    def trials(self) -> list[AttemptRow]:
        """There are none in a table of thresholds."""
        return [entry for entry in self.entries if isinstance(entry, AttemptRow)]

    @property
    def values(self) -> list[str]:
        """Its data in order, whatever the file's format and last digits."""
        trials = [f"{row.outcome} {_number(row.level)} {_number(row.response_time)}" for row in self.trials]
        return trials or [_number(entry.threshold) for entry in self.entries if isinstance(entry, Reported)]

    def same_data(self, other: "Imported") -> bool:
        """Tell whether two have the same rows. Only equal times can show that for rows in another order."""
        if any(row.response_time is not None for row in self.trials) or not self.trials:
            return sorted(self.values) == sorted(other.values)
        return self.values == other.values

    @property
    def is_unmistakable(self) -> bool:
        """Whether another day could not give the same data."""
        changes = sum(one.outcome != other.outcome for one, other in itertools.pairwise(self.trials))
        return changes >= _TELLING_CHANGES or any(row.response_time is not None for row in self.trials)

    def same_reading(self, other: "Imported") -> bool:
        """Tell whether the rows of two were given the same roles."""
        readings = [
            (
                each.header.model_dump(include={"stage", "trained", "measure"}),
                sorted(str(entry.model_dump(include={"task", "condition"})) for entry in each.entries),
                len({getattr(entry, "track", None) for entry in each.entries}),
            )
            for each in (self, other)
        ]
        return readings[0] == readings[1]


def _entries(rows: pd.DataFrame) -> list[Event]:
    values = rows.assign(track=rows.groupby(["task", "condition"])["track"].transform(lambda t: pd.factorize(t)[0] + 1))
    values = values.astype(object).where(values.notna(), None)
    if rows["outcome"].isna().all():
        return [Reported(**row) for row in values[["task", "condition", "threshold"]].to_dict("records")]
    if rows["outcome"].isna().any():
        raise UserError(f"{place_of(rows)}: one session has both trials and thresholds. Import only one of them.")
    columns = ["task", "condition", "track", "outcome", "response", "level", "response_time"]
    return [
        AttemptRow(trial=number, attempt=1, kind="main", block=1, **row)
        for number, row in enumerate(values[columns].to_dict("records"), 1)
    ]


def _in_order(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Undo a sorting in a spreadsheet, where the trials' numbers allow it."""
    numbers = rows["trial"]
    if numbers.isna().any() or not numbers.is_unique or numbers.is_monotonic_increasing:
        return rows
    notes.append("Trials were put in the order of their numbers. To keep the file's order, add --column trial=")
    return rows.sort_values("trial")


def _session(label: str, rows: pd.DataFrame, files: Sequence[FileRows], options: ImportOptions) -> Imported:
    stage: ImportedStage = rows["stage"].iloc[0]
    entries, trained = _entries(rows), sorted(options.trained)
    header = ImportHeader(
        stage=stage.name,
        source_session=label,
        files=[Path(file).name for file in rows["file"].unique()],
        digest="",
        at=timestamp(),
        versions=versions(),
        cautions=list(dict.fromkeys(caution for file in files for caution in file.cautions)),
    )
    session = Imported(header, entries, place=place_of(rows), from_column=rows["session"].iloc[0] != "")
    header.digest = fingerprint(sorted(f"{stage.name} {value}" for value in session.values))
    one_task = (rows["task"] == stage.name).all() and (rows["condition"] == "").all()
    if trained or options.measure or not one_task or not session.trials or stage.place != header.place:
        header.format, header.given_place, header.trained = 2, stage.place, trained
        header.measure = options.measure  # type: ignore[assignment]
        header.conditions_are_noise = any(file.conditions_are_noise for file in files)
    return session


def divide(
    rows: pd.DataFrame, files: dict[str, FileRows], options: ImportOptions, notes: list[str]
) -> Iterator[Imported]:
    """Yield the sessions of one person's rows. A session has one stage, so a day with two gives two."""
    who, stages = f"'{rows['participant'].iloc[0]}'", rows["stage"].map(lambda stage: stage.name)
    labels = rows["session"].str.casefold().str.replace(r"^0+(?=\d)", "", regex=True)
    remedy = "Check --column session=NAME."
    limits.check_count(f"{place_of(rows)}: sessions of {who}", labels.nunique(), limits.PERSON_SESSIONS, remedy)
    if stages[labels != ""].groupby(labels).nunique().max() > 1:
        labels = labels.mask(labels != "", stages + " " + labels)
    for key, part in rows.groupby(labels.where(labels != "", rows["file"] + "\n" + stages), sort=False):
        paths = part["file"].unique()
        label = key if part["session"].iloc[0] else Path(paths[0]).stem
        where = f"{place_of(part)}: session '{label}' of {who}"
        limits.check_count(f"{where}, trials", len(part), limits.SESSION_TRIALS, remedy)
        if len(paths) > 1 and not options.join_files:
            raise UserError(
                f"{where} is also in {paths[1]}. If they are parts of one session, add --join-files. "
                "If each file is a session, add --column session="
            )
        if part.dropna(subset="threshold").duplicated(["task", "condition"]).any():
            notes.append("Several thresholds of one session, task and condition count by their geometric mean.")
        yield _session(label, _in_order(part, notes), [files[path] for path in paths], options)


def without_empty_end(sessions: list[Imported], stages: Stages) -> list[Imported]:
    """Drop the last sessions if they have no threshold. An empty first one stays, to show a missing start."""
    order = _order(sessions, stages) or list(range(len(sessions)))
    while order and set(sessions[order[-1]].values) == {_number(None)}:
        order.pop()
    return [session for index, session in enumerate(sessions) if index in order]


def _counterpart(session: Imported, stored: Iterable[Imported]) -> Imported | None:
    """Return the stored session that has the same label. One file may have given several, for several stages."""
    alike = [other for other in stored if other.label == session.label]
    if not session.from_column and len(alike) > 1:
        alike = [other for other in alike if other.header.stage == session.header.stage]
    return alike[0] if alike else None


def sort_out(sessions: Sequence[Imported], stored: Sequence[Imported], who: str, notes: list[str]) -> list[Imported]:
    """Return the sessions that the study lacks. Those that it holds are named, and a conflict is refused."""
    new, held = list[Imported](), []
    for session in sessions:
        earlier = _counterpart(session, stored)
        name = f"'{session.label}' of {who}"
        if earlier and not earlier.same_data(session):
            raise UserError(
                f"{session.place}: session {name} was imported before with other data. To correct it, add --replace. "
                "If it is a new session, give it another number or name."
            )
        others = [] if session.from_column or earlier else [*stored, *new]
        twin = next((other for other in others if other.same_data(session)), None)
        if earlier and not earlier.same_reading(session):
            notes.append(
                "Some sessions are stored with other roles, stages or tasks. To read them anew, add --replace."
            )
        if earlier:
            held.append(session.label)
        elif twin and session.is_unmistakable:
            notes.append(f"{name} is a copy of '{twin.label}', and was passed over.")
        else:
            new.append(session)
            if twin:
                notes.append(f"{name} has the same answers as '{twin.label}'. If it is a copy, use `vplab exclude`.")
    if held:
        notes.append(f"The study already holds session {listed(held)} of {who}. Passed over.")
    return new


def all_held(sessions: Sequence[Imported], stored: Sequence[Imported]) -> bool:
    """Tell whether each of the sessions is stored just as it is."""
    pairs = [(session, _counterpart(session, stored)) for session in sessions]
    return all(old and old.values == new.values and old.same_reading(new) for new, old in pairs)


def to_replace(sessions: Sequence[Imported], stored: Sequence[Imported]) -> list[Imported]:
    """Return the stored sessions that these stand for: by their label, or by their data in a file of the same name."""
    found = {}
    for session in sessions:
        relabelled = (o for o in stored if o.header.files == session.header.files and o.same_data(session))
        if earlier := _counterpart(session, stored) or next((o for o in relabelled if o.number not in found), None):
            found[earlier.number] = earlier
    return list(found.values())


def _by_stage(sessions: Sequence[Imported], stages: Stages) -> list[int] | None:
    """Order sessions by their stages, and within each by their labels."""
    known = [stages.by_name(session.header.stage) for session in sessions]
    keys = [(stage.rank if stage else 1, s.header.stage) for stage, s in zip(known, sessions, strict=True)]
    order = []
    for key in sorted(set(keys)):
        own = [index for index, other in enumerate(keys) if other == key]
        if (within := order_of([sessions[index].label for index in own])) is None:
            return None
        order += [own[index] for index in within]
    return order


def _order(sessions: Sequence[Imported], stages: Stages) -> list[int] | None:
    """Labels decide where they can, but a pre-test never follows its post-test."""
    labels = [session.label for session in sessions]
    order = order_of(labels) if len(set(labels)) == len(labels) else None
    by_stage = any(s.header.place == "pretest" or stages.by_word(s.header.stage) for s in sessions)
    if by_stage or (order is None and all(session.from_column for session in sessions)):
        return _by_stage(sessions, stages)
    return order


def number(new: list[Imported], kept: Sequence[Imported], stages: Stages, who: str, notes: list[str]) -> None:
    """Sort and number new sessions as they were run. All results depend on it, so a doubtful order is refused."""
    both = [*kept, *new]
    labels = [session.label for session in both]
    if all(re.fullmatch(r"[1-9][0-9]{0,2}", label) for label in labels) and len(set(labels)) == len(labels):
        for session in new:
            session.number = int(session.label)
        if not {session.number for session in kept} & {session.number for session in new}:
            new.sort(key=lambda session: session.number)
            return
    where, order = f"{new[0].place}: the order of the sessions of {who} ({listed(labels)})", _order(both, stages)
    if order is None and new[0].from_column:
        raise UserError(f"{where} is not clear. Number each as it was run, with --map session:LABEL=NUMBER.")
    if order is None:
        notes.append(f"The names do not settle the order of the files of {who}, so it is as given: {listed(labels)}.")
    elif any(index >= len(kept) for index in order[: len(kept)]):
        raise UserError(f"{where} would change, for a later one is stored already. Import them all, with --replace.")
    elif order[len(kept) :] != sorted(order[len(kept) :]):
        new[:] = [both[index] for index in order[len(kept) :]]
        notes.append(f"The sessions of {who} were put in this order: {listed(session.label for session in new)}.")
    for count, session in enumerate(new, max((session.number for session in kept), default=0) + 1):
        session.number = count


def unanswered(session: Imported) -> int:
    """Count the trials with no answer."""
    return sum(row.outcome is Outcome.NO_RESPONSE for row in session.trials)

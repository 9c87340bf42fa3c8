"""What an import would add to a study, and what it would replace. Nothing is written here."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from anyascii import anyascii
from vplab_core import limits
from vplab_core.errors import Damaged, UserError, choose, listed
from vplab_core.spreadsheets.names import same_number
from vplab_course.design import Design

from vplab_participants import answer_format
from vplab_participants.importing import levels, matching, ordering, questions, withheld
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import FileRows
from vplab_participants.importing.sessions import ImportedSession, divide, place_of
from vplab_participants.importing.stages import Stages
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.journals.records import Person

_LABEL_LETTERS = 28  # an ID has up to 32, and a suffix such as x2 may follow
_MOST_PADDED_DIGITS = 6


@dataclass
class Addition:
    """What an import adds to one person's records, and what it replaces there."""

    source_id: str
    """Their ID in the files."""
    label: str
    """Their ID in the study."""
    group: str | None
    known: Person | None
    """Their records, if they were imported before."""
    new: list[ImportedSession] = field(default_factory=list)
    replaced: list[ImportedSession] = field(default_factory=list)


class ImportPlan(NamedTuple):
    """The changes to each person's records, and the notes for the user."""

    additions: list[Addition]
    notes: list[str]


def _one_spelling(cells: pd.Series, preferred: Sequence[str]) -> pd.Series:
    """Give one spelling to labels that differ only in case: the preferred one, or else the first that appears."""
    spellings = {name.casefold(): name for name in [*cells.unique()[::-1], *preferred]}
    return cells.str.casefold().map(spellings)


def _bids_label(source_id: str) -> str:
    """Spell an ID in Latin letters and digits, as BIDS demands."""
    return re.sub(r"[^A-Za-z0-9]", "", anyascii(source_id.removeprefix("sub-")))[:_LABEL_LETTERS] or "p"


def _with_any_zeros(names: Sequence[str]) -> set[str]:
    """Return each way to write the IDs that are numbers, with and without leading zeros."""
    numbers = [name.lstrip("0") for name in names if name.isdecimal()]
    return {number.zfill(digits) for number in numbers for digits in range(1, _MOST_PADDED_DIGITS + 1)}


def _refuse_same_number(rows: pd.DataFrame, known: list[str], arrivals: list[str]) -> None:
    """Refuse two IDs that are the same number, such as 007 and 7.

    A spreadsheet may have dropped the zeros, but they may as well be two people, so they are never merged by guessing.
    """
    distinct = {name.lstrip("0") if name.isdecimal() else name: name for name in known}  # stored IDs never clash
    if twins := same_number([*distinct.values(), *arrivals]):
        old, new = twins
        place = place_of(rows[rows["participant"] == new])
        raise UserError(
            f"{place}: there is '{new}' beside '{old}', as when a spreadsheet drops zeros. "
            f"If they are one person, add --map participant:{new}={old}. "
            f"If they are two, add --map participant:{new}=NEW with another ID."
        )


def _refuse_moving_an_exclusion(addition: Addition, place: str) -> None:
    """Refuse to renumber an excluded session, because an exclusion names its session by number."""
    if addition.known is None:
        return
    before = {session.label: session.number for session in addition.replaced}
    after = {(session.label, session.number) for session in addition.new}
    moved = [number for label, number in before.items() if (label, number) not in after]
    if excluded := [number for number in moved if number in addition.known.exclusions]:
        raise UserError(
            f"{place}: session {min(excluded)} of '{addition.source_id}' is excluded, "
            "and --replace would give that number to another. Undo the exclusion first."
        )


def _refuse_mixed_directions(sessions: Sequence[ImportedSession], place: str, who: str) -> None:
    """Refuse a task whose levels would be reciprocals in only some of a person's sessions, and so not comparable."""
    inverted = {task for session in sessions for task in session.header.reciprocal}
    for session in sessions:
        if mixed := sorted(inverted & session.tasks - set(session.header.reciprocal)):
            raise UserError(
                f"{place}: only some sessions of {who} would have the reciprocals of the levels of '{mixed[0]}'. "
                "Import them all together with --replace, and with --higher-is-harder if that is so."
            )


@dataclass(kw_only=True)
class Planner:
    """Plans the import of some files into a study that holds the `present` people."""

    files: dict[str, FileRows]
    options: ImportOptions
    design: Design
    present: Sequence[Person]
    taken: Sequence[str]
    """Every ID in the study, including those of people whose logs cannot be read."""
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def _stages(self) -> Stages:
        return Stages(self.design)

    def plan(self) -> ImportPlan:
        """Work out the changes to each person's records, refusing whatever is ambiguous."""
        rows = self._all_rows()
        self._check_tasks(rows)
        imported = [person for person in self.present if person.source == "imported"]
        known = {str(person.enrolment.source_id): person for person in imported if not person.erased}
        strangers = [name for name in rows["participant"].unique() if name not in known]
        erased = self._erased_among({*strangers, *_with_any_zeros(strangers)})
        arrivals = [name for name in strangers if name not in erased]
        n_people = len(self.present) + len(arrivals)
        limits.check_count("People", n_people, limits.PEOPLE, "Check --column participant=NAME.")
        _refuse_same_number(rows, [*known, *erased], arrivals)
        for name in sorted(set(strangers) & set(erased)):
            self.notes.append(f"'{name}' withdrew and was erased, so their trials are not imported.")
        rows = rows[rows["participant"].isin([*known, *arrivals])]
        if rows.empty:
            return ImportPlan([], self.notes)
        found = self._sessions(rows)
        taken = {label.casefold() for label in self.taken}
        unreadable = taken - {person.id.casefold() for person in self.present}
        additions = []
        for key, own_rows in rows.groupby("participant", sort=False):
            source_id = str(key)
            earlier = known.get(source_id)
            # An ID in another script may be stored under any label.
            could_be_theirs = _bids_label(source_id).casefold() in unreadable or not source_id.isascii()
            if unreadable and could_be_theirs and not earlier:
                raise UserError(
                    f"A log that may be that of '{source_id}' cannot be read. Mend that first: `vplab status` says how."
                )
            label = earlier.id if earlier else self._claim_label(source_id, taken)
            addition = Addition(source_id=source_id, label=label, group=self._group(own_rows, earlier), known=earlier)
            self._add_sessions(addition, found[source_id], place_of(own_rows))
            additions.append(addition)
        if self.options.replace:
            self._name_leftovers(additions, list(known.values()))
        return ImportPlan(additions, self.notes)

    def _erased_among(self, names: set[str]) -> list[str]:
        """Return the IDs in the files that were those of people who have been erased."""
        erased = [person for person in self.present if person.erased]
        return sorted(name for name in names if any(person.was_imported_as(name) for person in erased))

    def _stored_headers(self) -> list[ImportHeader]:
        headers = []
        for person in self.present:
            with suppress(Damaged):
                headers += person.imports if person.source == "imported" else []
        return headers

    def _sessions(self, rows: pd.DataFrame) -> dict[str, list[ImportedSession]]:
        """Return each person's sessions. What a task's levels and answers mean is judged from everyone's trials."""
        headers = self._stored_headers()
        reciprocal = set() if self.options.replace else {task for header in headers for task in header.reciprocal}
        rows = withheld.as_answers(rows, self.options, self.notes)
        rows = levels.checked(rows, self.files, self.options, held=reciprocal, notes=self.notes)
        found = {
            str(name): ordering.without_empty_end(list(divide(own, self.files, self.options, self.notes)), self._stages)
            for name, own in rows.groupby("participant", sort=False)
        }
        all_sessions = [session for sessions in found.values() for session in sessions]
        self.notes += questions.settle(all_sessions, self.options, held=answer_format.stated(headers))
        return found

    def _all_rows(self) -> pd.DataFrame:
        """Join the files' rows, with one spelling for each group, task and condition."""
        rows = pd.concat([file.rows for file in self.files.values()], ignore_index=True)
        rows = rows.reindex(columns=list(dict.fromkeys([*rows.columns, "outcome", "level", "threshold"])))
        groups = [group.name for group in self.design.groups]
        rows["group"] = _one_spelling(rows["group"], preferred=groups)
        if unknown := sorted(set(rows["group"]) - {"", *groups}):
            self.notes.append(f"Groups that study.toml lacks, and that have no factors: {listed(unknown, most=20)}.")
        rows["task"] = rows["task"].mask(rows["task"] == "", rows["stage"].map(lambda stage: stage.task))
        rows["task"] = _one_spelling(rows["task"], preferred=self.options.trained)
        rows["condition"] = _one_spelling(rows["condition"], preferred=())
        return rows

    def _check_tasks(self, rows: pd.DataFrame) -> None:
        """Refuse too many tasks or conditions, or an unknown trained task. Suggest --trained where it would help."""
        for role, limit in (("task", limits.TASKS), ("condition", limits.CONDITIONS)):
            remedy = f"Check --column {role}=NAME, or give --column {role}= if there is none."
            limits.check_count(f"{place_of(rows)}: {role}s", rows[role].nunique(), limit, remedy)
        for name in self.options.trained:
            choose("task (see --column task=NAME)", name, rows["task"].unique())
        if not self.options.trained and (rows.groupby(["participant", "stage"])["task"].nunique() > 1).any():
            self.notes.append(
                f"For indices of transfer, name the trained task with --trained: {listed(rows['task'].unique())}."
            )

    def _claim_label(self, source_id: str, taken: set[str]) -> str:
        """Return an ID that is free in the study, and add it to `taken`."""
        label = wanted = _bids_label(source_id)
        number = 1
        while label.casefold() in taken:
            number += 1
            label = f"{wanted}x{number}"
        if label != wanted:
            self.notes.append(f"'{source_id}' resembles another ID, and is stored as a different person, '{label}'.")
        taken.add(label.casefold())
        return label

    def _group(self, rows: pd.DataFrame, earlier: Person | None) -> str | None:
        """Return a person's group, from their rows or else from an earlier import. A contradiction is refused."""
        groups = set(rows["group"]) - {""}
        who = f"{place_of(rows)}: '{rows['participant'].iloc[0]}'"
        if len(groups) > 1:
            raise UserError(f"{who} is given more than one group. Give each person their own ID.")
        if not groups:
            return earlier.group if earlier else None
        if earlier and groups != {earlier.group} and not self.options.replace:
            raise UserError(
                f"{who} is given more than one group, with that of an earlier import. To correct it, add --replace. "
                "If these are two people, give each their own ID."
            )
        return str(groups.pop())

    def _add_sessions(self, addition: Addition, found: Sequence[ImportedSession], place: str) -> None:
        """Fill in which of a person's sessions are new, with their numbers, and which stored ones they replace."""
        who = f"'{addition.source_id}'"
        stored = []
        if addition.known:
            tasks = answer_format.answer_formats(addition.known)
            stored = [ImportedSession.stored(session, tasks) for session in addition.known.sessions]
        if self.options.replace and not matching.all_held(found, stored):
            addition.replaced = matching.to_replace(found, stored)
        freed = {session.number for session in addition.replaced}
        kept = [session for session in stored if session.number not in freed]
        addition.new = matching.new_sessions(found, kept, who=who, notes=self.notes)
        old_numbers = {session.label: session.number for session in addition.replaced}
        only_corrects = sorted(session.label for session in addition.new) == sorted(old_numbers)
        if kept and only_corrects:
            for session in addition.new:
                session.number = old_numbers[session.label]
        elif addition.new:
            addition.new = ordering.numbered(addition.new, kept, self._stages, found=found, who=who, notes=self.notes)
        _refuse_mixed_directions([*kept, *addition.new], place, who)
        _refuse_moving_an_exclusion(addition, place)

    def _name_leftovers(self, additions: Sequence[Addition], known: Sequence[Person]) -> None:
        """Add a note on the stored sessions from a file of the same name that --replace left in place."""
        file_names: set[str] = set()
        for addition in additions:
            for session in addition.new:
                file_names.update(session.header.files)
        replaced = {(addition.label, session.number) for addition in additions for session in addition.replaced}
        unchanged = {addition.label for addition in additions if not addition.new}
        left = []
        for person in known:
            for stored, header in zip(person.kept_sessions, person.imports, strict=True):
                is_from_such_a_file = not file_names.isdisjoint(header.files)
                if is_from_such_a_file and person.id not in unchanged and (person.id, stored.number) not in replaced:
                    left.append(f"session {stored.number} of {person.id}")
        if left:
            self.notes.append(
                f"Still stored from a file of the same name: {listed(left)}. Use `vplab exclude` if wrong."
            )

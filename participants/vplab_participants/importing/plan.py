"""What an import would add to a study, and what it would replace. Nothing is written here."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, choose, listed
from vplab_core.spreadsheets.names import same_number
from vplab_course.forms.form import Form
from vplab_course.groups import Group

from vplab_participants.importing import sessions
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.rows import FileRows
from vplab_participants.importing.sessions import Imported, place_of
from vplab_participants.importing.stages import Stages
from vplab_participants.journals.records import Person


@dataclass
class Addition:
    """One person's part of an import."""

    source_id: str
    label: str
    group: str | None
    known: Person | None
    new: list[Imported] = field(default_factory=list)
    replaced: list[Imported] = field(default_factory=list)


def _one_spelling(cells: pd.Series, preferred: Sequence[str]) -> pd.Series:
    """Spell alike the labels that differ only in case."""
    spellings = {name.casefold(): name for name in [*cells.unique()[::-1], *preferred]}
    return cells.str.casefold().map(spellings)


def _free_label(source_id: str, taken: set[str], notes: list[str]) -> str:
    letters = re.sub(r"[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", source_id.removeprefix("sub-")))[:28] or "p"
    label, number = letters, 1
    while label.casefold() in taken:
        number += 1
        label = f"{letters}x{number}"
    if number > 1:
        notes.append(f"'{source_id}' resembles another ID, and is stored as a different person, '{label}'.")
    taken.add(label.casefold())
    return label


@dataclass
class Planner:
    """Plans the import of some files into a study that holds the `present` people."""

    files: dict[str, FileRows]
    options: ImportOptions
    design: Form[Group]
    present: Sequence[Person]
    taken: Sequence[str]
    """Every ID, also those whose logs cannot be read."""
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def _stages(self) -> Stages:
        return Stages(self.design)

    def plan(self) -> list[Addition]:
        """Return each person's part."""
        rows = self._rows()
        known = {str(person.enrolment.source_id): person for person in self.present if person.source == "imported"}
        arrivals = [name for name in rows["participant"].unique() if name not in known]
        limits.check_count(
            "People", len(self.present) + len(arrivals), limits.PEOPLE, "Check --column participant=NAME."
        )
        self._refuse_twins(rows, list(known), arrivals)
        taken, additions = {label.casefold() for label in self.taken}, []
        unreadable = taken - {person.id.casefold() for person in self.present}
        for source_id, own in rows.groupby("participant", sort=False):
            earlier = known.get(source_id)
            if earlier and earlier.erased:
                self.notes.append(f"'{source_id}' withdrew and was erased, so their trials are not imported.")
                continue
            if not earlier and _free_label(source_id, set(), []).casefold() in unreadable:
                raise UserError(f"The log of '{source_id}' cannot be read. Mend that first: `vplab status` says how.")
            label = earlier.id if earlier else _free_label(source_id, taken, self.notes)
            additions.append(Addition(source_id, label, self._group(own, earlier), earlier))
            self._sessions(additions[-1], own)
        if self.options.replace:
            self._name_leftovers(additions, list(known.values()))
        return additions

    def _rows(self) -> pd.DataFrame:
        rows = pd.concat([file.rows for file in self.files.values()], ignore_index=True)
        rows = rows.reindex(columns=list(dict.fromkeys([*rows.columns, "outcome", "threshold"])))
        groups = [group.name for group in self.design.groups]
        rows["group"] = _one_spelling(rows["group"], groups)
        if unknown := sorted(set(rows["group"]) - {"", *groups}):
            self.notes.append(f"Groups that study.toml lacks, and that have no factors: {listed(unknown, most=20)}.")
        rows["task"] = rows["task"].mask(rows["task"] == "", rows["stage"].map(lambda stage: stage.task))
        rows["task"] = _one_spelling(rows["task"], self.options.trained)
        rows["condition"] = _one_spelling(rows["condition"], ())
        for role, limit in (("task", limits.TASKS), ("condition", limits.CONDITIONS)):
            remedy = f"Check --column {role}=NAME, or give --column {role}= if there is none."
            limits.check_count(f"{place_of(rows)}: {role}s", rows[role].nunique(), limit, remedy)
        for name in self.options.trained:
            choose("task (see --column task=NAME)", name, rows["task"].unique())
        if not self.options.trained and (rows.groupby(["participant", "stage"])["task"].nunique() > 1).any():
            self.notes.append(
                f"For indices of transfer, name the trained task with --trained: {listed(rows['task'].unique())}."
            )
        return rows

    def _refuse_twins(self, rows: pd.DataFrame, known: list[str], arrivals: list[str]) -> None:
        """A spreadsheet turns 007 into 7. They may as well be two people, so they are never merged."""
        distinct = {name.lstrip("0") if name.isdecimal() else name: name for name in known}  # the stored stay apart
        if twins := same_number([*distinct.values(), *arrivals]):
            old, new = twins
            raise UserError(
                f"{place_of(rows[rows['participant'] == new])}: there is '{new}' beside '{old}', as when a spreadsheet "
                f"drops zeros. If they are one person, add --map participant:{new}={old}. If they are two, add "
                f"--map participant:{new}=NEW with another ID."
            )

    def _group(self, rows: pd.DataFrame, earlier: Person | None) -> str | None:
        groups, who = set(rows["group"]) - {""}, f"{place_of(rows)}: '{rows['participant'].iloc[0]}'"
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

    def _sessions(self, addition: Addition, rows: pd.DataFrame) -> None:
        who, known = f"'{addition.source_id}'", addition.known
        stored = [Imported.stored(session) for session in known.sessions] if known else []
        found = list(sessions.divide(rows, self.files, self.options, self.notes))
        found = sessions.without_empty_end(found, self._stages)
        if self.options.replace and not sessions.all_held(found, stored):
            addition.replaced = sessions.to_replace(found, stored)
        numbers = {session.label: session.number for session in addition.replaced}
        kept = [session for session in stored if session.number not in {old.number for old in addition.replaced}]
        addition.new = sessions.sort_out(found, kept, who, self.notes)
        if kept and sorted(session.label for session in addition.new) == sorted(numbers):
            for session in addition.new:
                session.number = numbers[session.label]
        elif addition.new:
            sessions.number(addition.new, kept, self._stages, who, self.notes)
        moved = set(numbers.items()) - {(session.label, session.number) for session in addition.new}
        if known and (excluded := sorted(number for _, number in moved if number in known.exclusions)):
            raise UserError(
                f"{place_of(rows)}: session {excluded[0]} of {who} is excluded, "
                "and --replace would give that number to "
                "another. Undo the exclusion first."
            )

    def _name_leftovers(self, additions: Sequence[Addition], known: Sequence[Person]) -> None:
        """Name what came from a file of the same name, and has nothing in its place."""
        names = {name for each in additions for session in each.new for name in session.header.files}
        gone = {(each.label, session.number) for each in additions for session in each.replaced}
        unchanged = {each.label for each in additions if not each.new}
        left = [
            f"session {session.number} of {person.id}"
            for person in known
            for session in map(Imported.stored, person.kept_sessions)
            if names & set(session.header.files) and (person.id, session.number) not in gone
            if person.id not in unchanged
        ]
        if left:
            self.notes.append(
                f"Still stored from a file of the same name: {listed(left)}. Use `vplab exclude` if wrong."
            )

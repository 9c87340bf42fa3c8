"""The register of a study's participants: enrolment, assignment, exclusion and withdrawal."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from vplab_core import limits
from vplab_core.errors import Damaged, UserError, listed, suggest
from vplab_core.provenance import derive_seed, timestamp
from vplab_core.sorting import natural_key
from vplab_core.storage.files import cause_of, write_atomic
from vplab_core.storage.locks import locked
from vplab_course.design import Design
from vplab_course.groups import Row, draw_reference_deg

from vplab_participants import bids, index
from vplab_participants.journals import erased, soundness
from vplab_participants.journals.entries import REAL, Source
from vplab_participants.journals.log import (
    Amended,
    Details,
    Enrolled,
    Excluded,
    LogEntry,
    Regrouped,
    Restored,
    Withdrawn,
)
from vplab_participants.journals.records import LOG, Person
from vplab_participants.regrouping import names_today

Option = TypeVar("Option")
Result = TypeVar("Result")
_LOCK_WAIT_S = 0.5  # a server holds a person's lock for each of their requests, which take less than this
EXPORT_MARK = Path("sourcedata", "vplab-export.json")
"""The file that marks a folder as an exported dataset."""


def _least_used(options: Sequence[Option], used: Sequence[object]) -> list[Option]:
    fewest = min(map(used.count, options))
    return [option for option in options if used.count(option) == fewest]


def need_reason(reason: str | None) -> str:
    """Return a reason for the log, refusing an empty one."""
    if not reason or not reason.strip():
        raise UserError("This is logged, and needs a reason. Add --reason TEXT.")
    return reason.strip()


def check_id(label: str) -> str:
    """Return a label that can be an ID, and refuse any other."""
    if not re.fullmatch(r"[A-Za-z0-9]{1,32}", label):
        raise UserError(f"'{label}' cannot be an ID. Use a code of up to 32 letters and digits, never a name.")
    return label


def _run_since(person: Person, exclusion: Excluded) -> list[int]:
    """Return the numbers of the kept sessions that were begun after an exclusion.

    An exclusion that an older vplab logged has no `last_session`, so its time is compared instead.
    """
    if exclusion.last_session is not None:
        return [session.number for session in person.kept_sessions if session.number > exclusion.last_session]
    excluded_at = datetime.fromisoformat(str(exclusion.at))
    return [
        session.number for session in person.kept_sessions if datetime.fromisoformat(session.header.at) > excluded_at
    ]


class SetAside(NamedTuple):
    """A person who is left out of the results, because their records are damaged or incomplete."""

    label: str
    why: str
    person: Person | None
    """The person's records, if their log can be read."""

    @property
    def sentence(self) -> str:
        """What to tell the user."""
        return f"{self.label} is set aside. {self.why}"

    @property
    def row(self) -> dict[str, Any]:
        """The person's row in a table of participants."""
        person = self.person
        return {
            "participant": self.label,
            "status": person.status if person and person.exit else "set aside",
            "group": person.group if person else None,
            "note": self.why,
        }


class Register:
    """The people in a study's `participants` folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._sourcedata = root / "sourcedata"
        self.locks = self._sourcedata / "locks"

    @classmethod
    def of_study(cls, study: Path) -> "Register":
        """Return the register of a study. In an exported study, the study's folder is itself the dataset."""
        return cls(study if (study / EXPORT_MARK).exists() else study / "participants")

    def ids(self) -> list[str]:
        """Return the ID of every folder that has records, sound or not, in natural order."""
        found = self._sourcedata.glob("sub-*")
        folders = (folder for folder in found if (folder / LOG).exists() or any(folder.glob("**/[!.]*.jsonl")))
        return sorted((folder.name[len("sub-") :] for folder in folders), key=natural_key)

    def folder(self, label: str) -> Path:
        """Return the folder with a person's journals."""
        return self._sourcedata / f"sub-{label}"

    def read(self, label: str) -> Person:
        """Read a person by their exact ID, as `ids` gives it."""
        person = Person.read(self.folder(label))
        if person.id != label:
            raise Damaged(f"{person.folder} is a copy of the folder of '{person.id}'. Move it out of the study.")
        return person

    def people(self) -> Iterator[Person]:
        """Read everyone whose log can be read, one at a time. Their sessions are not checked."""
        for label in self.ids():
            with suppress(Damaged):
                yield self.read(label)

    def study(self, function: Callable[[Person], Result], label: str) -> Result | SetAside:
        """Check a person's records and apply a function to them, or set the person aside if they are not sound."""
        person = None
        try:
            person = self.read(label)
            return function(soundness.check(person))
        except Damaged as error:
            return SetAside(label, str(error), person)
        except OSError as error:
            return SetAside(label, cause_of(error), person)

    def find(self, label: str) -> str:
        """Return an ID as it is stored, whatever the case in which it is typed."""
        known = {name.casefold(): name for name in self.ids()}
        if (name := known.get(label.removeprefix("sub-").casefold())) is None:
            raise UserError(
                f"Nobody in {self.root} has the ID '{label}'. {suggest(label, known.values())} Or enroll them."
            )
        return name

    def _erased_as(self, label: str) -> Person | None:
        """Return the erased person who had this ID, if there is one."""
        return next((person for person in self.people() if person.erased and person.was_called(label)), None)

    def person(self, label: str) -> Person:
        """Read one person, by their ID as it is typed."""
        return self.read(self.find(label))

    def locking(self, label: str) -> AbstractContextManager[None]:
        """Lock a person against every other program. `label` is their exact ID."""
        busy = f"Another vplab program is working on '{label}'. Let it finish, or close it."
        return locked(self.locks / f"sub-{label}.lock", busy, wait_s=_LOCK_WAIT_S)

    @contextmanager
    def holding(self, label: str) -> Iterator[Person]:
        """Lock a person, and yield their records. One whose log has lost its last lines is refused."""
        name = self.person(label).id
        with self.locking(name):
            yield soundness.check_log(self.read(name))

    @contextmanager
    def adding(self, *, restoring: bool = False) -> Iterator[None]:
        """Lock the register, so that people can be added.

        The IDs of people whose folders were removed become free again, unless a merge may be `restoring` those people.
        """
        busy = f"Another vplab program is adding people to {self.root}. Let it finish."
        with locked(self.locks / "register.lock", busy, wait_s=30):
            if not restoring:
                index.forget_departed(self.root / index.NAME, present=self.ids)
            yield

    def free_labels(self, prefix: str) -> Iterator[str]:
        """Yield the IDs that nobody has, as the prefix with a number."""
        taken = {label.casefold() for label in self.ids()}
        labels = (f"{prefix}{number:03d}" for number in range(1, 2 * limits.PEOPLE))
        return (label for label in labels if label not in taken)

    def check_is_free(self, label: str) -> None:
        """Refuse an ID that someone has or had, in any case."""
        if namesake := next((name for name in self.ids() if name.casefold() == label.casefold()), None):
            self.read(namesake)  # refuses a folder that has lost its log
            raise UserError(f"'{namesake}' is enrolled already. Use another ID, or `vplab amend`.")
        if self._erased_as(label):
            raise UserError(f"'{label}' was the ID of a person who was erased. Use another ID.")

    def enroll(
        self,
        label: str,
        design: Design,
        *,
        seed: int,
        details: Details,
        group: str | None,
        source: Source | None = None,
        later: Sequence[LogEntry] = (),
    ) -> Person:
        """Add a person to `group`, or else at random to one of the smallest groups.

        The entries in `later` are written to their log in the same step as the enrolment.
        """
        label = check_id(label.removeprefix("sub-"))
        with self.adding():
            self.check_is_free(label)
            limits.check_count(f"People in {self.root}", len(self.ids()) + 1, limits.PEOPLE, "Start another study.")
            seed = derive_seed(seed, label)
            rng = random.Random(seed)
            reference_deg = draw_reference_deg(rng)  # before the group, from the same generator
            assigned = design.group(group).name if group else rng.choice(self._smallest_groups(design))
            enrolled = Enrolled(
                at=timestamp(),
                id=label,
                source=source,
                seed=seed,
                reference_deg=reference_deg,
                group=assigned,
                assignment="named" if group else "random",
                details=details,
            )
            if design.counterbalance:
                rows = self._least_used_rows(design, assigned, source)
                row = random.Random(derive_seed(seed, "counterbalance")).choice(rows)
                enrolled = enrolled.model_copy(update={"counterbalance": row})
            dated = (entry.model_copy(update={"at": enrolled.at}) for entry in later)
            return Person.create(self.folder(label), enrolled, *dated)

    def _peers(self, source: Source | None) -> Iterator[Person]:
        """Yield the people who count when a newcomer's group or row is balanced. Those who left do not count."""
        sources = (None, *REAL) if source in (None, *REAL) else (source,)
        return (person for person in self.people() if person.exit is None and person.source in sources)

    def _smallest_groups(self, design: Design) -> list[str]:
        return _least_used([group.name for group in design.main_groups], [peer.group for peer in self._peers(None)])

    def _least_used_rows(self, design: Design, group: str, source: Source | None) -> list[Row]:
        used = [peer.counterbalance for peer in self._peers(source) if peer.group == group]
        return _least_used(design.counterbalance, used)

    def amend(self, label: str, details: Details, group: str | None, design: Design) -> Person:
        """Log further or corrected details, or another group."""
        given = details.model_dump(exclude_defaults=True)
        if not given and group is None:
            raise UserError("Nothing to amend. Give a detail, such as --consent or --age 25.")
        with self.holding(label) as person:
            if person.erased:
                raise UserError(f"'{person.id}' was erased, so nothing more is stored of them.")
            if group is not None and group != person.group:
                person.add(self._regrouped(person, group, design))
            if given:
                person.add(Amended(details=Details(**given)))
            return person

    def _regrouped(self, person: Person, group: str, design: Design) -> Regrouped:
        """Return the log entry that puts a person in a group. Once they have begun, only a renaming is allowed."""
        if person.source == "imported":
            return Regrouped(group=group)
        group = design.group(group).name
        row = person.counterbalance
        own_names = names_today(person, design, list(self.people()))
        if group in own_names and (person.course or row in (design.counterbalance or ({},))):
            return Regrouped(group=group, counterbalance=row, renamed=True)
        if person.course:
            likelier = f" '{own_names[0]}' is more like theirs." if own_names and person.group not in own_names else ""
            raise UserError(
                f"'{person.id}' has been run in '{person.group}', and '{group}' has another course.{likelier} "
                "If it is their group under a new name, undo the other edits of study.toml until you have amended. "
                "To start them afresh, first exclude each session: "
                f"`vplab exclude STUDY {person.id} --session N --reason TEXT`."
            )
        rows = self._least_used_rows(design, group, person.source) if design.counterbalance else [{}]
        return Regrouped(group=group, counterbalance=row if row in rows else rows[0])

    def exclude(self, label: str, reason: str, session: int | None) -> Person:
        """Leave a person, or one session, out of the analyses. The data is kept."""
        with self.holding(label) as person:
            numbers = soundness.expected_sessions(person)
            kept = sorted(numbers - set(person.exclusions))
            if session is not None and session not in kept:
                raise UserError(f"'{person.id}' has no session {session} to exclude. {suggest('', map(str, kept))}")
            if session is None and person.exit:
                raise UserError(f"'{person.id}' is {person.exit.event} already: {person.exit.reason}")
            person.add(Excluded(session=session, reason=need_reason(reason), last_session=max(numbers, default=0)))
            return person

    def restore(self, label: str, reason: str, session: int | None) -> Person:
        """Undo an exclusion."""
        with self.holding(label) as person:
            if session not in person.exclusions:
                what = f"'{person.id}'" if session is None else f"Session {session} of '{person.id}'"
                raise UserError(f"{what} is not excluded. See `vplab status STUDY {person.id}`.")
            restored = Restored(session=session, reason=need_reason(reason))
            if session is not None:
                if person.source != "imported" and (later := _run_since(person, person.exclusions[session])):
                    raise UserError(
                        f"'{person.id}' has had session {listed(later)} in place of session {session}, "
                        "so it stays out. To have it back, exclude those first."
                    )
                soundness.check_session(replace(person, log=[*person.log, restored]), session)
            person.add(restored)
            return person

    def withdraw(self, label: str, reason: str) -> Person:
        """Log that a person left."""
        with self.holding(label) as person:
            if not person.erased:
                person.add(Withdrawn(reason=reason))
            return person

    def mark_erased(self, label: str) -> Person:
        """Replace a person's log by that of an erased person. The module `erasure` then deletes their data.

        The ID that they had before the erasure finds them too, so that repeating the command finishes an erasure that
        was interrupted.
        """
        label = label.removeprefix("sub-")
        is_in_use = label.casefold() in map(str.casefold, self.ids())
        earlier = None if is_in_use else self._erased_as(label)
        name = (earlier or self.person(label)).id
        with self.locking(name):
            write_atomic(self.folder(name) / LOG, erased.log_after([self.read(name)], name))
            return self.read(name)

    def write_index(self, name: str) -> list[str]:
        """Derive the dataset's top-level files again, and return a warning for each that could not be written."""
        return bids.write_dataset(self.root, name, labels=self.ids(), people=self.people())

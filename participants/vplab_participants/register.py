"""The register of a study's participants: enrolment, assignment, exclusion and withdrawal."""

import random
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from vplab_core import limits
from vplab_core.errors import UserError, suggest
from vplab_core.files import locked, natural_key
from vplab_core.provenance import derive_seed, timestamp
from vplab_course.forms.form import Form
from vplab_course.groups import Group, Row, draw_reference_deg

from vplab_participants import bids
from vplab_participants.entries import CRITERIA, Amended, Details, Enrolled, Excluded, Restored, Source, Withdrawn
from vplab_participants.records import LOG, Person

Option = TypeVar("Option")


def _least_used(options: Sequence[Option], used: Sequence[object]) -> list[Option]:
    fewest = min(map(used.count, options))
    return [option for option in options if used.count(option) == fewest]


def need_reason(reason: str | None) -> str:
    """Return a reason for the log, refusing an empty one."""
    if not reason or not reason.strip():
        raise UserError("This is logged, and needs a reason. Add --reason TEXT.")
    return reason.strip()


class Register:
    """The people in a study's `participants` folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._sourcedata = root / "sourcedata"

    def ids(self) -> list[str]:
        """Return everyone's ID, in natural order."""
        return sorted((path.parent.name[4:] for path in self._sourcedata.glob(f"sub-*/{LOG}")), key=natural_key)

    def people(self) -> Iterator[Person]:
        """Read everyone, one at a time."""
        for label in self.ids():
            person = Person.read(self.folder(label))
            if person.id != label:
                raise UserError(f"{person.folder} is a copy of the folder of '{person.id}'. Move it out of the study.")
            yield person

    def folder(self, label: str) -> Path:
        """Return the folder with a person's journals."""
        return self._sourcedata / f"sub-{label}"

    def person(self, label: str) -> Person:
        """Read one person, whatever the case in which their ID is typed."""
        known = {name.casefold(): name for name in self.ids()}
        if (name := known.get(label.removeprefix("sub-").casefold())) is None:
            raise UserError(
                f"Nobody in {self.root} has the ID '{label}'. {suggest(label, known.values())} Or enroll them."
            )
        return Person.read(self.folder(name))

    @contextmanager
    def holding(self, label: str) -> Iterator[Person]:
        """Lock a person against every other program, and read them."""
        name = self.person(label).id
        busy = f"Another vplab program is working on '{name}'. Let it finish, or close it."
        with locked(self._sourcedata / "locks" / f"sub-{name}.lock", busy):
            yield self.person(name)

    def adding(self) -> AbstractContextManager[None]:
        """Lock the list of people."""
        busy = f"Another vplab program is adding people to {self.root}. Let it finish."
        return locked(self._sourcedata / "locks" / "register.lock", busy, wait_s=30)

    def enroll(
        self,
        label: str,
        design: Form[Group],
        seed: int,
        details: Details,
        group: str | None,
        source: Source | None = None,
    ) -> Person:
        """Add a person, to `group` or else at random to one of the smallest groups."""
        label = label.removeprefix("sub-")
        if not re.fullmatch(r"[A-Za-z0-9]{1,32}", label):
            raise UserError(f"'{label}' cannot be an ID. Use a code of up to 32 letters and digits, never a name.")
        if unmet := [name for name in CRITERIA if getattr(details, name) is False]:
            raise UserError(f"'{label}' cannot be enrolled without: {', '.join(unmet)}. Nothing was stored.")
        with self.adding():
            taken = {name.casefold(): name for name in self.ids()}
            if label.casefold() in taken:
                raise UserError(f"'{taken[label.casefold()]}' is enrolled already. Use another ID, or `vplab amend`.")
            limits.check_count(f"People in {self.root}", len(taken) + 1, limits.PEOPLE, "Start another study.")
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
            if design.rows:
                rows = self._least_used_rows(design, assigned, source)
                row = random.Random(derive_seed(seed, "counterbalance")).choice(rows)
                enrolled = enrolled.model_copy(update={"counterbalance": row})
            return Person.create(self.folder(label), enrolled)

    def _peers(self, source: Source | None) -> Iterator[Person]:
        """Yield those among whom a newcomer is balanced. The place of one who left is filled again."""
        sources = (source,) if source else (None, "booth")
        return (person for person in self.people() if person.exit is None and person.source in sources)

    def _smallest_groups(self, design: Form[Group]) -> list[str]:
        return _least_used([group.name for group in design.main_groups], [peer.group for peer in self._peers(None)])

    def _least_used_rows(self, design: Form[Group], group: str, source: Source | None) -> list[Row]:
        used = [peer.enrolment.counterbalance for peer in self._peers(source) if peer.group == group]
        return _least_used(design.rows, used)

    def amend(self, label: str, details: Details) -> None:
        """Log further or corrected details."""
        if not (given := details.model_dump(exclude_none=True)):
            raise UserError("Nothing to amend. Give a detail, such as --consent or --age 25.")
        with self.holding(label) as person:
            person.add(Amended(details=Details(**given)))

    def exclude(self, label: str, reason: str, session: int | None) -> None:
        """Leave a person, or one session, out of the analyses. The data is kept."""
        with self.holding(label) as person:
            kept = [kept.number for kept in person.kept_sessions]
            if session is not None and session not in kept:
                raise UserError(f"'{person.id}' has no session {session} to exclude. {suggest('', map(str, kept))}")
            if session is None and person.exit:
                raise UserError(f"'{person.id}' is {person.exit.event} already: {person.exit.reason}")
            person.add(Excluded(session=session, reason=need_reason(reason)))

    def restore(self, label: str, reason: str, session: int | None) -> None:
        """Undo an exclusion."""
        with self.holding(label) as person:
            if session not in person.exclusions:
                what = f"'{person.id}'" if session is None else f"Session {session} of '{person.id}'"
                raise UserError(f"{what} is not excluded. See `vplab status STUDY {person.id}`.")
            if session is not None and person.source != "imported" and session != person.sessions[-1].number:
                raise UserError(f"'{person.id}' has had other sessions in place of session {session}, so it stays out.")
            person.add(Restored(session=session, reason=need_reason(reason)))

    def withdraw(self, label: str, reason: str, *, erase: bool) -> Person:
        """Log that a person left. With `erase`, delete all but their ID, group and the fact that they withdrew."""
        with self.holding(label) as person:
            if not erase:
                person.add(Withdrawn(reason=reason))
                return person
            kept = Enrolled(
                id=person.id, group=person.group, source_id=person.enrolment.source_id, source=person.source
            )
            Person.create(person.folder, kept, Withdrawn(at=timestamp(), reason=reason, erased=True))
            self.delete_data(person.id)
            return self.person(person.id)

    def delete_data(self, label: str) -> None:
        """Delete everything of a person's but their log."""
        for path in [self.root / f"sub-{label}", *self.folder(label).glob("*")]:
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != LOG:
                path.unlink(missing_ok=True)

    def write_index(self, name: str) -> list[str]:
        """Derive the dataset's top-level files again, and return a warning for each that is locked."""
        return bids.write_dataset(self.root, name, self.people())

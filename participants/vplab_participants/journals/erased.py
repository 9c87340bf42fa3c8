"""The log that remains of a person who was erased. It holds nothing that could identify them."""

import re
from collections.abc import Sequence

from vplab_core.provenance import timestamp

from vplab_participants.journals import formats
from vplab_participants.journals.log import LEFT, Enrolled, Withdrawn
from vplab_participants.journals.records import Person

_ANONYMOUS_ID = re.compile(r"(sim|sub|subj|pp|vp|[a-z])?[0-9]{1,4}|erased[0-9a-f]{8}", re.IGNORECASE)
"""Matches an ID that has no room for a name, initials or a date of birth."""


def label_after(person: Person) -> str:
    """Return the ID that a person has once they are erased. Every copy of the study arrives at the same ID."""
    return person.id if _ANONYMOUS_ID.fullmatch(person.id) else f"erased{person.origin[:8]}"


def log_after(copies: Sequence[Person], label: str) -> bytes:
    """Return the log that an erasure leaves in the folder of `label`, from the known copies of a person's records."""
    digests = {digest for copy in copies for digest in copy.enrolment.digests}
    for copy in copies:
        if label_after(copy) != copy.id:
            digests.add(copy.digest("id", copy.id))
        if copy.enrolment.source_id is not None:
            digests.add(copy.digest("source_id", copy.enrolment.source_id))
    erased = [copy for copy in copies if copy.erased]
    # The copies may disagree on the source or the group. Taking the maximum gives one result in any order of merging.
    chosen = max(erased or copies, key=lambda copy: (copy.source or "", copy.group or ""))
    times = [entry.at for copy in erased for entry in copy.events(Withdrawn) if entry.at]
    enrolled = Enrolled(
        id=label, token=chosen.origin, group=chosen.group, source=chosen.source, digests=sorted(digests)
    )
    withdrawn = Withdrawn(at=min(times, default=None) if erased else timestamp(), reason=LEFT, erased=True)
    return formats.log_bytes([enrolled, withdrawn])


def may_name(person: Person) -> bool:
    """Tell whether an erased person's log could still identify them, as one that an older vplab wrote may."""
    has_own_words = any(entry.reason != LEFT for entry in person.events(Withdrawn))
    return has_own_words or person.enrolment.source_id is not None or label_after(person) != person.id


def is_namesake(person: Person, *, of: Person) -> bool:
    """Tell whether `person` is not erased and has the ID that `of` had, in the study or in the imported files."""
    source_id = person.enrolment.source_id
    return not person.erased and (of.was_called(person.id) if source_id is None else of.was_imported_as(source_id))

"""Working out the order in which a person's sessions were run, from their labels and stages, and numbering them."""

import calendar
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from vplab_core.errors import UserError, listed
from vplab_core.sorting import natural_key

from vplab_participants.importing.sessions import ImportedSession
from vplab_participants.importing.stages import TRAINING_RANK, Stages

_DATES = (
    (r"(?<!\d)(\d{4})[._/ -]?(\d\d)[._/ -]?(\d\d)(?!\d)", ["ymd"]),
    (r"(?<!\d)(\d{1,2})[._/ -](\d{1,2})[._/ -](\d{4})(?!\d)", ["dmy", "mdy"]),
    (r"(?<!\d)(\d\d)(\d\d)(\d{4})(?!\d)", ["dmy", "mdy"]),
    (r"(?<!\d)(\d{1,2})[./-](\d{1,2})[./-](\d\d)(?!\d)", ["dmy", "mdy", "ymd"]),
    (r"(?<!\d)(\d\d)_?(\d\d)_?(\d\d)(?!\d)", ["dmy", "mdy", "ymd"]),
)
"""A pattern for each way to write a date, with the orders in which its numbers may give day, month and year."""
_MONTHS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}
_MONTH = rf"[._ -]?({'|'.join(_MONTHS)})[a-z]*[._ -]?"


def _with_numbered_months(label: str) -> str:
    """Spell `2022_Mar_07` and `7Mar2022` as 2022-03-07."""

    def year_first(match: re.Match[str]) -> str:
        year, month, day = match.groups()
        return f"{year}-{_MONTHS[month]:02d}-{day}"

    def day_first(match: re.Match[str]) -> str:
        day, month, year = match.groups()
        return f"{year}-{_MONTHS[month]:02d}-{int(day):02d}"

    label = re.sub(rf"(\d{{4}}){_MONTH}(\d\d)(?!\d)", year_first, label.casefold())
    return re.sub(rf"(?<!\d)(\d\d?){_MONTH}(\d{{4}})", day_first, label)


def _date(parts: Sequence[str], layout: str) -> date:
    """Read three numbers in a layout such as `dmy`. Raise ValueError if they are no likely date."""
    year, month, day = (int(parts[layout.index(letter)]) for letter in "ymd")
    if year < 100:
        year += 2000
    if not 1900 < year < 2200:
        raise ValueError(year)
    return date(year, month, day)


def _orders_by_date(labels: Sequence[str]) -> set[tuple[int, ...]]:
    """Return the order of the labels under each possible interpretation of the dates in them."""
    for pattern, layouts in _DATES:
        matches = [match for label in labels if (match := re.search(pattern, label))]
        if len(matches) < len(labels):
            continue
        orders = set()
        for layout in layouts:
            with suppress(ValueError):
                keys = [(_date(match.groups(), layout), natural_key(match.string)) for match in matches]
                orders.add(tuple(sorted(range(len(labels)), key=keys.__getitem__)))
        if orders:
            return orders
    return set()


def _order_by_label(labels: Sequence[str]) -> list[int] | None:
    """Return the indices of labels in the order of their dates or numbers, or None if those do not settle it."""
    labels = [_with_numbered_months(label) for label in labels]
    if len(labels) < 2:
        return list(range(len(labels)))
    if orders := _orders_by_date(labels):
        return list(orders.pop()) if len(orders) == 1 else None
    differ_beyond_numbers = len({re.sub(r"\d+", "0", label) for label in labels}) > 1
    if differ_beyond_numbers:
        return None
    return sorted(range(len(labels)), key=lambda index: natural_key(labels[index]))


def _rank(session: ImportedSession, stages: Stages) -> int:
    stage = stages.by_name(session.header.stage)
    return stage.rank if stage else TRAINING_RANK


def _order_by_stage(sessions: Sequence[ImportedSession], stages: Stages) -> list[int] | None:
    """Order sessions by their stages, and within each by their labels."""
    by_stage: dict[tuple[int, str], list[int]] = {}
    for index, session in enumerate(sessions):
        by_stage.setdefault((_rank(session, stages), session.header.stage), []).append(index)
    order = []
    for _, indices in sorted(by_stage.items()):
        within = _order_by_label([sessions[index].label for index in indices])
        if within is None:
            return None
        order += [indices[index] for index in within]
    return order


def _order(sessions: Sequence[ImportedSession], stages: Stages) -> list[int] | None:
    """Return the indices of sessions in the order in which they were run, or None if that is not clear."""
    if any(session.header.place == "pretest" or stages.by_word(session.header.stage) for session in sessions):
        return _order_by_stage(sessions, stages)  # whatever the labels, a pre-test never follows its post-test
    labels = [session.label for session in sessions]
    order = _order_by_label(labels) if len(set(labels)) == len(labels) else None
    if order is None and all(session.from_column for session in sessions):
        return _order_by_stage(sessions, stages)
    return order


def _order_by_rows(
    sessions: Sequence[ImportedSession], found: Sequence[ImportedSession], stages: Stages
) -> list[int] | None:
    """Order sessions as they are `found` in their file, or return None if its rows may not be in the order of time.

    The rows are not trusted if the sessions are interleaved, if they are sorted by their labels, or if the labels are
    dates that can be read in two ways.
    """
    labels = [session.label for session in found]
    follow_each_other = all(
        one.span.stop <= other.span.start
        and one.header.files == other.header.files
        and _rank(one, stages) <= _rank(other, stages)
        for one, other in itertools.pairwise(found)
    )
    sortings = [sorted(labels), sorted(labels, key=natural_key)]
    are_sorted = labels in sortings or labels[::-1] in sortings
    has_all = all(session.label in labels for session in sessions)
    if not follow_each_other or not has_all or are_sorted or _orders_by_date(labels):
        return None
    return sorted(range(len(sessions)), key=lambda index: labels.index(sessions[index].label))


def without_empty_end(sessions: list[ImportedSession], stages: Stages) -> list[ImportedSession]:
    """Drop a person's last sessions if their thresholds are all missing.

    An empty first session stays, so that a later one is not mistaken for the start of training.
    """
    order = _order(sessions, stages) or list(range(len(sessions)))
    while order and sessions[order[-1]].is_empty:
        order.pop()
    return [session for index, session in enumerate(sessions) if index in order]


def _labels_can_be_numbers(new: Sequence[ImportedSession], kept: Sequence[ImportedSession]) -> bool:
    """Tell whether all labels are different numbers up to 999, of which the new ones are still free."""
    labels = [session.label for session in [*kept, *new]]
    if len(set(labels)) < len(labels) or not all(re.fullmatch(r"[1-9][0-9]{0,2}", label) for label in labels):
        return False
    return {session.number for session in kept}.isdisjoint(int(session.label) for session in new)


def _chronological(
    new: Sequence[ImportedSession],
    kept: Sequence[ImportedSession],
    stages: Stages,
    *,
    found: Sequence[ImportedSession],
    who: str,
    notes: list[str],
) -> list[ImportedSession]:
    """Sort the new sessions in the order in which they were run. They must all come after the stored ones in `kept`.

    Every result depends on this order, so a doubtful one is refused. Only files whose names do not settle it are taken
    in the order in which the user gave them.
    """
    both = [*kept, *new]
    labels = listed(session.label for session in both)
    subject = f"{new[0].place}: the order of the sessions of {who} ({labels})"
    order = _order(both, stages)
    if order is None and new[0].from_column:
        if (order := _order_by_rows(both, found, stages)) is None:
            raise UserError(f"{subject} is not clear. Number each as it was run, with --map session:LABEL=NUMBER.")
        notes.append(f"The sessions are taken in the order of the rows: {listed(each.label for each in found)}.")
    if order is None:
        notes.append(f"The names do not settle the order of the files of {who}, so it is as given: {labels}.")
        return list(new)
    if any(index >= len(kept) for index in order[: len(kept)]):
        raise UserError(f"{subject} would change, for a later one is stored already. Import them all, with --replace.")
    new_order = order[len(kept) :]
    ordered = [both[index] for index in new_order]
    if new_order != sorted(new_order):
        notes.append(f"The sessions of {who} were put in this order: {listed(session.label for session in ordered)}.")
    return ordered


def numbered(
    new: Sequence[ImportedSession],
    kept: Sequence[ImportedSession],
    stages: Stages,
    *,
    found: Sequence[ImportedSession],
    who: str,
    notes: list[str],
) -> list[ImportedSession]:
    """Number the new sessions, and return them in that order.

    `kept` has the person's stored sessions that stay, and `found` has all of their sessions in the files.
    """
    if _labels_can_be_numbers(new, kept):
        for session in new:
            session.number = int(session.label)
        return sorted(new, key=lambda session: session.number)
    ordered = _chronological(new, kept, stages, found=found, who=who, notes=notes)
    last_number = max((session.number for session in kept), default=0)
    for number, session in enumerate(ordered, last_number + 1):
        session.number = number
    return ordered

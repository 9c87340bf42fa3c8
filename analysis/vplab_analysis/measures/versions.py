"""Which people ran the same design, if study.toml was edited while the study ran.

Only each person's own course is on record, and courses also differ by group and by counterbalancing. So two people are
told apart by a setting only where neither explains the difference.
"""

import functools
import json
from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

from vplab_core.errors import UserError
from vplab_course.design import REFERENCE, Design
from vplab_course.stages import Course

from vplab_analysis.measures.person import Setup

_ORDER = "the order of the stages"
_NO_PART_OF_A_TRIAL = ("instructions", "compare_with")
_ANY_REFERENCE_DEG = 20.1
_Parts = dict[str, dict[str, Any]]
"""The settings of each stage and task, by their keys in study.toml."""
_Uses = dict[tuple[str, str], list[int]]
"""For each group and each row of the counterbalancing, its people's places in the order in which all began."""


class Difference(NamedTuple):
    """One setting of two courses."""

    part: str
    key: str
    """With none, one of the two lacks the part."""
    first: Any
    second: Any

    @property
    def name(self) -> str:
        """As study.toml has it."""
        return f"{self.part}.{self.key}" if self.key else self.part


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif key not in _NO_PART_OF_A_TRIAL:
            yield prefix + key, value


def _parts(course: Course) -> _Parts:
    parts = {f"stages.{stage.name}": dict(_flat(stage.plain())) for stage in course.taken}
    for task in course.tasks:
        name = f"tasks.{task.name}"
        parts.setdefault(name, {}).setdefault("split", []).append(task.condition)
        parts.setdefault(f"{name}: {task.condition}" if task.condition else name, {}).update(_flat(task.plain()))
    return parts


def _stages(parts: _Parts) -> list[str]:
    return [name for name in parts if name.startswith("stages.")]


def _differences(first: _Parts, second: _Parts) -> Iterator[Difference]:
    """Yield how two courses differ. A stage that was added at the end leaves all before it alike, so it is none."""
    ours, theirs = _stages(first), _stages(second)
    if ours[: len(theirs)] != theirs[: len(ours)]:
        for name in (name for name in dict.fromkeys([*ours, *theirs]) if (name in ours) != (name in theirs)):
            yield Difference(name, "", *("present" if name in own else "absent" for own in (ours, theirs)))
        orders = [[first[name]["name"] for name in own if name in first and name in second] for own in (ours, theirs)]
        if orders[0] != orders[1]:
            yield Difference(_ORDER, "", *orders)
    for part in (part for part in first if part in second):
        for key in dict.fromkeys([*first[part], *second[part]]):
            if first[part].get(key) != second[part].get(key):
                yield Difference(part, key, first[part].get(key), second[part].get(key))


def _todays_course(design: Design, group: str, setup: Setup, reference_deg: float) -> Course | None:
    try:
        return design.course(group, setup.row, reference_deg)
    except UserError:
        return None


class _Ran:
    """What one person ran, beside what study.toml would give them today."""

    def __init__(self, setup: Setup, design: Design, uses: _Uses) -> None:
        self.group = setup.group
        self.parts = _parts(setup.course)
        self.names = json.loads(json.dumps(setup.row | {REFERENCE: setup.reference_deg}))
        self.setup, self._design = setup, design
        self.group_used, self.row_used = uses["group", str(setup.group)], uses["row", setup.counterbalance]

    @property
    def signature(self) -> str:
        """It is the same for people who differ only in the orientation that was drawn for them."""
        settings = json.dumps(self.parts).replace(f'_deg": {self.setup.reference_deg},', "")
        return f"{self.group} {self.setup.counterbalance} {settings}"

    @functools.cached_property
    def today(self) -> _Parts:
        """It is empty if study.toml no longer has their group or their row's names."""
        course = _todays_course(self._design, str(self.group), self.setup, _ANY_REFERENCE_DEG)
        return _parts(course) if course else {}

    def _is_counterbalanced(self, other: "_Ran", ours: Any, theirs: Any) -> bool:
        if any(value == ours and other.names.get(name) == theirs for name, value in self.names.items()):
            return True
        if not (isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs)):
            return False
        return all(a == b or self._is_counterbalanced(other, a, b) for a, b in zip(ours, theirs, strict=True))

    def has_replaced_row_of(self, earlier: "_Ran") -> bool:
        """Tell whether an earlier person's row has left study.toml, and this one's came into use only after it."""
        rows = self._design.counterbalance
        is_new = self.row_used[0] > earlier.row_used[-1]
        return is_new and self.setup.row in rows and earlier.setup.row not in rows

    def _is_alike_today(self, found: Difference) -> bool:
        """Tell whether all of today's groups have a setting, and have it alike."""
        settings = [
            _parts(each.course).get(found.part)
            for each in self._design.examples
            if each.row == self._design.row_in_turn(1)
        ]
        values = [own.get(found.key) for own in settings if own]
        return bool(found.key and values) and len(values) == len(settings) == values.count(values[0])

    def _is_designed(self, other: "_Ran", found: Difference) -> bool:
        """Tell whether study.toml makes two people differ so. Between groups, it is enough that it might have."""
        values = [each.today.get(found.part, {}).get(found.key) for each in (self, other)]
        if self.group == other.group:
            return values == [found.first, found.second]
        if not (self.today and other.today):  # a group has been renamed or removed, and may have taken an edit along
            return self.group_used[-1] > other.group_used[0] or not self._is_alike_today(found)
        if found.part == _ORDER:
            return False
        return not (found.part in self.today and found.part in other.today) or values[0] != values[1]

    def conflicts(self, other: "_Ran") -> Iterator[Difference]:
        """Yield the differences from a later person that only an edit explains."""
        replaced = other.has_replaced_row_of(self)
        for found in _differences(self.parts, other.parts):
            by_row = self._is_counterbalanced(other, found.first, found.second)
            by_reference = (found.first, found.second) == (self.names[REFERENCE], other.names[REFERENCE])
            if not (by_reference or (not replaced if by_row else self._is_designed(other, found))):
                yield found


class Version(NamedTuple):
    """People who ran one design."""

    people: list[str]
    differences: list[Difference]
    """From the version before, whose values come first."""


def versions_of(setups: Sequence[Setup], design: Design, counting: Set[str]) -> list[Version]:
    """Divide people, in the order in which they began. One who fits several versions joins the one then in use.

    A version is left out if none of its people counts, as when all were excluded.
    """
    examples: list[dict[str, _Ran]] = []
    people: list[list[str]] = []
    by_last_use: list[int] = []
    setups = sorted(setups, key=lambda setup: setup.began)
    uses: _Uses = {}
    for place, setup in enumerate(setups):
        for key in (("group", str(setup.group)), ("row", setup.counterbalance)):
            uses.setdefault(key, []).append(place)
    for setup in setups:
        ran = _Ran(setup, design, uses)
        signature = ran.signature
        for number in by_last_use:
            if signature in examples[number] or not any(any(each.conflicts(ran)) for each in examples[number].values()):
                by_last_use.remove(number)
                break
        else:
            number = len(people)
            examples.append({})
            people.append([])
        by_last_use.insert(0, number)
        examples[number].setdefault(signature, ran)
        people[number].append(setup.participant)
    versions = []
    earlier: list[_Ran] = []
    for own, names in zip(examples, people, strict=True):
        if not counting.isdisjoint(names):
            found = {each.name: each for old in earlier for new in own.values() for each in old.conflicts(new)}
            versions.append(Version(names, list(found.values())))
            earlier = list(own.values())
    return versions


def changed_keys(setup: Setup, today: Design) -> tuple[str, ...]:
    """Return the keys in which study.toml now differs from what a person was run with."""
    if not (current := _todays_course(today, str(setup.group), setup, setup.reference_deg)):
        return (f"the group {setup.group}",)
    if current == setup.course:
        return ()
    old, new = _parts(setup.course), _parts(current)
    keys = [found.name for found in _differences(old, new)]
    keys += [name for name in (*_stages(old), *_stages(new)) if (name in old) != (name in new)]
    if current.outlier_threshold != setup.course.outlier_threshold:
        keys.append("outlier_threshold")
    return tuple(dict.fromkeys(keys))


def twins_of(setup: Setup, today: Design) -> list[str]:
    """Return today's groups that have a person's course, as the one has that theirs was renamed to."""
    courses = {group.name: _todays_course(today, group.name, setup, setup.reference_deg) for group in today.groups}
    ran = _parts(setup.course)
    return [name for name, course in courses.items() if course and not any(_differences(ran, _parts(course)))]

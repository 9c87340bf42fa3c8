"""Which people ran the same design, if study.toml was edited while the study ran.

Only each person's own course is on record, and courses also differ by group and by counterbalancing. So two people are
told apart by a setting only where neither explains the difference.
"""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.stages import Course

from vplab_analysis.measures.person import Setup

_ORDER = "the order of the stages"
_IGNORED_KEYS = ("instructions", "compare_with")  # they are no part of a trial
_ANY_REFERENCE_DEG = 20.1  # stands for the orientation that is drawn for each person
_Parts = dict[str, dict[str, Any]]
"""The settings of each stage and task, by their keys in study.toml."""


class Difference(NamedTuple):
    """A setting in which two courses differ, with its value in each."""

    part: str
    """The stage or the task that has the setting."""
    key: str
    """The setting's key. It is "" if one of the courses lacks the whole part, or if the stages' order differs."""
    first: Any
    second: Any

    @property
    def name(self) -> str:
        """The setting's full key, as study.toml has it."""
        return f"{self.part}.{self.key}" if self.key else self.part


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif key not in _IGNORED_KEYS:
            yield prefix + key, value


def _parts(course: Course) -> _Parts:
    parts = {f"stages.{stage.name}": dict(_flattened(stage.plain())) for stage in course.taken}
    for task in course.tasks:
        name = f"tasks.{task.name}"
        parts.setdefault(name, {}).setdefault("split", []).append(task.condition)
        parts.setdefault(f"{name}: {task.condition}" if task.condition else name, {}).update(_flattened(task.plain()))
    return parts


def _stages(parts: _Parts) -> list[str]:
    return [name for name in parts if name.startswith("stages.")]


def _differences(first: _Parts, second: _Parts) -> Iterator[Difference]:
    """Yield how two courses differ. A stage that was added at the end changes nothing before it, and is ignored."""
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


class _TakenDesign(NamedTuple):
    """The settings that one person was run with."""

    setup: Setup
    parts: _Parts
    names: dict[str, Any]
    """Their row of the counterbalancing, with its values in the form that `parts` has them in."""

    @classmethod
    def of(cls, setup: Setup) -> "_TakenDesign":
        return cls(setup, _parts(setup.course), json.loads(json.dumps(setup.row)))

    @property
    def signature(self) -> str:
        """A text that is the same for people who differ only in the orientation that was drawn for them."""
        settings = json.dumps(self.parts).replace(f'_deg": {self.setup.reference_deg},', "")
        return f"{self.setup.group} {self.setup.counterbalance} {settings}"


def _setting(parts: _Parts, difference: Difference) -> Any:
    return parts.get(difference.part, {}).get(difference.key)


def _is_counterbalanced(earlier: _TakenDesign, later: _TakenDesign, first: Any, second: Any) -> bool:
    """Tell whether two values are what two people's rows of the counterbalancing give to the same name."""
    if any(value == first and later.names.get(name) == second for name, value in earlier.names.items()):
        return True
    if not (isinstance(first, list) and isinstance(second, list) and len(first) == len(second)):
        return False
    return all(a == b or _is_counterbalanced(earlier, later, a, b) for a, b in zip(first, second, strict=True))


class _History:
    """Everyone in the order in which they began, and today's study.toml, which tell edits from planned differences."""

    def __init__(self, setups: Sequence[Setup], design: Design) -> None:
        self.everyone = [_TakenDesign.of(setup) for setup in sorted(setups, key=lambda setup: setup.began)]
        self._design = design
        self._today: dict[tuple[str, str], _Parts] = {}

    def _todays_parts(self, group: str, setup: Setup) -> _Parts:
        """Return today's settings for a group and a person's row. They are empty if study.toml has no such course."""
        key = group, setup.counterbalance
        if key not in self._today:
            course = _todays_course(self._design, group, setup, _ANY_REFERENCE_DEG)
            self._today[key] = _parts(course) if course else {}
        return self._today[key]

    def _was_replaced(self, is_old: Callable[[_TakenDesign], bool], is_new: Callable[[_TakenDesign], bool]) -> bool:
        """Tell whether nobody with the old setting began after the first person with the new one."""
        since = itertools.dropwhile(lambda each: not is_new(each), self.everyone)
        return not any(map(is_old, since))

    def _row_was_edited(self, earlier: _TakenDesign, later: _TakenDesign) -> bool:
        old, new, rows = earlier.setup.row, later.setup.row, self._design.counterbalance
        is_replaced_today = new in rows and old not in rows
        return is_replaced_today and self._was_replaced(
            lambda each: each.setup.row == old, lambda each: each.setup.row == new
        )

    def _edit_between_groups(self, earlier: _TakenDesign, later: _TakenDesign, difference: Difference) -> bool:
        """Tell whether today's groups share the later person's value, which came in only after the earlier one's."""
        names = [str(each.setup.group) for each in (earlier, later)]
        today = [self._todays_parts(name, each.setup) for name, each in zip(names, (earlier, later), strict=True)]
        if not all(today):  # a group has been renamed or removed, so any may be its successor
            today = [self._todays_parts(group.name, later.setup) for group in self._design.groups]
        if difference.part == _ORDER:
            return True
        if not difference.key or any(
            difference.part not in own or _setting(own, difference) != difference.second for own in today
        ):
            return False
        return self._was_replaced(
            lambda each: each.setup.group == names[0] and _setting(each.parts, difference) == difference.first,
            lambda each: each.setup.group == names[1] and _setting(each.parts, difference) == difference.second,
        )

    def _is_edit(self, earlier: _TakenDesign, later: _TakenDesign, difference: Difference) -> bool:
        if (difference.first, difference.second) == (earlier.setup.reference_deg, later.setup.reference_deg):
            return False
        if _is_counterbalanced(earlier, later, difference.first, difference.second):
            return self._row_was_edited(earlier, later)
        if earlier.setup.group != later.setup.group:
            return self._edit_between_groups(earlier, later, difference)
        today = [
            _setting(self._todays_parts(str(each.setup.group), each.setup), difference) for each in (earlier, later)
        ]
        # If today's design gives the same two values, they follow from the counterbalancing.
        return today != [difference.first, difference.second]

    def edits(self, earlier: Iterable[_TakenDesign], later: _TakenDesign) -> Iterator[Difference]:
        """Yield the differences between some people and a later one that only an edit explains."""
        for each in earlier:
            yield from (found for found in _differences(each.parts, later.parts) if self._is_edit(each, later, found))


class Version(NamedTuple):
    """The people who ran one version of the design."""

    people: list[str]
    differences: list[Difference]
    """How it differs from the version before, whose values are the `first`."""


def versions_of(setups: Sequence[Setup], design: Design, counting: Set[str]) -> list[Version]:
    """Divide people into versions of the design, in the order in which they began.

    Someone who fits several versions joins the one that was used last. A version is left out if none of its people is
    in `counting`, as when all were excluded.
    """
    examples: list[dict[str, _TakenDesign]] = []
    people: list[list[str]] = []
    by_last_use: list[int] = []
    history = _History(setups, design)
    for taken in history.everyone:
        signature = taken.signature
        for number in by_last_use:
            if signature in examples[number] or not any(history.edits(examples[number].values(), taken)):
                by_last_use.remove(number)
                break
        else:
            number = len(people)
            examples.append({})
            people.append([])
        by_last_use.insert(0, number)
        examples[number].setdefault(signature, taken)
        people[number].append(taken.setup.participant)
    versions = []
    earlier: list[_TakenDesign] = []
    for own, names in zip(examples, people, strict=True):
        if not counting.isdisjoint(names):
            differences = {each.name: each for new in own.values() for each in history.edits(earlier, new)}
            versions.append(Version(names, list(differences.values())))
            earlier = list(own.values())
    return versions


def changed_keys(setup: Setup, today: Design) -> tuple[str, ...]:
    """Return the keys in which study.toml now differs from what a person was run with."""
    if not (current := _todays_course(today, str(setup.group), setup, setup.reference_deg)):
        return (f"the group {setup.group}",)
    if current == setup.course:
        return ()
    old, new = _parts(setup.course), _parts(current)
    keys = [difference.name for difference in _differences(old, new)]
    keys += [name for name in (*_stages(old), *_stages(new)) if (name in old) != (name in new)]
    if current.outlier_threshold != setup.course.outlier_threshold:
        keys.append("outlier_threshold")
    return tuple(dict.fromkeys(keys))


def successors_of(setup: Setup, today: Design) -> list[str]:
    """Return today's groups that have a person's course, as their own group does if it was only renamed."""
    courses = {group.name: _todays_course(today, group.name, setup, setup.reference_deg) for group in today.groups}
    taken = _parts(setup.course)
    return [name for name, course in courses.items() if course and not any(_differences(taken, _parts(course)))]

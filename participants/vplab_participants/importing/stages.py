"""The stage of an imported session, and the order in which sessions were run."""

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from vplab_core.storage.files import natural_key
from vplab_course.forms.design import TRAINING
from vplab_course.forms.form import Form
from vplab_course.groups import Group

from vplab_participants.journals.entries import Place

_WORDS = {"pre": 0, "baseline": 0, "before": 0, "post": 2, "after": 2, "retention": 3, "followup": 3, "retest": 3}
"""By their rank in a course. Training has 1."""
STAGE_WORD = rf"({'|'.join(_WORDS)}|follow[ _-]up)(?:[ _-]?(?:test|training))?(?:[ _-]?([0-9]{{1,2}}))?"
_LAST_RANK = 4
_DATES = (
    (r"(?<!\d)(\d{4})[._/ -]?(\d\d)[._/ -]?(\d\d)(?!\d)", ["ymd"]),
    (r"(?<!\d)(\d{1,2})[._/ -](\d{1,2})[._/ -](\d{4})(?!\d)", ["dmy", "mdy"]),
    (r"(?<!\d)(\d\d)(\d\d)(\d{4})(?!\d)", ["dmy", "mdy"]),
    (r"(?<!\d)(\d{1,2})[./-](\d{1,2})[./-](\d\d)(?!\d)", ["dmy", "mdy", "ymd"]),
    (r"(?<!\d)(\d\d)_?(\d\d)_?(\d\d)(?!\d)", ["dmy", "mdy", "ymd"]),
)
_MONTHS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}


class ImportedStage(NamedTuple):
    """A stage that imported sessions can have."""

    name: str
    place: Place
    task: str
    """Of the rows that name none."""
    rank: int
    """Stages of a lower rank are run first."""


class Stages:
    """The stages of a design, with training and the usual words for tests before and after it."""

    def __init__(self, design: Form[Group]) -> None:
        courses = [example.course for example in design.examples]
        trained = {name for course in courses for name in course.trained}
        self._task = trained.pop() if len(trained) == 1 else TRAINING
        self.known = {TRAINING: ImportedStage(TRAINING, "training", self._task, rank=1)}
        stages = courses[0].stages
        for index, stage in enumerate(stages):
            tasks = {name for course in courses for name in course.stages[index].tasks}
            task = tasks.pop() if len(tasks) == 1 else self._task
            if stage.trains:
                found = ImportedStage(stage.name, "training", task, rank=1)
            elif any(earlier.trains for earlier in stages[:index]):
                found = ImportedStage(stage.name, "test", task, rank=_LAST_RANK + index)
            else:
                found = ImportedStage(stage.name, "pretest", task, rank=0)
            self.known[stage.name.casefold()] = found

    def by_word(self, label: str) -> ImportedStage | None:
        """Return the test that a label such as `pre` or `Post-test 2` stands for."""
        if not (match := re.fullmatch(STAGE_WORD, label.casefold())):
            return None
        word = re.sub(r"[ _-]", "", match[1])
        name = word + (match[2] or "")
        return self.known.get(name) or ImportedStage(
            name, "test" if _WORDS[word] else "pretest", self._task, _WORDS[word]
        )

    def by_name(self, label: str) -> ImportedStage | None:
        """Return the stage that a cell of a column of stages names."""
        name = label.casefold()
        return self.known.get(TRAINING if name == "train" else name) or self.by_word(name)

    def by_file(self, stem: str) -> ImportedStage:
        """Return the test that a file's name has exactly one word for, or else training."""
        found = {
            self.by_word(match[0]) for match in re.finditer(rf"(?<![a-z]){STAGE_WORD}(?![a-z0-9])", stem.casefold())
        }
        return (found.pop() if len(found) == 1 else None) or self.known[TRAINING]


def _with_numbered_months(label: str) -> str:
    """Spell `2022_Mar_07` and `7Mar2022` as 2022-03-07."""
    month = rf"[._ -]?({'|'.join(_MONTHS)})[a-z]*[._ -]?"
    label = re.sub(rf"(\d{{4}}){month}(\d\d)(?!\d)", lambda m: f"{m[1]}-{_MONTHS[m[2]]:02d}-{m[3]}", label.casefold())
    return re.sub(rf"(?<!\d)(\d\d?){month}(\d{{4}})", lambda m: f"{m[3]}-{_MONTHS[m[2]]:02d}-{int(m[1]):02d}", label)


def _date(parts: Sequence[str], layout: str) -> date:
    year, month, day = (int(parts[layout.index(letter)]) for letter in "ymd")
    if not 1900 < year < 2200 and year > 99:
        raise ValueError(year)
    return date(year if year > 99 else 2000 + year, month, day)


def _orders_by_date(labels: Sequence[str]) -> set[tuple[int, ...]]:
    """Return the order that each possible reading of the labels' dates gives."""
    for pattern, layouts in _DATES:
        matches, orders = [match for label in labels if (match := re.search(pattern, label))], set()
        for layout in layouts if len(matches) == len(labels) else ():
            with suppress(ValueError):
                keys = [(_date(match.groups(), layout), natural_key(match.string)) for match in matches]
                orders.add(tuple(sorted(range(len(labels)), key=keys.__getitem__)))
        if orders:
            return orders
    return set()


def order_of(labels: Sequence[str]) -> list[int] | None:
    """Return the indices of labels in the order of their dates or numbers, or None if those do not settle it."""
    labels = [_with_numbered_months(label) for label in labels]
    if len(labels) < 2:
        return list(range(len(labels)))
    if orders := _orders_by_date(labels):
        return list(orders.pop()) if len(orders) == 1 else None
    if len({re.sub(r"\d+", "0", label) for label in labels}) > 1:
        return None
    return sorted(range(len(labels)), key=lambda index: natural_key(labels[index]))

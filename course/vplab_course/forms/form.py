"""What the rest of vplab asks of a study's design, in whichever form it was written."""

import functools
from abc import abstractmethod
from typing import NamedTuple

from vplab_core.provenance import fingerprint

from vplab_course.forms.protocol import ShortProtocol
from vplab_course.groups import AnyGroup, Group, Groups, Row
from vplab_course.planted import Planted
from vplab_course.stages import Course

_EXAMPLE_REFERENCE_DEG = 20.0


class Plan(NamedTuple):
    """A person's course, and how it is stored."""

    course: Course
    short: ShortProtocol | None
    """The short form that it was expanded from. That is stored in its place, which keeps the files at format 1."""


class Example(NamedTuple):
    """The course of some person in a group."""

    group: str
    row: Row
    course: Course


class Form(Groups[AnyGroup]):
    """A design."""

    @property
    def rows(self) -> tuple[Row, ...]:
        """The rows of the counterbalancing, if there is any."""
        return ()

    @abstractmethod
    def plan(self, group: str, row: Row, reference_deg: float) -> Plan:
        """Return the course of a person, from what their enrolment gave them."""

    @functools.cached_property
    def examples(self) -> list[Example]:
        """A course for each group and each row of the counterbalancing."""
        return [
            Example(group.name, row, self.plan(group.name, row, _EXAMPLE_REFERENCE_DEG).course)
            for group in self.groups
            for row in self.rows or ({},)
        ]


def design_identity(design: Form[Group], planted: Planted, *, only_group: str | None = None) -> str:
    """Return a hash of all that a model meets in a design, or in one group: the courses, and the first thresholds.

    Settings at their defaults are left out, so that a new one changes no hash.
    """
    met = []
    for group, _, course in design.examples:
        if only_group not in (None, group):
            continue
        tasks = [
            (task.stimulus.kind, task.procedure.kind, f"{planted.first_threshold(course, task):.6g}")
            for task in course.tasks
        ]
        met.append([group, course.without_instructions().model_dump(mode="json", exclude_defaults=True), tasks])
    return fingerprint(met)

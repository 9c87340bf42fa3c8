"""The groups of a study, and what is drawn for a person who joins one."""

import random
from collections.abc import Iterable
from typing import Generic, Self, TypeVar

from pydantic import model_validator
from vplab_core.errors import choose
from vplab_core.settings import Name, Settings
from vplab_stimuli.own import Setting

Row = dict[str, Setting]
"""One row of the counterbalancing."""


def describe_row(row: Row) -> str:
    """Write a row as "here=135, there=315"."""
    return ", ".join(f"{name}={value}" for name, value in row.items())


class Group(Settings):
    """People or models that are treated alike."""

    name: Name
    """The group's name in commands and tables."""
    factors: dict[Name, Name] = {}
    """Its level of each factor of the ANOVA. With no factors, the groups are the levels of one."""
    control: bool = False
    """A control group is joined by name only, and stays out of the ANOVA, the RSA and default simulations."""


def check_distinct(what: str, names: list[str]) -> None:
    """Refuse names that a file system or a spreadsheet would take for the same."""
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"the {what} need names that differ in more than case: {', '.join(names)}")


AnyGroup = TypeVar("AnyGroup", bound=Group, covariant=True)


class Groups(Settings, Generic[AnyGroup]):
    """The part of a design that names its groups."""

    groups: tuple[AnyGroup, ...]

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        check_distinct("groups", [group.name for group in self.groups])
        main = self.main_groups
        if not main:
            raise ValueError("every group is a control; set control = false for at least one")
        for group in main:
            if group.factors.keys() != main[0].factors.keys():
                raise ValueError(f"groups '{main[0].name}' and '{group.name}' must name the same factors")
        return self

    @property
    def main_groups(self) -> list[AnyGroup]:
        """The groups that are not controls."""
        return [group for group in self.groups if not group.control]

    def chosen(self, names: Iterable[str]) -> list[AnyGroup]:
        """Return each named group once or, if none is named, those that are not controls."""
        return [self.group(name) for name in dict.fromkeys(names)] or self.main_groups

    def group(self, name: str) -> AnyGroup:
        """Return the group called `name`."""
        by_name = {group.name: group for group in self.groups}
        return by_name[choose("group", name, by_name)]


def draw_reference_deg(rng: random.Random) -> float:
    """Draw a person's reference orientation, at least 10° from the meridians and diagonals."""
    return round(45 * rng.randrange(4) + rng.uniform(10, 35), 1)

"""The groups of a study, and what is drawn for a person who joins one."""

import random

from vplab_core.settings import Name, Settings, Title
from vplab_stimuli.own import Setting

Row = dict[str, Setting]
"""Values by name, such as a group's own values or one row of the counterbalancing."""


def describe_row(row: Row) -> str:
    """Write a row as "here=135, there=315"."""
    return ", ".join(f"{name}={value}" for name, value in row.items())


class Group(Settings):
    """People or models that are treated alike."""

    name: Name
    """The group's name in commands and tables."""
    title: Title | None = None
    """The group's name in figures and sentences. You may change it at any time."""
    factors: dict[Name, Name] = {}
    """The group's level of each factor of the ANOVA. With no factors, the groups are the levels of a single factor."""
    values: Row = {}
    """Named values in which the groups differ, as { levels = [1, 2] }. In a task, "$levels" stands for that value."""
    control: bool = False
    """Mark a control group. People join it only if you name it, and it is left out of the ANOVA, the RSA and default
    simulations."""


def check_distinct(what: str, names: list[str]) -> None:
    """Refuse names that a file system or a spreadsheet would take for the same."""
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"the {what} need names that differ in more than case: {', '.join(names)}")


def draw_reference_deg(rng: random.Random) -> float:
    """Draw a person's reference orientation, at least 10° from the meridians and diagonals."""
    return round(45 * rng.randrange(4) + rng.uniform(10, 35), 1)

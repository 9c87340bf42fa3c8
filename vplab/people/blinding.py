"""Keeping each person's group from the operator, where study.toml has blind = true."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from vplab_core.errors import UserError

from vplab.workspace import Workspace


def hidden(space: Workspace, text: str, own_groups: Iterable[str | None] = ()) -> str:
    """In a blind study, hide each group's name in a message. Messages put such names in single quotes."""
    if not space.settings.blind:
        return text
    names = [*(group.name for group in space.settings.groups), *filter(None, own_groups)]
    return re.sub("|".join(f"'{re.escape(name)}'" for name in names), "(hidden)", text)


@contextmanager
def blinded(space: Workspace) -> Iterator[Workspace]:
    """Hide the groups' names in any `UserError` that is raised, including those that study.toml no longer has."""
    try:
        yield space
    except UserError as error:
        if not space.settings.blind:
            raise
        former = (name for person in space.register.people() for name in person.group_names)
        raise type(error)(hidden(space, str(error), former)) from None

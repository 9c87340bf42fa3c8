"""How an imported task was answered, which sets its chance level and its measure."""

from typing import NamedTuple

from vplab_participants.journals.records import Person


class Answering(NamedTuple):
    """The answers of one task."""

    choices: int = 2
    yes_no: bool = False
    """Whether the question is if a signal was there. Its trials at level 0 had none, and are scored."""


def answering(person: Person) -> dict[str, Answering]:
    """Return how each imported task was answered. One that is not named has two choices."""
    found = {}
    for header in person.imports:
        for task in {*header.choices, *header.yes_no}:
            found[task] = Answering(choices=header.choices.get(task, 2), yes_no=task in header.yes_no)
    return found

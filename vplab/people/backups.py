"""What follows every change of a person's record: the dataset's index, the backup, and after an erasure the report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vplab_core.errors import UserError, counted
from vplab_core.storage.files import failure_of
from vplab_participants.copies.backup import back_up, back_up_dataset, copy_file
from vplab_participants.journals.records import Person
from vplab_participants.register import Register

from vplab.reports import reporting
from vplab.workspace import Workspace


def _mirror(space: Workspace, people: Sequence[Person], destination: Path) -> list[str]:
    if not destination.parent.is_dir():  # or an unplugged drive's place would fill up on this disk
        return [f"{destination.parent} is not there. Connect it."]
    backup = Register(destination / "participants")
    if not destination.exists() and all(person.erased for person in people):
        return []
    faults = back_up(space.register, people, backup)
    for name in ("study.toml", "rig.toml"):
        faults += filter(None, [failure_of(partial(copy_file, space.folder / name, destination / name))])
    return faults + back_up_dataset(space.register, backup, space.settings.name)


def update_backup(space: Workspace, people: Sequence[Person]) -> list[str]:
    """Bring the backup of some people up to date, if one is set. Say how it went, and return what failed."""
    try:
        if not people or not (space.folder / "rig.toml").exists() or space.backup is None:
            return []
        faults = _mirror(space, people, space.backup)
    except (UserError, OSError) as error:
        faults = [str(error)]
    who = people[0].id if len(people) == 1 else counted(len(people), "person", "people")
    if faults:
        space.say_all([f"THE BACKUP OF {who} IS NOT UP TO DATE. Mend this, and run `vplab fetch STUDY ID`:", *faults])
    elif all(person.erased for person in people):
        space.say(f"Nothing of {who} is left in {space.backup}.")
    else:
        space.say(f"Backed up and verified {who} in {space.backup}.")
    return faults


def after_change(space: Workspace, labels: Sequence[str], *, left: Sequence[str] = ()) -> None:
    """Pass on a change to these people. A failure stops nothing, but an erasure that is not complete is refused.

    `left` is what an erasure could not delete in the study itself.
    """
    people = [space.register.read(label) for label in dict.fromkeys(labels)]
    erased = [person for person in people if person.erased]
    warnings = space.register.write_index(space.settings.name)
    space.say_all(warnings)
    update_backup(space, [person for person in people if not person.erased])
    if not erased:
        return
    left = [*left, *warnings, *update_backup(space, erased)]
    if (space.folder / "report" / "index.html").exists():
        try:
            reporting.report(space, whole=True)
        except UserError as error:
            left.append(f"The report still shows them. {error}")
    if left:
        again = f"Mend that, and run `vplab withdraw STUDY {erased[0].id} --erase`."
        raise UserError("\n".join(["THE ERASURE IS NOT FINISHED. This is left:", *left[:20], again]))

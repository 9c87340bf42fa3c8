"""What follows each change to a person's record: updating the index and the backup, and finishing any erasure."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vplab_core.errors import UserError, counted
from vplab_core.storage.files import failures_of
from vplab_core.system.own_code import portable_path
from vplab_participants import erasure
from vplab_participants.copies.backup import back_up, back_up_dataset, copy_file, erasures_due
from vplab_participants.erasure import Erasure
from vplab_participants.journals import erased
from vplab_participants.journals.entries import Began
from vplab_participants.journals.records import Person
from vplab_participants.register import Register

from vplab.people import status_cache
from vplab.people.blinding import hidden
from vplab.reports import reporting
from vplab.workspace import SETTINGS_FILES, Workspace


def _stimulus_files(folder: Path, people: Sequence[Person]) -> list[str]:
    """Name the pictures, fonts and modules in the study's folder that these people's stimuli were drawn from."""
    sessions = (session for person in people for session in person.readable_sessions)
    names: set[str] = set()
    for sitting in (sitting for session in sessions for sitting in session.events(Began)):
        names.update(portable_path(name).as_posix() for name in sitting.files)
        names.update(f"{kind.partition(':')[0].replace('.', '/')}.py" for kind in sitting.own_code)
    inside = (name for name in sorted(names) if not Path(name).anchor and ".." not in Path(name).parts)
    return [name for name in inside if (folder / name).is_file()]


def _mirror(space: Workspace, people: Sequence[Person], destination: Path) -> list[str]:
    """Copy these people and the study's own files to the backup, and return a message for each failure."""
    if not destination.parent.is_dir():  # otherwise the backup of an unplugged drive would land on this disk
        return [f"{destination.parent} is not there. Connect it."]
    backup = Register(destination / "participants")
    if not destination.exists() and people and all(person.erased for person in people):
        return []
    people = list({person.origin: person for person in [*erasures_due(space.register, backup), *people]}.values())
    faults = back_up(space.register, people, backup)
    if any(person.erased for person in people):
        faults += reporting.remove(destination) + status_cache.remove(destination)
    names = [*SETTINGS_FILES, *_stimulus_files(space.folder, people)]
    faults += failures_of(partial(copy_file, space.folder / name, destination / name) for name in names)
    return faults + back_up_dataset(space.register, backup, space.settings.name)


def update_backup(space: Workspace, people: Sequence[Person], *, always: bool = False) -> list[str]:
    """Bring the backup of some people up to date, if one is set. Say how it went, and return what failed.

    With `always`, the dataset's own files are backed up even if there are no people.
    """
    try:
        if not (people or always) or not (space.folder / "rig.toml").exists() or space.backup is None:
            return []
        faults = _mirror(space, people, space.backup)
    except (UserError, OSError) as error:
        faults = [str(error)]
    who = people[0].id if len(people) == 1 else counted(len(people), "person", "people")
    faults = [hidden(space, fault, (name for each in people for name in each.group_names)) for fault in faults]
    if faults:
        of_whom = f" of {who}" if people else ""
        space.say_all(
            [f"Warning: the backup{of_whom} is not up to date. Mend this, and run `vplab fetch STUDY ID`:", *faults]
        )
    elif not people:
        return []
    elif all(person.erased for person in people):
        space.say(f"Nothing of {who} is left in {space.backup}.")
    else:
        space.say(f"Backed up and verified {who} in {space.backup}.")
    return faults


def _delete_data(space: Workspace, labels: Sequence[str]) -> list[Erasure]:
    """Finish the erasure of these people in the study, and any that an older vplab has left half done."""
    register = space.register
    half_done = [person.id for person in register.people() if person.erased and erased.may_name(person)]
    done = []
    for label in dict.fromkeys([*labels, *half_done]):
        if label not in register.ids():  # it was a second folder of someone who was erased earlier in this loop
            continue
        with register.locking(label):
            person, left = erasure.delete_data(register, register.read(label))
        done.append(Erasure(person, left or erasure.delete_namesakes(register, person)))
        if person.id != label:
            space.say(f"The ID {label} may name them, so their withdrawal is on record as {person.id}.")
    return done


def _renew_report(space: Workspace) -> list[str]:
    """Delete the report, and write it again if there was one. Return what could not be deleted."""
    had_one = (space.folder / "report" / "index.html").exists()
    left = reporting.remove(space.folder)
    if had_one:
        try:
            reporting.report(space, summary=(lambda tables: []) if space.settings.blind else None)
        except UserError as error:
            space.say(f"The old report is deleted, and no new one is written. {error}")
    return left


def after_change(space: Workspace, labels: Sequence[str]) -> None:
    """Update the index and the backup after a change to these people, and finish the erasure of any who are erased.

    A failure is only a warning, unless it leaves an erasure incomplete. That raises an error.
    """
    people = [space.register.read(label) for label in dict.fromkeys(labels)]
    to_erase = [person.id for person in people if person.erased]
    erasures = _delete_data(space, to_erase) if to_erase else []
    warnings = space.register.write_index(space.settings.name)
    space.say_all(warnings)
    update_backup(space, [person for person in people if not person.erased])
    if not erasures:
        return
    left = [failure for each in erasures for failure in each.left]
    left += [*warnings, *update_backup(space, [each.person for each in erasures]), *_renew_report(space)]
    left += status_cache.remove(space.folder)
    if left:
        again = f"Mend that, and run `vplab withdraw STUDY {erasures[0].person.id} --erase`."
        raise UserError("\n".join(["The erasure is not finished. This is left:", *left[:20], again]))

"""The command `vplab merge`, which joins another copy of a study into this one."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from vplab_core.errors import UserError, counted
from vplab_core.storage import staging
from vplab_core.storage.files import portable
from vplab_participants import absent, bids, runs
from vplab_participants.copies.merging import Arrival, MergeOptions, plan_people
from vplab_participants.journals.records import LOG, data_files
from vplab_participants.register import Register

from vplab.people import backups
from vplab.workspace import RUN_FOLDERS, Workspace


def _missing_runs(space: Workspace, other: Path) -> list[Path]:
    """Return the runs that the other copy has and this study lacks, as paths relative to a study's folder."""
    missing = []
    for name in RUN_FOLDERS:
        held, offered = runs.read_runs(space.folder / name), runs.read_runs(other / name)
        space.say_all(f"Passed over: {why}" for why in offered.set_aside.values())
        known = {result.identity: result for result in held.results.values()}
        for folder, result in offered.results.items():
            place, earlier = folder.relative_to(other), known.get(result.identity)
            if earlier is None and space.folder / portable(place) not in held.results:
                missing.append(place)
            elif earlier is None or (earlier.settings, earlier.seed) != (result.settings, result.seed):
                raise UserError(f"Nothing was merged. {folder} has other settings than that run here. Move one away.")
    return missing


def _describe(arrival: Arrival) -> str:
    """Say what the merge changes for one person, as a phrase that follows their ID."""
    changes = arrival.changes
    if arrival.source.erased or changes.erase:
        return "is erased"
    parts = ["is new"] if arrival.is_new else []
    if arrival.label != arrival.source.id:
        parts.append(f"is called {arrival.source.id} in the other copy")
    counts = {
        "session": len(changes.journals),
        "other file": len(changes.copies) - len(changes.journals),
        "log line": changes.new_entries,
    }
    if gains := [counted(count, noun) for noun, count in counts.items() if count]:
        parts.append(f"gains {', '.join(gains)}")
    return ", ".join(parts) or "has their log restored"


def _stage(staged: staging.StagedChanges, register: Register, arrival: Arrival) -> None:
    """Add the copies, writes and removals for one person to the changes that are applied together."""
    folder, changes = register.folder(arrival.label), arrival.changes
    for name, source in changes.copies.items():
        staged.copy(source, folder / name)
    if changes.log:
        staged.write(folder / LOG, changes.log)
    removals = data_files(folder) if changes.erase else [folder / name for name in changes.removals]
    for path in removals:
        staged.remove(path)
    for session in changes.replaced:
        for table in bids.tables_of(folder / session):
            staged.remove(table)


def merge(space: Workspace, other: Path, options: MergeOptions) -> pd.DataFrame:
    """Plan the merge, print the plan, and then write all of it or nothing. The other copy is only read."""
    if not (other / "study.toml").exists():
        raise UserError(f"{other} has no study.toml. Name the other copy's own folder; a backup's is vplab-study-….")
    if other.samefile(space.folder):
        raise UserError(f"{other} is this study itself. Name another copy.")
    if (other / "study.toml").read_bytes() != (space.folder / "study.toml").read_bytes():
        space.say("The two study.toml differ. This one stays, and people keep the design that they were run with.")
    register, theirs = space.register, Register.of_study(other)
    arrivals, new_runs = plan_people(register, theirs, options), _missing_runs(space, other)
    rows = [(arrival.label, _describe(arrival)) for arrival in arrivals]
    rows += [(path.as_posix(), "is a new run") for path in new_runs]
    screened = absent.lacking(theirs.root, in_copy=register.root)
    rows += [(counted(len(screened), "person", "people"), "will be counted as screened out")] if screened else []
    space.say_all(f"{name} {change}." for name, change in rows)
    if options.dry_run or not rows:
        space.say("Nothing was written." if rows else "This study already holds all that the other does.")
        return pd.DataFrame(rows, columns=["what", "change"])
    with ExitStack() as locks:
        locks.enter_context(register.adding(restoring=True))
        for arrival in (arrival for arrival in arrivals if not arrival.is_new):
            locks.enter_context(register.locking(arrival.label))
        if [again.changes for again in plan_people(register, theirs, options)] != [each.changes for each in arrivals]:
            raise UserError("One of the copies is being changed, so nothing was merged. Run the same command again.")
        with staging.changing(space.folder) as changes:
            for arrival in arrivals:
                _stage(changes, register, arrival)
            for path, place in screened.items():
                changes.copy(path, place)
            for path in (path for run in new_runs for path in runs.files_of(other / run)):
                changes.copy(path, space.folder / portable(path.relative_to(other)))
        people = [register.read(arrival.label) for arrival in arrivals]
        for person in people:
            space.say_all(bids.derive_again(person))
    space.say(f"Merged {counted(len(arrivals), 'person', 'people')} and {counted(len(new_runs), 'run')}.")
    backups.after_change(space, [person.id for person in people])
    return pd.DataFrame(rows, columns=["what", "change"])

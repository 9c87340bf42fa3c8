"""The commands for the booth: running sessions, simulating a cohort, fetching EDFs and calibrating the screen."""

import math
from dataclasses import replace
from pathlib import Path

import pandas as pd
from rich.live import Live
from rich.text import Text
from vplab_core.errors import UserError, listed
from vplab_core.storage.files import write_atomic
from vplab_core.system import workers
from vplab_core.system.terminal import someone_can_type
from vplab_course.planted import PLANTED
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course
from vplab_course.task import distinct, own_stimuli
from vplab_experiment.booth import service
from vplab_experiment.booth.cohort import Cohort, recruit
from vplab_experiment.booth.operator import Operator, summary
from vplab_experiment.booth.options import RunOptions
from vplab_experiment.booth.photometer import measure_luminance
from vplab_experiment.booth.preparing import follows_at_once
from vplab_experiment.booth.run import Runner
from vplab_experiment.devices import edfs
from vplab_experiment.instructions import Instructions
from vplab_experiment.screen import luminance
from vplab_experiment.screen.trying import check_pictures
from vplab_participants import bids, rewording
from vplab_participants.columns import columns_of
from vplab_participants.journals import soundness
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import choose_course, next_session
from vplab_participants.scoring import track_thresholds
from vplab_stimuli.units import unit_of

from vplab.people.backups import after_change, update_backup
from vplab.people.blinding import hidden
from vplab.workspace import Workspace


def _course(space: Workspace, person: Person, stage: str | None = None) -> Course:
    """Return a person's course, and tell the operator if study.toml has changed since they began it."""
    course, outdated = choose_course(soundness.check(person), space.settings, stage)
    if outdated:
        space.say(f"study.toml has changed since {person.id} began. They keep the settings of their first session.")
        if all(group.name != person.group for group in space.settings.groups):
            group = hidden(space, f"'{person.group}'", person.group_names)
            space.say(
                f"It has no group {group}, so their tasks' instructions stay too. "
                f"If the group was renamed, run `vplab amend STUDY {person.id} --group NAME`."
            )
        elif names := rewording.held_back(person, course, space.settings):
            tasks = "some tasks" if space.settings.blind else listed(names)
            space.say(f"They also keep their instructions for {tasks}: today's may not fit what they see.")
    return course


def _say_thresholds(space: Workspace, session: StoredSession, course: Course) -> None:
    units = {task.name: unit_of(task.level_field) for task in course.tasks}
    for (task, condition), tracks in track_thresholds(session).items():
        level = pooled(found.level for found in tracks)
        result = "no threshold" if math.isnan(level) else f"threshold {level:.3g}{units[task]}"
        if reasons := dict.fromkeys(found.note for found in tracks if found.note):
            result += f" (a track has none: {', '.join(reasons)})"
        label = f"{task}, {condition}" if condition else task
        space.say(f"{label}: {result}.")


def sum_up(space: Workspace, person: Person, session: StoredSession, course: Course) -> None:
    """Tell the operator how a sitting went, and what follows."""
    space.say(summary(session))
    if session.finished:
        if not space.settings.blind:  # a task or its levels may be one group's alone
            _say_thresholds(space, session, course)
        upcoming = next_session(person, None)
        space.say(f"Session {session.number} is finished. Next: {upcoming.stage or 'nothing'} ({upcoming.why}).")
    else:
        space.say(f"Session {session.number} is unfinished. Every attempt is saved, and the same command goes on.")
    if left := edfs.pending(session):
        space.say(f"{len(left)} EDFs are still on the tracker. Run `vplab fetch STUDY {person.id}`.")


def texts_of(space: Workspace, person: Person) -> Instructions:
    """Return the texts of [instructions], with a person's values in place of each $name.

    If a name has no value for someone who has already begun, they keep the text that they last saw.
    """
    names = rewording.names_of(person, space.settings)
    if person.course is None:
        return space.settings.instructions.with_values(names)
    texts, kept = space.settings.instructions.with_known_values(names, rewording.last_texts(person))
    for key in kept:
        space.say(f"instructions.{key} has a $name with no value for {person.id}, so they keep their last text.")
    return texts


def _run_one(space: Workspace, person: Person, course: Course, options: RunOptions) -> StoredSession:
    with Live(console=space.output.console, auto_refresh=False, transient=True) as panel:
        operator = Operator(space.say, blind=space.settings.blind)
        if space.output.console.is_terminal:
            operator = replace(operator, progress=lambda text: panel.update(Text(text), refresh=True))
        values = rewording.group_values(person, space.settings)
        runner = Runner(space.folder, space.rig, texts_of(space, person), values, space.settings.observer, operator)
        try:
            session = runner.run(person, course, options)
        finally:
            panel.stop()
            space.say("")
            if operator.stop.is_set():
                space.say("Stopped. Every attempt is saved, and the same command goes on.")
            space.write_index()
            if person.sessions:
                update_backup(space, [person])
    sum_up(space, person, session, course)
    return session


def run_session(space: Workspace, label: str, options: RunOptions) -> pd.DataFrame:
    """Run a person's next session and those that are chained to it, and return their attempts."""
    with space.register.holding(label) as person:
        course = _course(space, person, options.stage)
        if options.source == "booth" and person.course is None and person.exit is None:
            space.settings.enrolment.check_admits(person.id, person.details)
        with space.importing(course.tasks):
            done = [_run_one(space, person, course, options)]
            while done[-1].finished and options.stage is None and follows_at_once(person, course):
                done.append(_run_one(space, person, course, options))
    rows = [row for session in done for row in bids.trial_rows(session)]
    return pd.DataFrame(rows, columns=columns_of(done[0].header))


def fetch(space: Workspace, label: str) -> None:
    """Fetch a person's missing EDFs, and update their backup."""
    with space.register.holding(label) as person:
        count, warnings = service.fetch_files(person, space.rig)
        space.say(f"Fetched {count} EDFs." if count or warnings else "No EDF is left on the tracker.")
        update_backup(space, [person])
    if warnings:
        raise UserError("\n".join(warnings))


def run_cohort(space: Workspace, *, per_group: int, seed: int) -> None:
    """Bring each group to `per_group` simulated people who have completed. Those excluded are replaced."""
    space.check_layout()
    with space.importing([]):  # a cohort runs none of a lab's code
        check_pictures([task for task in distinct(space.needs.tasks) if not own_stimuli([task])], space.rig)
    cohort = Cohort(space.register, space.settings.observer, space.rig.screen.refresh_hz)
    labels = []
    with workers.helpers(workers.cores() - 1) as helpers, space.output.progress("Simulating people") as show:
        helpers.load(Cohort.__module__)
        for people in recruit(space.register, space.settings, per_group, seed):
            due = [(person.id, _course(space, person)) for person in people]
            for warnings in helpers.map(cohort.complete, due, show=show):
                space.say_all(warnings)
            labels += [person.id for person in people]
    if labels and any(space.register.read(person.id).exit for person in people):  # the last round has left a gap
        space.say("Stopped replacing people, because too few reach the criterion. See [observer] and the criterion.")
    space.output.detail(PLANTED)
    after_change(space, labels)


def calibrate(space: Workspace, file: Path | None, decimal: str | None) -> pd.DataFrame:
    """Store photometer readings in rig.toml, and return the pixel value that gives each luminance."""
    needs = space.needs
    gamma_table = None
    if file is None:
        if not someone_can_type():
            raise UserError("Typing readings needs a terminal. Or give a table of them with --readings FILE.")
        typed, gamma_table = measure_luminance(space.rig, needs)
        file = space.folder / f"photometer-{pd.Timestamp.now():%Y%m%d-%H%M%S}.tsv"  # kept, so that a typo can be mended
        table = pd.DataFrame({channel: dict(readings) for channel, readings in typed.items()})
        write_atomic(file, table.to_csv(sep="\t", index_label="level"))
    measured = space.rig.luminance.changed(str(file), **luminance.read_readings(file, decimal, needs.channels))
    luminance.save_readings(space.folder / "rig.toml", measured, gamma_table=gamma_table)
    palette = luminance.Palette(measured)
    space.say_all([f"The readings are stored in {space.folder / 'rig.toml'}.", *palette.faults(needs)])
    return pd.DataFrame(palette.needed_luminances(needs))

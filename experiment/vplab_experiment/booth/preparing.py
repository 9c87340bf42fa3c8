"""What comes before any sitting, in the booth or online: checking the person and the stimuli, and choosing texts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vplab_core.errors import UserError, listed
from vplab_course.groups import Row
from vplab_course.stages import Course, Stage
from vplab_participants.calendar import begins
from vplab_participants.earlier import own_tasks
from vplab_participants.journals.entries import REAL, Began, Eye, Source, pooled_with
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import next_session

from vplab_experiment.booth.announcer import SessionTexts
from vplab_experiment.instructions import Instructions
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.layout import check_layout
from vplab_experiment.screen.trying import check_own_code, check_pictures
from vplab_experiment.wording import task_instructions


def follows_at_once(person: Person, course: Course) -> bool:
    """Tell whether a person's next session follows their last without a wait, because its stage has `same_day`."""
    name = next_session(person, course).stage
    return name is not None and course.stage(name).same_day and begins(person, course.stage(name))


def _may_be_followed(person: Person, course: Course, stage: Stage) -> bool:
    """Tell whether another session may follow at once upon the one that is about to be run."""
    done = sum(session.stage == stage.name and session.finished for session in person.kept_sessions)
    fewest = stage.criterion.min_sessions if stage.criterion else stage.most_sessions
    later = course.taken[course.taken.index(stage) + 1 :]
    return done + 1 >= fewest and bool(later) and later[0].same_day


def check_may_take_part(person: Person, source: Source, *, consents_later: bool = False) -> None:
    """Refuse a person who has left, whose data come from another kind of source, or who lacks a required record.

    Real people need their eligibility and consent on record. With `consents_later`, the page will ask for consent.
    """
    who = f"'{person.id}'"
    if person.exit:
        raise UserError(f"{who} is {person.exit.event} ({person.exit.reason}), and has no more sessions.")
    if person.source and pooled_with(person.source) != pooled_with(source):
        remedy = "Enroll another ID for it"
        if person.source == "rehearsal":
            remedy += f", or set each rehearsal aside with `vplab exclude STUDY {person.id} --session N --reason TEXT`"
        raise UserError(f"{who} has {person.source} data, which is never mixed with {source} data. {remedy}.")
    unmet = person.details.unmet
    if consents_later and person.details.consent is None:
        unmet.remove("consent")
    if source in REAL and unmet:
        raise UserError(
            f"{who} has no record of: {', '.join(unmet)}. Run `vplab amend STUDY {person.id} --eligible --consent`."
        )


class Hashes(NamedTuple):
    """The hashes of the lab's own code and of the files from which stimuli are drawn, named as in the journal."""

    own_code: dict[str, str]
    files: dict[str, str]


def try_drawing(person: Person, course: Course, stage: Stage, rig: RigSettings, *, later_too: bool) -> Hashes:
    """Check that this rig can show a person's stimuli for a stage, or with `later_too` for their whole course."""
    today = own_tasks(person, course, stage)
    others = course.tasks if later_too else ()
    check_layout([*others, *today], rig.screen, begun=person.course is not None)
    return Hashes(
        own_code=check_own_code(course.tasks, rig.screen),
        files=check_pictures(today if person.course else [*others, *today], rig),
    )


def warning_of_changed_files(person: Person, files: Mapping[str, str]) -> str | None:
    """Name the pictures and fonts that differ from those that a person last saw, if any do."""
    sittings = (sitting for session in person.kept_sessions for sitting in session.events(Began))
    before = {name: sha for sitting in sittings for name, sha in sitting.files.items()}
    changed = [name for name, sha in files.items() if before.get(name, sha) != sha]
    return f"Warning: these files have changed since {person.id} last saw them: {listed(changed)}." if changed else None


def texts_for(person: Person, course: Course, stage: Stage, texts: Instructions) -> SessionTexts:
    """Return the texts of the session that is about to be run. It has no goodbye if another may follow at once."""
    tasks = course.tasks_of(stage)
    texts = texts.with_keys(tasks)
    if _may_be_followed(person, course, stage):
        texts = texts.model_copy(update={"goodbye": ""})
    return SessionTexts(
        general=texts,
        by_task=task_instructions(stage, tasks),
        custom={task.label: task.instructions for task in course.tasks},
    )


def judged_eye(person: Person) -> Eye:
    """Return the eye whose gaze counts, which is both unless the person's details name one."""
    return person.details.eye or "both"


def record_of_materials(texts: SessionTexts, hashes: Hashes, group_values: Row) -> dict[str, Any]:
    """Return the fields of `Began` that say which texts a sitting shows, and what its stimuli are drawn from."""
    return {
        "instructions": texts.general.plain(),
        "task_instructions": texts.by_task,
        "group_values": group_values,
        **hashes._asdict(),
    }


def session_line(person: Person, session: StoredSession) -> str:
    """Return the line that tells the researcher which session begins."""
    return f"{person.id}, session {session.number}: {session.stage}{', resumed' if session.entries else ''}."

"""Deciding which session a person has next, and planning its schedule."""

import functools
import math
import random
from typing import NamedTuple

from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed, timestamp, versions
from vplab_course.criterion import TrainingScore, decide
from vplab_course.design import Design
from vplab_course.groups import describe_row
from vplab_course.procedures.procedure import Adaptive, Procedure, pooled
from vplab_course.schedule import Schedule, plan_trials
from vplab_course.stages import Course, Progress, Stage
from vplab_course.task import Task

from vplab_participants.earlier import own_tasks, own_thresholds
from vplab_participants.journals.entries import Source
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.log import Decided
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.journals.soundness import expected_sessions
from vplab_participants.rewording import reworded
from vplab_participants.scoring import score_sessions, track_thresholds

_FIRST_SESSION = "first session"


def _decision(person: Person, course: Course, stage: Stage) -> Decided | None:
    """Return what the learning criterion decides from a stage's sessions so far, or None if it does not apply.

    A decision that is in the log stands, and is never computed again.
    """
    numbers = [session.number for session in person.kept_sessions if session.stage == stage.name and session.finished]
    if not (numbers and stage.trains and course.by_accuracy(stage)):
        return None
    for entry in person.events(Decided):
        if entry.sessions == numbers:
            return entry
    scores, _ = score_sessions(person, course.outlier_threshold)
    tallies = []
    for score in scores:
        if score.session.number in numbers:
            in_last_block = score.block == score.block.max()
            tallies.append(TrainingScore(score.tally(), score.tally(in_last_block)))
    decision = decide(tallies, stage.criterion, stage.most_sessions, course.chance(stage))
    return Decided(sessions=numbers, tallies=tallies, **decision._asdict())


def log_decisions(person: Person) -> None:
    """Log each decision that is not logged yet. The caller holds the person's lock."""
    if (course := person.course) is None:
        return
    for stage in course.taken:
        decision = _decision(person, course, stage)
        if decision and decision not in person.events(Decided):
            person.add(decision)


class NextSession(NamedTuple):
    """The stage of the next session, or None if there is none, and why."""

    stage: str | None
    why: str
    exclude: bool = False
    """Whether exclusion is advised."""


def next_session(person: Person, unbegun: Course | None) -> NextSession:
    """Say what a person does next. One who has had no session yet would take the course `unbegun`."""
    if person.exit:
        return NextSession(None, f"{person.exit.event}: {person.exit.reason}")
    if person.source == "imported":
        return NextSession(None, "imported")
    if unfinished := person.unfinished:
        return NextSession(unfinished.stage, f"session {unfinished.number} is unfinished")
    if (course := person.course) is None:
        return NextSession(unbegun.taken[0].name if unbegun else None, _FIRST_SESSION)
    finished = ((session.number, session.stage) for session in person.kept_sessions if session.finished)
    progress = Progress.of(course.taken, finished)
    why = _FIRST_SESSION
    for stage in progress.stages:
        done = len(progress.counted[stage.name])
        if not progress.left_behind(stage):
            if not done:
                return NextSession(stage.name, why)
            if following := _next_in_stage(stage, done, _decision(person, course, stage)):
                return following
        if stage.trains or why == _FIRST_SESSION:
            why = f"{stage.name} is over"
    return NextSession(None, "complete")


def _next_in_stage(stage: Stage, done: int, decision: Decided | None) -> NextSession | None:
    """Return what comes next in a stage that has begun, or None if the stage is over."""
    if decision is None:
        return NextSession(stage.name, f"day {done + 1}") if done < stage.most_sessions else None
    li = "" if decision.li is None else f", LI {decision.li:.3f}"
    if decision.then == "exclude":
        return NextSession(
            None, f"exclusion advised: no learning in {len(decision.sessions)} sessions{li}", exclude=True
        )
    if decision.then == "transfer":
        return None
    flag = f"; {decision.flag}, so go over the instructions" if decision.flag else ""
    return NextSession(stage.name, f"day {len(decision.sessions) + 1}{li}{flag}")


def choose_course(person: Person, design: Design, stage: str | None = None) -> tuple[Course, bool]:
    """Return a person's course, and whether the design has changed since they began it.

    A person keeps the course that they began, and only its instructions follow later edits. If `stage` names a stage
    that the design has gained since, it is added to their course.
    """
    if person.source == "imported":
        raise UserError(f"'{person.id}' was imported, and cannot be run. Enroll another ID.")
    if person.erased:
        raise UserError(f"'{person.id}' is withdrawn, and has no more sessions.")
    stored = person.course
    row = person.counterbalance
    _, reference_deg = person.seed_and_reference
    try:
        current = design.course(str(person.group), row, reference_deg)
    except UserError as error:
        if stored:
            return reworded(person, stored, design), True
        raise UserError(
            f"study.toml no longer fits '{person.id}', who was enrolled in group '{person.group}' with "
            f"{describe_row(row) or 'no counterbalancing'}: {error} If the group was renamed, "
            f"run `vplab amend STUDY {person.id} --group NAME`. Otherwise undo that change."
        ) from None
    if stored is None or current.without_instructions() == stored.without_instructions():
        return current, False
    stored = reworded(person, stored, design)
    gained = {each.name for each in current.taken} - {each.name for each in stored.stages}
    if stage is not None and stage in gained:
        return _with_stage(stored, current, stage), True
    return stored, True


def _with_stage(stored: Course, current: Course, name: str) -> Course:
    """Add a stage of the current course to the stored one, with any tasks that the stored course lacks.

    It goes after the last of the stages that precede it in the current course.
    """
    stage = current.stage(name)
    names = [each.name for each in current.stages]
    preceding = names[: names.index(name)]
    position = max((index + 1 for index, each in enumerate(stored.stages) if each.name in preceding), default=0)
    stages = (*stored.stages[:position], stage, *stored.stages[position:])
    known = {task.name for task in stored.tasks}
    added = [task for task in current.tasks_of(stage) if task.name not in known]
    return stored.model_copy(update={"stages": stages, "tasks": (*stored.tasks, *added)})


def _last_threshold(person: Person, task: Task) -> float:
    """Return a task's threshold in the latest session that gave one, or NaN."""
    for session in reversed(person.kept_sessions):
        level = pooled(found.level for found in track_thresholds(session).get((task.name, task.condition), []))
        if not math.isnan(level):
            return level
    return math.nan


def _procedure(person: Person, task: Task, refresh_hz: float) -> Procedure:
    """Return a task's procedure for the next session. An adaptive one may start from the person's last threshold."""
    if not isinstance(task.procedure, Adaptive):
        return task.procedure
    previous = functools.partial(_last_threshold, person, task)
    return task.procedure.for_session(previous, shown=functools.partial(task.shown, refresh_hz=refresh_hz))


def create_session(person: Person, course: Course, stage: Stage, source: Source, refresh_hz: float) -> StoredSession:
    """Save the schedule of a person's next session. The caller holds their lock."""
    used_numbers = expected_sessions(person) | {number for number in person.exclusions if number}
    number = max(used_numbers, default=0) + 1
    own_seed, reference_deg = person.seed_and_reference
    seed = derive_seed(own_seed, number)
    tasks = own_tasks(person, course, stage)
    procedures = [_procedure(person, task, refresh_hz) for task in tasks]
    planned_trials = plan_trials(stage, tasks, random.Random(seed))
    header = RunHeader(
        source=source,
        at=timestamp(),
        versions=versions(),
        reference_deg=reference_deg,
        course=course,
        schedule=Schedule(stage=stage, tasks=tasks, procedures=procedures, seed=seed, trials=planned_trials),
        enrolment=person.origin,
        group=person.group,
        thresholds=own_thresholds(person, course, stage),
    )
    session = StoredSession.numbered(person.folder, number)
    session.create(header)
    person.sessions.append(session)
    return session

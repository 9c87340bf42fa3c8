"""Which session comes next, and its schedule."""

import functools
import math
import random
from typing import NamedTuple

from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed, timestamp, versions
from vplab_course.criterion import Trained, decide
from vplab_course.forms.form import Form, Plan
from vplab_course.forms.protocol import expand
from vplab_course.groups import Group, describe_row
from vplab_course.procedures.procedure import Adaptive, Procedure, pooled
from vplab_course.schedule import Schedule, make_slots
from vplab_course.stages import Course, Progress, Stage
from vplab_course.task import Task

from vplab_participants.journals.entries import Decided, RunHeader, Source
from vplab_participants.journals.records import Person, Session
from vplab_participants.scoring import score_sessions, track_thresholds


def _decision(person: Person, course: Course, stage: Stage) -> Decided | None:
    """Return the decision on a stage's training so far. One that is in the log stands, and is never computed again."""
    numbers = [session.number for session in person.kept_sessions if session.stage == stage.name and session.finished]
    if not (numbers and stage.trains and course.by_accuracy(stage)):
        return None
    for entry in person.events(Decided):
        if entry.sessions == numbers:
            return entry
    scores = [s for s in score_sessions(person, course.outlier_threshold)[0] if s.session.number in numbers]
    trained = [Trained(score.tally(), score.tally(score.block == score.block.max())) for score in scores]
    return Decided(sessions=numbers, tallies=trained, **decide(trained, stage.criterion, stage.most_sessions)._asdict())


def log_decisions(person: Person) -> None:
    """Log each decision that is not logged yet. The caller holds the person's lock."""
    if (plan := person.plan) is None:
        return
    for stage in plan.course.taken:
        decision = _decision(person, plan.course, stage)
        if decision and decision not in person.events(Decided):
            person.add(decision)


class Next(NamedTuple):
    """The stage of the next session, or None if there is none, and why."""

    stage: str | None
    why: str
    exclude: bool = False
    """Whether exclusion is advised."""


def next_session(person: Person, unbegun: Course | None) -> Next:
    """Say what a person does next. One who has had no session yet would take the course `unbegun`."""
    if person.exit:
        return Next(None, f"{person.exit.event}: {person.exit.reason}")
    if person.source == "imported":
        return Next(None, "imported")
    if unfinished := person.unfinished:
        return Next(unfinished.stage, f"session {unfinished.number} is unfinished")
    if (plan := person.plan) is None:
        return Next(unbegun.taken[0].name if unbegun else None, "first session")
    finished = ((session.number, session.stage) for session in person.kept_sessions if session.finished)
    progress, why = Progress.of(plan.course.taken, finished), "first session"
    for stage in progress.stages:
        done = len(progress.counted[stage.name])
        if not progress.left_behind(stage):
            if not done:
                return Next(stage.name, why)
            if going_on := _going_on(stage, done, _decision(person, plan.course, stage)):
                return going_on
        if stage.trains or why == "first session":
            why = f"{stage.name} is over"
    return Next(None, "complete")


def _going_on(stage: Stage, done: int, decision: Decided | None) -> Next | None:
    """Return what follows in a stage that has begun, or None if it is over."""
    if decision is None:
        return Next(stage.name, f"day {done + 1}") if done < stage.most_sessions else None
    li = "" if decision.li is None else f", LI {decision.li:.3f}"
    if decision.then == "exclude":
        return Next(None, f"exclusion advised: no learning in {len(decision.sessions)} sessions{li}", exclude=True)
    if decision.then == "transfer":
        return None
    flag = f"; {decision.flag}, so go over the instructions" if decision.flag else ""
    return Next(stage.name, f"day {len(decision.sessions) + 1}{li}{flag}")


def choose_plan(person: Person, design: Form[Group], stage: str | None = None) -> tuple[Plan, bool]:
    """Return a person's course, and whether the design has changed since they began it. Only its words follow that.

    A `stage` that the design has gained since is added to their course.
    """
    if person.source == "imported":
        raise UserError(f"'{person.id}' was imported, and cannot be run. Enroll another ID.")
    if person.erased:
        raise UserError(f"'{person.id}' is withdrawn, and has no more sessions.")
    stored, row = person.plan, person.counterbalance
    try:
        current = design.plan(str(person.group), row, person.draws[1])
    except UserError as error:
        if stored:
            return stored, True
        raise UserError(
            f"study.toml no longer fits '{person.id}', who was enrolled in group '{person.group}' with "
            f"{describe_row(row) or 'no counterbalancing'}: {error} If the group was renamed, "
            f"run `vplab amend STUDY {person.id} --group NAME`. Otherwise undo that change."
        ) from None
    if stored is None or current.course.without_instructions() == stored.course.without_instructions():
        return current, False
    is_new = stage in {each.name for each in current.course.taken} - {each.name for each in stored.course.stages}
    return _with_stage(stored, current, str(stage), person.draws[1]) if is_new else stored, True


def _with_stage(stored: Plan, current: Plan, name: str, reference_deg: float) -> Plan:
    """Add a stage of today's design to a stored course, whose own settings all stay."""
    if stored.short and current.short:
        tests = (*stored.short.design.tests, *(test for test in current.short.design.tests if test.name == name))
        short = stored.short.model_copy(update={"design": stored.short.design.model_copy(update={"tests": tests})})
        return Plan(expand(short, reference_deg), short)
    stage, names = current.course.stage(name), [each.name for each in current.course.stages]
    stages, known = list(stored.course.stages), {task.name for task in stored.course.tasks}
    earlier = [index for index, each in enumerate(stages) if each.name in names[: names.index(name)]]
    stages.insert(max(earlier, default=-1) + 1, stage)
    tasks = (*stored.course.tasks, *(task for task in current.course.tasks_of(stage) if task.name not in known))
    return Plan(stored.course.model_copy(update={"stages": tuple(stages), "tasks": tasks}), None)


def same_course(stored: Course, current: Course) -> bool:
    """Tell whether today's course has all of a stored one, unchanged."""
    stored, current = stored.without_instructions(), current.without_instructions()
    return all(stage in current.stages for stage in stored.stages) and all(
        task in current.tasks for task in stored.tasks
    )


def _last_threshold(person: Person, task: Task) -> float:
    for session in reversed(person.kept_sessions):
        level = pooled(found.level for found in track_thresholds(session).get((task.name, task.condition), []))
        if not math.isnan(level):
            return level
    return math.nan


def _procedure(person: Person, task: Task, refresh_hz: float) -> Procedure:
    if not isinstance(task.procedure, Adaptive):
        return task.procedure
    previous = functools.partial(_last_threshold, person, task)
    return task.procedure.for_session(previous, shown=functools.partial(task.shown, refresh_hz=refresh_hz))


def create_session(person: Person, plan: Plan, stage: Stage, source: Source, refresh_hz: float) -> Session:
    """Save the schedule of a person's next session. The caller holds their lock."""
    number = max((session.number for session in person.sessions), default=0) + 1
    own_seed, reference_deg = person.draws
    seed, tasks = derive_seed(own_seed, number), plan.course.tasks_of(stage)
    procedures = [_procedure(person, task, refresh_hz) for task in tasks]
    schedule = Schedule(stage, tasks, procedures, seed, make_slots(stage, tasks, random.Random(seed)))
    session = Session(person.folder / f"ses-{number:02d}")
    session.create(
        RunHeader(source, timestamp(), versions(), reference_deg, plan, schedule, person.origin, person.group)
    )
    person.sessions.append(session)
    return session

"""Which stage a person takes today in the booth, or why they may take none."""

from datetime import date

from vplab_core.errors import UserError
from vplab_course.stages import Course, Stage
from vplab_participants.calendar import begins, due_on
from vplab_participants.journals.records import Person
from vplab_participants.progression import next_session

from vplab_experiment.booth.options import RunOptions
from vplab_experiment.booth.preparing import check_may_take_part, follows_at_once


def choose_stage(person: Person, course: Course, options: RunOptions, today: date) -> Stage:
    """Return the stage to run, or refuse with the reason."""
    check_may_take_part(person, options.source)
    who = f"'{person.id}'"
    planned = next_session(person, course)
    if unfinished := person.unfinished:
        if unfinished.header.source == "online":
            raise UserError(
                f"{who} began session {unfinished.number} online, and a session stays in one place. Let them finish "
                f"it there, or run `vplab exclude STUDY {person.id} --session {unfinished.number} --reason TEXT`."
            )
        if options.stage not in (None, unfinished.stage):
            raise UserError(f"{who}: {planned.why}. Finish it, or exclude it with --session {unfinished.number}.")
        return course.stage(unfinished.stage)
    if options.stage is not None:
        return course.stage(options.stage)
    if planned.stage is None:
        raise UserError(f"{who} has no next session ({planned.why}). To overrule that, add --stage NAME --reason TEXT.")
    kept = person.kept_sessions
    sat_today = bool(kept) and kept[-1].day == today
    if options.source == "booth" and sat_today and not follows_at_once(person, course):
        raise UserError(f"{who} has had today's session. To run another, add --stage {planned.stage} --reason TEXT.")
    return course.stage(planned.stage)


def too_early(person: Person, stage: Stage, today: date) -> str | None:
    """Return a warning if a stage would begin before its `after_days` have passed."""
    due = due_on(person, stage) if stage.after_days and begins(person, stage) else None
    if due is None or today >= due:
        return None
    wait = f"after_days = {stage.after_days}" + (f" since '{stage.since}'" if stage.since else "")
    return f"Warning: stage '{stage.name}' has {wait}, so it is due on {due}. To wait, press Esc."

"""Working out what each imported task asked: which of several choices was right, or whether a signal was there."""

from collections.abc import Mapping, Sequence

from vplab_core.errors import UserError, choose
from vplab_course.trial import ANSWERED, Outcome

from vplab_participants import answer_format
from vplab_participants.answer_format import AnswerFormat, Trials
from vplab_participants.importing.options import ImportOptions
from vplab_participants.importing.sessions import ImportedSession
from vplab_participants.importing.values import TOLERATED_SHARE

_YES_NO = AnswerFormat(yes_no=True)
_TRIALS_PER_ANSWER = 20  # with this many trials per choice, every choice would be given at least once


def _given_choices(texts: Sequence[str], tasks: Sequence[str]) -> dict[str, int]:
    """Read `--choices`, which is N for all tasks or TASK=N for one."""
    for_all: dict[str, int] = {}
    for_one = {}
    for text in texts:
        task, _, number = (part.strip() for part in text.rpartition("="))
        if not number.isdecimal() or int(number) < 2:
            raise UserError(f"--choices '{text}' is not understood. Give a whole number from 2, or TASK=NUMBER.")
        if task:
            for_one[choose("task with trials called", task, tasks)] = int(number)
        else:
            for_all = dict.fromkeys(tasks, int(number))
    return for_all | for_one


def _described(task_format: AnswerFormat) -> str:
    return "the answers yes and no" if task_format.yes_no else f"{task_format.choices} choices"


def _share_without_level(sessions: Sequence[Trials]) -> float:
    """Return the share of the answers whose level is 0, or is empty in a session that has levels."""
    answered = [[row.level for row in trials if row.outcome in ANSWERED or row.response] for trials in sessions]
    without = sum(levels.count(0) + (levels.count(None) if any(levels) else 0) for levels in answered)
    return without / max(sum(map(len, answered)), 1)


def _each_answer_has_levels(sessions: Sequence[Trials]) -> bool:
    """Tell whether every answer is right at several levels, as in a forced choice.

    In a yes-or-no task that is not so, because a trial with no signal has no level to vary.
    """
    levels: dict[str | None, set[float]] = {}
    for row in (row for trials in sessions for row in trials if row.outcome is Outcome.CORRECT):
        levels.setdefault(row.response or row.answer, set()).update(filter(None, [row.level]))
    return all(len(own) > 1 for own in levels.values())


def _refuse_doubt(sessions: Sequence[Trials], subject: str) -> None:
    """Refuse trials whose answers do not show what was asked, if that changes how they are scored."""
    remedy = "If the question was whether a signal was there, add --yes-no. Otherwise add --choices with their number."
    if answer_format.keys_come_in_blocks(sessions):
        raise UserError(
            f"{subject} has other answers in some stretches of a session than in others, as when the keys change "
            "between blocks. Add --choices with the number that one trial offered."
        )
    if answer_format.in_yes_no_words(sessions):
        raise UserError(f"{subject} is answered yes or no, but has levels where no is right too. {remedy}")
    if answer_format.in_yes_no_codes(sessions):
        raise UserError(f"{subject} has two answers that may mean yes and no, such as 1 for yes and 0 for no. {remedy}")
    if _share_without_level(sessions) > TOLERATED_SHARE:
        raise UserError(
            f"{subject} has trials whose level is 0 or empty, and its answers do not show what was asked. {remedy}"
        )


def _refuse_unequal_choices(sessions: Sequence[Trials], choices: int, subject: str) -> None:
    """Refuse a task that has clearly fewer different answers in one session or condition than in another."""
    for given in answer_format.answers_given(sessions):
        if 1 < len(set(given)) < choices and len(given) >= _TRIALS_PER_ANSWER * choices:
            raise UserError(
                f"{subject} has {choices} different answers in one session or condition, and {len(set(given))} in "
                "another. If those are different tasks, add --column task=NAME. Otherwise add --choices with their "
                "number."
            )


def _format_of_task(
    sessions: Sequence[Trials], *, choices: int | None, yes_no: bool, held: AnswerFormat | None, subject: str
) -> AnswerFormat | None:
    """Return how one task was answered: as the user says, as its trials show, or as the study holds it already."""
    shown = answer_format.shown_by(sessions)
    in_codes = answer_format.in_yes_no_codes(sessions)
    may_be_detection = held is None and not _each_answer_has_levels(sessions)
    if in_codes and shown == AnswerFormat(choices=2) and (yes_no or held == _YES_NO or may_be_detection):
        shown = None
    could_be_yes_no = in_codes or answer_format.in_yes_no_words(sessions) or _share_without_level(sessions) > 0
    if yes_no and (shown.yes_no if shown else could_be_yes_no):
        return _YES_NO
    if choices and shown != _YES_NO:
        return AnswerFormat(choices=choices)
    if shown and held and shown != held:
        option = "--yes-no" if shown.yes_no else "--choices with the right number"
        raise UserError(
            f"{subject} shows {_described(shown)}, but the study holds it with {_described(held)}. "
            f"Add {option}, or import another task into a study of its own."
        )
    if shown and not shown.yes_no:
        _refuse_unequal_choices(sessions, shown.choices, subject)
    if not shown and not held:
        _refuse_doubt(sessions, subject)
    return shown or held


def _note(task: str, task_format: AnswerFormat | None, sessions: Sequence[Trials]) -> str:
    """Tell the user how a task's answers were understood, and how to change that."""
    if task_format == _YES_NO:
        return f"'{task}' is a yes-or-no task. Its trials without a signal are scored, and have the level 0."
    if task_format:
        note = f"'{task}' has {task_format.choices} choices, so chance is {100 / task_format.choices:.3g}%."
    else:
        note = f"The answers of '{task}' do not show how many choices it has, so 2 are assumed, and chance is 50%."
    has_zeros = any(row.level == 0 and row.outcome in ANSWERED for trials in sessions for row in trials)
    unscored = " Its trials at level 0 have no right answer, and are unscored." if has_zeros else ""
    return f"{note} For another number, add --choices N, and for a question of yes or no, --yes-no.{unscored}"


def _score(session: ImportedSession, tasks: Mapping[str, AnswerFormat | None]) -> None:
    """Score a session's trials at level 0, and state in its header how its tasks were answered."""
    rows = session.trials
    own = {task: task_format for task in dict.fromkeys(row.task for row in rows) if (task_format := tasks[task])}
    yes_no = sorted(task for task, task_format in own.items() if task_format.yes_no)
    for task in yes_no:
        rows = answer_format.with_absent_scored(rows, task)
    session.entries = [
        row.model_copy(update={"outcome": Outcome.UNSCORED})
        if row.level == 0 and row.outcome in ANSWERED and row.task not in yes_no
        else row
        for row in rows
    ]
    choices = {task: task_format.choices for task, task_format in own.items()}
    session.header = session.header.model_copy(update={"choices": choices, "yes_no": yes_no})


def settle(sessions: Sequence[ImportedSession], options: ImportOptions, held: Mapping[str, AnswerFormat]) -> list[str]:
    """Decide each task's answer format from everyone's sessions, score those sessions, and return notes for the user.

    `held` has the formats of the tasks that the study already stores.
    """
    sessions = [session for session in sessions if session.trials]
    tasks = answer_format.by_task(session.trials for session in sessions)
    given = _given_choices(options.choices, list(tasks))
    named = _given_choices([text for text in options.choices if "=" in text], list(tasks))
    found = {}
    for task, trials in tasks.items():
        place = next(session.place for session in sessions if any(row.task == task for row in session.trials))
        subject = f"{place}: the task '{task}'"
        yes_no = options.yes_no and task not in named
        found[task] = _format_of_task(
            trials, choices=given.get(task), yes_no=yes_no, held=held.get(task), subject=subject
        )
    if options.yes_no and sessions and _YES_NO not in found.values():
        raise UserError(
            f"{sessions[0].place}: nothing shows which trials had no signal, as --yes-no needs. Give them the level 0, "
            "or name the responses with --map OLD=yes and --map OLD=no."
        )
    for session in sessions:
        _score(session, found)
    return [_note(task, task_format, tasks[task]) for task, task_format in found.items()]

"""How an imported task was answered, which sets its chance level and its measure.

An import states this in its headers. Where none does, the stored trials are read by the import's own rules.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from vplab_course.trial import ANSWERED, Outcome

from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.journals.records import Person, Session

Trials = Sequence[AttemptRow]
"""Those of one task in one session. Another session may have used other keys."""

_YES_WORDS = frozenset({"y", "yes", "present"})
_NO_WORDS = frozenset({"n", "no", "absent"})


class Answering(NamedTuple):
    """The answers of one task."""

    choices: int = 2
    yes_no: bool = False
    """Whether the question is if a signal was there. Its trials at level 0 had none, and are scored."""


class AnswerCount(NamedTuple):
    """How many different answers one condition of one session has."""

    n_answers: int
    n_trials: int


def _said(row: AttemptRow) -> str:
    return (row.response or "").casefold()


def _answer(row: AttemptRow) -> str:
    """Return the response, or the right answer in a file that has no responses."""
    return (row.response or row.answer or "").casefold()


def _right_answers(rows: Iterable[AttemptRow]) -> set[str]:
    return {_answer(row) for row in rows if row.outcome is Outcome.CORRECT} - {""}


def _hit_answers(trials: Trials) -> set[str]:
    return _right_answers(row for row in trials if row.level)


def by_task(sessions: Iterable[Sequence[AttemptRow]]) -> dict[str, list[Trials]]:
    """Divide the trials of each session by their task."""
    tasks: dict[str, list[Trials]] = {}
    for rows in sessions:
        for task in dict.fromkeys(row.task for row in rows):
            tasks.setdefault(task, []).append([row for row in rows if row.task == task])
    return tasks


def answer_counts(sessions: Sequence[Trials]) -> list[AnswerCount]:
    """Count the answers that were given in each condition of each session. A key that is never right is a slip."""
    right = _right_answers(row for trials in sessions for row in trials)
    counts = []
    for trials in sessions:
        given: dict[str, list[str]] = {}
        for row in trials:
            if row.outcome in ANSWERED:
                given.setdefault(row.condition, []).append(_answer(row))
        counts += [AnswerCount(len(right.intersection(each)), n_trials=len(each)) for each in given.values()]
    return counts


def in_yes_no_words(sessions: Sequence[Trials]) -> bool:
    """Tell whether the right responses are words for yes and for no, and nothing else."""
    right = _right_answers(row for trials in sessions for row in trials if row.response)
    return bool(right & _YES_WORDS and right & _NO_WORDS and right <= _YES_WORDS | _NO_WORDS)


def _level_decides_answer(sessions: Sequence[Trials]) -> bool:
    """Tell whether one answer is right on all trials with a level, and another on those with none."""
    has_absent = False
    for trials in sessions:
        hits = _hit_answers(trials)
        if len(hits) > 1 or hits & _right_answers(row for row in trials if row.level == 0):
            return False
        if hits and (any(row.level == 0 and _answer(row) for row in trials) or _right_answers(trials) > hits):
            has_absent = True
    return has_absent


def shown_by(sessions: Sequence[Trials]) -> Answering | None:
    """Return how a task was answered, or None if its trials do not show it."""
    if _level_decides_answer(sessions):
        return Answering(yes_no=True)
    if in_yes_no_words(sessions):
        has_levels = any(row.level for trials in sessions for row in trials)
        return None if has_levels else Answering(yes_no=True)  # if "no" has levels too, y and n may be mere keys
    choices = max((count.n_answers for count in answer_counts(sessions)), default=0)
    return Answering(choices=choices) if choices > 1 else None


def _yes_responses(trials: Trials) -> set[str]:
    """Return what meant "yes" in a session. Someone who never had a hit has shown only what meant "no"."""
    responses = {_said(row) for row in trials} - {""}
    misses = {_said(row) for row in trials if row.level and row.outcome is Outcome.INCORRECT}
    if responses & _YES_WORDS and responses & _NO_WORDS:
        return responses & _YES_WORDS
    return _hit_answers(trials) or (responses - misses if misses else responses & _YES_WORDS)


def with_absent_scored(rows: Sequence[AttemptRow], task: str) -> list[AttemptRow]:
    """Give the trials without a signal of a yes-or-no task the level 0, and score them by their response.

    `rows` are those of one session. The trials of its other tasks are returned as they are.
    """
    trials = [row for row in rows if row.task == task]
    yes = _yes_responses(trials)
    others = Counter(_said(row) for row in trials if row.response and _said(row) not in yes)
    known = yes | {response for response, _ in others.most_common(1)}

    def scored(row: AttemptRow) -> AttemptRow:
        is_early = (row.response_time or 0) < 0
        if row.task != task or _said(row) not in known or is_early:
            return row
        outcome_if_absent = Outcome.INCORRECT if _said(row) in yes else Outcome.CORRECT
        # A trial with a level had a signal, unless "no" was right there too.
        may_be_absent = row.level is None or absent_have_levels
        if row.level == 0 or (may_be_absent and row.outcome is outcome_if_absent):
            return row.model_copy(update={"level": 0.0, "level_asked": row.level or None, "outcome": outcome_if_absent})
        return row

    absent_have_levels = not _hit_answers(trials) <= yes
    return [scored(row) for row in rows]


def stated(headers: Iterable[ImportHeader]) -> dict[str, Answering]:
    """Return what some imports say of each task. The latest counts."""
    found = {}
    for header in sorted(headers, key=lambda header: header.at):
        for task in {*header.choices, *header.yes_no}:
            found[task] = Answering(choices=header.choices.get(task, 2), yes_no=task in header.yes_no)
    return found


def answering(person: Person) -> dict[str, Answering]:
    """Return how each imported task was answered. One that is not named has two choices."""
    found = stated(person.imports)
    imported = [session for session in person.kept_sessions if isinstance(session.header, ImportHeader)]
    unstated = [[row for row in session.events(AttemptRow) if row.task not in found] for session in imported]
    return found | {task: shown for task, sessions in by_task(unstated).items() if (shown := shown_by(sessions))}


def scored_attempts(session: Session, tasks: Mapping[str, Answering]) -> list[AttemptRow]:
    """Return a session's attempts, with the absent trials scored where its import left them unscored."""
    rows = session.events(AttemptRow)
    if isinstance(session.header, ImportHeader):
        for task, how in tasks.items():
            if how.yes_no and task not in session.header.yes_no:
                rows = with_absent_scored(rows, task)
    return rows

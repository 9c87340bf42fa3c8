"""How an imported task was answered, which sets its chance level and its measure.

An import states this in its sessions' headers. Where no header does, it is inferred from the stored trials by the same
rules that an import uses.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from vplab_course.trial import ANSWERED, Outcome

from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import ImportHeader
from vplab_participants.journals.records import Person, StoredSession

Trials = Sequence[AttemptRow]
"""The trials of one task in one session. Sessions are kept apart, because each may have used other keys."""

_YES_WORDS = frozenset({"y", "yes", "present"})
_NO_WORDS = frozenset({"n", "no", "absent"})
_YES_CODES = _YES_WORDS | {"1", "1.0", "true"}
_NO_CODES = _NO_WORDS | {"0", "0.0", "false"}
CODES = _YES_CODES | _NO_CODES
"""The responses that may mean yes and no, but could also label the two alternatives of a forced choice."""
WITHHELD = "withheld"
"""The response of a trial on which pressing no key was the answer."""
_REPETITION_BIAS = 0.08
"""The share by which the variety of nearby answers may fall just because people tend to repeat a guess."""


class AnswerFormat(NamedTuple):
    """How one task is answered: by choosing one of several alternatives, or by saying yes or no."""

    choices: int = 2
    """The number of alternatives."""
    yes_no: bool = False
    """Whether the task asks if a signal was there. If so, imported trials at level 0 had no signal, and are scored."""


def _response(row: AttemptRow) -> str:
    return (row.response or "").casefold()


def _answer(row: AttemptRow) -> str:
    """Return the response, or the right answer in a file that has no responses."""
    return (row.response or row.answer or "").casefold()


def _right_answers(rows: Iterable[AttemptRow]) -> set[str]:
    return {_answer(row) for row in rows if row.outcome is Outcome.CORRECT} - {""}


def _hit_answers(trials: Trials) -> set[str]:
    """Return the answers that were right on trials with a signal, which are those whose level is not 0 or missing."""
    return _right_answers(row for row in trials if row.level)


def by_task(sessions: Iterable[Sequence[AttemptRow]]) -> dict[str, list[Trials]]:
    """Divide the trials of each session by their task."""
    tasks: dict[str, list[Trials]] = {}
    for rows in sessions:
        for task in dict.fromkeys(row.task for row in rows):
            tasks.setdefault(task, []).append([row for row in rows if row.task == task])
    return tasks


def answers_given(sessions: Sequence[Trials]) -> list[list[str]]:
    """Return the answers that were given in each condition of each session, in order.

    A key that is never right is taken for a slip of the finger, and left out.
    """
    right = _right_answers(row for trials in sessions for row in trials)
    given: dict[tuple[int, str], list[str]] = {}
    for number, trials in enumerate(sessions):
        for row in trials:
            if row.outcome in ANSWERED and _answer(row) in right:
                given.setdefault((number, row.condition), []).append(_answer(row))
    return list(given.values())


def keys_come_in_blocks(sessions: Sequence[Trials]) -> bool:
    """Tell whether the response keys seem to change between blocks of a session.

    They do if short stretches of trials have clearly fewer different answers than they would in a random order. The
    number of different answers then overstates the number of alternatives in a trial.
    """
    found = []
    expected = 0.0
    for given in answers_given(sessions):
        counts = Counter(given).values()
        if len(counts) > 2:
            length = 2 * len(counts)
            starts = range(len(given) - length + 1)
            found += [len(set(given[start : start + length])) for start in starts]
            expected += len(starts) * sum(1 - (1 - count / len(given)) ** length for count in counts)
    by_chance = 1 / math.sqrt(max(len(found), 1))  # about three standard errors
    return sum(found) < (1 - max(_REPETITION_BIAS, by_chance)) * expected


def in_yes_no_words(sessions: Sequence[Trials]) -> bool:
    """Tell whether the right responses are words for yes and for no, and nothing else."""
    right = _right_answers(row for trials in sessions for row in trials if row.response)
    return bool(right & _YES_WORDS and right & _NO_WORDS and right <= _YES_WORDS | _NO_WORDS)


def in_yes_no_codes(sessions: Sequence[Trials]) -> bool:
    """Tell whether the right answers could mean yes and no, as 1 and 0 could, or a key press and its absence.

    Negative levels rule that out, because their sign stands for a side.
    """
    rows = [row for trials in sessions for row in trials]
    if any((row.level or 0) < 0 for row in rows):
        return False
    right = _right_answers(rows)
    named = {(row.answer or "").casefold() for row in rows} - {""}
    are_codes = (each & _YES_CODES and each & _NO_CODES and each <= CODES for each in (right, named))
    return any(are_codes) or WITHHELD in right


def _level_decides_answer(sessions: Sequence[Trials]) -> bool:
    """Tell whether one answer is right on all trials with a signal, and another on those without one."""
    has_absent = False
    for trials in sessions:
        hits = _hit_answers(trials)
        if len(hits) > 1 or hits & _right_answers(row for row in trials if row.level == 0):
            return False
        if hits and (any(row.level == 0 and _answer(row) for row in trials) or _right_answers(trials) > hits):
            has_absent = True
    return has_absent


def shown_by(sessions: Sequence[Trials]) -> AnswerFormat | None:
    """Infer from its trials how a task was answered, or return None if they do not show it."""
    if _level_decides_answer(sessions):
        return AnswerFormat(yes_no=True)
    if in_yes_no_words(sessions):
        has_levels = any(row.level for trials in sessions for row in trials)
        return None if has_levels else AnswerFormat(yes_no=True)  # with levels, y and n may be just two keys
    choices = max((len(set(given)) for given in answers_given(sessions)), default=0)
    return AnswerFormat(choices=choices) if choices > 1 and not keys_come_in_blocks(sessions) else None


def _yes_responses(trials: Trials) -> set[str]:
    """Return the responses that meant "yes" in a session.

    If the observer never had a hit, their misses show what meant "no", and the other responses are taken as "yes".
    """
    responses = {_answer(row) for row in trials if row.response or row.outcome in ANSWERED} - {""}
    misses = {_response(row) for row in trials if row.level and row.outcome is Outcome.INCORRECT}
    if responses & _YES_WORDS and responses & _NO_WORDS:
        return responses & _YES_WORDS
    hits = _hit_answers(trials)
    if len(hits) == 1 or (misses and not hits):
        return hits or responses - misses
    # The levels do not settle it, so go by the responses' names.
    if WITHHELD in responses:
        return responses - {WITHHELD}
    named = _right_answers(row for row in trials if (row.answer or "").casefold() in _YES_CODES)
    return named or responses & _YES_CODES


def with_absent_scored(rows: Sequence[AttemptRow], task: str) -> list[AttemptRow]:
    """Give the signal-absent trials of a yes-or-no task the level 0, and score them by their response.

    `rows` are the trials of one session. Those of its other tasks are returned as they are.
    """
    trials = [row for row in rows if row.task == task]
    yes = _yes_responses(trials)
    others = Counter(_response(row) for row in trials if row.response and _response(row) not in yes)
    known = yes | {response for response, _ in others.most_common(1)}
    has_levels = any(row.level for row in trials)
    absent_have_levels = not _hit_answers(trials) <= yes

    def outcome_if_absent(row: AttemptRow) -> Outcome | None:
        """Return the outcome of a signal-absent trial, or None for a trial that had a signal or no answer."""
        may_be_absent = row.level is None or absent_have_levels  # where "no" was right at a level too
        if _response(row) in known:
            outcome = Outcome.INCORRECT if _response(row) in yes else Outcome.CORRECT
            is_unmarked = has_levels and row.level is None and row.outcome is Outcome.NO_RESPONSE
            return outcome if row.level == 0 or is_unmarked or (may_be_absent and row.outcome is outcome) else None
        if row.response or row.outcome not in ANSWERED:
            return None
        is_absent = (may_be_absent and _answer(row) not in yes) if row.answer else (has_levels and row.level is None)
        return row.outcome if is_absent else None

    def scored(row: AttemptRow) -> AttemptRow:
        is_early = (row.response_time or 0) < 0
        if row.task != task or is_early or not (outcome := outcome_if_absent(row)):
            return row
        return row.model_copy(update={"level": 0.0, "level_asked": row.level or None, "outcome": outcome})

    return [scored(row) for row in rows]


def stated(headers: Iterable[ImportHeader]) -> dict[str, AnswerFormat]:
    """Return each task's answer format as the headers of imported sessions state it. The latest import counts."""
    found = {}
    for header in sorted(headers, key=lambda header: header.at):
        for task in {*header.choices, *header.yes_no}:
            found[task] = AnswerFormat(choices=header.choices.get(task, 2), yes_no=task in header.yes_no)
    return found


def answer_formats(person: Person) -> dict[str, AnswerFormat]:
    """Return the answer format of each of a person's imported tasks. A task that is left out has two choices."""
    found = stated(person.imports)
    imported = [session for session in person.kept_sessions if isinstance(session.header, ImportHeader)]
    unstated = [[row for row in session.events(AttemptRow) if row.task not in found] for session in imported]
    return found | {task: shown for task, sessions in by_task(unstated).items() if (shown := shown_by(sessions))}


def scored_attempts(session: StoredSession, tasks: Mapping[str, AnswerFormat]) -> list[AttemptRow]:
    """Return a session's attempts, scoring any signal-absent trials that its import left unscored."""
    rows = session.events(AttemptRow)
    if isinstance(session.header, ImportHeader):
        for task, task_format in tasks.items():
            if task_format.yes_no and task not in session.header.yes_no:
                rows = with_absent_scored(rows, task)
    return rows

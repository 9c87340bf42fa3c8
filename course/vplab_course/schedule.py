"""The order of a session's trials.

The random draws here must keep their order, because the later sessions of people already enrolled depend on it.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vplab_course.procedures.procedure import Procedure
from vplab_course.stages import Stage
from vplab_course.task import Task
from vplab_course.trial import TrialKind

PRACTICE_BLOCK = 0
_UNNUMBERED = 0  # a trial's number and block, until `plan_trials` has put it in order


class PlannedTrial(NamedTuple):
    """A trial in a session's schedule. It is skipped if its track ends before it."""

    trial: int
    kind: TrialKind
    block: int
    task: int
    """An index into the session's tasks, in which each condition counts as a task."""
    track: int | None
    """The track's number, from 1 within the task and condition. A practice trial belongs to no track."""
    variant: int
    """An index into the combinations of the task's `vary`."""
    level: float | None
    """The level, or None if an adaptive procedure sets it from the track's answers."""
    choice: int
    """The right answer, as an index into the main question's choices."""
    red_left: bool
    """Whether the red target is on the left in the first attempt."""
    called_right: bool
    """Whether feedback calls the answer right if the level is zero, where no answer really is."""
    checks: Sequence[int] = ()
    """The right answer to each question that is a check."""


@dataclass(frozen=True)
class Schedule:
    """All that is fixed about a session before its first trial."""

    stage: Stage
    tasks: list[Task]
    procedures: list[Procedure]
    """Each task's procedure, with its start and its bounds as they are in this session."""
    seed: int
    trials: list[PlannedTrial]


def _balanced(count: int, options: int, rng: random.Random) -> list[int]:
    """Return `count` indices in random order, divided as evenly as possible between the options."""
    first = rng.randrange(options)
    values = [(first + index) % options for index in range(count)]
    rng.shuffle(values)
    return values


def _checks(task: Task, count: int, rng: random.Random) -> list[tuple[int, ...]]:
    """Return the right answers to a task's checks, for each of `count` trials."""
    answers = [_balanced(count, len(check.question.choices), rng) for check in task.checks]
    return [tuple(own[number] for own in answers) for number in range(count)]


class _Combination(NamedTuple):
    """A level and a right answer, with the number of trials that have both."""

    level: float | None
    choice: int
    trials: int


def _combinations(procedure: Procedure, choices: int, rng: random.Random) -> list[_Combination]:
    """Divide each level's trials between the right answers.

    With two choices, the combinations come in rising order of the signed level, and the level zero comes last.
    """
    counts = procedure.counts()
    zero = [_Combination(0.0, choice=1, trials=counts.pop(0.0))] if 0.0 in counts else []
    by_choice: list[list[_Combination]] = [[] for _ in range(choices)]
    # Spare trials go to each answer in turn, from the last to the first.
    turn = rng.randrange(choices) if any(count % choices for count in counts.values()) else 0
    for level in sorted(counts, key=lambda level: level or 0):
        each, spare = divmod(counts[level], choices)
        favoured = {(-1 - turn - number) % choices for number in range(spare)}
        turn += spare
        for choice, combinations in enumerate(by_choice):
            combinations.append(_Combination(level, choice=choice, trials=each + (choice in favoured)))
    first, *others = by_choice
    return [*(combination for combinations in others for combination in reversed(combinations)), *first, *zero]


def _track(task: Task, index: int, track: int, rng: random.Random) -> list[PlannedTrial]:
    """Return a track's trials, unshuffled. Variants, sides and checks are balanced within each level and answer."""
    combinations = _combinations(task.procedure, len(task.answers), rng)
    rng.shuffle(combinations)
    order = task.variant_order(rng)
    planned_trials: list[PlannedTrial] = []
    for level, choice, trials in combinations:
        variants = sorted(order[(len(planned_trials) + repeat) % len(order)] for repeat in range(trials))
        sides = _balanced(trials, 2, rng)
        verdicts = _balanced(trials, 2, rng)
        planned_trials += [
            PlannedTrial(
                trial=_UNNUMBERED,
                kind="main",
                block=_UNNUMBERED,
                task=index,
                track=track,
                variant=variant,
                level=level,
                choice=choice,
                red_left=bool(red_left),
                called_right=bool(called_right),
                checks=checks,
            )
            for variant, red_left, called_right, checks in zip(
                variants, sides, verdicts, _checks(task, trials, rng), strict=True
            )
        ]
    return planned_trials


def _practice(task: Task, index: int, rng: random.Random) -> list[PlannedTrial]:
    choices = len(task.answers)
    from_last = _balanced(task.practice, choices, rng)
    sides = _balanced(task.practice, 2, rng)
    return [
        PlannedTrial(
            trial=_UNNUMBERED,
            kind="practice",
            block=PRACTICE_BLOCK,
            task=index,
            track=None,
            variant=rng.randrange(task.variant_count),
            level=task.easy_level,
            choice=choices - 1 - place,
            red_left=bool(red_left),
            called_right=False,
            checks=checks,
        )
        for place, red_left, checks in zip(from_last, sides, _checks(task, task.practice, rng), strict=True)
    ]


def _runs(stage: Stage, tasks: Sequence[Task], rng: random.Random) -> list[list[PlannedTrial]]:
    """Return the sets of trials that are shuffled together, in order: each track, or all of them if interleaved."""
    runs = []
    for track in range(1, stage.tracks + 1):
        for name in stage.tasks:
            conditions = [index for index, task in enumerate(tasks) if task.name == name]
            rng.shuffle(conditions)
            runs += [_track(tasks[index], index, track, rng) for index in conditions]
    if stage.mix == "interleaved":
        return [[planned for run in runs for planned in run]]
    return runs


def plan_trials(stage: Stage, tasks: Sequence[Task], rng: random.Random) -> list[PlannedTrial]:
    """Plan a session. A task's practice, in its first condition, comes before its first block."""
    runs = _runs(stage, tasks, rng)
    names = [task.name for task in tasks]
    practice: dict[str, list[PlannedTrial]] = {}
    for name in stage.tasks:
        index = names.index(name)
        # In training, even an empty practice draws random numbers. Skipping it would change every later draw.
        if tasks[index].practice or stage.trains:
            practice[name] = _practice(tasks[index], index, rng)
    ordered: list[PlannedTrial] = []
    block = PRACTICE_BLOCK
    for run in runs:
        for name in dict.fromkeys(names[planned.task] for planned in run):
            ordered += practice.pop(name, [])
        for offset in range(stage.blocks):
            dealt = run[offset :: stage.blocks]
            rng.shuffle(dealt)
            block += 1
            ordered += [planned._replace(block=block) for planned in dealt]
    return [planned._replace(trial=number) for number, planned in enumerate(ordered, 1)]

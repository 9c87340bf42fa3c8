"""The order of a session's trials. Enrolled people's later sessions depend on the order of the draws here."""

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
    """One possible trial. Those of a track that ends early are skipped."""

    trial: int
    kind: TrialKind
    block: int
    task: int
    """An index into the session's tasks, of which each condition is one."""
    track: int | None
    """From 1 within the task and condition. Practice belongs to none."""
    variant: int
    """An index into the combinations of the task's `vary`."""
    level: float | None
    """None if it follows from the track's answers."""
    choice: int
    """The right answer, as an index into the main question's choices."""
    red_left: bool
    """Where the red target stands on the first attempt."""
    called_right: bool
    """Whether an answer is called right, if the level is zero."""
    checks: Sequence[int] = ()
    """The right answer to each question that is a check."""


@dataclass(frozen=True)
class Schedule:
    """All that is fixed about a session before its first trial."""

    stage: Stage
    tasks: list[Task]
    procedures: list[Procedure]
    """Each task's, with its start and its bounds as they are in this session."""
    seed: int
    trials: list[PlannedTrial]


def _balanced(count: int, options: int, rng: random.Random) -> list[int]:
    """Return each of some options equally often, in random order. Those that are left over are any."""
    first = rng.randrange(options)
    values = [(first + index) % options for index in range(count)]
    rng.shuffle(values)
    return values


def _checks(task: Task, count: int, rng: random.Random) -> list[tuple[int, ...]]:
    """Return the right answers to the checks of some trials."""
    answers = [_balanced(count, len(check.question.choices), rng) for check in task.checks]
    return [tuple(own[number] for own in answers) for number in range(count)]


class _Combination(NamedTuple):
    level: float | None
    choice: int
    trials: int


def _cells(procedure: Procedure, choices: int, rng: random.Random) -> list[_Combination]:
    """Divide each level's trials between the right answers. Two come in rising signed order, then zero."""
    counts = procedure.counts()
    zero = [_Combination(0.0, choice=1, trials=counts.pop(0.0))] if 0.0 in counts else []
    by_choice: list[list[_Combination]] = [[] for _ in range(choices)]
    # Spare trials go to each answer in turn, from the last to the first.
    turn = rng.randrange(choices) if any(count % choices for count in counts.values()) else 0
    for level in sorted(counts, key=lambda level: level or 0):
        each, spare = divmod(counts[level], choices)
        favoured = {(-1 - turn - number) % choices for number in range(spare)}
        turn += spare
        for choice, cells in enumerate(by_choice):
            cells.append(_Combination(level, choice=choice, trials=each + (choice in favoured)))
    first, *others = by_choice
    return [*(cell for cells in others for cell in reversed(cells)), *first, *zero]


def _track(task: Task, index: int, track: int, rng: random.Random) -> list[PlannedTrial]:
    """Return a track's trials, not yet in order. The variants, sides and checks are even in each combination."""
    cells = _cells(task.procedure, len(task.answers), rng)
    rng.shuffle(cells)
    order = task.variant_order(rng)
    planned_trials: list[PlannedTrial] = []
    for level, choice, trials in cells:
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
    """Return the sets of planned trials that are mixed with each other, in their order."""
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
        if tasks[index].practice or stage.trains:  # an empty practice in training draws too, and later draws follow
            practice[name] = _practice(tasks[index], index, rng)
    ordered: list[PlannedTrial] = []
    block = PRACTICE_BLOCK
    for run in runs:
        for name in dict.fromkeys(names[planned.task] for planned in run):
            ordered += practice.pop(name, [])
        for part in range(stage.blocks):
            dealt = run[part :: stage.blocks]
            rng.shuffle(dealt)
            block += 1
            ordered += [planned._replace(block=block) for planned in dealt]
    return [planned._replace(trial=number) for number, planned in enumerate(ordered, 1)]

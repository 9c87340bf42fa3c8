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
_UNNUMBERED = 0  # a slot's trial and block, until `make_slots` has put it in order


class Slot(NamedTuple):
    """One possible trial. The slots of a track that ends early are skipped."""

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
    more: bool
    """Whether "more" is the right answer."""
    red_left: bool
    """Where the red target stands on the first attempt."""
    praised: bool
    """Whether an answer is called right, if the level is zero."""


@dataclass(frozen=True)
class Schedule:
    """All that is fixed about a session before its first trial."""

    stage: Stage
    tasks: list[Task]
    procedures: list[Procedure]
    """Each task's, with its start and its bounds as they are in this session."""
    seed: int
    slots: list[Slot]


def _balanced(count: int, rng: random.Random) -> list[bool]:
    """Return as many trues as falses, in random order. An odd one out is either."""
    first = rng.randrange(2)
    values = [bool((first + index) % 2) for index in range(count)]
    rng.shuffle(values)
    return values


class _Cell(NamedTuple):
    level: float | None
    more: bool
    trials: int


def _cells(procedure: Procedure, rng: random.Random) -> list[_Cell]:
    """Divide each level's trials between the two right answers. They come in rising signed order, then zero."""
    counts = procedure.counts()
    zero = [_Cell(0.0, more=False, trials=counts.pop(0.0))] if 0.0 in counts else []
    less: list[_Cell] = []
    more: list[_Cell] = []
    # The spare trial of an odd count goes to each answer in turn: to "more" while this is 1.
    spare = rng.randrange(2) if any(count % 2 for count in counts.values()) else 0
    for level in sorted(counts, key=lambda level: level or 0):
        half = (counts[level] + spare) // 2
        if counts[level] % 2:
            spare = 1 - spare
        less.insert(0, _Cell(level, more=False, trials=counts[level] - half))
        more.append(_Cell(level, more=True, trials=half))
    return [*less, *more, *zero]


def _track(task: Task, index: int, track: int, rng: random.Random) -> list[Slot]:
    """Return a track's slots, not yet in order. Each cell is spread evenly over the variants and the sides."""
    cells = _cells(task.procedure, rng)
    rng.shuffle(cells)
    slots: list[Slot] = []
    for level, more, trials in cells:
        variants = sorted((len(slots) + repeat) % len(task.variants) for repeat in range(trials))
        sides = _balanced(trials, rng)
        praise = _balanced(trials, rng)
        slots += [
            Slot(
                trial=_UNNUMBERED,
                kind="main",
                block=_UNNUMBERED,
                task=index,
                track=track,
                variant=variant,
                level=level,
                more=more,
                red_left=red_left,
                praised=praised,
            )
            for variant, red_left, praised in zip(variants, sides, praise, strict=True)
        ]
    return slots


def _practice(task: Task, index: int, rng: random.Random) -> list[Slot]:
    level = task.practice_level or task.procedure.easy_level
    answers = _balanced(task.practice, rng)
    sides = _balanced(task.practice, rng)
    return [
        Slot(
            trial=_UNNUMBERED,
            kind="practice",
            block=PRACTICE_BLOCK,
            task=index,
            track=None,
            variant=rng.randrange(len(task.variants)),
            level=level,
            more=more,
            red_left=red_left,
            praised=False,
        )
        for more, red_left in zip(answers, sides, strict=True)
    ]


def _runs(stage: Stage, tasks: Sequence[Task], rng: random.Random) -> list[list[Slot]]:
    """Return the sets of slots that are mixed with each other, in their order."""
    runs = []
    for track in range(1, stage.tracks + 1):
        for name in stage.tasks:
            conditions = [index for index, task in enumerate(tasks) if task.name == name]
            rng.shuffle(conditions)
            runs += [_track(tasks[index], index, track, rng) for index in conditions]
    if stage.mix == "interleaved":
        return [[slot for run in runs for slot in run]]
    return runs


def make_slots(stage: Stage, tasks: Sequence[Task], rng: random.Random) -> list[Slot]:
    """Plan a session. A task's practice, in its first condition, comes before its first block."""
    runs = _runs(stage, tasks, rng)
    names = [task.name for task in tasks]
    practice: dict[str, list[Slot]] = {}
    for name in stage.tasks:
        index = names.index(name)
        if tasks[index].practice or stage.trains:  # an empty practice in training draws too, and later draws follow
            practice[name] = _practice(tasks[index], index, rng)
    ordered: list[Slot] = []
    block = PRACTICE_BLOCK
    for run in runs:
        for name in dict.fromkeys(names[slot.task] for slot in run):
            ordered += practice.pop(name, [])
        for part in range(stage.blocks):
            dealt = run[part :: stage.blocks]
            rng.shuffle(dealt)
            block += 1
            ordered += [slot._replace(block=block) for slot in dealt]
    return [slot._replace(trial=number) for number, slot in enumerate(ordered, 1)]

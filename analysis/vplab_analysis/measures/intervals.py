"""The days that really passed between people's sessions."""

import itertools
import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from vplab_analysis.measures.person import ScoredPerson
from vplab_analysis.measures.sample import NO_GROUP, Sample


class StageInterval(NamedTuple):
    """The time from one stage's last session to another's first, or between sessions if both stages are the same."""

    start: str
    end: str


def _intervals(person: ScoredPerson) -> Iterator[tuple[StageInterval, float]]:
    """Yield one person's days between stages, and their mean days between the sessions of each stage."""
    numbers: dict[str, list[int]] = {}
    for row in person.sessions:
        numbers.setdefault(row.stage, []).append(row.session)
    stages = [stage for stage in person.stages if stage.name in numbers]
    for place, stage in enumerate(stages):
        starts = [each.name for each in stages[:place] if each.name == stage.since or each is stages[place - 1]]
        if place and not (stage.trains or stages[0].trains):  # from the pre-test, which the controls have too
            starts.append(stages[0].name)
        for start in dict.fromkeys(starts):
            yield StageInterval(start, stage.name), person.days_between(numbers[start][-1], numbers[stage.name][0])
        if gaps := [person.days_between(*pair) for pair in itertools.pairwise(numbers[stage.name])]:
            yield StageInterval(stage.name, stage.name), statistics.fmean(gaps)


def intervals_of(sample: Sample) -> dict[StageInterval, dict[str, list[float]]]:
    """Return each person's days, by interval and by group, in the order of the course."""
    intervals: dict[StageInterval, dict[str, list[float]]] = {}
    for person in sorted(sample.included_people, key=lambda each: sample.grouping.place(each.group or NO_GROUP)):
        for interval, days in _intervals(person):
            if not math.isnan(days):
                intervals.setdefault(interval, {}).setdefault(person.group or NO_GROUP, []).append(days)
    order = list(sample.stages)
    return dict(sorted(intervals.items(), key=lambda item: (order.index(item[0].end), order.index(item[0].start))))

"""What an import does not state, and only all its people together reveal: the measure, the controls and a criterion."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vplab_course.criterion import Criterion
from vplab_course.design import Design
from vplab_course.indices import learning_index

from vplab_analysis.measures.changes import Role
from vplab_analysis.measures.person import ScoredPerson
from vplab_analysis.measures.sessions import tally_of

_NAMED_A_CONTROL = re.compile("control|ctrl|ctl|untrained", re.IGNORECASE)
_ONLY_TESTED = 2  # a pre-test and a post-test, which count as training in a file that names no stages


def _on_one_measure(people: Sequence[ScoredPerson]) -> list[ScoredPerson]:
    """Measure an imported task by its threshold in everyone, if a staircase was recognised in at least half."""
    votes = Counter[tuple[str, str]]()
    for each in people:
        if each.measure_is_open:
            votes.update({(row.task, row.measure) for row in each.measures})
    adaptive = {
        task for task, _ in votes if votes[task, "threshold"] >= votes[task, "accuracy"] + votes[task, "d_prime"]
    }
    remeasured = []
    for each in people:
        if each.measure_is_open and any(row.threshold > 0 for row in each.measures):
            rows = [row._replace(measure="threshold") if row.task in adaptive else row for row in each.measures]
            each = replace(each, measures=rows)
        remeasured.append(each)
    return remeasured


def _controls(imported: Sequence[ScoredPerson], design: Design) -> set[str | None]:
    """Return the groups that only took the tests.

    For the groups that study.toml has, it decides. Any other group is a control if it has no training session while
    another has, or if it is named like a control and has either two sessions at most, or fewer than another group.
    """
    trains = {example.group: bool(example.course.trained) for example in design.examples}
    sessions = {each.group: 0 for each in imported if each.group}
    for each in (each for each in imported if each.group):
        sessions[str(each.group)] = max(sessions[str(each.group)], each.row.training_sessions)
    most = max(sessions.values(), default=0)
    controls: set[str | None] = set()
    for name, count in sessions.items():
        is_named = bool(_NAMED_A_CONTROL.search(name)) and (count <= _ONLY_TESTED or count < most)
        if not trains.get(name, not (is_named or count == 0 < most)):
            controls.add(name)
    return controls


def imported_criterion(people: Sequence[ScoredPerson], design: Design) -> Criterion | None:
    """Return study.toml's criterion if imported people may have had it, as unequal numbers of sessions suggest."""
    trained = [each for each in people if each.source == "imported" and not each.untrained]
    lengths = {each.row.training_sessions for each in trained} - {0}
    if len(lengths) < 2 or any(row.measure != "accuracy" for each in trained for row in each.measures):
        return None
    return next((stage.criterion for stage in design.stages if stage.criterion), None)


def _missed_criterion(person: ScoredPerson, criterion: Criterion, most_sessions: int) -> bool:
    """Tell whether an excluded person had trained as long as anyone, and was still short of the criterion."""
    if person.row.status != "excluded" or person.row.training_sessions < most_sessions:
        return False
    training = {stage.name for stage in person.stages if stage.trains}
    rows = [row for row in person.measures if row.counted and row.stage in training]
    sessions = [row.session for row in rows]
    first, last = (tally_of([row for row in rows if row.session == end]) for end in (min(sessions), max(sessions)))
    return learning_index(first.accuracy, last.accuracy) < criterion.min_li


def complete_imports(people: Sequence[ScoredPerson], design: Design) -> list[ScoredPerson]:
    """Return everyone, and fill in the imported people's measure, who is a control, and whom a criterion dropped."""
    people = _on_one_measure(people)
    imported = [place for place, each in enumerate(people) if each.source == "imported"]
    controls = _controls([people[place] for place in imported], design)
    for place in (place for place in imported if people[place].group in controls):
        each = people[place]
        people[place] = replace(each, untrained=True, roles=dict.fromkeys(each.roles, Role(trained=False)))
    if criterion := imported_criterion(people, design):
        most = min(criterion.max_sessions, max(people[place].row.training_sessions for place in imported))
        for place in imported:
            people[place] = replace(people[place], dropped=_missed_criterion(people[place], criterion, most))
    return people

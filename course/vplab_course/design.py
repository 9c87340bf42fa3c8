"""The design in study.toml: groups, tasks and stages. It gives each person their course."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from pydantic import Field, model_validator
from vplab_core import limits
from vplab_core.errors import UserError, choose, suggest
from vplab_core.provenance import fingerprint
from vplab_core.settings import Name

from vplab_course.conditions import Table, TaskTables, check_defaults, conditions_of, filled, overlaid
from vplab_course.earlier import ThresholdValue
from vplab_course.groups import Group, Row, check_distinct
from vplab_course.planted import Planted
from vplab_course.stages import OUTLIER_THRESHOLD, Course, Stage, StageSettings
from vplab_course.task import Task

REFERENCE = "reference"
"""In study.toml, "$reference" stands for the reference orientation that is drawn for each person."""
_EXAMPLE_REFERENCE_DEG = 20.0


class StageEntry(StageSettings):
    """A stage as study.toml writes it, for all groups."""

    tasks: tuple[str, ...] | dict[str, tuple[str, ...]]
    """The names of the stage's tasks. If the groups differ, give a list for each, as { a = ["tilt"], b = [] }. A group
    with an empty list skips the stage."""


class ExampleCourse(NamedTuple):
    """The course of a typical person in one group, with one row of the counterbalancing."""

    group: str
    row: Row
    course: Course


@contextmanager
def _errors_under(place: str) -> Iterator[None]:
    """Begin each line of any `UserError` with the place in study.toml that it is about."""
    try:
        yield
    except UserError as error:
        raise UserError("\n".join(f"{place}: {line}" for line in str(error).splitlines())) from None


def _check_known(name: str, known: list[str], *, key: str, what: str) -> None:
    if name not in known:
        raise UserError(f"{key} names '{name}', and there is no such {what}. {suggest(name, known)}")


def _distinct_titles(titles: dict[str, str | None]) -> dict[str, str]:
    """Return the titles that are given, by name. One that is not unique gets the name added in brackets."""
    shown = [title or name for name, title in titles.items()]
    return {name: title if shown.count(title) == 1 else f"{title} ({name})" for name, title in titles.items() if title}


class Design(TaskTables):
    """A study's design."""

    groups: tuple[Group, ...] = Field((Group(name="all"),), min_length=1, max_length=limits.GROUPS)
    """The groups of the study. If you give none, there is a single group called "all"."""
    counterbalance: tuple[Row, ...] = Field((), max_length=limits.COUNTERBALANCE_ROWS)
    """The values to counterbalance, as rows such as { here = 135, there = 315 }. Each person gets the row that their
    group has used least. In a task, "$here" then stands for that row's value."""
    outlier_threshold: float = Field(OUTLIER_THRESHOLD, gt=0)
    """With constant stimuli, a trial is dropped if its reaction time lies further than this from the person's others.
    The unit is Sn, a robust measure of the spread of their reaction times."""
    tasks: dict[Name, Table] = Field(min_length=1, max_length=limits.TASKS)
    """The tasks, by name."""
    stages: tuple[StageEntry, ...] = Field(min_length=1, max_length=limits.STAGES)
    """The stages, in order."""
    observer: Planted = Planted()
    """The simulated people of `cohort`, `power` and rehearsals. Their effects are whatever you plant here."""

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        check_distinct("groups", [group.name for group in self.groups])
        check_distinct("stages", [stage.name for stage in self.stages])
        check_distinct("tasks", list(self.tasks))
        try:
            check_defaults(self, [self.written(name) for name in self.tasks])
            self._check_groups()
            self._check_rows()
            self._check_group_names()
            self._check_planted_names()
            self._check_size()
            for example in self.examples:
                self._check_course(example.group, example.course)
            self._check_unused_tasks()
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    @property
    def main_groups(self) -> list[Group]:
        """The groups that are not controls."""
        return [group for group in self.groups if not group.control]

    def chosen(self, names: Iterable[str]) -> list[Group]:
        """Return each named group once or, if none is named, those that are not controls."""
        return [self.group(name) for name in dict.fromkeys(names)] or self.main_groups

    def group(self, name: str) -> Group:
        """Return the group called `name`."""
        by_name = {group.name: group for group in self.groups}
        return by_name[choose("group", name, by_name)]

    @property
    def task_titles(self) -> dict[str, str]:
        """The titles of the tasks that have one, by name."""
        return _distinct_titles({name: written.get("title") for name, written in self.tasks.items()})

    @property
    def group_titles(self) -> dict[str, str]:
        """The titles of the groups that have one, by name."""
        return _distinct_titles({group.name: group.title for group in self.groups})

    def title_of(self, task: str) -> str:
        """Return a task's title, or else its name. Anything that the report has added in brackets is kept."""
        name, bracket, added = task.partition(" (")
        return self.task_titles.get(name, name) + bracket + added

    def row_in_turn(self, number: int) -> Row:
        """Return the row of the counterbalancing that a model's run gets. Runs are numbered from 1."""
        return self.counterbalance[(number - 1) % len(self.counterbalance)] if self.counterbalance else {}

    def course(self, group: str, row: Row, reference_deg: float) -> Course:
        """Return the course of a person, from what their enrolment gave them."""
        names: Row = {REFERENCE: reference_deg, **self.group(group).values, **row}
        stages = tuple(self._stage(entry, group, names) for entry in self.stages)
        used = dict.fromkeys(name for stage in stages for name in stage.tasks)
        tasks = tuple(task for name in used for task in self._conditions(name, group, names))
        return Course(stages=stages, tasks=tasks, outlier_threshold=self.outlier_threshold)

    @functools.cached_property
    def examples(self) -> list[ExampleCourse]:
        """A course for each group and each row of the counterbalancing."""
        return [
            ExampleCourse(group.name, row, self.course(group.name, row, _EXAMPLE_REFERENCE_DEG))
            for group in self.groups
            for row in self.counterbalance or ({},)
        ]

    def identity(self, *, only_group: str | None = None) -> str:
        """Return a hash of all that a model meets in the design, or in one group: the courses and first thresholds.

        Settings at their defaults are left out, so that adding a new setting to vplab changes no hash.
        """
        met = []
        for group, _, course in self.examples:
            if only_group not in (None, group):
                continue
            tasks = [
                (task.kinds, task.procedure.kind, f"{self.observer.first_threshold(course, task):.6g}")
                for task in course.tasks
            ]
            met.append([group, course.without_instructions().model_dump(mode="json", exclude_defaults=True), tasks])
        return fingerprint(met)

    def _stage(self, entry: StageEntry, group: str, names: Row) -> Stage:
        with _errors_under(f"stage '{entry.name}'"):
            written = entry.tasks[group] if isinstance(entry.tasks, dict) else entry.tasks
            tasks = filled(written, names, "tasks")
            for name in tasks:
                _check_known(str(name), list(self.tasks), key="tasks", what="task")
                if tasks.count(name) > 1:
                    raise UserError(f"tasks has '{name}' twice. Give it once, and raise tracks.")
        return Stage.model_validate(entry.model_dump() | {"tasks": tasks})

    def written(self, name: str, heirs: tuple[str, ...] = ()) -> Table:
        """Return a task's keys, with those that it inherits through `like`. `heirs` are the tasks that inherit it."""
        written = self.tasks[name]
        if written.get("like") is None:
            return written
        like = str(written["like"])
        _check_known(like, list(self.tasks), key=f"tasks.{name}.like", what="task")
        if like in (name, *heirs):
            raise UserError(f"tasks.{name}.like leads back to '{name}'. Write one of these tasks in full.")
        return overlaid(self.written(like, (*heirs, name)), written)

    def _conditions(self, name: str, group: str, names: Row, dependants: tuple[str, ...] = ()) -> list[Task]:
        """Return a task's conditions. `dependants` are the tasks that need its threshold, which reveal a cycle."""
        written = self.written(name)
        changes = written.get("groups", {}).get(group, {})

        def typical(earlier: ThresholdValue) -> float:
            return self._source(earlier, group, names, dependants=(*dependants, name)).procedure.typical_threshold

        with _errors_under(f"tasks.{name}, for group '{group}'" if changes else f"tasks.{name}"):
            conditions = list(
                conditions_of(name, defaults=self, written=written, by_group=changes, names=names, typical=typical)
            )
            if (other := conditions[0].compare_with) is not None:
                _check_known(other, list(self.tasks), key="compare_with", what="task")
        return conditions

    def _source(self, earlier: ThresholdValue, group: str, names: Row, dependants: tuple[str, ...]) -> Task:
        """Return the task and condition from whose threshold a value comes."""
        key, name = f"{earlier.key}.threshold", earlier.threshold
        _check_known(name, list(self.tasks), key=key, what="task")
        if name in dependants:
            raise UserError(f"{key} names '{name}', which needs that threshold itself. Measure it with another task.")
        conditions = {task.condition: task for task in self._conditions(name, group, names, dependants)}
        if earlier.condition not in conditions:
            hint = suggest(earlier.condition, conditions) if any(conditions) else "That task has none: leave it out."
            raise UserError(f"{earlier.key}.condition must name one condition of '{name}'. {hint}")
        if conditions[earlier.condition].measure != "threshold":
            raise UserError(f"{key} names '{name}', whose levels are constant. Give it a staircase or QUEST+.")
        return conditions[earlier.condition]

    def _any_names(self, group: str) -> Row:
        """Return a value for each "$name", for the checks in which any person of a group will do."""
        return {REFERENCE: 0.0, **self.group(group).values, **self.row_in_turn(1)}

    def _check_groups(self) -> None:
        main = self.main_groups
        if not main:
            raise UserError("every group is a control; set control = false for at least one")
        for group in main:
            if group.factors.keys() != main[0].factors.keys():
                raise UserError(f"groups '{main[0].name}' and '{group.name}' must name the same factors")
        for group in self.groups:
            if twice := group.values.keys() & self.row_in_turn(1).keys():
                raise UserError(f"{min(twice)} is in counterbalance, and in the values of '{group.name}'. Rename one.")

    def _check_rows(self) -> None:
        for number, row in enumerate(self.counterbalance, 1):
            if row.keys() != self.counterbalance[0].keys() or self.counterbalance.count(row) > 1:
                raise UserError(f"counterbalance[{number}]: give each row the same names, and no row twice.")

    def _check_group_names(self) -> None:
        groups = [group.name for group in self.groups]
        for name, written in self.tasks.items():
            changes = written.get("groups", {})
            if not (isinstance(changes, dict) and all(isinstance(table, dict) for table in changes.values())):
                raise UserError(f"tasks.{name}.groups holds a table for a group. Write [tasks.{name}.groups.GROUP].")
            for group in changes:
                _check_known(group, groups, key=f"tasks.{name}.groups", what="group")
        for stage in self.stages:
            if isinstance(stage.tasks, dict):
                for group in stage.tasks:
                    _check_known(group, groups, key=f"stage '{stage.name}': tasks", what="group")
                for group in groups:
                    if group not in stage.tasks:
                        raise UserError(
                            f"stage '{stage.name}': tasks lacks '{group}'. Add it; {group} = [] skips the stage."
                        )

    def _check_planted_names(self) -> None:
        groups = [group.name for group in self.groups]
        for group, shares in self.observer.transfer.items():
            _check_known(group, groups, key="observer.transfer", what="group")
            for task in shares:
                _check_known(task, list(self.tasks), key=f"observer.transfer.{group}", what="task")
        for group in self.observer.learning:
            _check_known(group, groups, key="observer.learning", what="group")
        for task in self.observer.threshold:
            _check_known(task, list(self.tasks), key="observer.threshold", what="task")

    def _check_size(self) -> None:
        """Refuse a design with too many stimuli to check, as soon as the count passes the limit."""
        count = 0
        for group in self.groups:
            names = self._any_names(group.name)
            used = {name for entry in self.stages for name in self._stage(entry, group.name, names).tasks}
            for name in self.tasks:
                if name not in used:
                    continue
                pairs = sum(task.kinds_of_trial // 2 for task in self._conditions(name, group.name, names))
                count += pairs * max(len(self.counterbalance), 1)
                what = "Stimuli, over all groups, rows of counterbalance, tasks, split and vary"
                limits.check_count(what, count, limits.DESIGN_STIMULI, "Use fewer values.")

    def _check_course(self, group: str, course: Course) -> None:
        if not course.taken:
            raise UserError(f"stages: group '{group}' has no task in any of them. Give it one.")
        sessions = sum(stage.most_sessions for stage in course.taken)
        limits.check_count(f"stages, sessions of group '{group}'", sessions, limits.PERSON_SESSIONS, "Use fewer.")
        for stage in course.taken:
            with _errors_under(f"stage '{stage.name}'"):
                _check_stage(course, stage)
        for task in course.tasks:
            if len(others := course.comparisons(task)) > 1:
                raise UserError(
                    f"tasks.{task.name}: group '{group}' trains on {' and '.join(others)}, which both judge "
                    f'{task.judged}. Say which to measure transfer against, as compare_with = "{others[0]}".'
                )
            self._check_planted(course, task)

    def _check_planted(self, course: Course, task: Task) -> None:
        if self.observer.measure == "accuracy" and task.measure != "accuracy":
            raise UserError(
                f"observer: baseline and gain plant accuracy, and '{task.name}' is not measured by it. "
                "Use threshold and improvement."
            )
        if self.observer.baseline is not None and self.observer.baseline < task.chance:
            raise UserError(
                f"observer.baseline is below chance in '{task.name}', which is {task.chance:.3g}. Raise it."
            )
        planted = self.observer.threshold.get(task.name)
        count = sum(other.name == task.name for other in course.tasks)
        if isinstance(planted, tuple) and len(planted) != count:
            raise UserError(f"observer.threshold.{task.name} needs one number, or one for each of {count} conditions.")

    def _check_unused_tasks(self) -> None:
        """Check the tasks that no stage uses and no other task is `like`, so that their mistakes are found too."""
        used = {task.name for example in self.examples for task in example.course.tasks}
        inherited_from = {written.get("like") for written in self.tasks.values()}
        for name, written in self.tasks.items():
            if name not in used | inherited_from:
                group = next(iter(written.get("groups", {})), self.groups[0].name)
                self._conditions(name, group, self._any_names(group))


def _check_stage(course: Course, stage: Stage) -> None:
    total = course.main_trials(stage)
    lengths = [task.procedure.length for task in course.tasks_of(stage)]
    limits.check_count("trials in a session", total, limits.SESSION_TRIALS, "Lower tracks, trials or repeats.")
    if stage.blocks > (total if stage.mix == "interleaved" else min(lengths)):
        raise UserError(f"blocks = {stage.blocks} would leave a block empty. Lower it.")
    if stage.criterion and not course.by_accuracy(stage):
        raise UserError("the criterion goes by accuracy, and not by a threshold or d′. Use sessions.")
    tasks = course.tasks_of(stage)
    if len({task.trial.background for task in tasks}) > 1:
        raise UserError("its tasks differ in trial.background, to which the eye must adapt. Give each its own stage.")
    if stage.performance and any(task.main.feedback_valid < 1 for task in tasks):
        raise UserError("performance shows the true score, which would betray false feedback. Remove one of them.")
    before = {each.name: each.tasks for each in course.stages[: course.stages.index(stage)]}
    if stage.since and not before.get(stage.since):
        hint = suggest(stage.since, [name for name, own in before.items() if own])
        raise UserError(f"since = '{stage.since}' must name an earlier stage that each of its groups takes. {hint}")
    for task in tasks:
        for earlier in task.earlier:
            if earlier.threshold not in before.get(earlier.stage, ()):
                raise UserError(
                    f"tasks.{task.name}.{earlier.key} takes the threshold of '{earlier.threshold}' in a stage "
                    f"'{earlier.stage}', and no earlier stage of that name has that task. Add it to one, in each group."
                )

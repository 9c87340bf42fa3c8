"""The sentences that every kind of task has, with the durations and the levels that were really shown."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from vplab_core.errors import counted
from vplab_course.procedures.constant import Constant
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase
from vplab_course.task import Task
from vplab_course.trial import to_frames
from vplab_stimuli.units import unit_of

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import capital, percent, series
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.methods.stimuli import MOST_VALUES, either

TaskType = TypeVar("TaskType", bound=Task)


class TaskAsShown(NamedTuple, Generic[TaskType]):
    """One task as it was really shown to some people, in all its conditions."""

    tasks: list[TaskType]
    """The task, once for each person and condition."""
    refresh_rates_hz: set[float]
    contrasts: set[float]
    """The contrasts that the screens really gave. Only a template task has them."""
    orientation_drawn: set[bool]
    """For each task, whether its orientation was the reference that was drawn at random for the person."""

    @property
    def task(self) -> TaskType:
        """The first of the tasks, which stands for what they all have in common."""
        return self.tasks[0]

    def setting(self, read: Callable[[TaskType], float], unit: str = "") -> str:
        """List the values of the setting that `read` takes from a task."""
        return either(map(read, self.tasks), unit)

    def duration(self, read: Callable[[TaskType], float]) -> str:
        """List the durations that `read` takes from a task, each rounded to the whole frames that were shown."""
        seconds = {to_frames(read(task), rate) / rate for task in self.tasks for rate in self.refresh_rates_hz}
        return either((round(1000 * each) for each in seconds), " ms") if max(seconds) < 1 else either(seconds, " s")


Aspects = dict[Callable[[TaskAsShown[TaskType]], str], str]
"""The functions that each describe one aspect of a task, such as its timing. Each returns its sentences on separate
lines, or "" if the task lacks that aspect. Its value here is what to say of a task that lacks what the first task
had."""


def _uncapitalised(sentence: str) -> str:
    return sentence if sentence.startswith("QUEST") else sentence[0].lower() + sentence[1:]


def by_groups(sample: Sample, sentences: dict[str, str]) -> str:
    """Join each group's sentence, naming the groups only if their sentences differ."""
    groups: dict[str, list[str]] = {}
    for group, sentence in sentences.items():
        groups.setdefault(sentence, []).append(sample.grouping.called(group))
    if len(groups) == 1:
        return next(iter(groups))
    return " ".join(
        f"In the group{'s' * (len(names) > 1)} {series(names)}, {_uncapitalised(sentence)}"
        for sentence, names in groups.items()
        if sentence
    )


def fixation_rule(shown: TaskAsShown[Any]) -> str:
    """Say how fixation was controlled, and which trials were repeated."""
    if shown.task.trial.tracked:
        window = shown.setting(lambda task: task.trial.fixation_window_deg, "°")
        return f"Trials with no answer, or on which gaze left a window {window} wide, were repeated."
    return "They were asked to fixate, and their gaze was not tracked. Trials with no answer were repeated."


def _constant_levels(shown: TaskAsShown[Any], procedure: Constant, *, level: str, unit: str) -> str:
    levels = set()
    for task in shown.tasks:
        for rate in shown.refresh_rates_hz:
            levels |= {task.shown(value, rate) for value in task.procedure.counts() if value}
    values = either(levels, unit)
    if any(earlier.path[0] == "procedure" for earlier in shown.task.earlier):
        values = f"each person’s own ({values})"
    elif len(levels) > MOST_VALUES:
        values = f"one of {len(levels)} values from {values}"
    each = " each, in random order," if len(procedure.counts()) > 1 else ""
    zero = f", and 0 on {procedure.zero_trials} more" if procedure.zero_trials else ""
    return f"{capital(level)} was {values}, on {counted(procedure.repeats, 'trial')}{each} in a run{zero}."


def _staircase(shown: TaskAsShown[Any], *, level: str, unit: str, trials: str) -> str:
    staircases = [each.procedure for each in shown.tasks if isinstance(each.procedure, Staircase)]
    aim = either((round(each.percent_correct, 1) for each in staircases), "%")
    start = either((each.easy_level for each in staircases), unit)
    if any(each.start == "previous" for each in staircases):
        start += ", and later the last threshold"
    sizes = (series((f"{step:g}" for step in each.step_log10), "and then") for each in staircases)
    steps = ", or ".join(dict.fromkeys(sizes))
    shrinking = " (shrinking with the reversals)" if any(len(each.step_log10) > 1 for each in staircases) else ""
    ratios = {each.step_ratio for each in staircases}
    ratio = f", steps down were {either(ratios)} times as large" if ratios != {1} else ""
    reversals = [each.reversals for each in staircases if each.reversals]
    end = f", or ended at reversal {either(reversals)}" if reversals else ""
    return (
        f"A {either(each.down for each in staircases)}-down 1-up staircase set {level}, aiming at {aim} correct.\n"
        f"The staircase started at {start}, its steps were {steps} log10 units{shrinking}{ratio}, and a run had "
        f"{trials} trials{end}."
    )


def levels_sentence(shown: TaskAsShown[Any], level: str) -> str:
    """Say how the procedure set the level. `level` names it in words, such as "the difference in orientation"."""
    task = shown.task
    procedure = task.procedure
    unit = unit_of(task.level_field)
    if isinstance(procedure, Constant):
        return _constant_levels(shown, procedure, level=level, unit=unit)
    trials = shown.setting(lambda each: each.procedure.length)
    if isinstance(procedure, QuestPlus):
        quests = [each.procedure for each in shown.tasks if isinstance(each.procedure, QuestPlus)]
        lowest, highest = either(each.min for each in quests), either((each.max for each in quests), unit)
        return (
            f"QUEST+, after {Citation.WATSON}, set {level} between {lowest} and {highest} in runs of {trials} trials, "
            f"assuming a Weibull function with a slope of {either(each.slope for each in quests)} "
            f"and a lapse rate of {either(each.lapse for each in quests)}."
        )
    if isinstance(procedure, Staircase):
        return _staircase(shown, level=level, unit=unit, trials=trials)
    return f"The procedure “{procedure.kind}” set {level}, in runs of {trials} trials."


def _practice(shown: TaskAsShown[Any]) -> str:
    if not shown.task.practice:
        return ""
    trials = counted(shown.task.practice, "practice trial")
    return f"In each session, the task’s first block was preceded by {trials} with feedback, which did not count."


def _background(shown: TaskAsShown[Any]) -> str:
    backgrounds = [task.trial.background for task in shown.tasks if task.trial.background is not None]
    if backgrounds and not any(backgrounds):
        return "The background was the screen’s black, and contrasts are shares of its white."
    return f"The background was set to {either(backgrounds, ' cd/m²')}." if backgrounds else ""


def _from_earlier_thresholds(shown: TaskAsShown[Any]) -> str:
    return " ".join(
        f"For each person, {earlier.key} was {earlier.times:g} times their own threshold in “{earlier.threshold}”, as "
        f"the runs of the stage “{earlier.stage}” gave it."
        for earlier in shown.task.earlier
    )


def _false_feedback(shown: TaskAsShown[Any]) -> str:
    shares = sorted({scored.feedback_valid for task in shown.tasks for scored in task.scored_questions})
    if shares == [1]:
        return ""
    return f"Feedback was true with a probability of {series(map(percent, shares), 'or')}, and otherwise reversed."


COMMON_ASPECTS: Aspects[Any] = {
    _from_earlier_thresholds: "No value came from an earlier threshold.",
    _background: "The background was the usual one.",
    _false_feedback: "Any feedback was true.",
    _practice: "It had no practice trials.",
}

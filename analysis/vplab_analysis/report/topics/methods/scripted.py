"""The sentences that describe a scripted task, which is one that lists its own scenes."""

from collections.abc import Sequence
from typing import Any

from vplab_course.script import SAME, FieldPath, SceneEntry
from vplab_course.scripted import SOA, ScriptedTask
from vplab_course.task import TaskQuestion

from vplab_analysis.report.phrases import capital, noun_of, series
from vplab_analysis.report.topics.methods.common import (
    COMMON_ASPECTS,
    Aspects,
    TaskAsShown,
    fixation_rule,
    levels_sentence,
)
from vplab_analysis.report.topics.methods.stimuli import any_of, described

_KEYWORDS = {
    "level": "the level",
    "+level": "its own plus the level",
    "-level": "its own minus the level",
    SAME: "unchanged",
}
"""What the report says for the words that a script may write in place of a value."""
_DEVICES = {"keys": "by key", "click": "by a click", "gaze": "by looking at a red or a green target"}


def _field(target: FieldPath) -> str:
    """Name a field that the script sets, such as "the orientation of “target”"."""
    if target.field == "show":
        return f"what “{target.name}” showed"
    part = {"item": "the items of ", "odd": "the odd items of "}.get(target.field.partition(".")[0], "")
    return f"the {noun_of(target.last)} of {part}“{target.name}”"


def _value(target: FieldPath, value: Any) -> str:
    if isinstance(value, str) and value in _KEYWORDS:
        return _KEYWORDS[value]
    if target.field == "show":
        return series(f"“{name}”" for name in ([value] if isinstance(value, str) else value)) or "nothing"
    return any_of(target.last, [value])


def _stimuli(shown: TaskAsShown[ScriptedTask]) -> str:
    """Describe each stimulus, without the fields that the script replaces. Like stimuli share a sentence."""
    task = shown.task
    replaced = [
        task.targets[path]
        for _, path, values in task.written()
        if not any(each in (SAME, "+level", "-level") for each in values)
    ]
    names_by_description: dict[str, list[str]] = {}
    for name in task.stimuli:
        without = [target.field for target in replaced if target.name == name and not target.of_scene]
        versions = [each.stimuli[name] for each in shown.tasks if name in each.stimuli]
        is_set = any(target.name == name for target in task.targets.values())
        is_seen = is_set or any(stimulus.look() is not None for stimulus in versions)
        names_by_description.setdefault(described(versions, without) if is_seen else "left out", []).append(f"“{name}”")
    return "\n".join(
        f"The stimulus {alike[0]} was {text}." if len(alike) == 1 else f"The stimuli {series(alike)} were each {text}."
        for text, alike in names_by_description.items()
    )


def _scene(shown: TaskAsShown[ScriptedTask], place: int, scene: SceneEntry) -> str:
    is_set = any(target == FieldPath(scene.name, "duration_s", of_scene=True) for target in shown.task.targets.values())
    duration = "a time that varied" if is_set else shown.duration(lambda task: task.scenes[place].duration_s or 0)
    if (FieldPath(scene.name, "duration_s", of_scene=True), "level") in shown.task.level_uses:
        duration = "the SOA" if scene.since else "for the level"
    if scene.since:
        duration = f"until {duration} after the onset of “{scene.since}”"
    showing = f", with {series(f'“{name}”' for name in scene.show)}" if scene.show else ""
    return f"“{scene.name}” ({duration}{showing})"


def _scenes(shown: TaskAsShown[ScriptedTask]) -> str:
    alike = shown._replace(tasks=[task for task in shown.tasks if len(task.scenes) == len(shown.task.scenes)])
    return f"A trial had the scenes {series(_scene(alike, *each) for each in enumerate(shown.task.scenes))}."


def _values(target: FieldPath, values: Sequence[Any]) -> str:
    """List the values that a field had in the task's conditions and for different people."""
    if any(isinstance(value, str) and value in _KEYWORDS for value in values) or target.field == "show":
        return series(dict.fromkeys(_value(target, value) for value in values), "or")
    return any_of(target.last, values)


def _changes(shown: TaskAsShown[ScriptedTask]) -> str:
    """Say which fields were set to a fixed value, and which varied at random. The level has a sentence of its own."""
    fixed, varied = [], []
    for path, target in shown.task.targets.items():
        values = [task.set[path] for task in shown.tasks if task.set.get(path, "level") != "level"]
        if values:
            fixed.append(f"{_field(target)} was {_values(target, values)}")
        if values := [value for task in shown.tasks for value in task.vary.get(path, ())]:
            varied.append(f"{_field(target)} on a trial was {_values(target, values)}")
    return "\n".join([*(f"{capital(each)}." for each in fixed), *(f"{capital(each)}, at random." for each in varied)])


def _question(shown: TaskAsShown[ScriptedTask], task_question: TaskQuestion, opening: str) -> str:
    task, question = shown.task, task_question.question
    how = f"{_DEVICES[question.device]} within {shown.duration(lambda _: question.response_s)}"
    choices = series(question.choices, "or")
    asked_in = f"“{task.questions[question.name].text or question.name}”"
    if task_question.role == "rating":
        return f"{opening} gave a rating, {asked_in} ({choices}), {how}."
    settings = []
    for path in task.questions[question.name].set:
        lists = [each.questions[question.name].set.get(path) for each in shown.tasks if question.name in each.questions]
        by_choice = [_values(task.targets[path], values) for values in zip(*filter(None, lists), strict=False)]
        by_choice = [f"({words})" if " or " in words else words for words in by_choice]
        settings.append(f"{_field(task.targets[path])} was {series(by_choice, 'or')}")
    text = f"{opening} answered {asked_in} ({choices}) {how}.\nFor these choices, {series(settings)}."
    if task_question.role == "check":
        text += "\nAfter a wrong answer to it, the trial did not count and was repeated."
    if task_question.signal is not None:
        text += f"\nThe choice “{question.choices[task_question.signal]}” was the signal."
    return text


def _questions(shown: TaskAsShown[ScriptedTask]) -> str:
    questions = shown.task.task_questions
    openings = ["People first" if len(questions) > 1 else "People", *["They then"] * (len(questions) - 1)]
    sentences = [_question(shown, question, opening) for question, opening in zip(questions, openings, strict=True)]
    return "\n".join([*sentences, fixation_rule(shown)])


def _levels(shown: TaskAsShown[ScriptedTask]) -> str:
    task = shown.task
    target, word = task.level_uses[0]
    if task.level_field == SOA:
        since = next(scene.since for scene in task.scenes if scene.name == target.name)
        return levels_sentence(shown, f"the time from the onset of “{since}” to the end of “{target.name}” (SOA)")
    if word == "level" and len(task.level_uses) == 1 and str(target) in task.set:
        return levels_sentence(shown, _field(target))
    also = [_field(each) for each, _ in task.level_uses if task.set.get(str(each)) == "level"]
    difference = "" if word == "level" else "difference in "
    meaning = f"which was {series(also)}" if also else f"a {difference}{noun_of(target.last)}"
    return levels_sentence(shown, f"the level ({meaning})")


ASPECTS: Aspects[ScriptedTask] = {
    _stimuli: "",
    _scenes: "",
    _changes: "Nothing else varied.",
    _questions: "",
    _levels: "",
    **COMMON_ASPECTS,
}

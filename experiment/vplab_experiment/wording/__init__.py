"""A task's instructions, worded from what its trials really show."""

from collections.abc import Sequence

from vplab_course.scripted import ScriptedTask
from vplab_course.stages import Stage
from vplab_course.task import Task, TaskQuestion
from vplab_course.template import TemplateTask
from vplab_course.trial import Question

from vplab_experiment.instructions import continue_name, key_name
from vplab_experiment.wording import scripted, template

_MEANINGS = {
    "screen": "a tick means right, and a cross means wrong.",
    "tone": "a high tone means right, and a low tone means wrong.",
    "colour": "a green dot means right, and a red dot means wrong.",
}


def rule_of(task: Task) -> tuple[object, ...]:
    """Return what the observer must know in order to answer, whatever the words in which they are told it."""
    if isinstance(task, TemplateTask):
        return template.rule_of(task)
    return task.judged, *((question.choices, question.device, question.keys) for question in task.trial_questions)


def exemplars(tasks: Sequence[Task]) -> list[tuple[Task, Question]]:
    """Return the questions that need a picture of each answer, among tasks that share their instructions.

    A question that is answered by clicking on pictures needs none.
    """
    if templates := [task for task in tasks if isinstance(task, TemplateTask)]:
        return [(task, task.main.question) for task in template.exemplars(templates)]
    task = tasks[0]
    assert isinstance(task, ScriptedTask)
    scored = (each.question for each in task.scored_questions)
    return [(task, question) for question in scored if not task.offers_pictures(question)]


def _signal_meaning(task_question: TaskQuestion, *, practice: bool, allowed: bool) -> str:
    signal = task_question.feedback_in(practice=practice, allowed=allowed)
    if signal == "tone" and task_question.question.device == "gaze":
        return "a high tone means right, and a low tone means wrong or that the trial did not count."
    return _MEANINGS[signal] if signal else ""


def _feedback(task_question: TaskQuestion, stage: Stage, *, practice: bool) -> str:
    """Say what follows an answer. False feedback is described as true feedback is."""
    if meaning := _signal_meaning(task_question, practice=False, allowed=stage.feedback):
        return meaning.capitalize()
    has_score = stage.feedback and task_question.feedback == "block"
    if practice:
        later = "are told your score at the end of each block" if has_score else "are not told"
        return f"In practice, {_signal_meaning(task_question, practice=True, allowed=False)} After that, you {later}."
    return (
        "You are told your score at the end of each block."
        if has_score
        else "You are not told whether an answer was right."
    )


def _default_instructions(task: Task, stage: Stage, tasks: Sequence[Task]) -> str:
    """Write a task's instructions. What holds for only some of a stage's tasks is said of all, so they read alike."""
    practice = any(other.practice for other in tasks)
    feedback = {each.question.name: _feedback(each, stage, practice=practice) for each in task.scored_questions}
    if isinstance(task, TemplateTask):
        paragraphs = [*template.paragraphs(task, tasks), *feedback.values()]
    else:
        assert isinstance(task, ScriptedTask)
        paragraphs = scripted.paragraphs(task, feedback)
    return "\n\n".join([*paragraphs, "Press {continue} to go on."])


def _response_names(question: Question) -> list[str]:
    """Name what is pressed, clicked on or looked at for each choice."""
    if question.device == "gaze":
        return ["RED", "GREEN"]
    return [key_name(key) for key in question.keys] or list(question.choices)


def task_instructions(stage: Stage, tasks: Sequence[Task]) -> dict[str, str]:
    """Return the instructions of a stage's tasks by label: the lab's text or else vplab's, with the keys filled in."""
    texts = {}
    for task in tasks:
        more, less, *_ = _response_names(task.main.question)
        text = _default_instructions(task, stage, tasks) if task.instructions is None else task.instructions
        text = text.replace("{answers}", "\n".join(map(scripted.how_to_answer, task.trial_questions)))
        text = text.replace("{more}", more).replace("{less}", less)
        texts[task.label] = text.replace("{continue}", continue_name(task.trial))
    return texts

"""The instructions of a task that writes its own scenes. Only its author knows what they mean, so these are general."""

from collections.abc import Mapping

from vplab_course.scripted import ScriptedTask
from vplab_course.trial import Question

from vplab_experiment.instructions import key_name

_ORDINALS = ("First", "Then")


def how_to_answer(question: Question) -> str:
    """Say what is done for each choice."""
    if question.device == "click":
        return "Click on your answer."
    if question.device == "gaze":
        return "Look at RED for {} or at GREEN for {}.".format(*question.choices)
    keys = [key_name(key) for key in question.keys]
    pairs = zip(keys, question.choices, strict=True)
    *most, last = (key if key == choice.upper() else f"{key} for {choice}" for key, choice in pairs)
    return f"Press {', '.join(most)} or {last}."


def paragraphs(task: ScriptedTask, feedback: Mapping[str, str]) -> list[str]:
    """Return paragraphs on what is seen, and on each question. `feedback` has a sentence for each scored question."""
    same_feedback = len(set(feedback.values())) == 1
    texts = ["Keep your eyes on the dot in the centre. You will see a brief display. If you are unsure, guess."]
    for number, task_question in enumerate(task.task_questions):
        name = task_question.question.name
        text = task.questions[name].text or ("How sure are you?" if task_question.role == "rating" else "Which was it?")
        opening = f"{_ORDINALS[min(number, 1)]}: " if len(task.task_questions) > 1 else ""
        own_feedback = "" if same_feedback else feedback.get(name, "")
        texts.append(f"{opening}{text}\n{how_to_answer(task_question.question)} {own_feedback}".strip())
    return [*texts, next(iter(feedback.values()))] if same_feedback else texts

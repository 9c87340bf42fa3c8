"""A task's instructions, worded from what its trials really show."""

from collections.abc import Sequence

from vplab_course.stages import Stage
from vplab_course.task import Task
from vplab_stimuli.dots import Dots
from vplab_stimuli.stimulus import Stimulus
from vplab_stimuli.vernier import Vernier

from vplab_experiment.instructions import continue_name, key_name

_NOUNS: dict[type[Stimulus], str] = {Dots: "cloud of moving dots", Vernier: "pair of lines"}
_TWO_INTERVALS = {
    "orientation_deg": "Which of them is turned further counterclockwise?",
    "motion_deg": "Which of them moves in the more counterclockwise direction?",
    "offset_deg": "In which of them is the step between the lines more counterclockwise?",
    "contrast": "Which of them is stronger?",
    "frequency_cpd": "Which of them has finer stripes?",
    "size_deg": "Which of them is larger?",
    "coherence": "In which of them do more dots move together?",
    "speed_deg_s": "Which of them is faster?",
}
_PERIODS_DEG = {"orientation_deg": 180, "motion_deg": 360}
_ORIENTATIONS: dict[float, str] = {0: "vertical", 45: "the diagonal \\", 90: "horizontal", 135: "the diagonal /"}
_DIRECTIONS: dict[float, str] = {0: "rightward", 90: "upward", 180: "leftward", 270: "downward"}
_SIDES: dict[tuple[str, float], tuple[str, str]] = {
    ("orientation_deg", 0): ("top to the left", "top to the right"),
    ("orientation_deg", 90): ("left end lower", "right end lower"),
    ("offset_deg", 0): ("upper line to the left", "upper line to the right"),
    ("offset_deg", 90): ("left line lower", "right line lower"),
    ("motion_deg", 0): ("up", "down"),
    ("motion_deg", 90): ("to the left", "to the right"),
    ("motion_deg", 180): ("down", "up"),
    ("motion_deg", 270): ("to the right", "to the left"),
}
"""Plainer words for counterclockwise and clockwise, by the judged field and the base angle."""


def _base_angle(task: Task) -> float | None:
    """Return the stimulus's orientation or direction, if it is always the same."""
    field = "motion_deg" if task.judge == "motion_deg" else "orientation_deg"
    angles = set()
    for variant in task.variants:
        values = variant.values()
        angles.add((values.get(field, 0) + values.get("reference_shift_deg", 0)) % _PERIODS_DEG[field])
    return angles.pop() if len(angles) == 1 else None


def _is_turn(task: Task) -> bool:
    return task.answers[0] == "counterclockwise"


def _turn_question(task: Task) -> str:
    if task.judge == "offset_deg":
        return "Is the step between the two lines counterclockwise or clockwise?"
    moves = task.judge == "motion_deg"
    names = _DIRECTIONS if moves else _ORIENTATIONS
    angle = _base_angle(task)
    if task.trial.reference != "none":
        base = "the reference"
    elif angle in names:
        base = names[angle]
    else:
        base = "its average"
    what = "its motion" if moves else "it"
    return f"Is {what} turned counterclockwise or clockwise from {base}?"


def _question(task: Task) -> str:
    noun = task.judge.removesuffix("_deg").replace("_", " ")
    if task.detects:
        return "In which interval was it?"
    if task.trial.intervals == 2:
        return _TWO_INTERVALS.get(task.judge, f"Which of them has the greater {noun}?")
    if _is_turn(task):
        return _turn_question(task)
    return f"Is its {noun} more or less than usual?"


def _answers(task: Task) -> str:
    """Return a line for each answer. Its key or its colour is still to be filled in."""
    more, less = map(str.capitalize, task.answers)
    angle = _base_angle(task) if _is_turn(task) else None
    if angle is not None and (sides := _SIDES.get((task.judge, angle))):
        more += f" ({sides[0]})"
        less += f" ({sides[1]})"
    verb = "press" if task.trial.answer == "keys" else "look at"
    return f"{more}: {verb} {{more}}\n{less}: {verb} {{less}}"


def _seen(task: Task) -> str:
    """Say what a trial shows, in its order."""
    noun = _NOUNS.get(type(task.stimulus), "pattern")
    then = "First comes the reference. Then you" if task.trial.reference == "every-trial" else "You"
    if task.detects:
        sign = "disappear" if task.hides_fixation else "turn white"
        return (
            f"{then} will see the dot {sign} twice, which marks two short intervals. "
            f"Only one of them has a {noun}, and it may be very faint."
        )
    if task.trial.intervals == 2:
        return f"{then} will see a {noun}, and then a second one in the same place."
    return f"{then} will see a {noun} for a moment."


def _distractions(task: Task, *, noisy: bool) -> str:
    sentences = []
    if noisy:
        sentences.append("Speckles may appear with it.")
    if task.trial.mask_s:
        sentences.append("A speckled patch follows each time.")
    return " ".join([*sentences, "Ignore the speckles."]) if sentences else ""


def _how_to_answer(task: Task) -> str:
    trial = task.trial
    limit = f"within {trial.response_s:g} s"
    if trial.answer == "gaze":
        return f"Wait for a red and a green disc, which may change sides. Then answer with your eyes, {limit}."
    if trial.delayed:
        return f"Wait until the dot becomes a ring, and then answer {limit}."
    return f"Answer {limit}."


def _feedback(task: Task, stage: Stage, *, practice: bool) -> str:
    meaning = "a tick means right, and a cross means wrong."
    if task.trial.feedback == "tone":
        meaning = "a high tone means right, and a low tone means wrong."
        if task.trial.answer == "gaze":
            meaning = "a high tone means right, and a low tone means wrong or that the trial did not count."
    if stage.feedback:
        return meaning.capitalize()
    if practice:
        return f"In practice, {meaning} After that, you are not told."
    return "You are not told whether an answer was right."


def _worded(task: Task, stage: Stage, tasks: Sequence[Task]) -> str:
    """Word a task. What is true of only some of a stage's tasks is said for all, so that like tasks read alike."""
    noisy = any(variant.noise_sd for other in tasks for variant in other.variants)
    practice = any(other.practice for other in tasks)
    paragraphs = [
        f"Keep your eyes on the dot in the centre. {_seen(task)} {_distractions(task, noisy=noisy)}".strip(),
        f"{_question(task)}\nIf you are unsure, guess. {_how_to_answer(task)}",
        _answers(task),
        _feedback(task, stage, practice=practice),
        "Press {continue} to go on.",
    ]
    return "\n\n".join(paragraphs)


def task_instructions(stage: Stage, tasks: Sequence[Task]) -> dict[str, str]:
    """Return the instructions of a stage's tasks by label: their own words or else ours, with the keys filled in."""
    texts = {}
    for task in tasks:
        trial = task.trial
        more, less = ("RED", "GREEN") if trial.answer == "gaze" else map(key_name, trial.keys)
        text = _worded(task, stage, tasks) if task.instructions is None else task.instructions
        text = text.replace("{more}", more).replace("{less}", less)
        texts[task.label] = text.replace("{continue}", continue_name(trial))
    return texts

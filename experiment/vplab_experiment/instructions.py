"""The words on the screen."""

from vplab_core.settings import Settings, Text
from vplab_course.task import Task
from vplab_course.trial import Outcome

_GO_ON = "Press {continue} to go on."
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


class Instructions(Settings):
    """The words on the screen. Translate them freely; they may change while a study runs."""

    welcome: Text = "Welcome. Sit still, and be as accurate as you can.\n\nPress the space bar to begin."
    """At the start of each sitting."""
    examples: Text = "Here is each answer, made easy to see.\n\nPress the space bar to go on."
    """Above a picture of each answer, after a task's instructions. "" leaves that screen out."""
    no_fixation: Text = "Look at the dot as soon as it appears."
    """In practice, after an attempt in which the gaze did not reach the fixation point."""
    fixation_break: Text = "Your eyes left the dot too early."
    """In practice, after a fixation break."""
    blink: Text = "You blinked. Try to blink between trials."
    """In practice, after a blink."""
    late: Text = "Too slow. Answer a little sooner."
    """In practice, after an attempt with no answer in time."""
    dropped_frame: Text = "The screen stuttered. That was not your fault."
    """In practice, after a dropped frame."""
    practice_over: Text = "That was the practice.\n\nPress the space bar to start, or W to practise again."
    """After the practice."""
    reminder: Text = "This is your reference."
    """Above each reminder of the reference."""
    performance: Text = "{percent}% correct in this block so far.\n\nPress the space bar to go on."
    """In the middle of each block. {percent} is filled in."""
    rest: Text = "Block {block} of {blocks} is done. Take a break.\n\nPress the space bar to go on."
    """Between blocks. {block} and {blocks} are filled in."""
    paused: Text = "Paused. Please wait for the experimenter."
    """During a pause. The operator's keys are listed in the terminal."""
    goodbye: Text = "That is all for today. Thank you!"
    """At the end."""

    def after(self, outcome: Outcome) -> str:
        """Return what the practice says after an attempt that ended so, if anything."""
        texts = {
            Outcome.NO_FIXATION: self.no_fixation,
            Outcome.FIXATION_BREAK: self.fixation_break,
            Outcome.BLINK: self.blink,
            Outcome.LATE: self.late,
            Outcome.DROPPED_FRAME: self.dropped_frame,
        }
        return texts.get(outcome, "")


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


def _worded(task: Task) -> str:
    seen = "You will see a pattern for a moment."
    if task.trial.intervals == 2:
        seen = "You will see two patterns, one after the other."
    elif task.trial.reference == "every-trial":
        seen = "You will see the reference, and then a second pattern for a moment."
    question = _question(task)
    if task.trial.answer == "gaze":
        question += " Answer with your eyes, once there is a red and a green disc."
    elif task.trial.delayed:
        question += " Wait until the dot is gone."
    go_on = f"A high tone means right. {_GO_ON}" if task.trial.feedback == "tone" else _GO_ON
    return "\n\n".join([f"Keep your eyes on the dot. {seen}", question, _answers(task), go_on])


def task_instructions(task: Task) -> str:
    """Return a task's own words, or else ours, with its keys or colours filled in."""
    trial = task.trial
    more, less = ("RED", "GREEN") if trial.answer == "gaze" else (key.upper() for key in trial.keys)
    go_on = "the space bar" if trial.continue_key == "space" else trial.continue_key.upper()
    text = _worded(task) if task.instructions is None else task.instructions
    return text.replace("{more}", more).replace("{less}", less).replace("{continue}", go_on)

"""The instructions of a task that follows the template."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from vplab_course.task import Task
from vplab_course.template import TemplateTask, seen_value
from vplab_stimuli.bar import Bar
from vplab_stimuli.dots import Dots
from vplab_stimuli.image import Image
from vplab_stimuli.letter import Letter
from vplab_stimuli.stimulus import PLACE_FIELDS, TURNS_DEG, Stimulus
from vplab_stimuli.units import UNITS
from vplab_stimuli.vernier import Vernier


class _Comparison(NamedTuple):
    """The question that compares a stimulus with a standard, and the words for its two answers."""

    question: str
    more: str
    less: str


_MOST_NAMED = 4
_NOUNS: dict[type[Stimulus], str] = {
    Dots: "cloud of moving dots",
    Vernier: "pair of lines",
    Bar: "line",
    Letter: "letter",
    Image: "picture",
}
_TWO_INTERVALS = {
    "orientation_deg": "Which of them is turned further counterclockwise?",
    "motion_deg": "Which of them moves in the more counterclockwise direction?",
    "offset_deg": "In which of them is the step between the lines more counterclockwise?",
    "contrast": "Which of them is stronger?",
    "frequency_cpd": "Which of them has finer stripes?",
    "size_deg": "Which of them is larger?",
    "length_deg": "Which of them is longer?",
    "shift_x_deg": "Which of them lies further to the right?",
    "shift_y_deg": "Which of them lies higher?",
    "coherence": "In which of them do more dots move together?",
    "speed_deg_s": "Which of them is faster?",
    "eccentricity_deg": "Which of them is further from the dot?",
    "direction_deg": "Which of them lies further counterclockwise around the dot?",
}
_COMPARISONS = {
    "contrast": _Comparison("Is it stronger or fainter", "stronger", "fainter"),
    "frequency_cpd": _Comparison("Does it have finer or coarser stripes", "finer", "coarser"),
    "size_deg": _Comparison("Is it larger or smaller", "larger", "smaller"),
    "length_deg": _Comparison("Is it longer or shorter", "longer", "shorter"),
    "shift_x_deg": _Comparison("Does it lie further to the right or to the left", "right", "left"),
    "shift_y_deg": _Comparison("Does it lie higher or lower", "higher", "lower"),
    "coherence": _Comparison("Does it have more or fewer dots that move together", "more", "fewer"),
    "speed_deg_s": _Comparison("Is it faster or slower", "faster", "slower"),
    "eccentricity_deg": _Comparison("Is it further from the dot or nearer to it", "further", "nearer"),
    "direction_deg": _Comparison(
        "Does it lie further counterclockwise or clockwise around the dot", "counterclockwise", "clockwise"
    ),
}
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


def _base_angle(task: TemplateTask) -> float | None:
    """Return the stimulus's orientation or direction, if it is always the same."""
    field = "motion_deg" if task.judge == "motion_deg" else "orientation_deg"
    angles = {seen_value(variant, field) for variant in task.variants}
    return angles.pop() if len(angles) == 1 else None


def _judges_rotation(task: TemplateTask) -> bool:
    return task.answers[0] == "counterclockwise"


def _noun(field: str) -> str:
    """Name a field without its unit."""
    ending = next((ending for ending in UNITS if field.endswith(ending)), "")
    return field.removesuffix(ending).replace("_", " ")


def _comparison(task: TemplateTask) -> _Comparison:
    return _COMPARISONS.get(task.judge, _Comparison(f"Does it have more or less {_noun(task.judge)}", "more", "less"))


def has_standard(task: TemplateTask) -> bool:
    """Tell whether the observer is shown what to compare with: the other interval, or a reference at the base."""
    if task.trial.intervals == 2:
        return True
    pairs = zip(task.variants, task.references, strict=True)
    at_base = all(seen_value(variant, task.judge) == seen_value(reference, task.judge) for variant, reference in pairs)
    return at_base and (
        task.trial.reference == "every-trial" or (task.trial.reference != "none" and len(task.bases) == 1)
    )


def _angle_name(field: str, angle: float) -> str:
    if field == "orientation_deg":
        side = "left" if angle < 90 else "right"
        return _ORIENTATIONS.get(angle, f"top {min(angle, 180 - angle):.4g}° to the {side}")
    from_horizontal = min(angle % 180, -angle % 180)
    way = "leftward" if 90 < angle < 270 else "rightward"
    return _DIRECTIONS.get(angle, f"{from_horizontal:.4g}° {'above' if angle < 180 else 'below'} {way}")


def _stays_nearest(task: TemplateTask) -> bool:
    """Tell whether no level turns the stimulus past halfway to another of its base angles."""
    angles = sorted(task.bases)
    period = 360 if task.judge == "motion_deg" else 180
    spacing = min(later - earlier for earlier, later in itertools.pairwise([*angles, angles[0] + period]))
    return task.difference_at(max(*task.procedure.extremes, task.practice_level or 0)) <= spacing / 2


def _turn_question(task: TemplateTask) -> str:
    """Ask which way the stimulus or its motion is turned, naming the standard if the observer is not shown it."""
    moves = task.judge == "motion_deg"
    turned = f"Is {'its motion' if moves else 'it'} turned counterclockwise or clockwise from"
    noun = "direction" if moves else "tilt"
    names = [_angle_name(task.judge, angle) for angle in task.bases]
    if has_standard(task):
        return f"{turned} the reference?"
    if len(names) == 1:
        is_plain = next(iter(task.bases)) in (_DIRECTIONS if moves else _ORIENTATIONS)
        return f"{turned} {names[0]}?" if is_plain else f"{turned} its usual {noun} ({names[0]})?"
    if _stays_nearest(task) and len(names) <= _MOST_NAMED:
        return f"{turned} the nearest of these: {', '.join(names)}?"
    return f"Each trial starts from one of {len(names)} {noun}s. {turned} that {noun}?"


def _step_question(task: TemplateTask) -> str:
    """Ask about the offset of a vernier."""
    if list(task.bases) == [0]:
        return "Is the step between the two lines counterclockwise or clockwise?"
    return _against_base(task, "Is the step between the two lines more counterclockwise or more clockwise")


def _against_base(task: TemplateTask, question: str) -> str:
    """End a question with the standard that the observer must compare with."""
    if has_standard(task):
        return f"{question} than the reference?"
    if len(task.bases) == 1:
        return f"{question} than usual?"
    return f"Each trial starts from one of {len(task.bases)} standards. {question} than its own standard?"


def _may_be_empty(task: TemplateTask) -> bool:
    """Tell whether one of two intervals has no stimulus, on some trials at least."""
    return task.trial.intervals == 2 and task.judge == "contrast" and 0 in task.bases


def _question(task: TemplateTask) -> str:
    if task.detects:
        return "In which interval was it?"
    if _may_be_empty(task):
        return "Which interval had the only one, or the stronger one?"
    if task.trial.intervals == 2:
        return _TWO_INTERVALS.get(task.judge, f"Which of them has the greater {_noun(task.judge)}?")
    if _judges_rotation(task):
        return _turn_question(task) if task.judge in TURNS_DEG else _step_question(task)
    return _against_base(task, _comparison(task).question)


def _answers(task: TemplateTask) -> str:
    """Return a line for each answer. Its key or its colour is still to be filled in."""
    more, less = task.answers
    if more == "more":
        _, more, less = _comparison(task)
    angle = _base_angle(task) if _judges_rotation(task) else None
    if angle is not None and (sides := _SIDES.get((task.judge, angle))):
        more += f" ({sides[0]})"
        less += f" ({sides[1]})"
    verb = {"keys": "press", "click": "click on", "gaze": "look at"}[task.trial.answer]
    return f"{more.capitalize()}: {verb} {{more}}\n{less.capitalize()}: {verb} {{less}}"


def rule_of(task: TemplateTask) -> tuple[object, ...]:
    """Return what the observer must know in order to answer, whatever the words in which they are told it."""
    remembered = None if has_standard(task) else frozenset(task.bases)
    return task.judge, _question(task), _answers(task), remembered, task.trial.answer, task.trial.keys


def exemplars(tasks: Sequence[TemplateTask]) -> list[TemplateTask]:
    """Return the variants whose answers look so different that each needs examples, or a few if they are many."""
    if tasks[0].judge in PLACE_FIELDS:  # the pictures leave the place out, so both answers would look the same
        return []
    by_look: dict[float, TemplateTask] = {}
    for task in tasks:
        for base, number in task.bases.items():
            look = base if task.trial.intervals == 1 else _may_be_empty(task) and base == 0
            by_look.setdefault(look, task.only(number))
    return list(by_look.values())[:: math.ceil(len(by_look) / _MOST_NAMED)]


def _what_is_seen(task: TemplateTask) -> str:
    """Say what a trial shows, in its order."""
    noun = _NOUNS.get(type(task.stimulus), "pattern")
    then = "First comes the reference. Then you" if task.trial.reference == "every-trial" else "You"
    if _may_be_empty(task):
        sign = "disappear" if task.hides_fixation else "turn white"
        which = f"Only one of them has a {noun}, and it may be very faint."
        if not task.detects:
            which = f"Sometimes only one of them has a {noun}, which may be very faint, and sometimes both do."
        return f"{then} will see the dot {sign} twice, which marks two short intervals. {which}"
    if task.trial.intervals == 2:
        place = "" if task.judge in PLACE_FIELDS else " in the same place"
        return f"{then} will see a {noun}, and then a second one{place}."
    return f"{then} will see a {noun} for a moment."


def _distractions(task: TemplateTask, *, noisy: bool) -> str:
    sentences = []
    if noisy:
        sentences.append("Speckles may appear with it.")
    if task.trial.mask_s:
        sentences.append("A speckled patch follows each time.")
    return " ".join([*sentences, "Ignore the speckles."]) if sentences else ""


def _how_to_answer(task: TemplateTask) -> str:
    trial = task.trial
    limit = f"within {trial.response_s:g} s"
    if trial.answer == "gaze":
        return f"Wait for a red and a green disc, which may change sides. Then answer with your eyes, {limit}."
    if trial.answer == "click":
        return f"Answer {limit} of when the two boxes appear."
    if trial.delayed:
        return f"Wait until the dot becomes a ring, and then answer {limit}."
    return f"Answer {limit}."


def paragraphs(task: TemplateTask, tasks: Sequence[Task]) -> list[str]:
    """Return what is seen, the question and the answers, for one of a stage's tasks."""
    noisy = any(variant.noise_sd for other in tasks if isinstance(other, TemplateTask) for variant in other.variants)
    return [
        f"Keep your eyes on the dot in the centre. {_what_is_seen(task)} {_distractions(task, noisy=noisy)}".strip(),
        f"{_question(task)}\nIf you are unsure, guess. {_how_to_answer(task)}",
        _answers(task),
    ]

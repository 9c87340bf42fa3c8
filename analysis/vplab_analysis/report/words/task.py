"""The sentences that describe a task, with the durations and contrasts that were really shown."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from vplab_core.errors import counted
from vplab_course.procedures.constant import Constant
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase
from vplab_course.task import DURATION, Task
from vplab_course.trial import to_frames
from vplab_stimuli.dots import Dots
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import TURNS_DEG, Stimulus
from vplab_stimuli.vernier import Vernier

from vplab_analysis.report.words.phrases import capital, noun_of, series, unit_of
from vplab_analysis.report.words.references import Work

_MOST_VALUES = 6
_FEATURES: dict[type[Stimulus], list[str]] = {
    Gabor: ["frequency_cpd"],
    Vernier: ["width_deg", "gap_deg"],
    Dots: ["speed_deg_s", "coherence"],
}


def either(values: Iterable[float], unit: str = "", last: str = "or") -> str:
    """List a few values, or give the range of many."""
    distinct = sorted({float(f"{value:.4g}") for value in values})
    if len(distinct) > _MOST_VALUES:
        return f"{distinct[0]:g} to {distinct[-1]:g}{unit}"
    return series((f"{value:g}" for value in distinct), last) + unit


class Shown(NamedTuple):
    """One task, over its conditions and over some people."""

    tasks: list[Task]
    rates: set[float]
    contrasts: set[float]
    drawn: set[bool]
    """Whether the orientation is the one that was drawn for the person."""

    @property
    def task(self) -> Task:
        return self.tasks[0]

    def field(self, name: str) -> str:
        return either((v.values()[name] for task in self.tasks for v in task.variants), unit_of(name))

    def setting(self, read: Callable[[Any], float], unit: str = "") -> str:
        return either(map(read, self.tasks), unit)

    def time(self, read: Callable[[Task], float]) -> str:
        """Give a duration in the whole frames that were shown."""
        seconds = {to_frames(read(task), rate) / rate for task in self.tasks for rate in self.rates}
        return either((round(1000 * each) for each in seconds), " ms") if max(seconds) < 1 else either(seconds, " s")

    def span(self, name: str) -> str:
        """Give a range of durations."""
        ends = (self.time(lambda task, end=end: getattr(task.trial, name)[end]) for end in (0, 1))  # type: ignore[misc]
        return " to ".join(dict.fromkeys(ends))


def _stimulus(shown: Shown) -> str:
    stimulus, size = shown.task.stimulus, shown.field("size_deg")
    if isinstance(stimulus, Gabor):
        return f"The stimulus was a {stimulus.carrier} Gabor of {size} (six SD of its envelope)."
    if isinstance(stimulus, Vernier):
        return f"The stimulus was a Vernier {size} long."
    if isinstance(stimulus, Dots):
        return f"The stimulus was {shown.field('dots')} moving dots of {shown.field('dot_deg')} in a disc of {size}."
    return f"The stimulus was drawn by {stimulus.kind}, and was {size} wide."


def _features(shown: Shown) -> str:
    task, stimulus = shown.task, shown.task.stimulus
    own = [key for key, value in (stimulus.model_extra or {}).items() if isinstance(value, int | float)]
    fields = [field for field in _FEATURES.get(type(stimulus), own) if field != task.adapt]
    parts = [f"a {noun_of(field)} of {shown.field(field)}" for field in fields]
    if task.adapt != "contrast":
        kind = "Michelson" if isinstance(stimulus, Gabor) and stimulus.carrier == "bipolar" else "peak Weber"
        parts.append(f"a {kind} contrast of {either(round(value, 3) for value in shown.contrasts)}")
    varied = [noun_of(field) for field, values in task.vary.items() if len(values) > 1]
    mixed = f", and its {series(varied)} varied from trial to trial" if varied else ""
    return f"It had {series(parts)}{mixed}." if parts else ""


def _angle(shown: Shown) -> str:
    variants = [variant for task in shown.tasks for variant in task.variants]
    if isinstance(shown.task.stimulus, Dots):
        return f"The base direction of motion was {shown.field('motion_deg')} counterclockwise from rightward."
    if shown.drawn == {True}:
        shifts = [variant.values().get("reference_shift_deg", 0) for variant in variants]
        turned = f", and turned by {either(shifts, '°')}" if any(shifts) else ""
        return f"The base orientation was drawn for each person, at least 10° from the meridians and diagonals{turned}."
    lines = [variant for variant in variants if isinstance(variant, Gabor | Vernier)]
    tilts = [each.tilt_deg if isinstance(each, Gabor) else each.orientation_deg for each in lines]
    return f"The base orientation was {either(tilts, '°')} counterclockwise from vertical." if tilts else ""


def _place(shown: Shown) -> str:
    if not any(variant.eccentricity_deg for task in shown.tasks for variant in task.variants):
        return "It was shown at the fovea."
    return (
        f"It lay {shown.field('eccentricity_deg')} from fixation, at {shown.field('direction_deg')} counterclockwise "
        "from the right horizontal."
    )


def _noise(shown: Shown) -> str:
    if not any(variant.noise_sd for task in shown.tasks for variant in task.variants):
        return ""
    return (
        f"Gaussian noise with an SD of {shown.field('noise_sd')} was added, "
        f"in elements of {shown.field('noise_element_deg')}."
    )


def _timing(shown: Shown) -> str:
    trial, time = shown.task.trial, shown.time
    steps = [f"fixation ({time(lambda t: t.trial.fixation_s)})"]
    if trial.reference == "every-trial":
        steps.insert(0, f"the reference ({time(lambda t: t.trial.reference_s)})")
    if trial.placeholders_s:
        steps.append(f"placeholders for the targets ({time(lambda t: t.trial.placeholders_s)})")
    duration = "for the adapted duration" if shown.task.adapt == DURATION else time(lambda t: t.trial.stimulus_s)
    if trial.intervals == 2:
        steps.append(f"two stimuli (each {duration}, {time(lambda t: t.trial.gap_s)} apart)")
    else:
        steps.append(f"the stimulus ({duration})")
    if trial.mask_s:
        when = f"{time(lambda t: t.trial.mask_delay_s)} after" if trial.mask_delay_s else "straight after"
        steps.append(f"a mask ({time(lambda t: t.trial.mask_s)}, {when} each stimulus)")
    if trial.delay_s[1]:
        steps.append(f"a delay ({shown.span('delay_s')})")
    return f"A trial had {series(steps)}."


def _reference(shown: Shown) -> str:
    task = shown.task
    if task.trial.reference == "none":
        return ""
    changes = [f"a {noun_of(k)} of {v:g}{unit_of(k)}" for k, v in task.reference.items() if k == "frequency_cpd"]
    where = "at the fovea" if not task.references[0].eccentricity_deg else "in the stimulus’s place"
    return (
        f"The reference had the base value{''.join(f' and {c}' for c in changes)}, and was shown {where}, "
        "also twice a block as a reminder."
    )


def _judgement(shown: Shown) -> str:
    task, trial, noun = shown.task, shown.task.trial, noun_of(shown.task.judge)
    if trial.intervals == 2:
        more = "more counterclockwise" if task.judge in TURNS_DEG else "greater"
        question = f"which interval had the {more} {noun}"
    elif task.answers[0] == "counterclockwise":
        question = f"whether its {noun} was counterclockwise or clockwise from the base"
    else:
        question = f"whether its {noun} was above or below the base"
    how = "by key"
    if trial.answer == "gaze":
        how = (
            "by looking at a red or a green target "
            f"{shown.setting(lambda t: t.trial.target_eccentricity_deg, '°')} to the side"
        )
    text = f"People judged {question}, and answered {how} within {shown.time(lambda t: t.trial.response_s)}."
    if trial.tracked:
        window = shown.setting(lambda t: t.trial.fixation_window_deg, "°")
        return f"{text} Trials with no answer, or on which gaze left a window {window} wide, were repeated."
    return f"{text} They were asked to fixate, and trials with no answer were repeated."


def _difference(shown: Shown) -> str:
    if not (task := shown.task).adapt:
        return ""
    return f"The difference in {noun_of(task.judge)} was {shown.setting(lambda t: t.difference, unit_of(task.judge))}."


def _levels(shown: Shown) -> str:
    task, procedure, unit = shown.task, shown.task.procedure, unit_of(shown.task.level_field)
    level = f"the {noun_of(task.adapt)}" if task.adapt else f"the difference in {noun_of(task.judge)}"
    trials = shown.setting(lambda t: t.procedure.length)
    if isinstance(procedure, Constant):
        levels = {
            t.shown(value, rate) for t in shown.tasks for value in t.procedure.counts() if value for rate in shown.rates
        }
        values = either(levels, unit, "or")
        if len(levels) > _MOST_VALUES:
            values = f"one of {len(levels)} values from {values}"
        zero = f", and 0 on {procedure.zero_trials} more" if procedure.zero_trials else ""
        return f"{capital(level)} was {values}, on {counted(procedure.repeats, 'trial')} each in random order{zero}."
    if isinstance(procedure, QuestPlus):
        return (
            f"QUEST+, after {Work.WATSON}, set {level} between {procedure.min:g} and {procedure.max:g}{unit} in "
            f"tracks of {trials} trials, assuming a Weibull function with a slope of {procedure.slope:g} and a lapse "
            f"rate of {procedure.lapse:g}."
        )
    assert isinstance(procedure, Staircase)
    start = f"{procedure.easy_level:g}{unit}" + (
        ", and later the last threshold" if procedure.start == "previous" else ""
    )
    steps = series((f"{step:g}" for step in procedure.step_log10), "and then")
    weighted = f", and steps down were {procedure.step_ratio:g} times as large" if procedure.step_ratio != 1 else ""
    end = f", or ended at reversal {procedure.reversals}" if procedure.reversals else ""
    return (
        f"A {shown.setting(lambda t: t.procedure.down)}-down 1-up staircase set {level}, aiming at "
        f"{shown.setting(lambda t: round(t.procedure.percent_correct, 1), '%')} correct. "
        f"It started at {start}, its steps "
        f"were {steps} log units{weighted}, and a track had {trials} trials{end}. Its first "
        f"{counted(procedure.discard, 'reversal')} did not count."
    )


def _practice(shown: Shown) -> str:
    return f"Each session began with {counted(shown.task.practice, 'practice trial')}." if shown.task.practice else ""


ASPECTS = {
    _stimulus: "",
    _features: "",
    _angle: "",
    _place: "",
    _noise: "There was no external noise.",
    _timing: "",
    _reference: "There was no reference.",
    _judgement: "",
    _difference: "",
    _levels: "",
    _practice: "There was no practice.",
}
"""Each gives a sentence, or none. The value is what to say if another task had one."""

"""The sentences that describe a task, with the durations and contrasts that were really shown."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from vplab_core.errors import counted
from vplab_course.procedures.constant import Constant
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase
from vplab_course.task import DURATION, Task
from vplab_course.trial import to_frames
from vplab_stimuli.dots import Dots
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import TURNS_DEG, Stimulus
from vplab_stimuli.units import unit_of
from vplab_stimuli.vernier import Vernier

from vplab_analysis.report.phrases import capital, noun_of, series
from vplab_analysis.report.references import Work

_MOST_VALUES = 6
_FEATURES: dict[type[Stimulus], list[str]] = {
    Gabor: ["frequency_cpd"],
    Vernier: ["width_deg", "gap_deg"],
    Dots: ["speed_deg_s", "coherence"],
}


def either(values: Iterable[float], unit: str = "") -> str:
    """List a few values, or give the range of many."""
    distinct = sorted({float(f"{value:.4g}") for value in values})
    if len(distinct) > _MOST_VALUES:
        return f"{distinct[0]:g} to {distinct[-1]:g}{unit}"
    return series((f"{value:g}" for value in distinct), "or") + unit


class Shown(NamedTuple):
    """One task, over its conditions and over some people."""

    tasks: list[Task]
    rates: set[float]
    """The screens' refresh rates, in Hz."""
    contrasts: set[float]
    drawn: set[bool]
    """Whether the orientation is the one that was drawn for the person."""

    @property
    def task(self) -> Task:
        """An example, for what all have in common."""
        return self.tasks[0]

    @property
    def variants(self) -> list[Stimulus]:
        """Every stimulus of every task."""
        return [variant for task in self.tasks for variant in task.variants]

    def field(self, name: str) -> str:
        """Give the values of a field of the stimulus, with their unit."""
        return either((variant.values()[name] for variant in self.variants), unit_of(name))

    def setting(self, read: Callable[[Task], float], unit: str = "") -> str:
        """Give the values of a setting of the task."""
        return either(map(read, self.tasks), unit)

    def time(self, read: Callable[[Task], float]) -> str:
        """Give a duration in the whole frames that were shown."""
        seconds = {to_frames(read(task), rate) / rate for task in self.tasks for rate in self.rates}
        return either((round(1000 * each) for each in seconds), " ms") if max(seconds) < 1 else either(seconds, " s")


def _stimulus(shown: Shown) -> str:
    stimulus = shown.task.stimulus
    size = shown.field("size_deg")
    if isinstance(stimulus, Gabor):
        return f"The stimulus was a {stimulus.carrier} Gabor of {size} (six SD of its envelope)."
    if isinstance(stimulus, Vernier):
        return f"The stimulus was a Vernier {size} long."
    if isinstance(stimulus, Dots):
        return f"The stimulus was {shown.field('dots')} moving dots of {shown.field('dot_deg')} in a disc of {size}."
    return f"The stimulus was drawn by {stimulus.kind}, and was {size} wide."


def _features(shown: Shown) -> str:
    task = shown.task
    stimulus = task.stimulus
    values = stimulus.values()
    own = [key for key in values if key not in Stimulus.model_fields and isinstance(values[key], int | float)]
    fields = [field for field in _FEATURES.get(type(stimulus), own) if field != task.adapt]
    parts = [f"a {noun_of(field)} of {shown.field(field)}" for field in fields]
    if task.adapt != "contrast":
        kind = "Michelson" if isinstance(stimulus, Gabor) and stimulus.carrier == "bipolar" else "peak Weber"
        parts.append(f"a {kind} contrast of {either(round(value, 3) for value in shown.contrasts)}")
    varied = [noun_of(field) for field, values in task.vary.items() if len(values) > 1]
    mixed = f", and its {series(varied)} varied from trial to trial" if varied else ""
    return f"It had {series(parts)}{mixed}." if parts else ""


def _angle(shown: Shown) -> str:
    if isinstance(shown.task.stimulus, Dots):
        return f"The base direction of motion was {shown.field('motion_deg')} counterclockwise from rightward."
    if shown.drawn == {True}:
        shifts = [variant.values().get("reference_shift_deg", 0) for variant in shown.variants]
        turned = f", and turned by {either(shifts, '°')}" if any(shifts) else ""
        return f"The base orientation was drawn for each person, at least 10° from the meridians and diagonals{turned}."
    lines = [variant for variant in shown.variants if isinstance(variant, Gabor | Vernier)]
    tilts = [each.tilt_deg if isinstance(each, Gabor) else each.orientation_deg for each in lines]
    return f"The base orientation was {either(tilts, '°')} counterclockwise from vertical." if tilts else ""


def _place(shown: Shown) -> str:
    if not any(variant.eccentricity_deg for variant in shown.variants):
        return "It was shown at the fovea."
    eccentricity, direction = shown.field("eccentricity_deg"), shown.field("direction_deg")
    return f"It lay {eccentricity} from fixation, at {direction} counterclockwise from the right horizontal."


def _noise(shown: Shown) -> str:
    if not any(variant.noise_sd for variant in shown.variants):
        return ""
    return (
        f"Gaussian noise with an SD of {shown.field('noise_sd')} was added, "
        f"in elements of {shown.field('noise_element_deg')}."
    )


def _mask(shown: Shown) -> str:
    when = "straight after"
    if shown.task.trial.mask_delay_s:
        when = f"{shown.time(lambda task: task.trial.mask_delay_s)} after"
    return f"a mask ({shown.time(lambda task: task.trial.mask_s)}, {when} each stimulus)"


def _delay(shown: Shown) -> str:
    shortest = shown.time(lambda task: task.trial.delay_s[0])
    longest = shown.time(lambda task: task.trial.delay_s[1])
    return f"a delay ({shortest})" if shortest == longest else f"a delay ({shortest} to {longest})"


def _timing(shown: Shown) -> str:
    trial = shown.task.trial
    steps = []
    if trial.reference == "every-trial":
        steps.append(f"the reference ({shown.time(lambda task: task.trial.reference_s)})")
    steps.append(f"fixation ({shown.time(lambda task: task.trial.fixation_s)})")
    if trial.placeholders_s:
        steps.append(f"placeholders for the targets ({shown.time(lambda task: task.trial.placeholders_s)})")
    duration = "for the adapted duration"
    if shown.task.adapt != DURATION:
        duration = shown.time(lambda task: task.trial.stimulus_s)
    if trial.intervals == 2:
        steps.append(f"two stimuli (each {duration}, {shown.time(lambda task: task.trial.gap_s)} apart)")
    else:
        steps.append(f"the stimulus ({duration})")
    if trial.mask_s:
        steps.append(_mask(shown))
    if trial.delay_s[1]:
        steps.append(_delay(shown))
    return f"A trial had {series(steps)}."


def _reference(shown: Shown) -> str:
    task = shown.task
    if task.trial.reference == "none":
        return ""
    had = "the base value"
    if "frequency_cpd" in task.reference:
        had += f" and a spatial frequency of {task.reference['frequency_cpd']:g} cpd"
    where = "in the stimulus’s place" if task.references[0].eccentricity_deg else "at the fovea"
    return f"The reference had {had}, and was shown {where}, also twice a block as a reminder."


def _question(task: Task) -> str:
    noun = noun_of(task.judge)
    if task.detects:
        return "which interval had the stimulus"
    if task.trial.intervals == 2:
        more = "more counterclockwise" if task.judge in TURNS_DEG else "greater"
        return f"which interval had the {more} {noun}"
    if task.answers[0] == "counterclockwise":
        return f"whether its {noun} was counterclockwise or clockwise from the base"
    return f"whether its {noun} was above or below the base"


def _judgement(shown: Shown) -> str:
    trial = shown.task.trial
    how = "by key"
    if trial.answer == "gaze":
        distance = shown.setting(lambda task: task.trial.target_eccentricity_deg, "°")
        how = f"by looking at a red or a green target {distance} to the side"
    limit = shown.time(lambda task: task.trial.response_s)
    text = f"People judged {_question(shown.task)}, and answered {how} within {limit}."
    if trial.tracked:
        window = shown.setting(lambda task: task.trial.fixation_window_deg, "°")
        return f"{text} Trials with no answer, or on which gaze left a window {window} wide, were repeated."
    return f"{text} They were asked to fixate, and trials with no answer were repeated."


def _difference(shown: Shown) -> str:
    if not shown.task.adapt:
        return ""
    judged = shown.task.judge
    differences = [task.difference for task in shown.tasks if task.difference is not None]
    return f"The difference in {noun_of(judged)} was {either(differences, unit_of(judged))}."


def _constant_levels(shown: Shown, procedure: Constant, *, level: str, unit: str) -> str:
    levels = set()
    for task in shown.tasks:
        for rate in shown.rates:
            levels |= {task.shown(value, rate) for value in task.procedure.counts() if value}
    values = either(levels, unit)
    if len(levels) > _MOST_VALUES:
        values = f"one of {len(levels)} values from {values}"
    zero = f", and 0 on {procedure.zero_trials} more" if procedure.zero_trials else ""
    return f"{capital(level)} was {values}, on {counted(procedure.repeats, 'trial')} each in random order{zero}."


def _staircase(shown: Shown, rules: Staircase, *, level: str, unit: str, trials: str) -> str:
    staircases = [each.procedure for each in shown.tasks if isinstance(each.procedure, Staircase)]
    aim = either((round(each.percent_correct, 1) for each in staircases), "%")
    start = f"{rules.easy_level:g}{unit}" + (", and later the last threshold" if rules.start == "previous" else "")
    steps = series((f"{step:g}" for step in rules.step_log10), "and then")
    ratio = f", and steps down were {rules.step_ratio:g} times as large" if rules.step_ratio != 1 else ""
    end = f", or ended at reversal {rules.reversals}" if rules.reversals else ""
    return (
        f"A {either(each.down for each in staircases)}-down 1-up staircase set {level}, aiming at {aim} correct. "
        f"It started at {start}, its steps were {steps} log units{ratio}, and a track had {trials} trials{end}. "
        f"Its first {counted(rules.discard, 'reversal')} did not count."
    )


def _levels(shown: Shown) -> str:
    task = shown.task
    procedure = task.procedure
    level = f"the {noun_of(task.adapt)}" if task.adapt else f"the difference in {noun_of(task.judge)}"
    unit = unit_of(task.level_field)
    if isinstance(procedure, Constant):
        return _constant_levels(shown, procedure, level=level, unit=unit)
    trials = shown.setting(lambda each: each.procedure.length)
    if isinstance(procedure, QuestPlus):
        return (
            f"QUEST+, after {Work.WATSON}, set {level} between {procedure.min:g} and {procedure.max:g}{unit} in tracks "
            f"of {trials} trials, assuming a Weibull function with a slope of {procedure.slope:g} and a lapse rate of "
            f"{procedure.lapse:g}."
        )
    if isinstance(procedure, Staircase):
        return _staircase(shown, procedure, level=level, unit=unit, trials=trials)
    return f"The procedure “{procedure.kind}” set {level}, in tracks of {trials} trials."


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

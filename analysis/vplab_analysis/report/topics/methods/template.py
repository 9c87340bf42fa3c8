"""The sentences that describe a task that follows the template, with the contrasts that were really shown."""

from vplab_course.template import DURATION, TemplateTask
from vplab_stimuli.dots import Dots
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import PLACE_FIELDS, TURNS_DEG, Stimulus
from vplab_stimuli.units import unit_of
from vplab_stimuli.vernier import Vernier

from vplab_analysis.report.phrases import noun_of, series
from vplab_analysis.report.topics.methods import common
from vplab_analysis.report.topics.methods.stimuli import described, either

TemplateAsShown = common.TaskAsShown[TemplateTask]
_IN_ONE_SENTENCE = ("bar", "letter", "array", "image", "noise")
"""The kinds of stimulus whose features `described` gives in one sentence, so that they need no second one."""
_FEATURES: dict[type[Stimulus], list[str]] = {
    Gabor: ["frequency_cpd"],
    Vernier: ["width_deg", "gap_deg"],
    Dots: ["speed_deg_s", "coherence"],
}
"""The settings that the second sentence gives for each of the other kinds."""


def _variants(shown: TemplateAsShown) -> list[Stimulus]:
    return [variant for task in shown.tasks for variant in task.variants]


def _field(shown: TemplateAsShown, name: str) -> str:
    """Give the values of a field of the stimulus, with their unit."""
    return either((variant.values()[name] for variant in _variants(shown)), unit_of(name))


def _paradigm(shown: TemplateAsShown) -> str:
    task = shown.task
    what = "contrast detection" if task.detects else f"the discrimination of {noun_of(task.judge)}"
    return (
        f"The task was {what}, by a {'two-interval' if task.trial.intervals == 2 else 'two-alternative'} forced choice."
    )


def _stimulus(shown: TemplateAsShown) -> str:
    stimulus = shown.task.stimulus
    size = _field(shown, "size_deg")
    if isinstance(stimulus, Gabor):
        return f"The stimulus was a {stimulus.carrier} Gabor of {size} (six SD of its envelope)."
    if isinstance(stimulus, Vernier):
        return f"The stimulus was a Vernier {size} long."
    if isinstance(stimulus, Dots):
        return (
            f"The stimulus was {_field(shown, 'dots')} moving dots of {_field(shown, 'dot_deg')} in a disc of {size}."
        )
    if stimulus.kind not in _IN_ONE_SENTENCE:
        return f"The stimulus was drawn by {stimulus.kind}, and was {size} wide."
    return (
        f"The stimulus was {described(_variants(shown), without=[*PLACE_FIELDS, 'noise_sd', str(shown.task.adapt)])}."
    )


def _kind_of_contrast(stimulus: Stimulus) -> str:
    if stimulus.kind in ("image", "noise"):
        return "RMS"
    return "Michelson" if isinstance(stimulus, Gabor) and stimulus.carrier == "bipolar" else "peak Weber"


def _features(shown: TemplateAsShown) -> str:
    task = shown.task
    stimulus = task.stimulus
    if stimulus.kind in _IN_ONE_SENTENCE:
        return ""
    values = stimulus.values()
    own_settings = [key for key in values if key not in Stimulus.model_fields and isinstance(values[key], int | float)]
    fields = [field for field in _FEATURES.get(type(stimulus), own_settings) if field != task.adapt]
    parts = [f"a {noun_of(field)} of {_field(shown, field)}" for field in fields]
    if task.adapt != "contrast" and not task.detects:
        kind = _kind_of_contrast(stimulus)
        parts.append(f"a {kind} contrast of {either(round(value, 3) for value in shown.contrasts)}")
    varied = [noun_of(field) for field, values in task.vary.items() if len(values) > 1]
    mixed = f", and its {series(varied)} varied from trial to trial" if varied else ""
    return f"The stimulus had {series(parts)}{mixed}." if parts else ""


def _orientation(shown: TemplateAsShown) -> str:
    if isinstance(shown.task.stimulus, Dots):
        return f"The standard direction of motion was {_field(shown, 'motion_deg')} counterclockwise from rightward."
    if shown.orientation_drawn == {True}:
        shifts = [variant.values().get("reference_shift_deg", 0) for variant in _variants(shown)]
        turned = f", and turned by {either(shifts, '°')}" if any(shifts) else ""
        drawn = "drawn for each person, at least 10° from the meridians and diagonals"
        return f"The standard orientation was {drawn}{turned}."
    lines = [variant for variant in _variants(shown) if isinstance(variant, Gabor | Vernier)]
    tilts = [each.tilt_deg if isinstance(each, Gabor) else each.orientation_deg for each in lines]
    noun = "standard orientation" if shown.task.judge == "orientation_deg" else "orientation"
    return f"The {noun} was {either(tilts, '°')} counterclockwise from vertical." if tilts else ""


def _place(shown: TemplateAsShown) -> str:
    shift = ""
    if any(variant.shift_x_deg or variant.shift_y_deg for variant in _variants(shown)):
        shift = f", shifted by {_field(shown, 'shift_x_deg')} rightward and {_field(shown, 'shift_y_deg')} upward"
    if not any(variant.eccentricity_deg for variant in _variants(shown)):
        return f"The stimulus was shown at the fovea{shift}."
    eccentricity, direction = _field(shown, "eccentricity_deg"), _field(shown, "direction_deg")
    where = f"{eccentricity} from fixation, at {direction} counterclockwise from the right horizontal"
    return f"The stimulus lay {where}{shift}."


def _noise(shown: TemplateAsShown) -> str:
    if not any(variant.noise_sd for variant in _variants(shown)):
        return ""
    return (
        f"Gaussian noise with an SD of {_field(shown, 'noise_sd')} was added, "
        f"in elements of {_field(shown, 'noise_element_deg')}."
    )


def _mask(shown: TemplateAsShown) -> str:
    when = "straight after"
    if shown.task.trial.mask_delay_s:
        when = f"{shown.duration(lambda task: task.trial.mask_delay_s)} after"
    return f"a mask ({shown.duration(lambda task: task.trial.mask_s)}, {when} each stimulus)"


def _delay(shown: TemplateAsShown) -> str:
    shortest = shown.duration(lambda task: task.trial.delay_s[0])
    longest = shown.duration(lambda task: task.trial.delay_s[1])
    return f"a delay ({shortest})" if shortest == longest else f"a delay ({shortest} to {longest})"


def _timing(shown: TemplateAsShown) -> str:
    trial = shown.task.trial
    steps = []
    if trial.reference == "every-trial":
        steps.append(f"the reference ({shown.duration(lambda task: task.trial.reference_s)})")
    steps.append(f"fixation ({shown.duration(lambda task: task.trial.fixation_s)})")
    if trial.placeholders_s:
        steps.append(f"placeholders for the targets ({shown.duration(lambda task: task.trial.placeholders_s)})")
    duration = "for the adapted duration"
    if shown.task.adapt != DURATION:
        duration = shown.duration(lambda task: task.trial.stimulus_s)
    if trial.intervals == 2:
        steps.append(f"two intervals (each {duration}, {shown.duration(lambda task: task.trial.gap_s)} apart)")
    else:
        steps.append(f"the stimulus ({duration})")
    if trial.mask_s:
        steps.append(_mask(shown))
    if trial.delay_s[1]:
        steps.append(_delay(shown))
    return f"A trial had {series(steps)}."


def _reference(shown: TemplateAsShown) -> str:
    task = shown.task
    if task.trial.reference == "none":
        return ""
    had = f"the standard {noun_of(task.judge)}"
    if "frequency_cpd" in task.reference:
        had += f" and a spatial frequency of {task.reference['frequency_cpd']:g} cpd"
    where = "in the stimulus’s place" if task.references[0].eccentricity_deg else "at the fovea"
    return f"The reference had {had}, and was shown {where}, also twice a block as a reminder."


def _question(task: TemplateTask) -> str:
    noun = noun_of(task.judge)
    if task.detects:
        return "which interval had the stimulus"
    if task.trial.intervals == 2:
        more = "more counterclockwise" if task.judge in TURNS_DEG else "greater"
        return f"which interval had the {more} {noun}"
    if task.judge == "offset_deg" and not any(variant.values()["offset_deg"] for variant in task.variants):
        return "to which side of one line the other was displaced"
    if task.answers[0] == "counterclockwise":
        return f"whether its {noun} was counterclockwise or clockwise from the standard"
    return f"whether its {noun} was above or below the standard"


def _judgement(shown: TemplateAsShown) -> str:
    trial = shown.task.trial
    how = "by key" if trial.answer == "keys" else "by a click"
    if trial.answer == "gaze":
        distance = shown.setting(lambda task: task.trial.target_eccentricity_deg, "°")
        how = f"by looking at a red or a green target {distance} to the side"
    limit = shown.duration(lambda task: task.trial.response_s)
    return f"People judged {_question(shown.task)}, and answered {how} within {limit}.\n{common.fixation_rule(shown)}"


def _difference(shown: TemplateAsShown) -> str:
    if not shown.task.adapt:
        return ""
    judged = shown.task.judge
    differences = [task.difference for task in shown.tasks if task.difference is not None]
    return f"The difference in {noun_of(judged)} was {either(differences, unit_of(judged))}."


def _levels(shown: TemplateAsShown) -> str:
    task = shown.task
    level = f"the {noun_of(task.adapt)}" if task.adapt else f"the difference in {noun_of(task.judge)}"
    if task.level_field == "contrast" and (task.detects or task.adapt):
        level = f"the {_kind_of_contrast(task.stimulus)} contrast"
    return common.levels_sentence(shown, level)


ASPECTS: common.Aspects[TemplateTask] = {
    _paradigm: "",
    _stimulus: "",
    _features: "",
    _orientation: "",
    _place: "",
    _noise: "There was no external noise.",
    _timing: "",
    _reference: "There was no reference.",
    _judgement: "",
    _difference: "",
    _levels: "",
    **common.COMMON_ASPECTS,
}

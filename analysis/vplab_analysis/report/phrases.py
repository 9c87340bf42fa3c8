"""How numbers, lists and names are written in the report's sentences and tables."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vplab_course.stages import TRAINING
from vplab_stimuli.units import UNITS, unit_of

from vplab_analysis.measures.cells import RECIPROCAL
from vplab_analysis.measures.sample import Sample
from vplab_analysis.statistics.estimates import Estimate

Format = Callable[[float], str]
"""A function that writes a number, with its unit if it has one."""
TITLES = {"booth": "People", "imported": "Imported people", "rehearsal": "Rehearsals", "simulated": "Simulated people"}
"""What the report calls the people of each source."""
LABELS = {
    "rehearsal": "Rehearsal: not real data",
    "simulated": "Simulated people: planted effects, not from the stimulus",
}
"""The warning that marks the results of each source whose data are not real."""
_NOUNS = {
    "frequency_cpd": "spatial frequency",
    "motion_deg": "direction of motion",
    "stimulus_s": "duration",
    "noise_sd": "noise SD",
    "soa_s": "SOA",
    "shift_x_deg": "horizontal shift",
    "shift_y_deg": "vertical shift",
    "direction_deg": "polar angle",
    "text": "character",
    "dots": "number of dots",
    "dot_deg": "dot size",
    "element_deg": "element size",
    "cells": "row and column",
    "moved_by": "displacement in rows and columns",
}


def title(sample: Sample) -> str:
    """Name a sample by its source, and by its version of the design if there are several."""
    return TITLES[sample.source] + (f", version {sample.version}" if sample.has_other_versions else "")


def network_label(settings: Mapping[str, Any]) -> str:
    """Return the warning that marks a network's results, if its weights are random or it is not AlexNet."""
    labels = ["Random weights: a control"] if settings["weights"] == "random" else []
    if settings["backbone"] != "alexnet":
        name = "ResNet-18" if settings["backbone"] == "resnet18" else settings["backbone"]
        labels.append(f"{name}: not the published network")
    return "; ".join(labels)


def number(value: float, digits: int = 2) -> str:
    """Format a number to `digits` decimals. With three or more, a tiny value is written as 1.2e-05, and not as 0."""
    if not math.isfinite(value):
        return "undefined"
    if digits > 2 and 1e-12 < abs(value) < 10**-digits:
        return f"{value:.1e}"
    return f"{round(value, digits) + 0:.{digits}f}"  # adding 0 turns −0.0 into 0.0


def three_digits(value: float) -> str:
    """Format a level or a threshold to three significant digits, or to a whole number if it has more."""
    if not math.isfinite(value):
        return "undefined"
    if abs(value) <= 1e-12:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    return number(value, digits=max(2 - magnitude, 0))


def percent(share: float) -> str:
    """Format a proportion in percent."""
    return f"{number(100 * share, 1)}%" if math.isfinite(share) else "undefined"


def points(share: float) -> str:
    """Format a difference of two proportions in percentage points."""
    return f"{number(100 * share, 1)} points"


def p_number(p: float) -> str:
    """Format a p-value for a table."""
    if math.isnan(p):
        return ""
    if p < 1e-4:
        return "< 0.0001"
    return f"{p:.4f}" if p < 0.001 else f"{p:.3f}"


def p_value(p: float) -> str:
    """Format a p-value for a sentence."""
    if math.isnan(p):
        return "p undefined"
    return f"p {p_number(p)}" if p < 1e-4 else f"p = {p_number(p)}"


def with_interval(estimate: Estimate, show: Format) -> str:
    """Format an estimate for a table, as "value [low, high]"."""
    if math.isnan(estimate.value):
        return ""
    if math.isnan(estimate.low):
        return show(estimate.value)
    return f"{show(estimate.value)} [{show(estimate.low)}, {show(estimate.high)}]"


def in_brackets(estimate: Estimate, show: Format, *, tested: str | None) -> str:
    """Give an estimate's interval, test and n, as they follow its value in a sentence.

    `tested` is the text that follows the test's p, such as ", the primary contrast". With None, the test is left out.
    """
    parts = []
    if not math.isnan(estimate.low):
        parts.append(f"95% CI {show(estimate.low)} to {show(estimate.high)}")
    if tested is not None and not math.isnan(estimate.p):
        parts.append(f"t({round(estimate.df, 1):g}) = {number(estimate.t)}, {p_value(estimate.p)}{tested}")
    if estimate.n:
        parts.append(f"n = {estimate.n}")
    return f"({'; '.join(parts)})" if parts else ""


def joined(*parts: str, by: str = " ") -> str:
    """Join the parts that are not empty."""
    return by.join(part for part in parts if part)


def series(items: Iterable[str], last: str = "and") -> str:
    """Join items as "a, b and c"."""
    *most, final = list(items) or [""]
    return f"{', '.join(most)} {last} {final}" if most else final


def capital(text: str) -> str:
    """Capitalise the first letter, and leave the rest as it is."""
    return text[:1].upper() + text[1:]


def noun_of(field: str) -> str:
    """Name a setting in words, such as "spatial frequency" for `frequency_cpd`."""
    suffix = next((suffix for suffix in UNITS if field.endswith(suffix)), "")
    return _NOUNS.get(field, field.removesuffix(suffix).replace("_", " "))


def term_name(term: str) -> str:
    """Name a main effect or an interaction of an ANOVA."""
    return term.replace(":", " × ")


def level_unit(sample: Sample, task: str) -> str:
    """Return the unit of a task's levels, to follow a number. An imported task's unit is unknown."""
    if task in sample.tasks:
        return unit_of(sample.tasks[task].level_field)
    return f" ({RECIPROCAL})" if task in sample.reciprocal_tasks else ""


def level_axis(sample: Sample, task: str, what: str) -> str:
    """Label an axis of a task's levels or thresholds."""
    if task not in sample.tasks:
        return what + level_unit(sample, task)
    field = sample.tasks[task].level_field
    return f"{what} ({joined(noun_of(field), unit_of(field).strip(), by=', ')})"


def task_title(sample: Sample, task: str, condition: str = "") -> str:
    """Name a task and its condition, in a figure or a table."""
    name = sample.design.title_of(task)
    if not condition:
        return "trained task" if name == TRAINING else name
    condition = f"condition {condition}" if condition.replace(".", "", 1).isdecimal() else condition
    return condition if name == TRAINING else f"{name}, {condition}"


def task_called(sample: Sample, task: str) -> str:
    """Name a task in a sentence."""
    name = sample.design.title_of(task)
    if name in (TRAINING, "trained"):
        return "the trained task"
    if name == "untrained":
        return "the untrained task"
    return f"the {name} test" if sample.stages.get(name) is False else f"“{name}”"

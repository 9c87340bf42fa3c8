"""Each group's psychometric functions, and the bias."""

from functools import partial

import pandas as pd

from vplab_analysis.findings import bias_findings
from vplab_analysis.psychometric import functions
from vplab_analysis.report.figures import trials
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import sizes
from vplab_analysis.report.words.phrases import (
    capital,
    figure,
    joined,
    level_axis,
    level_unit,
    p_number,
    task_title,
    with_interval,
)
from vplab_analysis.report.words.prose import prose
from vplab_analysis.sample import Sample
from vplab_analysis.scores.cells import Key

_MOST_FUNCTIONS = 4


def _measured_keys(sample: Sample) -> list[Key]:
    """Return the tasks and conditions that have measures, with the trained ones first."""
    trained_first = sorted((not role.trained, key) for each in sample.each for key, role in each.roles.items())
    measured = set(zip(sample.measures["task"], sample.measures["condition"], strict=True))
    return [key for key in dict.fromkeys(key for _, key in trained_first) if tuple(key) in measured]


def _panels(sample: Sample, keys: list[Key], lapse: float) -> list[trials.Functions]:
    """Return the panels of right answers against the level, and then those against the signed level."""
    fitted = list(functions(sample, keys, lapse))
    panels = []
    for signed in (False, True):
        for key in keys:
            own = [each for each in fitted if each.key == key and (each.when == "all") == signed]
            if not own:
                continue
            more = sample.tasks[key.task].answers[0] if key.task in sample.tasks else "positive"
            panel = trials.Functions(
                title=capital(task_title(*key)),
                level_axis=level_axis(sample, key.task, "Signed level" if signed else "Level"),
                share_axis=f"Answered “{more}”" if signed else "Right answers",
                signed=signed,
                functions=own,
            )
            panels.append(panel)
    return panels


def _bias_table(sample: Sample) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "task": task_title(task, condition),
            "n": estimate.n,
            "point of subjective equality": with_interval(estimate, figure),
            "unit": level_unit(sample, task).strip(),
            "p": p_number(estimate.p),
        }
        for (task, condition), estimate in bias_findings(sample).items()
        if estimate.n
    )


def add(section: Section, sample: Sample) -> None:
    """Add them where a task had several levels."""
    keys = _measured_keys(sample)
    panels = _panels(sample, keys[:_MOST_FUNCTIONS], section.settings.lapse)
    if not panels:
        return
    section.add("heading", "Psychometric functions")
    has_signed = any(panel.signed for panel in panels)
    caption = prose("captions.psychometric", has_signed=has_signed, most=_MOST_FUNCTIONS, total=len(keys))
    draw = partial(trials.psychometric_figure, panels, sample.grouping.colours)
    section.figure("psychometric", draw, joined(caption, sizes(sample)))
    section.table(_bias_table(sample), "Bias, from each person’s own fit, with 95% intervals", folded=True)

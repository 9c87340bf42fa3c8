"""What lies behind the measures: psychometric functions and bias, tracks, response times, and the stimuli."""

from functools import partial

import pandas as pd
from vplab_stimuli.own import OwnStimulus

from vplab_analysis import psychometric
from vplab_analysis.findings import bias_findings
from vplab_analysis.report.figures import learning, trials
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import MOST_PANELS, left_out, sizes
from vplab_analysis.report.words import phrases
from vplab_analysis.report.words.phrases import capital, level_axis, task_title
from vplab_analysis.report.words.results import with_interval
from vplab_analysis.sample import Sample
from vplab_analysis.scores.cells import Key

_MOST_FUNCTIONS = 4
_MOST_TRACKS = 3


def _psychometric(section: Section, sample: Sample, lapse: float) -> None:
    trained_first = sorted((not role.trained, key) for each in sample.each for key, role in each.roles.items())
    measured = set(zip(sample.measures["task"], sample.measures["condition"], strict=True))
    keys = [key for key in dict.fromkeys(key for _, key in trained_first) if tuple(key) in measured]
    functions, panels = list(psychometric.functions(sample, keys[:_MOST_FUNCTIONS], lapse)), []
    for signed in (False, True):
        for key in keys:
            if own := [each for each in functions if each.key == key and (each.when == "all") == signed]:
                more = sample.tasks[key.task].answers[0] if key.task in sample.tasks else "positive"
                level = level_axis(sample, key.task, "Signed level" if signed else "Level")
                share = f"Answered “{more}”" if signed else "Right answers"
                panels.append(trials.Functions(capital(task_title(*key)), level, share, signed, own))
    if not panels:
        return
    section.add("heading", "Psychometric functions")
    caption = (
        "The trials of each group, pooled, with Weibull fits. Where there are two sessions, "
        "the first is dashed and the last solid. "
    )
    if any(panel.signed for panel in panels):
        caption += "Against the signed level, over all sessions, a bias shifts the cumulative Gaussian from 0. "
    if len(keys) > _MOST_FUNCTIONS:
        caption += f"{_MOST_FUNCTIONS} of {len(keys)} tasks and conditions are shown. "
    columns = max(sum(not panel.signed for panel in panels), 2)
    draw = partial(trials.psychometric_figure, panels, sample.grouping.colours, columns)
    section.figure("psychometric", draw, caption + sizes(sample))
    rows = [
        {
            "task": task_title(*key),
            "n": estimate.n,
            "point of subjective equality": with_interval(estimate, phrases.figure),
            "unit": phrases.level_unit(sample, key[0]).strip(),
            "p": phrases.p_number(estimate.p),
        }
        for key, estimate in bias_findings(sample).items()
        if estimate.n
    ]
    section.table(pd.DataFrame(rows), "Bias, from each person’s own fit, with 95% intervals", folded=True)


def _tracks(section: Section, sample: Sample) -> None:
    tracked = [each for each in sample.each if each.tracks]
    if not tracked:
        return
    key: Key = tracked[0].tracks[0].key
    shown = [each for each in tracked if each.tracks[0].key.task == key.task][:_MOST_TRACKS]
    people = {f"{each.who['participant']}: {task_title(*each.tracks[0].key)}": each.tracks for each in shown}
    section.add("heading", "Tracks")
    caption = f"The levels that were shown, with each session’s threshold dashed. n = {len(shown)} of {len(tracked)}."
    section.figure("tracks", partial(trials.tracks_figure, people, level_axis(sample, key.task, "Level")), caption)


def _response_times(section: Section, sample: Sample) -> None:
    timed = sample.measures.dropna(subset="response_time")
    if timed.empty:
        return
    rows = timed.groupby(["participant", "group", "stage", "day"], sort=False, as_index=False)["response_time"].mean()
    panel = learning.session_panel(rows, "response_time", sample.stages, "", "Median response time (s)")
    section.add("heading", "Response times")
    caption = "Each session, averaged over its tasks. Slower answers can buy accuracy without any learning. "
    draw = partial(learning.panels_figure, [panel], sample.grouping.colours)
    section.figure("response_times", draw, caption + sizes(sample, set(rows["participant"])))


def _stimuli(section: Section, sample: Sample) -> None:
    tasks = {
        capital(task_title(t.name, t.condition)): t for setup in sample.setups[::-1] for t in setup.plan.course.tasks
    }
    built_in = {title: task for title, task in tasks.items() if not isinstance(task.stimulus, OwnStimulus)}
    if tasks:
        section.add("heading", "Stimuli")
    if built_in:
        caption = (
            "One person’s stimuli at an easy level, each enlarged to fill its picture. Moving dots show as trails. "
        )
        draw = partial(trials.stimuli_figure, dict(list(built_in.items())[:MOST_PANELS]))
        section.figure("stimuli", draw, caption + left_out(len(built_in)))
    if len(built_in) < len(tasks):
        section.add("text", "The report runs none of your own code. `vplab preview` draws your own stimuli.")


def add_closer_look(section: Section, sample: Sample, lapse: float) -> None:
    """Add those figures that the data allow."""
    _psychometric(section, sample, lapse)
    _tracks(section, sample)
    _response_times(section, sample)
    _stimuli(section, sample)
    measures = sample.own(sample.people.measures)
    measures = measures[(measures["measure"] == "threshold") | measures["threshold"].notna().any()]
    noted = measures.loc[measures["note"] != "", ["participant", "session", "task", "condition", "threshold", "note"]]
    section.table(noted, f"Thresholds with a note: {len(noted)} of {len(measures)}", folded=True)

"""Accuracy as a function of the rating that people gave, such as their confidence."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import NO_GROUP, Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import split, split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import capital, joined, percent, task_title, with_interval
from vplab_analysis.report.topics.common import MOST_PANELS, panels_left_out, sample_size
from vplab_analysis.statistics.estimates import of_mean

_CAPTION = "Each person's right answers at each rating, over all their sessions, and in bold the mean of the people."


def _by_person(sample: Sample) -> pd.DataFrame:
    """Return each person's accuracy at each rating, for each panel's `title`. The ratings keep their order."""
    rows = []
    for person in sample.included_people:
        for key, question, choices, right, trials in person.ratings:
            title = f"{capital(task_title(sample, sample.name_of(person.participant, key.task)))}: {question}"
            who = title, person.group or NO_GROUP, person.participant
            rows += [(*who, *counts) for counts in zip(choices, right, trials, strict=True)]
    table = pd.DataFrame(rows, columns=["title", "group", "participant", "rating", "right", "trials"])
    sums = table.groupby(["title", "group", "participant", "rating"], sort=False).sum().reset_index()
    return sums.assign(accuracy=sums["right"] / sums["trials"].where(sums["trials"] > 0))


def _figure(panels: Mapping[str, pd.DataFrame], colours: Colours) -> Figure:
    figure, axes = plots.panels(len(panels), columns=3, height_in=2.0)
    for ax, (title, rows) in zip(axes, panels.items(), strict=True):
        order = list(rows["rating"].unique())
        for group, of_group in split(rows, "group"):
            accuracy = of_group.pivot(index="participant", columns="rating", values="accuracy").reindex(columns=order)
            look = plots.look(colours[group])
            ax.plot(np.arange(len(order)), accuracy.to_numpy().T, color=look["color"], lw=0.5, alpha=0.3)
            ax.plot(
                accuracy.mean().to_numpy(),
                lw=1.8,
                ms=5,
                label=colours.title(group) if len(colours) > 1 else None,
                **look,
            )
        ax.set_xticks(range(len(order)), [plots.wrap(rating) for rating in order])
        plots.set_title(ax, title)
        ax.set(xlabel="Rating", ylabel="Right answers")
        plots.percent_axis(ax)
    plots.legend(figure)
    return figure


def add(section: Section, sample: Sample) -> None:
    """Add the figure and the table of accuracy by rating, if any task asked for a rating."""
    if not any(person.ratings for person in sample.included_people):
        return
    rows = _by_person(sample)
    panels = dict(split(rows, "title"))
    section.add("heading", "Ratings")
    draw = partial(_figure, dict(list(panels.items())[:MOST_PANELS]), sample.grouping.colours)
    section.figure(
        "ratings", draw, joined(_CAPTION, panels_left_out(len(panels)), sample_size(sample, set(rows["participant"])))
    )
    table = pd.DataFrame(
        {
            "task": title,
            "group": sample.grouping.cell(group),
            "rating": rating,
            "trials": int(cell["trials"].sum()),
            "accuracy": with_interval(of_mean(cell["accuracy"].dropna().to_numpy(float)), percent),
        }
        for (title, group, rating), cell in split_by(rows, ["title", "group", "rating"], sort=False)
    )
    section.table(table, "Accuracy by rating, with 95% intervals over people", folded=True)

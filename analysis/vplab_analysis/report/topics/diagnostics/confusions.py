"""Confusion matrices: how often each choice was made when each answer was right."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import capital, joined, task_title
from vplab_analysis.report.topics.common import MOST_PANELS, panels_left_out, sample_size

_MOST_NUMBERED_CHOICES = 10
_CAPTION = "The percent of each right answer's trials on which each choice was made, over all people and sessions."


def _figure(tables: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = plots.panels(len(tables), columns=2, height_in=2.7)
    for ax, (title, counts) in zip(axes, tables.items(), strict=True):
        percents = 100 * counts.to_numpy() / np.maximum(counts.to_numpy().sum(axis=1, keepdims=True), 1)
        ax.imshow(percents, cmap="Blues", vmin=0, vmax=100)
        labels = [plots.wrap(choice, 12) for choice in counts.columns]
        ax.set_xticks(range(len(labels)), labels, fontsize=5.5, rotation=90 * (max(map(len, labels)) > 3))
        ax.set_yticks(range(len(labels)), labels, fontsize=5.5)
        plots.set_title(ax, title)
        ax.set(xlabel="Chosen", ylabel="Right answer")
        ax.spines[:].set_visible(False)
        for (row, column), percent in np.ndenumerate(percents) if len(labels) <= _MOST_NUMBERED_CHOICES else ():
            colour = "white" if percent > 55 else "black"
            ax.text(column, row, f"{percent:.0f}", ha="center", va="center", fontsize=5.5, color=colour)
    return figure


def add(section: Section, sample: Sample) -> None:
    """Add a confusion matrix for each task that has more than two choices."""
    tables: dict[str, pd.DataFrame] = {}
    for person in sample.included_people:
        for key, choices, counts in person.confusions:
            title = capital(task_title(sample, sample.name_of(person.participant, key.task)))
            matrix = pd.DataFrame(counts, index=list(choices), columns=list(choices))
            if title in tables:  # people may have had different choices, so add by name and keep the order
                order = list(dict.fromkeys([*tables[title].columns, *choices]))
                matrix = matrix.add(tables[title], fill_value=0).reindex(index=order, columns=order).fillna(0)
            tables[title] = matrix
    if not tables:
        return
    section.add("heading", "Confusions")
    draw = partial(_figure, dict(list(tables.items())[:MOST_PANELS]))
    section.figure("confusions", draw, joined(_CAPTION, panels_left_out(len(tables)), sample_size(sample)))
    for title, table in tables.items():
        named = table.astype(int).rename(columns="chose {}".format).rename_axis("right answer").reset_index()
        section.table(named, f"{title}: the number of trials with each choice", folded=True)

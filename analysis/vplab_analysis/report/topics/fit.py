"""The figure of `vplab fit`: people's learning curves, beside those of the model that was fitted to them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vplab_analysis.measures.scales import SCORE_NAMES
from vplab_analysis.report import plots
from vplab_analysis.report.phrases import capital

_MODEL_COLOUR = "#D55E00"
_MOST_PANELS = 24


def _draw_panel(ax: Axes, rows: pd.DataFrame, sessions: list[tuple[str, int]]) -> None:
    """Draw the model's prediction and the people's mean in each session, both with their intervals."""
    x = np.array([sessions.index(session) for session in zip(rows["stage"], rows["day"], strict=True)])
    ax.plot(x, rows["model"], "-" if np.all(np.diff(x) == 1) else ":", color=_MODEL_COLOUR)
    ax.bar(
        x, rows["model_high"] - rows["model_low"], 0.5, rows["model_low"], color=_MODEL_COLOUR, alpha=0.4, label="Model"
    )
    ax.vlines(x, rows["people_low"], rows["people_high"], color="black", lw=0.8)
    for is_held_out, fill, label in (False, "black", "People, fitted"), (True, "white", "People, held out"):
        if (which := ((rows["held_out"] == is_held_out) & (rows["n"] > 0)).to_numpy()).any():
            ax.plot(x[which], rows["people"][which], "o", color="black", mfc=fill, ms=4, label=label)
    stages = [stage for stage, _ in sessions]
    plots.label_ticks(ax, [stage if stages.count(stage) == 1 else str(day + 1) for stage, day in sessions])
    ax.set(xlim=(-0.5, len(sessions) - 0.5), xlabel="Session", ylabel=capital(SCORE_NAMES[rows["measure"].iloc[0]]))
    ax.use_sticky_edges = False
    ax.autoscale(axis="y")
    if rows["measure"].iloc[0] == "threshold":
        plots.log_axis(ax, "y")


def fit_figure(predictions: pd.DataFrame, title: str) -> Figure:
    """Draw a panel for each group and task, from the table of predictions."""
    panels = list(predictions.groupby(["group", "task"], sort=False))[:_MOST_PANELS]
    figure, axes = plots.panels(len(panels), columns=3, height_in=2)
    figure.set_figwidth(plots.WIDTH_IN)
    for ax, ((group, task), rows) in zip(axes, panels, strict=True):
        of_group = predictions[predictions["group"] == group]
        _draw_panel(ax, rows, sessions=list(dict.fromkeys(zip(of_group["stage"], of_group["day"], strict=True))))
        plots.set_title(ax, f"{group}: {task}" if predictions["group"].nunique() > 1 else str(task))
    figure.suptitle(title)
    plots.legend(figure)
    return figure

"""The flow of participants: how many were screened, enrolled and analysed, and why the others dropped out."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_participants.absent import Absent
from vplab_participants.journals.entries import pooled_with

from vplab_analysis.measures.sample import NO_GROUP, Sample
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section

_MOST_COLUMNS = 5
_LINE_IN = 0.125
_BETWEEN_BOXES = 2.6  # in lines of text
_GREY = "#555555"
_CRITERIA = {"normal_vision": "vision or health", "no_disease": "vision or health", "consent": "no consent"}
"""What the chart calls some criteria of the screening. Any other keeps its own name."""


class Arm(NamedTuple):
    """The counts of one group in the flow."""

    title: str
    analysed: int
    lost: Counter[str]
    """The number of people who were enrolled but not analysed, by the reason."""

    @property
    def enrolled(self) -> int:
        """The number of people in the group, whether or not they were analysed."""
        return self.analysed + self.lost.total()


class Flow(NamedTuple):
    """The flow of the people from one source."""

    screened_out: Counter[str]
    """The number of people who were not eligible, by the first criterion that they failed."""
    arms: list[Arm]

    @property
    def enrolled(self) -> int:
        """The number of people in all groups together."""
        return sum(arm.enrolled for arm in self.arms)


def flow_of(sample: Sample, absent: Sequence[Absent], *, with_sourceless: bool) -> Flow:
    """Count the people of a sample's source, by their group and by what became of them.

    People who had no session have no source. They are counted only `with_sourceless`, so that one flow alone has them.
    """
    table = sample.people.participants
    rows = table[(sample.people.pooled_sources == sample.source) | (table["source"].isna() & with_sourceless)]
    included = set(sample.included["participant"])
    fates = []
    columns = ["participant", "group", "status", "included"]
    for participant, group, status, is_included in rows[columns].itertuples(index=False):
        fate = "analysed" if participant in included else "another version of the design" if is_included else status
        fates.append((group if isinstance(group, str) else NO_GROUP, fate))
    absentees = [
        each for each in absent if (pooled_with(each.source) == sample.source if each.source else with_sourceless)
    ]
    fates += [(each.group or NO_GROUP, each.status) for each in absentees if not each.criterion]
    arms = []
    for name in sorted(dict.fromkeys(group for group, _ in fates), key=sample.grouping.place):
        lost = Counter(fate for group, fate in fates if group == name)
        arms.append(Arm(sample.grouping.title(name), analysed=lost.pop("analysed", 0), lost=lost))
    return Flow(Counter(_CRITERIA.get(each.criterion, each.criterion) for each in absentees if each.criterion), arms)


def _with_reasons(heading: str, reasons: Counter[str]) -> str:
    lines = (f"{plots.wrap(reason, 16)}: {count}" for reason, count in reasons.most_common())
    return "\n".join([f"{heading}: {reasons.total()}", *lines])


def _most_lines(texts: Sequence[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


class _Row(NamedTuple):
    """A row of the chart, with one box for everyone or one for each group."""

    texts: list[str]
    is_loss: bool = False


def _draw_box(ax: Axes, x: float, top: float, text: str, *, is_loss: bool, aside: float) -> None:
    """Draw a box on the line at `x` or, for those who went no further, beside it."""
    look = {"boxstyle": "square,pad=0.5", "fc": "#f2f2f2" if is_loss else "#eef5fa", "ec": _GREY, "lw": 0.6}
    if is_loss:
        ax.hlines(top + 0.4, x, x + aside, _GREY, lw=0.6)
        ax.text(x + aside, top, text, va="top", bbox=look, zorder=3, fontsize=6, linespacing=1.4)
    else:
        ax.text(x, top, text, ha="center", va="top", bbox=look, zorder=3)


def _figure(flow: Flow) -> Figure:
    """Draw the flow chart. Heights are counted in lines of text, from the top."""
    arms = flow.arms
    if len(arms) > _MOST_COLUMNS:
        lost = sum((arm.lost for arm in arms), Counter[str]())
        arms = [Arm(f"{len(arms)} groups", analysed=sum(arm.analysed for arm in arms), lost=lost)]
    trunk = [
        _Row([f"Screened: {flow.enrolled + flow.screened_out.total()}"]),
        _Row([_with_reasons("Not eligible", flow.screened_out)], is_loss=True),
        _Row([f"Enrolled: {flow.enrolled}"]),
    ]
    branches = [_Row([f"{plots.wrap(arm.title, 14)}\nn = {arm.enrolled}" for arm in arms])] if len(arms) > 1 else []
    branches += [
        _Row([_with_reasons("Not analysed", arm.lost) for arm in arms], is_loss=True),
        _Row([f"Analysed: {arm.analysed}" for arm in arms]),
    ]
    rows = [*trunk, *branches]
    *tops, bottom = itertools.accumulate((_most_lines(row.texts) + _BETWEEN_BOXES for row in rows), initial=0.8)
    figure = Figure(figsize=(plots.WIDTH_IN if len(arms) > 2 else plots.COLUMN_IN, (bottom + 1) * _LINE_IN))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, len(arms)), ylim=(bottom - 1, -2))
    ax.set_axis_off()
    places = [place + 0.33 for place in range(len(arms))]
    middle = (places[0] + places[-1]) / 2
    for row, top in zip(rows, tops, strict=True):
        for x, text in zip(places if len(row.texts) > 1 else [middle], row.texts, strict=True):
            _draw_box(ax, x, top, text, is_loss=row.is_loss, aside=0.1)
    fork = tops[len(trunk)] - _BETWEEN_BOXES / 2
    ax.vlines(middle, tops[0], fork, _GREY, lw=0.6)
    ax.vlines(places, fork, tops[-1], _GREY, lw=0.6)
    ax.hlines(fork, places[0], places[-1], _GREY, lw=0.6)
    return figure


def add_flow(section: Section, flow: Flow) -> None:
    """Add the chart, and its counts as a table."""
    caption = "The flow of people. Those in a grey box went no further."
    section.figure("flow", partial(_figure, flow), caption)
    rows = [("screened", "", flow.enrolled + flow.screened_out.total())]
    rows += [(f"not eligible: {why}", "", count) for why, count in flow.screened_out.items()]
    for arm in flow.arms:
        counts = {"enrolled": arm.enrolled, **arm.lost, "analysed": arm.analysed}
        rows += [(step, arm.title, count) for step, count in counts.items()]
    section.table(
        pd.DataFrame(rows, columns=["step", "group", "people"]), "The flow of people, as a table", folded=True
    )

"""People against networks and models, by representational similarity analysis (RSA)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import ByGroup, Sample
from vplab_analysis.report import plots
from vplab_analysis.report.frames import records
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import LABELS, joined, p_value, title
from vplab_analysis.report.references import Citation
from vplab_analysis.report.significance import Test
from vplab_analysis.report.topics.networks.variant import Variant
from vplab_analysis.report.topics.published import published_means
from vplab_analysis.statistics.rsa import compare_geometries, distances_between

_ALL_CELLS_CAUTION = (
    "r and its tests use each distinct pair of groups once. The r of all cells is inflated: both matrices have zeros "
    "on their diagonals whatever the data, and hold each pair twice. With four groups, a test of it calls unrelated "
    "systems significant 39% of the time."
)


def _figure(table: pd.DataFrame, *, test: str, step: int, networks: Array, people: Array, colours: Colours) -> Figure:
    """Draw r at each checkpoint. For one `step`, also draw the groups' means and both matrices of their distances."""
    figure, (by_step, means, *matrices) = plots.panels(4, columns=2)
    by_step.plot(range(len(table)), table["r"], color="black", marker="o", ms=4, label="r, distinct pairs")
    by_step.plot(
        range(len(table)), table["r_all_cells"], color="grey", marker="x", ls="--", label="r, all cells (inflated)"
    )
    by_step.set_xticks(range(len(table)), [str(step) for step in table["step"]])
    by_step.set(title=f"Transfer: {test}", xlabel="Step", ylabel="r between the groups’ distances", ylim=(-1.05, 1.05))
    numbers = [str(number) for number in range(1, len(colours) + 1)]
    for index, (name, colour) in enumerate(colours.items()):
        means.plot(networks[index], people[index], ls="", label=f"{numbers[index]}: {name}", **plots.look(colour))
    means.set(title=f"Group means at step {step}", xlabel="Networks’ SI", ylabel="People’s SI")
    for ax, (who, values) in zip(matrices, {"People": people, "Networks": networks}.items(), strict=True):
        distances = distances_between(values)
        plots.numbered_cells(ax, distances, low=0, high=distances.max(), digits=2)
        ax.set_xticks(range(len(numbers)), numbers)
        ax.set_yticks(range(len(numbers)), numbers)
        ax.set(title=f"{who}: differences in SI", xlabel="Group", ylabel="Group")
    plots.legend(figure)
    return figure


class Mantel(NamedTuple):
    """A Mantel test of whether the groups lie at similar distances from each other in people and in a model."""

    test: Test
    table: pd.DataFrame
    """A row for each checkpoint."""
    best: dict[str, Any]
    """The row of the checkpoint with the highest r."""


def mantel_test(what: str, people: Array, checkpoints: dict[object, Array]) -> Mantel:
    """Correlate the distances between people's group means with a model's, at the best of its checkpoints."""
    table = compare_geometries(people, checkpoints)
    if table["r"].isna().all():
        raise UserError("On one side, the groups are all equally far apart, or one has no value.")
    best = max(records(table.dropna(subset="r")), key=lambda row: row["r"])
    result = f"r = {best['r']:.2f}, exact Mantel {p_value(best['p_exact'])}"
    if len(checkpoints) > 1:
        choice = f"allowing for the choice among {table['r'].count()} checkpoints"
        result += f"; {choice}, {p_value(best['p_max'])} (floor 1/{best['n_arrangements']})"
    if np.corrcoef(people, checkpoints[best["step"]])[0, 1] < 0:
        result += ". Distances are blind to direction: the group means themselves correlate negatively"
    row = {"measure": what, "method": "Mantel test", "estimate": best["r"], "p": best["p_max"]}
    return Mantel(Test(what, result, row), table, best)


def _group_means(values: ByGroup, groups: list[str]) -> Array:
    return np.array([values[group].mean() if len(values[group]) else np.nan for group in groups])


def _add_comparison(section: Section, sample: Sample, variant: Variant, test: str) -> None:
    groups = [name for name in sample.grouping.levels if name in variant.grouping.levels]
    people_si = sample.values(f"si_{test}")
    if empty := [name for name in groups if not len(people_si[name])]:
        raise UserError(f"Nobody in {', '.join(empty)} has an SI.")
    people = _group_means(people_si, groups)
    networks: dict[object, Array] = {
        step: _group_means(variant.values(f"si_{test}", step), groups) for step in variant.checkpoints
    }
    mantel, table, best = mantel_test(f"RSA ({test})", people, networks)
    step = best["step"]
    colours = Colours({name: sample.grouping.place(name) for name in groups}, sample.design.group_titles)
    draw = partial(_figure, table, test=test, step=step, networks=networks[step], people=people, colours=colours)
    counts = f"n = {sum(len(people_si[name]) for name in groups)} people and {len(variant.results)} runs"
    section.figure(test, draw, f"Representational similarity of people and networks in the {test} test. {counts}.")
    section.record_tests([mantel])
    section.paragraph(
        f"In the {test} test, the distances between the groups’ mean SI correlated best between people and networks "
        f"at step {step}, {mantel.result}."
    )
    section.add("text", f"Over all cells of the two matrices, r was {best['r_all_cells']:.2f} at that step.")
    section.table(table, "Every checkpoint", folded=True)


def comparison_section(sample: Sample, variant: Variant) -> Section:
    """Compare people's transfer with a variant's, at each checkpoint."""
    section = Section(
        key=f"{sample.key}-vs-{variant.name}",
        title=f"{title(sample)} against the {variant.title}",
        label=joined(LABELS.get(sample.source, ""), variant.label, by="; "),
    )
    shared = [test for test in variant.tests if test in sample.people.tests and sample.has(f"si_{test}")]
    if not shared:
        section.add("missing", "People and networks have no transfer test in common yet.")
        return section
    section.add("caution", _ALL_CELLS_CAUTION)
    if published_means("people", sample.grouping):
        caution = f"The r = 0.81 of {Citation.MANENTI} is the best of eight checkpoints, probably of all cells."
        section.add("caution", caution)
    for test in shared:
        with section.attempt(f"RSA of the {test} test"):
            _add_comparison(section, sample, variant, test)
    return section

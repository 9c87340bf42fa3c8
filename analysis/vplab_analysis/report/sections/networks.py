"""The results of the two-stream networks: behaviour, robustness, and the comparison with people."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, counted
from vplab_core.storage import runs
from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups

from vplab_analysis.groups import Grouping
from vplab_analysis.report.figures import networks as figures
from vplab_analysis.report.figures import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import note_adoption
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.indices import Published, index_title, means_table, shared_with, transfer_sentence
from vplab_analysis.report.words.phrases import LABELS, TITLES, network_label, number, p_value
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import ByGroup, Sample, by_group
from vplab_analysis.statistics.rsa import compare_geometries

_ALL_CELLS = (
    "r and its tests use each distinct pair of groups once. The r of all cells is inflated: both matrices have "
    "zeros on their diagonals whatever the data, and hold each pair twice. With four groups, a test of it calls "
    "unrelated systems significant 39% of the time."
)


@dataclass(frozen=True)
class Variant:
    """The runs that share their settings and weights."""

    name: str
    results: list[runs.Result]
    table: pd.DataFrame
    """A row for each run and checkpoint."""
    grouping: Grouping

    @classmethod
    def all_of(cls, results: Sequence[runs.Result], design: Groups[Group]) -> list["Variant"]:
        """Sort runs into variants: those with the most runs first, and among them the least changed."""
        variants = []
        for name in {result.labels["variant"] for result in results}:
            own = [result for result in results if result.labels["variant"] == name]
            # The groups as they were simulated, in the study's order and with its controls.
            stored = {r.labels["group"]: Design.model_validate(r.settings["design"]).groups[0] for r in own}
            groups = [
                stored.pop(g.name).model_copy(update={"control": g.control}) for g in design.groups if g.name in stored
            ]
            groups += stored.values()
            names = [group.name for group in groups]
            order = list(dict.fromkeys([*(group.name for group in design.groups), *names]))
            grouping = Grouping(design.model_copy(update={"groups": groups}), names, order)
            variants.append(cls(name, own, runs.gather(own, "networks"), grouping))
        return sorted(variants, key=lambda v: (-len(v.results), v.name.count("_"), v.name))

    @property
    def settings(self) -> dict[str, Any]:
        """The network's settings."""
        return dict(self.results[0].settings["network"])

    @property
    def label(self) -> str:
        """What a reader must know before trusting these results."""
        return network_label(self.settings)

    @property
    def tests(self) -> list[str]:
        """The transfer tests that were measured."""
        names = [column.removeprefix("accuracy_") for column in self.table if column.startswith("accuracy_")]
        return [name for name in names if self.table[f"accuracy_{name}"].notna().any()]

    def count_measured(self, column: str) -> int:
        """Count the runs that took the test behind an index."""
        accuracy = "accuracy" if column == "li" else f"accuracy_{column.removeprefix('si_')}"
        return sum(map(len, self.values(accuracy).values()))

    def values(self, column: str, step: int | None = None) -> ByGroup:
        """Return a column's defined values by group, at a checkpoint or the last one."""
        return by_group(self.table[self.table["step"] == (step or self.settings["steps"])], column, self.grouping.names)


def _add_figures(section: Section, variant: Variant, samples: dict[str, ByGroup], published: Published) -> None:
    colours, count = variant.grouping.colours, f"n = {len(variant.results)} runs."
    titled = {index_title(column): values for column, values in samples.items()}
    means = {index_title(column): means for column, means in published.items()}
    origin = f", as in Figure 3 of {Work.MANENTI}" if published else ""
    caption = f"Learning and specificity{origin}: means, standard errors and each run. {count}"
    section.figure("indices", partial(plots.index_figure, titled, colours, means), caption)
    batches, distances = (runs.gather(variant.results, name) for name in ("batches", "distances"))
    caption = (
        "Means and standard errors. Shifts that line up with the network’s strides transfer better, "
        "so SI need not rise "
        f"steadily with distance. {count}"
    )
    draw = partial(figures.courses_figure, batches, variant.table, distances, variant.tests, colours)
    section.figure("courses", draw, caption)


def behaviour_section(variant: Variant, published: Published, *, brief: bool) -> tuple[Section, str]:
    """Return a variant's section, without figures if `brief`, and its answer in a few sentences."""
    section = Section(variant.name, f"Networks: {variant.name}", variant.label)
    steps, grouping = variant.settings["steps"], variant.grouping
    published = {} if variant.label else shared_with(published, grouping)
    samples = {column: variant.values(column) for column in ("li", *(f"si_{test}" for test in variant.tests))}
    if published:
        section.works.add(Work.MANENTI)
    if brief:
        section.add("missing", "Figures and layers are shown for the first variants only. The tables hold them all.")
    else:
        _add_figures(section, variant, samples, published)
    for result in variant.results:
        for name, distance in result.details.get("nearer_deg", {}).items():
            stand_in = f"“{name}” stands in for a test that lies off the canvas"
            section.add("caution", f"{stand_in}. It is in the same direction, but only {distance:g}° from the centre.")
    mean_li = number(np.mean([x.mean() for x in samples["li"].values()]))
    sentences, terms, others = [f"{len(variant.results)} runs of {steps} steps reached a mean LI of {mean_li}."], [], []
    for column, values in samples.items():
        what = index_title(column)
        defined = sum(map(len, values.values()))
        if undefined := variant.count_measured(column) - defined:
            section.add("caution", f"{what} is undefined for {counted(undefined, 'run')}, which gained nothing.")
        with section.attempt(f"ANOVA of {what}"):
            terms += tests.anova_tests(what, values, grouping, art=False)
        others += tests.each_against_zero(what, values, parametric=True, greater=column == "li")
        others += tests.each_pair(what, values, grouping.pairs, parametric=True)
        if column != "li" and defined:
            sentences.append(transfer_sentence(column.removeprefix("si_"), values, grouping))
    section.paragraph(*sentences, "The baseline was the first batch before any update, exactly 0.5.")
    caption = "Group means, with 95% intervals" + (". The published ones are at step 360" if published else "")
    section.table(means_table(samples, published), caption, folded=brief)
    section.keep(terms)
    section.table(tests.anova_table(terms), "The groups compared, by Type III ANOVA", folded=brief)
    section.report(others, "Each group, and pairs of groups", folded=True)
    for test in grouping.design.tests if isinstance(grouping.design, Design) else ():
        if test.name not in variant.tests:
            why = "it does not fit the canvas, or was added later"
            section.add("missing", f"The {test.name} test was not measured: {why}.")
    note_adoption(section, variant.results)
    about = "; ".join(filter(None, [variant.name, variant.label]))
    return section, f"Networks ({about}): {' '.join(sentences)}"


def robustness_section(variants: Sequence[Variant]) -> Section:
    """Show the effect of variability under each variant's settings."""
    section, rows = Section("robustness", "Networks: the effect of variability in each variant"), []
    for variant in variants:
        for test in variant.tests:
            values, li = variant.values(f"si_{test}"), variant.values("li")
            for fixed, varied in variant.grouping.fixed_and_varied():
                a, b = values[fixed], values[varied]
                error = np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b)) if min(len(a), len(b)) > 1 else np.nan
                effect = a.mean() - b.mean() if len(a) and len(b) else np.nan
                rows.append(
                    (variant.name, test, f"{fixed} minus {varied}", effect, error, li[fixed].mean(), li[varied].mean())
                )
    table = pd.DataFrame(rows, columns=["variant", "test", "groups", "SI difference", "SE", "LI fixed", "LI varied"])
    if table.empty:
        section.add("missing", "No variant has both a fixed and a varied group, and a transfer test.")
        return section
    section.figure(
        "effects",
        partial(figures.robustness_figure, table, [variant.name for variant in variants]),
        "Right of zero, varied training transferred better. Bars are standard errors; no mark means that SI is "
        "undefined.",
    )
    section.add("caution", "Where LI is near 0 the networks hardly learnt, and SI is a ratio of noise.")
    section.table(table, "The effect, and how much was learnt", folded=True)
    return section


def _compare(section: Section, sample: Sample, variant: Variant, test: str) -> None:
    column = f"si_{test}"
    names = [name for name in sample.grouping.levels if name in variant.grouping.levels]
    human = sample.values(column)
    if empty := [name for name in names if not len(human[name])]:
        raise UserError(f"Nobody in {', '.join(empty)} has an SI.")
    by_step = {step: variant.values(column, step) for step in sorted(set(variant.table["step"]))}
    means = {
        step: np.array([v[name].mean() if len(v[name]) else np.nan for name in names]) for step, v in by_step.items()
    }
    people = np.array([human[name].mean() for name in names])
    table = compare_geometries(people, means)
    if table["r"].isna().all():
        raise UserError("At no checkpoint do all groups have an SI that differs between them.")
    best = table.loc[table["r"].idxmax()]
    colours, step = {name: sample.grouping.place(name) for name in names}, int(best["step"])
    draw = partial(
        figures.rsa_figure, table, test=test, step=step, networks=means[step], people=people, colours=colours
    )
    counts = f"n = {sum(len(human[name]) for name in names)} people and {len(variant.results)} runs"
    section.figure(test, draw, f"Representational similarity of people and networks in the {test} test. {counts}.")
    result = (
        f"the distances between the groups’ mean SI correlated best between people and networks at step {step}, "
        f"r = {best['r']:.2f}, exact Mantel {p_value(best['p_exact'])}; allowing for the choice among "
        f"{table['r'].count()} checkpoints, {p_value(best['p_max'])} (floor 1/{best['n_arrangements']:.0f})"
    )
    if np.corrcoef(people, means[step])[0, 1] < 0:
        result += ". Distances are blind to direction: at that step the group means themselves correlate negatively"
    row = {"measure": f"RSA ({test})", "method": "Mantel test", "estimate": best["r"], "p": best["p_max"]}
    section.keep([tests.Test(f"RSA ({test})", result, row)])
    section.paragraph(f"In the {test} test, {result}.")
    section.add("text", f"Over all cells of the two matrices, r was {best['r_all_cells']:.2f} at that step.")
    section.table(table, "Every checkpoint", folded=True)


def comparison_section(sample: Sample, variant: Variant, *, cites: bool) -> Section:
    """Compare people's transfer with a variant's, at each checkpoint. `cites` is for the published design."""
    title = f"{TITLES[sample.source]} against {variant.name}"
    section = Section(
        f"{sample.source}-vs-{variant.name}", title, "; ".join(filter(None, [LABELS.get(sample.source), variant.label]))
    )
    shared = [test for test in variant.tests if test in sample.people.tests and sample.has(f"si_{test}")]
    if not shared:
        section.add("missing", "People and networks have no transfer test in common yet.")
        return section
    section.add("caution", _ALL_CELLS)
    if cites:
        section.add(
            "caution", f"The r = 0.81 of {Work.MANENTI} is the best of eight checkpoints, probably of all cells."
        )
    for test in shared:
        with section.attempt(f"RSA of the {test} test"):
            _compare(section, sample, variant, test)
    return section

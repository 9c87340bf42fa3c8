"""The results of the two-stream networks: behaviour, robustness, and the comparison with people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from vplab_core import runs
from vplab_core.errors import UserError
from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups

from vplab_analysis.groups import Grouping
from vplab_analysis.report import plots, sentences
from vplab_analysis.report.human import LABELS, TITLES, Published, Sample, index_title, means_table, transfer_sentence
from vplab_analysis.report.page import Section
from vplab_analysis.report.sentences import Samples, by_group
from vplab_analysis.rsa import compare_geometries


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
            grouping = Grouping(design.model_copy(update={"groups": groups}), [group.name for group in groups])
            variants.append(cls(name, own, runs.gather(own, "networks"), grouping))
        return sorted(variants, key=lambda v: (-len(v.results), v.name.count("_"), v.name))

    @property
    def settings(self) -> dict[str, Any]:
        """The network's settings."""
        return dict(self.results[0].settings["network"])

    @property
    def label(self) -> str:
        """What a reader must know before trusting these results."""
        random, other = self.settings["weights"] == "random", self.settings["backbone"] != "alexnet"
        return "; ".join(["Random weights: a control"] * random + ["ResNet-18: not the paper’s network"] * other)

    @property
    def tests(self) -> list[str]:
        """The transfer tests that were measured."""
        names = [column.removeprefix("accuracy_") for column in self.table if column.startswith("accuracy_")]
        return [name for name in names if self.table[f"accuracy_{name}"].notna().any()]

    def values(self, column: str, step: int | None = None) -> Samples:
        """Return a column's defined values by group, at a checkpoint or the last one."""
        return by_group(self.table[self.table["step"] == (step or self.settings["steps"])], column, self.grouping.names)


def _courses(variant: Variant) -> Figure:
    names, distances = variant.grouping.names, runs.gather(variant.results, "distances")
    figure, axes = plots.panels(1 + bool(variant.tests) + bool(len(distances)), 3)
    plots.mean_lines(axes[0], runs.gather(variant.results, "batches"), "step", "accuracy", "group", names, points=False)
    axes[0].set(title="Training", xlabel="Step", ylabel="Accuracy")
    if variant.tests:
        plots.mean_lines(axes[1], variant.table, "step", f"accuracy_{variant.tests[0]}", "group", names)
        axes[1].set(title=f"Transfer: {variant.tests[0]}", xlabel="Step", ylabel="Accuracy")
    if len(distances):
        plots.mean_lines(axes[-1], distances, "distance_deg", "si", "group", names)
        axes[-1].set(
            title="The trained stimuli, moved", xlabel="Distance (°)", ylabel="Specificity Index", xscale="log"
        )
        steps = sorted(set(distances["distance_deg"]))
        axes[-1].set_xticks(steps, [f"{step:g}" for step in steps])
        axes[-1].set_xticks([], minor=True)
    plots.legend(figure)
    return figure


def behaviour_section(variant: Variant, published: Published, *, brief: bool) -> tuple[Section, str]:
    """Return a variant's section, without figures if `brief`, and its answer in a few sentences."""
    section = Section(variant.name, f"Networks: {variant.name}", variant.label)
    steps, grouping = variant.settings["steps"], variant.grouping
    published = published if variant.settings["backbone"] == "alexnet" and not variant.label else {}
    samples = {column: variant.values(column) for column in ("li", *(f"si_{test}" for test in variant.tests))}
    section.add(
        "text",
        f"{len(variant.results)} runs of {steps} steps. The baseline is the first batch before any update, exactly 0.5."
        + " The paper’s means are at step 360." * bool(published),
    )
    if brief:
        section.add("missing", "Figures and layers are shown for the first variants only. The tables hold them all.")
    else:
        figure = plots.index_figure(
            {index_title(c): v for c, v in samples.items()}, {index_title(c): v for c, v in published.items()}
        )
        section.figure(
            "indices",
            figure,
            "Learning and specificity, as in the paper’s Figure 3: means, standard errors and each run.",
        )
        section.figure(
            "courses",
            _courses(variant),
            "Means and standard errors. Shifts that line up with the network’s strides transfer better, so SI need "
            "not rise "
            "steadily with distance.",
        )
    section.table(means_table(samples, published), "Group means", folded=brief)
    for test in grouping.design.tests if isinstance(grouping.design, Design) else ():
        if test.name not in variant.tests:
            section.add(
                "missing", f"The {test.name} test was not measured: it does not fit the canvas, or was added later."
            )
    answers = [
        f"Networks ({variant.name}{f'; {variant.label}' * bool(variant.label)}): {len(variant.results)} runs of "
        f"{steps} steps"
    ]
    answers[0] += f" reached a mean LI of {sentences.number(np.mean([x.mean() for x in samples['li'].values()]))}."
    for column, values in samples.items():
        what, tests = index_title(column), []
        if (undefined := len(variant.results) - sum(map(len, values.values()))) > 0:
            section.add("caution", f"{what} is undefined for {undefined} runs, which gained nothing.")
        with section.attempt(f"ANOVA of {what}"):
            tests += sentences.anova_tests(what, values, grouping, art=False)
        tests += sentences.each_against_zero(what, values, parametric=True, greater=column == "li")
        section.report(tests + sentences.each_pair(what, values, grouping.pairs, parametric=True), what, folded=True)
        if column != "li" and undefined < len(variant.results):
            answers.append(transfer_sentence(column.removeprefix("si_"), values, grouping))
    return section, " ".join(answers)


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
    place = {variant.name: row for row, variant in enumerate(variants)}
    figure, axes = plots.panels(table["test"].nunique(), 3, 0.9 + 0.33 * len(variants), sharey=True)
    figure.set_figwidth(plots.WIDTH_IN)
    for ax, (test, own) in zip(axes, table.groupby("test", sort=False), strict=True):
        for index, (name, pair) in enumerate(own.groupby("groups", sort=False)):
            y = pair["variant"].map(place) + 0.2 * index - 0.1
            ax.errorbar(
                pair["SI difference"], y, xerr=pair["SE"].fillna(0), ls="", ms=5, label=name, **plots.look(index)
            )
        ax.axvline(0, color="black", lw=0.6)
        ax.set(
            title=f"Transfer: {test}",
            xlabel="SI after fixed minus after varied training",
            ylim=(len(place) - 0.5, -0.5),
        )
        ax.set_yticks(range(len(place)), list(place), fontsize=8)
    plots.legend(figure, 1)
    section.figure(
        "effects",
        figure,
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
    figure, (left, right) = plots.panels(2, 2)
    left.plot(range(len(table)), table["r"], ms=4, **plots.look(0))
    left.set_xticks(range(len(table)), [str(step) for step in table["step"]])
    left.set(title=f"Transfer: {test}", xlabel="Step", ylabel="r between the groups’ distances", ylim=(-1.05, 1.05))
    for index, name in enumerate(names):
        right.plot(means[int(best["step"])][index], people[index], ls="", label=name, **plots.look(index))
    right.set(title=f"Group means at step {best['step']:.0f}", xlabel="Networks’ SI", ylabel="People’s SI")
    plots.legend(figure)
    section.figure(test, figure, f"Representational similarity of people and networks in the {test} test.")
    sentence = (
        f"In the {test} test, the distances between the groups’ mean SI correlated best between people and networks "
        "at step "
        f"{best['step']:.0f}, r = {best['r']:.2f}, exact Mantel {sentences.p_value(best['p_exact'])}; allowing for "
        "the choice "
        f"among {table['r'].count()} checkpoints, {sentences.p_value(best['p_max'])} (floor "
        f"1/{best['n_arrangements']:.0f})."
    )
    if np.corrcoef(people, means[int(best["step"])])[0, 1] < 0:
        sentence += " Distances are blind to direction: at that step the group means themselves correlate negatively."
    test_row = {"measure": f"RSA ({test})", "method": "Mantel test", "estimate": best["r"], "p": best["p_max"]}
    section.report([test_row | {"sentence": sentence}], f"RSA: {test}")
    section.table(table, "Every checkpoint", folded=True)


def comparison_section(sample: Sample, variant: Variant) -> Section:
    """Compare people's pattern of transfer with a variant's, at each checkpoint."""
    title = f"{TITLES[sample.source]} against {variant.name}"
    section = Section(
        f"{sample.source}-vs-{variant.name}", title, "; ".join(filter(None, [LABELS.get(sample.source), variant.label]))
    )
    tests = [test for test in variant.tests if test in sample.people.tests and sample.has(f"si_{test}")]
    if not tests:
        section.add("missing", "People and networks have no transfer test in common yet.")
        return section
    section.add(
        "caution",
        "r uses each distinct pair of groups once. The paper’s r = 0.81 is the best of eight checkpoints, and its p "
        "implies "
        "all 16 cells of the matrices, which calls unrelated systems significant 39% of the time.",
    )
    for test in tests:
        with section.attempt(f"RSA of the {test} test"):
            _compare(section, sample, variant, test)
    return section

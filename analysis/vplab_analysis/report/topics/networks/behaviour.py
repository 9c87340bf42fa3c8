"""How the two-stream networks learnt, and what transferred."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.errors import counted
from vplab_participants import runs

from vplab_analysis.measures.groups import Colours, Grouping
from vplab_analysis.measures.sample import ByGroup
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import capital, number
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.common import note_adoption
from vplab_analysis.report.topics.indices import add_figure, add_means, index_tests, index_title
from vplab_analysis.report.topics.networks.variant import Variant
from vplab_analysis.report.topics.published import published_means


def _draw_distances(ax: Axes, distances: pd.DataFrame, colours: Colours) -> None:
    """Draw SI against the distance by which the trained stimuli were moved."""
    plots.mean_lines(ax, distances, x="distance_deg", y="si", colours=colours)
    ax.set(title="The trained stimuli, moved", xlabel="Distance (°)", ylabel="Specificity Index", xscale="log")
    steps = sorted(set(distances["distance_deg"]))
    ax.set_xticks(steps, [f"{step:g}" for step in steps], fontsize=5)
    ax.set_xticks([], minor=True)


def _training_figure(
    *, batches: pd.DataFrame, checkpoints: pd.DataFrame, distances: pd.DataFrame, tests: Sequence[str], colours: Colours
) -> Figure:
    """Draw accuracy against the step, in training and in the first transfer test, and SI against distance."""
    count = 1
    if tests:
        count += 1
    if len(distances):
        count += 1
    figure, axes = plots.panels(count, columns=3)
    plots.mean_lines(axes[0], batches, x="step", y="accuracy", colours=colours, points=False)
    axes[0].set(title="Training", xlabel="Step", ylabel="Accuracy")
    if tests:
        plots.mean_lines(axes[1], checkpoints, x="step", y=f"accuracy_{tests[0]}", colours=colours)
        axes[1].set(title=f"Transfer: {tests[0]}", xlabel="Step", ylabel="Accuracy")
    if len(distances):
        _draw_distances(axes[-1], distances, colours)
    plots.legend(figure)
    return figure


def _add_training_figure(section: Section, variant: Variant) -> None:
    draw = partial(
        _training_figure,
        batches=runs.gather(variant.results, "batches"),
        checkpoints=variant.table,
        distances=runs.gather(variant.results, "distances"),
        tests=variant.tests,
        colours=variant.grouping.colours,
    )
    caption = (
        "Means and standard errors. Shifts that line up with the network’s strides transfer better, "
        f"so SI need not rise steadily with distance. n = {len(variant.results)} runs."
    )
    section.figure("courses", draw, caption)


def _transfer_sentence(test: str, samples: ByGroup, grouping: Grouping) -> str:
    """Give the mean SI in a test, after fixed and after varied training or else in each group."""
    pairs = [(a, b) for a, b in grouping.fixed_and_varied() if len(samples[a]) and len(samples[b])]
    if not pairs:
        means = (f"{number(values.mean())} in {name}" for name, values in samples.items() if len(values))
        return f"Mean SI in the {test} test was {', '.join(means)}."
    fixed = number(np.mean([samples[name].mean() for name in {name for name, _ in pairs}]))
    varied = number(np.mean([samples[name].mean() for name in {name for _, name in pairs}]))
    return f"In the {test} test, mean SI was {fixed} after fixed training and {varied} after varied training."


def _answer(variant: Variant, samples: dict[str, ByGroup]) -> str:
    mean_li = number(np.mean([values.mean() for values in samples["li"].values()]))
    sentences = [f"{len(variant.results)} runs of {variant.settings['steps']} steps reached a mean LI of {mean_li}."]
    for test in variant.tests:
        groups = samples[f"si_{test}"]
        if any(len(values) for values in groups.values()):
            sentences.append(_transfer_sentence(test, groups, variant.grouping))
    return " ".join(sentences)


def _add_cautions(section: Section, variant: Variant, samples: dict[str, ByGroup]) -> None:
    for result in variant.results:
        for test, distance_deg in result.details.get("nearer_deg", {}).items():
            place = f"It is in the same direction, but only {distance_deg:g}° from the centre."
            section.add("caution", f"“{test}” stands in for a test that lies off the canvas. {place}")
    for column, values in samples.items():
        if undefined := variant.count_measured(column) - sum(map(len, values.values())):
            section.add(
                "caution", f"{index_title(column)} is undefined for {counted(undefined, 'run')}, which gained nothing."
            )
    for name in variant.grouping.names:
        for test in variant.grouping.courses[name].tasks[1:]:
            if test.name not in variant.tests:
                section.add("missing", f"The {test.name} test was not measured: it does not fit the canvas.")
    note_adoption(section, variant.results)


def behaviour_section(variant: Variant, *, brief: bool) -> tuple[Section, str]:
    """Return a variant's section, without figures if `brief`, and its answer in a few sentences."""
    section = Section(variant.name, capital(variant.title), label=variant.label)
    section.add("text", f"Its runs are stored as {variant.name}.")
    published = {} if variant.label else published_means("networks", variant.grouping)
    samples = {column: variant.values(column) for column in ("li", *(f"si_{test}" for test in variant.tests))}
    if brief:
        section.add("missing", "Figures and layers are shown for the first variants only. The tables hold them all.")
    else:
        origin = f", as in Figure 3 of {Citation.MANENTI}" if published else ""
        caption = (
            f"Learning and specificity{origin}: means, standard errors and each run. n = {len(variant.results)} runs."
        )
        add_figure(section, "indices", samples, variant.grouping, published=published, caption=caption)
        _add_training_figure(section, variant)
    _add_cautions(section, variant, samples)
    answer = _answer(variant, samples)
    section.paragraph(answer, "The baseline was the first batch before any update, exactly 0.5.")
    caption = "Group means, with 95% intervals" + (". The published ones are at step 360" if published else "")
    add_means(section, samples, published, caption=caption, folded=brief)
    for column, values in samples.items():
        tests = index_tests(
            section, index_title(column), values, variant.grouping, parametric=True, greater=column == "li"
        )
        section.show_tests(tests, f"{index_title(column)}: Type III ANOVA and t-tests", folded=True)
    return section, section.labelled(f"{section.title}: {answer}")

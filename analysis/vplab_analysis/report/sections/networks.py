"""The results of the two-stream networks: their behaviour, and its robustness."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import counted
from vplab_core.storage import runs
from vplab_course.forms.design import Design

from vplab_analysis.report.figures import networks as figures
from vplab_analysis.report.figures import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import note_adoption
from vplab_analysis.report.variant import Variant
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.indices import Published, index_title, means_table, shared_with, transfer_sentence
from vplab_analysis.report.words.phrases import joined, number
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import ByGroup


def _add_figures(section: Section, variant: Variant, samples: dict[str, ByGroup], published: Published) -> None:
    colours = variant.grouping.colours
    count = len(variant.results)
    titled = {index_title(column): values for column, values in samples.items()}
    means = {index_title(column): means for column, means in published.items()}
    origin = f", as in Figure 3 of {Work.MANENTI}" if published else ""
    caption = f"Learning and specificity{origin}: means, standard errors and each run. n = {count} runs."
    section.figure("indices", partial(plots.index_figure, titled, colours, means), caption)
    draw = partial(
        figures.courses_figure,
        batches=runs.gather(variant.results, "batches"),
        checkpoints=variant.table,
        distances=runs.gather(variant.results, "distances"),
        tests=variant.tests,
        colours=colours,
    )
    section.figure("courses", draw, prose("captions.network_courses", runs=count))


def _answer(variant: Variant, samples: dict[str, ByGroup]) -> str:
    mean_li = number(np.mean([values.mean() for values in samples["li"].values()]))
    sentences = [f"{len(variant.results)} runs of {variant.settings['steps']} steps reached a mean LI of {mean_li}."]
    for test in variant.tests:
        groups = samples[f"si_{test}"]
        if any(len(values) for values in groups.values()):
            sentences.append(transfer_sentence(test, groups, variant.grouping))
    return " ".join(sentences)


def _test_indices(
    section: Section, variant: Variant, samples: dict[str, ByGroup]
) -> tuple[list[tests.Test], list[tests.Test]]:
    """Return the terms of each index's ANOVA and its t-tests, and note what cannot be tested."""
    terms = []
    t_tests = []
    for column, values in samples.items():
        what = index_title(column)
        if undefined := variant.count_measured(column) - sum(map(len, values.values())):
            section.add("caution", f"{what} is undefined for {counted(undefined, 'run')}, which gained nothing.")
        with section.attempt(f"ANOVA of {what}"):
            terms += tests.anova_tests(what, values, variant.grouping, art=False)
        t_tests += tests.each_against_zero(what, values, parametric=True, greater=column == "li")
        t_tests += tests.each_pair(what, values, variant.grouping.pairs, parametric=True)
    return terms, t_tests


def _note_stand_ins(section: Section, variant: Variant) -> None:
    for result in variant.results:
        for test, distance_deg in result.details.get("nearer_deg", {}).items():
            section.add("caution", prose("cautions.stand_in", test=test, distance_deg=distance_deg))


def _note_unmeasured(section: Section, variant: Variant) -> None:
    if not isinstance(variant.grouping.design, Design):
        return
    why = "it does not fit the canvas, or was added later"
    for test in variant.grouping.design.tests:
        if test.name not in variant.tests:
            section.add("missing", f"The {test.name} test was not measured: {why}.")


def behaviour_section(variant: Variant, published: Published, *, brief: bool) -> tuple[Section, str]:
    """Return a variant's section, without figures if `brief`, and its answer in a few sentences."""
    section = Section(variant.name, f"Networks: {variant.name}", label=variant.label)
    published = {} if variant.label else shared_with(published, variant.grouping)
    samples = {column: variant.values(column) for column in ("li", *(f"si_{test}" for test in variant.tests))}
    if published:
        section.works.add(Work.MANENTI)
    if brief:
        section.add("missing", "Figures and layers are shown for the first variants only. The tables hold them all.")
    else:
        _add_figures(section, variant, samples, published)
    _note_stand_ins(section, variant)
    terms, t_tests = _test_indices(section, variant, samples)
    answer = _answer(variant, samples)
    section.paragraph(answer, "The baseline was the first batch before any update, exactly 0.5.")
    caption = "Group means, with 95% intervals"
    if published:
        caption += ". The published ones are at step 360"
    section.table(means_table(samples, published), caption, folded=brief)
    section.keep(terms)
    section.table(tests.anova_table(terms), "The groups compared, by Type III ANOVA", folded=brief)
    section.report(t_tests, "Each group, and pairs of groups", folded=True)
    _note_unmeasured(section, variant)
    note_adoption(section, variant.results)
    return section, f"Networks ({joined(variant.name, variant.label, by='; ')}): {answer}"


def _difference(first: Array, second: Array) -> tuple[float, float]:
    """Return the difference between two groups' means and its unpooled standard error, or NaN with too few runs."""
    fewest = min(len(first), len(second))
    difference = first.mean() - second.mean() if fewest > 0 else np.nan
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second)) if fewest > 1 else np.nan
    return difference, error


def _variability_effects(variant: Variant) -> list[dict[str, object]]:
    li = variant.values("li")
    rows: list[dict[str, object]] = []
    for test in variant.tests:
        si = variant.values(f"si_{test}")
        for fixed, varied in variant.grouping.fixed_and_varied():
            difference, error = _difference(si[fixed], si[varied])
            rows.append(
                {
                    "variant": variant.name,
                    "test": test,
                    "groups": f"{fixed} minus {varied}",
                    "SI difference": difference,
                    "SE": error,
                    "LI fixed": li[fixed].mean(),
                    "LI varied": li[varied].mean(),
                }
            )
    return rows


def robustness_section(variants: Sequence[Variant]) -> Section:
    """Show the effect of variability under each variant's settings."""
    section = Section("robustness", "Networks: the effect of variability in each variant")
    table = pd.DataFrame([row for variant in variants for row in _variability_effects(variant)])
    if table.empty:
        section.add("missing", "No variant has both a fixed and a varied group, and a transfer test.")
        return section
    draw = partial(figures.robustness_figure, table, [variant.name for variant in variants])
    section.figure("effects", draw, prose("captions.robustness"))
    section.add("caution", "Where LI is near 0 the networks hardly learnt, and SI is a ratio of noise.")
    section.table(table, "The effect, and how much was learnt", folded=True)
    return section

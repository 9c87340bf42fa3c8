"""Each person's or network's Learning Index (LI) and Specificity Index (SI), after Manenti et al. (2023)."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from vplab_core.errors import listed

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.sample import ByGroup, Sample, by_group
from vplab_analysis.report import plots, significance
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import number, with_interval
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.common import name_extrapolated, sample_size
from vplab_analysis.report.topics.published import Published, published_means
from vplab_analysis.statistics.estimates import of_mean

_SELECTION_NOTE = (
    "These are the paper’s own indices, of the people who were kept, from the session that ended their training. That "
    "selection raises LI and SI, and makes a test of LI against 0 pass even with no learning. The estimates above are "
    "free of it."
)


def index_title(column: str) -> str:
    """Return the title of an index, given its column: `li`, or `si_` and the name of a transfer test."""
    return "Learning Index" if column == "li" else f"Specificity Index, {column.removeprefix('si_')}"


def add_figure(
    section: Section,
    name: str,
    samples: Mapping[str, ByGroup],
    grouping: Grouping,
    *,
    published: Published,
    caption: str,
) -> None:
    """Add a figure of each group's indices, with the published means. `samples` is keyed by each index's column."""
    titled = {index_title(column): values for column, values in samples.items()}
    means = {index_title(column): of_groups for column, of_groups in published.items()}
    section.figure(name, partial(plots.index_figure, titled, grouping.colours, means), caption)


def add_means(
    section: Section, samples: Mapping[str, ByGroup], published: Published, *, caption: str, folded: bool
) -> None:
    """Add a table of each group's mean of each index, with the published mean beside it."""
    if published:
        section.citations.add(Citation.MANENTI)
    table = pd.DataFrame(
        {
            "measure": index_title(column),
            "group": name,
            "n": len(values),
            "mean": with_interval(of_mean(values), number),
            "SD": number(values.std(ddof=1)) if len(values) > 1 else "",
            str(Citation.MANENTI): number(published[column][name]) if name in published.get(column, {}) else "",
        }
        for column, groups in samples.items()
        for name, values in groups.items()
    )
    section.table(table, caption, folded=folded)


def index_tests(
    section: Section, what: str, samples: ByGroup, grouping: Grouping, *, parametric: bool, greater: bool
) -> list[significance.Test]:
    """Return an index's ANOVA, each group's test against 0, and the tests of pairs of groups.

    These are a plain ANOVA and t-tests if `parametric`, and otherwise an ANOVA of aligned ranks and permutation tests.
    """
    tests = []
    if len(grouping.names) > 1:
        with section.attempt(f"ANOVA of {what}"):
            tests += significance.anova_tests(what, samples, grouping, art=not parametric)
    tests += significance.each_against_zero(what, samples, parametric=parametric, greater=greater)
    for pairs in (grouping.pairs, grouping.fixed_and_varied(control=True)):
        tests += significance.each_pair(what, samples, pairs, parametric=parametric)
    return tests


def _name_lacking(section: Section, sample: Sample, column: str, *, what: str, why: str) -> None:
    """Add a note that names the people who have no value in a column, and says why."""
    if lacking := sample.ids_where(sample.included[column].isna()):
        section.add("missing", f"No {what} for {listed(lacking)}: {why}.")


def _add_index_tests(section: Section, sample: Sample, column: str, *, what: str) -> None:
    greater = column.startswith("li")
    tests = index_tests(section, what, sample.values(column), sample.grouping, parametric=False, greater=greater)
    section.show_tests(tests, what)


def _not_withdrawn(sample: Sample) -> pd.DataFrame:
    """Return the people who ran this version of the design and did not withdraw, even if they were excluded."""
    return sample.everyone[(sample.everyone["status"] != "withdrawn") & sample.everyone["version"].notna()]


def _add_early_gain(section: Section, sample: Sample) -> None:
    """Where a criterion chose the people and their last session, test the first gain, which it cannot bias."""
    if sample.selected:
        people = _not_withdrawn(sample)
        early = by_group(
            people.assign(early=people["accuracy_second"] - people["accuracy_first"]), "early", sample.grouping.names
        )
        parametric = section.settings.tests != "paper"
        tests = significance.each_against_zero("Gain from session 1 to 2", early, parametric=parametric, greater=True)
        section.show_tests(tests, "Learning without selection", folded=True)


def _add_li_tests(section: Section, sample: Sample) -> None:
    why = "it takes two finished sessions, and a right answer in the first"
    _name_lacking(section, sample, "li", what="LI", why=why)
    _add_index_tests(section, sample, "li", what="LI")
    checks = []
    people = _not_withdrawn(sample)
    against_zero = partial(significance.each_against_zero, parametric=False, greater=True)
    if len(sample.grouping.names) > 1:
        checks += against_zero("LI", {"all included": sample.included["li"].dropna().to_numpy(float)})
    if (people["status"] == "excluded").any():
        names = dict.fromkeys([*sample.grouping.names, *people["group"]])
        checks += against_zero("LI with the excluded people", by_group(people, "li", names))
    section.show_tests(checks, "Learning across groups")


def _add_si_tests(section: Section, sample: Sample, test: str) -> None:
    column = f"si_{test}"
    _name_lacking(
        section, sample, column, what="SI", why="their score did not change, or the sessions are not there yet"
    )
    if sample.has(column):
        _add_index_tests(section, sample, column, what=f"SI ({test})")
    lost = "Accuracy lost" if sample.has(f"accuracy_{test}") else "Loss"
    _add_index_tests(section, sample, f"loss_{test}", what=f"{lost} at transfer ({test})")
    parts = {
        "gain": "gain (denominator)",
        f"loss_{test}": "loss (numerator)",
        column: "SI",
        f"{column}_low": "95% low",
        f"{column}_high": "95% high",
    }
    table = sample.included[["participant", "group", *parts]].rename(columns=parts)
    table = table.assign(SI=table["SI"].where(table["95% low"].notna()))
    section.table(table, "Each person’s SI with its bootstrap interval, unless the gain may be nothing")


def _add_papers_tests(section: Section, sample: Sample, *, taken: list[str], of_thresholds: list[str]) -> None:
    if outside := [name for name in sample.grouping.names if name not in sample.grouping.levels]:
        section.add("caution", f"Outside the ANOVAs, as controls or as unknown to study.toml: {listed(outside)}.")
    with section.fold("Learning Index (LI): permutation tests and ART"):
        _add_li_tests(section, sample)
    for test in taken:
        with section.fold(f"Specificity Index (SI), {test}: permutation tests and ART"):
            _add_si_tests(section, sample, test)
    with section.fold("The same from thresholds"):
        for column in of_thresholds:
            what = f"{index_title(column)}, from thresholds"
            why = "a threshold is missing, or lies far outside the tested levels"
            _name_lacking(section, sample, f"{column}_threshold", what=what, why=why)
            _add_index_tests(section, sample, f"{column}_threshold", what=what)


def add_indices(section: Section, sample: Sample) -> None:
    """Add the paper's figures if people have an SI, and the paper's tests if the study's settings ask for them."""
    grouping = sample.grouping
    taken = [test for test in sample.people.tests if sample.has(f"loss_{test}")]
    has_papers_tests = section.settings.tests == "paper"
    if not sample.has("li") or not (taken or has_papers_tests or sample.selected):
        return
    section.add("heading", "Each person’s indices")
    if sample.selected:
        section.add("text", _SELECTION_NOTE)
    published = published_means("people", grouping)
    columns = [column for column in ("li", *(f"si_{test}" for test in taken)) if sample.has(column)]
    samples = {column: sample.values(column) for column in columns}
    caption = f"As in Figure 2 of {Citation.MANENTI}: means, standard errors and each person. {sample_size(sample)}"
    add_figure(section, "indices", samples, grouping, published=published, caption=caption)
    add_means(
        section, samples, published, caption="The mean of each person’s index, with its 95% interval", folded=False
    )
    # Where the measure is a threshold, the indices above already come from thresholds.
    by_accuracy = (sample.changes["measure"] == "accuracy").any()
    of_thresholds = [column for column in columns if by_accuracy and sample.has(f"{column}_threshold")]
    if of_thresholds:
        with section.fold("The indices from thresholds"):
            name_extrapolated(section, sample, "accuracy")
            samples = {column: sample.values(f"{column}_threshold") for column in of_thresholds}
            caption = f"Our reconstruction of Figure S1 of {Citation.MANENTI}. {sample_size(sample)}"
            add_figure(section, "thresholds", samples, grouping, published={}, caption=caption)
    _add_early_gain(section, sample)
    if has_papers_tests:
        _add_papers_tests(section, sample, taken=taken, of_thresholds=of_thresholds)
    if section.underpowered:
        section.add("caution", significance.floor_caution(section.underpowered))

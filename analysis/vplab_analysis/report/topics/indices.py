"""The indices of Manenti, Dizaji and Schwiedrzik, LI and SI, for each person or network."""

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
from vplab_analysis.report.topics.common import name_extrapolated, sizes
from vplab_analysis.report.topics.published import Published, published_means
from vplab_analysis.statistics.estimates import of_mean

_SELECTED = (
    "These are the paper’s own indices, of the people who were kept, from the session that ended their training. That "
    "selection raises LI and SI, and makes a test of LI against 0 pass even with no learning. The estimates above are "
    "free of it."
)


def index_title(column: str) -> str:
    """Name the column of an index."""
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
    """Draw each group's values of some indices, by their columns, with the published means."""
    titled = {index_title(column): values for column, values in samples.items()}
    means = {index_title(column): own for column, own in published.items()}
    section.figure(name, partial(plots.index_figure, titled, grouping.colours, means), caption)


def add_means(
    section: Section, samples: Mapping[str, ByGroup], published: Published, *, caption: str, folded: bool
) -> None:
    """Tabulate each group's mean of each column, with the published one beside it."""
    if published:
        section.works.add(Citation.MANENTI)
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
    """Return an index's ANOVA, and its tests against 0 and in pairs: parametric, or else by ranks and permutation."""
    found = []
    if len(grouping.names) > 1:
        with section.attempt(f"ANOVA of {what}"):
            found += significance.anova_tests(what, samples, grouping, art=not parametric)
    found += significance.each_against_zero(what, samples, parametric=parametric, greater=greater)
    for pairs in (grouping.pairs, grouping.fixed_and_varied(control=True)):
        found += significance.each_pair(what, samples, pairs, parametric=parametric)
    return found


def _name_lacking(section: Section, sample: Sample, column: str, *, what: str, why: str) -> None:
    if lacking := sample.those(sample.included[column].isna()):
        section.add("missing", f"No {what} for {listed(lacking)}: {why}.")


def _index_tests(section: Section, sample: Sample, column: str, *, what: str) -> None:
    greater = column.startswith("li")
    found = index_tests(section, what, sample.values(column), sample.grouping, parametric=False, greater=greater)
    section.report(found, what)


def _unwithdrawn(sample: Sample) -> pd.DataFrame:
    return sample.everyone[(sample.everyone["status"] != "withdrawn") & sample.everyone["version"].notna()]


def _without_selection(section: Section, sample: Sample) -> None:
    """Where a criterion chose the people and their last session, test a gain that it cannot bias."""
    if sample.selected:
        people = _unwithdrawn(sample)
        early = by_group(
            people.assign(early=people["accuracy_second"] - people["accuracy_first"]), "early", sample.grouping.names
        )
        parametric = section.settings.tests != "paper"
        found = significance.each_against_zero("Gain from session 1 to 2", early, parametric=parametric, greater=True)
        section.report(found, "Learning without selection", folded=True)


def _learning(section: Section, sample: Sample) -> None:
    why = "it takes two finished sessions, and a right answer in the first"
    _name_lacking(section, sample, "li", what="LI", why=why)
    _index_tests(section, sample, "li", what="LI")
    checks = []
    people = _unwithdrawn(sample)
    against_zero = partial(significance.each_against_zero, parametric=False, greater=True)
    if len(sample.grouping.names) > 1:
        checks += against_zero("LI", {"all included": sample.included["li"].dropna().to_numpy(float)})
    if (people["status"] == "excluded").any():
        names = dict.fromkeys([*sample.grouping.names, *people["group"]])
        checks += against_zero("LI with the excluded people", by_group(people, "li", names))
    section.report(checks, "Learning across groups")


def _transfer(section: Section, sample: Sample, test: str) -> None:
    column = f"si_{test}"
    _name_lacking(
        section, sample, column, what="SI", why="their score did not change, or the sessions are not there yet"
    )
    if sample.has(column):
        _index_tests(section, sample, column, what=f"SI ({test})")
    lost = "Accuracy lost" if sample.has(f"accuracy_{test}") else "Loss"
    _index_tests(section, sample, f"loss_{test}", what=f"{lost} at transfer ({test})")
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


def _papers_tests(section: Section, sample: Sample, *, taken: list[str], of_thresholds: list[str]) -> None:
    if outside := [name for name in sample.grouping.names if name not in sample.grouping.levels]:
        section.add("caution", f"Outside the ANOVAs, as controls or as unknown to study.toml: {listed(outside)}.")
    with section.fold("Learning Index (LI): permutation tests and ART"):
        _learning(section, sample)
    for test in taken:
        with section.fold(f"Specificity Index (SI), {test}: permutation tests and ART"):
            _transfer(section, sample, test)
    with section.fold("The same from thresholds"):
        for column in of_thresholds:
            what = f"{index_title(column)}, from thresholds"
            why = "a threshold is missing, or lies far outside the tested levels"
            _name_lacking(section, sample, f"{column}_threshold", what=what, why=why)
            _index_tests(section, sample, f"{column}_threshold", what=what)


def add_indices(section: Section, sample: Sample) -> None:
    """Add the paper's figures where people have an SI, and its tests where the study has chosen them."""
    grouping = sample.grouping
    taken = [test for test in sample.people.tests if sample.has(f"loss_{test}")]
    has_papers_tests = section.settings.tests == "paper"
    if not sample.has("li") or not (taken or has_papers_tests or sample.selected):
        return
    section.add("heading", "Each person’s indices")
    if sample.selected:
        section.add("text", _SELECTED)
    published = published_means("people", grouping)
    columns = [column for column in ("li", *(f"si_{test}" for test in taken)) if sample.has(column)]
    samples = {column: sample.values(column) for column in columns}
    caption = f"As in Figure 2 of {Citation.MANENTI}: means, standard errors and each person. {sizes(sample)}"
    add_figure(section, "indices", samples, grouping, published=published, caption=caption)
    add_means(
        section, samples, published, caption="The mean of each person’s index, with its 95% interval", folded=False
    )
    # Where thresholds are the measure, the indices above are already theirs.
    by_accuracy = (sample.changes["measure"] == "accuracy").any()
    of_thresholds = [column for column in columns if by_accuracy and sample.has(f"{column}_threshold")]
    if of_thresholds:
        with section.fold("The indices from thresholds"):
            name_extrapolated(section, sample, "accuracy")
            samples = {column: sample.values(f"{column}_threshold") for column in of_thresholds}
            caption = f"Our reconstruction of Figure S1 of {Citation.MANENTI}. {sizes(sample)}"
            add_figure(section, "thresholds", samples, grouping, published={}, caption=caption)
    _without_selection(section, sample)
    if has_papers_tests:
        _papers_tests(section, sample, taken=taken, of_thresholds=of_thresholds)
    if section.hopeless:
        section.add("caution", significance.floor_caution(section.hopeless))

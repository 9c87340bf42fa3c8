"""Each person's LI and SI, tested as Manenti, Dizaji and Schwiedrzik do. All but their own figure is folded away."""

from functools import partial

from vplab_core.errors import listed

from vplab_analysis.groups import Grouping
from vplab_analysis.report.figures import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import name_extrapolated, sizes
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.indices import Published, index_title, means_table, shared_with
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import Sample, by_group


def _name_lacking(section: Section, sample: Sample, column: str, *, what: str, why: str) -> None:
    if lacking := sample.those(sample.included[column].isna()):
        section.add("missing", f"No {what} for {listed(lacking)}: {why}.")


def _index_tests(section: Section, sample: Sample, column: str, *, what: str) -> None:
    samples = sample.values(column)
    grouping = sample.grouping
    found = []
    if len(grouping.names) > 1:
        with section.attempt(f"ANOVA of {what}"):
            found += tests.anova_tests(what, samples, grouping, art=True)
    found += tests.each_against_zero(what, samples, parametric=False, greater=column.startswith("li"))
    found += tests.each_pair(what, samples, grouping.pairs, parametric=False)
    found += tests.each_pair(what, samples, grouping.fixed_and_varied(control=True), parametric=False)
    section.report(found, what)


def _learning(section: Section, sample: Sample) -> None:
    why = "it takes two finished sessions, and a right answer in the first"
    _name_lacking(section, sample, "li", what="LI", why=why)
    _index_tests(section, sample, "li", what="LI")
    checks = []
    unwithdrawn = sample.everyone[sample.everyone["status"] != "withdrawn"]
    against_zero = partial(tests.each_against_zero, parametric=False, greater=True)
    if len(sample.grouping.names) > 1:
        checks += against_zero("LI", {"all included": sample.included["li"].dropna().to_numpy(float)})
    if (unwithdrawn["status"] == "excluded").any():
        names = Grouping.of(sample.grouping.design, list(unwithdrawn["group"])).names
        checks += against_zero("LI with the excluded people", by_group(unwithdrawn, "li", names))
    if sample.selected:
        early = unwithdrawn.assign(early=unwithdrawn["accuracy_second"] - unwithdrawn["accuracy_first"])
        checks += against_zero("Gain from session 1 to 2", by_group(early, "early", sample.grouping.names))
    section.report(checks, "Learning across groups, and without selection")


def _transfer(section: Section, sample: Sample, test: str) -> None:
    column = f"si_{test}"
    _name_lacking(section, sample, column, what="SI", why="no gain, or the sessions are not there yet")
    if sample.has(column):
        _index_tests(section, sample, column, what=f"SI ({test})")
    _index_tests(section, sample, f"loss_{test}", what=f"Accuracy lost at transfer ({test})")
    parts = {
        "gain": "gain (denominator)",
        f"loss_{test}": "loss (numerator)",
        column: "SI",
        f"{column}_low": "95% low",
        f"{column}_high": "95% high",
    }
    table = sample.included[["participant", "group", *parts]].rename(columns=parts)
    section.table(table, "Each person’s SI, with a bootstrap interval unless the gain may be nothing")


def _from_thresholds(section: Section, sample: Sample, columns: list[str], *, drawn: bool) -> None:
    name_extrapolated(section, sample, "accuracy")
    columns = [column for column in columns if sample.has(f"{column}_threshold")]
    if columns and drawn:
        samples = {index_title(column): sample.values(f"{column}_threshold") for column in columns}
        caption = f"The indices from thresholds: our reconstruction of Figure S1 of {Work.MANENTI}. "
        draw = partial(plots.index_figure, samples, sample.grouping.colours)
        section.figure("thresholds", draw, caption + sizes(sample))
    for column in columns:
        what = f"{index_title(column)}, from thresholds"
        why = "a threshold is missing, or there is no gain"
        _name_lacking(section, sample, f"{column}_threshold", what=what, why=why)
        _index_tests(section, sample, f"{column}_threshold", what=what)


def _beside_published(section: Section, sample: Sample, columns: list[str], published: Published) -> None:
    section.works.add(Work.MANENTI)
    samples = {column: sample.values(column) for column in columns}
    titled = {index_title(column): values for column, values in samples.items()}
    means = {index_title(column): means for column, means in published.items()}
    caption = f"As in Figure 2 of {Work.MANENTI}: means, standard errors and each person. {sizes(sample)}"
    section.figure("indices", partial(plots.index_figure, titled, sample.grouping.colours, means), caption)
    section.table(means_table(samples, published), "The mean of each person’s index, with its 95% interval")


def add_indices(section: Section, sample: Sample, published: Published) -> None:
    """Add the indices of those who have them in the table of participants."""
    if not sample.has("li") or not (sample.measures["measure"] == "accuracy").any():
        return
    published = shared_with(published, sample.grouping)
    taken = [test for test in sample.people.tests if sample.has(f"loss_{test}")]
    columns = [column for column in ("li", *(f"si_{test}" for test in taken)) if sample.has(column)]
    section.add("heading", "Each person’s indices")
    if published:
        _beside_published(section, sample, columns, published)
    if (sample.measures["measure"] == "threshold").any():
        section.add("caution", "The levels change, as with a staircase, so the indices from accuracy say little.")
    if outside := [name for name in sample.grouping.names if name not in sample.grouping.levels]:
        section.add("caution", f"Outside the ANOVAs, as controls or as unknown to study.toml: {listed(outside)}.")
    with section.fold("Learning Index (LI): permutation tests and ART"):
        _learning(section, sample)
    for test in taken:
        with section.fold(f"Specificity Index (SI), {test}: permutation tests and ART"):
            _transfer(section, sample, test)
    with section.fold("The same from thresholds"):
        _from_thresholds(section, sample, columns, drawn=bool(published))
    if section.hopeless:
        section.add("caution", tests.floor_caution(section.hopeless))

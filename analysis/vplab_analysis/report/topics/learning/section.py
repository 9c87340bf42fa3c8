"""The section of results for one sample of people. Learning and transfer each get a figure, paragraphs and tables."""

import math
from collections.abc import Sequence
from functools import partial

from vplab_core.errors import listed
from vplab_course.planted import PLANTED

from vplab_analysis.findings import Finding
from vplab_analysis.headline import Headline, learning_and_transfer
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import (
    ESTIMATES_CAPTION,
    LINES_CAPTION,
    EstimatePanel,
    Panel,
    change_panel,
    panels_figure,
    session_panel,
)
from vplab_analysis.report.phrases import LABELS, capital, joined, task_title, title
from vplab_analysis.report.topics import curves, diagnostics, indices, noise
from vplab_analysis.report.topics.common import (
    MOST_CAUTIONS,
    MOST_PANELS,
    name_extrapolated,
    panels_left_out,
    sample_size,
    score_axis,
)
from vplab_analysis.report.topics.learning import tables, words
from vplab_analysis.report.topics.learning.paragraphs import FindingWording
from vplab_analysis.report.topics.versions import edit_cautions, version_sentence
from vplab_analysis.settings import AnalysisSettings, Primary
from vplab_analysis.summaries import Quantity

_EXPLORATORY = "The primary contrast is not reliable, so all other tests are exploratory, and no effect is claimed."
_NO_PRIMARY = (
    "These data give no test of the contrast that [analysis] primary names, so every test of the headline is adjusted. "
    "If its sessions have been run, check its names against the rows of `vplab power`."
)


def _add_cautions(section: Section, sample: Sample) -> None:
    people = sample.included
    if sample.unfinished:
        section.add("caution", f"These results will change. Sessions are left for {listed(sample.unfinished)}.")
    if names := sample.ids_where(people["in_training"]):
        section.add("caution", f"Still in training, so their latest session stands for the last: {listed(names)}.")
    if names := sample.ids_where(people["exclusion_advised"]):
        section.add("caution", f"Exclusion is advised, and not yet made, for {listed(names)}.")
    if names := sample.ids_where(people["sn"] == 0):
        section.add("caution", f"Sn is 0, so no trial was dropped as an outlier, for {listed(names)}.")
    for caution in edit_cautions(sample):
        section.add("caution", caution)
    name_extrapolated(section, sample, "threshold")
    distinct = list(dict.fromkeys(caution for each in sample.included_people for caution in each.cautions))
    for caution in distinct[:MOST_CAUTIONS]:
        section.add("caution", caution)


def _add_tables(section: Section, sample: Sample, findings: Sequence[Finding], headline: Headline) -> None:
    section.table(tables.estimates_table({"": findings}, sample), "Estimates, with 95% intervals")
    section.table(tables.specificity_table(findings, sample), "Specificity: the trained task against the others")
    section.table(tables.anova_table(findings, sample), "The groups compared, by Welch’s ANOVA")
    for finding in findings:
        section.record_tests(list(tables.main_tests(finding, headline)))
        for caution in words.cautions(finding, sample):
            section.add("caution", caution)
    section.table(tables.conditions_table(findings, sample), "Each condition", folded=True)
    pairs = [test for finding in findings for test in tables.pair_tests(finding, sample)]
    section.show_tests(pairs, "Pairs of groups", folded=True)
    section.table(
        tables.people_table(findings, sample), "Each person, with 95% intervals from their trials", folded=True
    )


def _name_lacking(section: Section, sample: Sample, finding: Finding) -> None:
    """Add a caution that names the people who took a finding's task but do not count in its result."""
    expected = {
        each.participant
        for each in sample.included_people
        for stage in each.stages
        if stage.name == finding.stage and stage.tasks
    }
    took = sample.measures.loc[sample.measures["task"] == finding.task, "participant"]
    took = took[took.isin(expected) | (sample.source == "imported")]
    changes = sample.changes[(sample.changes["task"] == finding.task) & (sample.changes["stage"] == finding.stage)]
    needed = "improvement" if finding.trained or finding.has_baseline else "after"
    estimated = [summary for summary in finding.groups if summary.improvement.n] + finding.controls
    counted = {*changes.dropna(subset=needed)["participant"], *(name for each in estimated for name in each.people)}
    if lacking := list(dict.fromkeys(took[~took.isin(counted)])):
        why = "a session or a threshold is missing"
        if finding.measure == "accuracy":
            why = "a session is missing, or the first had no right answer"
        section.add(
            "caution", f"Not in the result on {task_title(sample, finding.task)}, because {why}: {listed(lacking)}."
        )


def _add_paragraphs(section: Section, sample: Sample, main: Sequence[Finding], headline: Headline) -> None:
    for finding in main:
        section.paragraph(FindingWording(finding, sample, headline).paragraph(), *words.provisos([finding], sample))
        _name_lacking(section, sample, finding)


def add_learning_figure(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of each session's scores and of the improvement. With no finding yet, it shows every task."""
    section.add("heading", "Learning")
    measures = sample.measures
    if main:
        measures = measures[measures["task"].isin({finding.task for finding in main})]
    cells = split_by(measures, ["task", "condition", "measure"], sort=False)
    sessions = []
    for (task, condition, measure), rows in cells[:MOST_PANELS]:
        name = capital(task_title(sample, task, condition))
        y_label = score_axis(sample, task, measure)
        sessions.append(session_panel(rows, measure, sample.stages, title=name, y_label=y_label))
    panels: list[Panel | EstimatePanel] = [*sessions]
    for finding in main[:MOST_PANELS]:
        name = "Improvement" if len(main) == 1 else f"Improvement: {task_title(sample, finding.task)}"
        panels.append(EstimatePanel(name, finding, Quantity.IMPROVEMENT))
    fewer = "An open mark is a mean over fewer of them." if any(panel.n_varies for panel in sessions) else ""
    caption = joined("Each session.", LINES_CAPTION, fewer, ESTIMATES_CAPTION if main else "")
    draw = partial(panels_figure, panels, sample.grouping.colours)
    section.figure(
        "curves", draw, joined(caption, panels_left_out(len(cells)), sample_size(sample, set(measures["participant"])))
    )


def _add_learning(section: Section, sample: Sample, findings: list[Finding], headline: Headline) -> None:
    main = [finding for finding in findings if finding.main]
    add_learning_figure(section, sample, main)
    if not main:
        section.paragraph(words.first_session(sample))
        why = "nobody has finished two sessions of one task that can be compared"
        section.add("missing", f"Change between sessions: {why}.")
    _add_paragraphs(section, sample, main, headline)
    _add_tables(section, sample, findings, headline)


def add_transfer_figure(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of the untrained tasks."""
    section.add("heading", "Transfer")
    panels: list[Panel | EstimatePanel] = []
    shown = main[: MOST_PANELS // 2]  # a task has up to two panels
    for finding in shown:
        name = capital(task_title(sample, finding.task))
        y_label = score_axis(sample, finding.task, finding.measure)
        panels.append(change_panel(finding, sample.changes_in(finding), title=name, y_label=y_label))
        has_index = all(each.pooled_index.n for each in finding.groups if each.index_kind)
        if (kind := finding.index_kind) and has_index and not (finding.controls and finding.has_baseline):
            panels.append(EstimatePanel(f"{name}: {INDEX_NAMES[kind]}", finding, Quantity(kind)))
        elif finding.has_baseline:
            panels.append(EstimatePanel(f"{name}: improvement", finding, Quantity.IMPROVEMENT))
    meanings = words.index_meanings([panel.quantity for panel in panels if isinstance(panel, EstimatePanel)])
    people = {name for finding in main for name in finding.people}
    caption = joined(
        "Each untrained task.",
        LINES_CAPTION,
        ESTIMATES_CAPTION,
        *meanings,
        f"The first {len(shown)} of {len(main)} tasks are shown." if len(shown) < len(main) else "",
        sample_size(sample, people),
    )
    section.figure("transfer", partial(panels_figure, panels, sample.grouping.colours, columns=2), caption)


def _add_transfer(section: Section, sample: Sample, findings: list[Finding], headline: Headline) -> None:
    main = [finding for finding in findings if finding.main]
    if findings:
        add_transfer_figure(section, sample, main)
        _add_paragraphs(section, sample, main, headline)
        for meaning in words.index_meanings([each.finding.of_specificity for each in headline.specificities]):
            section.add("text", meaning)
        _add_tables(section, sample, findings, headline)
    measured = set(sample.measures["stage"])
    for stage, trains in sample.stages.items():
        if not trains and stage not in measured:
            section.add("missing", f"The {stage} test: nobody has finished it yet.")


def _add_thresholds(section: Section, sample: Sample) -> None:
    """Tabulate the thresholds of the tasks that are measured by them, and any other that lies at its bound."""
    measures = sample.rows_in(sample.people.measures)
    shown = (measures["measure"] == "threshold") | measures["extrapolated"].astype(bool)
    columns = {"threshold_low": "95% low", "threshold_high": "95% high", "threshold_reversals": "mean of reversals"}
    table = measures.loc[shown, ["participant", "session", "task", "condition", "threshold", *columns, "note"]]
    section.table(table.rename(columns=columns), "Each threshold", folded=True)


def _answer(sample: Sample, headline: Headline, curve_paragraphs: list[str]) -> str:
    """Return the section's answer: who is included, each main finding in brief, and what must be read with them."""
    shown = headline.shown
    lines = [FindingWording(finding, sample, headline).paragraph(brief=True) for finding in shown]
    if not shown:
        lines = [words.first_session(sample), *curve_paragraphs[:1]]
    lines.append(
        joined(_EXPLORATORY if headline.is_exploratory and headline.p_holm else "", *words.provisos(shown, sample))
    )
    lines += words.index_meanings(
        [each.index_kind for finding in shown for each in finding.groups if each.pooled_index.n]
        + [each.finding.of_specificity for each in headline.specificities]
    )
    if sample.source == "simulated":
        lines.append(PLANTED)
    return joined(words.included_sentence(sample), version_sentence(sample), *lines, by="\n")


def results_section(sample: Sample, settings: AnalysisSettings) -> tuple[Section, str]:
    """Return a sample's section of results, and its answer in a few lines."""
    section = Section(sample.key, title(sample), label=LABELS.get(sample.source, ""), settings=settings)
    if sample.has_other_versions:
        section.add("text", version_sentence(sample))
    if sample.included.empty:
        section.add("missing", "Nobody who is included has finished a session.")
        return section, joined(words.included_sentence(sample), version_sentence(sample), by="\n")
    if sample.source == "simulated":
        section.add("text", PLANTED)
    _add_cautions(section, sample)
    headline = Headline.of(sample.findings, settings)
    untested = headline.primary is None or math.isnan(headline.p[headline.primary])
    if headline.shown and untested and settings.primary != Primary():
        section.add("caution", _NO_PRIMARY)
    trained, untrained = learning_and_transfer(sample.findings)
    _add_learning(section, sample, trained, headline)
    _add_transfer(section, sample, untrained, headline)
    noise.add_noise(section, sample)
    curve_paragraphs = curves.add_curves(section, sample)
    indices.add_indices(section, sample)
    diagnostics.add_diagnostics(section, sample)
    _add_thresholds(section, sample)
    return section, _answer(sample, headline, curve_paragraphs)

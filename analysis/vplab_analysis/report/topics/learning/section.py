"""The results of the people from one source. Each question has a figure, a paragraph and a table."""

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
from vplab_analysis.report.panels import ESTIMATES, LINES, Estimates, Panel, change_panel, panels_figure, session_panel
from vplab_analysis.report.phrases import LABELS, capital, joined, task_title, title
from vplab_analysis.report.topics import curves, diagnostics, indices, noise
from vplab_analysis.report.topics.common import MOST_PANELS, left_out, name_extrapolated, score_axis, sizes
from vplab_analysis.report.topics.learning import tables, words
from vplab_analysis.report.topics.learning.paragraphs import Wording
from vplab_analysis.report.topics.versions import edit_cautions, version_sentence
from vplab_analysis.settings import AnalysisSettings, Primary
from vplab_analysis.summaries import Quantity

_MOST_CAUTIONS = 20  # of one kind
_EXPLORATORY = "The primary contrast is not reliable, so all other tests are exploratory, and no effect is claimed."
_NO_PRIMARY = (
    "These data give no test of the contrast that [analysis] primary names, so every test of the headline is adjusted. "
    "If its sessions have been run, check its names against the rows of `vplab power`."
)


def _cautions(section: Section, sample: Sample) -> None:
    people = sample.included
    if sample.unfinished:
        section.add("caution", f"These results will change. Sessions are left for {listed(sample.unfinished)}.")
    if names := sample.those(people["in_training"]):
        section.add("caution", f"Still in training, so their latest session stands for the last: {listed(names)}.")
    if names := sample.those(people["exclusion_advised"]):
        section.add("caution", f"Exclusion is advised, and not yet made, for {listed(names)}.")
    if names := sample.those(people["sn"] == 0):
        section.add("caution", f"Sn is 0, so no trial was dropped as an outlier, for {listed(names)}.")
    for caution in edit_cautions(sample):
        section.add("caution", caution)
    name_extrapolated(section, sample, "threshold")
    distinct = list(dict.fromkeys(caution for each in sample.each for caution in each.cautions))
    for caution in distinct[:_MOST_CAUTIONS]:
        section.add("caution", caution)


def _tables(section: Section, sample: Sample, findings: Sequence[Finding], headline: Headline) -> None:
    section.table(tables.estimates_table({"": findings}, sample), "Estimates, with 95% intervals")
    section.table(tables.specificity_table(findings, sample), "Specificity: the trained task against the others")
    section.table(tables.anova_table(findings, sample), "The groups compared, by Welch’s ANOVA")
    for finding in findings:
        section.keep(list(tables.main_tests(finding, headline)))
        for caution in words.cautions(finding, sample):
            section.add("caution", caution)
    section.table(tables.conditions_table(findings, sample), "Each condition", folded=True)
    pairs = [test for finding in findings for test in tables.pair_tests(finding, sample)]
    section.report(pairs, "Pairs of groups", folded=True)
    section.table(
        tables.people_table(findings, sample), "Each person, with 95% intervals from their trials", folded=True
    )


def _name_lacking(section: Section, sample: Sample, finding: Finding) -> None:
    expected = {
        each.participant for each in sample.each for stage in each.stages if stage.name == finding.stage and stage.tasks
    }
    took = sample.measures.loc[sample.measures["task"] == finding.task, "participant"]
    took = took[took.isin(expected) | (sample.source == "imported")]
    cell = sample.changes[(sample.changes["task"] == finding.task) & (sample.changes["stage"] == finding.stage)]
    needed = "improvement" if finding.trained or finding.has_baseline else "after"
    estimated = [summary for summary in finding.groups if summary.improvement.n] + finding.controls
    counted = {*cell.dropna(subset=needed)["participant"], *(name for each in estimated for name in each.people)}
    if lacking := list(dict.fromkeys(took[~took.isin(counted)])):
        why = "a session or a threshold is missing"
        if finding.measure == "accuracy":
            why = "a session is missing, or the first had no right answer"
        section.add(
            "caution", f"Not in the result on {task_title(sample, finding.task)}, because {why}: {listed(lacking)}."
        )


def _paragraphs(section: Section, sample: Sample, main: Sequence[Finding], headline: Headline) -> None:
    for finding in main:
        section.paragraph(Wording(finding, sample, headline).paragraph(), *words.provisos([finding], sample))
        _name_lacking(section, sample, finding)


def draw_learning(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of each session, and of the improvement. With no finding yet, it shows every task."""
    section.add("heading", "Learning")
    measures = sample.measures
    if main:
        measures = measures[measures["task"].isin({finding.task for finding in main})]
    cells = split_by(measures, ["task", "condition", "measure"], sort=False)
    sessions = []
    for (task, condition, measure), rows in cells[:MOST_PANELS]:
        name = capital(task_title(sample, task, condition))
        axis = score_axis(sample, task, measure)
        sessions.append(session_panel(rows, measure, sample.stages, title=name, axis=axis))
    panels: list[Panel | Estimates] = [*sessions]
    for finding in main[:MOST_PANELS]:
        name = "Improvement" if len(main) == 1 else f"Improvement: {task_title(sample, finding.task)}"
        panels.append(Estimates(name, finding, Quantity.IMPROVEMENT))
    fewer = "An open mark is a mean over fewer of them." if any(panel.shrinks for panel in sessions) else ""
    caption = joined("Each session.", LINES, fewer, ESTIMATES if main else "")
    draw = partial(panels_figure, panels, sample.grouping.colours)
    section.figure("curves", draw, joined(caption, left_out(len(cells)), sizes(sample, set(measures["participant"]))))


def _learning(section: Section, sample: Sample, findings: list[Finding], headline: Headline) -> None:
    main = [finding for finding in findings if finding.main]
    draw_learning(section, sample, main)
    if not main:
        section.paragraph(words.first_session(sample))
        why = "nobody has finished two sessions of one task that can be compared"
        section.add("missing", f"Change between sessions: {why}.")
    _paragraphs(section, sample, main, headline)
    _tables(section, sample, findings, headline)


def draw_transfer(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of the untrained tasks."""
    section.add("heading", "Transfer")
    panels: list[Panel | Estimates] = []
    for finding in main[: MOST_PANELS // 2]:
        name = capital(task_title(sample, finding.task))
        axis = score_axis(sample, finding.task, finding.measure)
        panels.append(change_panel(finding, sample.changes_in(finding), title=name, axis=axis))
        has_index = all(each.pooled_index.n for each in finding.groups if each.index_kind)
        if (kind := finding.index_kind) and has_index and not (finding.controls and finding.has_baseline):
            panels.append(Estimates(f"{name}: {INDEX_NAMES[kind]}", finding, Quantity(kind)))
        elif finding.has_baseline:
            panels.append(Estimates(f"{name}: improvement", finding, Quantity.IMPROVEMENT))
    meanings = words.index_meanings([panel.quantity for panel in panels if isinstance(panel, Estimates)])
    people = {name for finding in main for name in finding.people}
    caption = joined(
        "Each untrained task.", LINES, ESTIMATES, *meanings, left_out(2 * len(main)), sizes(sample, people)
    )
    section.figure("transfer", partial(panels_figure, panels, sample.grouping.colours, columns=2), caption)


def _transfer(section: Section, sample: Sample, findings: list[Finding], headline: Headline) -> None:
    main = [finding for finding in findings if finding.main]
    if findings:
        draw_transfer(section, sample, main)
        _paragraphs(section, sample, main, headline)
        for meaning in words.index_meanings([each.finding.of_specificity for each in headline.specificities]):
            section.add("text", meaning)
        _tables(section, sample, findings, headline)
    measured = set(sample.measures["stage"])
    for stage, trains in sample.stages.items():
        if not trains and stage not in measured:
            section.add("missing", f"The {stage} test: nobody has finished it yet.")


def _thresholds(section: Section, sample: Sample) -> None:
    """List those that are a task's measure, and any other that is doubtful."""
    measures = sample.own(sample.people.measures)
    shown = (measures["measure"] == "threshold") | measures["extrapolated"].astype(bool)
    columns = {"threshold_low": "95% low", "threshold_high": "95% high", "threshold_reversals": "mean of reversals"}
    table = measures.loc[shown, ["participant", "session", "task", "condition", "threshold", *columns, "note"]]
    section.table(table.rename(columns=columns), "Each threshold", folded=True)


def _answer(sample: Sample, headline: Headline, on_curves: list[str]) -> str:
    shown = headline.shown
    lines = [Wording(finding, sample, headline).paragraph(brief=True) for finding in shown]
    if not shown:
        lines = [words.first_session(sample), *on_curves[:1]]
    lines.append(
        joined(_EXPLORATORY if headline.is_exploratory and headline.p_holm else "", *words.provisos(shown, sample))
    )
    lines += words.index_meanings(
        [each.index_kind for finding in shown for each in finding.groups if each.pooled_index.n]
        + [each.finding.of_specificity for each in headline.specificities]
    )
    if sample.source == "simulated":
        lines.append(PLANTED)
    return joined(words.count(sample), version_sentence(sample), *lines, by="\n")


def results_section(sample: Sample, settings: AnalysisSettings) -> tuple[Section, str]:
    """Return the section, and its answer in a few lines."""
    section = Section(sample.key, title(sample), label=LABELS.get(sample.source, ""), settings=settings)
    if sample.has_other_versions:
        section.add("text", version_sentence(sample))
    if sample.included.empty:
        section.add("missing", "Nobody who is included has finished a session.")
        return section, joined(words.count(sample), version_sentence(sample), by="\n")
    if sample.source == "simulated":
        section.add("text", PLANTED)
    _cautions(section, sample)
    headline = Headline.of(sample.findings, settings)
    untested = headline.primary is None or math.isnan(headline.p[headline.primary])
    if headline.shown and untested and settings.primary != Primary():
        section.add("caution", _NO_PRIMARY)
    learnt, untrained = learning_and_transfer(sample.findings)
    _learning(section, sample, learnt, headline)
    _transfer(section, sample, untrained, headline)
    noise.add_noise(section, sample)
    on_curves = curves.add_curves(section, sample)
    indices.add_indices(section, sample)
    diagnostics.add_closer_look(section, sample)
    _thresholds(section, sample)
    return section, _answer(sample, headline, on_curves)

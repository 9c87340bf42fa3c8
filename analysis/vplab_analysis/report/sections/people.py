"""The results of the people from one source. Each question has a figure, a paragraph and a table."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
from vplab_core.errors import counted, listed
from vplab_course.planted import PLANTED

from vplab_analysis import findings as computing
from vplab_analysis.findings import Finding, Quantity
from vplab_analysis.report.figures import learning
from vplab_analysis.report.figures.learning import Estimates, Panel
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections import closer, indices
from vplab_analysis.report.sections.common import MOST_PANELS, left_out, name_extrapolated, score_axis, sizes
from vplab_analysis.report.words import results as words
from vplab_analysis.report.words.indices import Published
from vplab_analysis.report.words.phrases import LABELS, TITLES, capital, level_axis, task_title
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import Sample
from vplab_analysis.settings import AnalysisSettings

_MOST_ANSWERS = 4
_LINES = "Faint lines are individuals, and bold ones the groups’ means (geometric, for thresholds)"
_ESTIMATES = "Small marks are individuals, and large ones the groups’ estimates with their 95% intervals"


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
    for keys, names in list(sample.changed.items())[:20]:
        section.add(
            "caution",
            f"study.toml has changed since {listed(names)} began, in {listed(keys)}. "
            "They are analysed as they were run.",
        )
    name_extrapolated(section, sample, "threshold")
    for caution in list(dict.fromkeys(caution for each in sample.each for caution in each.cautions))[:20]:
        section.add("caution", caution)


def _tables(section: Section, sample: Sample, findings: Sequence[Finding]) -> None:
    section.table(words.estimates_table(findings, sample), "Estimates, with 95% intervals")
    section.table(words.anova_table(findings), "The groups compared, by Welch’s ANOVA")
    for finding in findings:
        section.keep(list(words.main_tests(finding)))
        for caution in words.cautions(finding):
            section.add("caution", caution)
    section.table(words.estimates_table(findings, sample, by_condition=True), "Each condition", folded=True)
    pairs = [test for finding in findings for test in words.pair_tests(finding)]
    section.report(pairs, "Pairs of groups", folded=True)
    if findings:
        rows = pd.concat([finding.rows for finding in findings])
        columns = ["participant", "group", "task", "condition", "stage", "before", "after", "improvement"]
        table = rows[[*columns, "transfer_index", "si", "note"]].rename(columns={"si": "SI"})
        section.table(
            table.drop(columns="group") if len(sample.grouping.names) == 1 else table, "Each person", folded=True
        )


def _name_lacking(section: Section, sample: Sample, finding: Finding) -> None:
    took = sample.measures.loc[sample.measures["task"] == finding.task, "participant"]
    cell = sample.changes[(sample.changes["task"] == finding.task) & (sample.changes["stage"] == finding.stage)]
    needed = "improvement" if finding.trained or finding.everyone.improvement.n else "after"
    if lacking := list(dict.fromkeys(took[~took.isin(cell.dropna(subset=needed)["participant"])])):
        why = (
            "a session or a threshold is missing"
            if finding.measure == "threshold"
            else "a session is missing, or the first had no right answer"
        )
        section.add("caution", f"Not in the result on {task_title(finding.task)}, because {why}: {listed(lacking)}.")


def draw_learning(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of each session, and of the improvement."""
    section.add("heading", "Learning")
    tasks, measures = {finding.task for finding in main}, sample.measures
    cells = list(
        measures[measures["task"].isin(tasks) | (not tasks)].groupby(["task", "condition", "measure"], sort=False)
    )
    panels: list[Panel | Estimates] = []
    for (task, condition, measure), rows in cells[:MOST_PANELS]:
        title, axis = capital(task_title(task, condition)), score_axis(sample, task, measure)
        panels.append(learning.session_panel(rows, measure, sample.stages, title, axis))
    for finding in main[:MOST_PANELS]:
        title = "Improvement" if len(main) == 1 else f"Improvement: {finding.task}"
        panels.append(Estimates(title, finding, Quantity.IMPROVEMENT))
    caption = f"Each session. {_LINES}. "
    if any(isinstance(panel, Panel) and panel.shrinks for panel in panels):
        caption += "An open mark is a mean over fewer of them. "
    caption += f"{_ESTIMATES}. " if main else ""
    draw = partial(learning.panels_figure, panels, sample.grouping.colours)
    section.figure("curves", draw, caption + left_out(len(cells)) + sizes(sample))


def _learning(section: Section, sample: Sample, findings: list[Finding], main: list[Finding]) -> None:
    draw_learning(section, sample, main)
    if not main:
        section.paragraph(words.first_session(sample))
        section.add(
            "missing", "Change between sessions: nobody has finished two sessions of one task that can be compared."
        )
    for finding in main:
        section.paragraph(words.paragraph(finding, sample, section.alpha))
        _name_lacking(section, sample, finding)
    if sample.selected and main:
        section.add(
            "caution",
            "People trained until their improvement reached the criterion, so its test against 0 cannot fail. The gain "
            "from the first session to the second, under “Each person’s indices”, is free of that selection.",
        )
    _tables(section, sample, findings)


def draw_transfer(section: Section, sample: Sample, main: list[Finding]) -> None:
    """Add the figure of the untrained tasks."""
    section.add("heading", "Transfer")
    panels: list[Panel | Estimates] = []
    for finding in main[: MOST_PANELS // 2]:
        name, kind = capital(finding.task), finding.everyone.index_kind
        panels.append(learning.change_panel(finding, name, score_axis(sample, finding.task, finding.measure)))
        if kind:
            panels.append(Estimates(f"{name}: {words.INDEX_NAMES[kind]}", finding, Quantity(kind)))
        elif finding.everyone.improvement.n:
            panels.append(Estimates(f"{name}: improvement", finding, Quantity.IMPROVEMENT))
    kinds = [kind for kind in words.INDEX_MEANINGS if any(finding.everyone.index_kind == kind for finding in main)]
    caption = f"Each untrained task. {_LINES}. {_ESTIMATES}. " + "".join(
        f"{words.INDEX_MEANINGS[kind]} " for kind in kinds
    )
    people = {name for finding in main for name in finding.rows["participant"]}
    draw = partial(learning.panels_figure, panels, sample.grouping.colours, columns=2)
    section.figure("transfer", draw, caption + left_out(2 * len(main)) + sizes(sample, people))


def _transfer(section: Section, sample: Sample, findings: list[Finding], main: list[Finding]) -> None:
    draw_transfer(section, sample, main)
    for finding in main:
        section.paragraph(words.paragraph(finding, sample, section.alpha))
        _name_lacking(section, sample, finding)
    _tables(section, sample, findings)


def draw_noise(section: Section, sample: Sample, main: Sequence[Finding]) -> None:
    """Add the figure of thresholds against external noise, where that varies."""
    noises = sample.measures.drop_duplicates(["task", "condition"]).dropna(subset="noise_sd")
    by_design = bool(sample.tasks) and noises["percent_correct"].nunique() > 1
    noises = noises.assign(criterion=noises["percent_correct"].map("{:.0f}% correct".format) if by_design else "")
    panels = []
    for finding in (finding for finding in main if finding.measure == "threshold"):
        if (rows := finding.rows.merge(noises[["task", "condition", "noise_sd", "criterion"]]))[
            "noise_sd"
        ].nunique() > 1:
            panels.append((capital(task_title(finding.task)), score_axis(sample, finding.task, "threshold"), rows))
    if panels:
        section.add("heading", "External noise")
        caption = "Geometric mean thresholds at each level of noise. “Each condition” has the figures. "
        people = {name for *_, rows in panels for name in rows["participant"]}
        section.figure(
            "noise", partial(learning.noise_figure, panels, sample.grouping.colours), caption + sizes(sample, people)
        )


def _curves(section: Section, sample: Sample) -> list[str]:
    """Add the trial-by-trial curves, and return their paragraphs."""
    findings = list(computing.curve_findings(sample))[:MOST_PANELS]
    if not findings:
        return []
    section.add("heading", "Learning, trial by trial")
    section.works.add(Work.COCHRANE)
    panels = [(capital(task_title(f.task)), level_axis(sample, f.task, "Threshold"), f) for f in findings]
    rows = pd.concat([finding.rows for finding in findings])
    caption = f"The fitted threshold, in {counted(len(rows), 'curve')}: one for each person and condition. "
    draw = partial(learning.curves_figure, panels, sample.grouping.colours)
    section.figure("trial_curves", draw, caption + sizes(sample, set(rows["participant"])))
    paragraphs = [words.curve_paragraph(finding, sample) for finding in findings]
    for text in paragraphs:
        section.paragraph(text)
    columns = [
        "participant",
        "task",
        "condition",
        "n_trials",
        "start",
        "asymptote",
        "half_time_trials",
        "early",
        "late",
    ]
    table = rows[[*columns, "p_change", "half_time_is_weak", "at_bound"]]
    section.table(table, "Each person’s curve", folded=len(table) > 8)
    return paragraphs


def results_section(sample: Sample, settings: AnalysisSettings, published: Published) -> tuple[Section, list[str]]:
    """Return the section, and its answer in a few paragraphs."""
    section = Section(sample.source, TITLES[sample.source], LABELS.get(sample.source, ""), settings.alpha)
    if sample.included.empty:
        section.add("missing", "Nobody who is included has finished a session.")
        return section, [words.count(sample)]
    if sample.source == "simulated":
        section.add("text", PLANTED)
    _cautions(section, sample)
    findings = computing.findings_of(sample)
    main = computing.main_findings(findings, sample)
    has_training = any(finding.trained for finding in findings)
    learnt, main_learnt = ([f for f in some if f.trained or not has_training] for some in (findings, main))
    untrained, main_untrained = ([f for f in some if has_training and not f.trained] for some in (findings, main))
    _learning(section, sample, learnt, main_learnt)
    if untrained:
        _transfer(section, sample, untrained, main_untrained)
    tested = set(sample.measures["stage"])
    for stage in (stage for stage, trains in sample.stages.items() if not trains and stage not in tested):
        section.add("missing", f"The {stage} test: nobody has finished it yet.")
    draw_noise(section, sample, main)
    curves = _curves(section, sample)
    indices.add_indices(section, sample, published)
    closer.add_closer_look(section, sample, settings.lapse)
    shown = [*main_learnt[:_MOST_ANSWERS], *main_untrained[:_MOST_ANSWERS]]
    answers = [words.paragraph(finding, sample, settings.alpha, brief=True) for finding in shown]
    answers = answers or [words.first_session(sample), *curves[:1]]
    meanings = [
        text for kind, text in words.INDEX_MEANINGS.items() if any(f.everyone.index_kind == kind for f in shown)
    ]
    planted = [PLANTED] if sample.source == "simulated" else []
    return section, ["\n".join([words.count(sample), *filter(None, answers), *meanings, *planted])]

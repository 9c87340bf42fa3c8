"""The appendix on a sample of people: who is in it, supplementary checks, and the quality of their data."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, counted, listed

from vplab_analysis.measures.intervals import intervals_of
from vplab_analysis.measures.person import QUARTERS
from vplab_analysis.measures.sample import Sample, by_group
from vplab_analysis.report import plots, significance
from vplab_analysis.report.frames import records, split
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import Panel, panels_figure
from vplab_analysis.report.phrases import LABELS, number, p_value, title
from vplab_analysis.report.references import Citation
from vplab_analysis.report.significance import Test
from vplab_analysis.report.topics.common import sample_size
from vplab_analysis.report.topics.flow import Flow, add_flow
from vplab_analysis.report.topics.screens import add_screens
from vplab_analysis.settings import AnalysisSettings
from vplab_analysis.statistics.anova import Factorial

_MOST_PAIRED_CONDITIONS = 8
_QUALITY = {
    "n_answered": ("sum", "answered"),
    "n_outliers": ("sum", "outliers"),
    "n_aborted": ("sum", "aborted"),
    "dropped_frames": ("sum", "dropped frames"),
    "zero_counterclockwise": ("mean", "bias: counterclockwise at offset 0"),
    "gaze_error_deg": ("mean", "gaze off centre (°)"),
    "gaze_missing": ("mean", "gaze missing"),
    "validation_error_deg": ("max", "worst validation, as the link gave it (°)"),
}
"""The columns of the table of sessions that show quality. Each has the way in which a person's sessions are combined,
and its heading."""


def _add_intervals(section: Section, sample: Sample) -> None:
    table = pd.DataFrame(
        {
            "days": f"between the sessions of {start}" if start == end else f"from {start} to {end}",
            "group": sample.grouping.cell(group),
            "n": len(days),
            "mean": number(float(np.mean(days)), 1),
            "SD": number(float(np.std(days, ddof=1)), 1) if len(days) > 1 else "",
            "range": f"{min(days):.3g} to {max(days):.3g}",
        }
        for (start, end), groups in intervals_of(sample).items()
        for group, days in groups.items()
    )
    section.table(table, "The actual intervals, in days", folded=sample.source == "simulated")


def _add_sample(section: Section, sample: Sample, flow: Flow) -> None:
    section.add("heading", "The sample")
    not_included = sample.everyone[~sample.everyone["included"]].fillna({"reason": ""})
    section.add("text", f"Included: {len(sample.included)} of {len(sample.everyone)}.")
    add_flow(section, flow)
    _add_intervals(section, sample)
    reasons = not_included.groupby(["status", "reason"])["participant"].agg(people="size", who=", ".join).reset_index()
    section.table(reasons, "Not included, by reason")
    columns = ["participant", "group", "included", "training_sessions", "accuracy_first", "accuracy_last", "li", "note"]
    section.table(sample.everyone[columns].rename(columns={"li": "LI"}), "Everyone", folded=True)


def _exclusion_tests(sample: Sample) -> list[Test]:
    """Test whether exclusions were as common after fixed as after varied training."""
    grouping = sample.grouping
    stayed = sample.everyone[sample.everyone["status"] != "withdrawn"]
    varied = stayed["group"].map({name: grouping.varied.get(name) for name in grouping.levels})
    counts = pd.crosstab(varied, stayed["status"] == "excluded")
    if counts.shape != (2, 2):
        raise UserError("It needs an exclusion, and people from both fixed and varied training.")
    from scipy import stats  # slow to load, and seldom needed

    p = stats.fisher_exact(counts.to_numpy()).pvalue
    of_fixed, of_varied = (f"{excluded} of {kept + excluded}" for kept, excluded in counts.to_numpy())
    result = f"{of_fixed} after fixed and {of_varied} after varied training, Fisher’s exact test, {p_value(p)}"
    return [Test("Exclusions", result, {"measure": "Exclusions", "method": "Fisher’s exact test", "p": p})]


def _add_course_tests(section: Section, sample: Sample) -> None:
    """Test whether groups differ in their number of sessions or in the days until a test, and in exclusions.

    Also test whether SI depends on the days since training.
    """
    people = sample.included
    groups = sample.grouping.as_one_factor()  # as in the paper
    timed_tests = [test for test in sample.people.tests if sample.has(f"days_to_{test}")]
    fixed_by_design = bool(sample.setups) and not sample.selected
    titles = {} if fixed_by_design else {"training_sessions": "Training sessions"}
    titles |= {f"days_to_{test}": f"Days to the {test} test" for test in timed_tests}
    tests = []
    if len(groups.names) > 1:
        for column, what in titles.items():
            with section.attempt(f"{what} by group"):
                if people[column].nunique() < 2:
                    raise UserError("It is the same for everyone.")
                tests += significance.anova_tests(
                    what, sample.values(column), groups, art=section.settings.tests == "paper"
                )
    for test in timed_tests:
        days = people[f"days_to_{test}"]
        if days.nunique() > 1:
            what = f"SI ({test}) against the days since training"
            tests.append(significance.correlation_test(what, people[f"si_{test}"], days))
    if (sample.everyone["status"] == "excluded").any():
        with section.attempt("Fisher’s test on exclusions"):
            tests += _exclusion_tests(sample)
    section.show_tests(tests, "")


def _add_adaptation(section: Section, sample: Sample, origin: str) -> None:
    """Show accuracy in each quarter of a training session, and test the last quarter against the first."""
    training = sample.sessions[sample.sessions["stage"].map(sample.stages).astype(bool)]
    people = training.groupby(["group", "participant"])[QUARTERS].mean().astype(float).dropna().reset_index()
    if people.empty:
        raise UserError("The sessions are too short to divide into quarters.")
    panel = Panel(
        title="",
        y_label="Accuracy",
        logarithmic=False,
        time_points=["1", "2", "3", "4"],
        scores={group: rows[QUARTERS].to_numpy() for group, rows in split(people, "group")},
        x_label="Quarter of a training session",
    )
    caption = f"Adaptation would lower accuracy within a session{origin}. "
    caption += sample_size(sample, set(people["participant"]))
    section.figure("adaptation", partial(panels_figure, [panel], sample.grouping.colours), caption)
    change = by_group(people.assign(change=people[QUARTERS[-1]] - people[QUARTERS[0]]), "change", sample.grouping.names)
    tests = significance.each_against_zero(
        "Last quarter minus first", change, parametric=section.settings.tests != "paper"
    )
    section.show_tests(tests, "Adaptation")


def _effect_of_condition(what: str, accuracies: pd.DataFrame, *, art: bool) -> Test:
    """Run a repeated-measures ANOVA on a table of people by conditions. People who lack a condition are left out."""
    complete = accuracies.dropna()
    conditions = np.tile(complete.columns, len(complete))
    people = np.repeat(complete.index, len(complete.columns))
    (row,) = records(Factorial({"condition": conditions}, people).table(complete.to_numpy(float).ravel(), art=art))
    result = f"repeated-measures {'ART ' if art else ''}ANOVA {significance.f_clause(row, of_ranks=art)}"
    return Test(f"{what}, effect of condition", result, {"measure": what, "p": row["p"], "statistic": row["F"]})


def _add_baselines(section: Section, sample: Sample, origin: str) -> None:
    """Compare the conditions of the first session within people. This is the whole result of a pilot."""
    conditions = sample.rows_in(sample.people.conditions)
    art = section.settings.tests == "paper"
    panels = []
    tests = []
    for group, rows in split(conditions, "group", sort=False):
        wide = rows.pivot(index="participant", columns="condition", values="accuracy")[rows["condition"].unique()]
        labels = [plots.wrap(condition, 14) for condition in wide.columns]
        scores = {group: wide.to_numpy(float)}
        panels.append(
            Panel(
                title=sample.grouping.title(group),
                y_label="Accuracy",
                logarithmic=False,
                time_points=labels,
                scores=scores,
            )
        )
        what = f"Baseline accuracy in {group}"
        with section.attempt(f"Baseline by condition in {group}"):
            tests.append(_effect_of_condition(what, wide, art=art))
        differences = {
            f"{one} minus {other}": (wide[one] - wide[other]).dropna().to_numpy(float)
            for one, other in itertools.combinations(wide.columns[:_MOST_PAIRED_CONDITIONS], 2)
        }
        tests += significance.each_against_zero(f"{what}, paired", differences, parametric=not art)
    if panels:
        people = set(conditions["participant"])
        caption = f"Accuracy in the first session, by stimulus{origin}. {sample_size(sample, people)}"
        section.figure("baselines", partial(panels_figure, panels, sample.grouping.colours), caption)
        section.show_tests(tests, "Baseline by condition (pairs among the first eight)")


def _trial_counts(sessions: pd.DataFrame, aborts: pd.DataFrame) -> str:
    reasons = [f"{outcome.replace('_', ' ')} {rows['count'].sum()}" for outcome, rows in split(aborts, "outcome")]
    answered, dropped, aborted = (sessions[name].sum() for name in ("n_answered", "n_outliers", "n_aborted"))
    why = f" ({', '.join(reasons)})" if reasons else ""
    return (
        f"{answered:,} main trials were answered, and {dropped:,} of them dropped for their reaction time. "
        f"{counted(aborted, 'attempt')} did not count{why}."
    )


def _add_rig_cautions(section: Section, sessions: pd.DataFrame) -> None:
    for row in records(sessions[sessions["rig_override"] != ""]):
        which = f"{row['participant']}, session {row['session']}"
        section.add("caution", f"{which}, ran on a rig that failed its checks: {row['rig_override']}")
    uncalibrated = sessions[sessions["calibrated"].eq(False) & (sessions["source"] == "booth")]
    if len(uncalibrated):
        which = f"The screen was uncalibrated in {len(uncalibrated)} of {len(sessions)} sessions"
        section.add(
            "caution", f"{which}, so their contrasts are nominal: {listed(uncalibrated['participant'].unique())}."
        )


def _add_quality(section: Section, sample: Sample) -> None:
    ids = sample.everyone["participant"]
    sessions = sample.people.sessions[sample.people.sessions["participant"].isin(ids)]
    aborts = sample.people.aborts[sample.people.aborts["participant"].isin(ids)]
    if not sessions["n_trials"].any():
        return
    section.add("heading", "Quality")
    section.add("text", _trial_counts(sessions, aborts))
    _add_rig_cautions(section, sessions)
    add_screens(section, sessions[sessions["source"] == "online"])
    table = sessions.groupby("participant", sort=False).agg({column: how for column, (how, _) in _QUALITY.items()})
    if sample.source == "imported":
        table = table.drop(columns="dropped_frames")
    headings = {column: heading for column, (_, heading) in _QUALITY.items()}
    section.table(table.reset_index().rename(columns=headings), "Each person’s data", folded=True)


def _origin(figure: str, *, cites: bool) -> str:
    """Return the clause of a caption that names the published figure which this one reconstructs."""
    return f": our reconstruction of Figure {figure} of {Citation.MANENTI}" if cites else ""


def checks_section(sample: Sample, settings: AnalysisSettings, flow: Flow, *, cites: bool) -> Section:
    """Return a sample's appendix. `cites` is for a study with the published design, whose figures it then cites."""
    heading = f"{title(sample)}: sample, checks and quality"
    section = Section(f"{sample.key}-checks", heading, label=LABELS.get(sample.source, ""), settings=settings)
    _add_sample(section, sample, flow)
    if sample.has("accuracy_first") or sample.has("li"):
        with section.fold("Did the groups take the same course?"):
            _add_course_tests(section, sample)
        with section.fold("Did accuracy fall within a session?"), section.attempt("Adaptation"):
            if (sample.measures["measure"] == "accuracy").all():
                _add_adaptation(section, sample, _origin("S4", cites=cites))
        if sample.has("li"):
            with section.fold("Were the stimuli equally hard at first?"):
                _add_baselines(section, sample, _origin("S3", cites=cites))
        else:  # in a pilot this is the main result, so it is not folded away
            _add_baselines(section, sample, _origin("S3", cites=cites))
    _add_quality(section, sample)
    return section

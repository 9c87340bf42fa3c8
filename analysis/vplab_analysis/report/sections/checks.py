"""The sample, supplementary checks, and the quality of the data."""

import itertools
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
from vplab_core.errors import UserError, listed
from vplab_course.forms.design import TRAINING, TiltGroup

from vplab_analysis.groups import Grouping
from vplab_analysis.report.figures import learning, plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.common import sizes
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.phrases import LABELS, TITLES, p_value
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.tests import Test
from vplab_analysis.sample import Sample, by_group
from vplab_analysis.scores.person import QUARTERS
from vplab_analysis.statistics.anova import Factorial


def _describe(section: Section, sample: Sample) -> None:
    section.add("heading", "The sample")
    gone = sample.everyone[~sample.everyone["included"]].fillna({"reason": ""})
    section.add("text", f"Included: {len(sample.included)} of {len(sample.everyone)}.")
    reasons = gone.groupby(["status", "reason"])["participant"].agg(people="size", who=", ".join).reset_index()
    section.table(reasons, "Not included, by reason")
    columns = ["participant", "group", "included", "training_sessions", "accuracy_first", "accuracy_last", "li", "note"]
    section.table(sample.everyone[columns].rename(columns={"li": "LI"}), "Everyone", folded=True)


def _exclusions(sample: Sample) -> list[Test]:
    groups = [group for group in sample.grouping.design.main_groups if isinstance(group, TiltGroup)]
    varied = sample.everyone["group"].map({group.name: group.varied for group in groups})
    counts = pd.crosstab(varied, sample.everyone["status"] == "excluded")
    if counts.shape != (2, 2):
        raise UserError("It needs an exclusion, and people from both fixed and varied training.")
    from scipy import stats  # slow to load, and seldom needed

    p = stats.fisher_exact(counts.to_numpy()).pvalue
    shares = [f"{counts.iloc[row, 1]} of {counts.iloc[row].sum()}" for row in (0, 1)]
    result = f"{shares[0]} after fixed and {shares[1]} after varied training, Fisher’s exact test, {p_value(p)}"
    return [Test("Exclusions", result, {"measure": "Exclusions", "method": "Fisher’s exact test", "p": p})]


def _course(section: Section, sample: Sample) -> None:
    people, found = sample.included, []
    # One factor with a level for each group, as in the paper.
    groups = Grouping(sample.grouping.design.model_copy(update={"groups": ()}), list(sample.grouping.levels))
    timed = [test for test in sample.people.tests if sample.has(f"days_to_{test}")]
    for column, what in {
        "training_sessions": "Training sessions",
        **{f"days_to_{t}": f"Days to the {t} test" for t in timed},
    }.items():
        with section.attempt(f"{what} by group"):
            if len(groups.names) < 2:
                continue
            if people[column].nunique() < 2:
                raise UserError("It is the same for everyone.")
            found += tests.anova_tests(what, sample.values(column), groups, art=True)
    for test in (test for test in timed if people[f"days_to_{test}"].nunique() > 1):
        what = f"SI ({test}) against the days since training"
        found.append(tests.correlation_test(what, people[f"si_{test}"], people[f"days_to_{test}"]))
    with section.attempt("Fisher’s test on exclusions"):
        if (sample.everyone["status"] == "excluded").any():
            found += _exclusions(sample)
    section.report(found, "")


def _adaptation(section: Section, sample: Sample, origin: str) -> None:
    training = sample.sessions[sample.sessions["stage"] == TRAINING]
    people = training.groupby(["group", "participant"])[QUARTERS].mean().astype(float).dropna().reset_index()
    if people.empty:
        raise UserError("The sessions are too short to divide into quarters.")
    scores = {group: rows[QUARTERS].to_numpy() for group, rows in people.groupby("group")}
    panel = learning.Panel("", "Accuracy", False, ["1", "2", "3", "4"], scores, "Quarter of a training session")
    caption = f"Adaptation would lower accuracy within a session{origin}. " + sizes(sample, set(people["participant"]))
    section.figure("adaptation", partial(learning.panels_figure, [panel], sample.grouping.colours), caption)
    change = by_group(people.assign(change=people[QUARTERS[-1]] - people[QUARTERS[0]]), "change", sample.grouping.names)
    section.report(tests.each_against_zero("Last quarter minus first", change, parametric=False), "Adaptation")


def _baselines(section: Section, sample: Sample, origin: str) -> None:
    """Compare the conditions of the first session within people. This is the whole result of a pilot."""
    conditions, panels, found = sample.own(sample.people.conditions), [], []
    for name, rows in conditions.groupby("group", sort=False):
        wide = rows.pivot(index="participant", columns="condition", values="accuracy")[rows["condition"].unique()]
        labels = [plots.wrap(condition, 14) for condition in wide]
        panels.append(learning.Panel(name, "Accuracy", False, labels, {name: wide.to_numpy(float)}))
        pairs = itertools.combinations(wide.columns[:8], 2)
        differences = {f"{a} minus {b}": (wide[a] - wide[b]).dropna().to_numpy(float) for a, b in pairs}
        what = f"Baseline accuracy in {name}"
        with section.attempt(f"Baseline by condition in {name}"):
            whole = wide.dropna()
            design = Factorial(
                {"condition": np.tile(whole.columns, len(whole))}, np.repeat(whole.index, whole.shape[1])
            )
            row = design.art_test("condition", whole.to_numpy(float).ravel())
            result = f"repeated-measures ART ANOVA {tests.f_clause(row, ' of the ranks')}"
            figures = {"measure": what, "p": row["p"], "statistic": row["F"]}
            found.append(Test(f"{what}, effect of condition", result, figures))
        found += tests.each_against_zero(f"{what}, paired", differences, parametric=False)
    if panels:
        caption = f"Accuracy in the first session, by stimulus{origin}. " + sizes(
            sample, set(conditions["participant"])
        )
        section.figure("baselines", partial(learning.panels_figure, panels, sample.grouping.colours), caption)
        section.report(found, "Baseline by condition (pairs among the first eight)")


def _quality(section: Section, sample: Sample) -> None:
    ids, people = sample.everyone["participant"], sample.people
    sessions = people.sessions[people.sessions["participant"].isin(ids)]
    if not sessions["n_trials"].any():
        return
    section.add("heading", "Quality")
    answered, aborts = sessions["n_answered"].sum(), people.aborts[people.aborts["participant"].isin(ids)]
    kinds = ", ".join(
        f"{name.replace('_', ' ')} {count}" for name, count in aborts.groupby("outcome")["count"].sum().items()
    )
    section.add(
        "text",
        f"{answered:,} main trials were answered, and {sessions['n_outliers'].sum():,} of them dropped for their "
        "reaction "
        f"time. {sessions['n_aborted'].sum():,} attempts had no answer{f' ({kinds})' * bool(kinds)}.",
    )
    for row in sessions[sessions["rig_override"] != ""].itertuples():
        section.add(
            "caution",
            f"{row.participant}, session {row.session}, ran on a rig that failed its checks: {row.rig_override}",
        )
    uncalibrated = sessions[sessions["calibrated"].eq(False)]
    if len(uncalibrated) and sample.source == "booth":
        section.add(
            "caution",
            f"The screen was uncalibrated in {len(uncalibrated)} of {len(sessions)} sessions, so their contrasts are "
            f"nominal: {listed(uncalibrated['participant'].unique())}.",
        )
    sums = {
        "n_answered": "answered",
        "n_outliers": "outliers",
        "n_aborted": "aborted",
        "dropped_frames": "dropped frames",
    }
    means = {
        "zero_counterclockwise": "bias: counterclockwise at offset 0",
        "gaze_error_deg": "gaze off centre (°)",
        "gaze_missing": "gaze missing",
    }
    how = dict.fromkeys(sums, "sum") | dict.fromkeys(means, "mean") | {"validation_error_deg": "max"}
    table = sessions.groupby("participant", sort=False).agg(how).reset_index()
    table = table.drop(columns="dropped_frames") if sample.source == "imported" else table
    names = sums | means | {"validation_error_deg": "worst validation, as the link gave it (°)"}
    section.table(table.rename(columns=names), "Each person’s data", folded=True)


def checks_section(sample: Sample, *, cites: bool, alpha: float) -> Section:
    """Return the section. `cites` is for the published design."""
    title = f"{TITLES[sample.source]}: sample, checks and quality"
    section = Section(f"{sample.source}-checks", title, LABELS.get(sample.source, ""), alpha)
    _describe(section, sample)
    if sample.has("accuracy_first"):
        origin = f": our reconstruction of Figure {{}} of {Work.MANENTI}" if cites else ""
        with section.fold("Did the groups take the same course?"):
            _course(section, sample)
        with section.fold("Did accuracy fall within a session?"), section.attempt("Adaptation"):
            if (sample.measures["measure"] == "accuracy").all():
                _adaptation(section, sample, origin.format("S4"))
        with section.fold("Were the stimuli equally hard at first?") if sample.has("li") else nullcontext():
            _baselines(section, sample, origin.format("S3"))
    _quality(section, sample)
    return section

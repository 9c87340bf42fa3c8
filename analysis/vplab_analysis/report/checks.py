"""The sample, the paper's supplementary checks, and the quality of the data."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats
from vplab_core.errors import UserError
from vplab_course.forms.design import TRAINING, TiltGroup

from vplab_analysis.anova import Factorial
from vplab_analysis.groups import Grouping
from vplab_analysis.people import QUARTERS
from vplab_analysis.report import plots, sentences
from vplab_analysis.report.human import LABELS, TITLES, Sample
from vplab_analysis.report.page import Section


def _describe(section: Section, sample: Sample) -> None:
    people, facts = sample.included, []
    for column in ("sex", "handedness"):
        if len(counts := people[column].value_counts()):
            facts.append(f"{column}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
    if len(ages := people["age"].dropna().astype(float)):
        facts.append(
            f"mean age {ages.mean():.1f} years"
            + f" (SD {ages.std():.1f})" * (len(ages) > 1)
            + f", known for {len(ages)}"
        )
    section.add("heading", "The sample")
    section.add(
        "text",
        f"Of {len(sample.everyone)} people, {len(people)} are included" + "".join(f"; {fact}" for fact in facts) + ".",
    )
    gone = sample.everyone[~sample.everyone["included"]].fillna({"reason": ""})
    reasons = gone.groupby(["status", "reason"])["participant"].agg(people="size", who=", ".join).reset_index()
    section.table(reasons, "Not included, by reason")
    columns = ["participant", "group", "included", "training_sessions", "accuracy_first", "accuracy_last", "li", "note"]
    section.table(sample.everyone[columns].rename(columns={"li": "LI"}), "Everyone", folded=len(sample.everyone) > 16)


def _exclusions(sample: Sample) -> list[sentences.Test]:
    groups = [group for group in sample.grouping.design.main_groups if isinstance(group, TiltGroup)]
    varied = sample.everyone["group"].map({group.name: group.varied for group in groups})
    counts = pd.crosstab(varied, sample.everyone["status"] == "excluded")
    if counts.shape != (2, 2):
        raise UserError("It needs an exclusion, and people from both fixed and varied training.")
    p = stats.fisher_exact(counts.to_numpy()).pvalue
    shares = [f"{counts.iloc[row, 1]} of {counts.iloc[row].sum()}" for row in (0, 1)]
    sentence = (
        f"Excluded were {shares[0]} after fixed and {shares[1]} after varied training, Fisher’s exact test, "
        f"{sentences.p_value(p)}."
    )
    return [{"measure": "Exclusions", "method": "Fisher’s exact test", "p": p, "sentence": sentence}]


def _course(section: Section, sample: Sample) -> None:
    people, tests = sample.included, []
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
            tests += sentences.anova_tests(what, sample.values(column), groups, art=True)
    for test in (test for test in timed if people[f"days_to_{test}"].nunique() > 1):
        what = f"SI ({test}) against the days since training"
        tests.append(sentences.correlation_test(what, people[f"si_{test}"], people[f"days_to_{test}"]))
    with section.attempt("Fisher’s test on exclusions"):
        tests += _exclusions(sample)
    section.report(tests, "Did the groups take the same course?")


def _adaptation(section: Section, sample: Sample) -> None:
    training = sample.sessions[sample.sessions["stage"] == TRAINING]
    people = training.groupby(["group", "participant"])[QUARTERS].mean().astype(float).dropna().reset_index()
    if people.empty:
        raise UserError("The sessions are too short to divide into quarters.")
    long = people.rename(columns=dict(zip(QUARTERS, range(1, 5), strict=True))).melt(
        ["group", "participant"], var_name="quarter"
    )
    figure, (ax,) = plots.panels(1, 1)
    for index, name in enumerate(sample.grouping.names):
        own = people.loc[people["group"] == name, QUARTERS].to_numpy().T
        ax.plot(range(1, 5), own, color=plots.look(index)["color"], lw=0.5, alpha=0.3)
    plots.mean_lines(ax, long, "quarter", "value", "group", sample.grouping.names)
    ax.set(xlabel="Quarter of a training session", ylabel="Accuracy", xticks=range(1, 5))
    plots.legend(figure, 2)
    section.figure(
        "adaptation", figure, "Adaptation would lower accuracy within a session: our reconstruction of Figure S4."
    )
    change = sentences.by_group(
        people.assign(change=people[QUARTERS[-1]] - people[QUARTERS[0]]), "change", sample.grouping.names
    )
    section.report(
        sentences.each_against_zero("Last quarter minus first", change, parametric=False), "Adaptation", folded=True
    )


def _baselines(section: Section, sample: Sample) -> None:
    """Compare the conditions of the first session within people. This is the whole result of a pilot."""
    conditions = sample.people.conditions
    conditions = conditions[conditions["participant"].isin(sample.included["participant"])]
    if conditions.empty:
        return
    groups = list(conditions.groupby("group", sort=False))
    figure, axes = plots.panels(len(groups), 3, sharey=True)
    tests = []
    for ax, (name, rows) in zip(axes, groups, strict=True):
        wide = rows.pivot(index="participant", columns="condition", values="accuracy")[rows["condition"].unique()]
        plots.group_bars(
            ax, {condition: wide[condition].dropna().to_numpy(float) for condition in wide}, plots.wrap(name, 32)
        )
        ax.set(ylabel="Accuracy", ylim=(0.4, 1))
        pairs = itertools.combinations(wide.columns[:8], 2)
        differences = {f"{a} minus {b}": (wide[a] - wide[b]).dropna().to_numpy(float) for a, b in pairs}
        with section.attempt(f"Baseline by condition in {name}"):
            whole = wide.dropna()
            design = Factorial(
                {"condition": np.tile(whole.columns, len(whole))}, np.repeat(whole.index, whole.shape[1])
            )
            row = design.art_test("condition", whole.to_numpy(float).ravel())
            sentence = (
                f"Baseline accuracy in {name}, effect of condition: repeated-measures ART ANOVA "
                f"{sentences.f_clause(row, ' of the ranks')}."
            )
            tests.append(
                {"measure": f"Baseline accuracy in {name}", "p": row["p"], "statistic": row["F"], "sentence": sentence}
            )
        tests += sentences.each_against_zero(f"Baseline accuracy in {name}, paired", differences, parametric=False)
    section.figure(
        "baselines", figure, "Accuracy in the first session by condition: our reconstruction of the pilots (Figure S3)."
    )
    section.report(tests, "Baseline by condition (pairs among the first eight)", folded=sample.has("li"))


def _quality(section: Section, sample: Sample) -> None:
    ids, people = sample.everyone["participant"], sample.people
    sessions = people.sessions[people.sessions["participant"].isin(ids)]
    if sessions.empty:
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
            f"nominal: {', '.join(uncalibrated['participant'].unique())}.",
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
    names = sums | means | {"validation_error_deg": "worst validation (°)"}
    section.table(table.rename(columns=names), "Each person’s data", folded=len(table) > 16)


def checks_section(sample: Sample) -> Section:
    """Return the section."""
    section = Section(
        f"{sample.source}-checks", f"{TITLES[sample.source]}: sample, checks and quality", LABELS.get(sample.source, "")
    )
    _describe(section, sample)
    if len(sample.included) and sample.has_paper_indices:
        section.add("heading", "Checks")
        _course(section, sample)
        with section.attempt("Adaptation"):
            _adaptation(section, sample)
        _baselines(section, sample)
    _quality(section, sample)
    return section

"""The findings, as tables and as rows of the table of tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from vplab_analysis.findings import Comparison, Finding
from vplab_analysis.headline import Headline, PlannedContrast, contrast_of
from vplab_analysis.measures.changes import INDEX_NAMES, own_improvement
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import capital, in_brackets, number, p_number, task_title, term_name, with_interval
from vplab_analysis.report.references import Citation
from vplab_analysis.report.significance import Test, holm_adjusted
from vplab_analysis.report.topics.learning.words import (
    change_format,
    quantity_name,
    score_format,
    specificity_format,
    welch_clause,
)
from vplab_analysis.statistics.estimates import Estimate
from vplab_analysis.summaries import Quantity, Summary

_TESTED = (Quantity.IMPROVEMENT, Quantity.SPECIFICITY, Quantity.LOSS, Quantity.TRANSFER_INDEX, Quantity.SI)


def _stage_cell(finding: Finding) -> str:
    return "" if finding.stage == finding.task else finding.stage


def _estimate_row(finding: Finding, summary: Summary, sample: Sample, condition: str) -> dict[str, object]:
    show, show_change = score_format(sample, finding.task, finding.measure), change_format(finding.measure)
    after = show(summary.score.value) if summary.improvement.n else with_interval(summary.score, show)
    row: dict[str, object] = {
        "task": task_title(sample, finding.task, condition),
        "stage": _stage_cell(finding),
        "group": sample.grouping.cell(summary.group),
        "n": summary.score.n or len(summary.people),
        "before": "" if math.isnan(summary.before) else show(summary.before),
        "after": after,
        "net of": sample.grouping.title(summary.control) if summary.control else "",
        "improvement": with_interval(summary.improvement, show_change),
        "unadjusted p": p_number(summary.improvement.p),
        "loss": with_interval(summary.estimate(Quantity.LOSS), specificity_format(finding)),
    }
    for kind, name in INDEX_NAMES.items():
        row[f"pooled {name}"] = with_interval(summary.estimate(Quantity(kind)), number)
    return row | {"at bound": summary.n_at_bound or ""}


def estimates_table(by_condition: Mapping[str, Sequence[Finding]], sample: Sample) -> pd.DataFrame:
    """Tabulate each group's estimates. The condition "" stands for the mean of all conditions."""
    return pd.DataFrame(
        _estimate_row(finding, summary, sample, condition)
        for condition, findings in by_condition.items()
        for finding in findings
        for summary in (*finding.groups, *finding.controls)
    )


def conditions_table(findings: Sequence[Finding], sample: Sample) -> pd.DataFrame:
    """Tabulate each group's estimates in each condition, for the tasks that have several."""
    conditions = sample.changes.groupby("task")["condition"].unique()
    wanted = {(each.task, each.stage, each.trained) for each in findings if len(conditions[each.task]) > 1}
    names = dict.fromkeys(name for each in findings if len(conditions[each.task]) > 1 for name in conditions[each.task])
    by_condition = {
        name: [each for each in sample.findings_in(name) if (each.task, each.stage, each.trained) in wanted]
        for name in names
    }
    return estimates_table(by_condition, sample)


def people_table(findings: Sequence[Finding], sample: Sample) -> pd.DataFrame:
    """Tabulate each person's own changes, with no control group's subtracted."""
    wanted = {(finding.task, finding.stage, name) for finding in findings for name in finding.people}
    return pd.DataFrame(
        {
            "participant": person.participant,
            "group": sample.grouping.cell(person.group),
            **{name: getattr(change, name) for name in ("task", "condition", "stage", "before", "after")},
            "improvement": with_interval(own_improvement([change]), change_format(change.measure)),
            "note": "a threshold is at its bound" if change.at_bound else change.note,
        }
        for person in sample.observed
        for change in person.changes
        if (change.task, change.stage, person.participant) in wanted
    )


def anova_table(findings: Sequence[Finding], sample: Sample) -> pd.DataFrame:
    """Tabulate the comparisons of groups."""
    return pd.DataFrame(
        {
            "task": task_title(sample, finding.task),
            "stage": _stage_cell(finding),
            "measure": quantity_name(comparison.quantity, finding.measure),
            "effect": term_name(row["term"]),
            "n": comparison.n,
            "df": f"{row['df']}, {row['df_res']:.1f}",
            "F": number(row["F"]),
            "unadjusted p": p_number(row["p"]),
        }
        for finding in findings
        for comparison in finding.comparisons
        for row in comparison.terms
    )


def _measure_name(finding: Finding, quantity: Quantity) -> str:
    where = finding.task if finding.task == finding.stage else f"{finding.task}, {finding.stage}"
    return f"{capital(quantity_name(quantity, finding.measure))} ({where})"


def _welch_test(finding: Finding, comparison: Comparison, effect: dict[str, Any], name: str) -> Test:
    what = _measure_name(finding, comparison.quantity)
    row = {"measure": what, "n": comparison.n, "method": "Welch’s ANOVA", "statistic": effect["F"]}
    row |= {key: effect[key] for key in ("term", "df", "df_res", "p")}
    return Test(f"{what}, {name}", welch_clause(effect), row, citations=frozenset({Citation.JOHANSEN}))


def _t_test(what: str, groups: str, estimate: Estimate) -> Test:
    row = {
        "measure": what,
        "groups": groups,
        "n": estimate.n,
        "method": "two-sided t-test",
        "estimate": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "statistic": estimate.t,
        "df": estimate.df,
        "p": estimate.p,
    }
    return Test(f"{what}, {groups}", f"{number(estimate.value)} {in_brackets(estimate, number, tested='')}", row)


def _group_and_control(summary: Summary) -> str:
    return f"{summary.group}, net of {summary.control}" if summary.control else summary.group


def _tests(finding: Finding, headline: Headline) -> Iterator[tuple[PlannedContrast | None, Test]]:
    """Yield a finding's tests, each with the planned contrast that it stands for if the finding is a main one."""
    for learning in (each for each in headline.learnings if each.findings[0] is finding):
        if len(learning.summaries) > 1:
            what = _measure_name(finding, Quantity.IMPROVEMENT)
            yield learning.contrast, _t_test(what, "the mean of the groups", learning.estimate)
    for summary in (*finding.groups, *finding.controls):
        for quantity in (quantity for quantity in _TESTED if summary.estimate(quantity).n):
            contrast = contrast_of(finding, summary, quantity, headline.learnings)
            what = _measure_name(finding, quantity)
            yield contrast, _t_test(what, _group_and_control(summary), summary.estimate(quantity))
        what = _measure_name(finding, Quantity.SPECIFICITY)
        for group, estimate in summary.specificity_within.items():
            if group == summary.group or summary is next(each for each in finding.groups if each.control == group):
                yield None, _t_test(what, group, estimate)
    for each in headline.specificities:
        if each.finding is finding and len(each.summaries) > 1:
            what = _measure_name(finding, finding.of_specificity)
            yield each.contrast, _t_test(what, "the mean of the groups", each.estimate)
    for comparison in finding.comparisons:
        for row in comparison.terms:
            test = _welch_test(finding, comparison, row, name=f"effect of {term_name(row['term'])}")
            yield PlannedContrast(finding.task, finding.trained, comparison.quantity, term=row["term"]), test


def main_tests(finding: Finding, headline: Headline) -> Iterator[Test]:
    """Yield the tests that the paragraph and the tables show. The headline's are marked as primary, or adjusted."""
    for contrast, test in _tests(finding, headline):
        if finding.main and contrast and contrast == headline.primary:
            test = test._replace(row=test.row | {"primary": True})
        elif finding.main and contrast and contrast in headline.p_holm:
            test = test.adjusted(headline.p_holm[contrast])
        yield test


def specificity_table(findings: Sequence[Finding], sample: Sample) -> pd.DataFrame:
    """Tabulate each group's specificity. With controls, give the group's own, the controls' and their difference."""
    rows = []
    for finding in findings:
        for summary in (summary for summary in finding.groups if summary.estimate(Quantity.SPECIFICITY).n):
            estimates = {sample.grouping.title(group): within for group, within in summary.specificity_within.items()}
            name = " against ".join(estimates) or sample.grouping.cell(summary.group)
            estimates[name] = summary.estimate(Quantity.SPECIFICITY)
            rows += [
                {
                    "task": task_title(sample, finding.task),
                    "stage": _stage_cell(finding),
                    "group": group,
                    "specificity": with_interval(estimate, specificity_format(finding)),
                    "t": number(estimate.t),
                    "df": number(estimate.df, 1),
                    "unadjusted p": p_number(estimate.p),
                }
                for group, estimate in estimates.items()
            ]
    return pd.DataFrame(rows).drop_duplicates()


def pair_tests(finding: Finding, sample: Sample) -> Iterator[Test]:
    """Yield Welch's test of each pair of groups, with Holm's adjustment within each comparison."""
    for comparison in finding.comparisons:
        rows = comparison.pairs(sample.grouping)
        yield from holm_adjusted(_welch_test(finding, comparison, row, name=row["term"]) for row in rows)

"""The findings, as tables and as rows of the table of tests."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from vplab_analysis.findings import Comparison, Finding, Quantity, Summary
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import (
    capital,
    in_brackets,
    number,
    p_number,
    percent,
    task_title,
    with_interval,
)
from vplab_analysis.report.references import Work
from vplab_analysis.report.significance import Test, family
from vplab_analysis.report.topics.learning.words import quantity_name, score_format, term_name, welch_clause


def _stage_cell(finding: Finding) -> str:
    return "" if finding.stage == finding.task else finding.stage


def _estimate_row(finding: Finding, summary: Summary, sample: Sample, condition: str) -> dict[str, object]:
    show = score_format(sample, finding.task, finding.measure)
    row: dict[str, object] = {
        "task": task_title(finding.task, condition),
        "stage": _stage_cell(finding),
        "group": summary.group if len(sample.grouping.names) > 1 else "",
        "n": summary.n,
        "before": "" if math.isnan(summary.before) else show(summary.before),
        "after": show(summary.score.value) if summary.improvement.n else with_interval(summary.score, show),
        "improvement": with_interval(summary.improvement, percent),
        "p": p_number(summary.improvement.p),
    }
    for kind, name in INDEX_NAMES.items():
        row[f"pooled {name}"] = with_interval(summary.estimate(Quantity(kind)), number)
    return row


def estimates_table(findings: Sequence[Finding], sample: Sample, *, by_condition: bool = False) -> pd.DataFrame:
    """Tabulate each group's estimates."""
    rows = []
    for finding in findings:
        conditions = finding.conditions if by_condition else {"": finding.groups}
        for condition, summaries in conditions.items():
            rows += [_estimate_row(finding, summary, sample, condition) for summary in summaries]
    return pd.DataFrame(rows)


def anova_table(findings: Sequence[Finding]) -> pd.DataFrame:
    """Tabulate the comparisons of groups."""
    return pd.DataFrame(
        {
            "task": task_title(finding.task),
            "stage": _stage_cell(finding),
            "measure": quantity_name(comparison.quantity, finding.measure),
            "effect": term_name(row),
            "n": comparison.n,
            "df": f"{row['df']}, {row['df_res']:.1f}",
            "F": number(row["F"]),
            "p": p_number(row["p"]),
        }
        for finding in findings
        for comparison in finding.comparisons
        for row in comparison.terms
    )


def _measure_name(finding: Finding, quantity: Quantity) -> str:
    where = finding.task if finding.task == finding.stage else f"{finding.task}, {finding.stage}"
    return f"{capital(quantity_name(quantity, finding.measure))} ({where})"


def _welch_test(finding: Finding, comparison: Comparison, row: dict[str, Any], name: str) -> Test:
    what = _measure_name(finding, comparison.quantity)
    figures = {"measure": what, "n": comparison.n, "method": "Welch’s ANOVA", "statistic": row["F"]}
    figures |= {key: row[key] for key in ("term", "df", "df_res", "p")}
    return Test(f"{what}, {name}", welch_clause(row), figures, works=frozenset({Work.JOHANSEN}))


def _t_test(finding: Finding, summary: Summary, quantity: Quantity) -> Test:
    estimate = summary.estimate(quantity)
    what = _measure_name(finding, quantity)
    figures = {
        "measure": what,
        "groups": summary.group,
        "n": estimate.n,
        "method": "two-sided t-test",
        "estimate": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "statistic": estimate.t,
        "df": estimate.n - 1,
        "p": estimate.p,
    }
    result = f"{number(estimate.value)} {in_brackets(estimate, number, tested=True)}"
    return Test(f"{what}, {summary.group}", result, figures)


def main_tests(finding: Finding) -> Iterator[Test]:
    """Yield the tests that the paragraph and the tables show."""
    summaries = [finding.everyone, *finding.groups] if len(finding.groups) > 1 else finding.groups
    for summary in summaries:
        for quantity in (Quantity.IMPROVEMENT, Quantity.TRANSFER_INDEX, Quantity.SI):
            if summary.estimate(quantity).n:
                yield _t_test(finding, summary, quantity)
    for comparison in finding.comparisons:
        for row in comparison.terms:
            yield _welch_test(finding, comparison, row, name=f"effect of {term_name(row)}")


def pair_tests(finding: Finding) -> Iterator[Test]:
    """Yield the tests of pairs of groups."""
    for comparison in finding.comparisons:
        yield from family(_welch_test(finding, comparison, row, name=row["term"]) for row in comparison.pairs)

"""The findings, as paragraphs."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from vplab_core.errors import listed
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import TRAINING
from vplab_course.task import Measure

from vplab_analysis.findings import Comparison, Finding, Quantity, Summary
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import phrases
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.phrases import (
    Format,
    capital,
    in_brackets,
    number,
    p_value,
    percent,
    series,
    task_title,
)
from vplab_analysis.tests.estimates import Estimate

_MEANINGS = {
    "transfer_index": "The transfer index is the improvement on an untrained task over that on the trained one: "
    "1 is full transfer, and 0 is no transfer.",
    "si": "SI, the Specificity Index, is the share of the learning that is lost in a transfer test: "
    "0 is full transfer, and 1 is no transfer.",
}
_MOST_GROUPS = 6
_MOST_FIRST_SCORES = 4


def index_meanings(kinds: Collection[str | None]) -> list[str]:
    """Explain each index that is among `kinds`."""
    return [meaning for kind, meaning in _MEANINGS.items() if kind in kinds]


def count(sample: Sample) -> str:
    """Say who is included, and whether the study is unfinished."""
    unreal = " (not real data)" if sample.source in phrases.LABELS else ""
    text = f"{phrases.TITLES[sample.source]}{unreal}: {len(sample.included)} of {len(sample.everyone)} included."
    if left := len(sample.unfinished):
        text += f" The study is unfinished: {left} {'has' if left == 1 else 'have'} sessions left."
    return text


def score_format(sample: Sample, task: str, measure: str) -> Format:
    """Return how a task's accuracies or thresholds are written."""
    if measure == "accuracy":
        return percent
    unit = phrases.level_unit(sample, task)
    return lambda value: phrases.figure(value) + unit


def quantity_name(quantity: Quantity, measure: Measure) -> str:
    """Name what groups are compared on."""
    if quantity in INDEX_NAMES:
        return f"pooled {INDEX_NAMES[quantity]}"
    return "improvement" if quantity is Quantity.IMPROVEMENT else measure


def term_name(row: dict[str, Any]) -> str:
    """Name the effect in a row of an ANOVA."""
    return str(row["term"]).replace(":", " × ")


def welch_clause(row: dict[str, Any]) -> str:
    """Format a row of Welch's ANOVA."""
    return f"Welch’s F({row['df']}, {row['df_res']:.1f}) = {row['F']:.2f}, {p_value(row['p'])}"


def _task_name(finding: Finding, sample: Sample) -> str:
    if finding.trained:
        return "the trained task" if finding.task == TRAINING else f"the trained task “{finding.task}”"
    if sample.changes["trained"].any():
        return f"the untrained task “{finding.task}”"
    return f"the task “{finding.task}”"


def _where(finding: Finding, sample: Sample) -> str:
    """Name the task and the stage, to begin a sentence."""
    if finding.task == finding.stage and finding.task != TRAINING:
        return f"In the {finding.task} test"
    text = f"On {_task_name(finding, sample)}"
    groups = [summary.group for summary in finding.groups]
    if len(groups) < len(sample.grouping.names) and len(groups) <= 3:
        text += f", in the group {series(groups)}"
    if finding.conditions:
        text += f", averaged over its {len(finding.conditions)} conditions"
    return text


def improvement_clause(change: Estimate, measure: Measure) -> str:
    """Give an improvement or a worsening, with its interval and its test."""
    noun = "an improvement" if measure == "threshold" else "a relative improvement"
    if change.value < 0:
        noun = "a worsening" if measure == "threshold" else "a relative worsening"
        change = change.through(lambda value: -value)._replace(t=-change.t)
    return f"{noun} of {percent(change.value)} {in_brackets(change, percent, tested=True)}"


def _verb(before: float, after: float, show: Format) -> str:
    if show(after) == show(before):
        return "went"
    return "rose" if after > before else "fell"


def _change(finding: Finding, sample: Sample) -> str:
    """Say how the score changed in everyone."""
    everyone = finding.everyone
    show = score_format(sample, finding.task, finding.measure)
    what = "accuracy"
    if finding.measure == "threshold":
        what = "the geometric mean threshold" if everyone.n > 1 else "the threshold"
    before, after = everyone.before, everyone.score.value
    change = everyone.improvement
    if not change.n:
        return f"{what} was {show(after)} {in_brackets(everyone.score, show, tested=False)}"
    if finding.trained and sample.selected:  # this test cannot fail
        change = change._replace(p=math.nan)
    when = f"by the end of {finding.stage}" if sample.stages[finding.stage] else f"in the {finding.stage} test"
    movement = f"{_verb(before, after, show)} from {show(before)} to {show(after)}"
    return f"{what} {movement} {when}, {improvement_clause(change, finding.measure)}"


def _verdict(comparison: Comparison, measure: Measure, alpha: float) -> str:
    what = quantity_name(comparison.quantity, measure)
    if comparison.why_not:
        return f"The groups’ {what} was not compared, for {comparison.why_not}."
    terms = comparison.terms
    reliable = [row for row in terms if row["p"] <= alpha]
    if not reliable:
        smallest = min(row["p"] for row in terms)
        test = welch_clause(terms[0]) if len(terms) == 1 else f"Welch’s ANOVA, smallest {p_value(smallest)}"
        return f"The {what} did not differ reliably between the groups ({test})."
    if terms[0]["term"] == "group":
        text = f"The {what} differed between the groups ({welch_clause(terms[0])})"
    else:
        text = f"The {what} depended on " + series(f"{term_name(row)} ({welch_clause(row)})" for row in reliable)
        if len(reliable) < len(terms):
            text += "; no other effect was reliable"
    if comparison.quantity is Quantity.IMPROVEMENT and len(comparison.values) <= _MOST_GROUPS:
        text += ". It was " + series(f"{percent(value)} in {group}" for group, value in comparison.values.items())
    return f"{text}."


def _indices(finding: Finding, *, brief: bool) -> str:
    summaries = [summary for summary in finding.groups if summary.pooled_index.n]
    if not summaries:
        return ""
    if len(summaries) > _MOST_GROUPS:
        summaries = [finding.everyone]
    parts = []
    for summary in summaries:
        part = number(summary.pooled_index.value)
        if len(finding.groups) > 1:
            part += f" in {summary.group}"
        if not brief or len(summaries) <= 2:
            part += f" {in_brackets(summary.pooled_index, number, tested=False)}"
        parts.append(part)
    return f"the pooled {INDEX_NAMES[str(summaries[0].index_kind)]} was {series(parts)}"


def paragraph(finding: Finding, sample: Sample, alpha: float, *, brief: bool = False) -> str:
    """Word a finding. If `brief`, give only its answer."""
    where = _where(finding, sample)
    indices = _indices(finding, brief=brief)
    if indices and (brief or not finding.everyone.improvement.n):
        sentences = [f"{where}, {indices}."]
    else:
        sentences = [f"{where}, {_change(finding, sample)}."]
        if indices:
            sentences.append(f"{capital(indices)}.")
    comparisons = finding.comparisons
    if brief:
        comparisons = [comparison for comparison in comparisons if not comparison.why_not][:1]
    sentences += [_verdict(comparison, finding.measure, alpha) for comparison in comparisons]
    return " ".join(sentences)


def _has_doubtful_gain(summary: Summary) -> bool:
    """Tell whether an index lacks its interval although people differ."""
    index = summary.pooled_index
    return bool(index.n > 1 and math.isnan(index.low) and index.values.std() > 1e-9)


def cautions(finding: Finding) -> Iterator[str]:
    """Yield what a reader of a finding must know."""
    task = task_title(finding.task)
    if unsure := [summary.group for summary in finding.groups if _has_doubtful_gain(summary)]:
        who = f" in {listed(unsure)}" if len(finding.groups) > 1 else ""
        yield f"The gain on the trained task may be nothing{who}, so an index that divides by it has no interval."
    if no_gain := [summary.group for summary in finding.groups if summary.index_kind and not summary.pooled_index.n]:
        who = f" in {listed(no_gain)}" if len(finding.groups) > 1 else ""
        yield f"Nobody gained on average{who}, so the index of {task} is undefined."
    if any(comparison.quantity is Quantity.SCORE for comparison in finding.comparisons):
        yield (
            f"Some groups have no index on {task}, so they are also compared on the {finding.measure} itself. "
            "That shows transfer only between groups that had the same test."
        )


def first_session(sample: Sample) -> str:
    """Say how people did, where there is nothing to compare with yet."""
    measures = sample.measures
    first = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    cells = split_by(first, ["task", "condition", "measure"], sort=False)
    parts = []
    for (task, condition, measure), rows in cells[:_MOST_FIRST_SCORES]:
        values = rows[measure].dropna().astype(float)
        if len(values):
            mean = values.mean() if measure == "accuracy" else pooled(values)
            where = "" if task == TRAINING and not condition else f" on {task_title(task, condition)}"
            show = score_format(sample, task, measure)
            parts.append(f"the mean {measure}{where} was {show(mean)} (n = {len(values)})")
    return f"In the first session, {series(parts)}." if parts else ""

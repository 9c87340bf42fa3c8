"""How the findings are named and formatted, and the sentences that hold for a study's findings as a whole."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from vplab_course.stages import TRAINING
from vplab_course.task import Measure

from vplab_analysis.findings import Finding
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.measures.scales import SCORE_NAMES, natural
from vplab_analysis.report import phrases
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.phrases import (
    Format,
    in_brackets,
    number,
    p_value,
    percent,
    series,
    task_title,
)
from vplab_analysis.statistics.estimates import of_mean
from vplab_analysis.summaries import Quantity

_MEANINGS = {
    "specificity": "Specificity is the trained task’s improvement net of an untrained task’s: 0 is full transfer.",
    "transfer_index": "The transfer index is the improvement on an untrained task over that on the trained one: "
    "1 is full transfer, and 0 is no transfer.",
    "si": "SI, the Specificity Index, is the share of the learning that is lost in a transfer test: "
    "0 is full transfer, and 1 is no transfer.",
}
_MOST_FIRST_SCORES = 4


def index_meanings(kinds: Collection[str | None]) -> list[str]:
    """Return a sentence that explains each of the specificity, the transfer index and SI that is among `kinds`."""
    return [meaning for kind, meaning in _MEANINGS.items() if kind in kinds]


def included_sentence(sample: Sample) -> str:
    """Say how many people are included, and whether the study is unfinished."""
    unreal = " (not real data)" if sample.source in phrases.LABELS else ""
    text = f"{phrases.title(sample)}{unreal}: {len(sample.included)} of {len(sample.everyone)} included."
    if left := len(sample.unfinished):
        text += f" The study is unfinished: {left} {'has' if left == 1 else 'have'} sessions left."
    return text


def score_format(sample: Sample, task: str, measure: str) -> Format:
    """Return the format of a task's scores."""
    if measure != "threshold":
        return percent if measure == "accuracy" else number
    unit = phrases.level_unit(sample, task)
    return lambda value: phrases.three_digits(value) + unit


def change_format(measure: Measure) -> Format:
    """Return the format of an improvement or a loss."""
    return number if measure == "d_prime" else percent


def specificity_format(finding: Finding) -> Format:
    """Return the format of the difference between the trained task and an untrained one."""
    return phrases.points if finding.measure == "accuracy" else change_format(finding.measure)


def quantity_name(quantity: Quantity, measure: Measure) -> str:
    """Name the quantity on which groups are compared."""
    if quantity in INDEX_NAMES:
        return f"pooled {INDEX_NAMES[quantity]}"
    return SCORE_NAMES[measure] if quantity is Quantity.SCORE else quantity.value


def welch_clause(row: dict[str, Any]) -> str:
    """Format a row of Welch's ANOVA."""
    return f"Welch’s F({row['df']}, {row['df_res']:.1f}) = {row['F']:.2f}, {p_value(row['p'])}"


def _task_names(findings: Sequence[Finding], sample: Sample) -> str:
    return series(dict.fromkeys(phrases.task_called(sample, finding.task) for finding in findings))


def provisos(findings: Sequence[Finding], sample: Sample) -> Iterator[str]:
    """Yield the caveats that apply to some findings: selection, the gain from a retest, and bounded thresholds."""
    summaries = [summary for finding in findings for summary in finding.groups]
    selection = "Results decided how long people trained, which flatters their last session."
    if sample.source == "imported":
        selection = "People trained for unequal times. If their results decided that, it flatters their last session."
    if any(summary.modelled for summary in summaries):
        dropped = len(sample.recruited) - len(sample.included_people)
        who = f", with the {dropped} whom the criterion dropped" if dropped else ""
        yield f"{selection} So the trained task’s scores are estimated from all sessions of everyone recruited{who}."
    elif sample.selected and summaries:
        yield selection
    uncontrolled = [
        finding for finding in findings if any(each.improvement.n and not each.control for each in finding.groups)
    ]
    if uncontrolled and any(each.untrained for each in sample.recruited):
        tasks = _task_names(uncontrolled, sample)
        yield f"On {tasks}, no two controls have a change to subtract, so it includes any gain from the retest."
    elif uncontrolled:
        yield "There is no untrained group to compare with, so each change includes any gain from the retest."
    if at_bound := [
        finding for finding in findings if any(each.n_at_bound and each.score.n for each in finding.groups)
    ]:
        yield (
            f"On {_task_names(at_bound, sample)}, some thresholds lay far outside the "
            "tested levels. They count at their bound, so the true change may be larger."
        )


def cautions(finding: Finding, sample: Sample) -> Iterator[str]:
    """Yield what a reader of a finding's tables must know."""
    if any(comparison.quantity is Quantity.SCORE for comparison in finding.comparisons):
        yield (
            f"Some groups have no index or no pre-test on {task_title(sample, finding.task)}, so they are also "
            f"compared on the {SCORE_NAMES[finding.measure]} itself. That shows transfer only between groups that had "
            "the same test."
        )


def first_session(sample: Sample) -> str:
    """Say how people did in their first session, for a study that has no change to report yet."""
    measures = sample.measures
    first = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    cells = split_by(first, ["task", "condition", "measure", "group"], sort=False)
    parts = []
    for (task, condition, measure, group), rows in cells[:_MOST_FIRST_SCORES]:
        values = rows[measure].dropna().to_numpy(float)
        where = "" if task == TRAINING and not condition else f" on {task_title(sample, task, condition)}"
        where += sample.grouping.within(group)
        if measure == "threshold" and 2 * rows["extrapolated"].sum() > len(values):
            parts.append(f"the threshold{where} mostly lay far outside the tested levels")
        elif len(values):
            show = score_format(sample, task, measure)
            criterion = f", with a criterion of {number(rows['criterion'].mean())}" if measure == "d_prime" else ""
            estimate = of_mean(np.log(values) if measure == "threshold" else values).through(
                partial(natural, measure=cast(Measure, measure))
            )
            if measure == "threshold" and len(rows) == 1:
                estimate = estimate._replace(low=rows["threshold_low"].item(), high=rows["threshold_high"].item())
            score = f"{show(estimate.value)} {in_brackets(estimate, show, tested=None)}"
            parts.append(f"the mean {SCORE_NAMES[measure]}{where} was {score}{criterion}")
    return f"In the first session, {series(parts)}." if parts else ""

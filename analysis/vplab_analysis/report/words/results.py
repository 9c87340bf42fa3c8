"""The findings, as paragraphs and tables."""

import math
from collections.abc import Callable, Iterator, Sequence

import pandas as pd
from vplab_core.errors import listed
from vplab_course.forms.design import TRAINING
from vplab_course.procedures.procedure import pooled
from vplab_course.task import Measure

from vplab_analysis.findings import Comparison, CurveFinding, Finding, Quantity, Summary
from vplab_analysis.report.words import phrases
from vplab_analysis.report.words.phrases import capital, number, p_number, p_value, percent, series, task_title
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.tests import Test, family
from vplab_analysis.sample import Sample
from vplab_analysis.statistics.curves import PERCENT_CORRECT
from vplab_analysis.statistics.estimates import Estimate

INDEX_NAMES = {"transfer_index": "transfer index", "si": "SI"}
INDEX_MEANINGS = {
    "transfer_index": "The transfer index is the improvement on an untrained task over that on the trained one: 1 is "
    "full transfer, and 0 is no transfer.",
    "si": "SI, the Specificity Index, is the share of the learning that is lost in a transfer test: 0 is full "
    "transfer, and 1 is no transfer.",
}
_MOST_GROUPS = 6
Format = Callable[[float], str]


def count(sample: Sample) -> str:
    """Say who is included, and whether the study is unfinished."""
    unreal = " (not real data)" if sample.source in phrases.LABELS else ""
    text = f"{phrases.TITLES[sample.source]}{unreal}: {len(sample.included)} of {len(sample.everyone)} included."
    if left := len(sample.unfinished):
        text += f" The study is unfinished: {left} {'has' if left == 1 else 'have'} sessions left."
    return text


def _score_format(sample: Sample, task: str, measure: Measure) -> Format:
    unit = phrases.level_unit(sample, task)
    return percent if measure == "accuracy" else lambda value: phrases.figure(value) + unit


def _interval(estimate: Estimate, show: Format) -> str:
    return "" if math.isnan(estimate.low) else f"95% CI {show(estimate.low)} to {show(estimate.high)}"


def _t_clause(estimate: Estimate) -> str:
    return "" if math.isnan(estimate.p) else f"t({estimate.n - 1}) = {number(estimate.t)}, {p_value(estimate.p)}"


def _bracket(*parts: str) -> str:
    inside = "; ".join(filter(None, parts))
    return f" ({inside})" if inside else ""


def with_interval(estimate: Estimate, show: Format) -> str:
    """Format an estimate for a table."""
    if math.isnan(estimate.value):
        return ""
    if math.isnan(estimate.low):
        return show(estimate.value)
    return f"{show(estimate.value)} [{show(estimate.low)}, {show(estimate.high)}]"


def _where(finding: Finding, sample: Sample) -> str:
    """Name the task and the stage, to begin a sentence."""
    if finding.task == finding.stage != TRAINING:
        return f"In the {finding.task} test"
    task = "the trained task" if finding.task == TRAINING else f"the trained task “{finding.task}”"
    if not finding.trained:
        has_training = bool(sample.changes["trained"].any())
        task = f"the untrained task “{finding.task}”" if has_training else f"the task “{finding.task}”"
    groups = [each.group for each in finding.groups]
    who = f", in the group {series(groups)}" if len(groups) < len(sample.grouping.names) and len(groups) <= 3 else ""
    over = f", averaged over its {len(finding.conditions)} conditions" if finding.conditions else ""
    return f"On {task}{who}{over}"


def _improvement(change: Estimate, measure: Measure = "threshold") -> str:
    noun = "an improvement" if measure == "threshold" else "a relative improvement"
    if change.value < 0:
        noun = "a worsening" if measure == "threshold" else "a relative worsening"
        change = change.through(lambda value: -value)._replace(t=-change.t)
    details = _bracket(_interval(change, percent), _t_clause(change), f"n = {change.n}")
    return f"{noun} of {percent(change.value)}{details}"


def _change(finding: Finding, sample: Sample) -> str:
    """Say how the score changed in everyone."""
    whole, show = finding.everyone, _score_format(sample, finding.task, finding.measure)
    what = "accuracy" if finding.measure == "accuracy" else "the threshold"
    if finding.measure == "threshold" and whole.n > 1:
        what = "the geometric mean threshold"
    when = f"by the end of {finding.stage}" if sample.stages[finding.stage] else f"in the {finding.stage} test"
    if not whole.improvement.n:
        return f"{what} was {show(whole.score.value)}{_bracket(_interval(whole.score, show), f'n = {whole.n}')}"
    after, change = whole.score.value, whole.improvement
    if finding.trained and sample.selected:  # this test cannot fail
        change = change._replace(p=math.nan)
    verb = "went" if show(after) == show(whole.before) else "rose" if after > whole.before else "fell"
    return f"{what} {verb} from {show(whole.before)} to {show(after)} {when}, {_improvement(change, finding.measure)}"


def _quantity(quantity: Quantity, measure: Measure) -> str:
    if quantity in INDEX_NAMES:
        return f"pooled {INDEX_NAMES[quantity]}"
    return "improvement" if quantity is Quantity.IMPROVEMENT else measure


def _term(row: dict[str, float | str]) -> str:
    return str(row["term"]).replace(":", " × ")


def _welch(row: dict[str, float]) -> str:
    return f"F({row['df']}, {row['df_res']:.1f}) = {row['F']:.2f}, {p_value(row['p'])}"


def _verdict(comparison: Comparison, measure: Measure, alpha: float) -> str:
    what, terms = _quantity(comparison.quantity, measure), comparison.terms
    if comparison.why_not:
        return f"The groups’ {what} was not compared, for {comparison.why_not}."
    if not (found := [row for row in terms if row["p"] <= alpha]):
        smallest = min(row["p"] for row in terms)
        test = _welch(terms[0]) if len(terms) == 1 else f"ANOVA, smallest {p_value(smallest)}"
        return f"The {what} did not differ reliably between the groups (Welch’s {test})."
    if terms[0]["term"] == "group":
        text = f"The {what} differed between the groups (Welch’s {_welch(terms[0])})"
    else:
        text = f"The {what} depended on {series(f'{_term(row)} (Welch’s {_welch(row)})' for row in found)}"
        text += "; no other effect was reliable" if len(found) < len(terms) else ""
    if comparison.quantity is Quantity.IMPROVEMENT and len(comparison.values) <= _MOST_GROUPS:
        text += f". It was {series(f'{percent(value)} in {group}' for group, value in comparison.values.items())}"
    return f"{text}."


def _indices(finding: Finding, *, brief: bool) -> str:
    groups = [each for each in finding.groups if each.pooled_index.n]
    if not groups:
        return ""
    if len(groups) > _MOST_GROUPS:
        groups = [finding.everyone]
    parts = []
    for each in groups:
        who = f" in {each.group}" if len(finding.groups) > 1 else ""
        details = (
            ""
            if brief and len(groups) > 2
            else _bracket(_interval(each.pooled_index, number), f"n = {each.pooled_index.n}")
        )
        parts.append(f"{number(each.pooled_index.value)}{who}{details}")
    return f"the pooled {INDEX_NAMES[str(groups[0].index_kind)]} was {series(parts)}"


def paragraph(finding: Finding, sample: Sample, alpha: float, *, brief: bool = False) -> str:
    """Word a finding. If `brief`, give only its answer."""
    clauses = [_change(finding, sample), _indices(finding, brief=brief)]
    if clauses[1] and (brief or not finding.everyone.improvement.n):
        del clauses[0]
    sentences = [f"{_where(finding, sample)}, {clauses[0]}.", *(f"{capital(c)}." for c in clauses[1:] if c)]
    comparisons = [each for each in finding.comparisons if not (brief and each.why_not)]
    sentences += [_verdict(each, finding.measure, alpha) for each in comparisons[: 1 if brief else None]]
    return " ".join(sentences)


def _estimate_rows(
    finding: Finding, sample: Sample, summaries: Sequence[Summary], condition: str
) -> Iterator[dict[str, object]]:
    show = _score_format(sample, finding.task, finding.measure)
    for each in summaries:
        row: dict[str, object] = {
            "task": task_title(finding.task, condition),
            "stage": "" if finding.stage == finding.task else finding.stage,
        }
        row |= {"group": each.group if len(sample.grouping.names) > 1 else "", "n": each.n}
        row["before"] = "" if math.isnan(each.before) else show(each.before)
        if each.improvement.n:
            row["after"] = show(each.score.value)
        else:
            row["after"] = with_interval(each.score, show)
        row |= {"improvement": with_interval(each.improvement, percent), "p": p_number(each.improvement.p)}
        for kind, name in INDEX_NAMES.items():
            row[f"pooled {name}"] = with_interval(each.estimate(Quantity(kind)), number)
        yield row


def estimates_table(findings: Sequence[Finding], sample: Sample, *, by_condition: bool = False) -> pd.DataFrame:
    """Tabulate each group's estimates."""
    rows: list[dict[str, object]] = []
    for finding in findings:
        for condition, summaries in (finding.conditions if by_condition else {"": finding.groups}).items():
            rows += _estimate_rows(finding, sample, summaries, condition)
    return pd.DataFrame(rows)


def anova_table(findings: Sequence[Finding]) -> pd.DataFrame:
    """Tabulate the comparisons of groups."""
    return pd.DataFrame(
        {
            "task": task_title(finding.task),
            "stage": "" if finding.stage == finding.task else finding.stage,
            "measure": _quantity(comparison.quantity, finding.measure),
            "effect": _term(row),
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
    return f"{capital(_quantity(quantity, finding.measure))} ({where})"


def _welch_test(finding: Finding, comparison: Comparison, row: dict[str, float], name: str) -> Test:
    what = _measure_name(finding, comparison.quantity)
    figures = {"measure": what, "n": comparison.n, "method": "Welch’s ANOVA", "statistic": row["F"]}
    figures |= {key: row[key] for key in ("term", "df", "df_res", "p")}
    return Test(f"{what}, {name}", f"Welch’s {_welch(row)}", figures, frozenset({Work.JOHANSEN}))


def main_tests(finding: Finding) -> Iterator[Test]:
    """Yield the tests that the paragraph and the tables show."""
    for each in [finding.everyone, *finding.groups] if len(finding.groups) > 1 else finding.groups:
        for quantity in (Quantity.IMPROVEMENT, Quantity.TRANSFER_INDEX, Quantity.SI):
            if (found := each.estimate(quantity)).n:
                what = _measure_name(finding, quantity)
                figures = {"measure": what, "groups": each.group, "n": found.n, "method": "two-sided t-test"}
                figures |= {"estimate": found.value, "low": found.low, "high": found.high}
                figures |= {"statistic": found.t, "df": found.n - 1, "p": found.p}
                details = _bracket(_interval(found, number), _t_clause(found), f"n = {found.n}")
                yield Test(f"{what}, {each.group}", number(found.value) + details, figures)
    for comparison in finding.comparisons:
        yield from (_welch_test(finding, comparison, row, f"effect of {_term(row)}") for row in comparison.terms)


def pair_tests(finding: Finding) -> Iterator[Test]:
    """Yield the tests of pairs of groups."""
    for comparison in finding.comparisons:
        yield from family(_welch_test(finding, comparison, row, row["term"]) for row in comparison.pairs)


def cautions(finding: Finding) -> Iterator[str]:
    """Yield what a reader of a finding must know."""
    name = task_title(finding.task)
    if unsure := [
        e.group
        for e in finding.groups
        if e.pooled_index.n > 1 and math.isnan(e.pooled_index.low) and e.pooled_index.values.std() > 1e-9
    ]:
        who = f" in {listed(unsure)}" if len(finding.groups) > 1 else ""
        yield f"The gain on the trained task may be nothing{who}, so an index that divides by it has no interval."
    if no_gain := [each.group for each in finding.groups if each.index_kind and not each.pooled_index.n]:
        who = f" in {listed(no_gain)}" if len(finding.groups) > 1 else ""
        yield f"Nobody gained on average{who}, so the index of {name} is undefined."
    if any(each.quantity is Quantity.SCORE for each in finding.comparisons):
        yield (
            f"Some groups have no index on {name}, so they are also compared on the {finding.measure} itself. That "
            "shows transfer only between groups that had the same test."
        )


def curve_paragraph(finding: CurveFinding, sample: Sample) -> str:
    """Word a task's trial-by-trial curves."""
    show, rows = _score_format(sample, finding.task, "threshold"), finding.rows
    task = "" if finding.task == TRAINING else f" on “{finding.task}”"
    text = (
        f"Fitted trial by trial, the {PERCENT_CORRECT}% threshold{task} went from {show(finding.early)} in the first "
        f"fifth of the trials to {show(finding.late)} in the last, {_improvement(finding.improvement)}. "
    )
    if len(rows) == 1:
        text += f"Against a constant threshold, {p_value(rows['p_change'].item())}. The half-time"
    else:
        text += "The median half-time"
    text += f" was {finding.half_time_trials:.0f} trials"
    if weak := int(rows["half_time_is_weak"].sum()):
        text += ", but the data hardly fix it" + (f" in {weak} of {len(rows)} curves" if len(rows) > 1 else "")
    return text + "."


def first_session(sample: Sample) -> str:
    """Say how people did, where there is nothing to compare with yet."""
    measures = sample.measures
    first = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    parts = []
    for (task, condition, measure), rows in list(first.groupby(["task", "condition", "measure"], sort=False))[:4]:
        values = rows[measure].dropna().astype(float)
        if len(values):
            mean = values.mean() if measure == "accuracy" else pooled(values)
            where = "" if (task, condition) == (TRAINING, "") else f" on {task_title(task, condition)}"
            parts.append(
                f"the mean {measure}{where} was {_score_format(sample, task, measure)(mean)} (n = {len(values)})"
            )
    return f"In the first session, {series(parts)}." if parts else ""

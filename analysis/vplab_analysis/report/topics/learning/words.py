"""The findings, as paragraphs. Each group is named with its own figures."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from vplab_core.errors import listed
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import TRAINING

from vplab_analysis.findings import Comparison, Finding
from vplab_analysis.headline import Contrast, Headline, Learning, contrast_of
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.measures.scales import SCORE_NAMES, Score
from vplab_analysis.report import phrases
from vplab_analysis.report.frames import split_by
from vplab_analysis.report.phrases import (
    Format,
    capital,
    in_brackets,
    joined,
    number,
    p_value,
    percent,
    series,
    task_title,
)
from vplab_analysis.summaries import Quantity, Summary
from vplab_analysis.tests.estimates import Estimate, of_mean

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
    text = f"{phrases.title(sample)}{unreal}: {len(sample.included)} of {len(sample.everyone)} included."
    if left := len(sample.unfinished):
        text += f" The study is unfinished: {left} {'has' if left == 1 else 'have'} sessions left."
    return text


def score_format(sample: Sample, task: str, measure: str) -> Format:
    """Return how a task's scores are written."""
    if measure != "threshold":
        return percent if measure == "accuracy" else number
    unit = phrases.level_unit(sample, task)
    return lambda value: phrases.figure(value) + unit


def change_format(measure: Score) -> Format:
    """Return how an improvement or a loss is written."""
    return number if measure == "d_prime" else percent


def quantity_name(quantity: Quantity, measure: Score) -> str:
    """Name what groups are compared on."""
    if quantity in INDEX_NAMES:
        return f"pooled {INDEX_NAMES[quantity]}"
    return SCORE_NAMES[measure] if quantity is Quantity.SCORE else quantity.value


def term_name(term: str) -> str:
    """Name an effect of an ANOVA."""
    return term.replace(":", " × ")


def welch_clause(row: dict[str, Any]) -> str:
    """Format a row of Welch's ANOVA."""
    return f"Welch’s F({row['df']}, {row['df_res']:.1f}) = {row['F']:.2f}, {p_value(row['p'])}"


def _where(finding: Finding, sample: Sample) -> str:
    """Name the task, to begin a sentence."""
    if finding.task == finding.stage and finding.task != TRAINING:
        return f"In the {finding.task} test"
    kind = "trained " if finding.trained else "untrained " if sample.changes["trained"].any() else ""
    text = (
        f"On the {kind}task" if finding.trained and finding.task == TRAINING else f"On the {kind}task “{finding.task}”"
    )
    if (conditions := sample.changes_in(finding)["condition"].nunique()) > 1:
        text += f", averaged over its {conditions} conditions"
    return text


def _standing(contrast: Contrast, headline: Headline) -> str | None:
    """Say, after a test's p, what part it plays. It is None for a test that the headline does not give."""
    if contrast == headline.primary:
        return ", the primary contrast"
    if contrast not in headline.p_holm:
        return None
    return f", Holm-adjusted {p_value(headline.p_holm[contrast])}" if len(headline.p_holm) > 1 else ""


def _improvement(change: Estimate, measure: Score, standing: str | None) -> str:
    """Give an improvement or a worsening, with its interval, and its test if that has a `standing`."""
    show = change_format(measure)
    if measure == "d_prime":
        return f"a change of {show(change.value)} {in_brackets(change, show, tested=standing)}"
    noun = "an improvement" if measure == "threshold" else "a relative improvement"
    if change.value < 0:
        noun = "a worsening" if measure == "threshold" else "a relative worsening"
        change = change.through(lambda value: -value)._replace(t=-change.t)
    return f"{noun} of {show(change.value)} {in_brackets(change, show, tested=standing)}"


def _movement(summary: Summary, show: Format) -> str:
    before, after = summary.before, summary.score.value
    verb = "went" if show(after) == show(before) else "rose" if after > before else "fell"
    return f"{verb} from {show(before)} to {show(after)}"


class Wording:
    """The sentences on one finding."""

    def __init__(self, finding: Finding, sample: Sample, headline: Headline) -> None:
        self._finding, self._sample, self._headline = finding, sample, headline
        self._show = score_format(sample, finding.task, finding.measure)
        self._contrast = partial(Contrast, finding.task, finding.trained)
        self._learning = next((each for each in headline.learnings if each.findings[-1] is finding), None)

    def _in(self, summary: Summary) -> str:
        return f" in {summary.group}" if len(self._sample.grouping.names) > 1 else ""

    def _own_standing(self, summary: Summary, quantity: Quantity) -> str | None:
        return _standing(contrast_of(self._finding, summary, quantity, self._headline.learnings), self._headline)

    def _group(self, summary: Summary) -> str:
        """Say how one group's score changed, or what it was."""
        measure, where = self._finding.measure, self._in(summary)
        net = f"which net of the group {summary.control} is " if summary.control else ""
        if not summary.score.n:
            return f"mostly lay far outside the tested levels{where}, so it is not estimated"
        if summary.improvement.n:
            change = _improvement(summary.improvement, measure, self._own_standing(summary, Quantity.IMPROVEMENT))
            return f"{_movement(summary, self._show)}{where}, {net}{change}"
        if (loss := summary.estimate(Quantity.LOSS)).n:
            show = change_format(measure)
            if measure == "accuracy":
                show = phrases.points
            figures = in_brackets(loss, show, tested=self._own_standing(summary, Quantity.LOSS))
            lost = f"a loss of {show(loss.value)} from the trained task {figures}"
            return f"was {self._show(summary.score.value)}{where}, {net}{lost}"
        return f"was {self._show(summary.score.value)}{where} {in_brackets(summary.score, self._show, tested=None)}"

    def _changes(self) -> str:
        finding = self._finding
        what = SCORE_NAMES[finding.measure]
        if finding.measure == "threshold":
            what = "the geometric mean threshold" if len(finding.people) > 1 else "the threshold"
        opening = _where(finding, self._sample)
        if finding.task != finding.stage or finding.task == TRAINING:
            trains = self._sample.stages[finding.stage]
            opening += f", by the end of {finding.stage}" if trains else f", in the {finding.stage} test"
        if len(finding.groups) > _MOST_GROUPS:
            return f"{opening}, the table has each of the {len(finding.groups)} groups."
        return f"{opening}, {what} {'; it '.join(map(self._group, finding.groups))}."

    def _controls(self) -> Iterator[str]:
        for control in self._finding.controls:
            if control.improvement.n:
                change = _improvement(control.improvement, self._finding.measure, None)
                yield f"In {control.group}, with the tests alone, it {_movement(control, self._show)}, {change}."

    def _over_groups(self, learning: Learning) -> str:
        estimate = learning.estimate
        if len(learning.summaries) < 2 or not estimate.n:
            return ""
        change = _improvement(
            estimate._replace(n=0), self._finding.measure, _standing(learning.contrast, self._headline)
        )
        return f"The mean of these {len(learning.summaries)} changes was {change}."

    def _indices(self) -> str:
        """Give each index with its interval, and name the groups in which it would have no bounds."""
        groups = [summary for summary in self._finding.groups if summary.index_kind]
        if not groups or len(groups) > _MOST_GROUPS:
            return ""
        name = INDEX_NAMES[str(groups[0].index_kind)]
        parts = []
        for summary in (summary for summary in groups if summary.pooled_index.n):
            standing = self._own_standing(summary, Quantity(str(summary.index_kind)))
            index = summary.pooled_index
            parts.append(f"{number(index.value)}{self._in(summary)} {in_brackets(index, number, tested=standing)}")
        sentences = [f"the pooled {name} was {series(parts)}."] if parts else []
        if lacking := [summary.group for summary in groups if not summary.pooled_index.n]:
            where = f" in {listed(lacking)}" if len(self._sample.grouping.names) > 1 else ""
            sentences.append(
                f"there is no {name}{where}, for the data do not rule out that the trained task gained nothing."
            )
        return joined(*sentences[:1], *map(capital, sentences[1:]))

    def _verdict(self, comparison: Comparison) -> str:
        what = quantity_name(comparison.quantity, self._finding.measure)
        if comparison.why_not:
            return f"The groups’ {what} was not compared, for {comparison.why_not}."
        headline = self._headline
        contrasts = {row["term"]: self._contrast(comparison.quantity, term=row["term"]) for row in comparison.terms}
        tests = {
            row["term"]: welch_clause(row) + (_standing(contrasts[row["term"]], headline) or "")
            for row in comparison.terms
        }
        p = {term: headline.reported_p(contrast) for term, contrast in contrasts.items()}
        reliable = [term for term in tests if p[term] <= headline.alpha]
        primary = [term for term in tests if contrasts[term] == headline.primary and term not in reliable]
        compared = [each.group for each in self._finding.groups if each.group in comparison.means]
        between = "the groups" if len(compared) == len(self._finding.groups) else series(compared)
        if not reliable:
            term = min(primary or tests, key=p.__getitem__)
            which = f"{'' if primary else 'the smallest p was for '}{term_name(term)}: " if len(tests) > 1 else ""
            return f"The {what} did not differ reliably between {between} ({which}{tests[term]})."
        opening = "In an exploratory test, the" if headline.is_exploratory else "The"
        if reliable == ["group"]:
            return f"{opening} {what} differed between {between} ({tests['group']})."
        text = f"{opening} {what} depended on " + series(f"{term_name(term)} ({tests[term]})" for term in reliable)
        if primary:
            text += f", and not reliably on {term_name(primary[0])} ({tests[primary[0]]})"
        return f"{text}; no other effect was reliable." if len(reliable) + len(primary) < len(tests) else f"{text}."

    def paragraph(self, *, brief: bool = False) -> str:
        """Word the finding. If `brief`, give only its answer."""
        finding = self._finding
        indices = self._indices()
        by_si_alone = not finding.has_baseline and len(finding.groups) > 1
        if brief and by_si_alone and indices and all(summary.pooled_index.n for summary in finding.groups):
            sentences = [f"{_where(finding, self._sample)}, {indices}"]
        else:
            over_groups = self._over_groups(self._learning) if self._learning else ""
            sentences = [self._changes(), *self._controls(), over_groups, capital(indices)]
        comparisons = finding.comparisons
        if brief:
            comparisons = [comparison for comparison in comparisons if comparison.terms][:1]
        return joined(*sentences, *map(self._verdict, comparisons), _criteria(finding, self._sample))


def _criteria(finding: Finding, sample: Sample) -> str:
    """Say how the criterion of yes or no moved, from each person's first session to their last."""
    rows = sample.measures[sample.measures["task"] == finding.task].dropna(subset="criterion")
    stages = list(sample.stages)
    rows = rows[rows["stage"].isin(stages[: stages.index(finding.stage) + 1])]
    parts = []
    for summary in finding.groups:
        own = rows[rows["participant"].isin(summary.people)]
        sessions = own.groupby(["participant", "session"])["criterion"].mean().groupby("participant")
        if len(own) and (sessions.size() > 1).any():
            first, last = sessions.first(), sessions.last()
            shift = of_mean((last - first).to_numpy(float))
            where = f" in {summary.group}" if len(sample.grouping.names) > 1 else ""
            figures = f"a shift of {number(shift.value)} {in_brackets(shift, number, tested=None)}"
            parts.append(f"went from {number(first.mean())} to {number(last.mean())}{where}, {figures}")
    return f"The criterion c {'; it '.join(parts)}." if parts else ""


def _tasks(findings: Sequence[Finding]) -> str:
    return series(dict.fromkeys(f"“{finding.task}”" for finding in findings))


def provisos(findings: Sequence[Finding], sample: Sample) -> Iterator[str]:
    """Yield what must be read with some findings' figures."""
    summaries = [summary for finding in findings for summary in finding.groups]
    if any(summary.modelled for summary in summaries):
        dropped = len(sample.recruited) - len(sample.each)
        who = f", with the {dropped} whom the criterion dropped" if dropped else ""
        yield (
            "Results decided how long people trained, which flatters their last session. So the trained task’s scores "
            f"are estimated from all sessions of everyone recruited{who}."
        )
    elif sample.selected and summaries:
        yield "Results decided how long people trained, which flatters their last session."
    raw = [finding for finding in findings if any(each.improvement.n and not each.control for each in finding.groups)]
    if raw and any(summary.control for summary in summaries):
        yield f"No untrained group matches {_tasks(raw)}, so that change includes any gain from the retest."
    elif raw:
        yield "There is no untrained group to compare with, so each change includes any gain from the retest."
    if at_bound := [
        finding for finding in findings if any(each.n_at_bound and each.score.n for each in finding.groups)
    ]:
        yield (
            f"On {_tasks(at_bound)}, some thresholds lay far outside the "
            "tested levels. They count at their bound, so the true change may be larger."
        )


def cautions(finding: Finding) -> Iterator[str]:
    """Yield what a reader of a finding's tables must know."""
    if any(comparison.quantity is Quantity.SCORE for comparison in finding.comparisons):
        yield (
            f"Some groups have no index on {task_title(finding.task)}, so they are also compared on the "
            f"{SCORE_NAMES[finding.measure]} itself. That shows transfer only between groups that had the same test."
        )


def first_session(sample: Sample) -> str:
    """Say how people did, where there is nothing to compare with yet."""
    measures = sample.measures
    first = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    cells = split_by(first, ["task", "condition", "measure", "group"], sort=False)
    parts = []
    for (task, condition, measure, group), rows in cells[:_MOST_FIRST_SCORES]:
        values = rows[measure].dropna().astype(float)
        where = "" if task == TRAINING and not condition else f" on {task_title(task, condition)}"
        where += f" in {group}" if len(sample.grouping.names) > 1 else ""
        if measure == "threshold" and 2 * rows["extrapolated"].sum() > len(values):
            parts.append(f"the threshold{where} mostly lay far outside the tested levels")
        elif len(values):
            show = score_format(sample, task, measure)
            mean = pooled(values) if measure == "threshold" else values.mean()
            criterion = f", with a criterion of {number(rows['criterion'].mean())}" if measure == "d_prime" else ""
            parts.append(f"the mean {SCORE_NAMES[measure]}{where} was {show(mean)}{criterion} (n = {len(values)})")
    return f"In the first session, {series(parts)}." if parts else ""

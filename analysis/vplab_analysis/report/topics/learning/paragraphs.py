"""The paragraph that reports one finding. Each group is named with its own numbers."""

import math
from collections.abc import Iterator
from functools import partial

from vplab_core.errors import listed
from vplab_course.stages import TRAINING
from vplab_course.task import Measure

from vplab_analysis.findings import Comparison, Finding
from vplab_analysis.headline import Headline, Learning, PlannedContrast, contrast_of
from vplab_analysis.measures.changes import INDEX_NAMES, own_improvement
from vplab_analysis.measures.sample import Sample
from vplab_analysis.measures.scales import SCORE_NAMES
from vplab_analysis.report import phrases
from vplab_analysis.report.phrases import (
    Format,
    capital,
    in_brackets,
    joined,
    number,
    p_value,
    percent,
    series,
    term_name,
)
from vplab_analysis.report.topics.learning.words import (
    change_format,
    quantity_name,
    score_format,
    specificity_format,
    welch_clause,
)
from vplab_analysis.statistics.estimates import Estimate, of_mean
from vplab_analysis.summaries import Quantity, Summary

_MOST_GROUPS = 6


def _on_task(finding: Finding, sample: Sample) -> str:
    """Name the finding's task, as the opening words of a sentence."""
    title = sample.design.title_of(finding.task)
    if title == finding.stage and title != TRAINING:
        return f"In the {title} test"
    kind = "trained " if finding.trained else "untrained " if sample.changes["trained"].any() else ""
    text = f"On the {kind}task"
    if title != kind.strip() and not (finding.trained and title == TRAINING):
        text += f" “{title}”"
    if (conditions := sample.changes_in(finding)["condition"].nunique()) > 1:
        text += f", averaged over its {conditions} conditions"
    return text


def _after_p(contrast: PlannedContrast, headline: Headline) -> str | None:
    """Return the text that follows a test's p: that it is the primary contrast, or its adjusted p.

    Return None for a test that is not in the headline, so that `in_brackets` leaves it out.
    """
    if contrast == headline.primary:
        return ", the primary contrast"
    if contrast not in headline.p_holm:
        return None
    return f", Holm-adjusted {p_value(headline.p_holm[contrast])}" if len(headline.p_holm) > 1 else ""


def _improvement(change: Estimate, measure: Measure, after_p: str | None) -> str:
    """Word an improvement or a worsening with its interval. Its test is given too, unless `after_p` is None."""
    show = change_format(measure)
    if measure == "d_prime":
        return f"a change of {show(change.value)} {in_brackets(change, show, tested=after_p)}"
    noun = "an improvement" if measure == "threshold" else "a relative improvement"
    if change.value < 0:
        noun = "a worsening" if measure == "threshold" else "a relative worsening"
        change = change.through(lambda value: -value)._replace(t=-change.t)
    return f"{noun} of {show(change.value)} {in_brackets(change, show, tested=after_p)}"


def _movement(summary: Summary, show: Format) -> str:
    """Say that a group's score rose or fell, from its value before to its value after."""
    before, after = summary.before, summary.score.value
    verb = "went" if show(after) == show(before) else "rose" if after > before else "fell"
    return f"{verb} from {show(before)} to {show(after)}"


class FindingWording:
    """Writes the sentences on one finding. `paragraph` puts them together."""

    def __init__(self, finding: Finding, sample: Sample, headline: Headline) -> None:
        self._finding, self._sample, self._headline = finding, sample, headline
        self._show = score_format(sample, finding.task, finding.measure)
        self._contrast = partial(PlannedContrast, finding.task, finding.trained)
        self._learning = next((each for each in headline.learnings if each.findings[-1] is finding), None)

    def _in_group(self, summary: Summary) -> str:
        return self._sample.grouping.within(summary.group)

    def _after_group_p(self, summary: Summary, quantity: Quantity) -> str | None:
        return _after_p(contrast_of(self._finding, summary, quantity, self._headline.learnings), self._headline)

    def _group_clause(self, summary: Summary) -> str:
        """Say how one group's score changed, or what it was."""
        measure, where = self._finding.measure, self._in_group(summary)
        net = f"which net of the group {self._sample.grouping.called(summary.control)} is " if summary.control else ""
        if not summary.score.n:
            return f"mostly lay far outside the tested levels{where}, so it is not estimated"
        if summary.improvement.n:
            change = _improvement(summary.improvement, measure, self._after_group_p(summary, Quantity.IMPROVEMENT))
            return f"{_movement(summary, self._show)}{where}, {net}{change}"
        if (loss := summary.estimate(Quantity.LOSS)).n:
            show = specificity_format(self._finding)
            statistics = in_brackets(loss, show, tested=self._after_group_p(summary, Quantity.LOSS))
            lost = f"a loss of {show(loss.value)} from the trained task {statistics}"
            return f"was {self._show(summary.score.value)}{where}, {net}{lost}"
        return f"was {self._show(summary.score.value)}{where} {in_brackets(summary.score, self._show, tested=None)}"

    def _changes(self) -> str:
        """Say in one sentence how each group's score changed."""
        finding = self._finding
        what = SCORE_NAMES[finding.measure]
        if finding.measure == "threshold":
            what = "the geometric mean threshold" if len(finding.people) > 1 else "the threshold"
        opening = _on_task(finding, self._sample)
        if finding.task != finding.stage or finding.task == TRAINING:
            trains = self._sample.stages[finding.stage]
            opening += f", by the end of {finding.stage}" if trains else f", in the {finding.stage} test"
        if len(finding.groups) > _MOST_GROUPS:
            return f"{opening}, the table has each of the {len(finding.groups)} groups."
        return f"{opening}, {what} {'; it '.join(map(self._group_clause, finding.groups))}."

    def _controls(self) -> Iterator[str]:
        """Yield a sentence on each control group, which took only the tests."""
        for control in self._finding.controls:
            opening = f"In {self._sample.grouping.called(control.group)}, with the tests alone, it"
            if control.improvement.n:
                change = _improvement(control.improvement, self._finding.measure, None)
                yield f"{opening} {_movement(control, self._show)}, {change}."
            elif control.score.n:
                statistics = in_brackets(control.score, self._show, tested=None)
                yield f"{opening} was {self._show(control.score.value)} {statistics}."

    def _one_person(self) -> str:
        """If the finding rests on one person, give the interval of their improvement from their trials alone."""
        if len(self._finding.people) > 1 or not self._finding.has_baseline:
            return ""
        (person,) = (each for each in self._sample.observed if each.participant in self._finding.people)
        changes = [
            each for each in person.changes if (each.task, each.stage) == (self._finding.task, self._finding.stage)
        ]
        improvement = own_improvement([each for each in changes if not math.isnan(each.improvement)])
        if math.isnan(improvement.low):
            return ""
        return (
            f"By the trials alone, with no allowance for how days differ, the improvement’s 95% CI is "
            f"{percent(improvement.low)} to {percent(improvement.high)}."
        )

    def _over_groups(self, learning: Learning) -> str:
        """Give the mean of the groups' improvements, if there are several."""
        estimate = learning.estimate
        if len(learning.summaries) < 2 or not estimate.n:
            return ""
        change = _improvement(
            estimate._replace(n=0), self._finding.measure, _after_p(learning.contrast, self._headline)
        )
        which = f"these {len(learning.summaries)} changes"
        if len(learning.summaries) < sum(len(finding.groups) for finding in learning.findings):
            groups = dict.fromkeys(self._sample.grouping.called(each.group) for each in learning.summaries)
            which = f"the changes in {series(groups)}"
        return f"The mean of {which} was {change.rstrip()}."

    def _specificity(self) -> str:
        """Give the specificity in each group, and the mean over the groups.

        Without a pre-test there is a loss in its place, and `_group_clause` has already given each group's.
        """
        finding, headline = self._finding, self._headline
        show = specificity_format(finding)
        groups = [each for each in finding.groups if each.estimate(Quantity.SPECIFICITY).n]
        sentences = []
        if 0 < len(groups) <= _MOST_GROUPS:
            parts = []
            for summary in groups:
                estimate = summary.estimate(Quantity.SPECIFICITY)
                after_p = self._after_group_p(summary, Quantity.SPECIFICITY)
                statistics = in_brackets(estimate, show, tested=after_p or "")
                parts.append(f"{show(estimate.value)}{self._in_group(summary)} {statistics}")
            net = ", net of the controls’," if any(summary.control for summary in groups) else ""
            trained = series(
                dict.fromkeys(phrases.task_called(self._sample, str(each.trained_task)) for each in groups)
            )
            sentences.append(f"The specificity against {trained}{net} was {series(parts)}.")
        for each in headline.specificities:
            if each.finding is finding and len(each.summaries) > 1:
                statistics = in_brackets(
                    each.estimate._replace(n=0), show, tested=_after_p(each.contrast, headline) or ""
                )
                sentences.append(
                    f"The groups’ mean {finding.of_specificity} was {show(each.estimate.value)} {statistics}."
                )
        return joined(*sentences)

    def _indices(self) -> str:
        """Give each group's pooled index with its interval, and say why any group has none."""
        groups = [summary for summary in self._finding.groups if summary.index_kind]
        if not groups or len(groups) > _MOST_GROUPS:
            return ""
        name = INDEX_NAMES[str(groups[0].index_kind)]
        parts = []
        for summary in (summary for summary in groups if summary.pooled_index.n):
            after_p = self._after_group_p(summary, Quantity(str(summary.index_kind)))
            index = summary.pooled_index
            parts.append(f"{number(index.value)}{self._in_group(summary)} {in_brackets(index, number, tested=after_p)}")
        sentences = [f"the pooled {name} was {series(parts)}."] if parts else []
        for why in dict.fromkeys(summary.no_index for summary in groups if summary.no_index):
            without_index = listed(self._sample.grouping.called(each.group) for each in groups if each.no_index == why)
            where = f" in {without_index}" if len(self._sample.grouping.names) > 1 else ""
            sentences.append(f"there is no {name}{where}, for {why}.")
        return joined(*sentences[:1], *map(capital, sentences[1:]))

    def _comparison(self, comparison: Comparison) -> str:
        """Say whether the groups differed, by Welch's ANOVA."""
        what = quantity_name(comparison.quantity, self._finding.measure)
        if comparison.why_not:
            return f"The groups’ {what} was not compared, for {comparison.why_not}."
        headline = self._headline
        contrasts = {row["term"]: self._contrast(comparison.quantity, term=row["term"]) for row in comparison.terms}
        tests = {
            row["term"]: welch_clause(row) + (_after_p(contrasts[row["term"]], headline) or "")
            for row in comparison.terms
        }
        p = {term: headline.reported_p(contrast) for term, contrast in contrasts.items()}
        reliable = [term for term in tests if p[term] <= headline.alpha]
        primary = [term for term in tests if contrasts[term] == headline.primary and term not in reliable]
        has_all = all(each.group in comparison.means for each in self._finding.groups)
        between = "the groups" if has_all else series(map(self._sample.grouping.called, comparison.means))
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
        """Return the finding's paragraph. If `brief`, leave out all but the tests that answer the main question."""
        finding = self._finding
        indices = self._indices()
        primary = self._headline.primary
        primary_quantity = primary.quantity if primary and primary[:2] == (finding.task, finding.trained) else None
        by_si_alone = not finding.has_baseline and len(finding.groups) > 1 and primary_quantity is not Quantity.LOSS
        if brief and by_si_alone and indices and all(summary.pooled_index.n for summary in finding.groups):
            sentences = [f"{_on_task(finding, self._sample)}, {indices}", self._specificity()]
        else:
            over_groups = self._over_groups(self._learning) if self._learning else ""
            sentences = [self._changes(), self._one_person(), *self._controls(), over_groups]
            sentences += [self._specificity(), capital(indices)]
        comparisons = finding.comparisons
        if brief:
            comparisons = [each for each in comparisons if each.terms]
            of_primary = [
                each for each in comparisons[1:] if primary and primary.term and each.quantity is primary_quantity
            ]
            comparisons = [*comparisons[:1], *of_primary]
        return joined(*sentences, *map(self._comparison, comparisons), _criterion_shift(finding, self._sample))


def _criterion_shift(finding: Finding, sample: Sample) -> str:
    """In a task of yes or no, say how the criterion moved from each person's first session to their last."""
    rows = sample.measures[sample.measures["task"] == finding.task].dropna(subset="criterion")
    stages = list(sample.stages)
    rows = rows[rows["stage"].isin(stages[: stages.index(finding.stage) + 1])]
    parts = []
    for summary in finding.groups:
        of_group = rows[rows["participant"].isin(summary.people)]
        sessions = of_group.groupby(["participant", "session"])["criterion"].mean().groupby("participant")
        if len(of_group) and (sessions.size() > 1).any():
            first, last = sessions.first(), sessions.last()
            shift = of_mean((last - first).to_numpy(float))
            where = sample.grouping.within(summary.group)
            shift_clause = f"a shift of {number(shift.value)} {in_brackets(shift, number, tested=None)}"
            parts.append(f"went from {number(first.mean())} to {number(last.mean())}{where}, {shift_clause}")
    if not parts:
        return ""
    text = f"The criterion c {'; it '.join(parts)}."
    if rows["threshold_reversals"].notna().any():
        text += " A staircase on yes or no cannot wholly tell a change of the threshold from one of the criterion."
    return text

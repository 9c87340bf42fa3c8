"""The headline of the report: one primary contrast, and a few other tests that are adjusted by Holm's method."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from vplab_analysis.findings import Finding
from vplab_analysis.measures.scales import improvement_of, loss_of
from vplab_analysis.settings import AnalysisSettings, Primary
from vplab_analysis.statistics.effects import holm
from vplab_analysis.statistics.estimates import Estimate, average
from vplab_analysis.summaries import Quantity, Summary

_MOST_SHOWN = 4  # findings on learning, and as many on transfer
_INDICES = (Quantity.TRANSFER_INDEX, Quantity.SI)
_OF_SPECIFICITY = (Quantity.SPECIFICITY, Quantity.LOSS)


class PlannedContrast(NamedTuple):
    """One test of a task's main finding.

    With no `group` and no `term`, it tests the mean of the groups' values against 0 or, where only one group has a
    value, that group's own.
    """

    task: str
    trained: bool
    quantity: Quantity
    group: str = ""
    """The group whose quantity is tested against 0."""
    term: str = ""
    """The effect in Welch's ANOVA that is tested, if the test compares groups."""


class Learning(NamedTuple):
    """The improvement that training brings: one group's own, or the mean of several groups' improvements."""

    findings: list[Finding]
    """There are several if different people trained on different tasks that are measured on one scale."""
    summaries: list[Summary]
    """The results of the groups that are averaged."""
    estimate: Estimate

    @property
    def contrast(self) -> PlannedContrast:
        """The test of this improvement against 0."""
        return PlannedContrast(self.findings[0].task, self.findings[0].trained, Quantity.IMPROVEMENT)


class Specificity(NamedTuple):
    """By how much the trained task beats an untrained one, in one group or as the mean of several groups."""

    finding: Finding
    summaries: list[Summary]
    estimate: Estimate

    @property
    def contrast(self) -> PlannedContrast:
        """The test of this specificity against 0."""
        group = self.summaries[0].group if len(self.summaries) == 1 else ""
        return PlannedContrast(self.finding.task, trained=False, quantity=self.finding.of_specificity, group=group)


def learning_and_transfer(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Split the findings into those on trained and on untrained tasks. With no trained task, all count as learning."""
    trained = [finding for finding in findings if finding.trained]
    untrained = [finding for finding in findings if not finding.trained]
    return (trained, untrained) if trained else (untrained, [])


def _groups_to_average(groups: Iterable[Summary], quantity: Quantity) -> list[Summary]:
    """Pick the groups to average. Controls that train, and groups of one, count only where there is no other."""
    summaries = [each for each in groups if each.estimate(quantity).n]
    summaries = [each for each in summaries if each.is_main] or summaries
    return [each for each in summaries if each.estimate(quantity).n > 1] or summaries


def _specificities(untrained: Sequence[Finding]) -> Iterator[Specificity]:
    """Yield the specificity of each untrained task that has one."""
    for finding in untrained:
        quantity = finding.of_specificity
        if summaries := _groups_to_average(finding.groups, quantity):
            scale = loss_of if quantity is Quantity.LOSS else improvement_of
            means = [each.means[quantity] for each in summaries]
            estimate = average(means).estimate().through(partial(scale, measure=finding.measure))
            yield Specificity(finding, summaries, estimate._replace(n=sum(mean.n for mean in means)))


def _learning(findings: list[Finding]) -> Learning:
    """Average the groups' improvements on some trained tasks, with the same weight for each group."""
    summaries = _groups_to_average((each for finding in findings for each in finding.groups), Quantity.IMPROVEMENT)
    findings = [finding for finding in findings if any(each is own for each in finding.groups for own in summaries)]
    means = [each.means[Quantity.IMPROVEMENT] for each in summaries]
    estimate = average(means).estimate().through(partial(improvement_of, measure=findings[0].measure))
    return Learning(findings, summaries, estimate._replace(n=sum(mean.n for mean in means)))


def _has_main_group(finding: Finding) -> bool:
    return any(summary.is_main for summary in finding.groups)


def _learnings(trained: Sequence[Finding], untrained: Sequence[Finding]) -> Iterator[Learning]:
    """Yield the learning on each trained task, joining tasks on one scale that different people trained on.

    The task that transfer is measured against comes first, and one that only a control group trains on comes last.
    """
    reference_tasks = {task for finding in untrained for task in finding.compared_with}
    remaining = [finding for finding in trained if finding.has_baseline]
    remaining.sort(
        key=lambda finding: (not _has_main_group(finding), finding.task not in reference_tasks, -len(finding.groups))
    )
    while remaining:
        alike = [remaining.pop(0)]
        for finding in list(remaining):
            counted_people = {name for each in alike for summary in each.groups for name in summary.people}
            has_other_people = not any(name in counted_people for summary in finding.groups for name in summary.people)
            on_one_scale = (finding.measure, finding.unit) == (alike[0].measure, alike[0].unit)
            if has_other_people and on_one_scale and finding.trained and _has_main_group(finding):
                alike.append(finding)
                remaining.remove(finding)
        yield _learning(alike)


def contrast_of(
    finding: Finding, summary: Summary, quantity: Quantity, learnings: Sequence[Learning]
) -> PlannedContrast:
    """Return the test of one group's estimate against 0."""
    for learning in learnings:
        if quantity is Quantity.IMPROVEMENT and len(learning.summaries) == 1 and learning.summaries[0] is summary:
            return learning.contrast
    return PlannedContrast(finding.task, finding.trained, quantity, group=summary.group)


def _p_values(finding: Finding, learnings: Sequence[Learning]) -> Iterator[tuple[PlannedContrast, float]]:
    """Yield every test of a finding with its unadjusted p: each group against 0, and then the groups' comparisons."""
    of_task = partial(PlannedContrast, finding.task, finding.trained)
    for summary in finding.groups:
        for quantity in (Quantity.IMPROVEMENT, *_OF_SPECIFICITY, *_INDICES):
            if quantity in summary.estimates:
                yield contrast_of(finding, summary, quantity, learnings), summary.estimate(quantity).p
    for comparison in finding.comparisons:
        for row in comparison.terms:
            yield of_task(comparison.quantity, term=row["term"]), row["p"]


def _shown_contrasts(finding: Finding, learnings: Sequence[Learning]) -> Iterator[PlannedContrast]:
    """Yield the tests that the headline gives of a finding: of its change, and of the first comparison of groups."""
    of_task = partial(PlannedContrast, finding.task, finding.trained)
    own = [each for each in learnings if any(other is finding for other in each.findings)]
    if own:
        yield own[0].contrast
    elif len(finding.groups) == 1:
        yield of_task(Quantity.IMPROVEMENT if finding.has_baseline else Quantity.LOSS, group=finding.groups[0].group)
    for comparison in [each for each in finding.comparisons if each.terms][:1]:
        yield from (of_task(comparison.quantity, term=row["term"]) for row in comparison.terms)


def _is_primary(contrast: PlannedContrast, finding: Finding, primary: Primary) -> bool:
    """Tell whether a test is the one that the settings name as primary. The results play no part in the choice."""
    by_default = (
        [each.quantity for each in finding.comparisons[:1]]
        if primary.between
        else [Quantity.IMPROVEMENT, Quantity.LOSS]
    )
    quantities = {
        None: by_default,
        "index": _INDICES,
        "specificity": _OF_SPECIFICITY,
        "improvement": [Quantity.IMPROVEMENT],
        "score": [Quantity.SCORE],
    }
    only_group = finding.groups[0].group if len(finding.groups) == 1 else None
    return (
        primary.task in (None, contrast.task, contrast.task.partition(" (")[0])
        and contrast.quantity in quantities[primary.quantity]
        and set(contrast.term.split(":")) == set((primary.between or "").split(":"))
        and (contrast.group or only_group) == (primary.group or only_group)
    )


@dataclass(frozen=True)
class Headline:
    """The main findings, with their tests."""

    main: list[Finding]
    """Each task's finding in its main stage, with the trained tasks first."""
    shown: list[Finding]
    """The main findings that the headline has room for. The primary contrast's is always among them."""
    learnings: list[Learning]
    specificities: list[Specificity]
    p: dict[PlannedContrast, float]
    """The unadjusted p of every test of the main findings."""
    primary: PlannedContrast | None
    """The primary contrast, or None if the data do not allow the test that the settings name."""
    p_holm: dict[PlannedContrast, float]
    """The p of each of the headline's other tests, adjusted by Holm's method."""
    alpha: float

    @classmethod
    def of(cls, findings: Sequence[Finding], settings: AnalysisSettings) -> "Headline":
        """Pick the main findings and the primary contrast from all findings, and adjust the other tests."""
        trained, untrained = learning_and_transfer([finding for finding in findings if finding.main])
        learnings = list(_learnings(trained, untrained))
        specificities = list(_specificities(untrained))
        p = {each.contrast: each.estimate.p for each in learnings}
        p |= {
            contrast: value for finding in (*trained, *untrained) for contrast, value in _p_values(finding, learnings)
        }
        p |= {each.contrast: each.estimate.p for each in specificities}
        may_be_untrained = settings.primary.task or settings.primary.quantity in ("index", "specificity")
        eligible = [*trained, *untrained] if may_be_untrained else trained
        of_task = {(finding.task, finding.trained): finding for finding in eligible}
        candidates = (
            each for each in p if each[:2] in of_task and _is_primary(each, of_task[each[:2]], settings.primary)
        )
        primary = next(candidates, None)
        shown = []
        for section in (trained, untrained):
            has_primary = [primary is not None and primary[:2] == (each.task, each.trained) for each in section]
            shown += [each for place, each in enumerate(section) if place < _MOST_SHOWN or has_primary[place]]
        contrasts = dict.fromkeys(each for finding in shown for each in _shown_contrasts(finding, learnings))
        contrasts |= {each.contrast: None for each in specificities if any(each.finding is own for own in shown)}
        family = [each for each in contrasts if each != primary and not math.isnan(p.get(each, math.nan))]
        p_holm = dict(zip(family, holm([p[each] for each in family]).tolist(), strict=True))
        return cls(
            [*trained, *untrained],
            shown,
            learnings,
            specificities,
            p=p,
            primary=primary,
            p_holm=p_holm,
            alpha=settings.alpha,
        )

    def finding_of(self, contrast: PlannedContrast) -> Finding:
        """Return the main finding that a test belongs to."""
        return next(each for each in self.main if (each.task, each.trained) == (contrast.task, contrast.trained))

    def reported_p(self, contrast: PlannedContrast) -> float:
        """Return a test's p, adjusted if the headline adjusts it. An index has the p of its numerator."""
        p = self.p[contrast]
        if contrast == self.primary or math.isnan(p):
            return p
        if contrast.group and contrast.quantity in _INDICES:
            change = Quantity.LOSS if contrast.quantity is Quantity.SI else Quantity.IMPROVEMENT
            contrast = contrast._replace(quantity=change)
        return self.p_holm.get(contrast, p)

    @property
    def is_exploratory(self) -> bool:
        """Whether the primary contrast was tested and failed. The other tests then support no claim."""
        return self.primary is not None and self.p[self.primary] > self.alpha

    @property
    def claims(self) -> list[PlannedContrast]:
        """The tests that are reported as significant. With no true effect, a share `alpha` of studies has any."""
        tested = [*filter(None, [self.primary]), *self.p_holm]
        return [] if self.is_exploratory else [each for each in tested if self.reported_p(each) <= self.alpha]

"""What the report opens with: one figure, and at most five sentences.

They say who was analysed, whether they learned, whether that was specific, whether the groups differed, and whether the
primary contrast is reliable.
"""

import math
import statistics
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.errors import counted, listed

from vplab_analysis import naming
from vplab_analysis.findings import Finding
from vplab_analysis.headline import Headline, PlannedContrast, Specificity
from vplab_analysis.measures.groups import Colours
from vplab_analysis.measures.sample import Sample
from vplab_analysis.measures.scales import SCORE_NAMES
from vplab_analysis.report import plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.panels import (
    Panel,
    PlottedEstimate,
    change_panel,
    draw_marks,
    draw_panel,
    raw_improvement,
    session_panel,
)
from vplab_analysis.report.phrases import Format, capital, joined, p_value, series, task_called, task_title, term_name
from vplab_analysis.report.topics.common import sample_size, score_axis
from vplab_analysis.report.topics.learning import words
from vplab_analysis.settings import Primary
from vplab_analysis.statistics.estimates import Estimate
from vplab_analysis.summaries import Quantity

_MOST_NAMED = 3
_NOT_REAL_DATA = {
    "simulated": "These are simulated people with planted effects, and not real data",
    "rehearsal": "These are rehearsals, and not real data",
    "reweighting": "These are observers of the reweighting model, and not people",
    "own-model": "These are observers of the lab’s own model, and not people",
    "network": "These are network observers, and not people",
}
_COMPARED_ON = {
    Quantity.TRANSFER_INDEX: "how much carried over to",
    Quantity.SI: "how much carried over to",
    Quantity.IMPROVEMENT: "the improvement on",
    Quantity.SPECIFICITY: "the specificity against",
    Quantity.LOSS: "the loss on",
    Quantity.SCORE: "on",
}


def _who(sample: Sample) -> str:
    """Say how many were analysed, in which groups, and whether the data are real and complete."""
    count, names = len(sample.included), sample.grouping.names
    in_groups = sample.included["group"].value_counts()
    text = f"{counted(count, 'person', 'people')} {'was' if count == 1 else 'were'} analysed"
    if sample.source in _NOT_REAL_DATA:
        text = f"{_NOT_REAL_DATA[sample.source]}: {count} {'was' if count == 1 else 'were'} analysed"
    if len(names) > _MOST_NAMED:
        text += f", in {len(names)} groups"
    elif len(names) > 1:
        text += ", " + series(f"{in_groups.get(name, 0)} in “{sample.grouping.title(name)}”" for name in names)
    if sample.has_other_versions:
        text += f", all from version {sample.version} of the design"
    gaps = ["the study is unfinished"] if sample.unfinished else []
    if set_aside := [each.label for each in sample.people.set_aside]:
        gaps.append(f"{listed(set_aside, most=_MOST_NAMED)} had to be set aside")
    return f"{joined(text, series(gaps), by=', but ')}."


def _size(estimate: Estimate, show: Format, p: str) -> str:
    """Give an estimate's size without its sign, with its interval and its p. The sentence must say its direction."""
    if estimate.value < 0:
        estimate = estimate.through(lambda value: -value)
    if math.isnan(estimate.low):
        return show(estimate.value)
    interval = f"95% CI {show(estimate.low)} to {show(estimate.high)}".replace(" points", "")
    return f"{show(estimate.value)} ({joined(interval, p, by=', ')})"


def _moved(finding: Finding, improvement: Estimate, p: str = "") -> str:
    """Say by how much the score rose or fell."""
    rose = (improvement.value < 0) == (finding.measure == "threshold")
    of_itself = " of its first value" if finding.measure == "accuracy" else ""
    size, _, interval = _size(improvement, words.change_format(finding.measure), p).partition(" ")
    return joined(f"{SCORE_NAMES[finding.measure]} {'rose' if rose else 'fell'} by {size}{of_itself}", interval)


class _Sentences:
    """Writes the opening's sentences on one sample."""

    def __init__(self, sample: Sample, headline: Headline) -> None:
        self._sample, self._headline = sample, headline

    def _is_reliable(self, contrast: PlannedContrast) -> bool:
        return self._headline.reported_p(contrast) <= self._headline.alpha

    def _p(self, contrast: PlannedContrast) -> str:
        p = self._headline.reported_p(contrast)
        is_adjusted = contrast in self._headline.p_holm and len(self._headline.p_holm) > 1
        return "" if math.isnan(p) else f"{'adjusted ' * is_adjusted}{p_value(p)}"

    def _claim(self, text: str) -> str:
        """Begin a sentence that claims an effect. It is called exploratory if the primary contrast failed."""
        return f"In an exploratory test, {text}" if self._headline.is_exploratory else capital(text)

    def learning(self) -> str:
        """Say whether the observers learned."""
        if not self._headline.learnings:
            return words.first_session(self._sample)
        learning = self._headline.learnings[0]
        estimate, finding = learning.estimate, learning.findings[0]
        p = self._headline.reported_p(learning.contrast)
        verdict = "They did not learn reliably"
        if math.isnan(p):
            verdict = "Learning cannot be tested"
        elif self._is_reliable(learning.contrast):
            verdict = self._claim("they learned" if estimate.value > 0 else "they got worse")
        tasks = series((task_called(self._sample, each.task) for each in learning.findings), "or")
        text = f"{verdict}: on {tasks}, their {_moved(finding, estimate, self._p(learning.contrast))}"
        if len(learning.summaries) > 1:
            text += " on average over the groups"
        if all(summary.control for summary in learning.summaries):
            return f"{text}, net of the change in the untrained controls."
        return f"{text}, which includes any gain from the retest."

    def _against(self, specificity: Specificity) -> str:
        finding, estimate = specificity.finding, specificity.estimate
        size = _size(estimate, words.specificity_format(finding), self._p(specificity.contrast))
        task = task_called(self._sample, finding.task)
        if finding.has_baseline:
            return f"improved {'less' if estimate.value > 0 else 'more'} on {task} by {size}"
        return f"did {'worse' if estimate.value > 0 else 'better'} on {task} by {size}"

    def specificity(self) -> str:
        """Say whether the trained task gained more than the others."""
        headline = self._headline
        shown = [each for each in headline.specificities if any(each.finding is finding for finding in headline.shown)]
        if not shown:
            if not headline.learnings:
                return ""
            return "No untrained task can be set against a trained one, so it is not known whether that was specific."
        specific = [each for each in shown if each.estimate.value > 0 and self._is_reliable(each.contrast)]
        verdict = "The change was not reliably specific"
        if all(math.isnan(each.estimate.p) for each in shown):
            verdict = "Specificity cannot be tested"
        elif len(specific) == len(shown):
            verdict = self._claim("the change was specific")
        elif specific:
            tasks = series(task_called(self._sample, each.finding.task) for each in specific)
            verdict = self._claim(f"the change was reliably specific only against {tasks}")
        return f"{verdict}: compared with the trained task, they {series(map(self._against, shown))}."

    def _highest(self, contrast: PlannedContrast) -> str:
        """Name the group, or the level of a factor, that is highest on the compared quantity.

        SI counts with its sign reversed, because the sentence speaks of how much carried over.
        """
        finding, grouping = self._headline.finding_of(contrast), self._sample.grouping
        (comparison,) = (each for each in finding.comparisons if each.quantity is contrast.quantity)
        by_level: dict[str, list[float]] = {}
        for group, mean in comparison.means.items():
            level = group if contrast.term == "group" else grouping.levels.get(group, {}).get(contrast.term)
            if level:
                by_level.setdefault(level, []).append(-mean.value if contrast.quantity is Quantity.SI else mean.value)
        if not by_level:  # an interaction
            return f"by {term_name(contrast.term)}"
        level = max(by_level, key=lambda level: statistics.fmean(by_level[level]))
        return (
            f"highest in “{grouping.title(level)}”"
            if contrast.term == "group"
            else f"highest with {level} {contrast.term}"
        )

    def _difference(self, contrast: PlannedContrast) -> str:
        what = f"{_COMPARED_ON[contrast.quantity]} {task_called(self._sample, contrast.task)}"
        if contrast.quantity is Quantity.SCORE:
            what = f"the {SCORE_NAMES[self._headline.finding_of(contrast).measure]} {what}"
        return f"{what} ({self._highest(contrast)}, {self._p(contrast)})"

    def _controls(self) -> str:
        """Compare the trained group with its untrained controls."""
        learning = self._headline.learnings[0]
        finding, name = learning.findings[0], learning.summaries[0].control
        (control,) = (each for each in finding.controls if each.group == name)
        verdict = "The groups did not differ reliably"
        if self._is_reliable(learning.contrast):
            verdict = self._claim("the groups differed")
        trained = raw_improvement(learning.summaries[0], finding.measure)._replace(low=math.nan)
        untrained = control.improvement._replace(low=math.nan)
        return (
            f"{verdict}: the {_moved(finding, trained)} with training, and "
            f"{_moved(finding, untrained).partition(' ')[2]} with the tests alone."
        )

    def groups(self) -> str:
        """Say whether the groups differed."""
        headline = self._headline
        tested = [each for each in (headline.primary, *headline.p_holm) if each and each.term]
        if reliable := sorted(filter(self._is_reliable, tested), key=headline.reported_p):
            more = [counted(len(reliable) - _MOST_NAMED, "more way")] if len(reliable) > _MOST_NAMED else []
            return self._claim(
                f"the groups differed in {series([*map(self._difference, reliable[:_MOST_NAMED]), *more])}."
            )
        if tested:
            if headline.primary in tested or len(tested) == 1:  # the primary contrast is the first
                return f"The groups did not differ reliably in {self._difference(tested[0])}."
            nearest = min(tested, key=headline.p.__getitem__)
            return f"The groups did not differ reliably, and came nearest to it in {self._difference(nearest)}."
        if headline.learnings and headline.learnings[0].summaries[0].control:
            return self._controls()
        return "The groups cannot be compared yet." if len(self._sample.grouping.names) > 1 else ""

    def primary_contrast(self, setting: Primary) -> str:
        """Say whether the primary contrast is reliable, if it is not or if the study has named one of its own."""
        headline, primary = self._headline, self._headline.primary
        if primary is None or math.isnan(headline.p[primary]):
            return ""
        named = f"The primary contrast, {naming.in_words(primary, headline, self._sample.grouping)},"
        p = p_value(headline.p[primary])
        if headline.is_exploratory:
            return f"{named} is not reliable ({p}), so no effect is claimed."
        if setting != Primary():
            return f"{named} is reliable ({p}), and the other tests are adjusted for their number."
        return ""


def _draw_improvements(ax: Axes, findings: dict[str, Finding], colours: Colours) -> None:
    """Draw each group's improvement on each task, with the controls beside them."""
    marks = []
    width = 0.8 / len(colours)
    for place, finding in enumerate(findings.values()):
        for summary in (each for each in (*finding.groups, *finding.controls) if each.improvement.n):
            x = place + width * (list(colours).index(summary.group) + 0.5) - 0.4
            look = plots.look(colours[summary.group])
            marks.append(PlottedEstimate(x, raw_improvement(summary, finding.measure), summary.own_improvements, look))
    plots.transfer_lines(ax, is_index=False)
    draw_marks(ax, marks, width=min(width, 0.5))
    plots.group_ticks(ax, dict.fromkeys(findings))
    ax.set(title="Improvement")
    if next(iter(findings.values())).measure != "d_prime":
        plots.percent_axis(ax)


def _figure(panels: Sequence[Panel], improvements: dict[str, Finding], colours: Colours) -> Figure:
    figure, axes = plots.panels(len(panels) + bool(improvements), columns=3, height_in=2.2)
    for ax, panel in zip(axes, panels, strict=False):
        draw_panel(ax, panel, colours, among=panels)
    if improvements:
        _draw_improvements(axes[-1], improvements, colours)
    if len(colours) > 1:
        plots.legend(figure)
    return figure


def _add_figure(section: Section, sample: Sample, headline: Headline) -> None:
    """Add a figure of the trained task's sessions, and of each task's improvement or, with no pre-test, its score."""
    first = headline.learnings[0].findings[0] if headline.learnings else None
    task = first.task if first else sample.measures["task"].iloc[0]
    rows = sample.measures[sample.measures["task"] == task]
    measure = rows["measure"].iloc[0]
    averaged = sample.over_conditions(rows, measure)
    title, y_label = capital(task_title(sample, task)), score_axis(sample, task, measure)
    panels = [session_panel(averaged, measure, sample.stages, title=title, y_label=y_label)]
    alike = [finding for finding in headline.shown if finding.measure == measure]
    for finding in [finding for finding in alike if not finding.has_baseline and finding.compared_with][:2]:
        title, y_label = capital(task_title(sample, finding.task)), score_axis(sample, finding.task, measure)
        panels.append(change_panel(finding, sample.changes_in(finding), title=title, y_label=y_label))
    improvements = {}
    for finding in (finding for finding in alike if finding.has_baseline and len(panels) == 1):
        is_in_both_roles = sum(each.task == finding.task for each in alike) > 1
        role = ", untrained" if is_in_both_roles and not finding.trained else ""
        improvements[task_title(sample, finding.task) + role] = finding
    caption = "Faint lines and small dots are individuals. Bold lines and large marks are the groups’ means"
    caption += ", with their 95% intervals." if improvements else "."
    draw = partial(_figure, panels, improvements, sample.grouping.colours)
    section.figure("answer", draw, joined(caption, sample_size(sample, set(rows["participant"]))))


def opening_of(sample: Sample, results: Section) -> Section:
    """Return the opening for a sample of people or of model observers. At least one of them must be included."""
    section = Section(results.key, "", label=results.label)
    headline = Headline.of(sample.findings, results.settings)
    sentences = _Sentences(sample, headline)
    for sentence in (
        _who(sample),
        sentences.learning(),
        sentences.specificity(),
        sentences.groups(),
        sentences.primary_contrast(results.settings.primary),
    ):
        if sentence:
            section.add("text", sentence)
    _add_figure(section, sample, headline)
    return section

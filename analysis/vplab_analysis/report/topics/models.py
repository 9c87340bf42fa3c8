"""The model observers that took the people's course: each model by itself, and all of them beside the people."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vplab_core.errors import counted, listed

from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.sample import Sample
from vplab_analysis.predictions import (
    ComparedQuantity,
    GroupEstimates,
    ModelContrast,
    ModelVariant,
    contrasts,
    estimates_of,
    is_older,
    transfer_quantities,
)
from vplab_analysis.report import phrases, plots
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import (
    LABELS,
    Format,
    capital,
    joined,
    network_label,
    number,
    p_value,
    percent,
    series,
    task_title,
    with_interval,
)
from vplab_analysis.report.topics import noise
from vplab_analysis.report.topics.common import MOST_PANELS, note_adoption, panels_left_out
from vplab_analysis.report.topics.learning import section as learning
from vplab_analysis.report.topics.learning import tables
from vplab_analysis.report.topics.learning.words import index_meanings
from vplab_analysis.report.topics.similarity import mantel_test
from vplab_analysis.report.variants import titles_of
from vplab_analysis.settings import AnalysisSettings
from vplab_analysis.statistics.estimates import Estimate
from vplab_analysis.summaries import Quantity

_MOST_CONTRASTS = 4
_LOOKS = ("black", "o"), ("#D55E00", "s"), ("#56B4E9", "^"), ("#999933", "D"), ("#882255", "v"), ("#777777", "P")
_METHODS = {
    "reweighting": "The model followed Petrov, Dosher and Lu (2005) and Dosher, Jeter, Liu and Lu (2013), with vplab’s "
    "own values: fixed channels for orientation and frequency, in a bank for each place and a shared one, and a "
    "Hebbian read-out.",
    "network": "The model was a two-stream convolutional network with decision noise, whose layers and read-out were "
    "updated from the feedback as the trials came.",
    "own-model": "The model was the lab’s own. vplab added decision noise to its evidence for each answer.",
}
_NET_OF_TWINS = "Each test is net of the observer’s untrained twin, which took only the tests."


def kind_of(source: str, settings: Mapping[str, Any]) -> str:
    """Name a kind of model."""
    if source == "own-model":
        return f"the model {settings['observer']}"
    age = "older " if is_older(settings) else "fitted " if "fitted_to" in settings else ""
    return f"the {age}reweighting model" if source == "reweighting" else f"the {age}network observer"


def title(variant: ModelVariant, among: Sequence[ModelVariant]) -> str:
    """Name a model by its kind and, if there are several of that kind, by the settings in which it differs."""
    kinds = {each.name: kind_of(each.sample.source, each.results[0].settings) for each in (*among, variant)}
    alike = {
        each.name: each.results[0].settings for each in (*among, variant) if kinds[each.name] == kinds[variant.name]
    }
    return titles_of(kinds[variant.name], alike)[variant.name]


def label_of(source: str, settings: Mapping[str, Any]) -> str:
    """Return the warnings that mark a model's results, given its source and settings."""
    labels = ["Model observers: not people", network_label(settings) if source == "network" else ""]
    if is_older(settings):
        labels.append(
            "An older model, in which training harms other orientations: run `vplab simulate --observer` again"
        )
    if settings.get("fitted_to") == "simulated":
        labels.append("Fitted to simulated people")
    return joined(*labels, by="; ")


def label(variant: ModelVariant) -> str:
    """Return the warnings that mark a variant's results."""
    return label_of(variant.sample.source, variant.results[0].settings)


def quantity_title(compared: ComparedQuantity, sample: Sample) -> str:
    """Name a quantity on which people and models are compared, with its task."""
    return f"{task_title(sample, compared.task)}: {INDEX_NAMES.get(compared.quantity, 'improvement')}" + (
        " without training on it" if compared.quantity is Quantity.IMPROVEMENT and not compared.trained else ""
    )


def format_of(compared: ComparedQuantity) -> Format:
    """Return the format of a compared quantity's values."""
    return percent if compared.quantity is Quantity.IMPROVEMENT else number


def limits(variant: ModelVariant) -> Iterator[str]:
    """Yield a sentence on each thing that the model could not do."""
    for task, why in variant.unseen.items():
        count = sum(task in result.details["unseen"] for result in variant.results)
        yield f"It cannot see the task “{task}”, for {why}. That is left out, for {counted(count, 'observer')}."
    if tasks := variant.above_stated:
        yield f"On {listed(tasks)}, the stimulus’s own randomness keeps it above the stated first threshold."
    adaptive = variant.sample.measures.query("measure == 'threshold'")
    at_bound = adaptive[adaptive["extrapolated"].astype(bool)]
    if len(at_bound):
        yield (
            f"{len(at_bound)} of {len(adaptive)} thresholds lie far outside the tested levels, in "
            f"{listed(at_bound['task'].unique())}. They count at their bound."
        )
    if stopped := len(variant.sample.ids_where(variant.sample.included["exclusion_advised"])):
        yield f"The criterion was not reached by {counted(stopped, 'observer')}, who took no later test."


def predictions(variant: ModelVariant, among: Sequence[ModelVariant] = ()) -> Iterator[str]:
    """Yield a model's predictions as lines of text: a heading, a line for each quantity, and the model's limits."""
    observers, grouping = counted(len(variant.results), "observer"), variant.sample.grouping
    yield f"{capital(title(variant, among))} [{label(variant)}], {observers}, with 95% intervals:"
    for compared, groups in variant.estimates.items():
        estimates = []
        for group, answer in groups.items():
            text = with_interval(answer.estimate, format_of(compared))
            text += grouping.within(group)
            estimates.append(f"{text}, net of {grouping.called(answer.control)}" if answer.control else text)
        yield f"  {quantity_title(compared, variant.sample)} {series(estimates)}"
    if variant.net_of_twins:
        yield _NET_OF_TWINS
    yield from limits(variant)


def _contrast(contrast: ModelContrast, sample: Sample) -> str:
    show = format_of(contrast.quantity)
    where = sample.grouping.within(contrast.group)
    values = f"{show(contrast.first.value)} against {show(contrast.second.value)}"
    return f"“{quantity_title(contrast.quantity, sample)}”{where} ({values}, {p_value(contrast.p_holm)})"


def disagreement(both: str, compared: Sequence[ModelContrast], sample: Sample, *, alpha: float) -> str:
    """Say where two models predict different transfer. `both` names the two, as the subject of the sentence."""
    if not compared:
        return f"{capital(both)} have no measure of transfer in common that has an interval."
    reliable = [contrast for contrast in compared if contrast.p_holm <= alpha]
    if not reliable:
        return (
            f"{capital(both)} do not differ reliably in transfer ({counted(len(compared), 'comparison')}). "
            "With this many observers, this design does not tell them apart."
        )
    examples = [_contrast(contrast, sample) for contrast in reliable[:_MOST_CONTRASTS]]
    return (
        f"{capital(both)} disagree on {len(reliable)} of {counted(len(compared), 'measure')} of transfer, by Welch’s "
        f"test with Holm’s correction: {'most clearly ' if len(reliable) > len(examples) else ''}on "
        f"{series(examples)}. "
        "`vplab power --model` says how many people would tell them apart."
    )


class SourcesPanel(NamedTuple):
    """A panel of one quantity, in people and in each model."""

    title: str
    is_share: bool
    """Whether the quantity is an improvement, which is shown in percent, and not an index."""
    estimates: Mapping[str, Mapping[str, Estimate]]
    """The estimates by source, and then by group."""


def _draw_panel(ax: Axes, panel: SourcesPanel, sources: Mapping[str, int], groups: Mapping[str, str]) -> None:
    shown = [group for group in groups if any(group in by_group for by_group in panel.estimates.values())]
    for place, (source, index) in enumerate(sources.items()):
        colour, marker = _LOOKS[index % len(_LOOKS)]
        shift = 0.6 * ((place + 0.5) / len(sources) - 0.5)
        for group, estimate in panel.estimates.get(source, {}).items():
            x = shown.index(group) + shift
            ax.plot([x, x], [estimate.low, estimate.high], color=colour, lw=1.5)
            ax.plot(x, estimate.value, marker, color=colour, ms=6, label=source)
    plots.transfer_lines(ax, is_index=not panel.is_share)
    plots.label_ticks(ax, [plots.wrap(groups[group], 16) if len(groups) > 1 else "" for group in shown])
    ax.set(title=plots.wrap(panel.title, 40), xlim=(-0.55, len(shown) - 0.45))
    if panel.is_share:
        plots.percent_axis(ax)


def comparison_figure(panels: Sequence[SourcesPanel], sources: Mapping[str, int], groups: Mapping[str, str]) -> Figure:
    """Draw each source's estimate and interval within each group.

    `sources` has the index of each source's colour and marker, and `groups` has each group's title.
    """
    columns = 2 if len(groups) > 2 or len(panels) == 4 else 3
    figure, axes = plots.panels(len(panels), columns=columns, height_in=2.0)
    for ax, panel in zip(axes, panels, strict=True):
        _draw_panel(ax, panel, sources, groups)
    plots.legend(figure)
    return figure


def model_section(
    variant: ModelVariant, among: Sequence[ModelVariant], settings: AnalysisSettings, *, current: bool
) -> Section:
    """Return one model's section, with the same figures as people's. `current` says that it took today's design."""
    section = Section(variant.name, capital(title(variant, among)), label=label(variant), settings=settings)
    section.add("text", f"Its runs are stored as {variant.name}.")
    sample = variant.sample
    if not current and not variant.is_older:
        section.add("caution", "It took another design than today’s study.toml, so it is not compared with others.")
    for sentence in limits(variant):
        section.add("caution", sentence)
    note_adoption(section, variant.results)
    if sample.included.empty:
        section.add("missing", "No observer has a result.")
        return section
    section.paragraph(
        _METHODS[sample.source],
        f"{counted(len(sample.included), 'observer')} took the same sessions as people, from examples of each answer, "
        "the frames and the feedback.",
        "" if variant.is_older or variant.is_fitted else "One gain for each kind of judgement set the first threshold.",
        _NET_OF_TWINS if variant.net_of_twins else "",
    )
    findings = sample.findings
    main = [finding for finding in findings if finding.main]
    learning.add_learning_figure(section, sample, [finding for finding in main if finding.trained])
    if untrained := [finding for finding in main if not finding.trained]:
        learning.add_transfer_figure(section, sample, untrained)
    noise.add_noise(section, sample)
    section.table(tables.estimates_table({"": findings}, sample), "Estimates, with 95% intervals")
    section.table(tables.anova_table(findings, sample), "The groups compared, by Welch’s ANOVA", folded=True)
    section.table(tables.conditions_table(findings, sample), "Each condition", folded=True)
    return section


def _add_side_by_side(
    section: Section, sources: Mapping[str, GroupEstimates], looks: Mapping[str, int], groups: list[str], sample: Sample
) -> None:
    """Add the figure and the table that set each source's estimates beside the others'."""
    quantities = list(dict.fromkeys(compared for answers in sources.values() for compared in answers))
    panels = []
    rows = []
    for compared in quantities:
        estimates = {
            name: {group: each.estimate for group, each in answers[compared].items()}
            for name, answers in sources.items()
            if compared in answers
        }
        heading = capital(quantity_title(compared, sample))
        panels.append(SourcesPanel(heading, is_share=compared.quantity is Quantity.IMPROVEMENT, estimates=estimates))
        for group in groups:
            cells = {
                name: f"{with_interval(of_source[group], format_of(compared))}, n = {of_source[group].n}"
                for name, of_source in estimates.items()
                if group in of_source
            }
            if cells:
                rows.append(
                    {"measure": heading, "group": sample.grouping.title(group) if len(groups) > 1 else "", **cells}
                )
    meanings = index_meanings([compared.quantity for compared in quantities])
    is_net = any(
        each.control for answers in sources.values() for by_group in answers.values() for each in by_group.values()
    )
    titles = {group: sample.grouping.title(group) for group in groups}
    net = "Where there is an untrained group, they are net of it." if is_net else ""
    caption = joined(
        "Estimates with their 95% intervals. The table has each n.", net, *meanings, panels_left_out(len(panels))
    )
    section.figure("estimates", partial(comparison_figure, panels[:MOST_PANELS], looks, titles), caption)
    section.table(pd.DataFrame(rows, columns=["measure", "group", *sources]), "Estimates, with 95% intervals")


def _rsa(
    section: Section, name: str, of_people: GroupEstimates, models: Mapping[str, GroupEstimates], sample: Sample
) -> None:
    """Test whether the groups lie at similar distances in their transfer, in the people and in each model."""
    tests = []
    for model, predicted in models.items():
        for compared in transfer_quantities([of_people, predicted]):
            groups = [group for group in of_people[compared] if group in predicted[compared]]
            if len(groups) >= 4:  # with three groups, the smallest possible p is 1/6
                what = f"RSA of {name.lower()} and {model.lower()} ({quantity_title(compared, sample)})"
                people_means, model_means = (
                    np.array([each[compared][group].estimate.value for group in groups])
                    for each in (of_people, predicted)
                )
                with section.attempt(what):
                    tests.append(mantel_test(what, people_means, {"model": model_means}).test)
    section.show_tests(tests, "Do the distances between the groups’ transfer agree?")


def _joint_label(samples: Sequence[Sample], variants: Sequence[ModelVariant]) -> str:
    """Join the labels of all models and people, with each warning once."""
    labels = [*map(label, variants), *(LABELS.get(sample.source, "") for sample in samples)]
    warnings = [warning for label in labels for warning in label.split("; ")]
    return joined(*dict.fromkeys(warnings), by="; ")


def comparison_section(
    samples: Sequence[Sample], variants: Sequence[ModelVariant], settings: AnalysisSettings
) -> tuple[Section, list[str]]:
    """Return the section that sets the models beside the people and each other, and its lines for the summary."""
    if not variants:
        return Section("models", ""), []
    of_people = {phrases.title(sample): answers for sample in samples if (answers := estimates_of(sample))}
    heading = "People against models" if of_people else "What the models predict"
    section = Section("models", heading, label=_joint_label(samples, variants), settings=settings)
    summary = ["\n".join(predictions(variant, variants)) for variant in variants]
    answering = [variant for variant in variants if variant.estimates]
    if not answering:
        return section, summary
    models = {capital(title(each, variants).removeprefix("the ")): each.estimates for each in answering}
    everyone = [*samples, *(variant.sample for variant in variants)]
    groups = list(dict.fromkeys(name for sample in everyone for name in sample.grouping.names))
    # People's colours count back from 0 and the models' up from 1, so a model's does not depend on who else is shown.
    looks = {name: -place for place, name in enumerate(of_people)}
    looks |= {name: place for place, name in enumerate(models, 1)}
    _add_side_by_side(section, of_people | models, looks, groups, answering[0].sample)
    section.add("text", "How much a model improves rests on its learning rate, which is a setting. Compare transfer.")
    for one, other in itertools.combinations(answering, 2):
        both = f"{title(one, variants)} and {title(other, variants)}"
        compared = contrasts(one.estimates, other.estimates)
        verdict = disagreement(both, compared, one.sample, alpha=settings.alpha)
        section.paragraph(verdict)
        summary.append(verdict)
    for name, answers in of_people.items():
        _rsa(section, name, answers, models, answering[0].sample)
    return section, summary

"""What the models predict, in words."""

from collections.abc import Iterator, Sequence

from vplab_core.errors import counted, listed

from vplab_analysis.findings import Quantity
from vplab_analysis.models import Contrast, ModelVariant, Question
from vplab_analysis.report.words.phrases import (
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
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.results import INDEX_NAMES

_MOST_CONTRASTS = 4


def title(variant: ModelVariant, among: Sequence[ModelVariant] = ()) -> str:
    """Name a model: by its kind, unless there are several of that."""
    source = variant.sample.source
    if sum(other.sample.source == source for other in among) > 1:
        return variant.name
    return "the reweighting model" if source == "reweighting" else "the network observer"


def label(variant: ModelVariant) -> str:
    """Say what a reader must know before trusting its results."""
    network = network_label(variant.results[0].settings) if variant.sample.source == "network" else ""
    return joined("Model observers: not people", network, by="; ")


def question_title(question: Question) -> str:
    """Name a question."""
    what = INDEX_NAMES.get(question.quantity, "improvement")
    if question.quantity is Quantity.IMPROVEMENT and not question.trained:
        return f"{task_title(question.task)}, untrained: {what}"
    return f"{task_title(question.task)}: {what}"


def format_of(question: Question) -> Format:
    """Return how a question's figures are written."""
    return percent if question.quantity is Quantity.IMPROVEMENT else number


def limits(variant: ModelVariant) -> Iterator[str]:
    """Say what the model could not do."""
    for task, why in variant.unseen.items():
        count = sum(task in result.details["unseen"] for result in variant.results)
        yield f"It cannot see the task “{task}”, for {why}. That is left out, for {counted(count, 'observer')}."
    if tasks := variant.above_stated:
        yield f"On {listed(tasks)}, the stimulus’s own randomness keeps it above the stated first threshold."
    adaptive = variant.sample.measures.query("measure == 'threshold'")
    missing = adaptive[adaptive["threshold"].isna()]
    if len(missing):
        tasks = list(missing["task"].unique())
        yield prose("cautions.missing_thresholds", count=len(missing), total=len(adaptive), tasks=tasks)
    if stopped := len(variant.sample.those(variant.sample.included["exclusion_advised"])):
        yield f"The criterion was not reached by {counted(stopped, 'observer')}, who took no later test."


def predictions(variant: ModelVariant) -> Iterator[str]:
    """Yield a heading, a line for each question, and the limits."""
    yield f"{variant.name} [{label(variant)}], {counted(len(variant.results), 'observer')}, with 95% intervals:"
    several = len(variant.sample.grouping.names) > 1
    for question, groups in variant.answers.items():
        estimates = []
        for group, estimate in groups.items():
            text = with_interval(estimate, format_of(question))
            estimates.append(f"{text} in {group}" if several else text)
        yield f"  {question_title(question)} {series(estimates)}"
    yield from limits(variant)


def _contrast(contrast: Contrast, *, name_group: bool) -> str:
    show = format_of(contrast.question)
    where = f" in {contrast.group}" if name_group else ""
    values = f"{show(contrast.first.value)} against {show(contrast.second.value)}"
    return f"“{question_title(contrast.question)}”{where} ({values}, {p_value(contrast.p_holm)})"


def disagreement(both: str, contrasts: Sequence[Contrast], *, alpha: float, name_groups: bool) -> str:
    """Say where two models, which `both` names, predict different transfer."""
    if not contrasts:
        return f"{capital(both)} have no measure of transfer in common that has an interval."
    clear = [contrast for contrast in contrasts if contrast.p_holm <= alpha]
    if not clear:
        return prose("results.models_agree", both=both, compared=len(contrasts))
    examples = [_contrast(contrast, name_group=name_groups) for contrast in clear[:_MOST_CONTRASTS]]
    return prose("results.models_disagree", both=both, compared=len(contrasts), differing=len(clear), examples=examples)

"""What the models predict, in words."""

from collections.abc import Callable, Iterator, Sequence

from vplab_core.errors import counted, listed

from vplab_analysis.findings import Quantity
from vplab_analysis.models import Contrast, ModelVariant, Question
from vplab_analysis.report.words.phrases import network_label, number, p_value, percent, series, task_title
from vplab_analysis.report.words.results import INDEX_NAMES, with_interval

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
    return "; ".join(filter(None, ["Model observers: not people", network]))


def question_title(question: Question) -> str:
    """Name a question."""
    what = INDEX_NAMES.get(question.quantity, "improvement")
    untrained = question.quantity is Quantity.IMPROVEMENT and not question.trained
    return f"{task_title(question.task)}{', untrained' if untrained else ''}: {what}"


def format_of(question: Question) -> Callable[[float], str]:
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
    if len(missing := adaptive[adaptive["threshold"].isna()]):
        yield (
            f"{len(missing)} of {len(adaptive)} thresholds are missing, in {listed(missing['task'].unique())}, as when "
            "a track ends at its min or max. The estimates leave those observers out."
        )
    if stopped := len(variant.sample.those(variant.sample.included["exclusion_advised"])):
        yield f"The criterion was not reached by {counted(stopped, 'observer')}, who took no later test."


def predictions(variant: ModelVariant) -> Iterator[str]:
    """Yield a heading, a line for each question, and the limits."""
    yield f"{variant.name} [{label(variant)}], {counted(len(variant.results), 'observer')}, with 95% intervals:"
    several = len(variant.sample.grouping.names) > 1
    for question, groups in variant.answers.items():
        each = [with_interval(e, format_of(question)) + (f" in {g}" if several else "") for g, e in groups.items()]
        yield f"  {question_title(question)} {series(each)}"
    yield from limits(variant)


def disagreement(first: str, second: str, contrasts: Sequence[Contrast], alpha: float, *, groups: bool) -> str:
    """Say where two models predict different transfer."""
    both = f"{first[:1].upper()}{first[1:]} and {second}"
    if not contrasts:
        return f"{both} have no measure of transfer in common that has an interval."
    clear = [contrast for contrast in contrasts if contrast.p_holm <= alpha]
    if not clear:
        return (
            f"{both} do not differ reliably in transfer ({counted(len(contrasts), 'comparison')}). With this many "
            "observers, this design does not tell them apart."
        )
    parts = []
    for question, group, one, other, p in clear[:_MOST_CONTRASTS]:
        show, where = format_of(question), f" in {group}" if groups else ""
        parts.append(
            f"“{question_title(question)}”{where} ({show(one.value)} against {show(other.value)}, {p_value(p)})"
        )
    return (
        f"{both} disagree on {len(clear)} of {counted(len(contrasts), 'measure')} of transfer, by Welch’s test with "
        f"Holm’s correction: {'most clearly ' if clear[_MOST_CONTRASTS:] else ''}on {series(parts)}. "
        "`vplab power --model` says how many people would tell them apart."
    )

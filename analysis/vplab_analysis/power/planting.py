"""Planting in the simulated people the effects that a pilot showed, or that a model predicts."""

import math
import statistics
from collections.abc import Sequence

import pandas as pd
from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.planted import Planted

from vplab_analysis.findings import Finding
from vplab_analysis.headline import Headline, Learning
from vplab_analysis.measures.people import People
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.phrases import number, title, with_interval
from vplab_analysis.settings import AnalysisSettings
from vplab_analysis.summaries import Quantity

_FEWEST_PEOPLE = 3
_THE_REST = "All else is as in [observer] of study.toml."


def _learning_in_accuracy(pilot: Sample, learning: Learning | None, observer: Planted) -> dict[str, float]:
    """Estimate the baseline and the gain, as proportions correct.

    Their SDs are corrected for binomial noise and for the variation between days. The observed gain is scaled up, as it
    is only the share of the whole that `observer.rate` lets people reach in the pilot's sessions.
    """
    measures = pilot.measures[pilot.measures["n_scored"] > 0]
    first_session = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    counts = first_session.groupby("participant")[["n_correct", "n_scored"]].sum()
    first = counts["n_correct"] / counts["n_scored"]
    noise_variance = float((first * (1 - first) / counts["n_scored"]).mean()) + (observer.day_sd or 0) ** 2
    estimates = {
        "baseline": min(max(first.mean(), first_session["chance"].max()), 0.99),
        "baseline_sd": math.sqrt(max(first.var() - noise_variance, 0)),
    }
    if learning is None or learning.estimate.n < _FEWEST_PEOPLE:
        return estimates
    trained = pd.concat(map(pilot.changes_in, learning.findings)).query("trained")
    gains = (trained["after"] - trained["before"]).groupby(trained["participant"]).mean().dropna()
    sessions = measures[measures["stage"].map(pilot.stages)].groupby("participant")["session"].nunique()
    reached = (1 - (1 - observer.rate) ** (sessions.reindex(gains.index) - 1)).mean()
    if reached > 0:
        gain = statistics.fmean(summary.improvement.value * summary.before for summary in learning.summaries)
        estimates |= {"gain": gain / reached, "gain_sd": math.sqrt(max(gains.var() - 2 * noise_variance, 0)) / reached}
    return estimates


def _learning_in_thresholds(learning: Learning | None) -> dict[str, float]:
    count = learning.estimate.n if learning else 0
    if learning is None or count < _FEWEST_PEOPLE:
        raise UserError(f"The pilot has {count} with two thresholds on a trained task, and needs {_FEWEST_PEOPLE}.")
    return {"improvement": learning.estimate.value}


def _findings(sample: Sample, observer: Planted, *, name: str) -> list[Finding]:
    """Return the main findings in the measure that is planted."""
    if (count := len(sample.recruited)) < _FEWEST_PEOPLE:
        raise UserError(f"{name} has {count} with a finished session, and needs {_FEWEST_PEOPLE}. Add more.")
    measure = observer.measure
    if not (sample.measures["measure"] == measure).any():
        other = "baseline" if measure == "threshold" else "threshold"
        raise UserError(f"{name} was not measured by {measure}, which [observer] plants. Set observer.{other}.")
    return [finding for finding in sample.findings if finding.main and finding.measure == measure]


def _with_transfer(findings: Sequence[Finding], design: Design, observer: Planted) -> tuple[Planted, list[str]]:
    """Plant the transfer of each group and task that the design has too, and say what it is."""
    designed = {(example.group, task.name) for example in design.examples for task in example.course.tasks}
    transfer = {group: dict(shares) for group, shares in observer.transfer.items()}
    notes = []
    for task, summary in ((finding.task, summary) for finding in findings for summary in finding.groups):
        index = summary.means.get(Quantity(summary.index_kind)) if summary.index_kind else None
        if index and (summary.group, task) in designed and len(summary.people) >= _FEWEST_PEOPLE:
            share = summary.pooled_index._replace(value=index.value)
            share = share.through(lambda si: 1 - si) if summary.index_kind == "si" else share
            transfer.setdefault(summary.group, {})[task] = share.value
            notes.append(f"Transfer of {summary.group} to {task}: {with_interval(share, number)}.")
    return observer.changed("The estimates of transfer", transfer=transfer), notes


def _learning_of(sample: Sample, findings: Sequence[Finding], observer: Planted) -> dict[str, float]:
    """Estimate the settings of [observer] that describe a sample's learning."""
    learnings = Headline.of(findings, AnalysisSettings()).learnings
    learning = next((each for each in learnings if each.findings[0].trained), None)
    return (
        _learning_in_accuracy(sample, learning, observer)
        if observer.measure == "accuracy"
        else _learning_in_thresholds(learning)
    )


def _as_text(estimates: dict[str, float]) -> str:
    return ", ".join(f"{key} = {value:.3f}" for key, value in estimates.items())


def as_in_pilot(people: People, pilots_design: Design, design: Design, observer: Planted) -> tuple[Planted, list[str]]:
    """Plant the learning and the transfer of a pilot's largest sample of real people, and say what was taken."""
    samples = [sample for source in ("booth", "imported") for sample in Sample.all_of(people, source, pilots_design)]
    pilot = max(samples, key=lambda sample: len(sample.recruited))
    findings = _findings(pilot, observer, name="The pilot")
    estimates = _learning_of(pilot, findings, observer)
    observer, notes = _with_transfer(findings, design, observer.changed("The pilot's estimates", **estimates))
    which = f" ({title(pilot).lower()})" if sum(bool(sample.recruited) for sample in samples) > 1 else ""
    learning = f"From the pilot's {len(pilot.recruited)} people{which}: {_as_text(estimates)}."
    return observer, [learning, *notes, _THE_REST]


def as_predicted(model: Sample, design: Design, observer: Planted, *, with_learning: bool) -> tuple[Planted, list[str]]:
    """Plant a model's transfer, and say what it is. Its learning is a prediction only if its rate was fitted."""
    findings = _findings(model, observer, name="The model")
    observer, notes = _with_transfer(findings, design, observer)
    if with_learning:  # its observers are all alike, so they say nothing of how people differ
        with_spreads = _learning_of(model, findings, observer)
        estimates = {key: value for key, value in with_spreads.items() if not key.endswith("_sd")}
        learning = f"Its learning: {_as_text(estimates)}."
        return observer.changed("The model's estimates", **estimates), [learning, *notes, _THE_REST]
    if not notes:
        raise UserError(
            f"The model has no index of transfer from {_FEWEST_PEOPLE} observers or more, "
            "so it predicts nothing to plant. Add an untrained task or more --runs, or drop --model."
        )
    return observer, [*notes, f"Unless it is fitted, a model's own improvement is no prediction. {_THE_REST}"]

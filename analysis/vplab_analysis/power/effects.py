"""Planting the effects that a pilot's people showed, or that a model predicts."""

import math
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
from vplab_core.errors import UserError
from vplab_course.design import Design
from vplab_course.planted import Planted

from vplab_analysis.findings import mean_improvement, summarise
from vplab_analysis.measures.arranged import scores_of
from vplab_analysis.measures.people import People
from vplab_analysis.measures.sample import Sample

_FEWEST = 3
_THE_REST = "All else is as in [observer] of study.toml."


class _Tables(NamedTuple):
    """What some people showed."""

    measures: pd.DataFrame
    """Those that count, with a column `trains`."""
    changes: pd.DataFrame
    """One of each person, task and condition: that by the main stage."""


def _of_accuracy(measures: pd.DataFrame, trained: pd.DataFrame, observer: Planted) -> dict[str, float]:
    """Estimate the baseline and the gain, as proportions correct.

    Their spreads are corrected for binomial noise and for the days' own. The gain that was seen is only the share of
    the whole that `observer.rate` lets people reach in so many sessions.
    """
    opening = measures[measures["session"] == measures.groupby("participant")["session"].transform("min")]
    counts = opening.groupby("participant")[["n_correct", "n_scored"]].sum()
    first = counts["n_correct"] / counts["n_scored"]
    noise = float((first * (1 - first) / counts["n_scored"]).mean()) + (observer.day_sd or 0) ** 2
    found = {"baseline": min(max(first.mean(), 0.5), 0.99), "baseline_sd": math.sqrt(max(first.var() - noise, 0))}
    gains = (trained["after"] - trained["before"]).groupby(trained["participant"]).mean().dropna()
    sessions = measures[measures["trains"]].groupby("participant")["session"].nunique().reindex(gains.index)
    reached = (1 - (1 - observer.rate) ** (sessions - 1)).mean()
    if len(gains) >= _FEWEST and reached > 0:
        found |= {"gain": gains.mean() / reached, "gain_sd": math.sqrt(max(gains.var() - 2 * noise, 0)) / reached}
    return found


def _of_thresholds(trained: pd.DataFrame) -> dict[str, float]:
    improvement = mean_improvement(scores_of(trained, "threshold"), "threshold")
    if improvement.n < _FEWEST:
        raise UserError(f"The pilot has {improvement.n} with two thresholds on a trained task, and needs {_FEWEST}.")
    return {"improvement": improvement.value}


def _tables(people: People, observer: Planted, *, sources: Collection[str], name: str) -> _Tables:
    """Return some sources' measures and changes. Those who were excluded count, for a new study would meet them too."""
    table = people.participants
    kept = table.loc[table["source"].isin(sources) & (table["status"] != "withdrawn"), "participant"]
    training = {stage.name for each in people.each for stage in each.stages if stage.trains}
    measures = people.measures[people.measures["counted"].astype(bool) & people.measures["participant"].isin(kept)]
    if (count := measures["participant"].nunique()) < _FEWEST:
        raise UserError(f"{name} has {count} with a finished session, and needs {_FEWEST}. Add more.")
    measure = observer.measure
    if not (measures["measure"] == measure).any():
        other = "baseline" if measure == "threshold" else "threshold"
        raise UserError(f"{name} was not measured by {measure}, which [observer] plants. Set observer.{other}.")
    changes = people.changes[people.changes["participant"].isin(kept) & (people.changes["measure"] == measure)]
    return _Tables(measures.assign(trains=measures["stage"].isin(training)), changes[changes["main"].astype(bool)])


def _with_transfer(changes: pd.DataFrame, design: Design, observer: Planted) -> tuple[Planted, list[str]]:
    """Plant the transfer of each group and task that the design has too, and say what it is."""
    measure = observer.measure
    designed = {(example.group, task.name) for example in design.examples for task in example.course.tasks}
    transfer = {group: dict(shares) for group, shares in observer.transfer.items()}
    notes = []
    for key, rows in changes.dropna(subset="index_kind").groupby(["group", "task"]):
        group, task = map(str, key)
        summary = summarise(group, scores_of(rows, measure), measure)
        index = summary.pooled_index
        if (group, task) in designed and index.n >= _FEWEST:
            share = index.value if summary.index_kind == "transfer_index" else 1 - index.value
            transfer.setdefault(group, {})[task] = share
            doubt = ", which is very uncertain" if math.isnan(index.low) else ""
            notes.append(f"Transfer of {group} to {task}: {share:.2f}{doubt}.")
    return observer.changed("The estimates of transfer", transfer=transfer), notes


def as_in_pilot(pilot: People, design: Design, observer: Planted) -> tuple[Planted, list[str]]:
    """Plant the learning and the transfer of a pilot's real people, and say what was taken from them."""
    measures, changes = _tables(pilot, observer, sources=("booth", "imported"), name="The pilot")
    trained = changes[changes["trained"].astype(bool)]
    if observer.measure == "accuracy":
        found = _of_accuracy(measures[measures["n_scored"] > 0], trained, observer)
    else:
        found = _of_thresholds(trained)
    observer, notes = _with_transfer(changes, design, observer.changed("The pilot's estimates", **found))
    values = ", ".join(f"{key} = {value:.3f}" for key, value in found.items())
    return observer, [f"From the pilot's {measures['participant'].nunique()} people: {values}.", *notes, _THE_REST]


def as_predicted(model: Sample, design: Design, observer: Planted) -> tuple[Planted, list[str]]:
    """Plant a model's transfer, and say what it is. Its improvement rests on a learning rate, and is not taken."""
    changes = _tables(model.people, observer, sources=(model.source,), name="The model").changes
    observer, notes = _with_transfer(changes, design, observer)
    if not notes:
        raise UserError(
            f"The model has no index of transfer from {_FEWEST} observers or more, so it predicts nothing to plant. "
            "Add an untrained task or more --runs, or drop --model."
        )
    return observer, [*notes, f"A model's own improvement is no prediction. {_THE_REST}"]

"""Wiring for `vplab fit`."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_analysis import synthetic_likelihood
from vplab_analysis.measures.counts import scores_of
from vplab_analysis.measures.designed import DesignedScores, designed_scores
from vplab_analysis.measures.sample import Sample
from vplab_analysis.report import phrases, plots
from vplab_analysis.report.frames import records
from vplab_analysis.report.topics.fit import fit_figure
from vplab_core.errors import UserError, choose, counted
from vplab_core.provenance import derive_seed, versions
from vplab_core.storage.files import replacing
from vplab_core.storage.records import write_record
from vplab_core.storage.tables import jsonable, write_table
from vplab_course.stages import Course
from vplab_model.observers.candidates import PlayedCounts, play_points, spread_points, traits_at
from vplab_model.observers.reweighting import ObserverParameters
from vplab_model.observers.scaling import anchors_of

from vplab.modelling.observers import FIT
from vplab.reports import results
from vplab.workspace import Workspace

TRIALS = 9_000_000
"""About so many are played in all."""
_FEWEST, _MOST = 512, 2048  # observers in a group
_SCORES = [f"{who}{end}" for who in ("people", "model") for end in ("", "_low", "_high")]


class EmulatedGroup(NamedTuple):
    """One group's observers."""

    emulator: synthetic_likelihood.Emulator
    played: PlayedCounts


def _sample(space: Workspace) -> Sample:
    """Return the largest sample of real people or, if there are none, of simulated ones."""
    people = results.people(space)
    for sources in ("booth", "imported"), ("simulated",):
        samples = [sample for source in sources for sample in Sample.all_of(people, source, space.settings)]
        if samples := [sample for sample in samples if len(sample.measures)]:
            return max(samples, key=lambda sample: len(sample.recruited))
    raise UserError(f"{space.folder} has nobody with a finished session. Run or import some, or try `vplab cohort`.")


def emulated(space: Workspace, people: DesignedScores) -> dict[str, EmulatedGroup]:
    """Play observers of many values through each group's courses."""
    settings = space.settings
    trials = sum(own[0].course.most_trials for own in people.courses.values())
    count = min(max(TRIALS // trials, _FEWEST), _MOST)
    found = {}
    with space.output.progress("Fitting") as show:
        for done, (group, taken) in enumerate(people.courses.items()):
            seed = derive_seed(settings.models.seed, "fit", group)
            points = spread_points(count, seed)
            courses = [(course, anchors_of(settings, course, row, reference)) for course, row, reference in taken]
            tasks = [task for course, _ in courses for task in course.tasks]
            with space.importing([*tasks, *space.needs.tasks]):
                played = play_points(
                    settings.models.reweighting,
                    courses,
                    points,
                    seed=seed,
                    report=lambda share, done=done: show((done + share) / len(people.courses)),  # type: ignore[misc]
                )
            space.say_all(f"The task '{task}' is left out, for {why}." for task, why in played.unseen.items())
            if len(played.counts):
                scores = scores_of(played.counts, tasks, lapse=settings.analysis.lapse)
                found[group] = EmulatedGroup(
                    synthetic_likelihood.Emulator(points, synthetic_likelihood.by_cell(scores, "observer")), played
                )
    if not found:
        raise UserError("The reweighting model can take none of these people's tasks, so there is nothing to fit.")
    return found


def _is_held(cells: pd.DataFrame, held_out: Sequence[str], course: Course) -> "pd.Series[bool]":
    labels = [task.label for task in course.tasks if task.name in held_out]
    return cells["stage"].isin(held_out) | cells["task"].isin(labels)


def _predictions(
    found: synthetic_likelihood.Fit, groups: dict[str, EmulatedGroup], people: DesignedScores, held_out: Sequence[str]
) -> pd.DataFrame:
    """Return the people's scores and the model's in each session and task, with thresholds in the level's unit."""
    tables = []
    for group, own in groups.items():
        course = people.courses[group][0].course
        table = synthetic_likelihood.predictions(
            found, own.emulator, synthetic_likelihood.by_cell(people.scores[group], "participant")
        )
        measures = table["task"].map({task.label: task.measure for task in course.tasks})
        table = table.assign(group=group, measure=measures, held_out=_is_held(table, held_out, course))
        table.loc[measures == "threshold", _SCORES] = np.exp(table.loc[measures == "threshold", _SCORES])
        place = table["stage"].map({stage.name: place for place, stage in enumerate(course.stages)})
        tables.append(table.iloc[np.lexsort([table["day"], place])])
    return pd.concat(tables, ignore_index=True)[
        ["group", *synthetic_likelihood.CELL, "measure", "held_out", "n", *_SCORES]
    ]


def _values(found: synthetic_likelihood.Fit, groups: dict[str, EmulatedGroup]) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return a row for each value, and the gain of each kind of judgement."""
    scalings = [gains for own in groups.values() for gains in own.played.gains]
    judgements = dict.fromkeys(judgement for gains in scalings for judgement in gains)
    usual = {name: statistics.geometric_mean([own[name] for own in scalings if name in own]) for name in judgements}
    estimates = np.array(traits_at(np.vstack([found.middle, found.interval])))
    table = pd.DataFrame(estimates, columns=["estimate", "low", "high"])
    table.insert(0, "value", ObserverParameters._fields)
    table = table.assign(determined=[not doubt for doubt in found.doubts], note=found.doubts)
    return table, {judgement: gain * float(estimates[0, 0]) for judgement, gain in usual.items()}


def _agreement(predictions: pd.DataFrame) -> list[str]:
    lines = []
    for is_held, rows in predictions.dropna(subset=["people_low"]).groupby("held_out"):
        meets = (rows["model_high"] >= rows["people_low"]) & (rows["model_low"] <= rows["people_high"])
        which = "held-out" if is_held else "fitted"
        lines.append(f"The model's interval meets the people's in {meets.sum()} of {len(rows)} {which} scores.")
    return lines


def fit(space: Workspace, observer: str, held_out: Sequence[str]) -> pd.DataFrame:
    """Fit the reweighting model, save its values, predictions and figure, and return a row for each value."""
    if observer != "reweighting":
        raise UserError(
            f"'{observer}' cannot be fitted, for a fit plays thousands of observers. Use --observer reweighting."
        )
    sample = _sample(space)
    people = designed_scores(sample)
    courses = [own[0].course for own in people.courses.values()]
    names = [task.name for course in courses for task in course.tasks] + [stage.name for stage in space.settings.stages]
    held_out = [choose("task or stage", name, names) for name in held_out]
    kept = {
        group: scores[~_is_held(scores, held_out, people.courses[group][0].course)]
        for group, scores in people.scores.items()
    }
    if not any(map(len, kept.values())):
        raise UserError("--hold-out leaves no score to fit. Hold out less.")
    with threadpool_limits(1):
        groups = emulated(space, people)
        by_cell = {
            group: synthetic_likelihood.by_cell(kept[group], "participant") for group in groups if len(kept[group])
        }
        found = synthetic_likelihood.fit(
            {group: own.emulator for group, own in groups.items()}, by_cell, values=len(ObserverParameters._fields)
        )
    values, gains = _values(found, groups)
    predictions = _predictions(found, groups, people, held_out)
    estimates = dict(zip(values["value"], values["estimate"].tolist(), strict=True))
    settings = space.settings.models.reweighting.changed(
        "The fit", gains=gains, learning_rate=estimates["learning_rate"], shared_noise_sd=estimates["shared_noise_sd"]
    )
    label = phrases.LABELS.get(sample.source)
    title = f"The reweighting model, fitted to {counted(len(sample.recruited), 'person', 'people')}"
    title += f" [{label}]" if label else ""
    folder = space.folder / FIT.parent
    write_table(folder / "predictions.tsv", list(predictions.columns), records(predictions))
    with plots.styled(), replacing(folder / "fit.svg") as scratch:
        fit_figure(predictions, f"{title}, with {synthetic_likelihood.LEVEL:.0%} intervals").savefig(scratch)
    record = {"source": sample.source, "held_out": held_out, "values": values, "settings": settings.plain()}
    write_record(space.folder / FIT, jsonable(record | {"versions": versions()}))
    values.attrs = {
        "summary": [f"{title}.", *_agreement(predictions)],
        "predictions": predictions.to_dict("records"),
        "folder": folder,
    }
    return values

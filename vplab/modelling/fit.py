"""The command `vplab fit`, which fits the reweighting model to a study's people by synthetic likelihood."""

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
from vplab_model.observers.candidates import PlayedCounts, parameters_at, play_points, spread_points
from vplab_model.observers.reweighting import ObserverParameters
from vplab_model.observers.scaling import anchors_of

from vplab.modelling.observers import FIT
from vplab.reports import results
from vplab.workspace import Workspace

TRIALS = 9_000_000
"""The approximate number of trials that a fit plays, over all its observers."""
_FEWEST_OBSERVERS, _MOST_OBSERVERS = 512, 2048  # in each group
_SCORES = [f"{who}{end}" for who in ("people", "model") for end in ("", "_low", "_high")]


class _EmulatedGroup(NamedTuple):
    """The observers who were played for one group, and the emulator that predicts scores from their parameters."""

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


def _emulate_groups(space: Workspace, people: DesignedScores) -> dict[str, _EmulatedGroup]:
    """Play observers with many different parameter values through each group's courses, and fit an emulator to each."""
    settings = space.settings
    trials = sum(group_courses[0].course.most_trials for group_courses in people.courses.values())
    count = min(max(TRIALS // trials, _FEWEST_OBSERVERS), _MOST_OBSERVERS)
    groups = {}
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
                emulator = synthetic_likelihood.Emulator(points, synthetic_likelihood.by_cell(scores, "observer"))
                groups[group] = _EmulatedGroup(emulator, played)
    if not groups:
        raise UserError("The reweighting model can take none of these people's tasks, so there is nothing to fit.")
    return groups


def _is_held_out(cells: pd.DataFrame, held_out: Sequence[str], course: Course) -> "pd.Series[bool]":
    """Tell which rows belong to a task or a stage that is held out of the fit."""
    labels = [task.label for task in course.tasks if task.name in held_out]
    return cells["stage"].isin(held_out) | cells["task"].isin(labels)


def _predictions(
    fitted: synthetic_likelihood.Fit, groups: dict[str, _EmulatedGroup], people: DesignedScores, held_out: Sequence[str]
) -> pd.DataFrame:
    """Return the people's scores and the model's in each session and task, with thresholds in the level's unit."""
    tables = []
    for group, emulated in groups.items():
        course = people.courses[group][0].course
        table = synthetic_likelihood.predictions(
            fitted, emulated.emulator, synthetic_likelihood.by_cell(people.scores[group], "participant")
        )
        measures = table["task"].map({task.label: task.measure for task in course.tasks})
        table = table.assign(group=group, measure=measures, held_out=_is_held_out(table, held_out, course))
        table.loc[measures == "threshold", _SCORES] = np.exp(table.loc[measures == "threshold", _SCORES])
        stage_order = table["stage"].map({stage.name: index for index, stage in enumerate(course.stages)})
        tables.append(table.iloc[np.lexsort([table["day"], stage_order])])
    columns = ["group", *synthetic_likelihood.CELL, "measure", "held_out", "n", *_SCORES]
    return pd.concat(tables, ignore_index=True)[columns]


def _estimates(
    fitted: synthetic_likelihood.Fit, groups: dict[str, _EmulatedGroup]
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return each parameter's estimate and interval, and the fitted gain of each kind of judgement."""
    scalings = [gains for own in groups.values() for gains in own.played.gains]
    judgements = dict.fromkeys(judgement for gains in scalings for judgement in gains)
    usual = {name: statistics.geometric_mean([own[name] for own in scalings if name in own]) for name in judgements}
    estimates = np.array(parameters_at(np.vstack([fitted.middle, fitted.interval])))
    table = pd.DataFrame(estimates, columns=["estimate", "low", "high"])
    table.insert(0, "value", ObserverParameters._fields)
    table = table.assign(determined=[not doubt for doubt in fitted.doubts], note=fitted.doubts)
    return table, {judgement: gain * float(estimates[0, 0]) for judgement, gain in usual.items()}


def _agreement(predictions: pd.DataFrame) -> list[str]:
    """Say how many of the model's intervals overlap the people's, for fitted and for held-out scores."""
    lines = []
    for is_held, rows in predictions.dropna(subset=["people_low"]).groupby("held_out"):
        meets = (rows["model_high"] >= rows["people_low"]) & (rows["model_low"] <= rows["people_high"])
        which = "held-out" if is_held else "fitted"
        lines.append(f"The model's interval meets the people's in {meets.sum()} of {len(rows)} {which} scores.")
    return lines


def fit(space: Workspace, observer: str, held_out: Sequence[str]) -> pd.DataFrame:
    """Fit the reweighting model, save its parameters, predictions and figure, and return a row for each parameter."""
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
        group: scores[~_is_held_out(scores, held_out, people.courses[group][0].course)]
        for group, scores in people.scores.items()
    }
    if not any(map(len, kept.values())):
        raise UserError("--hold-out leaves no score to fit. Hold out less.")
    with threadpool_limits(1):
        groups = _emulate_groups(space, people)
        by_cell = {
            group: synthetic_likelihood.by_cell(kept[group], "participant") for group in groups if len(kept[group])
        }
        fitted = synthetic_likelihood.fit(
            {group: own.emulator for group, own in groups.items()}, by_cell, values=len(ObserverParameters._fields)
        )
    values, gains = _estimates(fitted, groups)
    predictions = _predictions(fitted, groups, people, held_out)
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

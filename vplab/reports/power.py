"""The command `vplab power`, which finds a sample size by simulating many studies."""

from pathlib import Path
from typing import get_args

import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_analysis.power.analysis import PowerAnalysis, PowerPlan
from vplab_analysis.power.planting import as_in_pilot, as_predicted
from vplab_analysis.power.sizing import size_for
from vplab_analysis.power.words import SampleSize, assumptions, paragraph
from vplab_analysis.predictions import GroupEstimates
from vplab_analysis.report import plots
from vplab_analysis.report.topics import models as words
from vplab_analysis.settings import PowerOptions
from vplab_core import limits
from vplab_core.errors import UserError, choose
from vplab_core.storage.files import replacing
from vplab_core.system import workers
from vplab_course.planted import PLANTED, Planted
from vplab_participants.journals.entries import ModelName
from vplab_participants.runs import read_runs, without_hash

from vplab.reports import results
from vplab.workspace import Workspace

_USUAL_SIZES = (5, 7, 10)
_USUAL_TARGET = 0.8
_LARGEST_GROUP = 200
_LEAST_STUDIES_FOR_HELPERS = 200  # for fewer, starting helper processes costs more than it saves
_MOST_HELPERS = 7
_CRITERION_CAUTION = (
    "People must reach an LI to be included, so the paper's test 'li > 0' passes even with no learning. "
    "'improvement' and 'second session > first' do not."
)


def _planted_from_model(space: Workspace, model: str, observer: Planted) -> tuple[Planted, dict[str, GroupEstimates]]:
    """Return simulated people whose learning transfers as a model predicts, and every other model's predictions."""
    settings = space.settings
    variants = results.model_variants(space, read_runs(space.folder / "models"))
    today = settings.identity()
    current = [
        variant for variant in variants if variant.design == today and variant.estimates and not variant.is_older
    ]
    choose("model", model, [*get_args(ModelName), "fitted", *(variant.name for variant in variants)])
    named = [each for each in current if model in (each.name, "fitted" if each.is_fitted else each.sample.source)]
    named = named or [each for each in current if model == each.sample.source]
    if not named:
        raise UserError(
            f"'{model}' has no results of today's model on today's design. Run `vplab simulate --observer`."
        )
    if len(named) > 1:
        raise UserError(f"'{model}' has several variants. Name one: {', '.join(variant.name for variant in named)}.")
    (variant,) = named
    observer, notes = as_predicted(variant.sample, settings, observer, with_learning=variant.is_fitted)
    space.say_all([f"From {without_hash(variant.name)} [{words.label(variant)}]:", *notes, *words.limits(variant)])
    return observer, {words.title(other, current): other.estimates for other in current if other is not variant}


def _planted(space: Workspace, pilot: Workspace | None, model: str | None) -> tuple[Planted, dict[str, GroupEstimates]]:
    """Return the effects to plant in the simulated people, and the predictions of any rival models."""
    observer: Planted = space.settings.observer
    if pilot and model:
        raise UserError("The effects come from --pilot or from --model. Drop one of the two.")
    if observer.day_sd is None:
        observer = observer.changed("The usual noise", day_sd=observer.usual_day_sd)
    if pilot:
        observer, notes = as_in_pilot(results.people(pilot), pilot.settings, space.settings, observer)
        space.say_all(notes)
    return _planted_from_model(space, model, observer) if model else (observer, {})


def _save_plot(space: Workspace, table: pd.DataFrame, origin: str) -> Path:
    path = space.folder / "report" / "power.svg"
    with plots.styled(), replacing(path) as scratch:
        plots.power_figure(table, space.settings.analysis.alpha, origin).savefig(scratch)
    return path


def power(space: Workspace, options: PowerOptions, *, pilot: Workspace | None) -> pd.DataFrame:
    """Return each test's power and the costs at each group size, and save the plot.

    The table's `attrs` have the sample size that is needed, and a paragraph that justifies it.
    """
    settings = space.settings
    observer, rivals = _planted(space, pilot, options.model)
    plan = PowerPlan(settings, observer, settings.pay, settings.analysis, seed=options.seed, rivals=rivals)
    sizes = list(_USUAL_SIZES if options.per_group is None else options.per_group)
    target = options.target or _USUAL_TARGET
    largest = max(sizes, default=0)
    if options.per_group is None or options.target:
        largest = max(largest, min(_LARGEST_GROUP, limits.PEOPLE // len(settings.groups)))
    n_helpers = min(workers.cores() - 1, _MOST_HELPERS) if options.studies >= _LEAST_STUDIES_FOR_HELPERS else 0
    with (
        workers.helpers(n_helpers) as helpers,
        threadpool_limits(1),
        space.output.progress("Simulating studies") as show,
    ):
        helpers.load(PowerAnalysis.__module__)
        analysis = PowerAnalysis(plan, studies=options.studies, helpers=helpers, show=show)
        size = size_for(analysis.primary_power, sizes, target=target, alpha=settings.analysis.alpha, most=largest)
        powers = analysis.primary_power(sizes)
    table = analysis.table([*sizes, size] if size and options.per_group is None else sizes)
    origin = ", as in a pilot" if pilot else f", as the model {options.model} predicts" if options.model else ""
    plot = _save_plot(space, table, origin.removeprefix(", ") or "not from the stimulus")
    assumed = assumptions(settings, observer, analysis.grouping)
    sample_size = SampleSize(
        primary=" or ".join(analysis.primary.values()) or "not defined",
        alpha=settings.analysis.alpha,
        target=target,
        dropout=options.dropout,
        studies=options.studies,
        seed=options.seed,
        groups=len(analysis.grouping.names),
        size=size or max(powers),
        power=powers[size or max(powers)],
        has_criterion=any(stage.criterion for stage in settings.stages),
    )
    space.say(f"Power from {options.studies:,} studies of simulated people. The plot is in {plot}.")
    space.say_all([f"They have the effects and the noise of [observer]{origin}:", *(f"  {each}" for each in assumed)])
    if not origin:
        space.say(PLANTED)
    for name in analysis.primary:
        space.say(f"The primary contrast is '{name}'. The headline's other tests are adjusted, as in the report.")
    if settings.analysis.tests == "paper" and sample_size.has_criterion:
        space.say(_CRITERION_CAUTION)
    if size is None:
        can_search = largest == max(sizes)
        further = f"Add --target {target:g} to search further" if can_search else "Plan more trials or sessions"
        shortfall = f"Groups of up to {largest} do not reach a power of {target:g}."
        space.say(f"{shortfall} {further}, or check the planted effect.")
    table = table.assign(currency=settings.pay.currency)
    table.attrs = {
        "assumptions": assumed,
        "target": target,
        "dropout": options.dropout,
        "per_group_completing": size,
        "per_group_needed": sample_size.needed,
        "paragraph": paragraph(sample_size, assumed, origin),
    }
    return table

"""Wiring for the power analysis."""

from collections.abc import Sequence
from typing import get_args

import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_analysis.models import Answers
from vplab_analysis.power.analysis import PowerAnalysis
from vplab_analysis.power.effects import as_in_pilot, as_predicted
from vplab_analysis.report import plots
from vplab_analysis.report.topics import models as words
from vplab_core.errors import UserError, choose
from vplab_core.storage.files import replacing
from vplab_course.planted import PLANTED, Planted
from vplab_participants.journals.entries import Model
from vplab_participants.runs import read_runs

from vplab.reports import results
from vplab.workspace import Workspace

_UNDER_A_CRITERION = (
    "People must reach an LI to be included, so the paper's test 'li > 0' passes even with no learning. "
    "'improvement' and 'second session > first' do not."
)


def _with_a_models_effects(space: Workspace, model: str, observer: Planted) -> tuple[Planted, dict[str, Answers]]:
    """Return people who transfer as a model predicts, and the predictions of every other."""
    settings = space.settings
    variants = results.model_variants(space, read_runs(space.folder / "models"))
    today = settings.identity()
    current = [variant for variant in variants if variant.design == today and variant.answers]
    choose("model", model, [*get_args(Model), *(variant.name for variant in variants)])
    named = [variant for variant in current if model in (variant.name, variant.sample.source)]
    if not named:
        raise UserError(f"'{model}' has no results on today's design. Run `vplab simulate STUDY --observer` first.")
    if len(named) > 1:
        raise UserError(f"'{model}' has several variants. Name one: {', '.join(variant.name for variant in named)}.")
    (variant,) = named
    observer, notes = as_predicted(variant.sample, settings, observer)
    space.say_all([f"From {variant.name} [{words.label(variant)}]:", *notes, *words.limits(variant)])
    return observer, {words.title(other, current): other.answers for other in current if other is not variant}


def power(
    space: Workspace, sizes: Sequence[int], *, studies: int, seed: int, pilot: Workspace | None, model: str | None
) -> pd.DataFrame:
    """Return each test's power at each size, with that size's costs, and save the plot."""
    settings, rivals = space.settings, dict[str, Answers]()
    observer: Planted = settings.observer
    if pilot and model:
        raise UserError("The effects come from --pilot or from --model. Drop one of the two.")
    if observer.day_sd is None:
        observer = observer.changed("The usual noise", day_sd=observer.usual_day_sd)
    if pilot:
        observer, notes = as_in_pilot(results.people(pilot), pilot.settings, settings, observer)
        space.say_all(notes)
    if model:
        observer, rivals = _with_a_models_effects(space, model, observer)
    with threadpool_limits(1):
        analysis = PowerAnalysis(settings, observer, settings.pay, settings.analysis, rivals)
        table, costs = analysis.run(sizes, studies, seed)
    plot = space.folder / "report" / "power.svg"
    origin = "not from the stimulus"
    if model:
        origin = f"with the transfer of the model {model}"
    elif pilot:
        origin = "as in a pilot"
    with plots.styled(), replacing(plot) as scratch:
        plots.power_figure(table, settings.analysis.alpha, origin).savefig(scratch)
    space.say(f"Power from {studies:,} studies of SIMULATED people. The plot: {plot}")
    unit = "in accuracy" if observer.measure == "accuracy" else "in a threshold's log10"
    space.say(f"They vary from day to day, with observer.day_sd = {observer.day_sd:g} {unit}.")
    if not (pilot or model):
        space.say(PLANTED)
    for name in table.loc[table["primary"], "test"].unique():
        space.say(f"The primary contrast is '{name}'. The headline's other tests are adjusted, as in the report.")
    if settings.analysis.tests == "paper" and any(stage.criterion for stage in settings.stages):
        space.say(_UNDER_A_CRITERION)
    return table.merge(costs, on="per_group").assign(currency=settings.pay.currency)

"""Wiring for the report and the power analysis."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from vplab_analysis.report.build import Contents, build_report
from vplab_analysis.report.figures import plots
from vplab_analysis.report.write import Report, write_report
from vplab_analysis.scores.people import People, gather_people
from vplab_analysis.scores.person import score_person
from vplab_analysis.scores.trials import trial_table, trials_of
from vplab_core import runs
from vplab_core.errors import UserError
from vplab_core.files import replacing
from vplab_core.workers import Helpers
from vplab_experiment.rig import LuminanceSettings
from vplab_experiment.screen.luminance import Palette
from vplab_participants import bids
from vplab_participants.register import SetAside
from vplab_stimuli.stimulus import Stimulus

from vplab.overview import runs_status
from vplab.published import published_means
from vplab.workspace import RUN_FOLDERS, Workspace

_MOST_CAUTIONS = 8
_ALONE = Helpers(None, 0)


def _people(space: Workspace, helpers: Helpers = _ALONE) -> People:
    settings = space.settings
    score = functools.partial(score_person, outlier_threshold=settings.outlier_threshold, lapse=settings.analysis.lapse)
    with threadpool_limits(1):  # on a busy machine, BLAS's threads make the many small fits eight times slower
        return gather_people(
            helpers.map(functools.partial(space.register.study, score), space.register.ids()), settings
        )


def trials(space: Workspace) -> pd.DataFrame:
    """Return everyone's trials, and say who is set aside."""
    read = functools.partial(trials_of, outlier_threshold=space.settings.outlier_threshold)
    found = [space.register.study(read, label) for label in space.register.ids()]
    space.say_all(each.sentence for each in found if isinstance(each, SetAside))
    return trial_table(each for each in found if not isinstance(each, SetAside))


def contents(space: Workspace, helpers: Helpers = _ALONE) -> Contents:
    """Read and score all that a study holds."""
    status, people = runs_status(space), _people(space, helpers)
    counts = status[status["state"] != "done"].groupby(["variant", "state"]).size()
    unfinished = [f"Not in these results: {count} runs of {name}, {state}." for (name, state), count in counts.items()]
    simulations, cnns = (runs.read_runs(space.folder / name) for name in RUN_FOLDERS)
    return Contents(
        name=space.settings.name,
        design=space.settings,
        people=people,
        simulations=list(simulations.results.values()),
        cnns=list(cnns.results.values()),
        unfinished=unfinished,
        set_aside=[
            *(each.sentence for each in people.set_aside),
            *simulations.set_aside.values(),
            *cnns.set_aside.values(),
        ],
    )


@functools.lru_cache(maxsize=32)
def _palette(luminance: str) -> Palette:
    return Palette(LuminanceSettings.model_validate_json(luminance))


def _shown_contrast(rig: dict[str, Any], stimulus: Stimulus) -> float:
    return _palette(json.dumps(rig["luminance"])).shown_contrast(stimulus)


def _built(space: Workspace, helpers: Helpers = _ALONE) -> Report:
    settings, held = space.settings, contents(space, helpers)
    helpers.load(write_report.__module__)
    with threadpool_limits(1):
        return build_report(
            held,
            settings.analysis,
            published=published_means,
            shown_contrast=_shown_contrast,
        )


def figures(space: Workspace) -> dict[str, Figure]:
    """Draw the report's figures."""
    return _built(space).figures()


def report(space: Workspace, helpers: Helpers, *, whole: bool) -> Path:
    """Write the report and say its summary. Derived tables that a crash or a lock left stale are written again.

    A file that is open in another program is only named, unless the report must be `whole`.
    """
    built = _built(space, helpers)  # read first, so that a refusal changes nothing
    for person in space.register.people():
        space.say_all(bids.derive_again(person))
    if space.register.ids():
        space.write_index()
    page, cautions = space.folder / "report" / "index.html", built.notes("caution")
    failures = write_report(page.parent, built, helpers)
    space.say_all([*built.summary, *(f"Caution. {caution}" for caution in cautions[:_MOST_CAUTIONS])])
    if cautions[_MOST_CAUTIONS:]:
        space.say(f"The report has {len(cautions)} cautions in all.")
    stale = "\n".join(["OUT OF DATE, though the rest of the report is written:", *failures])
    if failures and (whole or not page.exists()):
        raise UserError(stale)
    space.say_all([stale] if failures else [])
    space.say(f"Report: {page}")
    return page


def power(space: Workspace, sizes: Sequence[int], studies: int, seed: int, pilot: Workspace | None) -> pd.DataFrame:
    """Return each test's power at each size, with that size's costs, and save the plot."""
    from vplab_analysis.power import PowerAnalysis, observer_from_pilot

    settings = space.short_form("power", "To try a group size, run `vplab cohort --per-group N` and `vplab report`.")
    observer = settings.observer
    if pilot:
        observer, notes = observer_from_pilot(_people(pilot), observer)
        space.say_all(notes)
    analysis = PowerAnalysis(settings, observer, settings.pay, settings.analysis.alpha)
    with threadpool_limits(1):
        table, costs = analysis.run(sizes, studies, seed)
    with plots.styled(), replacing(space.folder / "report" / "power.svg") as scratch:
        plots.power_figure(table, settings.analysis.alpha).savefig(scratch)
    space.say(f"Power from {studies:,} studies of SIMULATED people. The plot: {space.folder / 'report' / 'power.svg'}")
    if settings.course.use_criterion:
        space.say(
            "People must reach an LI to be included, so 'li > 0' passes even with no learning. 'second session > "
            "first' does not."
        )
    return table.merge(costs, on="per_group").assign(currency=settings.pay.currency)

"""Reading and scoring all that a study holds, and making the report of it."""

import functools
import json
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from vplab_analysis.models import ModelVariant, read_observer, variants_of
from vplab_analysis.report.build import Contents, build_report
from vplab_analysis.report.write import Report, write_report
from vplab_analysis.scores.people import People, gather_people
from vplab_analysis.scores.person import score_person
from vplab_analysis.scores.trials import trial_table, trials_of
from vplab_core.errors import UserError
from vplab_core.storage import runs
from vplab_core.system.workers import Helpers
from vplab_course.forms.form import design_identity
from vplab_experiment.rig import LuminanceSettings
from vplab_experiment.screen.luminance import Palette
from vplab_participants import bids
from vplab_participants.register import SetAside
from vplab_stimuli.stimulus import Stimulus

from vplab.people.overview import runs_status
from vplab.reports.published import published_means
from vplab.reports.reporting import Summary
from vplab.workspace import RUN_FOLDERS, Workspace

_MOST_CAUTIONS = 8
_ALONE = Helpers(None, 0)


def people(space: Workspace, helpers: Helpers = _ALONE) -> People:
    """Read and score the participants."""
    settings = space.settings
    score = functools.partial(score_person, outlier_threshold=settings.outlier_threshold, lapse=settings.analysis.lapse)
    with threadpool_limits(1):  # on a busy machine, BLAS's threads make the many small fits eight times slower
        return gather_people(
            helpers.map(functools.partial(space.register.study, score), space.register.ids()), settings
        )


def model_variants(space: Workspace, observers: runs.Runs, helpers: Helpers = _ALONE) -> list[ModelVariant]:
    """Score the models that have taken a course."""
    with threadpool_limits(1):
        return variants_of(observers.results, space.settings, space.settings.analysis.lapse, helpers.map)


def trials(space: Workspace, *, models: bool) -> pd.DataFrame:
    """Return everyone's trials, and say who is set aside."""
    read = functools.partial(trials_of, outlier_threshold=space.settings.outlier_threshold)
    found = [space.register.study(read, label) for label in space.register.ids()]
    space.say_all(each.sentence for each in found if isinstance(each, SetAside))
    tables = [each for each in found if not isinstance(each, SetAside)]
    if models:
        for folder, result in runs.read_runs(space.folder / "models").results.items():
            observer = read_observer(folder, sessions=result.details["sessions"])
            if isinstance(observer, str):
                space.say(observer)
            else:
                tables.append(read(observer))
    return trial_table(tables)


def contents(space: Workspace, helpers: Helpers = _ALONE) -> Contents:
    """Read and score all that a study holds."""
    simulations, cnns, observers = (runs.read_runs(space.folder / name) for name in RUN_FOLDERS)
    scored = people(space, helpers)
    models = model_variants(space, observers, helpers)
    status = runs_status(space)
    left = status[status["state"] != "done"]
    counts = Counter(zip(left["variant"], left["state"], strict=True))
    unfinished = [f"Not in these results: {n} runs of {name}, {state}." for (name, state), n in sorted(counts.items())]
    return Contents(
        name=space.settings.name,
        design=space.settings,
        people=scored,
        simulations=list(simulations.results.values()),
        cnns=list(cnns.results.values()),
        models=models,
        design_identity=design_identity(space.settings, space.settings.observer) if models else "",
        unfinished=unfinished,
        set_aside=[
            *(each.sentence for each in scored.set_aside),
            *simulations.set_aside.values(),
            *cnns.set_aside.values(),
            *observers.set_aside.values(),
            *(why for model in models for why in model.set_aside),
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


def _summary(built: Report) -> list[str]:
    cautions = built.notes("caution")
    lines = [*built.summary, *(f"Caution. {caution}" for caution in cautions[:_MOST_CAUTIONS])]
    if len(cautions) > _MOST_CAUTIONS:
        lines.append(f"The report has {len(cautions)} cautions in all.")
    return lines


def report(space: Workspace, helpers: Helpers, *, whole: bool, summary: Summary | None) -> Path:
    """Write the report and say its summary, or another. Derived tables that a crash left stale are written again.

    A file that is open in another program is only named, unless the report must be `whole`.
    """
    built = _built(space, helpers)  # read first, so that a refusal changes nothing
    for person in space.register.people():
        space.say_all(bids.derive_again(person))
    if space.register.ids():
        space.write_index()
    page = space.folder / "report" / "index.html"
    failures = write_report(page.parent, built, helpers)
    space.say_all(summary(built.tables) if summary else _summary(built))
    if failures:
        stale = "\n".join(["OUT OF DATE, though the rest of the report is written:", *failures])
        if whole or not page.exists():
            raise UserError(stale)
        space.say(stale)
    space.say(f"Report: {page}")
    return page

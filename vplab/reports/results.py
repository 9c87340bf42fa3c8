"""Reading and scoring all that a study holds, and putting its report together."""

import functools
import json
from collections import Counter
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_analysis.measures.people import People, gather_people
from vplab_analysis.measures.person import score_person
from vplab_analysis.measures.trials import trial_table, trials_of
from vplab_analysis.predictions import ModelVariant, study_observer, variants_of
from vplab_analysis.report.build import Contents, build_report
from vplab_analysis.report.write import Report
from vplab_core.system.workers import Helpers
from vplab_experiment.rig import LuminanceSettings
from vplab_experiment.screen.luminance import Palette
from vplab_participants import absent, runs
from vplab_participants.register import SetAside
from vplab_stimuli.stimulus import Stimulus

from vplab.people.overview import runs_status
from vplab.workspace import RUN_FOLDERS, Workspace

_NO_HELPERS = Helpers(None, 0)


def people(space: Workspace, helpers: Helpers = _NO_HELPERS) -> People:
    """Read and score the participants."""
    settings = space.settings
    score = functools.partial(score_person, outlier_threshold=settings.outlier_threshold, lapse=settings.analysis.lapse)
    with threadpool_limits(1):  # on a busy machine, BLAS's threads make the many small fits eight times slower
        scored = helpers.map(functools.partial(space.register.study, score), space.register.ids())
        return gather_people(scored, settings)


def model_variants(space: Workspace, observers: runs.Runs, helpers: Helpers = _NO_HELPERS) -> list[ModelVariant]:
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
        finished = runs.read_runs(space.folder / "models")
        observers = [study_observer(read, run) for run in finished.results.items()]
        space.say_all([*finished.set_aside.values(), *(why for why in observers if isinstance(why, str))])
        tables += [each for each in observers if not isinstance(each, str)]
    return trial_table(tables)


def contents(space: Workspace, helpers: Helpers = _NO_HELPERS) -> Contents:
    """Read and score all that a study holds."""
    simulations, cnns, observers = (runs.read_runs(space.folder / name) for name in RUN_FOLDERS)
    scored = people(space, helpers)
    models = model_variants(space, observers, helpers)
    status = runs_status(space)
    not_done = status[status["state"] != "done"]
    counts = Counter(zip(not_done["variant"], not_done["state"], strict=True))
    unfinished = [f"Not in these results: {n} runs of {name}, {state}." for (name, state), n in sorted(counts.items())]
    return Contents(
        name=space.settings.name,
        design=space.settings,
        people=scored,
        absent=absent.read_all(space.register.root),
        simulations=list(simulations.results.values()),
        cnns=list(cnns.results.values()),
        models=models,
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
def _palette(luminance: str, background: float | None) -> Palette:
    return Palette(LuminanceSettings.model_validate_json(luminance), background)


def _shown_contrast(rig: dict[str, Any], background: float | None, stimulus: Stimulus) -> float:
    """Return the contrast that a stimulus really had on the screen of a stored rig."""
    return _palette(json.dumps(rig["luminance"]), background).shown_contrast(stimulus)


def built(space: Workspace, helpers: Helpers = _NO_HELPERS) -> Report:
    """Compute the report's tables and text, without writing any file."""
    study_contents = contents(space, helpers)
    helpers.load(Report.__module__)
    with threadpool_limits(1):
        return build_report(study_contents, space.settings.analysis, _shown_contrast)

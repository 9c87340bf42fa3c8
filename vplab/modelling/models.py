"""Wiring for the models that take the people's course."""

from collections.abc import Sequence

import pandas as pd
from vplab_analysis.models import ModelVariant
from vplab_core.system.own_code import importing_from
from vplab_model.learning.settings import NetworkSettings
from vplab_model.observers.course import Theory
from vplab_model.observers.plan import plan_observers
from vplab_model.observers.reweighting import ReweightingTheory
from vplab_model.observers.settings import ModelSettings
from vplab_model.sweep import Job

from vplab.modelling.launcher import Launcher
from vplab.workspace import Workspace

_NETWORK_KEYS = {"backbone", "frozen_layers", "input_range", "canvas_px", "pixels_per_degree"}
"""Those of [network] that the network observer has. The others belong to the paper's batch recipe."""


def plan(
    space: Workspace,
    observer: str,
    settings: ModelSettings,
    network: NetworkSettings,
    *,
    groups: Sequence[str] = (),
    engine: str | None = None,
    keep_weights: bool = False,
) -> list[Job]:
    """Return a job for each observer. A network's weights are fetched and checked first."""
    design = space.settings
    chosen = design.chosen(groups)
    with space.importing(space.needs.tasks), importing_from(space.folder, [network.backbone]):
        theory: Theory = ReweightingTheory(settings.reweighting)
        name, identity = [observer], settings.reweighting.plain()
        if observer == "network":
            from vplab_model.learning.plan import identity_of, name_parts
            from vplab_model.learning.weights import find_weights
            from vplab_model.observers.network import NetworkTheory

            weights = find_weights(network.backbone, network.weights, space.folder)
            theory = NetworkTheory(network, settings.network, weights, engine, keep_weights)
            name += name_parts(network, weights)
            identity = settings.network.plain() | network.model_dump(include=_NETWORK_KEYS)
            identity |= identity_of(network, weights)
        root = space.folder / "models"
        return plan_observers(
            root, design, design.observer, chosen, theory=theory, settings=settings, name=name, identity=identity
        )


def simulate(launcher: Launcher, jobs: Sequence[Job]) -> pd.DataFrame:
    """Let the observers take their courses, say what they predict, and return their rows of `changes`."""
    from vplab_analysis.report.words.models import predictions

    space, done = launcher.space, launcher.launch(jobs)
    if not done:
        return pd.DataFrame()
    variant = ModelVariant.read(done, space.settings, space.settings.analysis.lapse)
    space.say_all([*variant.set_aside, *predictions(variant)])
    return variant.sample.people.changes

"""Wiring for `vplab simulate`: the first paper's networks in batches, or a model that takes the people's course."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from vplab_core.errors import UserError, require_extra
from vplab_core.settings import Settings, Texts
from vplab_core.system.own_code import importing_from
from vplab_model.networks.settings import NetworkSettings
from vplab_model.sweep import NUMPY, Job
from vplab_participants import runs
from vplab_participants.journals.entries import Model

from vplab.modelling.launcher import Launcher, Resources
from vplab.options import absolute
from vplab.workspace import Workspace

if TYPE_CHECKING:
    from vplab_model.trained import TrainedNetwork

_OF_THE_OBSERVER = {"backbone", "frozen_layers", "input_range", "canvas_px", "pixels_per_degree"}
"""The keys of [network] that the network observer has. The others belong to the paper's batches."""


class Simulation(Settings):
    """What is simulated."""

    observer: Model | None = None
    """Let this model take the people's course, in place of the paper's batches."""
    groups: Texts = ()
    """Only this group."""
    engine: Literal["fast", "plain"] | None = None
    """Unset, fast on a CPU."""
    keep_weights: bool = False
    """Store each trained network."""


def _network_settings(space: Workspace, wanted: Simulation, options: Mapping[str, Any]) -> NetworkSettings:
    given = {key: value for key, value in options.items() if key in NetworkSettings.model_fields and value is not None}
    if wanted.observer and given.keys() & {"steps", "checkpoints"}:
        raise UserError("An observer follows the study's stages. Drop --steps and --checkpoints, or --observer.")
    if wanted.observer != "reweighting":
        require_extra("model")
    elif given.keys() & {"weights", "backbone"} or wanted.engine or wanted.keep_weights:
        raise UserError("--weights, --backbone, --engine and --keep-weights are for networks. Drop them.")
    if given.get("weights", "random") not in ("random", "imagenet"):
        given["weights"] = absolute(given["weights"])
    return space.settings.network.changed("The options", **given)


def _plan_observers(
    space: Workspace, wanted: Simulation, network: NetworkSettings, options: Mapping[str, Any]
) -> list[Job]:
    from vplab_model.observers.course import Theory
    from vplab_model.observers.plan import plan_observers
    from vplab_model.observers.reweighting import ReweightingTheory

    design = space.settings
    settings = design.models.changed("The options", runs=options.get("runs"), seed=options.get("seed"))
    theory: Theory = ReweightingTheory(settings.reweighting)
    name, identity = [str(wanted.observer)], settings.reweighting.plain()
    if wanted.observer == "network":
        from vplab_model.networks.weights import find_weights
        from vplab_model.observers.network import NetworkTheory
        from vplab_model.replications.manenti.plan import identity_of, name_parts

        weights = find_weights(network.backbone, network.weights, space.folder)
        theory = NetworkTheory(network, settings.network, weights, wanted.engine, wanted.keep_weights)
        name += name_parts(network, weights)
        identity = (
            settings.network.plain() | network.model_dump(include=_OF_THE_OBSERVER) | identity_of(network, weights)
        )
    root, groups = space.folder / "models", design.chosen(wanted.groups)
    with space.importing(space.needs.tasks):
        return plan_observers(root, design, groups, theory=theory, settings=settings, name=name, identity=identity)


def plan(space: Workspace, options: Mapping[str, Any]) -> list[Job]:
    """Return every job that the options stand for. A network's weights are fetched and checked first."""
    wanted = Simulation.among(options)
    network = _network_settings(space, wanted, options)
    with importing_from(space.folder, [variant.backbone for variant in network.variants()]):
        if wanted.observer:
            return _plan_observers(space, wanted, network, options)
        from vplab_model.replications.manenti.plan import plan_runs

        root, groups = space.folder / "simulations", space.settings.chosen(wanted.groups)
        return plan_runs(
            root, space.settings, network, groups, engine=wanted.engine, keep_weights=wanted.keep_weights, say=space.say
        )


def simulate(space: Workspace, options: Mapping[str, Any]) -> pd.DataFrame:
    """Do the jobs that are missing. Return a row for each run and checkpoint, or say what the observers predict."""
    observer, resources = Simulation.among(options).observer, Resources.among(options)
    if observer == "reweighting":
        if resources.device not in ("auto", "cpu"):
            raise UserError("The reweighting model runs on the CPU. Drop --device.")
        resources = resources.model_copy(update={"device": NUMPY})
    done = Launcher(space, resources).launch(plan(space, options))
    if not (observer and done):
        return runs.gather(done.values(), "networks")
    from vplab_analysis.models import ModelVariant
    from vplab_analysis.report.topics.models import predictions

    variant = ModelVariant.read(done, space.settings, space.settings.analysis.lapse)
    space.say_all([*variant.set_aside, *predictions(variant), f"Its runs are stored as {variant.name}."])
    return variant.sample.people.changes


def network(space: Workspace, group: str, run: int, options: Mapping[str, Any]) -> "TrainedNetwork":
    """Return one run's network: as it was kept, or else trained again from its seed."""
    if options.get("observer") == "reweighting":
        raise UserError("The reweighting model has no network. Use observer='network', or leave it out.")
    job = next(job for job in plan(space, {**options, "groups": group, "runs": run}) if job.labels["run"] == run)
    from vplab_model.trained import trained_network

    return trained_network(job, space.settings.compute, space.say)

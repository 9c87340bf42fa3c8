"""Wiring for `vplab simulate`: the first paper's networks in batches, or a model that takes the people's course."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from vplab_core.errors import UserError
from vplab_core.settings import Settings, Texts
from vplab_core.system.own_code import importing_from
from vplab_model.sweep import Job
from vplab_participants import runs

from vplab.workspace import Workspace

if TYPE_CHECKING:
    from vplab_model.trained import TrainedNetwork


class Simulation(Settings):
    """What is simulated."""

    observer: str | None = None
    """Let a model take the people's course, in place of the paper's batches: reweighting, network, or your own
    vplab.Observer as module:Class."""
    groups: Texts = ()
    """Only this group."""
    engine: Literal["fast", "plain"] | None = None
    """Unset, fast on a CPU."""
    keep_weights: bool = False
    """Store each trained network."""


def plan(space: Workspace, options: Mapping[str, Any]) -> list[Job]:
    """Return every job that the options stand for. A network's weights are fetched and checked first."""
    from vplab_model.observers.jobs import plan_observers

    from vplab.modelling.observers import named_model, network_settings

    wanted, design = Simulation.among(options), space.settings
    groups = design.chosen(wanted.groups)
    if wanted.observer:
        if options.get("steps") or options.get("checkpoints"):
            raise UserError("An observer follows the study's stages. Drop --steps and --checkpoints, or --observer.")
        named = named_model(space, wanted.observer, options)
        settings = design.models.changed("The options", runs=options.get("runs"), seed=options.get("seed"))
        with space.importing(space.needs.tasks):
            return plan_observers(space.folder / "models", design, groups, named=named, settings=settings)
    if options.get("fitted"):
        raise UserError("--fitted has the reweighting model's values. Add --observer reweighting.")
    network = network_settings(space, options)
    from vplab_model.replications.manenti.jobs import plan_runs

    with importing_from(space.folder, [variant.backbone for variant in network.variants()]):
        root = space.folder / "simulations"
        return plan_runs(
            root, design, network, groups, engine=wanted.engine, keep_weights=wanted.keep_weights, output=space.output
        )


def simulate(space: Workspace, options: Mapping[str, Any]) -> pd.DataFrame:
    """Do the jobs that are missing. Return a row for each run and checkpoint, or say what the observers predict."""
    from vplab.modelling.observers import launcher_for

    observer = Simulation.among(options).observer
    done = launcher_for(space, observer, options).launch(plan(space, options))
    if not (observer and done):
        return runs.gather(done.values(), "networks")
    from vplab_analysis.predictions import ModelVariant
    from vplab_analysis.report.topics.models import predictions

    variant = ModelVariant.read(done, space.settings, space.settings.analysis.lapse)
    space.say_all([*variant.set_aside, *predictions(variant)])
    space.output.detail(f"Its runs are stored as {variant.name}.")
    return variant.sample.people.changes


def network(space: Workspace, group: str, run: int, options: Mapping[str, Any]) -> "TrainedNetwork":
    """Return one run's network: as it was kept, or else trained again from its seed."""
    if options.get("observer") not in (None, "network"):
        raise UserError(
            f"The observer '{options['observer']}' has no network. Use observer='network', or leave it out."
        )
    job = next(job for job in plan(space, {**options, "groups": group, "runs": run}) if job.labels["run"] == run)
    from vplab_model.trained import trained_network

    return trained_network(job, space.settings.compute, space.say)

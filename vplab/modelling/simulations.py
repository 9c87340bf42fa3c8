"""The command `vplab simulate`, which trains the networks of Manenti et al. (2023) or runs a model observer."""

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
    """The options that say what is simulated."""

    observer: str | None = None
    """A model that takes the same course as people, trial by trial: reweighting, network, or your own vplab.Observer as
    module:Class. Without it, the paper's networks are trained in batches."""
    groups: Texts = ()
    """Simulate only this group. By default all groups are simulated."""
    engine: Literal["fast", "plain"] | None = None
    """How the network is computed. Both engines agree up to rounding. By default a CPU uses fast, and a GPU plain."""
    keep_weights: bool = False
    """Store the weights of each trained network in its run's folder."""


def plan(space: Workspace, options: Mapping[str, Any]) -> list[Job]:
    """Return every job that the options stand for. A network's weights are fetched and checked first."""
    from vplab_model.observers.jobs import plan_observers

    from vplab.modelling.observers import named_model, network_settings

    simulation, design = Simulation.among(options), space.settings
    groups = design.chosen(simulation.groups)
    if simulation.observer:
        if options.get("steps") or options.get("checkpoints"):
            raise UserError("An observer follows the study's stages. Drop --steps and --checkpoints, or --observer.")
        named = named_model(space, simulation.observer, options)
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
            root,
            design,
            network,
            groups,
            engine=simulation.engine,
            keep_weights=simulation.keep_weights,
            output=space.output,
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

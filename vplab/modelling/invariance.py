"""Wiring for the CNN invariance study. Importing this needs the `model` extra."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from vplab_core.system import workers
from vplab_core.system.output import Output
from vplab_model.networks.devices import find_devices
from vplab_model.replications.biscione import jobs as invariance_plan
from vplab_model.replications.biscione.objects import prepare_objects, rendering_left
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.sweep import slurm
from vplab_participants import runs

from vplab.modelling.launcher import Launcher, Resources
from vplab.options import absolute
from vplab.workspace import Workspace


def overridden(settings: InvarianceSettings, options: Mapping[str, Any]) -> InvarianceSettings:
    """Return the settings with those of a command's options that are theirs."""
    given = {key: value for key, value in options.items() if key in InvarianceSettings.model_fields}
    given |= {key: absolute(given[key]) for key in ("objects", "photos") if given.get(key)}
    for key in ("networks", "transformations"):
        given[key] = [given[key]] if isinstance(given.get(key), str) else given.get(key) or None
    return settings.changed("The options", **given)


def run(launcher: Launcher, settings: InvarianceSettings, *, estimate_only: bool) -> pd.DataFrame:
    """Run the CNN invariance study."""
    space, parts = launcher.space, settings.parts()
    for part in parts:
        invariance_plan.check_networks(part)
    if estimate_only or (settings.preset == "paper" and not launcher.on.slurm):
        device = find_devices("auto" if launcher.on.slurm else launcher.on.device)[0]
        space.say("Timing each network on this machine, for an estimate.")
        for part in parts:
            compute, at_once = space.settings.compute, launcher.at_once
            space.say(invariance_plan.estimate(space.folder, part, device=device, workers=at_once, compute=compute))
    if estimate_only:
        return pd.DataFrame()
    if launcher.on.slurm and slurm.is_waiting(launcher.logs):
        space.say("Slurm is still rendering objects. Their runs are submitted when that ends. See `squeue`.")
        return pd.DataFrame()
    if launcher.on.slurm and (rendering := [work for part in parts for work in rendering_left(space.folder, part)]):
        sequel = functools.partial(_submit_rendered, space.folder, settings, launcher.on.device)
        slurm.submit_in_order(rendering, sequel, space.settings.compute, launcher.logs)
        space.say(f"Submitted the rendering, and a job that then submits the runs. The logs are in {launcher.logs}.")
        return pd.DataFrame()
    return _launch(launcher, settings)


def _submit_rendered(folder: Path, settings: InvarianceSettings, device: str) -> None:
    _launch(Launcher(Workspace.open(folder, Output()), Resources(device=device, slurm=True)), settings)


def _launch(launcher: Launcher, settings: InvarianceSettings) -> pd.DataFrame:
    space = launcher.space
    renderers = 1 if launcher.on.slurm else launcher.on.jobs or min(workers.cores(), 16)
    jobs = []
    for part in settings.parts():
        objects = prepare_objects(space.folder, part, workers=renderers, output=space.output)
        jobs += invariance_plan.plan_runs(space.folder / "invariance", part, objects)
    return runs.gather(launcher.launch(jobs).values(), "choice")

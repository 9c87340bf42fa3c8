"""The command `vplab invariance`, which runs the CNN study. Importing this module needs the `model` extra."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from vplab_core.system import workers
from vplab_core.system.output import Output
from vplab_model.networks.devices import find_devices
from vplab_model.replications.biscione.jobs import check_networks, estimate, plan_runs
from vplab_model.replications.biscione.objects import prepare_objects, rendering_left
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.sweep import slurm
from vplab_participants import runs

from vplab.modelling.launcher import Launcher, Resources
from vplab.options import absolute
from vplab.workspace import Workspace


def overridden(settings: InvarianceSettings, options: Mapping[str, Any]) -> InvarianceSettings:
    """Return the settings, overridden by those of a command's options that have a setting's name."""
    given = {key: value for key, value in options.items() if key in InvarianceSettings.model_fields}
    given |= {key: absolute(given[key]) for key in ("objects", "photos") if given.get(key)}
    for key in ("networks", "transformations"):
        given[key] = [given[key]] if isinstance(given.get(key), str) else given.get(key) or None
    return settings.changed("The options", **given)


def run(launcher: Launcher, settings: InvarianceSettings, *, estimate_only: bool) -> pd.DataFrame:
    """Run or submit the CNN invariance study, or only estimate its cost. Return the finished runs' accuracies."""
    space, parts, on_slurm = launcher.space, settings.parts(), launcher.resources.slurm
    for part in parts:
        check_networks(part)
    if estimate_only or (settings.preset == "paper" and not on_slurm):
        device = find_devices("auto" if on_slurm else launcher.resources.device)[0]
        space.say("Timing each network on this machine, for an estimate.")
        for part in parts:
            compute, at_once = space.settings.compute, launcher.at_once
            space.say(estimate(space.folder, part, device=device, workers=at_once, compute=compute))
    if estimate_only:
        return pd.DataFrame()
    if on_slurm and slurm.is_waiting(launcher.logs):
        space.say("Slurm is still rendering objects. Their runs are submitted when that ends. See `squeue`.")
        return pd.DataFrame()
    if on_slurm and (rendering := [work for part in parts for work in rendering_left(space.folder, part)]):
        follow_up = functools.partial(_submit_rendered, space.folder, settings, launcher.resources.device)
        slurm.submit_in_order(rendering, follow_up, space.settings.compute, launcher.logs)
        space.say(f"Submitted the rendering, and a job that then submits the runs. The logs are in {launcher.logs}.")
        return pd.DataFrame()
    return _launch(launcher, settings)


def _submit_rendered(folder: Path, settings: InvarianceSettings, device: str) -> None:
    """Submit the runs from within a Slurm job, which starts once the objects are rendered."""
    _launch(Launcher(Workspace.open(folder, Output()), Resources(device=device, slurm=True)), settings)


def _launch(launcher: Launcher, settings: InvarianceSettings) -> pd.DataFrame:
    """Render any objects that are missing, and do or submit the runs."""
    space = launcher.space
    renderers = 1 if launcher.resources.slurm else launcher.resources.jobs or min(workers.cores(), 16)
    jobs = []
    for part in settings.parts():
        objects = prepare_objects(space.folder, part, workers=renderers, output=space.output)
        jobs += plan_runs(space.folder / "invariance", part, objects)
    return runs.gather(launcher.launch(jobs).values(), "choice")

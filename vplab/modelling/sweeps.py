"""Wiring for the two network studies. Importing this needs the `model` extra."""

import functools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console
from vplab_core.storage import runs
from vplab_core.system import workers
from vplab_core.system.own_code import importing_from
from vplab_model import slurm, sweep
from vplab_model.devices import find_devices
from vplab_model.invariance import plan as invariance_plan
from vplab_model.invariance.objects import prepare_objects, rendering_left
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.learning import plan as learning_plan
from vplab_model.learning.settings import NetworkSettings

from vplab.modelling.launcher import Launcher
from vplab.workspace import Workspace


def plan_batches(
    space: Workspace,
    network: NetworkSettings,
    *,
    groups: Sequence[str] = (),
    engine: str | None = None,
    keep_weights: bool = False,
) -> list[sweep.Job]:
    """Return the jobs of the first paper's batch recipe."""
    design = space.short_form("simulate", "Add --observer reweighting or --observer network, which take any design.")
    chosen = design.chosen(groups)
    root = space.folder / "simulations"
    with importing_from(space.folder, [variant.backbone for variant in network.variants()]):
        return learning_plan.plan_runs(
            root, design, network, chosen, engine=engine, keep_weights=keep_weights, say=space.say
        )


def simulate(launcher: Launcher, jobs: Sequence[sweep.Job]) -> pd.DataFrame:
    """Run the two-stream study, and return a row for each run and checkpoint."""
    return runs.gather(launcher.launch(jobs).values(), "networks")


def invariance(launcher: Launcher, settings: InvarianceSettings, *, estimate_only: bool) -> pd.DataFrame:
    """Run the CNN invariance study."""
    space, parts = launcher.space, settings.parts()
    for part in parts:
        invariance_plan.check_networks(part)
    if settings.objects is None:
        space.say("Using the built-in PROCEDURAL objects. Give real meshes with --objects DIR.")
    if estimate_only or (settings.preset == "paper" and not launcher.slurm):
        device = find_devices("auto" if launcher.slurm else launcher.device)[0]
        space.say("Timing each network on this machine, for an estimate.")
        for part in parts:
            compute, at_once = space.settings.compute, launcher.at_once
            space.say(invariance_plan.estimate(space.folder, part, device=device, workers=at_once, compute=compute))
    if estimate_only:
        return pd.DataFrame()
    if launcher.slurm and slurm.is_waiting(launcher.logs):
        space.say("Slurm is still rendering objects. Their runs are submitted when that ends. See `squeue`.")
        return pd.DataFrame()
    if launcher.slurm and (rendering := [work for part in parts for work in rendering_left(space.folder, part)]):
        sequel = functools.partial(_submit_rendered, space.folder, settings, launcher.device)
        slurm.submit_in_order(rendering, sequel, space.settings.compute, launcher.logs)
        space.say(f"Submitted the rendering, and a job that then submits the runs. The logs are in {launcher.logs}.")
        return pd.DataFrame()
    return _launch_invariance(launcher, settings)


def _submit_rendered(folder: Path, settings: InvarianceSettings, device: str) -> None:
    _launch_invariance(Launcher(Workspace.open(folder, Console()), device, jobs=None, slurm=True), settings)


def _launch_invariance(launcher: Launcher, settings: InvarianceSettings) -> pd.DataFrame:
    space = launcher.space
    renderers = 1 if launcher.slurm else launcher.jobs or min(workers.cores(), 16)
    jobs = []
    for part in settings.parts():
        objects = prepare_objects(space.folder, part, workers=renderers, console=space.console, say=space.say)
        jobs += invariance_plan.plan_runs(space.folder / "invariance", part, objects)
    return runs.gather(launcher.launch(jobs).values(), "choice")

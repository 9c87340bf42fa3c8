"""Wiring for the two network studies. Importing this needs the `model` extra."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console
from vplab_core import runs, workers
from vplab_core.errors import RunsFailed, UserError
from vplab_model import slurm, sweep
from vplab_model.devices import check_device_name, find_devices, idle_card
from vplab_model.invariance import plan as invariance_plan
from vplab_model.invariance.objects import prepare_objects, rendering_left
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.learning import plan as learning_plan
from vplab_model.learning.settings import NetworkSettings
from vplab_model.status import busy_note, held_outside_slurm, run_status

from vplab.workspace import Workspace


@dataclass(frozen=True)
class Launcher:
    """Where a sweep runs."""

    space: Workspace
    device: str
    jobs: int | None
    slurm: bool

    def __post_init__(self) -> None:
        check_device_name(self.device)
        if self.slurm and self.jobs is not None:
            raise UserError("--jobs is for one machine. With --slurm, set compute.slurm.array_limit in study.toml.")
        _ = self.at_once  # refuses a missing device before any work is done
        if self.device == "auto" and not self.slurm and (trouble := idle_card()):
            self.space.say(f"USING THE CPU. {trouble}")

    @property
    def at_once(self) -> int:
        """How many runs go at the same time."""
        compute = self.space.settings.compute
        return compute.slurm.array_limit if self.slurm else sweep.count_workers(self.device, self.jobs, compute)

    @property
    def logs(self) -> Path:
        """The folder of Slurm's logs."""
        return self.space.folder / "logs"

    def launch(self, jobs: Sequence[sweep.Job], table: str) -> pd.DataFrame:
        """Do or submit the jobs that are missing, and return one table of those that are done."""
        space, compute = self.space, self.space.settings.compute
        todo = sweep.missing(jobs)
        space.say(f"{len(jobs) - len(todo)} of {len(jobs)} runs are done already.")
        if todo and self.slurm:
            count = slurm.submit(todo, self.device, compute, self.logs)
            space.say(f"Submitted {count} runs. Follow them with `vplab status`; the logs are in {self.logs}.")
        elif todo:
            sweep.run_here(todo, self.device, self.at_once, compute, space.console)
        status = run_status(job.folder for job in jobs)
        unfinished = status[status["state"].isin(["running", "queued", "interrupted"])]
        if not self.slurm and len(unfinished):
            space.say(f"{len(unfinished)} runs are left to another program.")
        space.say_all(busy_note(folder) for folder in unfinished["folder"] if held_outside_slurm(folder))
        if not self.slurm and len(failed := status[status["state"] == "failed"]):
            lines = [
                f"{len(failed)} of {len(jobs)} runs failed. The others are stored, and the same command tries these "
                "again."
            ]
            raise RunsFailed("\n".join(lines + [f"{row.folder}: {row.error}" for row in failed.itertuples()]))
        return runs.gather(map(runs.read_result, status.loc[status["state"] == "done", "folder"]), table)


def simulate(launcher: Launcher, network: NetworkSettings, groups: Sequence[str], engine: str | None) -> pd.DataFrame:
    """Run the two-stream study."""
    space = launcher.space
    design = space.short_form("simulate", "Start a study for the networks with `vplab init`.")
    chosen = [design.group(name) for name in dict.fromkeys(groups)] or design.main_groups
    root = space.folder / "simulations"
    jobs = learning_plan.plan_runs(root, design, network, chosen, engine=engine, say=space.say)
    return launcher.launch(jobs, "networks")


def invariance(launcher: Launcher, settings: InvarianceSettings, *, estimate_only: bool) -> pd.DataFrame:
    """Run the CNN invariance study."""
    space, settings = launcher.space, settings.resolved()
    invariance_plan.check_networks(settings)
    if settings.objects is None:
        space.say("Using the built-in PROCEDURAL objects. Give real meshes with --objects DIR.")
    if estimate_only or (settings.preset == "paper" and not launcher.slurm):
        device = find_devices("auto" if launcher.slurm else launcher.device)[0]
        space.say("Timing each network on this machine, for an estimate.")
        space.say(invariance_plan.estimate(space.folder, settings, device, launcher.at_once, space.settings.compute))
    if estimate_only:
        return pd.DataFrame()
    if launcher.slurm and slurm.is_waiting(launcher.logs):
        space.say("Slurm is still rendering objects. Their runs are submitted when that ends. See `squeue`.")
        return pd.DataFrame()
    if launcher.slurm and (rendering := rendering_left(space.folder, settings)):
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
    objects = prepare_objects(space.folder, settings, renderers, space.console, space.say)
    return launcher.launch(invariance_plan.plan_runs(space.folder / "invariance", settings, objects), "choice")

"""Launching a sweep, on this machine or under Slurm. torch is imported only if the jobs need it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vplab_core.errors import RunsFailed, UserError, counted, require_extra
from vplab_core.settings import Settings
from vplab_model import sweep
from vplab_model.sweep.adoption import adopt
from vplab_model.sweep.status import busy_note, held_outside_slurm, run_status
from vplab_participants import runs

from vplab.workspace import Workspace


class Resources(Settings):
    """The options that say where jobs are done."""

    device: str = "auto"
    """The device to compute on: auto, cpu, cuda, cuda:N or mps. With auto, a GPU is used if there is one."""
    jobs: int | None = None
    """How many runs are done at the same time. By default there is one for each core or GPU."""
    slurm: bool = False
    """Submit the runs to a Slurm cluster as a job array, with the settings in [compute.slurm]."""


@dataclass(frozen=True)
class Launcher:
    """Does a study's jobs with the chosen resources, which it checks as soon as it is made."""

    space: Workspace
    resources: Resources

    def __post_init__(self) -> None:
        device, slurm = self.resources.device, self.resources.slurm
        if slurm and self.resources.jobs is not None:
            raise UserError("--jobs is for one machine. With --slurm, set compute.slurm.array_limit in study.toml.")
        if slurm or device != sweep.NUMPY:
            require_extra("model")
        if device != sweep.NUMPY:
            from vplab_model.networks.devices import check_device_name, idle_apple_gpu, idle_card

            check_device_name(device)
            if device == "auto" and not slurm and (trouble := idle_card() or idle_apple_gpu()):
                self.space.say(f"Using the CPU. {trouble}")
        _ = self.at_once  # refuses a missing device before any work is done

    @property
    def at_once(self) -> int:
        """How many runs are done at the same time."""
        compute = self.space.settings.compute
        if self.resources.slurm:
            return compute.slurm.array_limit
        return sweep.count_workers(self.resources.device, self.resources.jobs, compute)

    @property
    def logs(self) -> Path:
        """The folder of Slurm's logs."""
        return self.space.folder / "logs"

    def launch(self, jobs: Sequence[sweep.Job]) -> dict[Path, runs.RunResult]:
        """Do or submit the jobs that are missing, and return those that are done, by their folders."""
        space, compute = self.space, self.space.settings.compute
        for variant, count in adopt(sweep.missing(jobs)).items():
            why = "the settings and seeds are the same"
            space.output.detail(f"Adopted {counted(count, 'finished run')} from {variant}: {why}.")
        todo = sweep.missing(jobs)
        if len(todo) < len(jobs):
            space.say(f"{len(jobs) - len(todo)} of {len(jobs)} runs are done already.")
        if todo and self.resources.slurm:
            from vplab_model.sweep import slurm

            count = slurm.submit(todo, self.resources.device, compute, self.logs)
            space.say(f"Submitted {count} runs. Follow them with `vplab status`; the logs are in {self.logs}.")
        elif todo:
            sweep.run_here(todo, self.resources.device, workers=self.at_once, compute=compute, output=space.output)
        status = run_status(job.folder for job in jobs)
        unfinished = status[status["state"].isin(["running", "queued", "interrupted"])]
        if not self.resources.slurm and len(unfinished):
            space.say(f"{len(unfinished)} runs are left to another program.")
        space.say_all(busy_note(folder) for folder in unfinished["folder"] if held_outside_slurm(folder))
        if not self.resources.slurm and len(failed := status[status["state"] == "failed"]):
            remedy = "The others are stored, and the same command tries these again."
            reasons = [f"{row.folder}: {row.error}" for row in failed.itertuples()]
            raise RunsFailed("\n".join([f"{len(failed)} of {len(jobs)} runs failed. {remedy}", *reasons]))
        return {folder: runs.read_result(folder) for folder in status.loc[status["state"] == "done", "folder"]}

"""Submitting work to Slurm: a sweep as a job array, and any rendering of objects that must come before it."""

import functools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError
from submitit.helpers import Checkpointable, clean_env
from vplab_core.errors import UserError
from vplab_core.storage.files import write_atomic
from vplab_participants import runs

from vplab_model.settings import ComputeSettings
from vplab_model.sweep import NUMPY, Context, Job, Measurements, execute
from vplab_model.sweep.status import run_status, slurm_jobs

Work = Callable[[], object]
_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
_WARNING_S = 90  # how long before its time is up a task is told so
_FOLLOW_UP_FILE = "waiting-job.txt"


class _Task(Checkpointable):
    """Work that submitit puts back into the queue when its time is up."""

    def __init__(self, work: Work) -> None:
        self._work = work

    def __call__(self) -> None:
        self._work()


def _options(compute: ComputeSettings, *, gpu: bool, dependency: str | None) -> dict[str, object]:
    """Return the settings as submitit's parameters. A value of None leaves the choice to the cluster.

    An option that the user gives replaces vplab's own, and `false` removes it.
    """
    slurm = compute.slurm
    options = {key.lstrip("-").replace("-", "_"): value for key, value in slurm.options.items()}
    given = {key: value for key, value in options.items() if value is not False}
    has_memory = "mem_per_cpu" in given or "mem_per_gpu" in given  # sbatch refuses --mem beside either
    flags = {
        "job_name": "vplab",
        "partition": slurm.partition,
        "account": slurm.account,
        "time": slurm.time_min,
        "mem": None if has_memory else f"{slurm.memory_gb}G",
        "cpus_per_task": compute.threads,
        "gres": "gpu:1" if gpu else None,
    }
    return {
        **{key: None if key in options else value for key, value in flags.items()},
        "dependency": dependency,
        "signal_delay_s": min(_WARNING_S, 60 * slurm.time_min // 6),
        "array_parallelism": slurm.array_limit,
        "setup": list(slurm.setup),
        "additional_parameters": given,
    }


def _submit(
    works: Sequence[Work], compute: ComputeSettings, logs: Path, *, gpu: bool, dependency: str | None = None
) -> Iterator[str]:
    """Submit a task for each piece of work, and yield Slurm's names for them."""
    if shutil.which("sbatch") is None or shutil.which("srun") is None:
        raise UserError("--slurm needs sbatch and srun. Run this on the cluster's login node, or use --jobs.")
    # submitit reads % in a folder's name as a placeholder, and so does sbatch.
    if "%" in str(logs):
        raise UserError(f"Slurm cannot write its logs to {logs}. Move the study to a path with no % in it.")
    executor = submitit.SlurmExecutor(folder=logs, max_num_timeout=compute.slurm.requeues)
    executor.update_parameters(**_options(compute, gpu=gpu, dependency=dependency))
    for start in range(0, len(works), _ARRAY_SIZE):
        try:
            tasks = executor.submit_array([_Task(work) for work in works[start : start + _ARRAY_SIZE]])
        except (FailedJobError, FailedSubmissionError) as error:
            raise UserError(f"Slurm refused the job: {error}\nCheck [compute.slurm] in study.toml.") from error
        yield from (task.job_id for task in tasks)


def _work_until_time_limit(job: Job, context: Context) -> Measurements:
    """Do a job's work, and turn submitit's error for a time limit into advice for the user."""
    try:
        return job.work(context)
    except UncompletedJobError as error:
        raise UserError("It ran out of time. Raise time_min or requeues under [compute.slurm].") from error


def _execute(job: Job, device: str, compute: ComputeSettings) -> None:
    execute(replace(job, work=functools.partial(_work_until_time_limit, job)), device, compute)


def submit(jobs: Sequence[Job], device: str, compute: ComputeSettings, logs: Path) -> int:
    """Submit the jobs that Slurm does not hold already, and return their number."""
    states = run_status(job.folder for job in jobs)["state"]
    todo = [job for job, state in zip(jobs, states, strict=True) if state not in ("queued", "running")]
    if device == "auto" and compute.slurm.gpus:
        device = "cuda"  # a run that cannot use its GPU fails and says why, and does not hold it idle
    gpu = compute.slurm.gpus > 0 and device != NUMPY
    works = [functools.partial(_execute, job, device, compute) for job in todo]
    for name, job in zip(_submit(works, compute, logs, gpu=gpu), todo, strict=True):
        runs.write_state(job.folder, runs.RunState(state="queued", slurm_job=name))
    return len(todo)


def _as_on_the_login_node(work: Work) -> None:
    """Do work that submits jobs, which must not inherit this job's memory, cores and names."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SBATCH_"))}
    with clean_env():
        os.environ.update(kept)
        work()


def is_waiting(logs: Path) -> bool:
    """Tell whether the last follow-up job of `submit_in_order` is still queued or running."""
    if not (logs / _FOLLOW_UP_FILE).exists():
        return False
    follow_up = (logs / _FOLLOW_UP_FILE).read_text("utf-8")
    return follow_up in (slurm_jobs() or ())


def submit_in_order(first: Sequence[Work], follow_up: Work, compute: ComputeSettings, logs: Path) -> None:
    """Submit work that needs no GPU, and a follow-up job that starts once all of that work has ended."""
    arrays = sorted({name.partition("_")[0] for name in _submit(first, compute, logs, gpu=False)})
    work = functools.partial(_as_on_the_login_node, follow_up)
    (name,) = _submit([work], compute, logs, gpu=False, dependency=f"afterany:{':'.join(arrays)}")
    write_atomic(logs / _FOLLOW_UP_FILE, name)

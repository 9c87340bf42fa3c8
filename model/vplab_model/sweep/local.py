"""Sharing a sweep's jobs among this machine's cores or GPUs."""

import functools
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from typing import NamedTuple

import psutil
from vplab_core.errors import UserError, counted
from vplab_core.system.output import Output
from vplab_core.system.workers import cores, pool
from vplab_participants import runs

from vplab_model.settings import ComputeSettings
from vplab_model.sweep.execution import devices_called, execute
from vplab_model.sweep.job import NUMPY, Job
from vplab_model.sweep.progress import SweepProgress

_WORKER_BYTES = 1_500_000_000


def count_workers(device: str, workers: int | None, compute: ComputeSettings) -> int:
    """Return how many runs are done at once: by default one for each GPU, or as many as cores and memory allow."""
    if workers is not None and workers < 1:
        raise UserError(f"--jobs is {workers}. It must be at least 1.")
    devices = devices_called(device)  # refuses a missing device, even if `workers` is given
    if workers is not None:
        return workers
    if devices[0] not in ("cpu", NUMPY):
        return len(devices)
    by_cores = cores() // compute.threads
    by_memory = int(psutil.virtual_memory().available) // _WORKER_BYTES
    return max(min(by_cores, by_memory), 1)


def run_here(jobs: Sequence[Job], device: str, workers: int, compute: ComputeSettings, output: Output) -> None:
    """Do jobs on this machine, with a progress bar."""
    devices = devices_called(device)
    with output.progress(counted(len(jobs), "run")) as show:
        progress = SweepProgress(len(jobs), show, output)
        if workers > 1 and len(jobs) > 1:
            worker_devices = [devices[worker % len(devices)] for worker in range(workers)]
            _run_in_workers(jobs, worker_devices, compute, progress)
        else:
            for job in jobs:
                execute(job, devices[0], compute, show=functools.partial(progress.update, job))
                progress.finish(job)


class _Started(NamedTuple):
    worker: int
    job: Job


def _run_in_workers(
    jobs: Sequence[Job], worker_devices: list[str], compute: ComputeSettings, progress: SweepProgress
) -> None:
    # A pool for each worker ties a worker to its device, and lets one die without breaking the others.
    pools: dict[int, Executor] = {}
    waiting = deque(jobs)
    running: dict[Future[None], _Started] = {}
    with ExitStack() as stack:
        while waiting or running:
            busy = {started.worker for started in running.values()}
            for worker, device in enumerate(worker_devices):
                if waiting and worker not in busy:
                    if worker not in pools:
                        pools[worker] = stack.enter_context(pool(1))
                    job = waiting.popleft()
                    running[pools[worker].submit(execute, job, device, compute)] = _Started(worker, job)
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                if error := future.exception():
                    del pools[worker]
                    _record_death(job, error)
                progress.finish(job)
            for started in running.values():
                state = runs.read_state(started.job.folder)
                progress.update(started.job, state.progress if state else 0)


def _record_death(job: Job, error: BaseException) -> None:
    reason = f"Its worker died ({type(error).__name__}). If memory ran out, lower --jobs."
    runs.write_state(job.folder, runs.RunState(state="failed", error=reason, traceback=str(error)))

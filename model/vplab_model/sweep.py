"""Runs many jobs on one machine: only what is missing, each on its own, none stopping the others."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from threadpoolctl import threadpool_limits
from vplab_core.errors import UserError
from vplab_core.provenance import versions
from vplab_core.storage import runs
from vplab_core.storage.files import locked
from vplab_core.system.own_code import importing_from
from vplab_core.system.workers import cores, pool

from vplab_model.settings import ComputeSettings
from vplab_model.status import LOCK, run_status

NUMPY = "numpy"
"""The device of work that needs no torch."""
_WORKER_BYTES = 1_500_000_000


class Measurements(NamedTuple):
    """What a job's work returns."""

    tables: dict[str, pd.DataFrame]
    details: dict[str, Any]


@dataclass(frozen=True)
class Context:
    """What a job's work is given."""

    folder: Path
    seed: int
    device: str
    report: Callable[[float], None]
    """Takes the share of the work that is done."""


class OwnCode(NamedTuple):
    """Where a job finds a lab's own classes."""

    folder: Path = Path()
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """One run. It can be pickled, and needs no internet."""

    folder: Path
    labels: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    work: Callable[[Context], Measurements]
    own_code: OwnCode = field(default_factory=OwnCode)
    recipe: dict[str, Any] | None = None
    """All that decides this run, if `settings` holds more. With the seed, it tells the same run in another variant."""

    @property
    def name(self) -> str:
        """The labels that tell this run from the others in its variant."""
        return " ".join(str(value) for key, value in self.labels.items() if key != "variant")


def _find_devices(name: str) -> list[str]:
    if name == NUMPY:
        return [NUMPY]
    from vplab_model.devices import find_devices

    return find_devices(name)


@contextmanager
def ready_for(job: Job, device: str, compute: ComputeSettings) -> Iterator[str]:
    """Find a job's code, fix its rounding, and yield its device."""
    with importing_from(*job.own_code):
        if device == NUMPY:
            with threadpool_limits(1):
                yield device
            return
        from vplab_model.devices import reproducible

        with reproducible(compute.threads, tf32=compute.tf32):
            yield _find_devices(device)[0]


def missing(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that have no result. A result with other settings is refused, never overwritten."""
    todo = []
    for job in jobs:
        if not (job.folder / runs.RESULT).exists():
            todo.append(job)
        elif runs.read_result(job.folder).settings != job.settings:
            raise UserError(f"{job.folder} holds a run with other settings. Move it away, or rename the group.")
    return todo


def _take_lock(folder: Path, stack: ExitStack) -> bool:
    """Hold a run's lock, or tell that another program has it. One that a killed Slurm job has left is broken."""
    for _ in range(2):
        with suppress(UserError):
            stack.enter_context(locked(folder / LOCK, "busy", wait_s=0.5))
            return True
        state = runs.read_state(folder)
        if state is None or state.slurm_job is None:
            break
        if state.slurm_job != _slurm_job() and run_status([folder])["state"].item() in ("queued", "running"):
            break
        (folder / LOCK).unlink(missing_ok=True)
    return False


def execute(job: Job, device: str, compute: ComputeSettings, show: Callable[[float], None] | None = None) -> None:
    """Do one job, and store its result or its failure. A job that another program is doing is left to it."""
    with ExitStack() as stack:
        if not _take_lock(job.folder, stack):
            return
        if (job.folder / runs.RESULT).exists():
            return
        start, reported = time.monotonic(), -float("inf")

        def report(done: float) -> None:
            nonlocal reported
            if time.monotonic() - reported > 1:
                reported = time.monotonic()
                slurm_job = _slurm_job()
                runs.write_state(job.folder, runs.State(state="running", progress=done, slurm_job=slurm_job))
                if show:
                    show(done)

        report(0)
        try:
            with ready_for(job, device, compute) as device:
                tables, details = job.work(Context(job.folder, job.seed, device, report))
            if job.recipe:
                details["recipe"] = job.recipe
            result = runs.Result(
                labels=job.labels,
                settings=job.settings,
                seed=job.seed,
                tables={
                    name: table.astype(object).where(table.notna(), None).to_dict("list")
                    for name, table in tables.items()
                },
                details=details | {"device": device, "threads": compute.threads, "tf32": compute.tf32},
                versions=versions(),
                seconds=time.monotonic() - start,
            )
            runs.write_result(job.folder, result)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the other runs go on
            reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            runs.write_state(job.folder, runs.State(state="failed", error=reason, traceback=traceback.format_exc()))


def _slurm_job() -> str | None:
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID")


def count_workers(device: str, workers: int | None, compute: ComputeSettings) -> int:
    """Return how many runs go at once: by default one for each GPU, or as many as the cores and memory hold."""
    if workers is not None and workers < 1:
        raise UserError(f"--jobs is {workers}. It must be at least 1.")
    devices = _find_devices(device)
    fitting = min(cores() // compute.threads, int(psutil.virtual_memory().available) // _WORKER_BYTES)
    return workers or (max(fitting, 1) if devices[0] in ("cpu", NUMPY) else len(devices))


def run_here(jobs: Sequence[Job], device: str, workers: int, compute: ComputeSettings, console: Console) -> None:
    """Do jobs on this machine, with a progress bar for the sweep and for each running job."""
    devices = _find_devices(device)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bars = _Bars(progress, len(jobs))
        if min(workers, len(jobs)) <= 1:
            for job in jobs:
                execute(job, devices[0], compute, lambda done, job=job: bars.update(job, done))  # type: ignore[misc]
                bars.finish(job)
        else:
            _run_in_workers(jobs, [devices[n % len(devices)] for n in range(workers)], compute, bars)


class _Bars:
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._finished = progress, total, 0
        self._sweep = progress.add_task(f"{total} runs", total=total)
        self._running: dict[Path, Any] = {}

    def update(self, job: Job, done: float) -> None:
        if job.folder not in self._running:
            self._running[job.folder] = self._progress.add_task(job.name, total=1)
        self._progress.update(self._running[job.folder], completed=done)

    def finish(self, job: Job) -> None:
        if job.folder in self._running:
            self._progress.remove_task(self._running.pop(job.folder))
        self._finished += 1
        self._progress.advance(self._sweep)
        if self._progress.disable:  # a log file gets a line for each run
            self._progress.console.print(f"{self._finished}/{self._total} {job.name}", markup=False)


def _run_in_workers(jobs: Sequence[Job], slots: list[str], compute: ComputeSettings, bars: _Bars) -> None:
    # A pool for each slot ties a worker to its device, and lets one die without breaking the others.
    pools: dict[int, Executor] = {}
    waiting = list(reversed(jobs))
    running: dict[Future[None], tuple[int, Job]] = {}
    with ExitStack() as stack:
        while waiting or running:
            busy = {slot for slot, _ in running.values()}
            for slot in [slot for slot in range(len(slots)) if slot not in busy][: len(waiting)]:
                if slot not in pools:
                    pools[slot] = stack.enter_context(pool(1))
                job = waiting.pop()
                running[pools[slot].submit(execute, job, slots[slot], compute)] = slot, job
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                if error := future.exception():
                    del pools[slot]
                    reason = f"Its worker died ({type(error).__name__}). If memory ran out, lower --jobs."
                    runs.write_state(job.folder, runs.State(state="failed", error=reason, traceback=str(error)))
                bars.finish(job)
            for _, job in running.values():
                state = runs.read_state(job.folder)
                bars.update(job, state.progress if state else 0)

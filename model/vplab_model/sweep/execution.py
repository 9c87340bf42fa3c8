"""Doing one job in this process: its lock, its device, and the record of its result or its failure."""

import os
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_core.errors import UserError
from vplab_core.provenance import versions
from vplab_core.storage.locks import lock_file, locked
from vplab_core.system.output import ShowProgress
from vplab_core.system.own_code import importing_from
from vplab_participants import runs

from vplab_model.settings import ComputeSettings
from vplab_model.sweep.job import NUMPY, Context, Job
from vplab_model.sweep.status import LOCK, run_status

_REPORT_INTERVAL_S = 1


def devices_called(name: str) -> list[str]:
    """Return the devices that `name` stands for, without importing torch for work that needs none."""
    if name == NUMPY:
        return [NUMPY]
    from vplab_model.networks.devices import find_devices

    return find_devices(name)


@contextmanager
def ready_for(job: Job, device: str, compute: ComputeSettings) -> Iterator[str]:
    """Make a lab's own code importable, fix the settings that change rounding, and yield the device to use."""
    with importing_from(job.own_code.folder, job.own_code.names):
        if device == NUMPY:
            with threadpool_limits(1):
                yield device
            return
        from vplab_model.networks.devices import reproducible

        with reproducible(compute.threads, tf32=compute.tf32):
            yield devices_called(device)[0]


def execute(job: Job, device: str, compute: ComputeSettings, show: ShowProgress | None = None) -> None:
    """Do one job, and store its result or its failure. A job that another program is doing is left to it."""
    with ExitStack() as stack:
        if not _take_lock(job.folder, stack) or job.is_done:
            return
        report = _Reporter(job.folder, show)
        report(0)
        try:
            runs.write_result(job.folder, _result_of(job, device, compute, report))
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the other runs go on
            reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            runs.write_state(job.folder, runs.RunState(state="failed", error=reason, traceback=traceback.format_exc()))


def _result_of(job: Job, device: str, compute: ComputeSettings, report: ShowProgress) -> runs.RunResult:
    start = time.monotonic()
    with ready_for(job, device, compute) as found_device:
        tables, details = job.work(Context(folder=job.folder, seed=job.seed, device=found_device, report=report))
    if job.recipe:
        details["recipe"] = job.recipe
    return runs.RunResult(
        labels=job.labels,
        settings=job.settings,
        seed=job.seed,
        tables={name: _by_column(table) for name, table in tables.items()},
        details=details | {"device": found_device, "threads": compute.threads, "tf32": compute.tf32},
        versions=versions(),
        seconds=time.monotonic() - start,
    )


def _by_column(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Return a table as JSON holds it, with None for a missing value."""
    columns = table.astype(object).where(table.notna(), None).to_dict("list")
    return {str(name): values for name, values in columns.items()}


class _Reporter:
    """Stores and shows a run's progress, at most once a second."""

    def __init__(self, folder: Path, show: ShowProgress | None) -> None:
        self._folder = folder
        self._show = show
        self._due = time.monotonic()

    def __call__(self, done: float) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REPORT_INTERVAL_S
        runs.write_state(self._folder, runs.RunState(state="running", progress=done, slurm_job=_own_slurm_job()))
        if self._show:
            self._show(done)


def _take_lock(folder: Path, stack: ExitStack) -> bool:
    """Take a run's lock, and return False if another program holds it. A killed Slurm job's lock is taken over."""
    if _try_lock(folder, stack):
        return True
    if not _was_left_by_slurm(folder):
        return False
    lock_file(folder / LOCK).unlink(missing_ok=True)
    return _try_lock(folder, stack)


def _try_lock(folder: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(locked(folder / LOCK, "busy", wait_s=0.5))
    except UserError:
        return False
    return True


def _was_left_by_slurm(folder: Path) -> bool:
    """Tell whether a run's lock was left by a Slurm job that has ended, or by this job before it was queued again."""
    state = runs.read_state(folder)
    if state is None or state.slurm_job is None:
        return False
    if state.slurm_job == _own_slurm_job():
        return True
    return run_status([folder])["state"].item() not in ("queued", "running")


def _own_slurm_job() -> str | None:
    """Return Slurm's name for the job that this process belongs to, if there is one."""
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array}_{os.environ.get('SLURM_ARRAY_TASK_ID')}"
    return os.environ.get("SLURM_JOB_ID")

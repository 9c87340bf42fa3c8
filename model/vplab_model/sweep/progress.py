"""Showing how far a sweep has come: as bars in a terminal, and as a line for each run in a log file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from vplab_model.sweep.job import Job


class Bars:
    """A bar for the sweep, and one for each running job."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._total = total
        self._finished = 0
        self._sweep = progress.add_task(f"{total} runs", total=total)
        self._running: dict[Path, TaskID] = {}

    def update(self, job: Job, done: float) -> None:
        """Show the share of a job that is done."""
        if job.folder not in self._running:
            self._running[job.folder] = self._progress.add_task(job.name, total=1)
        self._progress.update(self._running[job.folder], completed=done)

    def finish(self, job: Job) -> None:
        """Take a job's bar away, and count the job."""
        if job.folder in self._running:
            self._progress.remove_task(self._running.pop(job.folder))
        self._finished += 1
        self._progress.advance(self._sweep)
        if self._progress.disable:
            self._progress.console.print(f"{self._finished}/{self._total} {job.name}", markup=False)


@contextmanager
def progress_bars(total: int, console: Console) -> Iterator[Bars]:
    """Show the progress of `total` jobs."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        yield Bars(progress, total)

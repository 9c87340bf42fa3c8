"""Adding up the progress of a sweep's jobs for a single progress bar."""

from pathlib import Path

from vplab_core.system.output import Output, ShowProgress

from vplab_model.sweep.job import Job


class SweepProgress:
    """Keeps count of the share of a sweep that is done. A running job counts as far as it has come."""

    def __init__(self, total: int, show: ShowProgress, output: Output) -> None:
        self._total = total
        self._show = show
        self._output = output
        self._finished = 0
        self._running: dict[Path, float] = {}

    def update(self, job: Job, done: float) -> None:
        """Record the share of a running job that is done. If the job's own estimate falls, the bar waits for it."""
        self._running[job.folder] = max(done, self._running.get(job.folder, 0))
        self._refresh()

    def finish(self, job: Job) -> None:
        """Count a job that has ended."""
        self._running.pop(job.folder, None)
        self._finished += 1
        self._output.detail(f"{self._finished}/{self._total} {job.name}")
        self._refresh()

    def _refresh(self) -> None:
        self._show((self._finished + sum(self._running.values())) / self._total)

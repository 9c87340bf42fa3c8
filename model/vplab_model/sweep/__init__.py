"""Running a sweep, which is a list of jobs. Finished jobs are skipped, and one that fails does not stop the others."""

from vplab_model.sweep.execution import execute, ready_for
from vplab_model.sweep.job import NUMPY, Context, Job, Measurements, OwnCode, missing
from vplab_model.sweep.local import count_workers, run_here

__all__ = [
    "NUMPY",
    "Context",
    "Job",
    "Measurements",
    "OwnCode",
    "count_workers",
    "execute",
    "missing",
    "ready_for",
    "run_here",
]

"""Runs many jobs on one machine: only what is missing, each on its own, none stopping the others."""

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

"""Settings for how sweeps are run. None of them changes a variant's name. Importing this module needs no torch."""

from pydantic import Field
from vplab_core.settings import Settings


class SlurmSettings(Settings):
    """What each run asks of a Slurm cluster."""

    partition: str | None = None
    """The cluster's partition (queue) to submit to. If it is unset, the cluster chooses."""
    account: str | None = None
    """The account that is charged for the runs. If it is unset, your default account is."""
    time_min: int = Field(120, ge=1)
    """The time limit of one run, in minutes."""
    requeues: int = Field(3, ge=0, le=100)
    """How many times a run that reaches the time limit is queued again. A CNN of `vplab invariance` then continues from
    its checkpoint, and any other run starts afresh."""
    memory_gb: int = Field(4, ge=1)
    """The memory that one run asks for, in gigabytes."""
    gpus: int = Field(0, ge=0, le=1)
    """The number of GPUs that one run asks for: 0 or 1."""
    array_limit: int = Field(50, ge=1)
    """The most runs that the cluster may do at the same time."""
    setup: tuple[str, ...] = ()
    """Shell commands that are executed before each run, exactly as written, such as ["module load cuda"]."""
    options: dict[str, str | int | bool] = {}
    """Further options for sbatch, such as { qos = "short" }. If vplab sets the same option itself, yours replaces it,
    and the value false removes it."""


class ComputeSettings(Settings):
    """How the networks use the computer or the cluster."""

    threads: int = Field(1, ge=1, le=1024)
    """The number of CPU threads for each run. It changes the last digits of the results, so it is fixed here and does
    not depend on --jobs."""
    tf32: bool = False
    """Whether NVIDIA GPUs may round numbers to TensorFloat-32, which is faster and less exact."""
    slurm: SlurmSettings = SlurmSettings()
    """What --slurm asks of a Slurm cluster. It submits a job array, with one task for each run."""

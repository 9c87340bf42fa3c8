"""How sweeps are run. None of this is part of a variant's name. Importing it needs no torch."""

from pydantic import Field
from vplab_core.settings import Settings


class SlurmSettings(Settings):
    """The job array that --slurm submits, with one task for each run."""

    partition: str | None = None
    """Unset, the cluster's default."""
    account: str | None = None
    """Unset, your default."""
    time_min: int = Field(120, ge=1)
    """The time limit of one run."""
    requeues: int = Field(3, ge=0, le=100)
    """How often a run that reaches that limit is queued again. A CNN goes on from its checkpoint."""
    memory_gb: int = Field(4, ge=1)
    """Memory for one run."""
    gpus: int = Field(0, ge=0, le=1)
    """GPUs for one run: 0 or 1."""
    array_limit: int = Field(50, ge=1)
    """How many runs may go at once."""
    setup: tuple[str, ...] = ()
    """Shell lines that start each task, such as ["module load cuda"]. They run as written."""
    options: dict[str, str | int | bool] = {}
    """Further sbatch options, such as { qos = "short" }. One of vplab's own is replaced, or with false left out."""


class ComputeSettings(Settings):
    """How networks are computed."""

    threads: int = Field(1, ge=1, le=1024)
    """CPU threads for each run. It changes rounding, so it is fixed here and never follows --jobs."""
    tf32: bool = False
    """Let NVIDIA GPUs round to TensorFloat-32, which is faster and less exact."""
    slurm: SlurmSettings = SlurmSettings()
    """The job array that --slurm submits, with one task for each run."""

"""Loading a trained two-stream network, so that a researcher can inspect it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray
from vplab_core.errors import UserError
from vplab_core.storage.records import damaged

from vplab_model.networks.network import PlainEngine, TwoStream
from vplab_model.networks.weights import KEPT
from vplab_model.observers.course import CourseRun
from vplab_model.observers.network import network_of
from vplab_model.replications.manenti.run import LearningRun
from vplab_model.settings import ComputeSettings
from vplab_model.sweep import Context, Job, ready_for


@dataclass(frozen=True)
class TrainedNetwork:
    """A trained two-stream network. `module` is its torch module, on the CPU, whose `layers` both streams share."""

    module: TwoStream

    @torch.no_grad()
    def activations(self, images: ArrayLike) -> list[NDArray[np.float32]]:
        """Return each layer's responses, as (images, channels, rows, columns).

        `images` are grey levels from 0 to 255, as (images, rows, columns) or as one image. They are put in the middle
        of the grey canvas. A contrast c has the level 127 + 128 c.
        """
        grey = np.array(images, dtype=np.float32, ndmin=3)
        side = self.module.side_px
        if grey.ndim != 3 or max(grey.shape[1:]) > side:
            raise UserError(f"The images are shaped {grey.shape}. Give (images, rows, columns), of up to {side} px.")
        rows, columns = (((side - size) // 2, (side + size) // 2) for size in grey.shape[1:])
        layers = PlainEngine(self.module).responses(torch.from_numpy(grey[:, None]), (rows, columns))
        return [layer.contiguous().numpy() for layer in layers]


def _untrained(work: object, seed: int) -> TwoStream:
    """Build a job's network as it is before training."""
    if isinstance(work, LearningRun):
        return work.learner(seed, torch.device("cpu")).network
    assert isinstance(work, CourseRun)
    return network_of(work.instructed(seed, "cpu").observers)


def _train(work: object, context: Context) -> TwoStream:
    """Train a job's network again from its seed, and return it."""
    if isinstance(work, LearningRun):
        return work.trained(context)
    assert isinstance(work, CourseRun)
    instructed = work.instructed(context.seed, context.device)
    work.take(instructed, work.course.without(instructed.unseen), context.folder, after_trial=lambda: None)
    return network_of(instructed.observers)


def trained_network(job: Job, compute: ComputeSettings, say: Callable[[str], None]) -> TrainedNetwork:
    """Load a job's network if it was kept. Otherwise train it again on the CPU, which stores nothing."""
    with ready_for(job, "cpu", compute), tempfile.TemporaryDirectory() as scratch:
        if not (job.folder / KEPT).exists():
            say(f"No weights are kept in {job.folder}, so the network is trained from its seed.")
            context = Context(folder=Path(scratch), seed=job.seed, device="cpu", report=lambda done: None)
            return TrainedNetwork(_train(job.work, context))
        network = _untrained(job.work, job.seed)
        try:
            network.load_state_dict(safetensors.torch.load_file(job.folder / KEPT))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise damaged(job.folder / KEPT, "it does not hold this network") from error
        return TrainedNetwork(network)

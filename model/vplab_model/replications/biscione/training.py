"""Training a CNN until the paper's stopping rule ends it. An interrupted run resumes from its checkpoint."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_core.storage.files import replacing

from vplab_model.networks.devices import has_bfloat16, upload
from vplab_model.replications.biscione.batches import Images, Indices
from vplab_model.replications.biscione.networks import Network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.sweep import Context

CHECKPOINT = "checkpoint.pt"
TRAINING_SHARE = 0.7
"""The share of a run's progress bar that training fills. The measures fill the rest."""


@dataclass
class StoppingRule:
    """The rule of Biscione and Bowers (2022): stop when the loss has not fallen by `min_fall` in `patience` steps.

    Attributes
    ----------
    averages
        The loss's exponential moving average after each step.
    best, best_step
        The average when it last fell by `min_fall`, and that step, counting from 1.
    """

    averages: list[float] = field(default_factory=list)
    best: float = math.inf
    best_step: int = 0

    @property
    def steps(self) -> int:
        """The number of steps so far."""
        return len(self.averages)

    def add(self, loss: float, settings: InvarianceSettings) -> None:
        """Record the loss of one more step."""
        last = self.averages[-1] if self.averages else loss
        self.averages.append(last + settings.smoothing * (loss - last))
        if self.averages[-1] <= self.best - settings.min_fall:
            self.best = self.averages[-1]
            self.best_step = self.steps

    def converged(self, settings: InvarianceSettings) -> bool:
        """Tell whether the average has stopped falling."""
        return self.steps - self.best_step >= settings.patience


class Trainer:
    """Trains a network with the Adam optimiser, on batches that are transformed afresh for each step."""

    def __init__(self, network: Network, images: Images, transformation: str, settings: InvarianceSettings) -> None:
        self._network = network
        self._images = images
        self._transformation = transformation
        self._settings = settings
        self._labels = np.unique(images.views.classes, return_inverse=True)[1]
        fused = images.device.type in ("cpu", "cuda")
        self._optimiser = torch.optim.Adam(network.parameters(), lr=settings.learning_rate, fused=fused)
        self._bfloat16 = settings.mixed_precision and has_bfloat16(images.device)

    def step(self, seed: int) -> float:
        """Take one step and return its loss. The batch and the dropout depend on `seed` alone."""
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        self._network.train()
        loss = self._loss_on_pairs(rng) if self._network.has_head else self._loss_on_classes(rng)
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        return float(loss.detach())

    def _loss_on_classes(self, rng: np.random.Generator) -> Tensor:
        objects = rng.integers(len(self._images.views), size=self._settings.batch_size)
        labels = upload(self._labels[objects], self._images.device)
        return functional.cross_entropy(self._output(objects, rng), labels)

    def _loss_on_pairs(self, rng: np.random.Generator) -> Tensor:
        pairs, different = self._images.pairs(self._settings.batch_size, rng)
        wanted = upload(different.astype(np.float32), self._images.device)
        embeddings = self._output(pairs.ravel(), rng)
        return functional.mse_loss(self._network.dissimilarity(embeddings[::2], embeddings[1::2]), wanted)

    def _output(self, objects: Indices, rng: np.random.Generator) -> Tensor:
        batch = self._images.drawn(objects, self._transformation, rng)
        with torch.autocast(self._images.device.type, torch.bfloat16, enabled=self._bfloat16):
            output: Tensor = self._network(batch)
        return output

    def train(self, context: Context) -> StoppingRule:
        """Train from the run's checkpoint, if it has one. A resumed run ends exactly as an unbroken one."""
        settings = self._settings
        checkpoint = context.folder / CHECKPOINT
        rule = self._resume(checkpoint) if checkpoint.exists() else StoppingRule()
        saved_at = time.monotonic()
        while rule.steps < settings.max_steps and not rule.converged(settings):
            loss = self.step(derive_seed(context.seed, rule.steps))
            if not math.isfinite(loss):
                raise UserError(f"Training diverged at step {rule.steps + 1}. Lower invariance.learning_rate.")
            rule.add(loss, settings)
            likely_end = min(settings.max_steps, rule.best_step + max(settings.patience, rule.steps))
            context.report(TRAINING_SHARE * rule.steps / likely_end)
            if time.monotonic() - saved_at >= settings.checkpoint_interval_s:
                self._save(checkpoint, rule)
                saved_at = time.monotonic()
        return rule

    def _save(self, path: Path, rule: StoppingRule) -> None:
        state = {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict(), "rule": asdict(rule)}
        with replacing(path) as scratch:
            torch.save(state, scratch)

    def _resume(self, path: Path) -> StoppingRule:
        try:
            state = torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds for a broken file
            raise UserError(f"{path} cannot be read. Delete it, and this run starts again.") from error
        self._network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        return StoppingRule(**state["rule"])

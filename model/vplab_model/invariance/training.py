"""Training a CNN until the paper's stopping rule ends it, resumably."""

import math
import time
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch.nn import functional
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_core.storage.files import replacing

from vplab_model.devices import has_bfloat16, upload
from vplab_model.invariance.batches import Images
from vplab_model.invariance.networks import Network
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.sweep import Context

CHECKPOINT = "checkpoint.pt"


@dataclass
class StoppingRule:
    """Follows the loss's exponential moving average."""

    averages: list[float] = field(default_factory=list)
    best: float = math.inf
    best_step: int = 0

    def add(self, loss: float, settings: InvarianceSettings) -> None:
        """Take the loss of one more step."""
        last = self.averages[-1] if self.averages else loss
        self.averages.append(last + settings.smoothing * (loss - last))
        if self.averages[-1] <= self.best - settings.min_fall:
            self.best, self.best_step = self.averages[-1], len(self.averages)

    def converged(self, settings: InvarianceSettings) -> bool:
        """Tell whether the average has stopped falling."""
        return len(self.averages) - self.best_step >= settings.patience


class Trainer:
    """Takes Adam steps on freshly transformed batches."""

    def __init__(self, network: Network, images: Images, transformation: str, settings: InvarianceSettings) -> None:
        self._network, self._images, self._transformation, self._settings = network, images, transformation, settings
        self._labels = np.unique(images.views.classes, return_inverse=True)[1]
        fused = images.device.type in ("cpu", "cuda")
        self._optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=fused)
        self._bfloat16 = settings.mixed_precision and has_bfloat16(images.device)

    def step(self, seed: int) -> float:
        """Take one step and return its loss. The batch and the dropout depend on `seed` alone."""
        network, images, size = self._network.train(), self._images, self._settings.batch_size
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        if network.head:
            objects, different = images.pairs(size, rng)
            targets: np.typing.NDArray[np.generic] = different.astype(np.float32)
        else:
            objects = rng.integers(len(images.views), size=size)
            targets = self._labels[objects]
        batch, wanted = images.drawn(objects.ravel(), self._transformation, rng), upload(targets, images.device)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self._bfloat16):
            output = network(batch)
        if network.head:
            loss = functional.mse_loss(network.dissimilarity(output[::2], output[1::2]), wanted)
        else:
            loss = functional.cross_entropy(output, wanted)
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        return float(loss.detach())

    def train(self, context: Context) -> StoppingRule:
        """Train from the run's checkpoint, if it has one. A resumed run ends exactly as an unbroken one."""
        settings, path, rule = self._settings, context.folder / CHECKPOINT, StoppingRule()
        if path.exists():
            try:
                state = torch.load(path, "cpu", weights_only=True)
            except Exception as error:  # torch raises many kinds for a broken file
                raise UserError(f"{path} cannot be read. Delete it, and this run starts again.") from error
            self._network.load_state_dict(state["network"])
            self._optimiser.load_state_dict(state["optimiser"])
            rule = StoppingRule(**state["rule"])
        saved = time.monotonic()
        while len(rule.averages) < settings.max_steps and not rule.converged(settings):
            loss = self.step(derive_seed(context.seed, len(rule.averages)))
            if not math.isfinite(loss):
                raise UserError(f"Training diverged at step {len(rule.averages) + 1}. Lower invariance.learning_rate.")
            rule.add(loss, settings)
            steps = len(rule.averages)
            context.report(0.7 * steps / min(settings.max_steps, rule.best_step + max(settings.patience, steps)))
            if time.monotonic() - saved >= settings.checkpoint_interval_s:
                state = {"network": self._network.state_dict(), "optimiser": self._optimiser.state_dict()}
                with replacing(path) as scratch:
                    torch.save(state | {"rule": asdict(rule)}, scratch)
                saved = time.monotonic()
        return rule

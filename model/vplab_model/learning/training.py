"""A two-stream network in training, and what can be measured of it at any step."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from vplab_core.system.memory import keep_freed_memory
from vplab_course.forms.design import Condition, TiltGroup

from vplab_model.devices import upload
from vplab_model.learning.engines.fast import FastEngine
from vplab_model.learning.images import Batches, Canvas, to_levels
from vplab_model.learning.network import Engine, PlainEngine, TwoStream
from vplab_model.learning.probes import measure_layer

_UPLOAD_BYTES = 4_000_000
_EVALUATED_AT_ONCE = 128  # images


class Learner:
    """A network in training. Nothing in `train` waits for the device."""

    def __init__(self, canvas: Canvas, group: TiltGroup, network: TwoStream, *, fast: bool) -> None:
        self.canvas, self.group, self.settings = canvas, group, canvas.settings
        self.network = network.to(memory_format=torch.channels_last)
        self.device = network.readout.device
        self.engine: Engine = FastEngine(network) if fast else PlainEngine(network)
        self.conditions = canvas.design.conditions(group)
        self._first_weights = [_weights_of(layer).clone() for layer in network.layers]
        keep_freed_memory()
        self._optimiser = torch.optim.SGD(
            [parameter for parameter in network.parameters() if parameter.requires_grad],
            lr=self.settings.learning_rate,
            momentum=self.settings.momentum,
            weight_decay=self.settings.weight_decay,
            fused=self.device.type in ("cpu", "cuda"),
        )

    def _answers(
        self, conditions: Sequence[Condition], count: int, rng: np.random.Generator, *, together: int = 1
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the logits (target, reference) and labels of `count` batches, of which `together` pass at once."""
        task = Batches(self.canvas, conditions, self.group.signed_offsets_deg)
        labels, references = upload(task.labels, self.device), upload(task.reference_rows, self.device)
        while count:
            batches = [task.draw(rng)]
            batches += [task.draw(rng) for _ in range(min(count, _UPLOAD_BYTES // batches[0].size) - 1)]
            count -= len(batches)
            for patches in upload(np.stack(batches), self.device).split(together):
                for scores in self.engine.scores(patches.flatten(0, 1), task.window).view(len(patches), -1):
                    yield torch.stack([scores[: task.n_targets], scores.index_select(0, references)], 1), labels

    def train(self, steps: int, rng: np.random.Generator) -> Iterator[Tensor]:
        """Take `steps` updates, and yield each batch's accuracy before its update."""
        for logits, labels in self._answers(self.conditions, steps, rng):
            loss = functional.cross_entropy(logits.softmax(1) if self.settings.second_softmax else logits, labels)
            self._optimiser.zero_grad()
            torch.autograd.backward(loss)
            self._optimiser.step()
            yield _credit(logits.detach(), labels) / len(labels)

    @torch.no_grad()
    def accuracy(self, conditions: Sequence[Condition], rng: np.random.Generator) -> float:
        """Return the accuracy on fresh phases."""
        size = len(conditions) * len(self.group.signed_offsets_deg)
        count = math.ceil(self.settings.evaluation_images / size)
        answers = self._answers(conditions, count, rng, together=max(_EVALUATED_AT_ONCE // (size + 1), 1))
        return float(sum(_credit(logits, labels) for logits, labels in answers)) / (count * size)

    def weight_changes(self) -> list[float]:
        """Return ‖W − W₀‖ / ‖W‖ for each layer's kernels, without biases, as the authors' code measures it."""
        changes = []
        for layer, first in zip(self.network.layers, self._first_weights, strict=True):
            now = _weights_of(layer)
            changes.append(float((now - first).norm() / now.norm()))
        return changes

    @torch.no_grad()
    def probe(self) -> list[dict[str, float]]:
        """Measure each layer on all offsets at the probe frequencies, averaged over phases."""
        settings, base = self.settings, self.canvas.target(self.canvas.design.stimulus)
        conditions = [base.model_copy(update={"frequency_cpd": f}) for f in settings.probe_frequencies_cpd]
        window, offsets = self.canvas.window(conditions), self.group.signed_offsets_deg
        varying: list[Tensor] = []
        for phase in np.arange(settings.probe_phases) * 360 / settings.probe_phases:
            patches = to_levels(np.concatenate([self.canvas.draw(window, c, offsets, phase) for c in conditions]))
            layers = self.engine.maps(upload(patches[:, None], self.device), window)
            for maps in layers[len(varying) :]:
                varying.append(torch.zeros(len(maps.shared), len(patches), maps.varying.shape[2], dtype=torch.float64))
            for total, maps in zip(varying, layers, strict=True):
                total.index_add_(0, maps.channels.cpu(), maps.varying.transpose(0, 1).cpu().double().contiguous())
        # No measure depends on scale, so sums serve as means. Where no image differs, no phase does.
        return [
            measure_layer(
                varying=total.transpose(0, 1).numpy(),
                shared=settings.probe_phases * maps.shared.cpu().double().numpy(),
                n_frequencies=len(conditions),
                sioi_from=settings.sioi_from,
            )
            for total, maps in zip(varying, layers, strict=True)
        ]


def _weights_of(layer: nn.Module) -> Tensor:
    """Return all of a layer's kernels and matrices as one vector."""
    kernels = [parameter.detach().flatten() for parameter in layer.parameters() if parameter.ndim > 1]
    return torch.cat(kernels) if kernels else torch.zeros(0)


def _credit(logits: Tensor, labels: Tensor) -> Tensor:
    """Count right answers. A tie is a guess and earns half; a logit that is not finite makes the count NaN."""
    margin = (logits[:, 0] - logits[:, 1]) * (1 - 2 * labels)
    return ((margin.sign() + 1) / 2 + 0 * margin).sum()

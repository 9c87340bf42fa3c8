"""A two-stream network in training, and what can be measured of it at any step."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from vplab_core.system.memory import keep_freed_memory

from vplab_model.networks.devices import upload
from vplab_model.networks.engines.fast import FastEngine
from vplab_model.networks.network import Engine, Maps, PlainEngine, TwoStream
from vplab_model.replications.manenti.images import Batches, Canvas, Stimuli, to_levels
from vplab_model.replications.manenti.probes import measure_layer

_UPLOAD_BYTES = 4_000_000
_EVALUATED_AT_ONCE = 128  # images


class Learner:
    """A two-stream network with its optimiser. `train` never waits for a GPU, so that the GPU is kept busy."""

    def __init__(self, canvas: Canvas, network: TwoStream, *, fast: bool) -> None:
        self.canvas = canvas
        self.settings = canvas.settings
        self.network = network.to(memory_format=torch.channels_last)
        self.device = network.readout.device
        self.engine: Engine = FastEngine(network) if fast else PlainEngine(network)
        self.stimuli = Stimuli.of(canvas.trained)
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
        self, stimuli: Stimuli, count: int, rng: np.random.Generator, *, together: int = 1
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the logits (target, reference) and the labels of `count` batches, evaluating `together` at a time."""
        batches = Batches(self.canvas, stimuli)
        labels = upload(batches.labels, self.device)
        reference_rows = upload(batches.reference_rows, self.device)
        for stack in _draw_for_upload(batches, count, rng):
            for patches in torch.split(upload(stack, self.device), together):
                scores_by_batch = self.engine.scores(patches.flatten(0, 1), batches.window).view(len(patches), -1)
                for scores in scores_by_batch:
                    yield torch.stack([scores[: batches.n_targets], scores.index_select(0, reference_rows)], 1), labels

    def train(self, steps: int, rng: np.random.Generator) -> Iterator[Tensor]:
        """Train by stochastic gradient descent on the cross-entropy, as in Manenti et al. (2023).

        Yields
        ------
        Tensor
            For each of `steps` batches, its accuracy before its update: a scalar in 0…1 that stays on the device.
        """
        for logits, labels in self._answers(self.stimuli, steps, rng):
            loss = functional.cross_entropy(logits.softmax(1) if self.settings.second_softmax else logits, labels)
            self._optimiser.zero_grad()
            torch.autograd.backward(loss)
            self._optimiser.step()
            yield _credit(logits.detach(), labels) / len(labels)

    @torch.no_grad()
    def accuracy(self, stimuli: Stimuli, rng: np.random.Generator) -> float:
        """Return the share of right answers to at least `evaluation_images` fresh images. A tie earns half."""
        n_targets = len(stimuli.targets) * len(stimuli.offsets_deg)
        n_batches = math.ceil(self.settings.evaluation_images / n_targets)
        together = max(_EVALUATED_AT_ONCE // (n_targets + 1), 1)  # a batch also holds a reference
        answers = self._answers(stimuli, n_batches, rng, together=together)
        return float(sum(_credit(logits, labels) for logits, labels in answers)) / (n_batches * n_targets)

    def weight_changes(self) -> list[float]:
        """Return ‖W − W₀‖ / ‖W‖ for each layer's kernels, without biases, as the authors' code measures it."""
        changes = []
        for layer, first in zip(self.network.layers, self._first_weights, strict=True):
            now = _weights_of(layer)
            changes.append(float((now - first).norm() / now.norm()))
        return changes

    @torch.no_grad()
    def probe(self) -> list[dict[str, float]]:
        """Measure each layer on all offsets at the probe frequencies, averaged over phases.

        Returns
        -------
        list of dict
            What `measure_layer` finds in each layer, from the first to the last.
        """
        settings = self.settings
        probes = self.canvas.probes()
        targets = [self.canvas.target(target) for target in probes.targets]
        window = self.canvas.window(probes._replace(targets=targets))
        totals: list[Tensor] = []
        for phase in np.arange(settings.probe_phases) * 360 / settings.probe_phases:
            grey = np.concatenate([self.canvas.draw(window, target, probes.offsets_deg, phase) for target in targets])
            layers = self.engine.maps(upload(to_levels(grey)[:, None], self.device), window)
            if not totals:
                totals = [_zeros_for(maps) for maps in layers]
            for total, maps in zip(totals, layers, strict=True):
                total.index_add_(0, maps.channels.cpu(), maps.varying.transpose(0, 1).cpu().double().contiguous())
        # No measure depends on scale, so sums over phases serve as means. The shared responses are the same at every
        # phase, so their sum is a multiple of the last.
        return [
            measure_layer(
                varying=total.transpose(0, 1).numpy(),
                shared=settings.probe_phases * maps.shared.cpu().double().numpy(),
                n_frequencies=len(targets),
                sioi_from=settings.sioi_from,
            )
            for total, maps in zip(totals, layers, strict=True)
        ]


def _draw_for_upload(batches: Batches, count: int, rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    """Yield `count` batches in stacks that each go to the device in one copy."""
    while count:
        first = batches.draw(rng)
        in_stack = min(count, max(_UPLOAD_BYTES // first.size, 1))
        rest = [batches.draw(rng) for _ in range(in_stack - 1)]
        yield np.stack([first, *rest])
        count -= in_stack


def _zeros_for(maps: Maps) -> Tensor:
    """Return zeros in which to sum a layer's varying responses, shaped (all channels, images, positions)."""
    n_images, _, n_positions = maps.varying.shape
    return torch.zeros(len(maps.shared), n_images, n_positions, dtype=torch.float64)


def _weights_of(layer: nn.Module) -> Tensor:
    """Return all of a layer's kernels and matrices as one vector."""
    kernels = [parameter.detach().flatten() for parameter in layer.parameters() if parameter.ndim > 1]
    return torch.cat(kernels) if kernels else torch.zeros(0)


def _credit(logits: Tensor, labels: Tensor) -> Tensor:
    """Count right answers. A tie is a guess and earns half; a logit that is not finite makes the count NaN."""
    lead_of_first = logits[:, 0] - logits[:, 1]
    margin = torch.where(labels == 0, lead_of_first, -lead_of_first)
    credit = (margin.sign() + 1) / 2
    return torch.where(margin.isfinite(), credit, torch.nan).sum()

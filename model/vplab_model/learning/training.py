"""One run of the two-stream study: train a network and measure it at each checkpoint."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_course.forms.design import Condition, TiltGroup
from vplab_course.indices import learning_index, specificity_index

from vplab_model.devices import upload
from vplab_model.learning.fast import FastEngine
from vplab_model.learning.images import Canvas, Task, to_levels
from vplab_model.learning.network import Engine, PlainEngine, TwoStream
from vplab_model.learning.probes import measure_layer
from vplab_model.learning.weights import Weights, keep_weights, load_backbone
from vplab_model.sweep import Context, Measurements

_UPLOAD_BYTES = 4_000_000
_SHIFT_DIRECTION_DEG = 225  # only a diagonal has room for 8°


def shifted(condition: Condition, distance_deg: float) -> Condition:
    """Return a condition moved down and to the left."""
    x, y = condition.position_deg
    x += distance_deg * math.cos(math.radians(_SHIFT_DIRECTION_DEG))
    y += distance_deg * math.sin(math.radians(_SHIFT_DIRECTION_DEG))
    place = {"eccentricity_deg": math.hypot(x, y), "direction_deg": math.degrees(math.atan2(y, x))}
    return condition.model_copy(update=place)


class Learner:
    """A network in training. Nothing in `train` waits for the device."""

    def __init__(self, canvas: Canvas, group: TiltGroup, network: TwoStream, *, fast: bool) -> None:
        self.canvas, self.group, self.settings = canvas, group, canvas.settings
        self.network = network.to(memory_format=torch.channels_last)
        self.device = network.readout.device
        self.engine: Engine = FastEngine(network) if fast else PlainEngine(network)
        self.conditions = canvas.design.conditions(group)
        self._optimiser = torch.optim.SGD(
            [parameter for parameter in network.parameters() if parameter.requires_grad],
            lr=self.settings.learning_rate,
            momentum=self.settings.momentum,
            weight_decay=self.settings.weight_decay,
            fused=self.device.type in ("cpu", "cuda"),
        )

    def _answers(
        self, conditions: Sequence[Condition], count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the logits (target, reference) and labels of `count` batches, uploaded many at a time."""
        task = Task(self.canvas, conditions, self.group.signed_offsets_deg)
        labels, references = upload(task.labels, self.device), upload(task.reference_rows, self.device)
        while count:
            batches = [task.draw(rng)]
            batches += [task.draw(rng) for _ in range(min(count, _UPLOAD_BYTES // batches[0].size) - 1)]
            count -= len(batches)
            for patches in upload(np.stack(batches), self.device):
                scores = self.engine.scores(patches, task.window)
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
        return float(sum(_credit(*answer) for answer in self._answers(conditions, count, rng))) / (count * size)

    @torch.no_grad()
    def probe(self) -> list[dict[str, float]]:
        """Measure each layer on all offsets at the probe frequencies, averaged over phases."""
        settings, base = self.settings, self.canvas.design.stimulus
        conditions = [base.model_copy(update={"frequency_cpd": f}) for f in settings.probe_frequencies_cpd]
        window, offsets = self.canvas.window(conditions), self.group.signed_offsets_deg
        totals: list[list[Tensor]] = []
        for phase in np.arange(settings.probe_phases) * 360 / settings.probe_phases:
            patches = to_levels(np.concatenate([self.canvas.draw(window, c, offsets, phase) for c in conditions]))
            layers = self.engine.maps(upload(patches[:, None], self.device), window)
            totals = totals or [[torch.zeros(part.shape, dtype=torch.float64) for part in maps] for maps in layers]
            for total, maps in zip(totals, layers, strict=True):
                total[0] += maps.varying.cpu()
                total[1] += maps.shared.cpu()
        # No measure depends on scale, so sums serve as means.
        return [measure_layer(a.numpy(), b.numpy(), len(conditions), settings.sioi_from) for a, b in totals]


def _credit(logits: Tensor, labels: Tensor) -> Tensor:
    """Count right answers. A tie is a guess and earns half; a logit that is not finite makes the count NaN."""
    margin = (logits[:, 0] - logits[:, 1]) * (1 - 2 * labels)
    return ((margin.sign() + 1) / 2 + 0 * margin).sum()


@dataclass(frozen=True)
class LearningRun:
    """The work of one run, as the sweep runner takes it."""

    canvas: Canvas
    group: TiltGroup
    weights: Weights
    engine: str | None
    """"fast" or "plain". None is the fast one on a CPU alone, and is settled where the run is done."""
    keeps_weights: bool = False

    def learner(self, seed: int, device: torch.device) -> Learner:
        """Build the network. Random weights depend on `seed` alone."""
        settings = self.canvas.settings
        backbone = load_backbone(settings.backbone, self.weights, seed)
        fast = device.type == "cpu" if self.engine is None else self.engine == "fast"
        return Learner(self.canvas, self.group, TwoStream(backbone, settings).to(device), fast=fast)

    def trained(self, context: Context) -> TwoStream:
        """Train the run's network again, without measuring it."""
        learner = self.learner(context.seed, torch.device(context.device))
        for _ in learner.train(self.canvas.settings.steps, np.random.default_rng(context.seed)):
            pass
        return learner.network

    def __call__(self, context: Context) -> Measurements:
        """Train, and measure at step 0 and at each checkpoint."""
        settings = self.canvas.settings
        learner = self.learner(context.seed, torch.device(context.device))
        batches: list[Tensor] = []
        layers = [{"step": 0, "layer": n, **row} for n, row in enumerate(learner.probe(), 1)]
        checkpoints = []
        for step, accuracy in enumerate(learner.train(settings.steps, np.random.default_rng(context.seed)), 1):
            batches.append(accuracy)
            if step in settings.measured_steps:
                # Evaluation has its own generator, so that the choice of checkpoints does not change training.
                rng = np.random.default_rng(derive_seed(context.seed, "evaluation", step))
                checkpoints.append(self._checkpoint(learner, step, float(batches[0]), rng))
                layers += [{"step": step, "layer": n, **row} for n, row in enumerate(learner.probe(), 1)]
            context.report(step / settings.steps)
        rng = np.random.default_rng(derive_seed(context.seed, "distances"))
        tables = {
            "networks": pd.DataFrame(checkpoints),
            "layers": pd.DataFrame(layers),
            "batches": pd.DataFrame({"step": range(settings.steps), "accuracy": torch.stack(batches).tolist()}),
            "distances": pd.DataFrame(self._distances(learner, float(batches[0]), checkpoints[-1]["accuracy"], rng)),
        }
        if self.keeps_weights:
            keep_weights(learner.network, context.folder)
        return Measurements(tables, {"engine": "fast" if isinstance(learner.engine, FastEngine) else "plain"})

    def _checkpoint(self, learner: Learner, step: int, baseline: float, rng: np.random.Generator) -> dict[str, Any]:
        accuracy = learner.accuracy(learner.conditions, rng)
        if math.isnan(accuracy):
            raise UserError(f"Training diverged by step {step}. Lower network.learning_rate.")
        row = {"step": step, "accuracy": accuracy, "li": learning_index(baseline, accuracy)}
        for test in self.canvas.design.tests:
            conditions = self.canvas.design.conditions(self.group, test.name)
            transfer = math.nan if self.canvas.fault(conditions) else learner.accuracy(conditions, rng)
            row |= {
                f"accuracy_{test.name}": transfer,
                f"si_{test.name}": specificity_index(baseline, accuracy, transfer),
            }
        return row

    def _distances(
        self, learner: Learner, baseline: float, trained: float, rng: np.random.Generator
    ) -> Iterator[dict[str, float]]:
        for distance in self.canvas.settings.distances_deg:
            conditions = [shifted(condition, distance) for condition in learner.conditions]
            if not self.canvas.fault(conditions):
                moved = learner.accuracy(conditions, rng)
                yield {"distance_deg": distance, "accuracy": moved, "si": specificity_index(baseline, trained, moved)}

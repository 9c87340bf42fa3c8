"""One run of the two-stream study: train a network and measure it at each checkpoint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed, fingerprint
from vplab_course.indices import learning_index, specificity_index

from vplab_model.networks.backbones import BUILT_IN
from vplab_model.networks.engines.fast import FastEngine
from vplab_model.networks.network import TwoStream, wants_fast_engine
from vplab_model.networks.weights import Weights, keep_weights, load_backbone
from vplab_model.replications.manenti.images import Canvas, NearerTest, Stimuli
from vplab_model.replications.manenti.training import Learner
from vplab_model.sweep import Context, Measurements

Probe = list[dict[str, float]]
"""The measures of each layer, from the first to the last."""
_first_probes: dict[str, Probe] = {}
"""A cache of the probes of untrained networks, which are the same for all runs with the same weights and stimuli."""


@dataclass(frozen=True)
class LearningRun:
    """The work of a `Job` that trains and measures one two-stream network."""

    canvas: Canvas
    tests: dict[str, Stimuli]
    """The stimuli of each transfer test, by the name of its task."""
    weights: Weights
    engine: str | None
    """Either "fast" or "plain". None leaves the choice to the machine that does the run."""
    keeps_weights: bool = False

    def learner(self, seed: int, device: torch.device) -> Learner:
        """Build the network. Random weights depend on `seed` alone."""
        settings = self.canvas.settings
        backbone = load_backbone(settings.backbone, self.weights, seed)
        network = TwoStream(backbone, settings).to(device)
        return Learner(self.canvas, network, fast=wants_fast_engine(self.engine, device))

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
        accuracies: list[Tensor] = []
        layers = _layer_rows(learner, 0, self._first_probe(learner))
        checkpoints = []
        for step, accuracy in enumerate(learner.train(settings.steps, np.random.default_rng(context.seed)), 1):
            accuracies.append(accuracy)
            if step in settings.measured_steps:
                checkpoints.append(self._checkpoint(learner, step, baseline=float(accuracies[0]), seed=context.seed))
                layers += _layer_rows(learner, step, learner.probe())
            context.report(step / settings.steps)
        distances = self._distances(
            learner, baseline=float(accuracies[0]), trained=checkpoints[-1]["accuracy"], seed=context.seed
        )
        tables = {
            "networks": pd.DataFrame(checkpoints),
            "layers": pd.DataFrame(layers),
            "batches": pd.DataFrame({"step": range(settings.steps), "accuracy": torch.stack(accuracies).tolist()}),
            "distances": pd.DataFrame(distances),
        }
        if self.keeps_weights:
            keep_weights(learner.network, context.folder)
        details: dict[str, Any] = {"engine": "fast" if isinstance(learner.engine, FastEngine) else "plain"}
        if nearer := self._nearer_tests():
            details["nearer_deg"] = {name: test.distance_deg for name, test in nearer.items()}
        return Measurements(tables, details)

    def _first_probe(self, learner: Learner) -> Probe:
        """Probe the untrained network, or recall that of an earlier run with the same weights and stimuli."""
        if self.weights.random or self.canvas.settings.backbone not in BUILT_IN:  # the weights may follow the seed
            return learner.probe()
        stimuli = repr(self.canvas.probes()), self.canvas.settings.plain()
        rounding = type(learner.engine).__name__, str(learner.device), torch.get_num_threads()
        key = fingerprint([self.weights.identity, stimuli, rounding, torch.backends.cudnn.allow_tf32])
        if key not in _first_probes:
            _first_probes[key] = learner.probe()
        return _first_probes[key]

    def _nearer_tests(self) -> dict[str, NearerTest]:
        """Return a stand-in for each test that lies off the canvas, by the name that it has in the tables' columns."""
        found = {name: self.canvas.nearer(stimuli) for name, stimuli in self.tests.items()}
        return {f"{name}_nearer": nearer for name, nearer in found.items() if nearer}

    def _checkpoint(self, learner: Learner, step: int, *, baseline: float, seed: int) -> dict[str, Any]:
        """Return the accuracy and the learning index, and each test's accuracy and specificity index."""
        # Evaluation has its own generator, so that the choice of checkpoints does not change training.
        rng = np.random.default_rng(derive_seed(seed, "evaluation", step))
        accuracy = learner.accuracy(learner.stimuli, rng)
        if math.isnan(accuracy):
            raise UserError(f"Training diverged by step {step}. Lower network.learning_rate.")
        transfers = {}
        for name, stimuli in self.tests.items():
            transfers[name] = math.nan if self.canvas.fault(stimuli) else learner.accuracy(stimuli, rng)
        for name, nearer in self._nearer_tests().items():
            transfers.setdefault(name, learner.accuracy(nearer.stimuli, rng))
        row = {"step": step, "accuracy": accuracy, "li": learning_index(baseline, accuracy)}
        for name, transfer in transfers.items():
            row[f"accuracy_{name}"] = transfer
            row[f"si_{name}"] = specificity_index(baseline, accuracy, transfer)
        return row

    def _distances(self, learner: Learner, *, baseline: float, trained: float, seed: int) -> Iterator[dict[str, float]]:
        """Yield the accuracy and the specificity at each distance from the trained place that fits the canvas."""
        rng = np.random.default_rng(derive_seed(seed, "distances"))
        for distance in self.canvas.settings.distances_deg:
            stimuli = learner.stimuli.shifted(distance)
            if not self.canvas.fault(stimuli):
                moved = learner.accuracy(stimuli, rng)
                yield {"distance_deg": distance, "accuracy": moved, "si": specificity_index(baseline, trained, moved)}


def _layer_rows(learner: Learner, step: int, probe: Probe) -> list[dict[str, float]]:
    rows = []
    for layer, (measures, change) in enumerate(zip(probe, learner.weight_changes(), strict=True), 1):
        rows.append({"step": step, "layer": layer, **measures, "weight_change": change})
    return rows

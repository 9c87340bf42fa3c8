"""One run of the invariance study: train a network, or leave it untrained, and take every measure."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from PIL import Image
from vplab_core.provenance import derive_seed
from vplab_stimuli.objects.views import ViewSet
from vplab_stimuli.transformations import TRANSFORMATIONS

from vplab_model.invariance import measures
from vplab_model.invariance.batches import Images
from vplab_model.invariance.networks import PIXELS, Network
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.invariance.training import CHECKPOINT, Trainer
from vplab_model.learning.weights import keep_weights
from vplab_model.sweep import Context, Measurements

UNTRAINED = "untrained"
_EXAMPLES = 5


def build_network(name: str, trained_on: str, training: Images, settings: InvarianceSettings) -> Network:
    """Return a new network on the images' device, normalised for what it will be trained on."""
    statistics = training.mean_and_sd("none" if trained_on == UNTRAINED else trained_on)
    network = Network(name, len(set(training.views.classes)), settings, *statistics)
    network.to(training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def curves_of(trained_on: str) -> list[str]:
    """Return the transformations whose curves a run measures: its own, or all for a baseline."""
    return [trained_on] if trained_on in TRANSFORMATIONS else list(TRANSFORMATIONS)


@dataclass(frozen=True)
class InvarianceRun:
    """The work of one run, as the sweep runner takes it."""

    network: str
    trained_on: str
    repeat: int
    training: ViewSet
    tests: dict[str, ViewSet]
    settings: InvarianceSettings

    def __call__(self, context: Context) -> Measurements:
        """Train, then measure."""
        training = Images(self.training, torch.device(context.device))
        torch.manual_seed(context.seed)
        network = build_network(self.network, self.trained_on, training, self.settings)
        details: dict[str, object] = {"training_objects": len(self.training)}
        tables = {}
        if self.trained_on != UNTRAINED:
            rule = Trainer(network, training, self.trained_on, self.settings).train(context)
            details |= {"steps": len(rule.averages), "converged": rule.converged(self.settings)}
            tables["loss"] = pd.DataFrame({"step": range(1, len(rule.averages) + 1), "loss": rule.averages})[::10]
            if self.settings.keep_weights:
                keep_weights(network, context.folder)
        if self.network == PIXELS:
            details["pictures"] = {name: _picture(Images(views, training.device)) for name, views in self.tests.items()}
        with torch.no_grad():
            tables |= self._measure(network.eval(), training, context)
        for path in context.folder.glob(f"*{CHECKPOINT}"):  # with any that a kill left half written
            path.unlink()
        return Measurements(tables, details)

    def _measure(self, network: Network, training: Images, context: Context) -> dict[str, pd.DataFrame]:
        settings = self.settings
        choice, pairs, curves = [], [], []
        cases = [(test_set, name) for test_set in self.tests for name in TRANSFORMATIONS]
        for index, (test_set, name) in enumerate(cases):
            images, labels = Images(self.tests[test_set], training.device), {"tested_on": name, "test_set": test_set}
            # Every network of a repeat meets the same trials.
            rngs = np.random.default_rng(derive_seed("test", self.repeat, test_set, name)).spawn(3)
            accuracy = measures.choice_accuracy(network.features, images, name, settings.trials, rngs[0])
            choice.append(labels | {"accuracy": accuracy})
            if name in curves_of(self.trained_on):
                curve = measures.invariance_curve(network.features, images, name, settings.curve_objects, rngs[1])
                curves.append(curve.assign(**labels)[[*labels, *curve.columns]])
                if network.head or self.network == PIXELS:
                    accuracy = measures.same_different_accuracy(
                        network, images, training, name, settings.trials, rngs[2]
                    )
                    pairs.append(labels | {"accuracy": accuracy})
            context.report(0.7 + 0.3 * (index + 1) / len(cases))
        return {"choice": pd.DataFrame(choice), "same_different": pd.DataFrame(pairs), "curves": pd.concat(curves)}


def _picture(images: Images) -> str:
    """Return a PNG in base 64 with a row for each example object: its base view, then each transformation."""
    rng = np.random.default_rng(0)
    objects = np.linspace(0, len(images.views) - 1, _EXAMPLES).astype(np.int64)
    columns = [images.drawn(objects, name, rng).flatten(0, 2) for name in ("none", *TRANSFORMATIONS)]
    file = io.BytesIO()
    Image.fromarray((255 * torch.cat(columns, 1)).round().byte().cpu().numpy()).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()

"""One run of the invariance study: train a network, or leave it untrained, and take every measure."""

import base64
import io
import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from PIL import Image
from vplab_core.provenance import derive_seed
from vplab_core.system.memory import keep_freed_memory
from vplab_stimuli.objects.views import ViewSet
from vplab_stimuli.transformations import MAPPED, TRANSFORMATIONS

from vplab_model.networks.weights import keep_weights
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.measures import choice_accuracy, invariance_curve, same_different_accuracy
from vplab_model.replications.biscione.networks import PIXELS, Network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import CHECKPOINT, TRAINING_SHARE, Trainer
from vplab_model.sweep import Context, Measurements

UNTRAINED = "untrained"
_EXAMPLES = 5
_STEPS_PER_STORED_LOSS = 10


def build_network(name: str, training: Images, settings: InvarianceSettings, *, trained_on: str) -> Network:
    """Return a new network on the images' device, normalised for what it will be trained on."""
    mean, sd = training.mean_and_sd("none" if trained_on == UNTRAINED else trained_on)
    network = Network(name, settings, n_classes=len(set(training.views.classes)), mean=mean, sd=sd)
    network.to(training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def has_curve(*, trained_on: str, tested_on: str, test_set: str) -> bool:
    """Tell whether a run measures an invariance curve in a test.

    The two transformations whose curves are two-dimensional maps take most of the time, so they are measured on the
    novel classes alone.
    """
    return _is_compared(trained_on, tested_on) and (test_set == "novel" or tested_on not in MAPPED)


def _is_compared(trained_on: str, tested_on: str) -> bool:
    """Tell whether a test has the transformation that a run was trained with. For a baseline, every test counts."""
    return trained_on == tested_on or trained_on not in TRANSFORMATIONS


@dataclass(frozen=True, kw_only=True)
class InvarianceRun:
    """The work of a `Job` that trains and measures one network of the invariance study."""

    network: str
    trained_on: str
    repeat: int
    training: ViewSet
    tests: dict[str, ViewSet]
    settings: InvarianceSettings

    def __call__(self, context: Context) -> Measurements:
        """Train, then measure."""
        keep_freed_memory(however_large=True)
        training = Images(self.training, torch.device(context.device))
        torch.manual_seed(context.seed)
        network = build_network(self.network, training, self.settings, trained_on=self.trained_on)
        details: dict[str, object] = {"training_objects": len(self.training)}
        tables = {}
        if self.trained_on != UNTRAINED:
            rule = Trainer(network, training, self.trained_on, self.settings).train(context)
            details |= {"steps": rule.steps, "converged": rule.converged(self.settings)}
            losses = pd.DataFrame({"step": range(1, rule.steps + 1), "loss": rule.averages})
            tables["loss"] = losses[::_STEPS_PER_STORED_LOSS]
            if self.settings.keep_weights:
                keep_weights(network, context.folder)
        if self.network == PIXELS:
            details["pictures"] = {name: _picture(Images(views, training.device)) for name, views in self.tests.items()}
        with torch.no_grad():
            tables |= self._measure(network.eval(), training, context)
        for path in context.folder.glob(f"*{CHECKPOINT}"):  # also any that a killed run left half written
            path.unlink()
        return Measurements(tables, details)

    def _measure(self, network: Network, training: Images, context: Context) -> dict[str, pd.DataFrame]:
        """Test each set under each transformation, and return the tables of accuracies and of curves."""
        settings = self.settings
        choice, pairs, curves = [], [], []
        cases = list(itertools.product(self.tests, TRANSFORMATIONS))
        for number, (test_set, tested_on) in enumerate(cases, 1):
            images = Images(self.tests[test_set], training.device)
            labels = {"tested_on": tested_on, "test_set": test_set}
            seed = derive_seed("test", self.repeat, test_set, tested_on)  # a repeat's networks meet the same trials
            choice_rng, curve_rng, pairs_rng = np.random.default_rng(seed).spawn(3)
            accuracy = choice_accuracy(network.features, images, tested_on, count=settings.trials, rng=choice_rng)
            choice.append(labels | {"accuracy": accuracy})
            if has_curve(trained_on=self.trained_on, tested_on=tested_on, test_set=test_set):
                count = settings.curve_objects
                curve = invariance_curve(network.features, images, tested_on, count=count, rng=curve_rng)
                curves.append(curve.assign(**labels)[[*labels, *curve.columns]])
            if _is_compared(self.trained_on, tested_on) and (network.has_head or self.network == PIXELS):
                accuracy = same_different_accuracy(
                    network, images, tested_on, training=training, count=settings.trials, rng=pairs_rng
                )
                pairs.append(labels | {"accuracy": accuracy})
            context.report(TRAINING_SHARE + (1 - TRAINING_SHARE) * number / len(cases))
        return {"choice": pd.DataFrame(choice), "same_different": pd.DataFrame(pairs), "curves": pd.concat(curves)}


def _picture(images: Images) -> str:
    """Return a PNG in base 64 with a row for each example object: its base view, then each transformation."""
    rng = np.random.default_rng(0)
    objects = np.linspace(0, len(images.views) - 1, _EXAMPLES).astype(np.int64)
    columns = [images.drawn(objects, name, rng).flatten(0, 2) for name in ("none", *TRANSFORMATIONS)]
    file = io.BytesIO()
    Image.fromarray((255 * torch.cat(columns, 1)).round().byte().cpu().numpy()).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()

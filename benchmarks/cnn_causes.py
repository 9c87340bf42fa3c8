"""Look for the causes of two differences from Biscione and Bowers (2022), by changing one thing at a time.

    python benchmarks/cnn_causes.py STUDY OBJECTS PHOTOS [--seeds 3]

STUDY holds ResNet-18's runs of the `overnight` preset, on these objects and photographs, with `keep_weights = true`.
The first table is the similarity of different objects (U) in networks that were trained with no transformation. The
second is 5AFC accuracy on novel classes and on photographs, in networks that were trained with the tested one.
"""

import argparse
import io
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch.nn import functional
from vplab_core.system.memory import keep_freed_memory
from vplab_core.system.output import Output
from vplab_model.networks.devices import reproducible
from vplab_model.networks.weights import KEPT
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.measures import CANDIDATES, choice_accuracy
from vplab_model.replications.biscione.networks import Network
from vplab_model.replications.biscione.objects import prepare_objects
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import Trainer
from vplab_stimuli.objects import photos
from vplab_stimuli.transformations import TRANSFORMATIONS, draw_values

CPU = torch.device("cpu")
NETWORK = "resnet18"
AUTHORS_MEAN, AUTHORS_SD = 0.06, 0.14
STEPS = 120  # of a network that is trained again. With no transformation, its loss is near 0 by then
TRIALS = 70


@dataclass(frozen=True)
class Altered(Images):
    """Images in which the object has another size, brightness or background."""

    size: float = 1
    gain: float = 1
    background: float = 0

    def at(self, objects, transformation, values):
        images = super().at(objects, transformation, values)
        shrunk = torch.eye(2, 3).expand(len(images), 2, 3) / self.size
        grid = functional.affine_grid(shrunk, list(images.shape), align_corners=False)
        images = functional.grid_sample(images, grid, mode="nearest", align_corners=False)
        return torch.where(images > 0, (self.gain * images).clamp(max=1), self.background)


@dataclass(frozen=True)
class FromViews:
    """Stands for a set of objects, whose images each have a base view of their own."""

    views: object
    base_view: np.ndarray

    def __getattr__(self, name):
        return getattr(self.views, name)


def unit(features):
    return functional.normalize(features.double(), dim=-1)


@torch.no_grad()
def uniformities(features, images, rng):
    """Return the mean U over the six transformations, by three rules on the same activations."""
    objects = np.arange(len(images.views))
    base = unit(features(images.drawn(objects, "none", rng)))
    different = ~torch.eye(len(objects), dtype=torch.bool)
    rows = []
    for name in TRANSFORMATIONS:
        moved = unit(features(images.drawn(objects, name, rng)))
        rows.append(
            {
                "ours": float((base @ moved.T)[different].mean()),
                "the authors' code": float((base @ moved.T).mean()),  # it draws any object, even the same one
                "both transformed": float((moved @ moved.T)[different].mean()),
            }
        )
    return pd.DataFrame(rows).mean()


def trained_again(images, settings, **normalisation):
    torch.manual_seed(0)
    network = build_network(NETWORK, images, settings, trained_on="none")
    if normalisation:
        network = Network(NETWORK, settings, n_classes=len(set(images.views.classes)), **normalisation)
    trainer = Trainer(network, images, "none", settings)
    for step in range(STEPS):
        trainer.step(step)
    return network.eval()


def kept(study, training, settings, *, trained_on, seed):
    (path,) = study.glob(f"invariance/*/{NETWORK}/{trained_on}_*_seed-{seed}/{KEPT}")
    network = build_network(NETWORK, Images(training, CPU), settings, trained_on=trained_on)
    network.load_state_dict(safetensors.torch.load_file(path))
    return network.eval()


def uniformity_rows(study, training, novel, settings):
    def measured(network, images):
        return uniformities(network.features, images, np.random.default_rng(0))

    plain = Images(novel, CPU)
    yield "As it was run", measured(kept(study, training, settings, trained_on="none", seed=1), plain)
    earlier = settings.model_copy(update={"layer": "avgpool"})
    yield "One layer earlier", measured(kept(study, training, earlier, trained_on="none", seed=1), plain)
    yield f"Trained for {STEPS} steps", measured(trained_again(Images(training, CPU), settings), plain)
    normalised = trained_again(Images(training, CPU), settings, mean=AUTHORS_MEAN, sd=AUTHORS_SD)
    yield "  with the authors' normalisation", measured(normalised, plain)
    for name, change in ("  on grey", {"background": 0.25}), ("  at 70% of the size", {"size": 0.7}):
        network = trained_again(Altered(training, CPU, **change), settings)
        yield name, measured(network, Altered(novel, CPU, **change))


def by_the_authors_trials(features, images, transformation, *, count, rng):
    """Score trials in which a distractor may be the target, and only the match has the target's random view."""
    objects = rng.integers(len(images.views), size=(count, 1 + CANDIDATES))
    views = rng.integers(len(images.views.viewpoints), size=objects.shape)
    objects[:, 1], views[:, 1] = objects[:, 0], views[:, 0]
    values = draw_values(transformation, objects.size, len(images.views.viewpoints), rng)
    shown = Images(FromViews(images.views, views.ravel()), CPU).at(objects.ravel(), transformation, values)
    found = unit(torch.cat([features(batch) for batch in shown.split(256)])).reshape(count, 1 + CANDIDATES, -1)
    return float(((found[:, 1:] * found[:, :1]).sum(2).argmax(1) == 0).double().mean())


@torch.no_grad()
def photo_rows(study, training, tests, settings):
    novel, usual, with_tomatoes = (Images(tests[name], CPU) for name in ("novel", "photos", "with tomatoes"))
    cases = {
        "Novel classes": (choice_accuracy, novel),
        "Photographs": (choice_accuracy, usual),
        "  not darkened": (choice_accuracy, Altered(usual.views, CPU, gain=1 / settings.photo_gain)),
        "  at 70% of the size": (choice_accuracy, Altered(usual.views, CPU, size=0.7)),
        "  on grey": (choice_accuracy, Altered(usual.views, CPU, background=0.25)),
        "  with tomatoes": (choice_accuracy, with_tomatoes),
        "Novel classes, in the authors' trials": (by_the_authors_trials, novel),
        "Photographs, in the authors' trials": (by_the_authors_trials, usual),
        "  with tomatoes too": (by_the_authors_trials, with_tomatoes),
    }
    for seed in range(1, settings.seeds + 1):
        for name in TRANSFORMATIONS:
            network = kept(study, training, settings, trained_on=name, seed=seed)
            for case, (measure, images) in cases.items():
                rng = np.random.default_rng([seed, TRANSFORMATIONS.index(name)])
                accuracy = measure(network.features, images, name, count=TRIALS, rng=rng)
                yield {"case": case, "seed": seed, "accuracy": 100 * accuracy}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "study", "objects", "photos":
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    folders = {"objects": str(options.objects), "photos": str(options.photos)}
    (settings,) = InvarianceSettings(preset="overnight", networks=(NETWORK,), seeds=options.seeds, **folders).parts()

    def prepared():
        return prepare_objects(options.study, settings, workers=1, output=Output(io.StringIO()))

    objects = prepared()
    with mock.patch.object(photos, "_LEFT_OUT", ""):
        tests = objects.tests | {"with tomatoes": prepared().tests["photos"]}
    (training,) = objects.training.values()
    keep_freed_memory(however_large=True)
    with reproducible(1, tf32=False):
        table = pd.DataFrame(dict(uniformity_rows(options.study, training, tests["novel"], settings))).T
        print(table.round(2).to_string(), flush=True)
        rows = pd.DataFrame(photo_rows(options.study, training, tests, settings))
    by_seed = rows.groupby(["case", "seed"], sort=False)["accuracy"].mean()
    print(by_seed.groupby("case", sort=False).agg(["mean", "sem"]).round(1).to_string())


if __name__ == "__main__":
    main()

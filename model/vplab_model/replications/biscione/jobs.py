"""Making the jobs of the invariance study, and estimating their time and disk space."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from vplab_core.provenance import derive_seed, fingerprint
from vplab_participants import runs
from vplab_stimuli.objects.views import VIEWPOINTS
from vplab_stimuli.transformations import TRANSFORMATIONS, curve_values

from vplab_model.networks.devices import reproducible
from vplab_model.replications.biscione.measures import IMAGES_PER_TRIAL
from vplab_model.replications.biscione.networks import PIXELS, Network
from vplab_model.replications.biscione.objects import Objects, select_shapes
from vplab_model.replications.biscione.run import UNTRAINED, InvarianceRun, has_curve
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.timing import NetworkCost, time_networks, time_rendering
from vplab_model.settings import ComputeSettings
from vplab_model.sweep import Job

# These settings do not change a variant's name. They only choose which runs are done and what is kept of them, or are
# covered by the objects' own description.
_NOT_IN_VARIANT = {
    "preset",
    "networks",
    "transformations",
    "seeds",
    "objects",
    "photos",
    "training_classes",
    "novel_classes",
    "checkpoint_interval_s",
    "keep_weights",
}
# The typical numbers of steps until the stopping rule ends a run, as measured with 108 objects.
_STEPS_IF_EASY, _STEPS_IF_HARD = 400, 900
_STEPS_OF_SLOW_LEARNERS = {"alexnet": 2000, "vgg11": 1500, "vgg19": 1300, "resnet50": 2600, "densenet201": 1300}
_SIDE_THAT_FITS_ALL_NETWORKS_PX = 64
_CHECKPOINT_COPIES = 3  # the weights, and Adam's two moments of each


class _GridPoint(NamedTuple):
    """One run's place in the study's grid."""

    network: str
    trained_on: str
    objects_per_class: int
    """The number of training objects in each class. It is 0 for a baseline, which is not trained."""
    repeat: int


def _grid(settings: InvarianceSettings, sizes: Sequence[int]) -> Iterator[_GridPoint]:
    networks = dict.fromkeys(settings.networks)
    trainings = dict.fromkeys(("none", *settings.transformations))
    for repeat in range(1, settings.seeds + 1):
        for network in (PIXELS, *networks):
            yield _GridPoint(network, UNTRAINED, objects_per_class=0, repeat=repeat)
        for size, network, trained_on in itertools.product(sizes, networks, trainings):
            yield _GridPoint(network, trained_on, objects_per_class=size, repeat=repeat)


def check_networks(settings: InvarianceSettings) -> None:
    """Refuse a layer or an image size that a network does not have, before any work is done."""
    if not settings.layer and settings.image_px >= _SIDE_THAT_FITS_ALL_NETWORKS_PX:
        return
    with torch.device("meta"):
        for name in settings.networks:
            Network(name, settings, n_classes=2, mean=0, sd=1)


def plan_runs(root: Path, settings: InvarianceSettings, objects: Objects) -> list[Job]:
    """Return a job for each run and baseline, below `root`."""
    main_size = next(iter(objects.training))
    resolved = {
        "invariance": settings.model_dump(mode="json", exclude=_NOT_IN_VARIANT),
        "objects": objects.describe() | {"main_size": main_size},
    }
    corrected = settings.embedding == "code"
    identity = resolved | runs.CORRECTED_EMBEDDING if corrected else resolved
    variant = f"{objects.kind}_{settings.image_px}px_{fingerprint(identity)[:6]}"
    jobs = []
    for network, trained_on, size, repeat in _grid(settings, list(objects.training)):
        labels = {
            "variant": variant,
            "network": network,
            "trained_on": trained_on,
            "objects_per_class": size,
            "seed": repeat,
        }
        work = InvarianceRun(
            network=network,
            trained_on=trained_on,
            repeat=repeat,
            training=objects.training[size or main_size],
            tests=objects.tests,
            settings=settings,
        )
        folder = root / variant / network / f"{trained_on}_{size}-objects_seed-{repeat}"
        # A network starts from the same weights whatever it is trained on, and those are its untrained baseline.
        seed = derive_seed(network, repeat)
        # The corrected embedding changes no other network, so their finished runs can be adopted.
        recipe = resolved if corrected and network != "same-different" else None
        jobs.append(Job(folder=folder, labels=labels, settings=identity, seed=seed, work=work, recipe=recipe))
    return jobs


def _measured_images(trained_on: str, settings: InvarianceSettings) -> int:
    """Count the images that a run passes through its network after training."""
    test_sets = ["trained", "novel"] if settings.photos is None else ["trained", "novel", "photos"]
    images = 0
    for test_set, tested_on in itertools.product(test_sets, TRANSFORMATIONS):
        images += IMAGES_PER_TRIAL * settings.trials
        if has_curve(trained_on=trained_on, tested_on=tested_on, test_set=test_set):
            images += settings.curve_objects * len(curve_values(tested_on, len(VIEWPOINTS)))
    return images


def _typical_steps(point: _GridPoint) -> int:
    if point.trained_on == UNTRAINED:
        return 0
    if point.trained_on == "none":
        return _STEPS_IF_EASY
    if point.trained_on in ("brightness", "contrast") and point.network != "same-different":
        return _STEPS_IF_EASY
    return _STEPS_OF_SLOW_LEARNERS.get(point.network, _STEPS_IF_HARD)


def _run_seconds(point: _GridPoint, costs: dict[str, NetworkCost], settings: InvarianceSettings) -> float:
    if point.network == PIXELS:
        return 0
    cost = costs[point.network]
    training_s = cost.step_s * min(_typical_steps(point), settings.max_steps)
    return training_s + cost.image_s * _measured_images(point.trained_on, settings)


def estimate(folder: Path, settings: InvarianceSettings, device: str, workers: int, compute: ComputeSettings) -> str:
    """Time each network and the renderer on this machine, and say what the whole grid will take."""
    shapes = select_shapes(folder, settings).shapes
    with reproducible(compute.threads, tf32=compute.tf32):
        costs = time_networks(settings, device)
        render_s = time_rendering(shapes, settings.image_px)  # the networks' stand-ins have warmed the renderer up
    grid = list(_grid(settings, settings.objects_per_class))
    trained = [point for point in grid if point.trained_on != UNTRAINED]
    hours = sum(_run_seconds(point, costs, settings) for point in grid) / 3600
    view_bytes = len(shapes) * len(VIEWPOINTS) * settings.image_px**2
    checkpoint_bytes = workers * _CHECKPOINT_COPIES * max(cost.weight_bytes for cost in costs.values())
    if settings.keep_weights:
        checkpoint_bytes += sum(costs[point.network].weight_bytes for point in trained)
    step_times = ", ".join(f"{name} {cost.step_s:.2f}" for name, cost in costs.items())
    return (
        f"{len(trained)} training runs and {len(grid) - len(trained)} baselines.\n"
        f"Measured on {device}, seconds a step: {step_times}.\n"
        f"Time: about {hours:.1f} hours of runs, or {hours / workers:.1f} with {workers} at once, "
        "if the stopping rule ends each after the usual number of steps; "
        f"and {render_s / 60:.0f} core-minutes of rendering.\n"
        f"Disk: {view_bytes / 1e9:.1f} GB of views and {checkpoint_bytes / 1e9:.1f} GB of checkpoints."
    )

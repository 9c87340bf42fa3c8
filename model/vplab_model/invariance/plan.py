"""From settings to the jobs of the invariance study, and to an estimate of their cost."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from vplab_core.provenance import derive_seed, fingerprint
from vplab_core.storage import runs
from vplab_stimuli.objects.render import Shape, cache_views
from vplab_stimuli.objects.views import VIEWPOINTS, ViewSet
from vplab_stimuli.transformations import TRANSFORMATIONS, curve_values

from vplab_model.devices import reproducible
from vplab_model.invariance.batches import Images
from vplab_model.invariance.measures import CANDIDATES
from vplab_model.invariance.networks import PIXELS, Network
from vplab_model.invariance.objects import Objects, select_shapes
from vplab_model.invariance.run import UNTRAINED, InvarianceRun, build_network, curves_of
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.invariance.training import Trainer
from vplab_model.settings import ComputeSettings
from vplab_model.sweep import Job

# These choose runs, or are covered by the objects' own description. They are no part of a variant.
_NOT_IN_VARIANT = {
    *("preset", "networks", "transformations", "seeds", "objects", "photos"),
    *("training_classes", "novel_classes", "checkpoint_interval_s", "keep_weights"),
}
_ASSUMED_STEPS = 2000


def _grid(settings: InvarianceSettings, sizes: Iterable[int]) -> Iterator[tuple[str, str, int, int]]:
    """Yield each run's network, what it is trained on, objects per class and repeat."""
    networks, trained = dict.fromkeys(settings.networks), dict.fromkeys(("none", *settings.transformations))
    for repeat in range(1, settings.seeds + 1):
        yield from ((network, UNTRAINED, 0, repeat) for network in (PIXELS, *networks))
        yield from ((n, name, size, repeat) for size, n, name in itertools.product(sizes, networks, trained))


def check_networks(settings: InvarianceSettings) -> None:
    """Refuse a layer or an image size that a network does not have, before any work is done."""
    with torch.device("meta"):
        for name in settings.networks if settings.layer or settings.image_px < 64 else ():
            Network(name, 2, settings, 0, 1)


def plan_runs(root: Path, settings: InvarianceSettings, objects: Objects) -> list[Job]:
    """Return a job for each run and baseline, below `root`."""
    main = next(iter(objects.training))
    resolved = {
        "invariance": settings.model_dump(mode="json", exclude=_NOT_IN_VARIANT),
        "objects": objects.describe() | {"main_size": main},
    }
    corrected = settings.embedding == "code" and "same-different" in settings.networks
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
        work = InvarianceRun(network, trained_on, repeat, objects.training[size or main], objects.tests, settings)
        folder = root / variant / network / f"{trained_on}_{size}-objects_seed-{repeat}"
        # A network starts from the same weights whatever it is trained on, and those are its untrained baseline.
        seed = derive_seed(network, repeat)
        recipe = resolved if corrected and network != "same-different" else None
        jobs.append(Job(folder, labels, identity, seed, work, recipe=recipe))
    return jobs


def _seconds(action: Callable[[], object]) -> float:
    action()  # the first call also compiles kernels
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _time_network(name: str, images: Images, settings: InvarianceSettings) -> tuple[float, float, int]:
    """Return the seconds for a training step and for measuring one image, and the bytes of a checkpoint."""
    network = build_network(name, "none", images, settings)

    def step_s(size: int) -> float:
        trainer = Trainer(network, images, "rotation", settings.model_copy(update={"batch_size": size}))
        return _seconds(lambda: trainer.step(0))

    size = settings.batch_size
    if images.device.type == "cpu" and size > 8:  # a whole batch can take a minute, so draw a line through two
        few, more = step_s(2), step_s(8)
        step = more + max(more - few, 0) * (size - 8) / 6
        size = 8
    else:
        step = step_s(size)
    batch = images.at(np.zeros(size, np.int64), "none", np.zeros((size, 2)))
    with torch.no_grad():
        image = _seconds(lambda: network.eval()(batch).cpu()) / size
    return step, image, 12 * sum(parameter.numel() for parameter in network.parameters())


def estimate(folder: Path, settings: InvarianceSettings, device: str, workers: int, compute: ComputeSettings) -> str:
    """Time each network and the renderer on this machine, and say what the whole grid will take."""
    shapes = [shape for part in select_shapes(folder, settings)[1].values() for shape in part]
    with tempfile.TemporaryDirectory() as scratch, reproducible(compute.threads, tf32=compute.tf32):
        stand_ins = [cache_views(Shape(name, 0), settings.image_px, Path(scratch)) for name in ("table", "bottle")]
        start, sample = time.perf_counter(), shapes[:: max(len(shapes) // 5, 1)]
        for shape in sample:
            cache_views(shape, settings.image_px, Path(scratch, "timed"))
        render_s = (time.perf_counter() - start) / len(sample) * len(shapes)
        images = Images(ViewSet(tuple(map(Path, stand_ins)), ("a", "b"), settings.image_px), torch.device(device))
        costs = {str(name): _time_network(name, images, settings) for name in settings.networks}
    grid = list(_grid(settings, settings.objects_per_class))
    steps, seconds = min(_ASSUMED_STEPS, settings.max_steps), 0.0
    for network, trained_on, _, _ in grid:
        step_s, image_s, _ = costs.get(network, (0, 0, 0))
        count = len(TRANSFORMATIONS) * (CANDIDATES + 1) * settings.trials
        count += settings.curve_objects * sum(
            len(curve_values(name, len(VIEWPOINTS))) for name in curves_of(trained_on)
        )
        seconds += step_s * steps * (trained_on != UNTRAINED) + image_s * count * (2 + (settings.photos is not None))
    trained = sum(run[1] != UNTRAINED for run in grid)
    weights = sum(costs[run[0]][2] / 3 for run in grid if run[1] != UNTRAINED) * settings.keep_weights
    disk = len(shapes) * len(VIEWPOINTS) * settings.image_px**2, workers * max(c[2] for c in costs.values()) + weights
    return (
        f"{trained} training runs and {len(grid) - trained} baselines.\n"
        f"Measured on {device}, seconds a step: {', '.join(f'{name} {c[0]:.2f}' for name, c in costs.items())}.\n"
        f"Time: about {seconds / 3600:.1f} hours of runs, or {seconds / 3600 / workers:.1f} with {workers} at once, "
        f"if each takes {steps} steps (the stopping rule decides); and {render_s / 60:.0f} core-minutes of rendering.\n"
        f"Disk: {disk[0] / 1e9:.1f} GB of views and {disk[1] / 1e9:.1f} GB of checkpoints."
    )

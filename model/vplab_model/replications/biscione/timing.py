"""Timing the networks and the renderer on this machine."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from vplab_core.system.memory import keep_freed_memory
from vplab_stimuli.objects.render import Shape, cache_views
from vplab_stimuli.objects.views import ViewSet

from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.measures import measured_at_once
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import Trainer

_STAND_INS = ("table", "bottle")
_TIMED_SHAPES = 5


class NetworkCost(NamedTuple):
    """The time and the disk space that one network needs."""

    step_s: float
    """The time for one step of training."""
    image_s: float
    """The time to compute one image's features."""
    weight_bytes: int


def time_rendering(shapes: Sequence[Shape], side_px: int) -> float:
    """Return the seconds that one core would take to render all shapes, from a few of them."""
    sample = shapes[:: max(len(shapes) // _TIMED_SHAPES, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        for shape in sample:
            cache_views(shape, side_px, Path(scratch))
        return (time.perf_counter() - start) / len(sample) * len(shapes)


def time_networks(settings: InvarianceSettings, device: str) -> dict[str, NetworkCost]:
    """Return the cost of each network in the settings, as timed on two built-in objects."""
    keep_freed_memory(however_large=True)  # as in a run
    with tempfile.TemporaryDirectory() as scratch:
        files = tuple(Path(cache_views(Shape(name, 0), settings.image_px, Path(scratch))) for name in _STAND_INS)
        images = Images(ViewSet(files, classes=_STAND_INS, side_px=settings.image_px), torch.device(device))
        return {name: _time_network(name, images, settings) for name in settings.networks}


def _time_network(name: str, images: Images, settings: InvarianceSettings) -> NetworkCost:
    network = build_network(name, images, settings, trained_on="none")
    trainer = Trainer(network, images, "rotation", settings)
    step_s = _seconds(lambda: trainer.step(0))
    size = measured_at_once(settings.image_px)
    batch = images.drawn(np.zeros(size, np.int64), "rotation", np.random.default_rng(0))
    with torch.no_grad():
        image_s = _seconds(lambda: network.eval()(batch).cpu()) / size
    return NetworkCost(step_s, image_s, weight_bytes=sum(parameter.nbytes for parameter in network.parameters()))


def _seconds(action: Callable[[], object]) -> float:
    action()  # the first call also compiles kernels
    start = time.perf_counter()
    action()
    return time.perf_counter() - start

"""Timing the networks and the renderer on this machine."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from vplab_stimuli.objects.render import Shape, cache_views
from vplab_stimuli.objects.views import ViewSet

from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import Trainer

_STAND_INS = ("table", "bottle")
_TIMED_SHAPES = 5
_SMALL_BATCH = 2
_LARGE_BATCH = 8  # the largest that a CPU is timed on


class NetworkCost(NamedTuple):
    """What one network takes."""

    step_s: float
    """For a step of training."""
    image_s: float
    """For measuring one image."""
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
    with tempfile.TemporaryDirectory() as scratch:
        files = tuple(Path(cache_views(Shape(name, 0), settings.image_px, Path(scratch))) for name in _STAND_INS)
        images = Images(ViewSet(files, classes=_STAND_INS, side_px=settings.image_px), torch.device(device))
        return {name: _time_network(name, images, settings) for name in settings.networks}


def _time_network(name: str, images: Images, settings: InvarianceSettings) -> NetworkCost:
    network = build_network(name, images, settings, trained_on="none")

    def time_step(batch_size: int) -> float:
        trainer = Trainer(network, images, "rotation", settings.model_copy(update={"batch_size": batch_size}))
        return _seconds(lambda: trainer.step(0))

    size = settings.batch_size
    if images.device.type == "cpu" and size > _LARGE_BATCH:  # a whole batch can take a minute: draw a line through two
        small_s = time_step(_SMALL_BATCH)
        large_s = time_step(_LARGE_BATCH)
        slope = max(large_s - small_s, 0) / (_LARGE_BATCH - _SMALL_BATCH)
        step_s = large_s + slope * (size - _LARGE_BATCH)
        size = _LARGE_BATCH
    else:
        step_s = time_step(size)
    batch = images.at(np.zeros(size, np.int64), "none", np.zeros((size, 2)))
    with torch.no_grad():
        image_s = _seconds(lambda: network.eval()(batch).cpu()) / size
    return NetworkCost(step_s, image_s, weight_bytes=sum(parameter.nbytes for parameter in network.parameters()))


def _seconds(action: Callable[[], object]) -> float:
    action()  # the first call also compiles kernels
    start = time.perf_counter()
    action()
    return time.perf_counter() - start

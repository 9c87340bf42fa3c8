"""Time getting and transforming a batch beside a ResNet-18 step, and watch memory with ten times the objects.

    python benchmarks/batches.py [--device cpu]

The views are noise at the paper's 128 px, for reading does not depend on what they show.
Each number of objects has a process of its own.
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from vplab_core.system.workers import pool
from vplab_model.networks.devices import find_devices, reproducible
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import Trainer
from vplab_stimuli.objects.views import VIEWPOINTS, ViewSet
from vplab_stimuli.transformations import TRANSFORMATIONS

SETTINGS = InvarianceSettings(image_px=128)
OBJECT_BYTES = len(VIEWPOINTS) * SETTINGS.image_px**2


def seconds(action, count):
    action()
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count


def noise_objects(folder, n_objects, rng):
    """Write objects of ten classes into a folder, all with the same views."""
    views = rng.bytes(OBJECT_BYTES)
    files = tuple(Path(folder, str(number)) for number in range(n_objects))
    for file in files:
        file.write_bytes(views)
    classes = tuple(str(number % 10) for number in range(n_objects))
    return ViewSet(files, classes=classes, side_px=SETTINGS.image_px)


def get_batch(images, transformation, rng):
    objects = rng.integers(len(images.views), size=SETTINGS.batch_size)
    float(images.drawn(objects, transformation, rng).sum())  # reading a value waits for the device


def measure(n_objects, device):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, reproducible(1, tf32=False):
        images = Images(noise_objects(folder, n_objects, rng), torch.device(device))
        batch_s = {name: seconds(functools.partial(get_batch, images, name, rng), 200) for name in TRANSFORMATIONS}
        memory = psutil.Process().memory_info().rss
        network = build_network("resnet18", images, SETTINGS, trained_on="rotation")
        trainer = Trainer(network, images, "rotation", SETTINGS)
        step_s = seconds(lambda: trainer.step(0), 3)
    slowest = max(batch_s, key=batch_s.get)
    return (
        f"{n_objects} objects ({n_objects * OBJECT_BYTES / 1e9:.1f} GB of views): slowest batch ({slowest}) "
        f"{batch_s[slowest] * 1e3:.1f} ms, step {step_s * 1e3:.0f} ms, {batch_s[slowest] / step_s:.1%}; "
        f"memory after the batches {memory / 1e9:.2f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = find_devices(parser.parse_args().device)[0]
    for n_objects in (250, 2500):
        with pool(1) as worker:
            print(worker.submit(measure, n_objects, device).result())


if __name__ == "__main__":
    main()

"""Time getting and transforming a batch beside a ResNet-18 step, and watch memory with ten times the objects.

    python benchmarks/batches.py [--device cpu]

The views are noise at the paper's 128 px, for reading does not depend on what they show. Each size has a process
of its own.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from vplab_core.system.workers import pool
from vplab_model.devices import find_devices, reproducible
from vplab_model.invariance.batches import Images
from vplab_model.invariance.run import build_network
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.invariance.training import Trainer
from vplab_stimuli.objects.views import ViewSet
from vplab_stimuli.transformations import TRANSFORMATIONS


def seconds(action, count):
    action()
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count


def measure(n_objects, device):
    rng, settings = np.random.default_rng(0), InvarianceSettings(image_px=128)
    with tempfile.TemporaryDirectory() as folder, reproducible(1, tf32=False):
        files, views = tuple(Path(folder, str(number)) for number in range(n_objects)), rng.bytes(90 * 128**2)
        for file in files:
            file.write_bytes(views)
        images = Images(ViewSet(files, tuple(str(n % 10) for n in range(n_objects)), 128), torch.device(device))
        batches = {
            name: seconds(lambda name=name: float(images.drawn(rng.integers(n_objects, size=64), name, rng).sum()), 200)
            for name in TRANSFORMATIONS
        }
        memory = psutil.Process().memory_info().rss
        trainer = Trainer(build_network("resnet18", "rotation", images, settings), images, "rotation", settings)
        step, slowest = seconds(lambda: trainer.step(0), 3), max(batches, key=batches.get)
    return (
        f"{n_objects} objects ({n_objects * len(views) / 1e9:.1f} GB of views): slowest batch ({slowest}) "
        f"{batches[slowest] * 1e3:.1f} ms, step {step * 1e3:.0f} ms, {batches[slowest] / step:.1%}; "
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

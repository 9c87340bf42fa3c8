"""Time a training step of the two-stream network beside the authors' way of taking it.

    python benchmarks/training_step.py [--device cpu] [--threads 1] [--weights FILE]

The authors' way is torchvision's layers on whole images, with the reference repeated for each target. Its images
are made beforehand; ours are made inside the timed step. The two take turns, so both meet the same load.
"""

import argparse
import copy
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from torch.nn import functional
from vplab_model.networks.devices import find_devices, reproducible
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import find_weights
from vplab_model.replications.manenti.images import GREY, Batches, Canvas
from vplab_model.replications.manenti.run import LearningRun

from vplab import Study
from vplab.settings import read_study


def authors_steps(learner, rng):
    network = copy.deepcopy(learner.network).to(memory_format=torch.contiguous_format)
    stream = torch.nn.Sequential(*network.layers, network.pool)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-5, momentum=0.9, weight_decay=1e-4)
    task = Batches(learner.canvas, learner.stimuli)
    (top, bottom), (left, right) = task.window
    grey = functional.pad(torch.from_numpy(task.draw(rng)), (left, 224 - right, top, 224 - bottom), value=GREY)
    images = (grey.to(learner.device) - network.mean) / network.sd
    pair = images[: task.n_targets], images[task.reference_rows]
    labels = torch.from_numpy(task.labels).to(learner.device)
    while True:
        logits = torch.stack([stream(batch).flatten(1) @ network.readout.flatten() for batch in pair], 1)
        optimiser.zero_grad()
        functional.cross_entropy(logits.softmax(1), labels).backward()
        optimiser.step()
        yield logits.detach().sum()


def seconds_per_step(steps, count):
    start = time.perf_counter()
    float([next(steps) for _ in range(count)][-1])  # reading a value waits for the device
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--weights", default="imagenet")
    options = parser.parse_args()
    device = torch.device(find_devices(options.device)[0])
    with tempfile.TemporaryDirectory() as folder:
        design = read_study(Study.init(folder).folder / "study.toml")
    weights = find_weights("alexnet", options.weights, Path.cwd())
    rng, totals = np.random.default_rng(0), np.zeros(2)
    with reproducible(options.threads, tf32=False):
        for group in design.groups[:2]:
            trained = design.course(group.name, {}, design.network.reference_deg).tasks[0]
            learner = LearningRun(Canvas(trained, NetworkSettings()), {}, weights, engine=None).learner(0, device)
            ours, theirs = learner.train(360, rng), authors_steps(learner, rng)
            next(theirs)
            rounds = [(seconds_per_step(ours, 72), seconds_per_step(theirs, 1)) for _ in range(5)]
            times = statistics.mean(r[0] for r in rounds), statistics.median(r[1] for r in rounds)
            totals += times
            print(f"{group.name}: {times[0] * 1e3:.1f} ms, authors {times[1] * 1e3:.0f} ms, {times[1] / times[0]:.1f}x")
    print(f"the study's mix: {totals[1] / totals[0]:.1f}x on {device} with {options.threads} thread(s)")
    print(f"memory at the end, the authors' loop included: {psutil.Process().memory_info().rss / 1e9:.2f} GB")


if __name__ == "__main__":
    main()

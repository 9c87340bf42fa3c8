"""Time vplab's CNN training beside a plain PyTorch loop, on one core, and compare what the two learn.

    python benchmarks/cnn_training.py [--px 64] [--steps 2] [--seeds 0] [--device cpu] [NETWORK ...]

The plain loop is written as that of Biscione and Bowers is: a DataLoader of PNG files, torchvision's transforms on each
image, torchvision's own networks in float32, and Adam as it comes. Both learn built-in objects under rotation.
With --seeds, each is also trained from so many seeds, and its accuracy on fresh images of those objects is printed.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import get_args

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.nn import functional
from torchvision import transforms
from vplab_core.system.memory import keep_freed_memory
from vplab_core.system.output import Output
from vplab_model.networks.devices import find_devices, has_bfloat16, reproducible
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.objects import prepare_objects
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings, PaperNetwork
from vplab_model.replications.biscione.training import Trainer

TESTED_IMAGES = 320


def plain_body(name, images, settings):
    if name == "same-different":  # torchvision has none, so this is vplab's in the usual memory format
        return build_network(name, images, settings, trained_on="rotation").body.to(
            memory_format=torch.contiguous_format
        )
    options = {"aux_logits": False, "init_weights": True} if name == "googlenet" else {}
    return torchvision.models.get_model(f"{name}_bn" if "vgg" in name else name, num_classes=10, **options)


def plain_loop(name, images, settings, folder):
    """Return a function that takes a step, and one that classifies grey images."""
    views, device, is_pairs = images.views, images.device, name == "same-different"
    for number, grey in enumerate(views.read(range(len(views)), [views.base_view] * len(views))):
        (folder / views.classes[number]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey[0]).convert("RGB").save(folder / views.classes[number] / f"{number}.png")
    normalise = transforms.Normalize(*images.mean_and_sd("rotation"))
    transform = transforms.Compose([transforms.RandomAffine(180), transforms.ToTensor(), normalise])
    files = torchvision.datasets.ImageFolder(folder, transform)
    sampler = torch.utils.data.RandomSampler(files, replacement=True, num_samples=10**7)
    size = settings.batch_size * (2 if is_pairs else 1)
    batches = iter(torch.utils.data.DataLoader(files, batch_size=size, sampler=sampler))
    body, head = plain_body(name, images, settings).to(device), torch.nn.Linear(512, 1).to(device)
    optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], lr=settings.learning_rate)

    def step(_seed):
        batch, labels = (each.to(device) for each in next(batches))
        output = body.train()(batch)
        if is_pairs:
            answers = head((output[::2].sigmoid() - output[1::2].sigmoid()).abs()).sigmoid()[:, 0]
            loss = functional.mse_loss(answers, (labels[::2] != labels[1::2]).float())
        else:
            loss = functional.cross_entropy(output, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step, lambda grey: body.eval()(normalise(grey.expand(-1, 3, -1, -1)))


def our_loop(name, images, settings):
    keep_freed_memory(however_large=True)
    network = build_network(name, images, settings, trained_on="rotation")
    return Trainer(network, images, "rotation", settings).step, lambda grey: network.eval()(grey)


def train(way, name, views, settings, *, device, steps, seed, tested):
    """Return the seconds of a step, after a first that is not timed, and the accuracy after all steps."""
    images = Images(views, torch.device(device))
    with tempfile.TemporaryDirectory() as folder, reproducible(1, tf32=False):
        torch.manual_seed(seed)
        if way == "plain":
            step, classify = plain_loop(name, images, settings, Path(folder))
        else:
            step, classify = our_loop(name, images, settings.model_copy(update={"mixed_precision": way == "bfloat16"}))
        step(1000 * seed)
        start = time.perf_counter()
        for number in range(1, steps + 1):
            step(1000 * seed + number)
        seconds = (time.perf_counter() - start) / steps
        if not tested:
            return seconds, np.nan
        rng = np.random.default_rng(0)
        objects = rng.integers(len(views), size=TESTED_IMAGES)
        with torch.no_grad():
            answers = torch.cat([classify(batch) for batch in images.drawn(objects, "rotation", rng).split(64)])
    return seconds, np.mean(
        answers.argmax(1).cpu().numpy() == np.unique(views.classes, return_inverse=True)[1][objects]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=get_args(PaperNetwork))
    parser.add_argument("--px", type=int, default=64)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_intermixed_args()
    small = {"objects_per_class": (4,), "test_objects_per_class": 1}
    settings = InvarianceSettings(image_px=options.px, embedding="code", learning_rate=1e-4, **small)
    device = find_devices(options.device)[0]
    shared = {"device": device, "steps": options.steps, "tested": bool(options.seeds)}
    ways = ["plain", "float32", "bfloat16"] if has_bfloat16(torch.device(device)) else ["plain", "float32"]
    with tempfile.TemporaryDirectory() as folder:
        objects = prepare_objects(Path(folder), settings, workers=1, output=Output())
        (views,) = objects.training.values()
        # The plain loop has a process of its own, since vplab's changes how its process keeps memory.
        fresh = multiprocessing.get_context("spawn")  # vplab's own pool cannot pickle a script's torch code
        with ProcessPoolExecutor(1, fresh) as theirs, ProcessPoolExecutor(1, fresh) as ours:
            for name in options.networks:
                found = {way: [] for way in ways}
                for seed in range(options.seeds or 1):
                    for way, rows in found.items():
                        worker = theirs if way == "plain" else ours
                        rows.append(worker.submit(train, way, name, views, settings, seed=seed, **shared).result())
                plain_s = np.mean(found["plain"], axis=0)[0]
                for way, rows in found.items():
                    seconds, accuracies = np.transpose(rows)
                    learnt = f"; accuracy {np.round(100 * accuracies)}" if options.seeds else ""
                    speed = f"{seconds.mean():.2f} s a step, {plain_s / seconds.mean():.1f} times as fast"
                    print(f"{name}, {way}: {speed}{learnt}", flush=True)


if __name__ == "__main__":
    main()

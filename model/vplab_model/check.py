"""The check that a device trains networks as the CPU does, with a measure of its speed."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from vplab_core.arrays import Array
from vplab_core.checks import CheckResult
from vplab_core.errors import UserError
from vplab_course.procedures.constant import Constant
from vplab_course.template import TemplateTask
from vplab_course.trial_settings import TrialSettings
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.objects.views import VIEWPOINTS, ViewSet

from vplab_model.networks.devices import describe, find_devices, idle_card, reproducible
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import Weights
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.run import build_network
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.replications.biscione.training import Trainer
from vplab_model.replications.manenti.images import Canvas
from vplab_model.replications.manenti.run import LearningRun
from vplab_model.settings import ComputeSettings

_STEPS = 3
_TOLERANCE = 0.02  # rounding alone gives far less, and a wrong kernel far more
_OBJECTS = 4


class _Trained(NamedTuple):
    """The outcome of a few steps of training on one device."""

    values: Array
    """The numbers that are compared between devices."""
    step_s: float


def _two_stream(device: str, engine: str | None = None) -> _Trained:
    """Train the two-stream network from random weights for a few steps, and return its read-out's weights."""
    stimulus = Gabor(carrier="monopolar", orientation_deg=30)
    procedure = Constant(levels=(4, 8))
    task = TemplateTask(
        name="check", judge="orientation_deg", stimulus=stimulus, trial=TrialSettings(), procedure=procedure
    )
    run = LearningRun(Canvas(task, NetworkSettings()), {}, weights=Weights(path=None, identity="random"), engine=engine)
    learner = run.learner(seed=0, device=torch.device(device))
    steps = learner.train(1 + _STEPS, np.random.default_rng(0))
    float(next(steps))  # the first step also compiles kernels, and reading a value waits for the device
    start = time.perf_counter()
    float(sum(steps))
    step_s = (time.perf_counter() - start) / _STEPS
    return _Trained(learner.network.readout.detach().cpu().double().numpy(), step_s)


def _cnn(device: str) -> _Trained:
    """Train the small CNN for a few steps on images of random noise, and return its losses."""
    settings = InvarianceSettings(mixed_precision=False)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = tuple(Path(folder, str(number)) for number in range(_OBJECTS))
        for file in files:
            file.write_bytes(rng.bytes(settings.image_px**2) * len(VIEWPOINTS))
        views = ViewSet(files, classes=tuple(file.name for file in files), side_px=settings.image_px)
        images = Images(views, torch.device(device))
        torch.manual_seed(0)
        network = build_network("small", images, settings, trained_on="rotation")
        trainer = Trainer(network, images, "rotation", settings)
        losses = [trainer.step(0)]  # the first step also compiles kernels
        start = time.perf_counter()
        losses += [trainer.step(seed) for seed in range(1, 1 + _STEPS)]
        return _Trained(np.array(losses), (time.perf_counter() - start) / _STEPS)


def _compare(name: str, train: Callable[[str], _Trained], device: str, reference: _Trained) -> CheckResult:
    """Train twice on a device, and compare the first outcome with the CPU's and with the second."""
    check = f"{name} on {device}"
    try:
        first = train(device)
        again = train(device)
    except RuntimeError as error:
        detail = f"It fails: {error}. Update the driver and torch, or use --device cpu."
        return CheckResult(check, ok=False, detail=detail)
    difference = np.abs(first.values - reference.values).max() / np.abs(reference.values).max()
    repeats = "the same" if np.array_equal(first.values, again.values) else "not the same to the last digit"
    detail = (
        f"{1000 * again.step_s:.0f} ms a step. After {1 + _STEPS} steps it differs by {difference:.3%} from plain "
        f"torch on the CPU ({1000 * reference.step_s:.0f} ms a step). A second run is {repeats}."
    )
    if difference <= _TOLERANCE:
        return CheckResult(check, ok=True, detail=detail)
    detail += " That is too much. Turn compute.tf32 off, or use --device cpu."
    return CheckResult(check, ok=False, detail=detail)


def check_compute(name: str, compute: ComputeSettings) -> Iterator[CheckResult]:
    """List the devices that `name` stands for, and try a few training steps of both network studies on each."""
    try:
        devices = find_devices(name)
    except UserError as error:
        yield CheckResult("device", ok=False, detail=str(error))
        return
    yield CheckResult("device", ok=True, detail=f"{'; '.join(map(describe, devices))}. torch {torch.__version__}.")
    if name == "auto" and (trouble := idle_card()):
        yield CheckResult("NVIDIA card", ok=False, detail=trouble)
    with reproducible(compute.threads, tf32=compute.tf32):
        two_stream = _two_stream("cpu", engine="plain")
        cnn = _cnn("cpu")
        for device in devices:
            yield _compare("two-stream network", _two_stream, device, reference=two_stream)
            yield _compare("CNN", _cnn, device, reference=cnn)

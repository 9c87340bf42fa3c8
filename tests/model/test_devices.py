import numpy as np
import pytest
import torch
from helpers import TINY_CNN, TINY_NETWORK, TWO_GROUPS, configure
from vplab_course.forms.design import Design
from vplab_model.devices import find_devices, reproducible
from vplab_model.learning.images import Canvas
from vplab_model.learning.settings import NetworkSettings
from vplab_model.learning.training import LearningRun
from vplab_model.learning.weights import Weights

from vplab import UserError

GPU = find_devices("auto")[0]
needs_gpu = pytest.mark.skipif(GPU == "cpu", reason="needs a GPU")


def learner(device, **settings):
    design = Design(groups=TWO_GROUPS)
    run = LearningRun(Canvas(design, NetworkSettings(**settings)), design.groups[1], Weights(None, "random"), False)
    return run.learner(0, torch.device(device))


@pytest.mark.parametrize(
    ("gpus", "apple", "name", "found"),
    [
        (0, False, "auto", ["cpu"]),
        (2, False, "auto", ["cuda:0", "cuda:1"]),
        (2, False, "cuda:1", ["cuda:1"]),
        (2, False, "cpu", ["cpu"]),
        (0, True, "auto", ["mps"]),
        (0, False, "cuda", None),
        (2, False, "cuda:2", None),
        (0, False, "mps", None),
        (0, False, "gpu", None),
    ],
)
def test_choosing_devices(monkeypatch, gpus, apple, name, found):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
    if found:
        assert find_devices(name) == found
    else:
        with pytest.raises(UserError, match=name):
            find_devices(name)


def test_tf32_is_off_in_a_run_and_the_callers_state_comes_back():
    before = torch.backends.cudnn.allow_tf32, torch.get_num_threads(), torch.get_rng_state().tolist()
    with reproducible(1, tf32=False):
        torch.manual_seed(1)
        assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)  # noqa: PT018
    assert (torch.backends.cudnn.allow_tf32, torch.get_num_threads(), torch.get_rng_state().tolist()) == before


@pytest.mark.parametrize("backbone", ["alexnet", "resnet18"])
def test_a_training_step_stays_on_the_device_and_reads_nothing_back(backbone):
    # The meta device holds no values: reading one, or mixing in a tensor from the CPU, raises.
    accuracies = list(learner("meta", backbone=backbone).train(2, np.random.default_rng(0)))
    assert [accuracy.device.type for accuracy in accuracies] == ["meta"] * 2


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_trains_like_the_cpu_without_waiting_for_it():
    learners = [learner(device) for device in ("cpu", GPU)]
    with reproducible(1, tf32=False):
        for each in learners:
            steps = each.train(4, np.random.default_rng(0))
            next(steps)
            if each.device.type == "cuda":
                torch.cuda.set_sync_debug_mode("error")
            try:
                list(steps)
            finally:
                if each.device.type == "cuda":
                    torch.cuda.set_sync_debug_mode("default")
    cpu, gpu = (each.network.readout.detach().cpu() for each in learners)
    torch.testing.assert_close(gpu, cpu, rtol=0, atol=0.02 * cpu.abs().max().item())


@pytest.mark.gpu
@needs_gpu
def test_both_studies_run_on_a_gpu(study):
    configure(
        study,
        groups=TWO_GROUPS,
        network=TINY_NETWORK,
        invariance=TINY_CNN | {"networks": ["vgg11", "small-same-different"]},
    )
    assert study.simulate(weights="random", device=GPU)["accuracy"].between(0, 1).all()
    assert study.invariance(device=GPU)["accuracy"].between(0, 1).all()

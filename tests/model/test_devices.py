import contextlib
import subprocess
from unittest import mock

import numpy as np
import pytest
import torch
from fake_cuda import CUDA, FakeCuda, FakeMps, convolving_as_on_a_card, install_apple_gpu, install_cards
from helpers import TINY_CNN, TINY_NETWORK, TWO_GROUPS, configure, copy_of, paper_course
from torch._subclasses import FakeTensorMode
from vplab_model.networks.devices import find_devices, reproducible
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import Weights
from vplab_model.replications.manenti.images import Canvas
from vplab_model.replications.manenti.run import LearningRun
from vplab_participants.runs import read_runs

from vplab import UserError

GPU = find_devices("auto")[0]
needs_gpu = pytest.mark.skipif(GPU == "cpu", reason="needs a GPU")


def learner(device, **settings):
    canvas = Canvas(paper_course(1, groups=TWO_GROUPS).tasks[0], NetworkSettings(**settings))
    run = LearningRun(canvas, {}, weights=Weights(path=None, identity="random"), engine="plain")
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
    install_cards(monkeypatch, gpus)
    install_apple_gpu(monkeypatch, present=apple)
    if found:
        with FakeMps(virtual=False):
            assert find_devices(name) == found
    else:
        with pytest.raises(UserError, match=name):
            find_devices(name)


def test_an_apple_gpu_that_cannot_compute_is_passed_over(study, cli, monkeypatch):
    install_cards(monkeypatch, count=0)
    install_apple_gpu(monkeypatch, present=True)
    configure(study, groups=TWO_GROUPS[:1], network=TINY_NETWORK | {"weights": "random"})
    with FakeMps(virtual=True):
        assert find_devices("auto") == ["cpu"]
        with pytest.raises(UserError, match=r"It has: cpu\. Apple's GPU cannot compute here.*out of memory"):
            find_devices("mps")
        code, out, _ = cli("simulate", study.folder, "--jobs", 1)
    assert code == 0
    assert "Using the CPU. Apple's GPU" in out


def test_tf32_is_off_in_a_run_and_the_callers_state_comes_back():
    tf32 = torch.backends.cudnn.allow_tf32
    threads = torch.get_num_threads()
    random_state = torch.get_rng_state()
    with reproducible(threads + 1, tf32=False):
        torch.manual_seed(1)
        assert torch.get_num_threads() == threads + 1
        assert not torch.backends.cudnn.allow_tf32
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cudnn.allow_tf32 == tf32
    assert torch.get_num_threads() == threads
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize("backbone", ["alexnet", "resnet18"])
def test_a_training_step_stays_on_the_device_and_reads_nothing_back(backbone):
    # The meta device holds no values: reading one, or mixing in a tensor from the CPU, raises.
    accuracies = list(learner("meta", backbone=backbone).train(2, np.random.default_rng(0)))
    assert [accuracy.device.type for accuracy in accuracies] == ["meta"] * 2


@pytest.mark.parametrize(
    ("cards", "cuda", "hidden", "says"),
    [
        ({"count": 0}, None, False, "is a build for CPUs, and cannot use the RTX 4090"),
        ({"count": 0}, "13.0", False, "Update the NVIDIA driver"),
        ({"capability": (7, 0)}, "13.0", False, "has no code for the Fake card"),
        ({"count": 0}, "13.0", True, None),
    ],
)
def test_a_card_that_torch_cannot_use_is_named_with_the_remedy(study, cli, monkeypatch, cards, cuda, hidden, says):
    install_cards(monkeypatch, **cards)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "" if hidden else "0")
    monkeypatch.setattr("vplab_model.networks.devices.shutil", mock.Mock())
    listing = mock.Mock(SubprocessError=subprocess.SubprocessError, **{"run.return_value.stdout": "RTX 4090\n"})
    monkeypatch.setattr("vplab_model.networks.devices.subprocess", listing)
    assert find_devices("auto") == ["cpu"]
    out = cli("simulate", study.folder, "--group", "unknown")[1]
    assert ("Using the CPU" in out) == (says is not None)
    if says:
        assert says in out
        assert says in cli("simulate", study.folder, "--device", "cuda")[2]


@pytest.mark.parametrize(("capability", "usable"), [((7, 0), False), ((7, 5), True), ((8, 9), True), ((12, 0), True)])
def test_which_cards_a_build_of_torch_can_use(monkeypatch, capability, usable):
    install_cards(monkeypatch, capability=capability)
    assert find_devices("auto") == ["cuda:0" if usable else "cpu"]


MIXES = {
    "adding": lambda card, host: card + host,
    "adding a scalar": lambda card, host: card + host.sum(),
    "joining": lambda card, host: torch.cat([card, host]),
    "multiplying matrices": lambda card, host: card[None] @ host[:, None],
    "indexing": lambda card, host: card[host.long()],
    "selecting": lambda card, host: card.index_select(0, host.long()),
    "moving there": lambda card, host: card + host.to(card),
    "moving back": lambda card, host: card.cpu() + host,
    "a new tensor": lambda card, host: card.new_zeros(2) + host,
}


@pytest.mark.skipif(torch.version.cuda is None, reason="torch fakes a GPU's tensors only in its CUDA build")
@pytest.mark.parametrize("mix", MIXES)
def test_our_fake_card_mixes_devices_as_torchs_fake_tensors_do(mix):
    def outcome(mode):
        with mode, contextlib.suppress(RuntimeError):
            return MIXES[mix](torch.ones(2, device=CUDA), torch.ones(2)).device

    assert outcome(FakeCuda()) == outcome(FakeTensorMode())


@pytest.fixture
def card(monkeypatch):
    install_cards(monkeypatch)
    return FakeCuda()


@pytest.mark.parametrize("options", [{}, {"engine": "fast"}, {"backbone": "resnet18"}])
def test_the_two_stream_study_on_a_fake_card_equals_the_cpus(study, card, options):
    configure(study, groups=TWO_GROUPS[:1], network=TINY_NETWORK | {"weights": "random"})
    on_cpu = copy_of(study, "cpu")
    with convolving_as_on_a_card():
        on_cpu.simulate(device="cpu", **{"engine": "plain"} | options)
    with card:
        study.simulate(**options)
    (result,) = read_runs(study.folder / "simulations").results.values()
    assert result.details["device"] == "cuda:0"
    assert result.details["engine"] == options.get("engine", "plain")
    assert study.tables()["layers"].equals(on_cpu.tables()["layers"])


def test_the_invariance_study_runs_and_resumes_on_a_fake_card(study, card):
    settings = {"networks": ["small", "small-same-different"], "checkpoint_interval_s": 0, "keep_weights": True}
    configure(study, invariance=TINY_CNN | settings | {"transformations": ["contrast"], "max_steps": 2})
    with card:
        with (
            mock.patch("vplab_model.replications.biscione.run.keep_weights", side_effect=OSError),
            pytest.raises(UserError),
        ):
            study.invariance()
        assert len(list(study.folder.rglob("checkpoint.pt"))) == 4
        study.invariance()
        study.invariance(estimate=True)
    devices = [result.details["device"] for result in read_runs(study.folder / "invariance").results.values()]
    assert devices == ["cuda:0"] * 7


def test_check_compute_compares_a_card_with_the_cpu_and_notices_wrong_arithmetic(study, card, monkeypatch):
    def wrong_on_the_card(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels) * (1.2 if logits.is_cuda else 1)

    monkeypatch.setattr(
        "vplab_model.replications.manenti.training.functional", mock.Mock(cross_entropy=wrong_on_the_card)
    )
    with card:
        findings = study.check(compute=True).set_index("check")
    assert dict(findings["ok"]) == {"device": True, "two-stream network on cuda:0": False, "CNN on cuda:0": True}
    assert "Fake card" in findings["detail"]["device"]


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_passes_its_check(study):
    assert study.check(compute=True)["ok"].all()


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

import copy

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import group, paper_course
from vplab_model.networks.backbones import AlexNet
from vplab_model.networks.engines.direct import Direct
from vplab_model.networks.engines.fast import FastEngine
from vplab_model.networks.engines.still import StillEngine
from vplab_model.networks.engines.tiled import Tiled
from vplab_model.networks.network import PlainEngine, TwoStream
from vplab_model.networks.settings import NetworkSettings
from vplab_model.replications.manenti.images import Batches, Canvas, Stimuli
from vplab_model.replications.manenti.training import Learner


def random_network(seed, **settings):
    torch.manual_seed(seed)
    network = TwoStream(AlexNet().build(), NetworkSettings(**settings)).double()
    with torch.no_grad():
        network.readout.normal_()
        for module in network.modules():
            if isinstance(module, torch.nn.Conv2d):  # silence about half of the channels
                module.bias[torch.rand(len(module.bias)) < 0.5] = -1e4
    return network


def real_network(weights):
    backbone = AlexNet().build()
    backbone.load_state_dict(safetensors.torch.load_file(weights))
    return TwoStream(backbone, NetworkSettings())


def gradients(engine, patches, window, mix):
    scores = engine.scores(patches, window)
    wanted = [parameter for parameter in engine.network.parameters() if parameter.requires_grad]
    return [scores, engine.features(patches, window), *torch.autograd.grad(scores @ mix, wanted)]


@pytest.mark.parametrize("seed", range(9))
def test_outputs_gradients_and_maps_equal_the_plain_engines(seed):
    rng = np.random.default_rng(seed)
    side = [224, 224, 257][seed] if seed < 3 else int(rng.integers(64, 160))
    frozen = [0, [2, 4], 2][seed % 3]
    network = random_network(seed, canvas_px=side, input_range=[255, 1][seed % 2], frozen_layers=frozen)
    sizes = rng.integers(1, 60, 2)
    starts = [int(rng.choice([0, side - size, rng.integers(side - size), (side - size) // 2])) for size in sizes]
    window = tuple((start, start + int(size)) for start, size in zip(starts, sizes, strict=True))
    patches = torch.from_numpy(rng.integers(0, 256, (3, 1, *sizes), dtype=np.uint8))
    mix = torch.from_numpy(rng.normal(size=3))
    quick, plain = FastEngine(network), PlainEngine(network)
    for got, want in zip(gradients(quick, patches, window, mix), gradients(plain, patches, window, mix), strict=True):
        assert (got - want).abs().max() <= 1e-11 * want.abs().max()
    with torch.no_grad():
        network.readout[:, torch.rand(256) < 0.8] = 0
        torch.testing.assert_close(quick.scores(patches, window), plain.scores(patches, window), rtol=1e-10, atol=1e-10)
    is_read = network.readout[0].flatten(1).any(1)
    still = StillEngine(network, read=is_read.nonzero()[:, 0]).features(patches, window)
    want = plain.features(patches, window) * is_read[:, None, None]
    assert (still - want).abs().max() <= 1e-11 * want.abs().max()
    for got, want in zip(quick.maps(patches, window), plain.maps(patches, window), strict=True):
        varying = got.varying.new_zeros(3, len(got.shared), got.varying.shape[2])
        varying[:, got.channels] = got.varying
        whole = torch.cat([varying, got.shared.expand(3, -1, -1)], 2)
        torch.testing.assert_close(whole.sort().values, want.varying.sort().values, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("seed", range(40))
def test_both_ways_to_convolve_equal_torchs(seed):
    rng = np.random.default_rng(seed)
    kernel = int(rng.choice([3, 5]))
    height, width = rng.integers(kernel, 30, 2)
    padding = rng.integers(0, kernel, 2).tolist()
    values = rng.normal(size=(3, 48, height, width))
    box = np.zeros((height, width))
    box[rng.integers(height) :, rng.integers(width) :][:3, :3] = 1
    values[:, 16:] *= box  # late channels get a window of their own
    source = torch.tensor(values, requires_grad=True)
    weight = torch.tensor(rng.normal(size=(4, 48, kernel, kernel)), requires_grad=True)
    output = torch.nn.functional.conv2d(source, weight, padding=padding)
    gradient = torch.from_numpy(rng.normal(size=output.shape))
    wanted = [output, *torch.autograd.grad(output, [source, weight], gradient)]
    with torch.no_grad():
        for method in Direct(source, stride=1, padding=padding), Tiled(source, kernel=kernel, padding=padding):
            for got, want in zip([method.output(weight), *method.gradients(weight, gradient)], wanted, strict=True):
                torch.testing.assert_close(got, want, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("distance_deg", "most_deg"), [(0, 9), (4, 2)])
def test_on_real_weights_and_a_batch_of_gabors_in_training_and_in_measuring(weights, distance_deg, most_deg):
    network = real_network(weights).double()
    network.readout.data.normal_(generator=torch.Generator().manual_seed(0))
    trained = paper_course().tasks[0]
    moved = Stimuli.of(trained).shifted(distance_deg)._replace(offsets_deg=range(-most_deg, most_deg + 1))
    task = Batches(Canvas(trained, NetworkSettings()), moved)
    rng = np.random.default_rng(0)
    patches, mix = torch.from_numpy(task.draw(rng)), torch.from_numpy(rng.normal(size=2 * most_deg + 2))
    found, wanted = (gradients(kind(network), patches, task.window, mix) for kind in (FastEngine, PlainEngine))
    with torch.no_grad():
        measured = FastEngine(network).scores(patches, task.window)
    for got, want in zip([measured, *found], [wanted[0], *wanted], strict=True):
        assert (got - want).abs().max() <= 1e-11 * want.abs().max()


@pytest.mark.parametrize("training", [False, True])
def test_in_float32_where_a_batch_takes_another_way_through_the_cpus_kernels(weights, training):
    network = real_network(weights)
    trained = paper_course().tasks[0]
    task = Batches(Canvas(trained, NetworkSettings()), Stimuli.of(trained)._replace(offsets_deg=range(1, 21)))
    patches = torch.from_numpy(task.draw(np.random.default_rng(0)))
    with torch.set_grad_enabled(training):
        got, want = (kind(network).features(patches, task.window) for kind in (FastEngine, PlainEngine))
    assert (got - want).abs().max() <= 1e-3 * want.abs().max()  # rounding gives up to 1e-5


def test_training_steps_and_probes_agree_in_float64():
    trained = paper_course(groups=[group("g", [3], [0.53, 2.76])]).tasks[0]
    canvas = Canvas(trained, NetworkSettings(probe_phases=2))
    network = random_network(0)
    network.readout.data.zero_()
    learners = [Learner(canvas, copy.deepcopy(network), fast=choice) for choice in (True, False)]
    curves = [[float(a) for a in learner.train(3, np.random.default_rng(0))] for learner in learners]
    assert curves[0] == curves[1]
    assert curves[0][0] == 0.5
    for got, want in zip(*(learner.network.parameters() for learner in learners), strict=True):
        torch.testing.assert_close(got, want, rtol=1e-9, atol=1e-13)
    for got, want in zip(*(learner.probe() for learner in learners), strict=True):
        assert got == pytest.approx(want, abs=1e-7)

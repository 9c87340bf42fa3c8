import copy

import numpy as np
import pytest
import torch
from vplab_course.forms.design import Design
from vplab_model.learning.backbones import AlexNet
from vplab_model.learning.fast import FastEngine
from vplab_model.learning.images import Canvas
from vplab_model.learning.network import PlainEngine, TwoStream
from vplab_model.learning.settings import NetworkSettings
from vplab_model.learning.still import StillEngine
from vplab_model.learning.training import Learner

from vplab.presets import PRESETS


def random_network(seed, **settings):
    torch.manual_seed(seed)
    network = TwoStream(AlexNet().build(), NetworkSettings(**settings)).double()
    with torch.no_grad():
        network.readout.normal_()
        for module in network.modules():
            if isinstance(module, torch.nn.Conv2d):  # silence about half of the channels
                module.bias[torch.rand(len(module.bias)) < 0.5] = -1e4
    return network


def gradients(engine, patches, window, mix):
    scores = engine.scores(patches, window)
    wanted = [parameter for parameter in engine.network.parameters() if parameter.requires_grad]
    return [scores, engine.features(patches, window), *torch.autograd.grad(scores @ mix, wanted)]


@pytest.mark.parametrize("seed", range(14))
def test_outputs_gradients_and_maps_equal_the_plain_engines(seed):
    rng = np.random.default_rng(seed)
    side = 224 if seed < 3 else int(rng.integers(64, 260))
    network = random_network(seed, canvas_px=side, input_range=[255, 1][seed % 2], frozen_layers=[0, 0, 2][seed % 3])
    sizes = rng.integers(1, 60, 2)
    starts = [int(rng.choice([0, side - size, rng.integers(side - size), (side - size) // 2])) for size in sizes]
    window = tuple((start, start + int(size)) for start, size in zip(starts, sizes, strict=True))
    patches = torch.from_numpy(rng.integers(0, 256, (3, 1, *sizes), dtype=np.uint8))
    mix = torch.from_numpy(rng.normal(size=3))
    fast, plain = FastEngine(network), PlainEngine(network)
    for got, want in zip(gradients(fast, patches, window, mix), gradients(plain, patches, window, mix), strict=True):
        assert (got - want).abs().max() <= 1e-11 * want.abs().max()
    still, want = StillEngine(network).features(patches, window), plain.features(patches, window)
    assert (still - want).abs().max() <= 1e-11 * want.abs().max()
    for got, want in zip(fast.maps(patches, window), plain.maps(patches, window), strict=True):
        whole = torch.cat([got.varying, got.shared.expand(3, -1, -1)], 2)
        torch.testing.assert_close(whole.sort().values, want.varying.sort().values, rtol=1e-10, atol=1e-10)


def test_training_steps_and_probes_agree_in_float64():
    group = PRESETS["paper"]["groups"][1] | {"offsets_deg": [1, 3]}
    design = Design(groups=[group])
    canvas = Canvas(design, NetworkSettings(probe_phases=2))
    network = random_network(0)
    network.readout.data.zero_()
    learners = [Learner(canvas, design.groups[0], copy.deepcopy(network), fast=fast) for fast in (True, False)]
    curves = [[float(a) for a in learner.train(3, np.random.default_rng(0))] for learner in learners]
    assert curves[0] == curves[1]
    assert curves[0][0] == 0.5
    for got, want in zip(*(learner.network.parameters() for learner in learners), strict=True):
        torch.testing.assert_close(got, want, rtol=1e-9, atol=1e-13)
    for got, want in zip(*(learner.probe() for learner in learners), strict=True):
        assert got == pytest.approx(want, abs=1e-7)

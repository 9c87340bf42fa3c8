import itertools

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from helpers import SEED, TINY_NETWORK, TWO_GROUPS, configure, lacking
from vplab_model.learning.images import Canvas, Task
from vplab_model.learning.probes import measure_layer
from vplab_model.learning.run import LearningRun
from vplab_model.learning.settings import NetworkSettings
from vplab_model.learning.weights import find_weights

from vplab import UserError
from vplab.presets import PRESETS
from vplab.settings import ShortStudy

PAPER = ShortStudy.model_validate(PRESETS["paper"])
CPU = torch.device("cpu")


@pytest.fixture
def tiny(study):
    configure(study, groups=TWO_GROUPS, network=TINY_NETWORK)
    return study


def test_the_network_is_torchvisions_alexnet_with_the_authors_loss(weights, tmp_path):
    group = PAPER.groups[0].model_copy(update={"offsets_deg": (1.0, 2.0)})
    canvas = Canvas(PAPER, NetworkSettings())
    learner = LearningRun(canvas, group, find_weights("alexnet", str(weights), tmp_path), "fast").learner(0, CPU)
    learner.network.double()
    list(learner.train(3, np.random.default_rng(0)))

    plain = torch.nn.ModuleDict({"features": torchvision.models.alexnet(num_classes=1).features})
    plain.load_state_dict(safetensors.torch.load_file(weights))
    readout = torch.zeros(9216, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([*plain.double().parameters(), readout], lr=1e-5, momentum=0.9, weight_decay=1e-4)
    task, rng = Task(canvas, learner.conditions, group.signed_offsets_deg), np.random.default_rng(0)
    for _ in range(3):
        images = torch.full((5, 3, 224, 224), 127.0, dtype=torch.float64)
        images[..., slice(*task.window[0]), slice(*task.window[1])] = torch.from_numpy(task.draw(rng))
        images = torchvision.transforms.functional.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        logits = torch.stack([plain["features"](x).flatten(1) @ readout for x in (images[:4], images[[4] * 4])], 1)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits.softmax(1), torch.tensor([1, 1, 0, 0])).backward()
        optimiser.step()
    torch.testing.assert_close(
        learner.network.readout.flatten(), readout, rtol=1e-4, atol=1e-4 * readout.abs().max().item()
    )


def test_on_real_weights_all_groups_learn_and_variability_helps_transfer(study, weights):
    configure(study, network={"probe_phases": 1, "distances_deg": [], "checkpoints": [50]})
    table = study.simulate(runs=1, steps=50, weights=weights, seed=SEED)
    assert (table["li"] > 0.3).all()  # the least is 0.6, with an SD of 0.05 over seeds
    fixed, varied = table["si_frequency"].to_numpy().reshape(2, 2).T
    assert fixed.mean() - varied.mean() > 0.25  # 0.65, with an SD of 0.06


@pytest.mark.parametrize("sioi_from", ["channels", "maps"])
def test_probes_equal_the_obvious_loops(sioi_from):
    rng = np.random.default_rng(0)
    varying, shared = rng.random((12, 6, 5)), rng.random((6, 4))
    varying[:, 0], shared[0], varying[:, 1], varying[:, 2], shared[2] = 0, 0, varying[0, 1], 3.3, 3.3
    maps = np.concatenate([varying, np.broadcast_to(shared, (12, 6, 4))], 2)
    flat = maps.reshape(12, -1)
    r, unit = (
        np.corrcoef(maps.mean(2) if sioi_from == "channels" else flat),
        flat / np.linalg.norm(flat, axis=1)[:, None],
    )
    pairs = list(itertools.combinations(range(12), 2))
    same, other = ([(a, b) for a, b in pairs if (a % 4 == b % 4) == wanted] for wanted in (True, False))
    i, u = (np.mean([unit[a] @ unit[b] for a, b in chosen if a // 4 != b // 4]) for chosen in (same, other))
    want = {
        "sioi": np.mean([r[p] for p in same]) / np.mean([r[p] for p in other]),
        "sf_channels": 3,
        "invariance": (i - u) / (1 - u),
    }
    assert measure_layer(varying, shared, 3, sioi_from) == pytest.approx(want)


def test_a_moved_stimulus_moves_by_its_degrees_and_one_that_would_be_cut_is_refused(tiny):
    (top, bottom), (left, right) = Canvas(PAPER, NetworkSettings()).window(
        PAPER.conditions(PAPER.groups[0], "location")
    )
    assert ((left + right - 1) / 2 - 112.5, (top + bottom - 1) / 2 - 112.5) == pytest.approx(
        (-5.008 * 13.84, 6.229 * 13.84), abs=0.6
    )
    configure(tiny, groups=[{"name": "far", "offsets_deg": [1], "vary": {"direction_deg": [-20, -70]}}])
    with pytest.raises(UserError, match="would cut the Gabor"):
        tiny.simulate(weights="random")


@pytest.mark.parametrize(("change", "why"), [({"noise_sd": 5}, "noise"), ({"sigma_px": 12}, "fill most")])
def test_the_plain_engine_takes_over_and_says_so(tiny, cli, change, why):
    configure(tiny, network=change)
    code, out, _ = cli("simulate", tiny.folder, "--weights", "random", "--jobs", 1, "--group", "fixed")
    assert (code, "plain engine takes over" in out, why in out, "RANDOM WEIGHTS" in out) == (0, True, True, True)


def test_frozen_layers_do_not_change(tiny, weights):
    configure(tiny, network={"frozen_layers": 2, "learning_rate": 1e-4})
    tiny.simulate(weights=weights, groups=["fixed"])
    layers = tiny.tables()["layers"].pivot(index="layer", columns="step", values="sioi")
    assert list(layers[0] == layers[3]) == [True, True, False, False, False]


def test_a_failed_download_exits_2_and_says_how_to_name_a_file(tiny, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    code, _, err = cli("simulate", tiny.folder)
    assert (code, "--weights FILE" in err, "VPLAB_ALEXNET_WEIGHTS" in err) == (2, True, True)


def test_weights_are_known_by_their_values_however_they_arrive(weights, tmp_path, monkeypatch):
    state = safetensors.torch.load_file(weights) | {"classifier.1.bias": torch.ones(3)}
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, path, hash_prefix: torch.save(state, path))
    downloaded = find_weights("alexnet", "imagenet", tmp_path)
    monkeypatch.setenv("VPLAB_ALEXNET_WEIGHTS", str(weights))
    named = find_weights("alexnet", "imagenet", tmp_path)
    assert (downloaded.path.suffix, named.path, downloaded.identity) == (".pth", weights, named.identity)


class Booby:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_weights_are_refused_and_never_run(tmp_path):
    torch.save({"features.0.weight": Booby(tmp_path / "ran")}, tmp_path / "code.pth")
    torch.save({"features.0.weight": torch.ones(2)}, tmp_path / "shape.pth")
    for name in ("code.pth", "shape.pth", "absent.pth"):
        with pytest.raises(UserError, match=name):
            find_weights("alexnet", name, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_resnet_from_the_hub_learns_and_is_probed_by_stage(tiny):
    try:
        find_weights("resnet18", "imagenet", tiny.folder)
    except UserError as error:
        lacking(str(error))
    configure(tiny, network={"canvas_px": 64, "evaluation_images": 40})
    table = tiny.simulate(backbone="resnet18", steps=25, groups=["fixed"], seed=SEED)
    assert table["accuracy"].iloc[-1] > 0.8
    assert table["si_location"].isna().all()  # 8° does not fit the small canvas
    assert set(tiny.tables()["layers"]["layer"]) == {1, 2, 3, 4}

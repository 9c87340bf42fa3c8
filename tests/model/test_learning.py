import itertools

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import torchvision
from helpers import (
    SEED,
    TINY_NETWORK,
    TWO_GROUPS,
    configure,
    design,
    group,
    lacking,
    paper_course,
    reshape,
    settings_of,
)
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import find_weights
from vplab_model.replications.manenti import images
from vplab_model.replications.manenti.images import Batches, Canvas, Stimuli
from vplab_model.replications.manenti.probes import measure_layer
from vplab_model.replications.manenti.run import LearningRun

from vplab import UserError

PAPER = settings_of("paper")
CPU = torch.device("cpu")


@pytest.fixture
def tiny(study):
    configure(study, groups=TWO_GROUPS, network=TINY_NETWORK)
    return study


def test_the_network_is_torchvisions_alexnet_with_the_authors_loss(weights):
    learner = learner_of(paper_course(groups=[group("g", [1, 2])]), weights)
    learner.network.double()
    list(learner.train(3, np.random.default_rng(0)))

    plain = torch.nn.ModuleDict({"features": torchvision.models.alexnet(num_classes=1).features})
    plain.load_state_dict(safetensors.torch.load_file(weights))
    readout = torch.zeros(9216, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([*plain.double().parameters(), readout], lr=1e-5, momentum=0.9, weight_decay=1e-4)
    task = Batches(learner.canvas, learner.stimuli)
    rng = np.random.default_rng(0)
    for _ in range(3):
        batch = torch.full((5, 3, 224, 224), 127.0, dtype=torch.float64)
        batch[..., slice(*task.window[0]), slice(*task.window[1])] = torch.from_numpy(task.draw(rng))
        batch = torchvision.transforms.functional.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        logits = torch.stack([plain["features"](x).flatten(1) @ readout for x in (batch[:4], batch[[4] * 4])], 1)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits.softmax(1), torch.tensor([1, 1, 0, 0])).backward()
        optimiser.step()
    torch.testing.assert_close(
        learner.network.readout.flatten(), readout, rtol=1e-4, atol=1e-4 * readout.abs().max().item()
    )


def learner_of(course, weights, **settings):
    canvas = Canvas(course.tasks[0], NetworkSettings(**settings))
    return LearningRun(canvas, {}, find_weights("alexnet", str(weights), weights.parent), "fast").learner(SEED, CPU)


@pytest.fixture(scope="module")
def authors(shared):
    """Their accuracies, and their layers' weight changes, by group."""
    accuracies = pd.read_csv(shared / "network/authors_runs.tsv", sep="\t")
    changes = pd.read_csv(shared / "network/authors_weight_change.csv")
    factors = ["precision", "variability"]
    means = changes.pivot_table("relative_weight_change", index=[*factors, "step"], columns="layer")
    return accuracies.set_index(factors).sort_index(), means


def test_at_half_contrast_a_group_learns_transfers_and_changes_as_the_authors_runs_do(weights, authors):
    """Among their runs, the SD is up to 0.03 for a mean of batches, 0.07 for transfer and 7% for weights.

    benchmarks/authors.py compares all four groups.
    """
    factors, course = PAPER.groups[0].factors, paper_course(0)
    cell = (factors["precision"], factors["variability"])
    theirs, their_changes = (table.loc[cell] for table in authors)
    learner = learner_of(course, weights, target_gain=0.5)
    rng = np.random.default_rng(SEED)
    curve = np.array([float(accuracy) for accuracy in learner.train(100, rng)])
    their_curve = theirs.groupby("step")["batch_accuracy"].mean().to_numpy()[:100]
    assert curve.reshape(2, 50).mean(1) == pytest.approx(their_curve.reshape(2, 50).mean(1), abs=0.1)
    assert learner.weight_changes() == pytest.approx(list(their_changes.loc[100]), rel=0.25)
    transfer = learner.accuracy(Stimuli.of(course.tasks[1]), rng)
    assert transfer == pytest.approx(theirs["accuracy_transfer"].mean(), abs=0.22)


def test_at_full_contrast_the_weights_first_move_faster_than_the_authors_and_variability_helps(weights, authors):
    specificity = []
    for number in (2, 3):
        course = paper_course(number)
        learner = learner_of(course, weights)
        rng = np.random.default_rng(SEED)
        list(learner.train(10, rng))
        their_change = authors[1].loc[("low", PAPER.groups[number].factors["variability"], 10), 1]
        assert learner.weight_changes()[0] > 1.5 * their_change  # 2.4 and 3 times
        list(learner.train(30, rng))
        trained, transfer = (learner.accuracy(Stimuli.of(task), rng) for task in course.tasks[:2])
        specificity.append((trained - transfer) / (trained - 0.5))
    assert specificity[0] - specificity[1] > 0.3


@pytest.mark.parametrize("sioi_from", ["channels", "maps"])
def test_probes_equal_the_obvious_loops(sioi_from):
    rng = np.random.default_rng(0)
    varying = rng.random((12, 6, 5))  # four orientations at each of three frequencies
    shared = rng.random((6, 4))
    varying[:, 0] = shared[0] = 0  # a silent channel
    varying[:, 1] = varying[0, 1]  # one that answers every stimulus alike
    varying[:, 2] = shared[2] = 3.3  # one whose map is flat
    maps = np.concatenate([varying, np.broadcast_to(shared, (12, 6, 4))], 2)
    flat = maps.reshape(12, -1)
    correlation = np.corrcoef(maps.mean(2) if sioi_from == "channels" else flat)
    unit = flat / np.linalg.norm(flat, axis=1)[:, None]
    same_r, other_r, same_cosines, other_cosines = [], [], [], []
    for first, second in itertools.combinations(range(12), 2):
        if first % 4 == second % 4:
            same_r.append(correlation[first, second])
            same_cosines.append(unit[first] @ unit[second])
        else:
            other_r.append(correlation[first, second])
            if first // 4 != second // 4:
                other_cosines.append(unit[first] @ unit[second])
    same, other = np.mean(same_cosines), np.mean(other_cosines)
    want = {"sioi": np.mean(same_r) / np.mean(other_r), "sf_channels": 3, "invariance": (same - other) / (1 - other)}
    assert measure_layer(varying, shared, n_frequencies=3, sioi_from=sioi_from) == pytest.approx(want)


def test_a_moved_stimulus_moves_by_its_degrees_and_one_that_would_be_cut_is_refused(tiny):
    trained, _, moved = paper_course().tasks
    (top, bottom), (left, right) = Canvas(trained, NetworkSettings()).window(Stimuli.of(moved))
    assert (left + right - 1) / 2 - 112.5 == pytest.approx(-5.008 * 13.84, abs=0.6)
    assert (top + bottom - 1) / 2 - 112.5 == pytest.approx(6.229 * 13.84, abs=0.6)
    configure(tiny, groups=[group("far", [1])])
    reshape(tiny, vary={"far": {"direction_deg": [-20, -70]}})
    with pytest.raises(UserError, match="would cut the Gabor"):
        tiny.simulate(weights="random")


@pytest.mark.parametrize(("change", "why"), [({"noise_sd": 5}, "noise"), ({"sigma_px": 12}, "fill most")])
def test_the_plain_engine_takes_over_and_says_so(tiny, cli, change, why):
    configure(tiny, network=change)
    code, out, _ = cli("simulate", tiny.folder, "--weights", "random", "--jobs", 1, "--group", "fixed")
    assert code == 0
    assert "plain engine takes over" in out
    assert why in out
    assert "random weights are a control" in out


@pytest.mark.parametrize(("frozen", "still"), [(2, [1, 2]), ([4, 2], [2, 4])])
def test_frozen_layers_do_not_change(tiny, weights, frozen, still):
    configure(tiny, network={"frozen_layers": frozen, "learning_rate": 1e-4})
    tiny.simulate(weights=weights, groups=["fixed"])
    last = tiny.tables()["layers"].query("step == 3")
    assert list(last.loc[last["weight_change"] == 0, "layer"]) == still


def test_the_same_frozen_layers_are_one_variant_and_a_missing_layer_is_refused(tiny):
    assert NetworkSettings(frozen_layers=[2, 1]) == NetworkSettings(frozen_layers=2)
    configure(tiny, network={"frozen_layers": [2, 6]})
    with pytest.raises(UserError, match="alexnet has 5 layers"):
        tiny.simulate(weights="random")


def test_weight_change_is_that_of_the_kept_weights(tiny, weights):
    configure(tiny, network={"learning_rate": 1e-3})
    tiny.simulate(weights=weights, groups=["fixed"], keep_weights=True)
    (kept,) = tiny.folder.rglob("*.safetensors")
    first_kernels = kernels_by_shape(weights)
    last_kernels = kernels_by_shape(kept)
    want = []
    for shape in [(64, 3, 11, 11), (192, 64, 5, 5), (384, 192, 3, 3), (256, 384, 3, 3), (256, 256, 3, 3)]:
        want.append(np.linalg.norm(last_kernels[shape] - first_kernels[shape]) / np.linalg.norm(last_kernels[shape]))
    got = tiny.tables()["layers"].query("step == 3")["weight_change"]
    assert list(got) == pytest.approx(want, rel=1e-3)


def kernels_by_shape(path):
    """No two of AlexNet's kernels have the same shape, and the two files name them differently."""
    return {tuple(values.shape): values.double().numpy() for values in safetensors.torch.load_file(path).values()}


def test_a_test_off_the_canvas_is_replaced_by_the_farthest_one_on_its_way():
    trained, _, location = paper_course().tasks
    far = Stimuli.of(location)
    near, distance_deg = Canvas(trained, NetworkSettings(backbone="resnet18")).nearer(far)
    centre = np.array(trained.stimulus.position_deg)
    # 15 px of room lie between the Gabor and the edge, and the way is 6.2° down for each 8°.
    assert distance_deg == 1.25
    assert near.places_deg - centre == pytest.approx((far.places_deg - centre) * 1.25 / 7.99, abs=0.01)
    assert Canvas(trained, NetworkSettings()).nearer(far) is None


def test_a_failed_download_exits_2_and_says_how_to_name_a_file(tiny, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    code, _, err = cli("simulate", tiny.folder)
    assert code == 2
    assert "--weights FILE" in err
    assert "VPLAB_ALEXNET_WEIGHTS" in err


def test_weights_are_known_by_their_values_however_they_arrive(weights, tmp_path, monkeypatch):
    state = safetensors.torch.load_file(weights) | {"classifier.1.bias": torch.ones(3)}
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, path, hash_prefix: torch.save(state, path))
    downloaded = find_weights("alexnet", "imagenet", tmp_path)
    monkeypatch.setenv("VPLAB_ALEXNET_WEIGHTS", str(weights))
    named = find_weights("alexnet", "imagenet", tmp_path)
    assert downloaded.path.suffix == ".pth"
    assert named.path == weights
    assert downloaded.identity == named.identity


class CreatesAFileWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_weights_are_refused_and_never_run(tmp_path):
    torch.save({"features.0.weight": CreatesAFileWhenUnpickled(tmp_path / "ran")}, tmp_path / "code.pth")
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
    assert table["si_location_nearer"].notna().iloc[-1]
    assert set(tiny.tables()["layers"]["layer"]) == {1, 2, 3, 4}


TILT = {"judge": "orientation_deg"}
OWN_DESIGN = {
    "stimulus": {"orientation_deg": 40, "frequency_cpd": 1.5, "eccentricity_deg": 6, "direction_deg": 90},
    "procedure": {"kind": "constant", "levels": [9, 3]},
    "tasks": {
        "near": TILT | {"vary": {"contrast": [0.3, 0.6]}},
        "higher": TILT | {"stimulus": {"eccentricity_deg": 7}, "procedure": {"levels": [5]}},
    },
    "stages": [
        {"name": "pre", "kind": "test", "tasks": ["higher"]},
        {"name": "learn", "kind": "training", "tasks": ["near"]},
        {"name": "post", "kind": "test", "tasks": ["higher"]},
    ],
    "network": TINY_NETWORK | {"weights": "random"},
}


def test_the_networks_are_shown_a_labs_own_tasks(study, monkeypatch):
    drawn = set()
    real = images.gabor

    def recording(x_deg, y_deg, **gabor):
        middle_deg = round(float(np.mean(y_deg)))  # of the window, from the Gabor's centre
        drawn.add((tuple(gabor["orientation_deg"].ravel()), gabor["frequency_cpd"], gabor["carrier"], middle_deg))
        return real(x_deg, y_deg, **gabor)

    monkeypatch.setattr(images, "gabor", recording)
    table = design(study, **OWN_DESIGN).simulate(jobs=1)
    assert {((31, 37, 43, 49), 1.5, "bipolar", 0), ((35, 45), 1.5, "bipolar", 0), ((40,), 1.5, "bipolar", 0)} <= drawn
    assert table["accuracy_higher"].notna().all()
    assert "Group all trained at 2 offsets a side, from 3° to 9°, with contrast 0.3 or 0.6" in study.report().read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"judge": "contrast"}, "'near' judges the contrast of a gabor stimulus"),
        ({"procedure": {"kind": "staircase", "start": 9}}, "'near' has no fixed tilts"),
        ({"trial": {"intervals": 2}}, "'near' has two intervals"),
        ({"split": {"stimulus": {"size_deg": [2, 3]}}}, "'near' is split into conditions"),
        ({"stimulus": {"noise_sd": 0.1}}, "'near' has external noise"),
    ],
)
def test_a_design_beyond_the_networks_is_refused_with_the_reason(study, change, why):
    near = TILT | {"procedure": {"levels": [0.1]}} | change
    design(study, **OWN_DESIGN | {"tasks": {"near": near, "higher": TILT}})
    with pytest.raises(UserError, match=f"cannot take group 'all': its task {why}.*--observer network"):
        study.simulate()
    assert not (study.folder / "simulations").exists()

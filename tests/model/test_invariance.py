import json
import re
import shutil
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
import trimesh
from helpers import SEED, TINY_CNN, configure
from torch._subclasses import FakeTensorMode
from torchvision.transforms import functional as reference
from vplab_analysis.report.topics.invariance.figures import (
    PIXELS,
    WITH,
    WITHOUT,
    choice_figure,
    photo_differences,
    sweep_figure,
)
from vplab_analysis.report.topics.invariance.section import _answer, invariance_section
from vplab_core.provenance import derive_seed
from vplab_model.replications.biscione.batches import Images
from vplab_model.replications.biscione.measures import choice_accuracy, invariance_curve, same_different_accuracy
from vplab_model.replications.biscione.networks import Network, _MatrixPool, _small
from vplab_model.replications.biscione.settings import InvarianceSettings, PaperNetwork
from vplab_model.replications.biscione.timing import NetworkCost
from vplab_model.replications.biscione.training import StoppingRule, Trainer
from vplab_participants import runs
from vplab_stimuli.objects.views import ViewSet
from vplab_stimuli.transformations import TRANSFORMATIONS, curve_values

from vplab import UserError


@pytest.fixture
def images(tmp_path):
    """Eight objects of noise, each the same from every viewpoint."""
    for number, view in enumerate(np.random.default_rng(0).integers(1, 255, (8, 20, 20), np.uint8)):
        (tmp_path / str(number)).write_bytes(view.tobytes() * 90)
    files = tuple(tmp_path / str(number) for number in range(8))
    return Images(ViewSet(files, classes=tuple("aabbccdd"), side_px=20), torch.device("cpu"))


def untrained(name, **settings):
    return Network(name, InvarianceSettings(**settings), n_classes=10, mean=0, sd=1)


def pixels(batch):
    return batch.flatten(1)


@pytest.fixture
def tiny(study, monkeypatch, tmp_path_factory):
    """These studies share their rendered objects."""
    cache = tmp_path_factory.getbasetemp() / "rendered"
    monkeypatch.setattr("vplab_model.replications.biscione.objects._cache", lambda folder: cache)
    configure(study, invariance=TINY_CNN)
    return study


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("rotation", (30, 0), lambda x: reference.rotate(x, 30)),
        ("scale", (0.7, 0), lambda x: reference.affine(x, angle=0, translate=[0, 0], scale=0.7, shear=[0])),
        ("translation", (0.25, 0.1), lambda x: reference.affine(x, angle=0, translate=[5, -2], scale=1, shear=[0])),
        ("brightness", (1.6, 0), lambda x: reference.adjust_brightness(x, 1.6)),
        ("contrast", (0.3, 0), lambda x: reference.adjust_contrast(x, 0.3)),
    ],
)
def test_transformations_equal_torchvisions(images, name, value, expected):
    objects = np.arange(2)
    base = images.at(objects, "none", np.zeros((2, 2)))
    got = images.at(objects, name, np.array([value] * 2, float))
    assert torch.isclose(got, expected(base), atol=1e-6).float().mean() > 0.99


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_constant_network_chooses_at_chance(images, value):
    def constant(batch):
        return torch.full((len(batch), 4), value)

    assert choice_accuracy(constant, images, "rotation", count=50, rng=np.random.default_rng(0)) == pytest.approx(0.2)


def test_a_perfect_network_always_chooses_right_for_no_distractor_is_the_target(images):
    assert choice_accuracy(pixels, images, "viewpoint", count=200, rng=np.random.default_rng(0)) == 1


def test_trials_that_share_their_images_score_as_independent_ones_do(images):
    rng = np.random.default_rng(SEED)

    def noisy(batch):
        return pixels(batch)[:, :6] - 0.5 + torch.from_numpy(rng.normal(0, 0.25, (len(batch), 6)))

    objects = rng.random((4000, 8)).argsort(1)[:, [0, 0, 1, 2, 3, 4]]
    found = noisy(images.drawn(objects.ravel(), "none", rng)).reshape(4000, 6, 6)
    independent = (torch.cosine_similarity(found[:, :1], found[:, 1:], 2).argmax(1) == 0).numpy().mean()
    assert 0.4 < independent < 0.8
    shared = choice_accuracy(noisy, images, "none", count=4000, rng=rng)
    assert shared == pytest.approx(independent, abs=0.05)  # the standard error is 0.01


def test_a_constant_head_tells_pairs_apart_at_chance_and_pixels_do_so_perfectly(images):
    options = {"training": images, "count": 50, "rng": np.random.default_rng(0)}
    constant = untrained("small-same-different").eval().requires_grad_(False)
    constant.head.weight.zero_()
    assert same_different_accuracy(constant, images, "rotation", **options) == 0.5
    assert same_different_accuracy(untrained("pixels"), images, "viewpoint", **options) == 1


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_every_curve_passes_through_the_identity(images, name):
    curve = invariance_curve(pixels, images, name, count=3, rng=np.random.default_rng(0))
    assert len(curve) == {"viewpoint": 90, "translation": 625, "rotation": 50, "scale": 50}.get(name, 20)
    assert curve["cosine_adjusted"].max() == pytest.approx(1, abs=1e-6)
    assert curve["euclidean_adjusted"].max() == pytest.approx(1, abs=1e-6)


def test_a_curve_equals_the_obvious_loop(images):
    def means_on_and_off_the_diagonal(matrix):
        return matrix.trace() / 8, (matrix.sum() - matrix.trace()) / 56

    got = invariance_curve(pixels, images, "scale", count=8, rng=np.random.default_rng(0)).iloc[20]
    values = np.tile(curve_values("scale", 90)[20], (8, 1))
    base = pixels(images.at(np.arange(8), "none", values)).double()
    moved = pixels(images.at(np.arange(8), "scale", values)).double()
    cosine = np.array([[float(torch.cosine_similarity(a, b, 0)) for b in moved] for a in base])
    distance = np.array([[float((a - b).norm()) for b in moved] for a in base])
    same, different = means_on_and_off_the_diagonal(cosine)
    near, far = means_on_and_off_the_diagonal(distance)
    assert got["cosine_adjusted"] == pytest.approx((same - different) / (1 - different))
    assert got["euclidean_adjusted"] == pytest.approx(1 - near / far)


def test_the_stopping_rule():
    rule = StoppingRule()
    settings = InvarianceSettings(smoothing=1, patience=3)
    for loss in (1, 0.995, 0.98, 0.975, 0.972):  # it last falls by 0.01 at the third
        rule.add(loss, settings)
        assert not rule.converged(settings), loss
    rule.add(0.971, settings)
    assert rule.converged(settings)


@pytest.mark.parametrize(("side", "size"), [(4, 7), (3, 6), (9, 7)])
def test_the_pooling_that_replaces_torchs_equals_it(side, size):
    maps = torch.rand(2, 3, side, side)
    torch.testing.assert_close(_MatrixPool(size)(maps), torch.nn.functional.adaptive_avg_pool2d(maps, size))


@pytest.mark.parametrize("name", get_args(PaperNetwork))
def test_each_of_the_papers_networks_is_built_and_gives_its_output(name):
    with torch.device("meta"):
        network = untrained(name, image_px=128)
    with FakeTensorMode(allow_non_fake_inputs=True):  # under which a tensor that it made on the CPU would raise
        output = network(torch.zeros(2, 1, 128, 128, device="meta"))
    assert output.shape == (2, 512 if name == "same-different" else 10)


def test_the_codes_same_different_network_has_neither_dropout_nor_pooling():
    with torch.device("meta"):
        network = untrained("same-different", image_px=128, embedding="code")
    assert [part for part in network.modules() if isinstance(part, torch.nn.Dropout | _MatrixPool)] == []
    dense = [tuple(part.weight.shape) for part in network.modules() if isinstance(part, torch.nn.Linear)]
    assert dense == [(4096, 8192), (512, 4096), (1, 512)]


def test_only_the_uncorrected_same_different_runs_are_repeated_and_they_are_labelled(tiny, monkeypatch, cli):
    monkeypatch.setattr(
        "vplab_model.replications.biscione.networks._coded_embedding", lambda side_px: _small(512)
    )  # for speed
    configure(tiny, invariance={"networks": ["small", "same-different"], "embedding": "code"})
    with monkeypatch.context() as as_released:
        as_released.setattr("vplab_participants.runs.CORRECTED_EMBEDDING", {})
        tiny.invariance(jobs=1)
    assert "4 of 7 runs are done already" in cli("invariance", tiny.folder, "--jobs", 1)[1]
    labels = [invariance_section(results, "CNN")[0].label for results in by_variant(tiny)]
    assert sorted("Uncorrected" in label for label in labels) == [False, True]


def by_variant(study):
    return [list(runs.read_runs(folder).results.values()) for folder in (study.folder / "invariance").iterdir()]


def test_the_desktop_preset_treats_the_same_different_network_apart_unless_told_otherwise():
    pairs, resnet = InvarianceSettings(preset="desktop").parts()
    assert resnet.networks == ("resnet18",)
    assert resnet.image_px == 128
    assert len(resnet.transformations) == 6
    assert pairs.networks == ("same-different",)
    assert pairs.image_px == 64
    assert pairs.transformations == ("rotation",)
    assert [part.image_px for part in InvarianceSettings(preset="desktop", image_px=32).parts()] == [32, 32]


def test_the_answer_sets_each_network_only_against_its_own_tests():
    """One network was trained with rotation alone, so its poor score on scale belongs to neither side."""
    rows = [("a", "rotation", 0.9, 0.5), ("a", "scale", 0.7, 0.3), ("b", "rotation", 0.8, 0.4), ("b", "scale", None, 0)]
    wide = pd.DataFrame(rows, columns=["network", "tested_on", WITH, WITHOUT])
    choice = wide.melt(["network", "tested_on"], var_name="role", value_name="accuracy").dropna()
    choice.loc[len(wide) * 2] = "pixels", "rotation", PIXELS, 0.3
    choice.loc[len(wide) * 3] = "pixels", "scale", PIXELS, 0.6
    assert re.findall(r"\d+%", _answer(choice.assign(test_set="novel"))) == ["80%", "40%", "40%"]


def test_the_figures_have_the_published_values():
    rows = [(size, "rotation", 0.8) for size in (1, 2)]
    choice = pd.DataFrame(rows, columns=["objects_per_class", "tested_on", "accuracy"])
    choice = choice.assign(network="small", role=WITH, test_set="novel")
    for figure in choice_figure(choice), sweep_figure(choice):
        lines = [line for ax in figure.axes for line in ax.lines if line.get_label().startswith("published")]
        assert [line.get_ydata()[0] for line in lines] == [0.7, 0.9, 0.9, 0.9, 0.9, 0.9]


def test_the_loss_on_photographs_is_taken_seed_by_seed():
    rows = [(1, "novel", 0.9), (2, "novel", 0.7), (3, "novel", 0.5), (2, "photos", 0.75), (1, "photos", 0.8)]
    choice = pd.DataFrame(rows, columns=["seed", "test_set", "accuracy"]).assign(
        network="small", role="trained with it", tested_on="scale"
    )
    assert list(photo_differences(choice)["difference"]) == pytest.approx([-0.1, 0.05])


def test_another_layer_is_read_before_its_in_place_relu():
    network = untrained("small", layer="1")
    assert network.features(torch.rand(2, 1, 32, 32)).min() < 0
    with pytest.raises(UserError, match="Did you mean 'layer3'"):
        untrained("resnet18", layer="layer_3")


def test_a_killed_run_resumes_from_its_checkpoint_to_the_same_result(tiny, monkeypatch):
    configure(tiny, invariance={"checkpoint_interval_s": 0})
    step = Trainer.step
    taken = []

    def counted(self, seed):
        taken.append(seed)
        if len(taken) == 3:
            raise KeyboardInterrupt
        return step(self, seed)

    monkeypatch.setattr(Trainer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        tiny.invariance(jobs=1)
    tiny.invariance(jobs=1)
    assert len(taken) == 2 * 4 + 1
    assert not list(tiny.folder.rglob("*.pt"))
    resumed = tiny.tables()["curves"]
    shutil.rmtree(tiny.folder / "invariance")
    tiny.invariance(jobs=1)
    assert tiny.tables()["curves"].equals(resumed)


def test_training_with_rotation_gives_invariance_on_novel_classes(tiny, monkeypatch):
    """Over four seeds the gain was 0.28 (SD 0.02), and the accuracy on pairs 0.86 (SD 0.02)."""
    monkeypatch.setattr("vplab_model.replications.biscione.jobs.derive_seed", lambda *parts: derive_seed(SEED, *parts))
    settings = {"max_steps": 100, "batch_size": 32, "objects_per_class": [4], "test_objects_per_class": 2}
    configure(tiny, invariance=settings | {"trials": 300, "networks": ["small", "small-same-different"]})
    novel = "test_set == 'novel' and tested_on == 'rotation'"
    accuracy = tiny.invariance(jobs=1).query(novel).set_index(["network", "trained_on"])["accuracy"]
    assert accuracy["small", "rotation"] > accuracy["small", "none"] + 0.1
    assert accuracy["small", "rotation"] > accuracy["pixels", "untrained"] + 0.3
    assert tiny.tables()["same_different"].query(f"{novel} and trained_on == 'rotation'")["accuracy"].item() > 0.7


def test_the_report_has_the_papers_table_and_sweep(tiny):
    configure(tiny, invariance={"objects_per_class": [2, 1], "networks": ["small", "small-same-different"]})
    tiny.invariance(jobs=1)
    page = tiny.report().read_text("utf-8")
    assert "procedural" in page
    assert "as in Table 1" in page
    assert "as in Figure 6" in page
    assert "raw pixels" in page


def test_broken_meshes_and_copies_are_named_and_skipped(tiny, tmp_path, cli):
    for index, name in enumerate("abcd"):
        (tmp_path / "meshes" / name).mkdir(parents=True)
        for number in range(3):
            trimesh.creation.box((1, 2 + index, 1 + number)).export(tmp_path / f"meshes/{name}/{number}.stl")
    (tmp_path / "meshes/b/broken.obj").write_text("oops")
    shutil.copy(tmp_path / "meshes/a/0.stl", tmp_path / "meshes/d/copy.stl")
    configure(tiny, invariance={"test_objects_per_class": 9})
    code, out, _ = cli("invariance", tiny.folder, "--objects", tmp_path / "meshes", "--jobs", 1)
    assert code == 0
    assert "broken.obj" in out
    assert "copy.stl: it is a copy" in out
    objects = json.loads(next(tiny.folder.rglob("result.json")).read_text())["settings"]["objects"]
    assert objects["counts"] == {"training 2": 4, "novel": 6}


def test_the_paper_preset_counts_its_runs_before_it_starts(study, cli, monkeypatch):
    cost = NetworkCost(step_s=3.6, image_s=0, weight_bytes=0)  # an hour for 1000 steps
    monkeypatch.setattr("vplab_model.replications.biscione.timing._time_network", lambda *arguments: cost)
    code, out, _ = cli("invariance", study.folder, "--preset", "paper", "--estimate")
    assert code == 0
    assert "840 training runs" in out
    classifiers = sum(3 * 0.4 + 4 * hard for hard in (2, 1.5, 1.3, 0.9, 2.6, 0.9, 1.3))  # in the order of the preset
    same_different = 0.4 + 6 * 0.9
    assert f"about {3 * 5 * (classifiers + same_different):.1f} hours" in out  # 3 seeds and 5 sizes
    assert not (study.folder / "cache").exists()

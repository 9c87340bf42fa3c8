"""What a researcher can get at from Python."""

import doctest

import numpy as np
import pytest
from helpers import TINY_NETWORK, TWO_GROUPS, beh, configure, person, reshape
from vplab_model.networks import backbones
from vplab_model.replications.biscione import adjusted_invariance
from vplab_model.sweep import local
from vplab_participants import outliers

import vplab.study
from vplab import Study, UserError

SHALLOW = """
import torch, vplab

class Shallow(vplab.Backbone):
    canvas_px = 72

    def build(self):
        first = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 7, stride=3), torch.nn.ReLU())
        return torch.nn.Sequential(first, torch.nn.Sequential(torch.nn.Conv2d(4, 6, 3), torch.nn.ReLU()))
"""


def test_the_docstrings_examples(short):
    short.enroll("p1")
    short.run("p1", headless=True)
    for module in (vplab.study, backbones, adjusted_invariance, outliers):
        result = doctest.testmod(module, extraglobs={"study": Study(short.folder)})
        assert result.attempted
        assert not result.failed


def test_gaze_gives_back_what_the_judge_saw(short):
    short.enroll("p1")
    short.run("p1", headless=True)
    attempts, samples = beh(short, "p1").set_index(["trial", "attempt"]), short.gaze("p1", 1)
    assert samples.groupby(["trial", "attempt"]).size().equals(attempts["gaze_samples"].sort_index().rename(None))
    during = samples.query("phase == 'stimulus' and outcome == 'correct'").groupby(["trial", "attempt"])
    assert list(during.size()) == pytest.approx([250] * len(during), abs=1)
    with pytest.raises(UserError, match="no session 2"):
        short.gaze("p1", 2)
    next(person(short, "p1").folder.rglob("*.npz")).write_bytes(b"PK\3\4")
    with pytest.raises(UserError, match="damaged"):
        short.gaze("p1", 1)


def test_a_damaged_observers_trials_are_set_aside(tmp_path, capsys):
    study = Study.init(tmp_path, preset="quick")
    study.simulate(observer="reweighting", runs=2, jobs=1)
    next(study.folder.rglob("run-001/ses-01/journal.jsonl")).unlink()
    assert study.trials(models=True)["participant"].nunique() == 1
    assert "run-001 has lost or damaged records" in capsys.readouterr().out


def test_any_tasks_stimulus_with_any_setting(keyboard, tmp_path):
    more, less = (keyboard.stimulus("tilt", level=20, more=more, phase_deg=90, contrast=0.25)[0] for more in (1, 0))
    assert more.max() == pytest.approx(0.25, abs=0.01)
    assert more == pytest.approx(less[:, ::-1], abs=1e-6)
    assert not np.allclose(more, less, atol=0.05)
    assert len(Study.init(tmp_path / "m", preset="motion").stimulus("direction", speed_deg_s=2)) > 10
    for options, message in [({"contast": 1}, "Did you mean 'contrast'"), ({"pixels_per_degree": 1e6}, "limit")]:
        with pytest.raises(UserError, match=message):
            keyboard.stimulus("tilt", **options)


def test_a_labs_own_backbone_is_trained_labelled_and_kept(study, monkeypatch):
    run_in_workers = local._run_in_workers  # noqa: SLF001

    def in_one_worker(jobs, devices, *others):
        """A second worker would only load torch once more."""
        run_in_workers(jobs, devices[:1], *others)

    monkeypatch.setattr(local, "_run_in_workers", in_one_worker)
    (study.folder / "mylab.py").write_text(SHALLOW)
    network = {key: value for key, value in TINY_NETWORK.items() if key != "canvas_px"}
    configure(study, groups=TWO_GROUPS, network=network | {"backbone": "mylab:Shallow"})
    reshape(study, tests={})
    again = study.network("varied")
    study.simulate(jobs=2, keep_weights=True)
    image = np.random.default_rng(0).integers(256, size=(9, 9))
    kept = study.network("varied")
    assert [layer.shape for layer in kept.activations(image)] == [(1, 4, 22, 22), (1, 6, 20, 20)]
    assert kept.module.readout.any()
    assert kept.module.readout.equal(again.module.readout)
    page = study.report().read_text("utf-8")
    assert "mylab:Shallow: not the published network" in page
    assert "ResNet" not in page
    (study.folder / "mylab.py").write_text(SHALLOW.replace("4, 6, 3", "4, 6, 3, 0"))
    with pytest.raises(UserError, match="mylab:Shallow fails"):
        study.network("varied")

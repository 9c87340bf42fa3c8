"""`vplab scorecard`, and a lab's own model."""

import math
import shutil
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tomlkit
from helpers import SEED, snapshot
from vplab_analysis.scorecard import ClassicFindings, scorecard

import vplab
from vplab.settings import read_study

FOLDER = Path(vplab.__file__).with_name("scorecard")
DOCUMENT = tomllib.loads((FOLDER / "findings.toml").read_text("utf-8"))
FINDINGS = ClassicFindings.model_validate(DOCUMENT).findings
OWN = """
import numpy as np
import vplab

class Blind(vplab.Observer):
    def instruct(self, view):
        raise vplab.CannotSee("it has no eyes")

class Broken(vplab.Observer):
    def instruct(self, view):
        pass

    def evidence(self, view, movie):
        return [np.nan, 0]
"""


def design_of(name):
    return read_study(FOLDER / "designs" / f"{name}.toml")


def test_each_contrast_weighs_tasks_that_its_design_tests():
    assert len(FINDINGS) == 12
    for finding in FINDINGS:
        courses = {group: course for group, _, course in design_of(finding.design).examples}
        tested = {f"{group}/{task.label}" for group, own in courses.items() for task in own.tasks_of(own.taken[-1])}
        assert {cell for contrast in finding.contrasts for cell in contrast.weights} <= tested


def planted_result(falls, rng):
    """Return a run of 60 observers and their twins, whose Weibull thresholds have fallen by so much in each task."""
    rows = []
    levels = np.geomspace(1, 16, 5)
    for task in design_of("transfer").examples[0].course.tasks:
        for twin, observer in np.ndindex(2, 60):
            threshold = 4 * (1 if twin else 1 - falls.get(task.name, 0))
            right = rng.binomial(400, 0.5 + 0.49 * -np.expm1(-((levels / threshold) ** 2)))
            rows += [(bool(twin), observer, task.label, *each) for each in zip(levels, right, strict=True)]
    counts = pd.DataFrame(rows, columns=["twin", "observer", "task", "level", "right"])
    counts = counts.assign(stage="test", day=0, absent=False, total=400)
    labels = {"design": "transfer", "arm": "all", "first": 1}
    return SimpleNamespace(labels=labels, details={"unseen": {}}, tables={"counts": counts.to_dict("list")})


@pytest.mark.parametrize(
    ("falls", "verdicts"),
    [
        ({"trained": 0.4, "new-place": 0.2}, ["yes", "yes", "yes"]),
        ({}, ["no", "no", "yes"]),
        ({"trained": 0.4, "turned-45": -0.3}, ["yes", "no", "no"]),
    ],
)
def test_planted_effects_get_their_sizes_and_verdicts(falls, verdicts):
    result = planted_result(falls, np.random.default_rng(SEED))
    table = scorecard(FINDINGS[:3], {"transfer": design_of("transfer")}, [result], model="reweighting", lapse=0.01)
    assert list(table.drop_duplicates("finding")["verdict"]) == verdicts
    assert table["effect"][0] == pytest.approx(falls.get("trained", 0), abs=0.035)


@pytest.fixture
def mask_alone(tmp_path, monkeypatch):
    """The scorecard has only its last finding, which needs no training."""
    folder = shutil.copytree(FOLDER, tmp_path / "card")
    (folder / "findings.toml").write_text(tomlkit.dumps({"findings": DOCUMENT["findings"][-1:]}), "utf-8")
    monkeypatch.setattr("vplab.modelling.scorecard._FOLDER", folder)


@pytest.mark.usefixtures("mask_alone")
def test_an_early_mask_raises_the_reweighting_models_threshold_and_nothing_is_played_twice(keyboard, cli):
    code, out, _ = cli("scorecard", keyboard.folder, "--runs", 4, "--jobs", 1)
    assert code == 0
    assert "yes*" in out
    assert "shows 1 of 1 findings [Model observers: not people]" in " ".join(out.split())
    (saved,) = keyboard.folder.glob("scorecard/*/scorecard.tsv")
    assert saved.with_suffix(".svg").exists()
    runs = snapshot(saved.with_name("mask"))
    again = keyboard.scorecard(runs=4, jobs=1)
    assert snapshot(saved.with_name("mask")) == runs
    assert again["effect"].item() == pytest.approx(pd.read_csv(saved, sep="\t")["effect"].item(), rel=1e-4)


@pytest.mark.usefixtures("mask_alone")
def test_a_labs_own_model_may_say_that_it_cannot_see_and_is_told_of_its_faults(keyboard, cli):
    (keyboard.folder / "carded.py").write_text(OWN, "utf-8")
    row = keyboard.scorecard(observer="carded:Blind", runs=2, jobs=1).iloc[0]
    assert (row["verdict"], row["note"]) == ("cannot see", "it has no eyes")
    assert math.isnan(row["effect"])
    code, out, err = cli("scorecard", keyboard.folder, "--observer", "carded:Broken", "--runs", 2, "--jobs", 1)
    assert code
    assert "must give a finite number for each of 2 choices" in " ".join((out + err).split())

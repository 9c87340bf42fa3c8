"""`vplab fit`, from a pilot's trials to a calibrated prediction."""

import re

import pytest
from helpers import SEED, configure, copy_of, design, stage

from vplab import UserError

TILT = {"judge": "orientation_deg"}


@pytest.fixture
def pilot(keyboard):
    tasks = {"tilt": TILT, "moved": TILT | {"stimulus": {"eccentricity_deg": 3}}}
    stages = [stage("training", "training", "tilt", sessions=4), stage("post", "test", "moved")]
    procedure = {"kind": "constant", "levels": [4], "repeats": 120}
    return design(keyboard, tasks=tasks, stages=stages, procedure=procedure, stimulus={"size_deg": 2, "phase_deg": 0})


def import_trials(study, trials):
    columns = ["participant", "session", "stage", "task", "level"]
    table = trials[columns].assign(correct=trials["correct"].astype(int))
    table["participant"] = table["participant"].str[-3:]
    table.to_csv(study.folder / "trials.csv", index=False)
    study.import_trials(study.folder / "trials.csv")


@pytest.mark.usefixtures("few_examples")
def test_a_fit_finds_the_planted_rate_predicts_what_was_held_out_and_calibrates_power(pilot, cli, monkeypatch):
    monkeypatch.setattr("vplab.modelling.fit.TRIALS", 1)
    configure(pilot, observer={"baseline": 0.65}, models={"seed": SEED})
    truth = copy_of(pilot, "truth")
    configure(truth, models={"reweighting": {"learning_rate": 0.012}})
    truth.simulate(observer="reweighting", runs=8, jobs=1)
    import_trials(pilot, truth.trials(models=True))
    values = pilot.fit(hold_out="post")
    found = values.set_index("value")["estimate"]
    assert 0.0035 < found["learning_rate"] < 0.016  # the default is 0.0025, and the middle of the range too
    (held,) = (row for row in values.attrs["predictions"] if row["held_out"])
    assert held["task"] == "moved"
    assert held["model"] == pytest.approx(held["people"], abs=0.08)
    assert (pilot.folder / "fit/fit.svg").exists()
    changes = pilot.simulate(observer="reweighting", fitted=pilot.folder, runs=4, jobs=1)
    assert "fitted" in changes["variant"].iloc[0]
    code, out, _ = cli("power", pilot.folder, "--model", "fitted", "--studies", 3, "--per-group", 4)
    assert code == 0
    assert float(re.search(r"gain = ([\d.]+\d)", out)[1]) > 0.03


def test_trials_with_no_stimulus_behind_them_are_refused_with_the_remedy(pilot):
    with pytest.raises(UserError, match="nobody with a finished session"):
        pilot.fit()
    rows = [f"1,{day},vernier,4,{trial % 2}" for day in (1, 2) for trial in range(20)]
    (pilot.folder / "bare.csv").write_text("\n".join(["subject,day,task,level,correct", *rows]))
    pilot.import_trials(pilot.folder / "bare.csv")
    with pytest.raises(UserError, match=r"no stimulus behind it.*\[tasks.vernier\]"):
        pilot.fit()
    assert not (pilot.folder / "fit").exists()

import json

import pytest
from helpers import SEED, TWO_GROUPS, configure

from vplab import Study, UserError


def test_with_equal_transfer_the_si_tests_hold_their_level(study):
    configure(study, observer={"transfer_fixed": 0.5, "transfer_varied": 0.5})
    power = study.power(per_group=[7], studies=400, seed=SEED).set_index("test")["power"]
    assert power.filter(regex="^si_").between(0.005, 0.105).all()  # the standard error is 0.011
    assert power.filter(regex="^si_").mean() == pytest.approx(0.05, abs=0.02)
    assert len(power.filter(regex="^si_")) == 14


def test_with_no_learning_only_selection_makes_li_significant(study):
    configure(study, groups=TWO_GROUPS, observer={"gain": 0, "gain_sd": 0})
    selected = study.power(per_group=[7], studies=200, seed=SEED).set_index("test")
    assert selected["power"].filter(regex="^li").min() == 1
    assert selected["power"].filter(regex="^second").max() < 0.12
    assert selected["people"].iloc[0] > 20  # replacements cost too
    configure(study, course={"use_criterion": False})
    unselected = study.power(per_group=[7], studies=200, seed=SEED).set_index("test")
    assert unselected["power"].filter(regex="^li").max() < 0.12  # the standard error is 0.015


def test_power_rises_with_size_and_the_costs_add_up(study, cli):
    configure(study, course={"use_criterion": False, "max_sessions": 2}, pay={"bonus": 0})
    code, out, _ = cli("power", study.folder, "--per-group", "3,9", "--studies", 60, "--seed", SEED, "--json")
    result = json.loads(out)
    small, large = (row for row in result["power"] if row["test"] == "si_frequency: variability")
    assert code == 0
    assert small["low"] <= small["power"] <= small["high"] < large["power"] + 0.05
    cost = result["costs"][0]
    assert cost["booth_hours"] == pytest.approx(12 * (4 * 441 + 32) * 8.45 / 0.95 / 3600, rel=0.01)  # 5% are repeats
    assert cost["pay"] == pytest.approx(8 * cost["booth_hours"], abs=0.5)
    assert (study.folder / "report/power.svg").exists()


def test_a_pilot_sets_the_simulated_people(study, tmp_path, shared, cli):
    pilot = Study.init(tmp_path / "pilot")
    with pytest.raises(UserError, match="needs 3"):
        study.power(pilot=pilot.folder)
    pilot.import_trials(shared / "human/hellmann2023_orientation.csv")
    code, out, _ = cli("power", study.folder, "--pilot", pilot.folder, "--per-group", 4, "--studies", 5)
    assert code == 0
    assert f"baseline = {pilot.tables()['participants']['accuracy_first'].mean():.3f}" in out

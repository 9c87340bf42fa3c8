"""Power and costs against the noncentral t, the trial engine, values worked out by hand, and the tests' own level."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, TWO_GROUPS, configure, design, reshape, stage
from scipy import stats
from vplab_analysis.power.people import Recruiter
from vplab_analysis.power.tracks import TrackBank

from vplab import Study, UserError
from vplab.settings import read_study


def power_of(study, *, size=8, studies=300):
    return study.power(per_group=[size], studies=studies, seed=SEED).set_index("test")["power"]


@pytest.mark.usefixtures("sizes_as_given")
def test_with_equal_transfer_the_si_tests_hold_their_level(study):
    configure(study, observer={"transfer_fixed": 0.5, "transfer_varied": 0.5})
    every_test = power_of(study, size=7, studies=400)
    assert every_test.filter(regex="SI by").max() <= 0.12
    power = every_test.filter(regex="^si_")
    assert power.min() >= 0.005  # the standard error is 0.011
    assert power.max() <= 0.105
    assert power.mean() == pytest.approx(0.05, abs=0.02)
    assert len(power) == 14


@pytest.mark.usefixtures("sizes_as_given")
def test_with_no_learning_only_selection_makes_li_significant(study):
    configure(study, groups=TWO_GROUPS, observer={"gain": 0, "gain_sd": 0})
    selected = study.power(per_group=[7], studies=200, seed=SEED).set_index("test")
    assert selected["power"].filter(regex="^li").min() == 1
    assert selected["power"].filter(regex="^second").max() < 0.12
    assert selected["power"]["training: improvement"] < 0.13
    assert selected["power"].filter(regex="improvement$").max() < 0.14
    assert selected["people"].iloc[0] > 20  # replacements cost too
    reshape(study, sessions=5)
    unselected = study.power(per_group=[7], studies=200, seed=SEED).set_index("test")
    assert unselected["power"].filter(regex="^li").max() < 0.12  # the standard error is 0.015


@pytest.mark.figures
def test_power_rises_with_size_and_the_costs_add_up(study, cli):
    configure(study, pay={"bonus": 0})
    reshape(study, sessions=2)
    code, out, _ = cli("power", study.folder, "--per-group", "3,9", "--studies", 60, "--seed", SEED, "--json")
    result = json.loads(out)
    small, large = (row for row in result["power"] if row["test"] == "si_frequency: variability")
    assert code == 0
    assert small["low"] <= small["power"] <= small["high"]
    assert small["high"] < large["power"] + 0.05
    cost = result["costs"][0]
    assert cost["people"] == 12
    # By hand: each has 1,796 trials of 8.45 s, which is 4.216 hours, and 4.44 if 5% of the attempts are repeats.
    assert cost["booth_hours"] / 12 == pytest.approx(4.44, rel=0.01)
    assert cost["pay"] == pytest.approx(8 * cost["booth_hours"], abs=0.5)
    assert (study.folder / "report/power.svg").exists()


@pytest.mark.usefixtures("sizes_as_given")
def test_the_hours_are_those_that_the_trial_engine_takes(keyboard):
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "tracks": 2}]
    configure(keyboard, stages=stages, observer={"late_rate": 0})
    keyboard.enroll("p1")
    seconds = 0
    for _ in range(2):
        attempts = keyboard.run("p1", headless=True)
        seconds += len(attempts) * attempts.groupby("block")["fixation_onset"].diff().mean()
    hours = keyboard.power(per_group=[2], studies=1)["booth_hours"].iloc[0]
    assert hours == pytest.approx(2 * seconds / 3600, rel=0.03)


@pytest.mark.usefixtures("sizes_as_given")
def test_a_pilot_sets_the_simulated_people(study, tmp_path, shared, cli):
    pilot = Study.init(tmp_path / "pilot")
    with pytest.raises(UserError, match="needs 3"):
        study.power(pilot=pilot.folder)
    pilot.import_trials(shared / "human/hellmann2023_orientation.csv")
    code, out, _ = cli("power", study.folder, "--pilot", pilot.folder, "--per-group", 4, "--studies", 5)
    assert code == 0
    reference = json.loads((shared / "human/hellmann2023_orientation.expected.json").read_text())["expected"]
    baseline = pd.DataFrame(reference["sessions"]).query("session == 1")["accuracy_after_sn"].mean()
    assert f"baseline = {baseline:.3f}" in out


@pytest.mark.usefixtures("sizes_as_given")
def test_days_differ_unless_that_is_turned_off_and_it_costs_power(study, cli):
    configure(study, groups=TWO_GROUPS)
    reshape(study, tests={"moved": {"direction_deg": 20}})
    configure(study, observer={"transfer_fixed": 0.6, "transfer_varied": 0.9})
    reshape(study, repeats=400, sessions=2)
    assert "SD of 2 points from day to day" in cli("power", study.folder, "--per-group", 2, "--studies", 1)[1]
    usual = power_of(study, size=7, studies=100).filter(regex="^si_").mean()
    configure(study, observer={"day_sd": 0})
    assert power_of(study, size=7, studies=100).filter(regex="^si_").mean() > usual + 0.2


@pytest.fixture
def two_groups(keyboard):
    tasks = {"tilt": {"judge": "orientation_deg"}, "other": {"judge": "orientation_deg"}}
    tasks["other"]["stimulus"] = {"eccentricity_deg": 4}
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["tilt", "other"], "tracks": 2},
        {"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "tracks": 2},
        {"name": "post", "kind": "test", "tasks": ["tilt", "other"], "tracks": 2},
    ]
    configure(keyboard, groups=[{"name": "a"}, {"name": "b"}], tasks=tasks, stages=stages, procedure={"trials": 40})
    return keyboard


@pytest.mark.usefixtures("sizes_as_given")
def test_the_pooled_tests_hold_their_level(two_groups):
    configure(two_groups, observer={"improvement": 0.5})
    power = power_of(two_groups, studies=500)
    assert power["tilt: improvement"] > 0.98
    assert 0.01 < power["other: improvement in a"] < 0.1  # the standard error is 0.01
    assert 0.005 < power["other: transfer index by group"] < 0.1
    of_nothing = power.filter(regex="other: improvement in|improvement by")
    assert of_nothing.max() < 0.11
    assert of_nothing.mean() > 0.015


def t_tests_power(effect_size, people):
    """Return the power of the two-sided one-sample test at 0.05, but for the far tail, which is negligible."""
    return stats.nct.sf(stats.t.ppf(0.975, people - 1), people - 1, effect_size * np.sqrt(people))


@pytest.mark.usefixtures("sizes_as_given")
def test_power_is_that_of_the_noncentral_t_where_only_the_days_differ(keyboard):
    """So many tracks measure a threshold almost exactly. A change is then the planted one, plus two days' noise."""
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "tracks": 30}]
    observer = {"improvement": 0.2, "improvement_sd": 0, "threshold_sd_log10": 0, "day_sd": 0.1, "slope": 10}
    configure(keyboard, stages=stages, observer=observer)
    power = keyboard.power(per_group=[5, 10, 20], studies=500, seed=SEED).set_index("per_group")["power"]
    effect_size = -np.log10(0.8) / (0.1 * np.sqrt(2))
    for people in (5, 10, 20):  # 0.22, 0.49 and 0.83, with standard errors of up to 0.022
        assert power[people] == pytest.approx(t_tests_power(effect_size, people), abs=0.09)


@pytest.mark.usefixtures("sizes_as_given")
def test_power_agrees_with_the_t_test_on_a_cohorts_own_measures(two_groups):
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["tilt"], "tracks": 2},
        {"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2},
        {"name": "post", "kind": "test", "tasks": ["tilt"], "tracks": 2},
    ]
    configure(two_groups, groups=[{"name": "a"}], stages=stages, observer={"improvement": 0.2, "day_sd": 0.05})
    two_groups.cohort(per_group=40, seed=SEED)
    rows = two_groups.tables()["changes"].query("task == 'tilt' and stage == 'post'").dropna(subset="improvement")
    spread = np.log(rows["before"] / rows["after"]).std()
    expected = t_tests_power(-np.log(0.8) / spread, people=10)
    assert power_of(two_groups, size=10, studies=250)["tilt: improvement"] == pytest.approx(expected, abs=0.25)


@pytest.mark.usefixtures("sizes_as_given")
def test_a_task_that_counterbalancing_trains_in_half_a_group_keeps_its_index(two_groups):
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["tilt", "other"], "tracks": 4},
        {"name": "training", "kind": "training", "tasks": ["$taught"], "sessions": 2},
        {"name": "post", "kind": "test", "tasks": ["tilt", "other"], "tracks": 4},
    ]
    observer = {"improvement": 0.6, "transfer": {"a": {"tilt": 1, "other": 1}}, "threshold_sd_log10": 0, "day_sd": 0}
    configure(two_groups, stages=stages, counterbalance=[{"taught": "tilt"}, {"taught": "other"}], observer=observer)
    power = power_of(two_groups, size=16, studies=30)
    for task in ("tilt", "other"):
        assert power[f"{task}: transfer index in a"] > 0.9
        assert power[f"{task}: transfer index in b"] < 0.3
        assert power[f"{task}: transfer index by group"] > 0.9


def test_learning_during_a_test_makes_full_transfer_look_better_than_full(study):
    """Each session halves the way from 55% to 95%. Training ends at 75%, and a test that teaches shows 85%."""
    alike = {"transfer_sd": 0, "gain_sd": 0, "baseline_sd": 0}
    observer = {"baseline": 0.55, "gain": 0.4, "rate": 0.5, "transfer_fixed": 1, "test_learning": 1}
    configure(study, groups=TWO_GROUPS[:1])
    reshape(study, tests={"moved": {"direction_deg": 20}})
    configure(study, observer=observer | alike)
    reshape(study, sessions=2)
    reshape(study, repeats=400)
    settings = read_study(study.folder / "study.toml")
    recruiter = Recruiter(settings.examples, settings.observer, TrackBank(settings.observer, SEED))
    people = recruiter.recruit(4000, np.random.default_rng(SEED))
    accuracy = np.mean([[*person.training, person.measures[-1].accuracy] for person in people], axis=0)
    assert accuracy == pytest.approx([0.55, 0.75, 0.85], abs=1e-3)  # the standard error is 0.0002


@pytest.mark.usefixtures("sizes_as_given", "few_examples")
def test_a_models_prediction_is_planted_and_told_from_its_rivals(two_groups, cli):
    tests = [stage(name, "test", "tilt", "other", tracks=2, feedback=False) for name in ("pre", "post")]
    stages = [tests[0], stage("training", "training", "tilt", sessions=2, tracks=8), tests[1]]
    configure(two_groups, groups=[{"name": "a"}], stages=stages, stimulus={"size_deg": 1.5, "phase_deg": 0})
    configure(two_groups, models={"seed": SEED, "reweighting": {"learning_rate": 0.015}})
    with pytest.raises(UserError, match="no results"):
        two_groups.power(model="reweighting")
    changes = two_groups.simulate(observer="reweighting", runs=6, jobs=1).query("task == 'other'")
    configure(two_groups, models={"reweighting": {"shared_noise_sd": 0.05}})
    two_groups.simulate(observer="reweighting", runs=6, jobs=1)
    with pytest.raises(UserError, match="several variants"):
        two_groups.power(model="reweighting")
    code, out, _ = cli("power", two_groups.folder, "--model", changes["variant"].iloc[0], "--studies", 3)
    assert code == 0
    means = changes[["before", "after", "trained_before", "trained_after"]].dropna().apply(stats.gmean)
    fall = 1 - means["after"] / means["before"]
    trained_fall = 1 - means["trained_after"] / means["trained_before"]
    assert f"Transfer of a to other: {fall / trained_fall:.2f}" in out
    assert re.search(r"transfer index is not \S+, as the reweighting model with .* has it", out)


@pytest.mark.usefixtures("sizes_as_given")
def test_a_pilots_thresholds_set_the_improvement_and_the_transfer(two_groups, tmp_path, cli):
    pilot = Study.init(tmp_path / "pilot", preset="keyboard", output=io.StringIO())
    thresholds = {("tilt", "pre"): 4, ("tilt", "post"): 3, ("other", "pre"): 4, ("other", "post"): 3.5}
    rows = [f"s{n},a,{task},{stage},{n * value}" for n in (1, 2, 3) for (task, stage), value in thresholds.items()]
    (tmp_path / "t.csv").write_text("\n".join(["subject,group,task,stage,threshold", *rows]))
    pilot.import_trials(tmp_path / "t.csv", trained=["tilt"])
    out = cli("power", two_groups.folder, "--pilot", pilot.folder, "--per-group", 3, "--studies", 2)[1]
    assert "improvement = 0.250" in out
    assert "Transfer of a to other: 0.50" in out


def switching(study, pretest, **more):
    """Each person trains on one of two tasks, and is then tested on the other alone."""
    tasks = {"left": {"judge": "orientation_deg"}, "right": {"judge": "orientation_deg"}}
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["left", "right"] if pretest else []},
        {"name": "training", "kind": "training", "tasks": ["$own"], "sessions": 3},
        {"name": "post", "kind": "test", "tasks": ["$other"]},
    ]
    return design(
        study,
        groups=[{"name": "a"}, {"name": "b"}],
        counterbalance=[{"own": "left", "other": "right"}, {"own": "right", "other": "left"}],
        procedure={"kind": "constant", "levels": [2, 4], "repeats": 400},
        tasks=tasks,
        stages=stages,
        observer={"baseline": 0.6, "gain": 0.3, "day_sd": 0, "transfer": {"a": {"left": 0.9, "right": 0.9}}},
        **more,
    )


@pytest.mark.usefixtures("sizes_as_given")
@pytest.mark.parametrize(("pretest", "index"), [(True, "transfer index"), (False, "SI")])
def test_a_task_that_only_some_of_a_group_train_has_the_reports_tests_at_each_stage(study, pretest, index):
    """The groups learn alike, and transfer 90% and 0% of it."""
    power = power_of(switching(study, pretest), size=12, studies=60)
    assert power[f"left (post): {index} by group"] > 0.9
    assert power["left (training) and right (training): improvement"] > 0.9
    assert power["left (training): improvement by group"] < 0.25


@pytest.mark.usefixtures("sizes_as_given")
def test_the_papers_tests_can_be_chosen_for_any_design(study):
    power = power_of(switching(study, pretest=False, analysis={"tests": "paper"}), size=12, studies=20)
    assert power["li: a > 0"] == 1
    assert power["si_left: a vs b"] > 0.8
    configure(study, procedure={"repeats": 60})
    study.cohort(per_group=4, seed=SEED)
    assert "SI (left), a minus b" in study.report().read_text("utf-8")

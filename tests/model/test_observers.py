"""Models that take the people's course."""

import math
import shutil
import subprocess
import sys

import pytest
from fake_cuda import FakeCuda, convolving_as_on_a_card, install_cards
from helpers import SEED, configure, copy_of, design, group, one_stage, reshape, scripted, stage
from vplab_model.observers import course

from vplab import Study, UserError

TILT = {"judge": "orientation_deg"}
POLARITY = {"judge": "phase_deg", "stimulus": {"phase_deg": 90}, "procedure": {"levels": [90]}}
AT_4 = {"kind": "constant", "levels": [4], "repeats": 200}


@pytest.fixture
def lab(keyboard):
    """Accuracy at the stated threshold, before and after training, on a twin of the trained task and one far away."""
    far = {"orientation_deg": 90, "eccentricity_deg": 3}
    tasks = {"tilt": TILT, "twin": TILT, "far": TILT | {"stimulus": far}}
    stages = [
        stage("pre", "test", *tasks, feedback=False),
        stage("training", "training", "tilt", tracks=5),
        stage("post", "test", *tasks, feedback=False),
    ]
    (keyboard.folder / "study.toml").write_text("format = 2")
    observer = {"threshold": dict.fromkeys(tasks, 4)}
    configure(keyboard, tasks=tasks, stages=stages, procedure=AT_4, observer=observer, stimulus={"size_deg": 1.5})
    configure(keyboard, models={"seed": SEED, "reweighting": {"learning_rate": 0.02}})
    return keyboard


def accuracies(study):
    return study.tables()["measures"].groupby(["stage", "task"])["accuracy"].mean()


def test_reweighting_starts_at_the_stated_threshold_learns_and_transfers_fully_to_an_identical_task(lab):
    every_task = stage("day", "training", "tilt", "twin", "far", tracks=3)
    configure(lab, stages=[every_task], models={"reweighting": {"learning_rate": 0}})
    lab.simulate(observer="reweighting", runs=2, jobs=1)
    assert accuracies(lab).mean() == pytest.approx(1 - 0.5 / math.e, abs=0.035)  # the standard error is 0.007
    shutil.rmtree(lab.folder / "models")
    configure(lab, models={"reweighting": {"learning_rate": 0.02}})
    stages = [stage("training", "training", "tilt", tracks=5), stage("post", "test", "tilt", "twin", "far")]
    configure(lab, stages=stages)
    lab.simulate(observer="reweighting", runs=2, jobs=1)
    after = accuracies(lab)["post"]
    assert after["tilt"] > 0.92
    assert lab.tables()["changes"]["after"].max() <= 1  # net of a twin too
    assert after["twin"] == pytest.approx(after["tilt"], abs=0.04)
    assert after["far"] < after["twin"] - 0.03


@pytest.mark.usefixtures("few_examples")
@pytest.mark.parametrize(("observer", "runs"), [("reweighting", 4), ("network", 1)])
def test_learning_needs_the_pixels(lab, weights, monkeypatch, observer, runs):
    stages = [stage("training", "training", "tilt", tracks=2), stage("post", "test", "twin", feedback=False)]
    configure(lab, stages=stages, observer={"threshold": {"tilt": 12, "twin": 12}})
    configure(lab, network={"weights": str(weights), "canvas_px": 80})
    configure(lab, procedure={"levels": [4, 12], "repeats": 100}, tasks={"twin": TILT | {"procedure": {"levels": [7]}}})
    configure(lab, models={"reweighting": {"learning_rate": 0.05}, "network": {"most_growth": 0.005}})
    shuffled = copy_of(lab, "shuffled")
    lab.simulate(observer=observer, runs=runs, jobs=1)
    take_trial, earlier = course._take_trial, {}  # noqa: SLF001

    def with_the_last_trials_frames(trial, *others):
        scenes, earlier[trial.task] = earlier.get(trial.task, trial.scenes), trial.scenes
        return take_trial(trial._replace(scenes=scenes) if trial.task == "tilt" else trial, *others)

    monkeypatch.setattr(course, "_take_trial", with_the_last_trials_frames)
    shuffled.simulate(observer=observer, runs=runs, jobs=1)
    assert accuracies(shuffled)["training", "tilt"] == pytest.approx(0.5, abs=0.1)
    assert accuracies(lab)["post", "twin"] > 0.85  # an untrained one has about 0.7
    assert accuracies(shuffled)["post", "twin"] < 0.85


def test_the_reweighting_model_starts_at_the_papers_baseline_and_needs_no_torch(study):
    configure(study, groups=[group("g", [0.5, 1, 4])], models={"seed": SEED, "reweighting": {"learning_rate": 0}})
    reshape(study, tests={})
    reshape(study, sessions=1, repeats=300)
    configure(study, procedure={"zero_trials": 0}, stimulus={"size_deg": 2})
    script = "import sys, vplab.cli\ntry: vplab.cli.main()\nfinally: assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "simulate", study.folder, "--observer", "reweighting", "--runs", "3"]
    subprocess.run([*command, "--jobs", "1"], check=True)
    measures = study.tables()["measures"]
    assert set(measures["source"]) == {"reweighting"}
    assert measures["accuracy"].mean() == pytest.approx(0.68, abs=0.035)  # the standard error is 0.009


@pytest.mark.usefixtures("few_examples")
@pytest.mark.parametrize(
    ("observer", "task", "why"),
    [
        ("network", {"judge": "motion_deg", "stimulus": {"kind": "dots", "size_deg": 1}}, "the stimulus moves"),
        ("network", TILT | {"adapt": "stimulus_s", "difference": 5, "procedure": {"levels": [0.1]}}, "of duration"),
        ("reweighting", POLARITY, "respond alike"),
    ],
)
def test_a_task_that_a_model_cannot_see_is_named_and_left_out(lab, cli, weights, observer, task, why):
    configure(lab, tasks={"far": task}, procedure={"repeats": 4}, network={"weights": str(weights), "canvas_px": 80})
    configure(lab, stages=[stage("day", "training", "tilt", "far")])
    code, out, _ = cli("simulate", lab.folder, "--observer", observer, "--runs", 1)
    assert code == 0
    assert "cannot see the task “far”" in out
    assert why in out
    assert set(lab.tables()["measures"]["task"]) == {"tilt"}


def test_a_design_that_a_model_sees_nothing_of_has_no_result(keyboard):
    design(keyboard, procedure=AT_4, **one_stage(phase=POLARITY))
    assert keyboard.simulate(observer="reweighting", runs=1).empty
    assert "respond alike" in keyboard.report().read_text("utf-8")


@pytest.mark.usefixtures("few_examples")
def test_what_the_tests_teach_is_no_transfer(lab):
    tests = {"tasks": ["tilt", "far"], "tracks": 3}
    stages = [stage("pre", "test") | tests, stage("training", "training", "other"), stage("post", "test") | tests]
    configure(lab, stages=stages, tasks={"other": {"judge": "contrast", "procedure": {"levels": [0.1], "repeats": 2}}})
    configure(lab, models={"reweighting": {"learning_rate": 0.002}})
    changes = lab.simulate(observer="reweighting", runs=2, jobs=1).query("task != 'other'")
    seen = accuracies(lab)
    assert seen["post"].mean() - seen["pre"].mean() > 0.04  # it is 0.07, with a standard error of 0.006
    assert (changes["after"] - changes["before"]).mean() == pytest.approx(0, abs=0.045)
    assert "net of the observer’s untrained twin" in lab.report().read_text("utf-8")


def test_a_model_takes_a_task_with_its_own_scenes_and_four_choices_and_gives_no_rating(keyboard):
    task = scripted(procedure={"kind": "constant", "levels": [0.2], "repeats": 200})
    task["questions"] = task["questions"] | {"sure": {"choices": ["1", "2", "3"]}}
    design(keyboard, **one_stage(t=task), observer={"baseline": 0.6}, models={"reweighting": {"learning_rate": 0}})
    keyboard.simulate(observer="reweighting", runs=2, jobs=1)
    assert accuracies(keyboard).item() == pytest.approx(0.6, abs=0.12)  # the standard error is 0.025
    assert keyboard.tables()["measures"]["rating"].isna().all()


@pytest.mark.usefixtures("few_examples")
def test_observers_are_counterbalanced_resumed_merged_and_checked(lab):
    configure(
        lab, procedure={"repeats": 4}, stimulus={"direction_deg": "$here"}, counterbalance=[{"here": 0}, {"here": 9}]
    )
    other = copy_of(lab, "other")
    lab.simulate(observer="reweighting", runs=3, jobs=1)
    trials = lab.trials(models=True)
    assert list(trials.groupby("participant")["direction_deg"].first()) == [0, 9, 0]
    assert lab.trials().empty
    (lost,) = lab.folder.glob("models/*/all/run-002/result.json")
    lost.unlink()
    lab.simulate(observer="reweighting", runs=3, jobs=1)
    assert lab.trials(models=True).equals(trials)
    other.merge(lab.folder)
    assert other.tables()["measures"].equals(lab.tables()["measures"])
    shutil.rmtree(lost.with_name("ses-03"))
    assert lab.tables()["measures"]["participant"].nunique() == 2
    assert "lost or damaged" in lab.report().read_text("utf-8")


@pytest.mark.usefixtures("few_examples")
def test_the_network_observer_on_a_fake_card_and_kept_for_a_notebook(lab, weights, monkeypatch):
    configure(lab, stages=[stage("training", "training", "tilt")], procedure={"repeats": 8})
    configure(lab, models={"network": {"batch_trials": 4}}, network={"weights": str(weights), "canvas_px": 80})
    with convolving_as_on_a_card():
        again = lab.network("all", observer="network").module
    install_cards(monkeypatch)
    with FakeCuda():
        lab.simulate(observer="network", runs=1, keep_weights=True, engine="fast")
    kept = lab.network("all", observer="network").module
    start = lab.network("all", observer="network", weights="random").module
    assert kept.layers[0][0].weight.equal(again.layers[0][0].weight)
    assert not kept.layers[0][0].weight.equal(start.layers[0][0].weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observer": "reweigthing"}, "Did you mean 'reweighting'"),
        ({"observer": "json:JSONDecoder"}, "Derive the class from vplab.Observer"),
        ({"observer": "network", "fitted": "."}, "Use --observer reweighting"),
        ({"observer": "reweighting", "fitted": "."}, "has no fit"),
        ({"observer": "network", "steps": 3}, "Drop --steps"),
        ({"observer": "reweighting", "device": "cuda"}, "on the CPU"),
        ({"observer": "reweighting", "weights": "random"}, "are for networks"),
        ({}, "Add --observer"),
    ],
)
def test_options_that_do_not_go_together(keyboard, options, message):
    with pytest.raises(UserError, match=message):
        keyboard.simulate(**options)


def test_the_network_does_not_learn_a_plain_stimulus_at_once(lab, weights):
    configure(
        lab, stages=[stage("training", "training", "tilt")], stimulus={"phase_deg": 0}, procedure={"repeats": 300}
    )
    configure(lab, network={"weights": str(weights), "canvas_px": 80})
    lab.simulate(observer="network", runs=1)
    assert accuracies(lab).item() == pytest.approx(0.82, abs=0.09)  # the standard error is 0.022


@pytest.mark.usefixtures("few_examples")
def test_a_models_thresholds_at_their_bound_are_named(keyboard, cli):
    configure(keyboard, procedure={"min": 5, "trials": 30}, observer={"threshold": {"tilt": 0.5}})
    out = cli("simulate", keyboard.folder, "--observer", "reweighting", "--runs", 1)[1]
    assert "5 of 5 thresholds lie far outside the tested levels" in out


@pytest.mark.usefixtures("few_examples")
def test_a_new_group_adopts_the_observers_of_the_others(keyboard, cli):
    configure(keyboard, procedure={"trials": 5})
    first = keyboard.simulate(observer="reweighting", runs=1, jobs=1)
    configure(keyboard, groups=[{"name": first["group"][0]}, {"name": "new"}])
    out = cli("simulate", keyboard.folder, "--observer", "reweighting", "--runs", 1, "--jobs", 1, "-v")[1]
    assert "Adopted 1 finished run" in out
    assert "1 of 2 runs are done already" in out
    assert len(keyboard.tables()["changes"]) == 3 * len(first)


@pytest.mark.usefixtures("few_examples")
def test_the_trials_leave_out_and_name_the_observers_that_the_report_sets_aside(keyboard, capsys):
    configure(keyboard, procedure={"trials": 4}, stages=[stage("day", "training", "tilt")])
    keyboard.simulate(observer="reweighting", runs=3, jobs=1)
    sound, foreign, unreadable = sorted(keyboard.folder.glob("models/*/all/run-*"))
    shutil.copyfile(sound / "ses-01/journal.jsonl", foreign / "ses-01/journal.jsonl")
    (unreadable / "result.json").write_text("{")
    study = Study(keyboard.folder)
    people = set(study.trials(models=True)["participant"])
    said = capsys.readouterr().out
    assert len(people) == 1
    assert people == set(study.tables()["measures"]["participant"])
    assert "run-002" in said
    assert "run-003" in said

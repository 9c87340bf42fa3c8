"""The tables of measures and changes: by hand, and from what is planted in each preset."""

import io
import math

import helpers
import numpy as np
import pandas as pd
import pytest
from helpers import SEED, configure, settings_of
from PIL import Image
from vplab_analysis.measures.changes import changes_of, main_stage, roles_in
from vplab_analysis.measures.sessions import MeasureRow

from vplab import Study
from vplab.presets import PRESETS


def measured(stage, session, key, threshold):
    task, condition = key if isinstance(key, tuple) else (key, "")
    return MeasureRow(
        stage=stage,
        session=session,
        task=task,
        condition=condition,
        measure="threshold",
        n_trials=60,
        n_scored=60,
        n_correct=48,
        accuracy=0.8,
        threshold=threshold,
        percent_correct=79.4,
        note="",
        finished=True,
        counted=True,
    )


def changes(preset, group, sessions):
    """Return the changes of a person whose sessions are (stage, {task or (task, condition): threshold})."""
    course = next(example.course for example in settings_of(preset).examples if example.group == group)
    rows = []
    for number, (stage, thresholds) in enumerate(sessions, 1):
        rows += [measured(stage, number, key, threshold) for key, threshold in thresholds.items()]
    return {(change.task, change.stage): change for change in changes_of(course.stages, roles_in(course), rows)}


@pytest.mark.parametrize(
    ("stages", "main"),
    [
        (["training", "post", "retention"], "post"),
        (["training", "middle", "more-training", "post"], "middle"),
        (["training", "more-training"], "more-training"),
    ],
)
def test_the_main_stage_is_the_first_test_or_else_the_last_training(stages, main):
    assert main_stage(stages, training={"training", "more-training"}) == main


def test_with_a_pretest_transfer_is_a_ratio_of_improvements():
    sessions = [
        ("pre", {"offset": 10, "offset-turned": 20}),
        ("training", {"offset": 9}),
        ("training", {"offset": 6}),
        ("post", {"offset": 5, "offset-turned": 18}),
    ]
    found = changes("vernier", "trained", sessions)
    trained = found["offset", "training"]
    assert trained.trained
    assert trained.measure == "threshold"
    assert trained.before == pytest.approx(10)
    assert trained.after == pytest.approx(6)
    assert trained.improvement == pytest.approx(0.4)
    turned = found["offset-turned", "post"]
    assert not turned.trained
    assert turned.improvement == pytest.approx(0.1)
    assert turned.transfer_index == pytest.approx(0.2)
    assert math.isnan(turned.si)
    untrained = changes("vernier", "untrained", sessions[::3])["offset", "post"]
    assert not untrained.trained
    assert untrained.improvement == pytest.approx(0.5)
    assert math.isnan(untrained.transfer_index)
    worse = changes("vernier", "trained", [*sessions[:3], ("post", {"offset": 11, "offset-turned": 25})])
    assert worse["offset-turned", "post"].note == "no gain on the trained task"


def test_without_one_si_compares_like_conditions_of_equal_difficulty():
    quiet, noisy = ("trained", "noise_sd=0"), ("trained", "noise_sd=0.2")
    sessions = [
        ("training", {quiet: 0.2, noisy: 0.5}),
        ("training", {quiet: 0.1, noisy: 0.3}),
        ("transfer", {("switched", "noise_sd=0.2"): 0.35}),
    ]
    assert changes("precision", "fine-fine", sessions)["switched", "transfer"].si == pytest.approx(0.25)
    harder = changes("precision", "coarse-fine", sessions)["switched", "transfer"]
    assert math.isnan(harder.si)
    assert harder.after == pytest.approx(0.35)
    assert "not as difficult" in harder.note


ADAPTIVE = [name for name in PRESETS if "threshold" in helpers.preset(name)["observer"]]


OF_D_PRIME = ("pop-out", "same-different")  # test_paradigms.py has these, and `feedback`


@pytest.mark.parametrize("preset", [name for name in ADAPTIVE if name not in ("quick", *OF_D_PRIME)])
def test_a_preset_goes_from_init_to_report_and_recovers_what_is_planted(tmp_path, cli, preset):
    """People are alike, their psychometric function is steep and training is short, so that few are needed."""
    assert cli("init", tmp_path, "--preset", preset)[0] == 0
    code, out, _ = cli("preview", tmp_path, "-o", tmp_path / "p.png")
    assert code == 0
    assert "minutes" in out
    with Image.open(tmp_path / "p.png") as picture:
        assert picture.width > 600
        grey = np.asarray(picture.convert("L"))
        assert grey[[0, -1]].min() == grey[:, [0, -1]].min() == 255  # no caption runs over the edge
    study = Study(tmp_path, output=io.StringIO())
    planted = helpers.preset(preset)["observer"]
    stages = [
        stage | {"tracks": 3} | ({"sessions": 2} if stage["kind"] == "training" else {})
        for stage in helpers.preset(preset)["stages"]
    ]
    alike = {"slope": 10, "lapse": 0, "threshold_sd_log10": 0, "improvement_sd": 0, "transfer_sd": 0}
    configure(study, stages=stages, observer=alike)
    study.cohort(per_group=2, seed=SEED)
    assert "On the trained task" in study.report().read_text("utf-8")
    table, people = (
        pd.read_csv(tmp_path / f"report/tables/{name}.tsv", sep="\t") for name in ("changes", "participants")
    )
    trained = table[table["trained"]]
    assert trained["improvement"].mean() == pytest.approx(planted["improvement"], abs=0.08)
    for (group, task), rows in table[~table["trained"]].groupby(["group", "task"]):
        share = planted.get("transfer", {}).get(group, {}).get(task, 0)
        if rows["si"].notna().any():
            assert rows["si"].mean() == pytest.approx(1 - share, abs=0.2), (group, task)
        elif rows["transfer_index"].notna().any():
            assert rows["transfer_index"].mean() == pytest.approx(share, abs=0.4), (group, task)
    assert people.loc[people["training_sessions"] > 0, "li"].mean() == pytest.approx(planted["improvement"], abs=0.1)
    for task, rows in trained.groupby("task"):
        assert np.log(rows["before"].mean() / np.mean(planted["threshold"][task])) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("preset", [name for name in PRESETS if name not in (*ADAPTIVE, "feedback")])
def test_a_preset_of_the_papers_shape_has_a_preview(tmp_path, preset):
    sessions = Study.init(tmp_path, preset=preset, output=io.StringIO()).preview()
    assert list(sessions["group"].unique()) == [group["name"] for group in helpers.preset(preset)["groups"]]
    assert sessions["minutes"].min(skipna=False) >= 25
    assert sessions["minutes"].max() <= 80


def test_measures_and_trials_agree_with_the_attempts_and_the_previews_minutes(keyboard):
    constant = {"judge": "orientation_deg", "procedure": {"kind": "constant", "levels": [1, 3, 6], "zero_trials": 4}}
    stages = [{"name": "day", "kind": "training", "tasks": ["tilt", "fixed"], "tracks": 2}]
    configure(keyboard, tasks={"fixed": constant | {"vary": {"contrast": [0.2, 0.4]}}}, stages=stages)
    keyboard.enroll("p1")
    attempts = keyboard.run("p1", headless=True)
    answered = attempts.query("kind == 'main' and outcome != 'late'")
    trials = keyboard.trials()
    for column in ("task", "track", "level", "response_time", "contrast"):
        assert list(trials[column]) == list(answered[column])
    assert list(trials["correct"].isna()) == list(answered["level"] == 0)
    measures = keyboard.tables()["measures"].set_index("task")
    assert measures[["measure", "n_trials"]].to_numpy().tolist() == [["threshold", 120], ["accuracy", 128]]
    assert list(measures["percent_correct"]) == pytest.approx([79.37, 80.34], abs=0.01)
    accuracy = trials[~trials["outlier"]].groupby("task")["correct"].mean()
    assert measures["accuracy"].to_dict() == pytest.approx(accuracy.to_dict())
    assert keyboard.preview()["minutes"].item() == pytest.approx(attempts["interval_onset"].max() / 60, rel=0.12)


def test_li_and_si_of_thresholds_are_those_of_the_mean_conditions(keyboard, tmp_path):
    """The geometric means are 4 at first, 2 at last, and 3 in the new task."""
    rows = ["p,1,training,a,1,2", "p,1,training,a,2,8", "p,2,training,a,1,1", "p,2,training,a,2,4"]
    rows += ["p,3,post,b,1,1", "p,3,post,b,2,9"]
    (tmp_path / "t.csv").write_text("\n".join(["subject,day,stage,task,condition,threshold", *rows]))
    keyboard.import_trials(tmp_path / "t.csv")
    (person,) = keyboard.tables()["participants"].to_dict("records")
    assert [person[name] for name in ("li", "gain", "loss_b", "si_b")] == pytest.approx([0.5, 2, 1, 0.5])

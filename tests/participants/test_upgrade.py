"""Formats 1 and 2 of study.toml, read as today's."""

import io
import json
import shutil
import tomllib
from pathlib import Path

import pytest
from helpers import FEW_SAMPLES, SEED, TINY_NETWORK, beh, configure, reshape, snapshot

from vplab import Study, UserError
from vplab.settings import read_study

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def older(tmp_path):
    """The paper's study, as `vplab init` wrote it in format 1."""
    study = Study.init(tmp_path / "older", output=io.StringIO())
    shutil.copyfile(STORED / "paper-format-1.toml", study.folder / "study.toml")
    configure(study, seed=SEED, name="study")
    return study


def courses(study):
    return [example.course.without_instructions() for example in read_study(study.folder / "study.toml").examples]


def test_the_papers_study_has_the_same_settings_in_both_formats(older, study):
    assert courses(older) == courses(study)
    old, new = (read_study(each.folder / "study.toml") for each in (older, study))
    assert old.identity() == new.identity()
    for part in ("observer", "analysis", "network", "pay"):
        assert getattr(old, part) == getattr(new, part)
    assert [group.factors for group in old.groups] == [group.factors for group in new.groups]


@pytest.mark.usefixtures("undrawn_figures", "sizes_as_given")
def test_the_papers_study_gives_the_same_trials_tables_tests_figures_and_power_in_both_formats(older, study):
    configure(older, schedule={"repeats": 3}, course={"max_sessions": 2})
    reshape(study, repeats=3, max_sessions=2)
    found = []
    for each in (older, study):
        configure(
            each, observer={"baseline": 0.6, "gain": 0.4}, network=TINY_NETWORK | {"weights": "random", "steps": 1}
        )
        configure(each, "rig.toml", **FEW_SAMPLES)
        each.cohort(per_group=2, seed=SEED)
        each.simulate(jobs=1, groups=["low-precision-high-variability"])
        results = json.loads((each.report().parent / "results.json").read_text("utf-8"))
        files = snapshot(each.folder)
        tables = {name: content for name, content in files.items() if name.suffix == ".tsv"}
        index = Path("participants/participants.tsv")  # its last column differs with each enrolment's random token
        tables[index] = [row.rpartition(b"\t")[0] for row in tables[index].splitlines()]
        power = each.power(per_group=[3], studies=4).drop(columns="test").to_dict()  # today's preset has titles
        found.append([tables, results["tests"], results["files"], results["summary"], power])
    assert found[0] == found[1]
    assert any(test["method"] == "ART ANOVA" for test in results["tests"] if "method" in test)
    assert "figures/simulated_indices.svg" in results["files"]


def test_a_stored_study_goes_on_under_todays_preset_as_if_nothing_had_changed(older, study):
    configure(older, network=TINY_NETWORK | {"weights": "random"})
    configure(study, network=TINY_NETWORK | {"weights": "random"})
    older.simulate(jobs=1, groups=["low-precision-low-variability"])
    runs = snapshot(older.folder / "simulations")
    shutil.copyfile(study.folder / "study.toml", older.folder / "study.toml")
    older.simulate(jobs=1, groups=["low-precision-low-variability"])
    assert snapshot(older.folder / "simulations") == runs


@pytest.mark.parametrize("name", ["format-1", "format-2", "bde308b-format-1", "bde308b-format-2"])
def test_upgrade_writes_the_same_settings_and_keeps_the_old_file(tmp_path, cli, name):
    path = Path(shutil.copyfile(STORED / name / "study.toml", tmp_path / "study.toml"))
    old, settings = path.read_bytes(), read_study(path)
    assert cli("upgrade", tmp_path)[0] == 0
    assert tomllib.loads(path.read_text("utf-8"))["format"] == 3
    assert read_study(path).plain() == settings.plain()
    assert [kept.read_bytes() for kept in tmp_path.glob("study.format-*")] == [old]
    assert "format 3 already" in cli("upgrade", tmp_path)[1]


def test_a_test_keeps_the_variation_that_it_does_not_change(older):
    group = {"name": "g", "offsets_deg": [1], "vary": {"contrast": [0.2, 0.4], "size_deg": [2, 3]}}
    configure(older, groups=[group], tests=[{"name": "t", "change": {"size_deg": 1}}])
    ((training, test),) = (course.tasks for course in courses(older))
    assert len(training.variants) == 4
    assert [(each.contrast, each.size_deg) for each in test.variants] == [(0.2, 1), (0.4, 1)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "mixes formats: .*schedule.* of format 1, and its first line.*vplab upgrade"),
        ({"tasks": {"t": {}}}, "mixes formats: .* of format 1, and tasks of format 3"),
        ({"trial": {"answer": "keys"}}, "mixes formats: .*trial.answer of format 3"),
        ({"schedule": {"repeat": 2}}, "no setting 'schedule.repeat'. Did you mean 'repeats'"),
        ({"schedule": {"repeats": 0}}, "schedule.repeats = 0 is not allowed"),
        ({"trial": {"reference_every_trial": "no"}}, "Give true or false"),
        ({"trial": {"stimulus_s": -1}}, "trial.stimulus_s = -1 is not allowed"),
        ({"tests": [{"name": "t", "change": {"contrast": 2}}]}, "tasks.t.*stimulus.contrast = 2"),
        ({"tests": [{"name": "training", "change": {"contrast": 0.2}}]}, "names that differ"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(older, change, message):
    configure(older, **change)
    before = snapshot(older.folder)
    with pytest.raises(UserError, match=f"study.toml.*{message}"):
        older.status()
    assert snapshot(older.folder) == before


def test_the_keys_of_format_1_are_refused_in_a_new_study(study):
    configure(study, tests=[{"name": "t", "change": {"contrast": 0.2}}])
    with pytest.raises(UserError, match=r"mixes formats: tests of format 1, and .*stages"):
        study.status()


def test_the_report_replaces_former_tables_with_all_that_they_held_and_leaves_a_labs_own(tmp_path):
    study = Study(shutil.copytree(STORED / "bde308b-format-1", tmp_path / "copy"), output=io.StringIO())
    old = beh(study, "sim002")
    own = study.folder / "participants/sub-sim001/ses-01/beh/sub-sim001_ses-01_task-survey_beh.tsv"
    own.write_text("answer\nyes\n")
    journals = snapshot(study.folder / "participants/sourcedata")
    study.report()
    assert snapshot(study.folder / "participants/sourcedata") == journals
    assert list(study.folder.rglob("*task-orientation*")) == []
    assert own.exists()
    new = beh(study, "sim002").replace({"kind": {"practice": "warmup"}})
    assert new[old.columns].equals(old)
    answered = new.query("outcome in ['correct', 'incorrect']")
    assert list(answered["answer"] == answered["response"]) == list(answered["outcome"] == "correct")
    assert list(answered["feedback"] == "right") == list(answered["outcome"] == "correct")
    assert list(new["orientation_deg"]) == pytest.approx(list(new["reference_deg"] + new["offset_deg"]))


@pytest.mark.parametrize(("written", "advice"), [('"3"', "3"), ("2.0", "2"), ("true", "3"), ("0", "3")])
def test_a_mistyped_format_is_not_called_damage(keyboard, written, advice):
    (keyboard.folder / "study.toml").write_text(f"format = {written}\n")
    with pytest.raises(UserError, match=f"has format = {written}.*format = {advice}"):
        keyboard.status()

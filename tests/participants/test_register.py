"""Enrolment, progress through a course, pay, exclusion and withdrawal."""

import json
from collections import Counter

import pytest
from helpers import beh, bids_errors, configure, person, reshape, snapshot
from scipy import stats
from vplab_course.criterion import Criterion, Tally, TrainingScore, decide
from vplab_participants.journals.log import Decided
from vplab_participants.pay import PaySettings

from vplab import Study, UserError


def test_assignment_is_balanced_refilled_and_leaves_out_the_control(tmp_path):
    study = Study.init(tmp_path, preset="control")
    groups = [study.enroll(f"p{n}")["group"][0] for n in range(8)]
    assert set(Counter(groups).values()) == {2}
    assert len(set(groups[:4])) == 4
    assert "control" not in groups
    study.exclude("p5", reason="slept")
    assert study.enroll("p8")["group"][0] == groups[5]
    assert study.enroll("c1", group="control")["group"][0] == "control"


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("P1", {}, "enrolled already"),
        ("Ann Smith", {}, "never a name"),
        ("../x", {}, "cannot be an ID"),
        ("p2", {"age": 300}, "age"),
        ("p2", {"group": "high-precison-low-variability"}, "Did you mean 'high-precision-low-variability'"),
    ],
)
def test_a_refused_enrolment_stores_nothing(study, label, options, message):
    study.enroll("p1")
    before = snapshot(study.folder)
    with pytest.raises(UserError, match=message):
        study.enroll(label, **options)
    assert snapshot(study.folder) == before


def trained(*accuracies):
    return [TrainingScore(Tally(round(420 * share), 420), Tally(round(105 * share), 105)) for share in accuracies]


@pytest.mark.parametrize(
    ("accuracies", "then"),
    [
        ([0.7], "training"),
        ([0.7, 0.72], "training"),
        ([0.7, 0.75], "transfer"),
        ([0.6, 0.8], "training"),
        ([0.6, 0.8, 0.81], "transfer"),
        ([0.5, 0.6, 0.72, 0.84, 0.96], "transfer"),
        ([0.7] * 5, "exclude"),
    ],
)
def test_the_criterion(accuracies, then):
    assert decide(trained(*accuracies), Criterion(), 5).then == then


def test_stability_is_the_chi_squared_test_and_odd_first_sessions_are_flagged():
    expected = stats.chi2_contingency([[336, 84], [63, 42]], correction=False).pvalue
    assert decide(trained(0.6, 0.8), Criterion(), 5).stability_p == pytest.approx(expected)
    assert decide(trained(0.3), Criterion(), 5).flag == "answers look reversed"
    assert decide(trained(0.51), Criterion(), 5).flag == "answers are at chance"
    assert decide(trained(0.7), Criterion(), 5).flag is None


def test_the_bonus_is_for_a_relative_gain():
    assert PaySettings().bonuses([0.6, 0.66, 0.72, 0.8]) == 4


def test_a_person_keeps_their_design_and_their_decisions(short):
    reshape(short, min_li=-1, stability_alpha=0)
    short.enroll("p1")
    short.run("p1", headless=True)
    reshape(short, repeats=3, min_li=1)
    stages = [short.run("p1", headless=True)["stage"][0] for _ in range(3)]
    assert stages == ["training", "frequency", "location"]
    assert beh(short, "p1", 4).query("kind == 'main'")["trial"].nunique() == 42
    assert [entry.then for entry in person(short, "p1").events(Decided)] == ["training", "transfer"]
    with pytest.raises(UserError, match="complete"):
        short.run("p1", headless=True)
    with pytest.raises(UserError, match="--reason"):
        short.run("p1", headless=True, stage="training")
    short.run("p1", headless=True, stage="frequency", reason="asked for")
    assert "asked for" in short.history("p1").to_string()


def test_only_erasing_deletes_and_it_reaches_the_backup(short, tmp_path, cli):
    backup = tmp_path / "drive"
    backup.mkdir()
    configure(short, "rig.toml", backup_folder=str(backup))
    for label in ("p1", "p2"):
        short.enroll(label, age=33)
        short.run(label, headless=True)
    (copy,) = backup.iterdir()
    assert snapshot(copy / "participants") == snapshot(short.folder / "participants")
    data = snapshot(short.folder / "participants/sourcedata/sub-p1/ses-01")
    short.exclude("p1", reason="wrong ID", session=1)
    short.withdraw("p1")
    assert cli("withdraw", short.folder, "p1", "--erase")[0] == 2  # there is no terminal to ask in
    assert snapshot(short.folder / "participants/sourcedata/sub-p1/ses-01") == data
    assert cli("withdraw", short.folder, "p1", "--erase", "--yes")[0] == 0
    for folder in (short.folder, copy):
        left = {path.name: content for path, content in snapshot(folder).items() if "sub-p1" in str(path)}
        assert list(left) == ["log.jsonl"]
        assert b"age" not in left["log.jsonl"]
        assert len(person(Study(folder), "p2").sessions) == 1


def test_an_exclusion_can_be_undone_until_another_session_takes_its_place(short):
    short.enroll("p1")
    short.run("p1", headless=True)
    for session in (None, 1):
        short.exclude("p1", reason="a slip", session=session)
        assert not short.tables()["participants"]["included"].item()
        short.exclude("p1", reason="meant another", session=session, undo=True)
        assert short.tables()["participants"]["included"].item()
    short.exclude("p1", reason="a slip", session=1)
    short.run("p1", headless=True)
    with pytest.raises(UserError, match="stays out"):
        short.exclude("p1", reason="meant another", session=1, undo=True)


def test_a_missing_backup_drive_is_reported_and_stops_nothing(short, tmp_path, cli):
    configure(short, "rig.toml", backup_folder=str(tmp_path / "unplugged"))
    short.enroll("p1")
    code, out, _ = cli("run", short.folder, "p1", "--headless")
    assert code == 0
    assert "not up to date" in out
    assert not (tmp_path / "unplugged").exists()


@pytest.mark.parametrize("preset", ["paper", "motion"])
def test_the_dataset_passes_the_bids_validator(tmp_path, preset):
    short = Study.init(tmp_path / "study", preset=preset)
    configure(short, procedure={"repeats": 4, "zero_trials": 2} if preset == "paper" else {"trials": 2})
    short.enroll("p1", age=95, sex="female", handedness="left", eligible=True, consent=True)
    short.enroll("waiting1")
    short.run("p1", headless=True)
    short.cohort(per_group=1)
    (tmp_path / "t.csv").write_text("subject,correct,rt\nA_1,1,0.5\nA_1,0,\n")
    short.import_trials(tmp_path / "t.csv")
    assert bids_errors(short.folder / "participants") == []
    sidecar = json.loads((short.folder / "participants/task-learning_beh.json").read_text())
    assert ("frequency_cpd" in beh(short, "p1")) == (preset == "paper")
    for column in beh(short, "p1"):
        assert sidecar[column]["Description"], column
        if column.endswith(("_deg", "_s", "_onset", "_time", "_cpd")):
            assert "Units" in sidecar[column], column

"""Records that were copied, synced, edited or lost, and mistakes that are corrected."""

import datetime
import io
import json
import shutil
from pathlib import Path

import pytest
from helpers import TWO_GROUPS, beh, configure, copy_of, journal_path, person, reshape, snapshot

from vplab import Study, UserError

pytestmark = pytest.mark.usefixtures("undrawn_figures")


@pytest.fixture(scope="session")
def first_two(tmp_path_factory):
    return tmp_path_factory.mktemp("two") / "participants"


@pytest.fixture
def two(tiny, first_two):
    """Two people who have had three sessions. They are run once, and then copied."""
    if first_two.exists():
        shutil.copytree(first_two, tiny.folder / "participants")
        return tiny
    for label, group in (("p1", "fixed"), ("p2", "varied")):
        tiny.enroll(label, group=group)
        for _ in range(3):
            tiny.run(label, headless=True)
    shutil.copytree(tiny.folder / "participants", first_two)
    return tiny


def folder(study, label="p1"):
    return study.folder / f"participants/sourcedata/sub-{label}"


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def conflicted_journal(study):
    path = journal_path(study, "p1", 3)
    shutil.copy(path, path.with_name("journal (booth's conflicted copy).jsonl"))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:4]))


def conflicted_log(study):
    before = (folder(study) / "log.jsonl").read_bytes()
    study.exclude("p1", reason="slept")
    (folder(study) / "log.jsonl").rename(folder(study) / "log-LAPTOP.jsonl")
    (folder(study) / "log.jsonl").write_bytes(before)


def mended_typo(study):
    study.withdraw("p1", reason="movde away")
    edit(folder(study) / "log.jsonl", b"movde", b"moved")


FAULTS = {
    "ses-01/journal.jsonl is missing": lambda study: shutil.rmtree(folder(study) / "ses-01"),
    "ses-03/journal.jsonl is missing": lambda study: shutil.rmtree(folder(study) / "ses-03"),
    "log.jsonl is missing": lambda study: (folder(study) / "log.jsonl").unlink(),
    "another enrolment": lambda study: shutil.copy(journal_path(study, "p2", 2), journal_path(study, "p1", 2)),
    "another number": lambda study: shutil.copytree(folder(study) / "ses-02", folder(study) / "ses-04"),
    "conflicted copy).jsonl has more": conflicted_journal,
    "log-LAPTOP.jsonl has entries": conflicted_log,
    "as after any edit": mended_typo,
    "is damaged: its checksum": lambda study: edit(
        journal_path(study, "p1"), b'"trial":1,"attempt":1', b'"trial":1,"attempt":7'
    ),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_person_with_a_fault_is_set_aside_and_the_others_go_on(two, words):
    FAULTS[words](two)
    status = two.status().set_index("participant")
    people = two.tables()["participants"].set_index("participant")
    assert words in status["note"]["p1"].replace("\\", "/")
    assert status["status"].to_dict() == {"p1": "set aside", "p2": "enrolled"}
    assert people["included"].to_dict() == {"p1": False, "p2": True}
    assert set(two.trials()["participant"]) == {"p2"}
    with pytest.raises(UserError):
        two.run("p1", headless=True)
    with pytest.raises(UserError):
        two.enroll("p1")
    assert two.run("p2", headless=True)["stage"][0] == "location"


def test_the_report_names_them_a_backup_mends_them_and_an_exclusion_goes_on_without(two):
    whole = copy_of(two, "backup")
    shutil.rmtree(folder(two) / "ses-01")
    (folder(two) / "log.jsonl").unlink()
    edit(journal_path(two, "p2", 3), b'"trial":1,', b'"trial":77,')
    shutil.copytree(folder(two, "p2"), folder(two, "p2 (copy)"))
    (folder(two, "junk") / "ses-x").mkdir(parents=True)
    assert "not sound: p1, p2, p2 (copy)." in two.report().read_text("utf-8")
    two.exclude("p2", session=3, reason="damaged")
    assert two.status("p2")["sessions"].item() == 2
    assert "damaged" in two.history("p2").to_string()
    two.merge(whole.folder)
    two.exclude("p2", session=3, reason="mended", undo=True)
    assert two.tables()["sessions"].equals(whole.tables()["sessions"])


def test_a_lost_imported_session_is_noticed(study, tmp_path):
    (tmp_path / "t.csv").write_text("subject,day,correct\np1,1,0\np1,3,1\np1,4,1\n")
    study.import_trials(tmp_path / "t.csv")
    assert study.status()["status"].item() == "enrolled"
    for root in (folder(study), study.folder / "participants/sub-p1"):
        shutil.rmtree(root / "ses-01")
    assert study.status()["status"].item() == "set aside"


def test_copied_and_damaged_runs_are_set_aside(tmp_path):
    study = Study(shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "s"), output=io.StringIO())
    networks = study.tables()["networks"]
    (variant,) = (study.folder / "simulations").iterdir()
    shutil.copytree(variant, variant.with_name(f"A copy of {variant.name}"))
    (variant / "fixed/run-002").mkdir()
    (variant / "fixed/run-002/result.json").write_text('{"format": 1, "lab')
    assert study.tables()["networks"].equals(networks)
    runs = study.runs().query("state == 'set aside'")
    assert list(runs["variant"].str.startswith("A copy")) == [True, True, False]


def test_a_clock_set_back_counts_no_days_and_a_cut_table_is_derived_again(tiny, monkeypatch):
    tiny.enroll("p1")
    for day in (10, 12, 11):
        stamp = datetime.datetime(2025, 1, day, tzinfo=datetime.UTC).isoformat()
        monkeypatch.setattr("vplab_experiment.booth.run.timestamp", lambda stamp=stamp: stamp)
        tiny.run("p1", headless=True)
    whole = beh(tiny, "p1")
    (table,) = tiny.folder.glob("participants/sub-p1/ses-01/beh/*")
    table.write_bytes(table.read_bytes()[:-40])
    assert "Session 3 of p1 is dated before session 2" in tiny.report().read_text("utf-8")
    assert tiny.tables()["participants"]["days_to_frequency"].isna().all()
    assert beh(tiny, "p1").equals(whole)


def test_results_follow_what_was_run_and_say_where_the_file_has_changed(two):
    def results():
        two.report()
        return json.loads((two.folder / "report/results.json").read_text())

    before = results()
    tables = two.tables()
    configure(two, outlier_threshold=1)
    reshape(two, vary={"fixed": {"contrast": [0.2, 0.4]}})
    after = results()
    assert after["summary"] == before["summary"]
    assert after["tests"] == before["tests"]
    assert two.tables()["sessions"].equals(tables["sessions"])
    assert (
        "since p1 began, in tasks.training.vary.frequency_cpd, tasks.training.vary.contrast, outlier_th"
        in "\n".join(after["cautions"])
    )


def test_a_mistyped_exclusion_of_an_earlier_session_is_undone(two):
    before = two.tables()["measures"]
    two.exclude("p1", session=1, reason="meant 3")
    two.exclude("p1", session=1, reason="a typo", undo=True)
    assert two.tables()["measures"].equals(before)


def test_a_group_is_amended_before_the_first_session_and_afterwards_only_renamed(two, cli):
    two.enroll("p3", group="fixed")
    assert cli("amend", two.folder, "p3", "--group", "varied")[0] == 0
    assert two.run("p3", headless=True)["frequency_cpd"].nunique() == 2
    assert "regrouped" in set(two.history("p3")["event"])
    before = snapshot(two.folder)
    with pytest.raises(UserError, match="has another course"):
        two.amend("p1", group="varied")
    assert snapshot(two.folder) == before
    two.enroll("p4", group="fixed")
    configure(two, groups=[TWO_GROUPS[0] | {"name": "steady"}, TWO_GROUPS[1]])
    assert list(two.status()["note"].str.contains("amend --group")) == [True, False, False, True]
    with pytest.raises(UserError, match="amend STUDY p4 --group"):
        two.run("p4", headless=True)
    for label in ("p1", "p4"):
        two.amend(label, group="steady")
        two.run(label, headless=True)
    assert set(two.tables()["sessions"].query("participant in ['p1', 'p4']")["group"]) == {"steady"}


def test_a_test_that_is_added_later_runs_as_it_is_written_and_changes_no_other(two):
    configure(two, stimulus={"size_deg": 2})
    reshape(two, tests={"faint": {"contrast": 0.2}})
    rows = two.run("p1", headless=True, stage="faint", reason="added")
    assert set(rows["contrast"]) == {0.2}
    assert set(rows["size_deg"]) == {2}
    later = two.run("p1", headless=True)
    assert (later["stage"][0], later["size_deg"][0]) == ("location", 3.1)
    assert two.tables()["participants"]["accuracy_faint"].notna().tolist() == [True, False]


def test_a_stage_that_is_added_later_with_a_task_of_its_own(keyboard):
    stages = [{"name": "day", "kind": "training", "tasks": ["tilt"]}]
    configure(keyboard, procedure={"trials": 4}, stages=stages)
    keyboard.enroll("p1")
    keyboard.run("p1", headless=True)
    later = {"name": "later", "kind": "test", "tasks": ["fine"]}
    configure(
        keyboard,
        tasks={"fine": {"judge": "orientation_deg", "stimulus": {"frequency_cpd": 5}}},
        stages=[*stages, later],
    )
    assert set(keyboard.run("p1", headless=True, stage="later", reason="added")["frequency_cpd"]) == {5}
    assert [stage.name for stage in person(keyboard, "p1").stages] == ["day", "later"]

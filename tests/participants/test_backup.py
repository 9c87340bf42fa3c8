"""The backup, erasure, and files that other programs hold open."""

import io
import shutil
import sys
import types

import pytest
from helpers import configure, copy_of, hold, journal_path, person, snapshot
from vplab_core.storage import files

from vplab import Study

pytestmark = pytest.mark.usefixtures("undrawn_figures")


@pytest.fixture
def backup(tiny, tmp_path):
    drive = tmp_path / "drive"
    drive.mkdir()
    configure(tiny, "rig.toml", backup_folder=str(drive))
    tiny.enroll("p1")
    tiny.run("p1", headless=True)
    return Study(next(drive.iterdir()), output=io.StringIO())


def records(study):
    return snapshot(study.folder / "participants/sourcedata")


def test_every_change_of_record_reaches_it(tiny, backup, tmp_path):
    (tmp_path / "t.csv").write_text("subject,correct\nq,1\n")
    changes = [
        lambda: tiny.enroll("p2"),
        lambda: tiny.amend("p2", age=20),
        lambda: tiny.exclude("p1", reason="slept"),
        lambda: tiny.exclude("p1", reason="did not", undo=True),
        lambda: tiny.import_trials(tmp_path / "t.csv"),
        lambda: tiny.withdraw("p2"),
    ]
    for change in changes:
        change()
        assert snapshot(backup.folder / "participants") == snapshot(tiny.folder / "participants")


def test_a_study_made_from_the_same_file_never_touches_the_others_person(tiny, backup, tmp_path, cli):
    second = tmp_path / "second"
    second.mkdir()
    for name in ("study.toml", "rig.toml"):
        shutil.copy(tiny.folder / name, second)
    before = records(backup)
    assert "not of the same enrolment" in cli("enroll", second, "p1")[1]
    assert cli("run", second, "p1", "--headless")[0] == 0
    assert cli("withdraw", second, "p1", "--erase", "--yes")[0] == 0
    assert person(Study(second), "p1").erased
    assert records(backup) == before


def test_a_person_whom_a_merge_renamed_is_erased_under_their_old_id_too(tiny, backup):
    other = copy_of(tiny, "other")
    other.enroll("p2")
    other.run("p2", headless=True)
    tiny.enroll("p2")
    tiny.merge(other.folder, rename={"p2": "p52"})
    tiny.withdraw("p52", erase=True)
    assert [name.name for name in records(backup) if name.parts[0] != "sub-p1"] == ["log.jsonl"]
    assert person(backup, "p2").erased


def test_a_stale_copy_neither_rolls_it_back_nor_restores_an_erased_person(tiny, backup):
    stale = copy_of(tiny, "stale")
    path = journal_path(backup, "p1")
    # It was copied during the session, before that had a table or a decision.
    for early, lines in ((journal_path(stale, "p1"), 3), (person(stale, "p1").folder / "log.jsonl", 1)):
        early.write_bytes(b"".join(early.read_bytes().splitlines(keepends=True)[:lines]))
    shutil.rmtree(stale.folder / "participants/sub-p1")
    (stale.folder / "participants/participants.tsv").unlink()
    tiny.exclude("p1", reason="slept")
    stale.amend("p1", age=40)
    assert path.read_bytes() == journal_path(tiny, "p1").read_bytes()
    assert person(backup, "p1").status == "excluded"
    assert person(backup, "p1").details.age == 40
    tiny.withdraw("p1", erase=True)
    stale.run("p1", headless=True)
    assert [name.name for name in records(backup)] == ["log.jsonl"]
    assert not (backup.folder / "participants/sub-p1").exists()


@pytest.mark.parametrize("where", ["study/participants", "drive", "study/report"])
def test_an_erasure_that_cannot_finish_says_what_is_left(tiny, backup, cli, monkeypatch, where):
    tiny.report()
    name = "sessions.tsv" if "report" in where else "trial-0002_attempt-1_sitting-1.npz"
    with monkeypatch.context() as patch:
        hold(patch, f"*{where}*{name}".replace("/", "?"))
        code, out, err = cli("withdraw", tiny.folder, "p1", "--erase", "--yes")
    assert code == 2
    assert "Erased" not in out
    assert "not finished" in err
    assert name in err
    assert len(list(tiny.folder.parent.rglob("*.npz"))) == (0 if "report" in where else 1)
    assert cli("withdraw", tiny.folder, "p1", "--erase", "--yes")[0] == 0
    assert not list(tiny.folder.parent.rglob("*.npz"))
    assert "p1" not in (tiny.folder / "report/tables/sessions.tsv").read_text("utf-8")


def test_one_open_file_stops_neither_the_backup_nor_the_report(tiny, backup, cli, monkeypatch):
    tiny.report()
    hold(monkeypatch, "*participants.tsv")
    code, out, _ = cli("run", tiny.folder, "p1", "--headless")
    assert code == 0
    assert "not up to date" in out
    assert records(backup) == records(tiny)
    code, out, _ = cli("report", tiny.folder)
    assert code == 0
    assert "are out of date" in out
    assert "Close it in other programs" in out
    assert len((tiny.folder / "report/tables/sessions.tsv").read_text("utf-8").splitlines()) == 3


def test_a_virus_scanner_costs_nothing_and_a_lasting_hold_is_named_for_what_it_is(tiny, cli, monkeypatch):
    tiny.enroll("p1")
    with monkeypatch.context() as patch:
        hold(patch, "*.npz", seconds=0.05)
        assert tiny.run("p1", headless=True)["outcome"].count() == len(list(tiny.folder.rglob("*.npz")))
    hold(monkeypatch, "*.npz")
    code, _, err = cli("run", tiny.folder, "p1", "--headless")
    assert code == 2
    assert "used by another process" in err
    assert "disk space" not in err


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(files, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(
        sys.modules, "fcntl", types.SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, how: calls.append(how))
    )
    files.write_atomic(tmp_path / "x", b"x")
    assert calls[0] == 51

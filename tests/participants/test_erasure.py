"""Nothing that names a person outlasts their erasure."""

import io
import itertools
import shutil

import pytest
from helpers import configure, copy_of, hold, person, snapshot
from killing import Killed, die_after
from vplab_participants.journals.log import Enrolled, Withdrawn
from vplab_participants.journals.records import Person
from vplab_participants.register import Register

from vplab import Study, UserError

pytestmark = pytest.mark.usefixtures("undrawn_figures")

NAME = "Zelda Quist"
ID = "ZeldaQuist"


def traces(*folders):
    """Return every path that has the name in it, or in its content."""
    paths = [path for folder in folders for path in folder.rglob("*")]
    return [p for p in paths if "zelda" in p.name.lower() or (p.is_file() and b"zelda" in p.read_bytes().lower())]


def erased(study):
    (found,) = (each for each in Register(study.folder / "participants").people() if each.erased)
    return found


@pytest.fixture
def table(tmp_path):
    (tmp_path / "zelda.csv").write_text(f"subject,day,correct\n{NAME},1,1\n{NAME},1,0\n")
    return tmp_path / "zelda.csv"


@pytest.fixture
def drive(tiny, table, tmp_path):
    """The backup's drive of a study with a person who was imported under her name."""
    (tmp_path / "drive").mkdir()
    configure(tiny, "rig.toml", backup_folder=str(tmp_path / "drive"))
    tiny.import_trials(table)
    tiny.exclude(ID, reason="Zelda was ill")
    return tmp_path / "drive"


def test_no_file_and_no_folder_keeps_the_name_and_nothing_brings_it_back(tiny, drive, table, cli):
    tiny.enroll("p1")
    tiny.report()
    Study(next(drive.iterdir()), output=io.StringIO()).report()
    stale = copy_of(tiny, "stale")
    for left_by_a_crash in ("participants/.0a1b2c3d-participants.tsv", "report/tables/.0a1b2c3d-sessions.tsv"):
        (tiny.folder / left_by_a_crash).write_text(NAME)
    (tiny.folder / "report/tables/mine.txt").write_text("a lab's own")
    code, out, _ = cli("withdraw", tiny.folder, ID, "--erase", "--yes", "--reason", "Zelda moved")
    assert code == 0
    assert erased(tiny).id in out
    assert not traces(tiny.folder, drive)
    assert erased(tiny).id in (tiny.folder / "report/tables/participants.tsv").read_text("utf-8")
    assert (tiny.folder / "report/tables/mine.txt").exists()
    stale.amend(ID, age=30)
    assert tiny.merge(stale.folder).empty
    assert tiny.import_trials(table).empty
    with pytest.raises(UserError, match="was erased"):
        tiny.enroll(ID.lower())
    tiny.withdraw(ID, erase=True)
    stale.merge(tiny.folder)
    assert not traces(tiny.folder, drive, stale.folder)
    assert snapshot(stale.folder / "participants") == snapshot(tiny.folder / "participants")


@pytest.mark.parametrize(
    ("label", "stays"), [("p01", True), ("17", True), ("sim003", True), ("zq01", False), ("19900412", False)]
)
def test_only_an_id_that_is_plainly_a_code_stays(tiny, label, stays):
    tiny.enroll(label)
    tiny.withdraw(label, erase=True)
    assert (erased(tiny).id == label) == stays


def test_the_same_person_imported_apart_in_another_copy_is_not_merged_in(tiny, table):
    other = copy_of(tiny, "other")
    for study in (tiny, other):
        study.import_trials(table)
    tiny.withdraw(ID, erase=True)
    for study, offered in ((tiny, other), (other, tiny)):
        with pytest.raises(UserError, match=f"withdraw STUDY {ID} --erase"):
            study.merge(offered.folder)
    other.withdraw(ID, erase=True)
    tiny.merge(other.folder)
    assert not traces(tiny.folder)


def erase_as_a_release_did(folder):
    register = Register(folder / "participants")
    was = register.person(ID)
    for path in (was.folder, register.root / was.folder.name):
        shutil.rmtree(path)
    kept = Enrolled(id=ID, token=was.origin, source="imported", source_id=NAME, group=None)
    Person.create(was.folder, kept, Withdrawn(at="2025-01-01T10:00:00+00:00", reason="Zelda moved", erased=True))


def test_what_a_release_left_is_named_and_goes_with_any_erasure_and_no_merge_spreads_it(tiny, drive, table):
    for folder in (tiny.folder, next(drive.iterdir())):
        erase_as_a_release_did(folder)
    old = copy_of(tiny, "old")
    before = snapshot(tiny.folder)
    assert f"withdraw STUDY {ID} --erase" in tiny.status()["note"].item()
    assert snapshot(tiny.folder) == before
    tiny.enroll("p1")
    tiny.withdraw("p1", erase=True)
    assert not traces(tiny.folder, drive)
    assert tiny.merge(old.folder).empty
    assert tiny.import_trials(table).empty
    shutil.rmtree(tiny.folder / "participants")
    tiny.merge(old.folder)
    assert not traces(tiny.folder, drive)


def test_a_drive_that_was_unplugged_is_erased_by_the_next_backup(tiny, drive):
    away = drive.rename(drive.with_name("away"))
    with pytest.raises(UserError, match="not finished"):
        tiny.withdraw(ID, erase=True)
    away.rename(drive)
    tiny.enroll("p1")
    assert not traces(tiny.folder, drive)


def test_a_backup_that_has_lost_the_log_is_not_called_clean(tiny, drive):
    next(drive.rglob("log.jsonl")).write_bytes(b"")
    with pytest.raises(UserError, match=f"(?s)not finished.*sub-{ID}"):
        tiny.withdraw(ID, erase=True)


def test_nor_is_one_that_holds_a_second_enrolment_under_the_name(tiny, drive, table):
    shutil.rmtree(tiny.folder / "participants")
    tiny.import_trials(table)
    with pytest.raises(UserError, match="second enrolment under their name"):
        tiny.withdraw(ID, erase=True)
    Study(next(drive.iterdir()), output=io.StringIO()).withdraw(ID, erase=True)
    tiny.withdraw(ID, erase=True)
    assert not traces(tiny.folder, drive)


def test_the_same_command_finishes_an_erasure_that_was_held_up_or_killed(tiny, table, monkeypatch):
    tiny.import_trials(table)
    held = copy_of(tiny, "held")
    with monkeypatch.context() as patch:
        patch.setattr("time.sleep", lambda seconds: None)
        hold(patch, "*_beh.tsv")
        with pytest.raises(UserError, match="not finished"):
            held.withdraw(ID, erase=True)
    held.withdraw(ID, erase=True)
    assert not traces(held.folder)
    for steps in itertools.count():
        study = copy_of(tiny, f"killed{steps}")
        with monkeypatch.context() as patch:
            die_after(patch, steps)
            try:
                study.withdraw(ID, erase=True)
                break
            except Killed:
                pass
        study.withdraw(ID, erase=True)
        assert not traces(study.folder)
        assert erased(study).was_imported_as(NAME)


def test_a_cut_log_neither_stops_an_erasure_nor_undoes_it(tiny):
    def keep_first_line():
        path = person(tiny, "p1").folder / "log.jsonl"
        path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])

    tiny.enroll("p1")
    tiny.run("p1", headless=True)
    stale = copy_of(tiny, "stale")
    keep_first_line()
    tiny.withdraw("p1", erase=True)
    keep_first_line()
    tiny.merge(stale.folder)
    assert erased(tiny).sessions == []

"""Records that have lost their end, which must not be taken for those of a crash."""

import io
import shutil
from pathlib import Path

import pytest
from helpers import beh, configure, copy_of, journal_path, person, snapshot
from killing import Killed
from vplab_participants.journals.journal import Appender

from vplab import Study, UserError

pytestmark = pytest.mark.usefixtures("undrawn_figures")

STORED = Path(__file__).parents[1] / "stored"


def cut(path, *, lines, mid_line=False):
    """Remove the last lines of a file, or all but the start of the first of them."""
    content = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(content[:-lines]) + (content[-lines][:30] if mid_line else b""))


def log_path(study, label="p1"):
    return study.folder / f"participants/sourcedata/sub-{label}/log.jsonl"


def note(study, label="p1"):
    return study.status(label)["note"].item()


def stored(name, tmp_path):
    return Study(shutil.copytree(STORED / name, tmp_path / name), output=io.StringIO())


@pytest.fixture
def backup(tiny, tmp_path):
    """The backup of p1, who has had two sessions."""
    (tmp_path / "drive").mkdir()
    configure(tiny, "rig.toml", backup_folder=str(tmp_path / "drive"))
    tiny.enroll("p1")
    for _ in range(2):
        tiny.run("p1", headless=True)
    return next((tmp_path / "drive").iterdir())


@pytest.mark.parametrize(("session", "lines", "mid_line"), [(1, 4, True), (2, 4, False), (2, 1, True)])
def test_a_cut_journal_is_named_costs_no_other_copy_and_is_mended_by_the_backup(tiny, backup, session, lines, mid_line):
    whole = snapshot(tiny.folder / "participants")
    table = beh(tiny, "p1", session)
    cut(journal_path(tiny, "p1", session), lines=lines, mid_line=mid_line)
    assert "not sound: p1" in tiny.report().read_text("utf-8")
    assert "journal.jsonl has lost lines" in note(tiny)
    with pytest.raises(UserError, match="has lost lines"):
        tiny.run("p1", headless=True)
    tiny.fetch("p1")
    assert beh(tiny, "p1", session).equals(table)
    assert snapshot(backup / "participants") == whole
    tiny.merge(backup)
    assert snapshot(tiny.folder / "participants") == whole


def test_the_table_of_a_cut_journal_outlasts_an_exclusion_and_a_copy_that_has_only_a_little_more(tiny, backup):
    table = beh(tiny, "p1", 2)
    other = copy_of(tiny, "other")
    shutil.rmtree(other.folder / "participants/sub-p1")
    cut(journal_path(other, "p1", 2), lines=3)
    cut(journal_path(tiny, "p1", 2), lines=6)
    for study in (tiny, other):
        study.exclude("p1", session=2, reason="cut")
    tiny.merge(other.folder)
    tiny.run("p1", headless=True)
    tiny.report()
    assert beh(tiny, "p1", 2).equals(table)
    assert len(beh(Study(backup), "p1", 2)) == len(table)


def test_a_trial_that_is_taken_from_the_middle_is_missed_but_a_row_that_a_user_adds_is_none(tiny, backup):
    (table,) = tiny.folder.glob("participants/sub-p1/ses-01/beh/*")
    table.write_bytes(table.read_bytes() + b"mean\t0.7\n")
    assert tiny.status()["status"].item() == "enrolled"
    lines = journal_path(tiny, "p1").read_bytes().splitlines(keepends=True)
    lines.remove(next(line for line in lines if b'"event":"attempt"' in line))
    journal_path(tiny, "p1").write_bytes(b"".join(lines))
    assert "journal.jsonl has lost lines" in note(tiny)


def test_a_new_session_does_not_take_the_number_and_the_table_of_a_lost_one(tiny, backup):
    table = beh(tiny, "p1", 2)
    shutil.rmtree(journal_path(tiny, "p1", 2).parent)
    tiny.exclude("p1", session=2, reason="lost")
    tiny.run("p1", headless=True)
    assert [session.number for session in person(tiny, "p1").kept_sessions] == [1, 3]
    assert beh(tiny, "p1", 2).equals(table)


@pytest.mark.parametrize(
    ("label", "session", "lines"), [("sim001", 1, 1), ("sim001", -1, 3), ("synthetic1", -1, 1)], ids=str
)
def test_a_cut_is_noticed_in_what_a_release_stored(tmp_path, label, session, lines):
    study = stored("bde308b-format-2", tmp_path)
    number = person(study, label).sessions[min(session, 0)].number
    cut(journal_path(study, label, number), lines=lines)
    assert "has lost lines" in note(study, label)


def test_a_crash_is_no_cut_even_after_an_earlier_sitting_or_an_exclusion(tiny, monkeypatch):
    append = Appender.append

    def crash_at_the_third_attempt():
        events = []

        def dying(self, entry):
            events.append(entry["event"])
            if events.count("attempt") == 3:
                raise Killed
            append(self, entry)

        with monkeypatch.context() as patch:
            patch.setattr(Appender, "append", dying)
            with pytest.raises(Killed):
                tiny.run("p1", headless=True)

    tiny.enroll("p1")
    crash_at_the_third_attempt()
    tiny.exclude("p1", session=1, reason="begin again")
    for _ in range(2):
        crash_at_the_third_attempt()
        for path in (journal_path(tiny, "p1", 2), log_path(tiny)):
            with path.open("ab") as file:
                file.write(b'{"event":"attempt","tri')
        assert note(tiny) == "session 2 is unfinished"
    assert set(tiny.run("p1", headless=True)["sitting"]) == {1, 2, 3}


@pytest.mark.parametrize("mid_line", [False, True])
@pytest.mark.parametrize("session", [None, 1])
def test_a_cut_log_is_named_until_its_lost_entry_is_back(tiny, backup, session, mid_line):
    stale = copy_of(tiny, "stale")
    configure(stale, "rig.toml", backup_folder="")
    tiny.exclude("p1", session=session, reason="slept")
    index = (tiny.folder / "participants/participants.tsv").read_bytes()
    cut(log_path(tiny), lines=1, mid_line=mid_line)
    stale.amend("p1", age=30)
    tiny.merge(stale.folder)
    tiny.report()
    assert "log.jsonl has lost lines" in note(tiny)
    for command in (lambda: tiny.run("p1", headless=True), lambda: tiny.amend("p1", age=31)):
        with pytest.raises(UserError, match="has lost lines"):
            command()
    for folder in (tiny.folder, backup):
        assert (folder / "participants/participants.tsv").read_bytes() == index
    tiny.merge(backup)
    assert list(person(tiny, "p1").exclusions) == [session]
    assert "lost" not in note(tiny)


def test_an_exclusion_that_a_release_logged_is_missed_and_can_be_given_again(tmp_path):
    study = stored("format-1", tmp_path)
    cut(log_path(study, "r2"), lines=1)
    study.enroll("p9")
    assert "has them as excluded" in note(study, "r2")
    (study.folder / "participants/participants.tsv").unlink()
    study.exclude("r2", reason="again")
    assert study.status("r2")["status"].item() == "excluded"


def test_the_row_of_a_lost_log_is_kept_and_says_nothing_of_a_new_person_with_that_id(tiny):
    tiny.enroll("p1", age=33)
    tiny.exclude("p1", reason="slept")
    log_path(tiny).write_bytes(b"")
    tiny.enroll("p2")
    assert "excluded" in (tiny.folder / "participants/participants.tsv").read_text("utf-8")
    shutil.rmtree(log_path(tiny).parent)
    assert tiny.enroll("p1")["status"].item() == "enrolled"


@pytest.mark.parametrize(
    ("pattern", "kept"), [("log.jsonl", 200), ("log.jsonl", 0), ("ses-01/gaze/*", 20), ("**/*.jsonl", 200)]
)
def test_a_file_that_is_the_start_of_the_other_copys_is_mended(tiny, backup, pattern, kept):
    whole = snapshot(tiny.folder / "participants")
    for folder, mend in ((tiny.folder, lambda: tiny.merge(backup)), (backup, lambda: tiny.fetch("p1"))):
        paths = list((folder / "participants/sourcedata/sub-p1").glob(pattern))
        assert paths
        for path in paths:
            path.write_bytes(path.read_bytes()[:kept])
        mend()
        assert snapshot(folder / "participants") == whole


def test_a_cut_log_of_another_enrolment_is_not_overwritten(tiny):
    other = copy_of(tiny, "other")
    for study in (tiny, other):
        study.enroll("p1")
    log_path(tiny).write_bytes(log_path(tiny).read_bytes()[:-20])
    with pytest.raises(UserError, match="Nothing was merged"):
        tiny.merge(other.folder)


def test_the_row_that_a_release_wrote_says_nothing_of_a_new_person_with_that_id(tmp_path):
    study = stored("format-1", tmp_path)
    shutil.rmtree(log_path(study, "r2").parent)
    study.enroll("r2")
    assert study.status("r2")["status"].item() == "enrolled"

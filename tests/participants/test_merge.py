"""Joining copies of a study."""

import io
import itertools
import random
import shutil
from pathlib import Path

import pytest
from helpers import SEED, beh, copy_of, journal_path, person, snapshot
from killing import Killed, die_after
from vplab_participants.register import Register

from vplab import Study, UserError

STORED = Path(__file__).parents[1] / "stored/format-1"


def run(study, label):
    study.run(label, headless=True)


def register(study):
    return Register(study.folder / "participants")


def state(study):
    """Return each person's log in its order, and every other file of the dataset."""
    logs = {each.id: (each.origin, list(each.entries_by_order())) for each in register(study).people()}
    files = {name: data for name, data in snapshot(study.folder / "participants").items() if name.name != "log.jsonl"}
    return logs, files


def test_longer_journals_exclusions_and_erasures_all_survive(tiny, cli):
    for label in ("p1", "p2", "p3"):
        tiny.enroll(label)
        run(tiny, label)
    other = copy_of(tiny, "other")
    run(other, "p1")
    run(other, "p3")
    other.amend("p2", age=30)
    other.enroll("p4")
    path = journal_path(tiny, "p1")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:5]))
    tiny.exclude("p2", reason="slept")
    tiny.withdraw("p3", erase=True)
    ours = snapshot(tiny.folder)
    theirs = snapshot(other.folder)
    code, out, _ = cli("merge", tiny.folder, other.folder, "--dry-run")
    assert code == 0
    assert "p1 gains 2 sessions" in out
    assert "p4 is new" in out
    assert snapshot(tiny.folder) == ours
    assert list(tiny.merge(other.folder)["what"]) == ["p1", "p2", "p4"]
    assert snapshot(other.folder) == theirs
    assert list(tiny.status()["status"]) == ["enrolled", "excluded", "withdrawn", "enrolled"]
    assert person(tiny, "p2").details.age == 30
    assert beh(tiny, "p1").equals(beh(other, "p1"))
    other.merge(tiny.folder)
    assert state(other) == state(tiny)
    assert [path.name for path in other.folder.rglob("*") if "sub-p3" in str(path.parent)] == ["log.jsonl"]
    assert tiny.merge(other.folder).empty


def test_two_people_under_one_id_need_a_new_one_once(tiny):
    other = copy_of(tiny, "other")
    for study in (tiny, other):  # with the same seed, and perhaps in the same second
        study.enroll("p1")
        run(study, "p1")
    other.enroll("p2")
    before = snapshot(tiny.folder)
    with pytest.raises(UserError, match=r"two people share one ID.*--rename p1=NEW.*--skip p1"):
        tiny.merge(other.folder)
    assert snapshot(tiny.folder) == before
    tiny.merge(other.folder, rename={"p1": "p51"})
    run(other, "p1")
    tiny.merge(other.folder)
    assert tiny.status().set_index("participant")["sessions"].to_dict() == {"p1": 1, "p2": 0, "p51": 2}
    other.withdraw("p1", erase=True)
    tiny.merge(other.folder)
    assert person(tiny, "p51").erased
    assert not person(tiny, "p1").erased


def test_a_diverged_session_is_refused_until_one_is_kept_and_that_choice_spreads(tiny):
    tiny.enroll("p1")
    other = copy_of(tiny, "other")
    run(tiny, "p1")
    other.amend("p1", eye="left")
    run(other, "p1")
    kept = journal_path(tiny, "p1").read_bytes()
    lost = journal_path(other, "p1").read_bytes()
    with pytest.raises(UserError, match=r"diverged.*--keep p1"):
        tiny.merge(other.folder)
    tiny.merge(other.folder, keep=["p1"])
    assert tiny.merge(other.folder).empty
    other.merge(tiny.folder)
    assert state(other) == state(tiny)
    assert journal_path(other, "p1").read_bytes() == kept
    assert [path.read_bytes() for path in other.folder.glob("**/replaced-*/ses-01/journal.jsonl")] == [lost]


def test_a_session_here_and_another_group_there_is_refused(tiny):
    tiny.enroll("p1", group="fixed")
    other = copy_of(tiny, "other")
    run(tiny, "p1")
    other.amend("p1", group="varied")
    with pytest.raises(UserError, match="was run in the group 'fixed'"):
        tiny.merge(other.folder)


def test_a_replaced_import_wins_in_both_directions(study, tmp_path):
    (tmp_path / "t.csv").write_text("subject,day,correct\np,1,0\np,2,1\n")
    study.import_trials(tmp_path / "t.csv")
    other = copy_of(study, "other")
    (tmp_path / "t.csv").write_text("subject,day,correct\np,1,1\n")
    other.import_trials(tmp_path / "t.csv", replace=True)
    assert other.merge(study.folder).empty
    study.merge(other.folder)
    assert list(study.tables()["sessions"]["accuracy"]) == [1, 1]


def test_a_released_study_merges_with_its_copy_and_brings_its_runs(tmp_path):
    old = Study(shutil.copytree(STORED, tmp_path / "old"), output=io.StringIO())
    other = copy_of(old, "other")
    shutil.rmtree(other.folder / "simulations")
    old.withdraw("sim001", erase=True)
    other.exclude("sim002", reason="x")
    other.merge(old.folder)
    assert snapshot(other.folder / "simulations") == snapshot(old.folder / "simulations")
    assert person(other, "sim001").erased
    assert person(other, "sim002").status == "excluded"


def test_killed_at_any_step_a_merge_is_whole_or_not_begun(tiny, monkeypatch):
    for label in ("p1", "p2"):
        tiny.enroll(label)
    run(tiny, "p2")
    other = copy_of(tiny, "other")
    run(other, "p1")
    other.withdraw("p2", erase=True)
    theirs = snapshot(other.folder)
    done = copy_of(tiny, "done")
    done.merge(other.folder)
    records = [snapshot(study.folder / "participants/sourcedata") for study in (tiny, done)]
    seen = set()
    for steps in itertools.count(0, 3):
        study = copy_of(tiny, f"killed{steps}")
        with monkeypatch.context() as patch:
            die_after(patch, steps)
            try:
                study.merge(other.folder)
                break
            except Killed:
                pass
        assert set(study.status()["status"]) <= {"enrolled", "withdrawn"}
        seen.add(records.index(snapshot(study.folder / "participants/sourcedata")))
        assert not (study.folder / ".staged").exists()
    assert seen == {0, 1}
    assert snapshot(other.folder) == theirs


def work_at_random(copies, rng):
    """Use and merge the copies in a random order. Return how many sessions each person had, and who was erased."""
    homes = {}
    sessions = {}
    erased = set()
    for step in range(24):
        study = rng.choice(copies)
        act = rng.choice(["enroll", "run", "run", "exclude", "exclude", "erase", "merge", "merge"])
        known = register(study).ids()
        label = rng.choice(known) if known else None
        if act == "merge":
            study.merge(rng.choice([other for other in copies if other is not study]).folder)
        elif act == "enroll" or label is None:
            study.enroll(f"p{step}")
            homes[f"p{step}"] = study
            sessions[f"p{step}"] = 0
        elif act == "erase":
            study.withdraw(label, erase=True)
            erased.add(label)
        elif act == "exclude" and not person(study, label).erased:
            study.exclude(label, reason=f"step {step}", undo=person(study, label).exit is not None)
        elif act == "run" and not person(homes[label], label).exit and sessions[label] < 4:
            run(homes[label], label)  # each is run in one booth only, so nothing diverges
            sessions[label] += 1
    return sessions, erased


@pytest.mark.parametrize("history", range(4))
def test_merging_is_repeatable_and_its_order_does_not_matter(tiny, history):
    copies = [copy_of(tiny, name) for name in "abc"]
    sessions, erased = work_at_random(copies, random.Random(100 * SEED + history))
    results = []
    for number, (first, *rest) in enumerate([copies, copies[::-1], [*copies[1:], copies[0]]]):
        joined = copy_of(first, f"joined{number}")
        for other in rest:
            joined.merge(other.folder)
        for other in copies:
            assert joined.merge(other.folder).empty
        results.append(state(joined))
    assert results[1] == results[0]
    assert results[2] == results[0]
    for label, count in sessions.items():
        found = person(joined, label)
        if label in erased:
            assert found.erased
            assert found.sessions == []
        else:
            assert not found.erased
            assert len(found.sessions) == count
            logs = [person(copy, label) for copy in copies if label in register(copy).ids()]
            assert {key for log in logs for key in log.entries_by_order()} == found.entries_by_order().keys()

"""Importing tables of trials."""

import json
import shutil

import pytest
from helpers import beh, edits, mutate, run_script, snapshot
from hypothesis import given
from vplab_core.storage import staging

from vplab import UserError

REAL = {
    "hellmann2023_orientation.csv": "",
    "white2019_tilt_staircase.txt": "--participant PB690 --column response_time=tRes --column onset=tGaborsOns",
    "psychopy_motion_direction.csv": (
        "--column answer=direction --map f=left --map j=right --where main_blocks_loop.thisN=*"
    ),
}
CLEAN = "subject,day,correct,rt\n007,1,1,0.5\n007,1,0,0.75\n007,2,1,1.25\nNA,1,0,0.625\n"


@pytest.fixture
def load(study, tmp_path):
    def run(text, name="t.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return study.import_trials(tmp_path / name, **options)

    return run


@pytest.mark.parametrize("name", REAL)
def test_real_files_give_their_expected_values(shared, study, cli, name):
    path = shared / "human" / name
    expected = json.loads(path.with_suffix(".expected.json").read_text())["expected"]
    assert cli("import", study.folder, path, *REAL[name].split())[0] == 0
    tables = study.tables()
    sessions = tables["sessions"].set_index(["participant", "session"])
    people = tables["participants"].set_index("participant")
    assert len(sessions) == len(expected["sessions"])
    for want in expected["sessions"]:
        got = sessions.loc[str(want["subject"]), want["session"]]
        assert got["n_trials"] == want["n_trials"]
        assert got["n_answered"] == want["n_answered"]
        assert got["n_outliers"] == want["n_rt_outliers"]
        assert got["accuracy"] == pytest.approx(want["accuracy_after_sn"], rel=1e-9)
    for want in expected["subjects"]:
        got = people.loc[str(want["subject"])]
        assert got["sn"] == pytest.approx(want["sn_jones"], rel=1e-9)
        li = float("nan") if want["li_after_sn"] is None else want["li_after_sn"]
        assert got["accuracy_last"] / got["accuracy_first"] - 1 == pytest.approx(li, rel=1e-9, nan_ok=True)
        # A staircase holds accuracy steady, so its LI is that of the thresholds.
        assert got["li"] == pytest.approx(got["li_threshold"] if "staircase" in name else li, rel=1e-9, nan_ok=True)
    assert people["note"].str.contains("staircase").any() == ("staircase" in name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "SUBJECT;Day;Correct;RT\n007;1;TRUE;0,5\n007;1;FALSE;0,75\n007;2;TRUE;1,25\nNA;1;FALSE;0,625\n",
        "subject,day,correct,rt\n007,1.0e+00,1.0e+00,5e-01\n007,1.0e+00,0.0e+00,0.75\n007,2.0e+00,1E+00,1.25\nNA,1,0,0.625\n",
        "Export\n\nsubject,day,correct,rt\n007,1,yes,500\n007,1,No,750\n\n007,2,yes,1250\nNA,1,no,625\n",
        "subject\tday\tcorrect\trt\t\n007\t2.000000\t1.000000\t1.25\t\n007\t1.000000\t1.000000\t0.5\t\n"
        "007\t1.000000\t0.000000\t0.75\t\nNA\t1.000000\t0.000000\t0.625\t\n",
    ],
)
def test_forms_of_one_table_give_the_same_trials_and_a_repeat_adds_nothing(study, load, text):
    assert list(load(text)["participant"]) == ["007", "007", "NA"]
    trials = beh(study, "007")
    assert list(trials["outcome"]) == ["correct", "incorrect"]
    assert list(trials["response_time"]) == [0.5, 0.75]
    before = snapshot(study.folder)
    assert load(CLEAN, "again.csv").empty
    assert snapshot(study.folder) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,correct\na,1\nb,2\n", "line 3.*--map correct:"),
        ("subject,score\na,1\n", "--column correct=NAME"),
        ("subject,subj,correct\na,b,1\n", "--column participant=NAME"),
        ("subject,correct\na,1\n,1\n", "line 3.*needs its participant"),
        ("subject,response,answer\na,f,left\n", "--map OLD=NEW"),
        ("subject,correct,rt\na,1,30\n", "--time-unit"),
        ("subject,correct,rt\na,1,-1\n", "negative"),
        ("subject,correct,stage\na,1,transfer\n", "--map stage:"),
        ("subject,correct,session\na,1,late\na,1,early\n", "--map session:LABEL=NUMBER"),
        ("subject,correct\n7,1\n", "line 2.*'7' beside '007'.*--map participant:7=007"),
        ("subject,correct\n01,1\n1,1\n", "'1' beside '01'"),
        ("Kind,day,correct\nann,1,1\nann,2,1\nbob,1,0\nbob,2,1\n", "'participant=Kind'"),
        ("animalNr,correct\n1,1\n2,1\n1,0\n2,1\n", "'participant=animalNr'"),
        ("subject,day,threshold\na,1,-0.3\na,2,-0.5\n", "line 2.*--level-scale"),
        ("subject,day,log_threshold\na,1,0.5\na,2,0.3\n", "--level-scale"),
        ("Vorname,day1,day2\nann,6,4\nbob,8,6\n", "'participant=Vorname'"),
        ("subject,day1,day2\n,6,4\nbob,8,6\n", "line 2, column 'subject': '' is empty"),
        ("subject,day1,day2\na,0.6,0.8\nb,0.7,0.9\n", "could be accuracies"),
        ("subject,day1,day2\na,6,4\nb,8,6\nMean,7,5\nSD,1.4,1.4\n", "line 4: 'Mean'"),
        ("subject,correct,rt\na,1,987\na,1,1.204\n", "line 3.*--decimal"),
        ("subject,correct,session\na,1,02/03/2024\na,1,01/04/2024\n", "--map session:"),
        ("subject,correct,group\na,1,x\na,1,y\n", "more than one group"),
        ("subject,correct,practice.thisN\na,1,0\na,1,\n", "--where"),
        ("subject,day,correct\nnew,1,1\n007,1,1\n", "imported before"),
    ],
)
def test_what_is_ambiguous_is_refused_and_changes_nothing(study, load, text, message):
    load(CLEAN)
    before = snapshot(study.folder)
    with pytest.raises(UserError, match=message):
        load(text, "bad.csv")
    assert snapshot(study.folder) == before


KILLED = """
import os, sys, vplab
replace, count = os.replace, [0]
def dying(*paths):
    count[0] += 1
    if count[0] == int(sys.argv[3]):
        os._exit(9)
    replace(*paths)
os.replace = dying
vplab.Study(sys.argv[1]).import_trials(sys.argv[2])
"""


@pytest.mark.parametrize(("files_moved", "sessions"), [(4, 0), (9, 4)])
def test_an_import_that_is_killed_leaves_none_of_it_or_all(study, tmp_path, files_moved, sessions):
    """Six files are staged, the seventh commits them, and then they are moved."""
    (tmp_path / "t.csv").write_text("subject,day,correct\na,1,1\na,2,0\nb,1,0\nb,2,1\n")
    assert run_script(KILLED, study.folder, tmp_path / "t.csv", files_moved)[0] == 9
    assert len(study.tables()["sessions"]) == sessions
    assert len(study.status()) == sessions / 2
    assert not (study.folder / ".staged").exists()


def test_a_write_that_fails_half_way_is_undone(study, load, monkeypatch):
    study.enroll("p1")
    before = snapshot(study.folder)
    write = staging.StagedChanges.write

    def failing(changes, path, content):
        if "sub-NA" in str(path):
            raise OSError("disk full")
        write(changes, path, content)

    monkeypatch.setattr(staging.StagedChanges, "write", failing)
    with pytest.raises(OSError, match="disk full"):
        load(CLEAN)
    assert snapshot(study.folder) == before


def test_ids_that_bids_cannot_tell_apart_stay_different_people(study, load):
    study.enroll("a1")
    added = load("subject,correct\nA_1,1\nA-1,1\n../é,0\n")
    assert dict(zip(added["source_id"], added["participant"], strict=True)) == {
        "A_1": "A1x2",
        "A-1": "A1x3",
        "../é": "e",
    }


def test_ids_in_other_scripts_are_spelt_in_latin_letters(load):
    added = load("\n".join(["subj_idx,correct", "张伟,1", "Иванов,1", "章伟,0", "Σοφία,0"]))
    assert list(added["participant"]) == ["ZhangWei", "Ivanov", "ZhangWeix2", "Sofia"]


def test_someone_who_was_stored_under_another_label_is_still_matched(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("vplab_participants.importing.plan.anyascii", lambda text: "")
        load("\n".join(["subject,day,correct", "张伟,1,1", "Иванов,1,0"]))
    added = load("\n".join(["subject,day,correct", "Иванов,2,1", "张伟,1,1", "张伟,2,0"]))
    assert list(added["participant"]) == ["px2", "p"]


def test_an_erased_person_does_not_come_back_with_or_without_their_zeros(study, load):
    load(CLEAN)
    study.withdraw("007", erase=True)
    assert load(CLEAN).empty
    assert load("subject,correct\n007,1\n").empty
    with pytest.raises(UserError, match="'7' beside '007'"):
        load("subject,correct\n7,1\n")


@pytest.mark.parametrize(
    ("header", "answered", "timeout"),
    [("response,answer", "f,f", ",f"), ("response,answer", "f,f", "-1,f"), ("correct", "1", "false")],
)
def test_a_time_of_minus_one_with_no_answer_is_a_timeout(study, load, header, answered, timeout):
    load(f"subject,rt,{header}\np,500,{answered}\n" + f"p,-1,{timeout}\n" * 2)
    trials = beh(study, "p")
    assert list(trials["outcome"]) == ["correct", "no_response", "no_response"]
    assert list(trials["response_time"].isna()) == [False, True, True]
    assert "early" not in (study.folder / "participants/sourcedata/sub-p/ses-01/journal.jsonl").read_text("utf-8")


@pytest.mark.parametrize(
    "names", [["day2", "day10", "day11"], ["x_2022_Mar_07_1237", "x_2022_Apr_01_0900", "x_2022_Dec_01_0900"]]
)
def test_files_become_sessions_in_the_order_of_time(study, tmp_path, names):
    for count, name in enumerate(names, 1):
        (tmp_path / f"{name}.csv").write_text("participant,session,key.corr\n" + "p,001,1\n" * count)
    files = sorted(tmp_path.glob("*.csv"))
    with pytest.raises(UserError, match="--join-files"):
        study.import_trials(*files)
    assert list(study.import_trials(*files, columns={"session": ""})["n_trials"]) == [1, 2, 3]


def test_two_sessions_with_the_same_answers_are_both_kept(study, tmp_path):
    for name in ("day1", "day2"):
        (tmp_path / f"{name}.csv").write_text("participant,correct\np,1\np,0\n")
    assert len(study.import_trials(*sorted(tmp_path.glob("*.csv")))) == 2


def test_a_pretest_is_not_taken_for_the_transfer(study, load):
    sessions = [("frequency", 1), ("training", 4), ("training", 8), ("frequency", 7)]
    rows = [
        f"p,{n},{stage},{int(trial < right)}" for n, (stage, right) in enumerate(sessions, 1) for trial in range(10)
    ]
    load("\n".join(["subject,session,stage,correct", *rows]))
    row = study.tables()["participants"].loc[0]
    assert row["li"] == pytest.approx(1)
    assert row["si_frequency"] == pytest.approx(0.25)


@given(edits())
def test_a_damaged_table_imports_or_changes_nothing(study, tmp_path, changes):
    shutil.rmtree(study.folder / "participants", ignore_errors=True)
    text = "subject,day,group,level,correct,rt\na,1,g,1,1,0.5\na,1,g,2,0,0.75\na,2,g,1,1,1.25\nb,1,h,2,0,0.625\n"
    (tmp_path / "t.csv").write_bytes(mutate(text.encode(), changes))
    try:
        added = study.import_trials(tmp_path / "t.csv")
    except UserError:
        assert not (study.folder / "participants").exists()
    else:
        assert study.tables()["sessions"]["n_trials"].sum() == added["n_trials"].sum()


def test_a_replaced_journal_never_overwrites_one_that_was_replaced_before(study, tmp_path):
    def load(right):
        (tmp_path / "t.csv").write_text("subject,day,correct\n" + "a,1,1\n" * right + "a,1,0\n")
        study.import_trials(tmp_path / "t.csv", replace=True)

    folder = study.folder / "participants/sourcedata/sub-a"
    for right in (1, 2, 3):
        load(right)
    shutil.rmtree(folder / "replaced-1")
    kept = (folder / "replaced-2/ses-01/journal.jsonl").read_bytes()
    load(4)
    assert (folder / "replaced-2/ses-01/journal.jsonl").read_bytes() == kept
    assert len(list(folder.glob("replaced-*"))) == 2

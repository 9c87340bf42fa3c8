"""The month of testing: who is due, screening, blinding and pay."""

import io
import os
import re

import pytest
from helpers import CONTROLLED, configure, copy_of, journal_path, person, snapshot

from vplab import Study, UserError
from vplab.people import status_cache

READY = {"eligible": True, "consent": True}
SCREENING = {"age": [18, 35], "consent_version": "v3", "screening": {"seizures": {"question": "?", "accept": "no"}}}


def states(study):
    return study.status(due=True).set_index("participant")[["state", "next", "due", "days_late", "last_seen"]]


def test_status_says_who_is_due_late_and_lost_and_controls_wait_since_their_pretest(controlled, on_day, cli):
    for label, group in (("p1", "alpha"), ("p2", "omega"), ("p3", "alpha"), ("p4", "alpha")):
        controlled.enroll(label, group=group)
    on_day(0)
    for label in ("p1", "p2", "p3"):
        controlled.run(label, headless=True)
    for day in (1, 2):
        on_day(day)
        controlled.run("p1", headless=True)
    due = states(controlled)
    assert due["state"].to_dict() == {"p3": "late", "p1": "waiting", "p2": "waiting", "p4": "not begun"}
    assert list(due.loc["p3"]) == ["late", "training", "2031-03-02", 1, "2031-03-01"]
    assert list(due.loc[["p1", "p2"], "due"]) == ["2031-03-05"] * 2
    on_day(4)
    assert list(states(controlled)["state"]) == ["late", "due today", "due today", "not begun"]
    controlled.run("p1", headless=True)
    on_day(15)
    assert states(controlled)["state"].to_dict() == {"p3": "lost", "p2": "late", "p4": "not begun"}
    code, out, _ = cli("status", controlled.folder, "--due")
    assert code == 0
    assert re.search(r"p2 +rehearsal +late +post +2031-03-05 +11 +2031-03-01", out)
    assert "NA" not in out


def test_the_report_has_the_dates_and_each_groups_actual_intervals(controlled, on_day, as_if_real):
    said = io.StringIO()
    study = Study(controlled.folder, output=said)
    for label, group, days in (("p1", "alpha", (0, 1, 3, 4)), ("p2", "omega", (0, 3)), ("p3", "omega", (1, 8))):
        study.enroll(label, group=group, **READY)
        for day in days:
            on_day(day)
            study.run(label, headless=True)
    assert re.findall("Warning.*", said.getvalue()) == [
        "Warning: stage 'post' has after_days = 4 since 'pre', so it is due on 2031-03-05. To wait, press Esc."
    ]
    sessions = study.tables()["sessions"].query("participant == 'p3'")
    assert (list(sessions["date"]), list(sessions["day"])) == (["2031-03-02", "2031-03-09"], [0, 7])
    page = study.report().read_text("utf-8")
    assert "from “pre” to “post” was 4 in alpha and 5.0 (range 3 to 7) in omega" in page
    assert "between two sessions of “training” was 2 in alpha" in page


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"since": "training"}, "each of its groups takes"), ({"since": "post"}, "earlier"), ({"after_days": 0}, "too")],
)
def test_since_must_name_a_stage_to_count_from(controlled, keys, message):
    *earlier, post = CONTROLLED["stages"]
    configure(controlled, stages=[*earlier, post | keys])
    with pytest.raises(UserError, match=message):
        controlled.status()


def test_enrolment_records_the_labs_fields_and_keeps_free_text_out_of_the_dataset(controlled, cli):
    configure(controlled, enrolment=SCREENING)
    flags = ["--eligible", "--consent", "--age", 35, "--screening", "seizures=No", "--notes", "wears a hat"]
    assert cli("enroll", controlled.folder, "p1", *flags, "--operator", "QZ")[0] == 0
    controlled.amend("p1", consent=True, consent_version="v4")
    details = person(controlled, "p1").details
    assert (details.screening, details.notes, details.operator) == ({"seizures": "No"}, "wears a hat", "QZ")
    assert re.findall(r"consent_version (\w+)", " ".join(controlled.history("p1")["details"])) == ["v3", "v4"]
    controlled.withdraw("p1", reason="moved to Ghent")
    table = (controlled.folder / "participants/participants.tsv").read_text("utf-8")
    assert "withdrawn" in table
    assert not re.search("Ghent|hat|QZ", table)
    with pytest.raises(UserError, match="Did you mean 'seizures'"):
        controlled.enroll("p2", screening={"siezures": "no"})


def test_those_who_fail_screening_are_counted_without_details_in_every_copy(controlled, tmp_path):
    configure(controlled, enrolment=SCREENING)
    (tmp_path / "drive").mkdir()
    configure(controlled, "rig.toml", backup_folder=str(tmp_path / "drive"))
    other = copy_of(controlled, "other")
    failing = [{"age": 77}, {"age": 17}, {"eligible": False}, {"screening": {"seizures": "as a child"}}]
    for study, details in zip((controlled, controlled, other, other), failing, strict=True):
        with pytest.raises(UserError, match="cannot be enrolled"):
            study.enroll("zed9", notes="wears a hat", **details)
    for _ in range(2):
        controlled.merge(other.folder)
    files = list(controlled.folder.glob("participants/sourcedata/counted/*"))
    assert len(files) == len(list(tmp_path.glob("drive/*/participants/sourcedata/counted/*"))) == 4
    assert not any(re.search("zed9|77|child|hat|20", path.read_text()) for path in files)
    controlled.enroll("p1")
    controlled.enroll("p2")
    controlled.run("p1", headless=True)
    texts = {text.get_text() for text in controlled.figures()["rehearsal-checks_flow"].axes[0].texts}
    assert {"Screened: 6", "Enrolled: 2", "Analysed: 1", "Not analysed: 1\nno finished\nsession: 1"} <= texts
    assert any(text.startswith("Not eligible: 4\nage: 2\n") for text in texts)


def test_a_real_session_needs_the_age_and_the_answers_that_decide(controlled, as_if_real):
    configure(controlled, enrolment=SCREENING)
    controlled.enroll("p1", **READY)
    with pytest.raises(UserError, match="--screening seizures=ANSWER --age N"):
        controlled.run("p1", headless=True)
    with pytest.raises(UserError, match="an age from 18 to 35"):
        controlled.amend("p1", age=36)
    controlled.amend("p1", age=18, screening={"seizures": "no"})
    assert len(controlled.run("p1", headless=True))


def test_nothing_that_a_blind_operator_sees_names_a_group(controlled, cli, monkeypatch):
    configure(controlled, blind=True)
    monkeypatch.setenv("FORCE_COLOR", "1")  # so that the live panel is drawn
    seen = []

    def command(name, *arguments):
        seen.extend(cli(name, controlled.folder, *arguments)[1:])

    for label in ("p1", "p2", "p3"):
        command("enroll", label)
        command("run", label, "--headless")
    own = person(controlled, "p1").group
    command("amend", "p1", "--group", {"alpha": "omega", "omega": "alpha"}[own])
    controlled.report()
    command("withdraw", "p3", "--erase", "--yes")
    text = (controlled.folder / "study.toml").read_text("utf-8")
    (controlled.folder / "study.toml").write_text(text.replace(own, "renamed"), "utf-8")
    for arguments in (["run", "p1", "--headless"], ["status"], ["status", "p1"], ["status", "--due"], ["pay", "p1"]):
        command(*arguments)
    shown = "".join(seen)
    assert "Correct" in shown
    assert "(hidden)" in shown
    assert not re.search("alpha|omega|upright", shown)


def test_pay_is_adjusted_and_marked_as_paid(controlled, as_if_real, on_day, cli):
    configure(controlled, pay={"hourly": 3600})
    controlled.enroll("p1", **READY)
    on_day(0)
    controlled.run("p1", headless=True)
    earned = round(person(controlled, "p1").sessions[0].seconds, 2)
    row = controlled.pay("p1", add=4.5, reason="bus", paid=True).iloc[0]
    assert (row["pay"], row["paid"], row["owed"]) == pytest.approx((earned + 4.5, earned + 4.5, 0), abs=0.011)
    assert cli("pay", controlled.folder, "p1", "--add", -1, "--reason", "fare was less")[0] == 0
    assert controlled.pay("p1", paid=True)["owed"].item() == -1
    for options, message in (({"add": 2}, "needs a reason"), ({"add": float("nan"), "reason": "x"}, "no amount")):
        with pytest.raises(UserError, match=message):
            controlled.pay("p1", **options)


def test_a_large_studys_status_is_kept_and_follows_every_change(tiny, monkeypatch):
    monkeypatch.setattr(status_cache, "_WORTH_KEEPING", 2)
    tiny.enroll("secret")
    first = tiny.cohort(per_group=1)
    kept = tiny.folder / "cache/status.json"
    before = snapshot(tiny.folder)
    with monkeypatch.context() as patch:
        patch.setattr("vplab.people.overview._read_row", None)
        assert tiny.status().query("source == 'simulated'").equals(first)
    assert snapshot(tiny.folder) == before
    path = journal_path(tiny, "sim001")
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(b'"correct"', b'"CORRECT"', 1))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns + 10**9))
    tiny.exclude("sim002", reason="asleep")
    assert list(tiny.status()["status"]) == ["enrolled", "set aside", "excluded"]
    assert "secret" in kept.read_text()
    tiny.withdraw("secret", erase=True)
    assert not kept.exists()

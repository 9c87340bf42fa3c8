import errno
import os
import random
import signal
import time

import numpy as np
import pytest
from helpers import (
    ANSWERED,
    FEW_SAMPLES,
    SEED,
    TWO_GROUPS,
    beh,
    configure,
    copy_of,
    journal_path,
    killed,
    person,
    reshape,
    start,
    wait_for,
)
from vplab_experiment.devices.virtual import Silence
from vplab_participants import bids
from vplab_participants.journals import entries, journal
from vplab_participants.register import Register

from vplab import UserError

DRAWN = ["trial", "attempt", "offset_deg", "phase_deg", "red_side", "delay_s", "response", "outcome", "tone"]


def size(path):
    return path.stat().st_size if path.exists() else 0


def assert_whole(table, repeats):
    answered = table[(table["kind"] == "main") & table["outcome"].isin(ANSWERED)]
    assert answered["trial"].is_unique
    assert list(answered["offset_deg"].value_counts()) == [repeats] * 21
    assert not table.duplicated(["trial", "attempt"]).any()


def test_killed_at_20_random_moments_a_session_ends_whole(study):
    configure(study, "rig.toml", **FEW_SAMPLES)
    study.enroll("p1")
    path = journal_path(study, "p1")
    rng = random.Random(0)
    kept = b""
    for _ in range(20):
        before = size(path)
        with killed("run", study.folder, "p1", "--headless", "--speed", 500):
            wait_for(lambda before=before: size(path) > before)
            time.sleep(rng.uniform(0, 0.3))
        assert path.read_bytes().startswith(kept)
        kept = path.read_bytes().rpartition(b"\n")[0]
    with path.open("ab") as file:
        file.write(b'{"event":"attempt","tri')
    study.run("p1", headless=True)
    table = beh(study, "p1")
    assert_whole(table, 21)
    assert table["sitting"].nunique() > 10
    for row in person(study, "p1").sessions[0].events(entries.AttemptRow):
        assert (path.parent / row.gaze_file).exists()


def test_the_rules_of_a_trial_hold_in_every_row(short):
    configure(short, observer={"break_rate": 0.15, "late_rate": 0.1, "baseline": 0.8})
    reshape(short, repeats=5)
    short.enroll("p1")
    short.run("p1", headless=True)
    table = beh(short, "p1")
    assert_whole(table, 5)
    assert table["block"].is_monotonic_increasing
    assert {"fixation_break", "late"} <= set(table["outcome"])
    streak = 0
    for row in table.itertuples():
        streak = {"correct": streak + 1, "incorrect": 0}.get(row.outcome, streak)
        if row.outcome in ("correct", "incorrect"):
            assert (row.outcome == "correct") == ((row.response == "counterclockwise") == (row.offset_deg > 0))
        if row.outcome in ANSWERED:
            assert (row.outcome == "unscored") == (row.offset_deg == 0)
            assert row.delay_onset - row.stimulus_onset == pytest.approx(0.25, abs=1e-4)
            assert row.go_onset - row.delay_onset == pytest.approx(round(row.delay_s * 120) / 120, abs=1e-4)
        if row.outcome != "unscored":
            assert row.tone == (f"high{min(streak, 3)}" if row.outcome == "correct" else "low")
    session = person(short, "p1").sessions[0]
    assert len(session.events(entries.Reminded)) == 4
    row = next(row for row in session.events(entries.AttemptRow) if row.outcome == "correct")
    with np.load(session.folder / row.gaze_file) as samples:
        assert len(samples["time_s"]) == row.gaze_samples
        assert (samples["left_x_deg"][-1] < 0) == ((row.red_side == "left") == (row.response == "counterclockwise"))


@pytest.mark.parametrize("accident", ["exception", "full disk"])
def test_a_resumed_session_equals_an_unbroken_one(short, monkeypatch, accident):
    configure(short, observer={"break_rate": 0.3})
    short.enroll("p1")
    unbroken = copy_of(short, "unbroken").run("p1", headless=True)
    folder = Register(short.folder / "participants").folder("p1")
    append = journal.Appender.append
    calls = []

    def play(self, tone):
        calls.append(tone)
        if len(calls) == 17 and accident == "exception":
            raise RuntimeError("driver")

    def fill(self, entry):
        if len(calls) >= 17 and (folder / "ses-01/.reserve").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        append(self, entry)

    with monkeypatch.context() as patch:
        patch.setattr(Silence, "play", play)
        patch.setattr(journal.Appender, "append", fill if accident == "full disk" else append)
        with pytest.raises((RuntimeError, UserError), match=r"driver|Every attempt so far is saved"):
            short.run("p1", headless=True)
    assert len(beh(short, "p1")) == 17  # the attempt in hand too
    assert short.run("p1", headless=True)[DRAWN].equals(unbroken[DRAWN])


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send SIGTERM")
def test_sigterm_ends_a_session_cleanly_and_no_second_program_gets_in(short):
    short.enroll("p1")
    with start("run", short.folder, "p1", "--headless", "--speed", 20) as process:
        wait_for(lambda: size(journal_path(short, "p1")) and b'"outcome"' in journal_path(short, "p1").read_bytes())
        for intruder in (lambda: short.run("P1", headless=True), lambda: short.withdraw("p1", erase=True)):
            with pytest.raises(UserError, match="Another vplab program"):
                intruder()
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate()[0]
    assert len(beh(short, "p1")) == len(person(short, "p1").sessions[0].events(entries.AttemptRow))
    assert_whole(short.run("p1", headless=True), 2)


def test_a_table_that_is_open_in_excel_stops_nothing_and_is_written_later(short, monkeypatch):
    def locked(*arguments):
        raise PermissionError(errno.EACCES, "used by another process")

    short.enroll("p1")
    with monkeypatch.context() as patch:
        patch.setattr(bids, "write_table", locked)
        short.run("p1", headless=True)
    assert person(short, "p1").sessions[0].finished
    short.report()
    assert_whole(beh(short, "p1"), 2)


def test_a_cohort_depends_on_its_seed_and_fills_the_place_of_one_who_is_excluded(short, two_cores):
    reshape(short, sessions=2)
    status = short.cohort(per_group=1, seed=SEED)
    assert list(status.query("note == 'complete'")["group"].value_counts()) == [1] * 4
    assert short.cohort(per_group=1, seed=SEED).equals(status)
    assert set(beh(short, "sim001")["source"]) == {"simulated"}
    assert not list(short.folder.rglob("*.npz"))
    (short.folder / "participants").rename(short.folder / "aside")
    assert short.cohort(per_group=1, seed=SEED).equals(status)
    short.exclude("sim002", reason="a test")
    assert list(short.cohort(per_group=1, seed=SEED)["group"]) == [*status["group"], status["group"][1]]


def test_simulated_people_who_do_not_learn_are_excluded_and_replaced_for_ten_rounds(short):
    configure(short, groups=TWO_GROUPS[:1], observer={"baseline": 0.9})
    reshape(short, max_sessions=2, min_li=1)
    assert list(short.cohort(per_group=1, seed=SEED)["note"]) == ["excluded: did not learn"] * 10


@pytest.mark.parametrize(
    ("stimulus", "message"),
    [
        ({"direction_deg": -90}, "leaves the screen"),
        ({"direction_deg": -5}, "right target"),
        ({"eccentricity_deg": 3}, "fixation window"),
    ],
)
def test_a_gabor_with_no_room_is_refused(short, stimulus, message):
    configure(short, stimulus=stimulus)
    short.enroll("p1")
    with pytest.raises(UserError, match=message):
        short.run("p1", headless=True)

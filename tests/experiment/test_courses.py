"""Sessions of many designs, on the virtual rig and on a frame-by-frame display."""

import hashlib
import json
import random
import shutil
import time
from datetime import date, timedelta
from unittest import mock

import pytest
from fakes import FrameDisplay
from helpers import ANSWERED, SEED, beh, configure, first_task, journal_path, killed, person, preset, reshape, wait_for
from vplab_course.attempts import example_attempt
from vplab_course.trial import Scene
from vplab_experiment.booth.choosing import too_early
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.keyboard import Keyboard
from vplab_participants.journals import entries

from vplab import Study, UserError

TILT = {"judge": "orientation_deg"}
QUEST = TILT | {"procedure": {"kind": "quest+", "min": 0.1, "max": 20}}


def stage(name="training", kind="training", **keys):
    return {"name": name, "kind": kind, "tasks": ["tilt"], **keys}


def run(study, label="p1", **options):
    if study.status().empty:
        study.enroll(label, eligible=True, consent=True)
    if not options:
        options = {"headless": True}
    return study.run(label, **options)


def stretches(table):
    """Count the unbroken runs of trials of one track."""
    tracks = table["condition"] + table["track"].astype(str)
    return (tracks != tracks.shift()).sum()


def test_an_adaptive_session_killed_at_random_moments_has_the_same_levels(keyboard, tmp_path):
    """The texture has a check that is often failed, and false feedback."""
    mixed = stage(tasks=["tilt", "quest", "texture"], tracks=2, mix="interleaved", blocks=2)
    texture = preset("texture")["tasks"]["trained"] | {"procedure": {"start": 0.3}, "trial": {"feedback_valid": 0.5}}
    configure(keyboard, tasks={"quest": QUEST, "texture": texture}, observer={"check_errors": 0.2})
    configure(keyboard, stages=[mixed], procedure={"reversals": 9}, observer={"late_rate": 0.1})
    keyboard.enroll("p1")
    unbroken = Study(shutil.copytree(keyboard.folder, tmp_path / "unbroken")).run("p1", headless=True)
    path = journal_path(keyboard, "p1")
    rng = random.Random(SEED)
    for _ in range(6):
        before = path.stat().st_size if path.exists() else 0
        with killed("run", keyboard.folder, "p1", "--headless", "--speed", 100):
            wait_for(lambda before=before: path.exists() and path.stat().st_size > before + 3000)
            time.sleep(rng.uniform(0, 0.3))
    resumed = keyboard.run("p1", headless=True)
    columns = ["trial", "attempt", "task", "track", "level", "level_asked", "answer", "outcome", "letter_feedback"]
    assert (resumed["outcome"] == "failed_check").any()
    assert resumed["sitting"].nunique() > 4
    assert resumed[columns].equals(unbroken[columns])


def test_tracks_are_blocked_or_interleaved_and_only_answers_move_them(keyboard):
    split = TILT | {"split": {"procedure": {"down": [1, 2]}}, "practice": 2}
    stages = [stage(tracks=2), stage("mixed", tracks=2, mix="interleaved")]
    configure(keyboard, tasks={"tilt": split}, stages=stages, observer={"late_rate": 0.3})
    configure(keyboard, procedure={"trials": 20, "step_log10": 0.1, "start": 5})
    blocked, mixed = (run(keyboard).query("kind == 'main'") for _ in stages)
    assert stretches(blocked) == 4
    assert stretches(mixed) > 30
    for (condition, _), rows in mixed.groupby(["condition", "track"]):
        down = int(condition[-1])
        level = 5
        in_row = 0
        for row in rows.itertuples():
            assert row.level == pytest.approx(level)
            if row.outcome == "correct":
                in_row += 1
            if row.outcome == "incorrect":
                level = min(level * 10**0.1, 45)
                in_row = 0
            elif in_row == down:
                level /= 10**0.1
                in_row = 0
        answered = rows[rows["outcome"].isin(ANSWERED)]
        assert list(answered["answer"].value_counts()) == [10, 10]
        assert list(answered["orientation_deg"].abs()) == pytest.approx(list(answered["level"]))


def test_a_duration_is_journalled_as_asked_and_as_shown(keyboard):
    timed = TILT | {"adapt": "stimulus_s", "difference": 10, "trial": {"mask_s": 0.1, "intervals": 2}}
    configure(keyboard, "rig.toml", screen={"refresh_hz": 60})
    configure(keyboard, tasks={"tilt": timed}, stages=[stage()], observer={"threshold": {"tilt": 0.05}})
    configure(keyboard, procedure={"start": 0.11, "step_log10": 0.02, "down": 1, "step_ratio": 2})
    table = run(keyboard)
    assert list(table["level"]) == pytest.approx(list((table["level_asked"] * 60).round() / 60))
    assert table["level"].nunique() > 2
    assert table["level_asked"].nunique() > 2 * table["level"].nunique()
    for shown, mask in (("stimulus_onset", "mask_onset"), ("second_stimulus_onset", "second_mask_onset")):
        assert list(table[mask] - table[shown]) == pytest.approx(list(table["level"]), abs=1e-4)


def test_a_staircase_can_start_at_the_last_threshold(keyboard):
    configure(keyboard, procedure={"start": "previous", "first_start": 12}, stages=[stage(sessions=2, tracks=2)])
    first, second = (run(keyboard).query("kind == 'main'").groupby("track")["level"].first() for _ in range(2))
    assert list(first) == [12, 12]
    assert list(second) == pytest.approx([keyboard.tables()["measures"]["threshold_reversals"][0]] * 2)


def test_stages_are_chained_skipped_and_timed(keyboard):
    stages = [
        stage("pre", "test", feedback=False),
        stage(sessions=2, same_day=True),
        stage("skipped", tasks=[]),
        stage("late", "test", after_days=7),
    ]
    configure(keyboard, stages=stages, procedure={"trials": 4})
    first = run(keyboard).query("kind == 'main' and outcome != 'late'")
    assert list(first["stage"].unique()) == ["pre", "training"]
    assert list(first["feedback"].isna()) == list(first["stage"] == "pre")
    assert list(run(keyboard)["stage"].unique()) == ["training"]
    who = person(keyboard, "p1")
    today = date.today()
    assert "so it is due on" in too_early(who, who.stages[-1], today + timedelta(5))
    assert too_early(who, who.stages[-1], today + timedelta(8)) is None
    assert list(run(keyboard)["stage"].unique()) == ["late"]
    assert keyboard.status()["note"].item() == "complete"


def test_only_the_words_follow_a_later_edit(keyboard):
    configure(keyboard, stages=[stage(sessions=3)], procedure={"trials": 4})
    run(keyboard)
    configure(keyboard, tasks={"tilt": TILT | {"practice": 5, "instructions": "Links: {more}"}})
    run(keyboard)
    configure(keyboard, procedure={"trials": 9}, tasks={"tilt": TILT | {"practice": 5, "instructions": "Nach links"}})
    assert (run(keyboard).query("kind == 'main'")["trial"].nunique()) == 4
    told = [session.events(entries.Began)[0].task_instructions["tilt"] for session in person(keyboard, "p1").sessions]
    assert "Counterclockwise (top to the left): press F" in told[0]
    assert told[1:] == ["Links: F", "Nach links"]


def test_a_test_run_before_training_does_not_end_the_training(short):
    reshape(short, sessions=2)
    run(short, headless=True, stage="frequency", reason="a slip")
    assert [run(short)["stage"][0] for _ in range(4)] == ["training", "training", "frequency", "location"]
    tables = short.tables()
    assert list(tables["measures"]["counted"]) == [False, True, True, True, True]
    assert tables["participants"]["accuracy_frequency"].item() == tables["sessions"]["accuracy"][3]


class Fingers:
    """Presses F, 0.1 s into each trial's fixation, which is too soon, and again 0.05 s into its stimulus."""

    def __init__(self, display):
        self.display = display
        self.scenes_seen = 0
        self.due_s = None

    def __call__(self):
        now = self.display.now()
        if len(self.display.scenes) != self.scenes_seen:
            self.scenes_seen = len(self.display.scenes)
            scene = self.display.scenes[-1]
            self.due_s = None
            if scene.elements:
                self.due_s = now + 0.049
            elif scene.fixation:
                self.due_s = now + 0.099
        if self.due_s is None or now < self.due_s:
            return []
        self.due_s = None
        return ["f"]


@pytest.fixture
def booth(keyboard, monkeypatch):
    display = FrameDisplay()
    monkeypatch.setattr(Hardware, "window", lambda *arguments, **options: display)
    monkeypatch.setattr(Hardware, "keyboard", lambda *arguments: Keyboard(display, Fingers(display)))
    configure(keyboard, stages=[stage(sessions=2)], procedure={"trials": 6})
    return keyboard


def test_a_real_keyboard_session_needs_no_tracker_sound_or_photometer(booth):
    table = run(booth, rehearsal=False)
    assert set(table["source"]) == {"booth"}
    assert set(table["response"]) == {"counterclockwise"}
    assert set(table["response_clock"]) == {"window"}
    assert list(table["response_time"]) == pytest.approx([0.05] * 11, abs=1e-4)
    assert list(table["go_onset"] - table["stimulus_onset"]) == pytest.approx([0.2] * 11, abs=1e-4)
    page = booth.report().read_text("utf-8")
    assert "uncalibrated in 1 of 1 sessions" in page
    assert "EyeLink" not in page
    with pytest.raises(UserError, match="never mixed with rehearsal"):
        run(booth, rehearsal=True)


def test_check_asks_a_keyboard_study_for_no_tracker_sound_or_photometer(keyboard, monkeypatch):
    monkeypatch.setattr(Hardware, "window", mock.Mock())
    monkeypatch.setattr("vplab_experiment.devices.hardware.KeyQueue", mock.Mock())
    ok = keyboard.check().set_index("check")["ok"]
    assert "tracker" not in ok.index
    assert "sound" not in ok.index
    assert ok["luminance"]
    assert ok["keys"]


def test_a_level_of_contrast_needs_the_photometer_but_only_grey(booth, tmp_path):
    configure(booth, tasks={"tilt": TILT | {"adapt": "contrast", "difference": 9}}, procedure={"start": 0.2})
    with pytest.raises(UserError, match="Not calibrated"):
        run(booth, rehearsal=False)
    (tmp_path / "r.csv").write_text("level,grey\n0,0.1\n64,6\n128,27\n192,64\n255,120\n")
    booth.calibrate(readings=tmp_path / "r.csv")
    run(booth, rehearsal=False)
    assert booth.tables()["sessions"]["calibrated"].item()


def test_tracked_fixation_aborts_a_keyboard_trial(keyboard):
    configure(keyboard, stages=[stage()], trial={"fixation": "tracked"}, observer={"break_rate": 0.6})
    table = run(keyboard)
    assert "fixation_break" in set(table["outcome"])
    assert table.query("kind == 'main'")["outcome"].isin(ANSWERED).sum() == 60


def test_a_key_takes_the_queues_time_where_the_queue_saw_it():
    class Queue:
        def read(self):
            return [stamps.pop()] if stamps else []

    stamps = [-0.004]
    keys = [["f"], ["p", "j"]]
    board = Keyboard(FrameDisplay(), lambda: keys.pop(0) if keys else [])
    board.queue = Queue()
    board.begin(example_attempt(first_task("keyboard"), 120).trial)
    board.mark(Scene("stimulus"), 0)
    assert board.read() == [("f", -0.004, "key-queue")]
    assert board.read() == [("j", 0, "window")]
    assert board.others(between_trials=False) == ["p"]


RING = """
import vplab

class Ring(vplab.Stimulus):
    stretch: float = 0
    def draw(self, grid, rng):
        return self.contrast * (abs(grid.x_deg * (1 + self.stretch)) + abs(grid.y_deg) < 1)
"""


@pytest.fixture
def own(keyboard):
    (keyboard.folder / "mylab.py").write_text(RING)
    ring = {"judge": "stretch", "stimulus": {"kind": "mylab:Ring", "stretch": 0}, "procedure": {"start": 0.2}}
    configure(keyboard, tasks={"tilt": ring}, stages=[stage()], observer={"threshold": {}})
    return keyboard


def test_an_own_stimulus_is_recorded_and_only_drawing_imports_it(own):
    run(own)
    assert list(beh(own, "p1")["stretch"].abs()) == pytest.approx(list(beh(own, "p1")["level"]))
    sitting = json.loads(journal_path(own, "p1").read_text().splitlines()[1])
    assert sitting["own_code"] == {"mylab:Ring": hashlib.sha256((own.folder / "mylab.py").read_bytes()).hexdigest()}
    (own.folder / "mylab.py").write_text("raise SystemExit('imported')")
    own.cohort(per_group=1)
    assert len(own.tables()["measures"]) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Ring", "class Rong", "cannot be imported.*beside study.toml"),
        ("(vplab.Stimulus)", "", "Derive the class from vplab.Stimulus"),
        ("stretch: float", "stretched: float", "no setting 'stimulus.stretch'. Did you mean 'stretched'"),
        ("self.contrast *", "1 / 0 *", "failed to draw.*ZeroDivisionError"),
        ("self.contrast *", "float('nan') *", "must draw finite contrasts"),
    ],
)
def test_a_fault_in_an_own_stimulus_shows_before_a_session_begins(own, old, new, message):
    (own.folder / "mylab.py").write_text(RING.replace(old, new))
    with pytest.raises(UserError, match=message):
        run(own)
    assert not person(own, "p1").sessions

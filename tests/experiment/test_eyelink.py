"""Real sessions, from `Study.run` down, on a fake link and a frame-by-frame display."""

import inspect
import io
import re
import shutil
import sys

import pylink
import pytest
from fakes import FakeEye, FakeLink, FakeSample, FrameDisplay, Host
from helpers import ANSWERED, configure, person, reshape
from vplab_experiment.booth.check import check_gaze
from vplab_experiment.devices import eyelink, hardware
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.virtual import Silence
from vplab_experiment.rig import RigSettings
from vplab_participants.journals import entries

from vplab import Study, UserError

QUICK = {"reference_s": 0.05, "fixation_s": 0.15, "placeholders_s": 0.05, "delay_s": [0.05, 0.1], "feedback_s": 0.05}


@pytest.mark.parametrize(("fake", "real"), [(FakeLink, "EyeLink"), (FakeSample, "Sample"), (FakeEye, "SampleData")])
def test_the_fake_has_pylinks_signatures(fake, real):
    real = getattr(pylink.tracker, real, None) or getattr(pylink, real)
    for name, method in vars(fake).items():
        if not name.startswith("_"):
            theirs = getattr(real, name)
            if inspect.isfunction(theirs):
                count = len(inspect.signature(theirs).parameters) - 1
            else:  # written in C, with its signature in its docstring
                count = len(re.findall(r"[^,]+", re.search(r"\((.*?)\)", theirs.__doc__)[1].strip()))
            assert len(inspect.signature(method).parameters) - 1 == count, name


@pytest.fixture
def booth(short, monkeypatch):
    """Return a function that puts a new display and Host PC into the booth."""
    configure(short, trial=QUICK | {"interval_s": [0, 0]})
    reshape(short, repeats=1)
    short.enroll("p1", eligible=True, consent=True)
    monkeypatch.setattr(Hardware, "speaker", lambda *arguments: Silence())
    monkeypatch.setattr(eyelink, "draw_in", lambda window, link: None)
    monkeypatch.setitem(eyelink.EyeLink.__init__.__kwdefaults__, "sleep", lambda seconds: None)

    def install(**script):
        host = Host(FrameDisplay(**script))
        monkeypatch.setattr(Hardware, "window", lambda *arguments, **options: host.display)
        monkeypatch.setattr(eyelink, "connector", lambda rig: host.connect)
        return host

    return install


def at_stimulus(count, action):
    """Return a key script that acts once, during the stimulus with this number."""
    seen = 0
    was_stimulus = False

    def press(scene):
        nonlocal seen, was_stimulus
        begins = scene.name == "stimulus" and not was_stimulus
        was_stimulus = scene.name == "stimulus"
        if not begins:
            return []
        seen += 1
        return action() if seen == count else []

    return press


def test_a_whole_real_session(short, booth):
    host = booth()
    with pytest.raises(UserError, match=r"(?s)Not calibrated.*--override"):
        short.run("p1")
    assert not person(short, "p1").sessions
    table = short.run("p1", override="photometer is away")
    assert set(table["response"]) == {"counterclockwise"}
    assert set(table["source"]) == {"booth"}
    assert len(table) == 23
    assert table["response_time"].between(0.249, 0.251).all()
    session = person(short, "p1").sessions[0]
    files = sorted(session.folder.glob("edf/*"))
    assert [path.name[:7] for path in files] == ["block-0", "block-1", "block-2"]
    messages = files[1].read_text().splitlines()[1:]
    assert messages[:3] == ["DISPLAY_COORDS 0 0 1919 1079", "TRIALID 3.1", "reference_onset"]
    assert messages[-1] == "TRIAL_RESULT 0"
    assert "!V TRIAL_VAR response counterclockwise" in messages
    assert session.events(entries.Began)[0].override == "photometer is away"
    assert "above 1°" in session.events(entries.Calibrated)[0].warning
    assert host.calibrations == 1
    assert host.drift_checks == 5  # one check was repeated after a visit to the set-up
    assert sum("% correct" in scene.text for scene in host.display.scenes) == 2
    status = short.status("p1").iloc[0]
    assert status["pay"] == pytest.approx(8 * host.display.now() / 3600, abs=0.01)
    with pytest.raises(UserError, match="today's session"):
        short.run("p1", override="x")
    with pytest.raises(UserError, match="never mixed"):
        short.run("p1", headless=True)


def test_consent_and_rehearsals_guard_a_real_session(short, booth):
    booth()
    short.enroll("p2")
    with pytest.raises(UserError, match="consent"):
        short.run("p2", override="x")
    short.amend("p2", eligible=True, consent=True)
    short.run("p2", headless=True)
    with pytest.raises(UserError, match="rehearsal data"):
        short.run("p2", override="x")
    short.exclude("p2", session=1, reason="a rehearsal")
    short.run("p2", override="x")
    counted = short.tables()["sessions"].iloc[0]
    assert counted["session"] == 2
    assert counted["source"] == "booth"


def test_a_lost_link_pauses_and_the_session_goes_on_in_a_new_file(short, booth):
    def pull():
        host.plugged = False

    pulling = at_stimulus(5, pull)
    pauses = []

    def press(scene):
        if scene.text.startswith("Paused"):
            pauses.append(scene)
            host.plugged = len(pauses) > 1  # the first attempt to connect again fails too
        return pulling(scene)

    host = booth(press=press)
    table = short.run("p1", override="x")
    assert list(table["outcome"]).count("tracker_fault") == 1
    assert table["outcome"].isin(ANSWERED).sum() == 23
    assert len(host.files) == 4
    assert len(list(person(short, "p1").folder.glob("ses-01/edf/*"))) == 4
    assert host.calibrations == 2


def test_a_bad_transfer_is_not_kept_and_can_be_fetched_later(short, booth):
    host = booth()
    host.transfers = "cut"
    short.run("p1", override="x")
    assert "3 EDFs to fetch" in short.status("p1")["note"][0]
    with pytest.raises(UserError, match="bytes arrived"):
        short.fetch("p1")
    assert not list(person(short, "p1").folder.glob("ses-01/edf/*"))
    host.transfers = "whole"
    short.fetch("p1")
    assert len(person(short, "p1").sessions[0].events(entries.EdfFetched)) == 3


@pytest.mark.parametrize(("key", "calibrations", "pauses"), [("p", 1, 1), ("c", 2, 0), ("escape", 1, 0)])
def test_the_operators_keys(short, booth, key, calibrations, pauses):
    host = booth(press=at_stimulus(4, lambda: [key]))
    table = short.run("p1", override="x")
    session = person(short, "p1").sessions[0]
    assert table["outcome"][3] == "interrupted"
    assert host.calibrations == calibrations
    assert len(session.events(entries.Paused)) == pauses
    assert session.finished == (key != "escape")
    assert len(session.events(entries.EdfFetched)) == len(host.files)
    if key == "escape":
        booth()
        assert short.run("p1", override="x")["outcome"].isin(ANSWERED).sum() == 23


def test_the_drift_check_waits_for_the_release_of_the_key_that_ended_the_break(short, booth, monkeypatch):
    released_s = []

    def press(scene):
        if scene.text and not scene.elements:
            released_s.append(host.display.now() + 0.2)
        return []

    def key_is_down(display):
        return display.now() < released_s[-1]

    down_at_check = []
    monkeypatch.setattr(FrameDisplay, "key_is_down", property(key_is_down), raising=False)
    monkeypatch.setattr(FakeLink, "doDriftCorrect", lambda *arguments: down_at_check.append(host.display.key_is_down))
    host = booth(press=press)
    short.run("p1", override="x")
    assert down_at_check == [False] * 4


@pytest.mark.parametrize(("goes_on", "repeats"), [("space", "w"), ("w", "r")])
def test_the_practice_can_be_repeated(short, booth, goes_on, repeats):
    configure(short, trial={"continue_key": goes_on})
    again = [[repeats]]
    booth(press=lambda scene: again.pop() if f"{repeats.upper()} to practise" in scene.text and again else [])
    assert list(short.run("p1", override="x")["kind"]).count("practice") == 4


def test_only_a_frame_dropped_in_the_stimulus_aborts_and_repeated_aborts_pause(short, booth):
    def drop(scene, frame):
        pictures = [earlier.name for earlier in host.display.scenes]
        when = pictures.count("stimulus"), frame
        if scene.name == "stimulus" and when in [(1, 0), (3, 9), (4, 9), (5, 9), (6, 9)]:
            return 1  # the first of these comes before its stimulus, and so does no harm
        if pictures[-2:-1] == ["stimulus"] and when == (7, 0):
            return 1  # the next scene comes late, which lengthens the stimulus
        return 0

    host = booth(drop=drop)
    table = short.run("p1", override="x")
    assert list(table["outcome"][:8] == "dropped_frame") == [False] * 2 + [True] * 5 + [False]
    assert table["dropped_frames"][0] == 1
    assert [entry.why for entry in person(short, "p1").sessions[0].events(entries.Paused)] == ["5 aborts in a row"]


@pytest.mark.parametrize("kind", [0, 0x3F])
def test_stale_or_lost_samples_are_a_tracker_fault(short, booth, monkeypatch, kind):
    booth(press=lambda scene: ["escape"] if scene.text.startswith("Paused") else [])
    monkeypatch.setattr(FakeLink, "getNextData", lambda self: kind)
    assert list(short.run("p1", override="x")["outcome"]) == ["tracker_fault"]


def test_edfs_arrive_in_a_folder_whose_name_is_not_ascii(short, booth):
    booth()
    study = Study(shutil.copytree(short.folder, short.folder.with_name("Łódź")), output=io.StringIO())
    study.run("p1", override="x")
    assert len(list(person(study, "p1").folder.glob("ses-01/edf/*"))) == 3


def test_only_the_operator_ends_a_pause_and_p_pauses_a_text(short, booth):
    volunteer = [["space"]] * 50
    operator = [["p"]]

    def press(scene):
        if scene.text.startswith("Paused"):
            return volunteer.pop() if volunteer else ["p"]
        return operator.pop() if "was the practice" in scene.text and operator else []

    host = booth(press=press)
    short.run("p1", override="x")
    texts = [scene.text for scene in host.display.scenes]
    (pause,) = [index for index, text in enumerate(texts) if text.startswith("Paused")]
    assert not volunteer
    assert texts[pause - 1] == texts[pause + 1]


@pytest.mark.parametrize(
    ("host_pc", "eye", "ok", "detail"),
    [
        ({}, "both", True, "1000 Hz, from the left and the right eye"),
        ({"tracked": ["right"]}, "both", True, "from the right eye"),
        ({"tracked": ["right"]}, "left", False, "left eye is judged, but the right is tracked"),
        ({"period_ms": 2}, "both", False, "500 Hz and rig.toml says 1000"),
        ({"period_ms": 10_000}, "both", False, "none arrive"),
        ({"refuses": "sample_rate = 1000"}, "both", False, "'sample_rate = 1000' failed (Invalid value)"),
    ],
)
def test_the_trackers_samples_are_checked_before_a_session(short, booth, monkeypatch, host_pc, eye, ok, detail):
    findings = []

    def check_and_keep(*arguments, **options):
        findings.append(check_gaze(*arguments, **options))
        return findings[-1]

    host = booth()
    vars(host).update(host_pc)
    monkeypatch.setattr(hardware, "check_gaze", check_and_keep)
    short.amend("p1", eye=eye)
    with pytest.raises(UserError, match="not ready") as refusal:  # the screen is not calibrated
        short.run("p1")
    assert detail in findings[0].detail
    assert (detail not in str(refusal.value)) == ok
    assert not host.files


def test_a_missing_native_library_is_explained(monkeypatch):
    monkeypatch.setattr(eyelink, "require_extra", lambda extra: None)
    monkeypatch.setitem(sys.modules, "pylink", None)
    with pytest.raises(UserError, match="Developers Kit"):
        eyelink.connector(RigSettings(tracker={"address": "127.0.0.1"}))


def test_there_is_no_default_address(short):
    short.enroll("p1", eligible=True, consent=True)
    with pytest.raises(UserError, match=r"tracker\.address"):
        short.run("p1")

"""EEG markers, on a pseudo-terminal and on a stand-in for LSL, which would open ports."""

import importlib.machinery
import itertools
import os
import sys
import time
import types

import pytest
from helpers import beh, configure, design, one_stage, person, scripted, wait_for
from vplab_course.trial import Scene
from vplab_experiment.booth.sitting import Sitting
from vplab_experiment.booth.trial_markers import TrialMarkers
from vplab_experiment.devices.markers import SerialMarkers
from vplab_experiment.rig import MarkerSettings
from vplab_participants.journals.entries import Paused

from vplab import UserError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


class Box:
    """The far end of a serial port, which has the same name each time that it is plugged in."""

    def __init__(self, link):
        self.link, self.received = link, []
        self.plug_in()

    def plug_in(self):
        self.far, self.near = os.openpty()
        os.set_blocking(self.far, False)
        self.link.symlink_to(os.ttyname(self.near))

    def read(self):
        try:
            while True:
                self.received += os.read(self.far, 4096)
        except BlockingIOError:
            return self.received

    def pull_out(self):
        self.read()
        os.close(self.far)
        os.close(self.near)
        self.link.unlink()


@pytest.fixture
def study(keyboard):
    configure(keyboard, procedure={"trials": 3}, observer={"late_rate": 0})
    keyboard.enroll("p1")
    return keyboard


@pytest.fixture
def box(study, tmp_path):
    box = Box(tmp_path / "port")
    configure(study, "rig.toml", markers={"kind": "serial", "port": str(box.link)})
    yield box
    box.pull_out()


def pull_out_at(box, monkeypatch, count):
    write, counter = SerialMarkers._write, itertools.count(1)  # noqa: SLF001

    def failing(self, code):
        if next(counter) == count:
            box.pull_out()
        write(self, code)

    monkeypatch.setattr(SerialMarkers, "_write", failing)


@posix
@pytest.mark.parametrize("reset", [True, False])
def test_each_scene_and_answer_is_one_byte_and_the_table_has_them(study, box, reset):
    configure(study, "rig.toml", markers={"reset": reset})
    table = study.run("p1", headless=True)
    answers = table["response"].map({"counterclockwise": 201, "clockwise": 202})
    for markers, answer in zip(table["markers"], answers, strict=True):
        codes = list(map(int, markers.split()))
        assert [code for code in codes if code < 200] == [1, 2, 3, 101, 102]
        assert [code for code in codes if code > 200] == [answer]
    assert " ".join(str(code) for code in box.read() if code) == " ".join(table["markers"])
    assert (box.received[-1] == 0) == (0 in box.received) == reset


def test_an_answer_in_a_scenes_first_frame_waits_for_the_next():
    calls = []
    lines = types.SimpleNamespace(send=lambda code, age_s: calls.append((code, age_s)), clear=lambda: calls.append(0))
    markers = TrialMarkers(lines, types.SimpleNamespace(now=lambda: 2.0), [Scene("a"), Scene("b")])
    markers.begin(Scene("b"), 2.0)
    markers.answer(1, 1.5)
    assert calls == [(2, 0)]
    markers.go_on()
    markers.go_on()
    assert calls == [(2, 0), 0, (202, 0.5), 0]


def test_a_missing_port_stops_the_session_before_it_begins(study, tmp_path):
    configure(study, "rig.toml", markers={"kind": "serial", "port": str(tmp_path / "COM9")})
    with pytest.raises(UserError, match=r"COM9.*\[markers\] in rig.toml"):
        study.run("p1", headless=True)
    assert not person(study, "p1").sessions


@posix
@pytest.mark.parametrize("count", range(25, 38))
def test_a_port_that_is_pulled_out_at_any_byte_loses_no_trial(study, box, monkeypatch, count):
    pull_out_at(box, monkeypatch, count)
    with pytest.raises(UserError, match="Every attempt is saved"):
        study.run("p1", headless=True)
    box.plug_in()
    study.run("p1", headless=True)
    table = beh(study, "p1")
    answered = table[table["outcome"] != "interrupted"]
    assert list(answered["trial"].sort_values()) == list(range(1, 18))
    assert answered["markers"].str.startswith("1 2").all()


@posix
def test_a_busy_computer_is_not_taken_for_a_lost_port(box, monkeypatch):
    markers, write = SerialMarkers(MarkerSettings(kind="serial", port=str(box.link))), os.write
    markers.open()
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda *arguments: time.sleep(0.1) or write(*arguments))
        markers.send(7, age_s=0)
    assert wait_for(box.read) == [7]
    markers.close()


@posix
def test_with_an_operator_the_session_pauses_until_the_port_is_back(study, box, monkeypatch):
    pull_out_at(box, monkeypatch, 14)
    pause, mend, pauses = Sitting._pause, Sitting._mend_markers, []  # noqa: SLF001

    def attended(self):
        with monkeypatch.context() as patch:
            patch.setitem(vars(self._booth), "attended", True)
            mend(self)

    def waiting(self, why):
        with monkeypatch.context() as patch:
            patch.setitem(vars(self._booth), "attended", False)
            pause(self, why)
        pauses.append(why)
        if len(pauses) == 2:
            box.plug_in()

    monkeypatch.setattr(Sitting, "_mend_markers", attended)
    monkeypatch.setattr(Sitting, "_pause", waiting)
    table = study.run("p1", headless=True)
    (session,) = person(study, "p1").sessions
    assert session.finished
    assert len(session.events(Paused)) == 2
    assert " ".join(str(code) for code in box.read() if code).endswith(table["markers"].iloc[-1])


def test_lsl_gets_each_code_with_the_time_of_its_flip_or_key(study, monkeypatch):
    pushed, streams = [], []

    class StreamOutlet:
        def __init__(self, info, chunk_size=0, max_buffered=360):
            streams.append(info)

        def push_sample(self, x, timestamp=0.0, pushthrough=True):
            (code,) = x
            pushed.append((code, timestamp))

    def info(name="untitled", type="", channel_count=1, nominal_srate=0.0, channel_format=1, source_id=None):
        return name, type, channel_count, nominal_srate, channel_format, source_id

    sittings, init = [], Sitting.__init__
    monkeypatch.setattr(
        Sitting, "__init__", lambda self, booth, *a, **k: (sittings.append(booth), init(self, booth, *a, **k))[1]
    )
    pylsl = types.SimpleNamespace(StreamInfo=info, StreamOutlet=StreamOutlet, IRREGULAR_RATE=0.0, cf_int32=4)
    pylsl.local_clock = lambda: 5000 + sittings[0].clock.now()
    pylsl.__spec__ = importlib.machinery.ModuleSpec("pylsl", None)
    monkeypatch.setitem(sys.modules, "pylsl", pylsl)
    design(study, **one_stage(t=scripted()), observer={"late_rate": 0})
    configure(study, "rig.toml", markers={"kind": "lsl"})
    table = study.run("p1", headless=True)
    assert streams == [("vplab-markers", "Markers", 1, 0.0, 4, "vplab-markers")]
    flash = 1 + [scene["name"] for scene in scripted()["scenes"]].index("flash")
    assert [time - 5000 for code, time in pushed if code == flash] == pytest.approx(
        list(table["flash_onset"]), abs=1e-4
    )
    answers = [(code, time - 5000) for code, time in pushed if code > 200]
    assert [code for code, _ in answers] == [201 + "DHKN".index(letter) for letter in table["response"]]
    (opened,) = (column for column in table if column.startswith(("letter", "answer")) and column.endswith("onset"))
    assert [time for _, time in answers] == pytest.approx(list(table[opened] + table["response_time"]), abs=1e-4)

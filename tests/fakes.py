"""A frame-by-frame display and a stand-in for pylink's connection. No tracker is ever contacted."""

import re
from pathlib import Path

from vplab_experiment.devices.virtual import VirtualDisplay

CENTRE_PX = (959.5, 539.5)
TARGET_PX = 509  # 12° on the default screen
SAMPLE_CODE = 200
XVFB_PX = 1280, 720


class FrameDisplay(VirtualDisplay):
    """Yields after each frame, like the real window. `press(scene)` and `drop(scene, frame)` script it."""

    paced = False
    table = "linear"

    def __init__(self, refresh_hz=120, press=lambda scene: [], drop=lambda scene, frame: 0):
        super().__init__(refresh_hz)
        self.scenes = []
        self.trial = None
        self._press = press
        self._drop = drop
        self._visible = None

    def load(self, trial):
        self.trial = trial

    def gamma_table(self):
        return self.table

    def show(self, scene, frames):
        self.scenes.append(scene)
        self._visible = scene
        try:
            for frame in range(frames):
                dropped = self._drop(scene, frame)
                self._frame += 1 + dropped
                yield self.now(), dropped
        finally:
            self._visible = None

    def keys(self):
        if (scene := self._visible) is None:
            return []
        if pressed := self._press(scene):
            return pressed
        if not scene.text:
            return []
        if asked := re.search(r"press (\w+) once", scene.text):
            return [asked[1].lower()]
        return ["p"] if scene.text.startswith("Paused") else ["space"]


class FakeEye:
    def __init__(self, position):
        self._position = position

    def getGaze(self):
        return self._position

    def getPupilSize(self):
        return 900.0


class FakeSample:
    def __init__(self, time, left, right):
        self._time = time
        self._left = left
        self._right = right

    def getTime(self):
        return self._time

    def isLeftSample(self):
        return self._left is not None

    def isRightSample(self):
        return self._right is not None

    def getLeftEye(self):
        return FakeEye(self._left)

    def getRightEye(self):
        return FakeEye(self._right)


class Host:
    """The Host PC: its files, its cable, and an eye that looks at the red target 250 ms after the go signal."""

    def __init__(self, display):
        self.display = display
        # What a test can change.
        self.plugged = True
        self.transfers = "whole"
        self.period_ms = 1
        self.tracked = ("left", "right")
        self.refuses = None
        # What has happened.
        self.files = {}
        self.calibrations = 0
        self.drift_checks = 0
        self.go_ms = None

    def time_ms(self):
        return 5_000_000 + 1000 * self.display.now()

    def eyes(self, time_ms):
        x, y = CENTRE_PX
        if self.go_ms is not None and time_ms > self.go_ms + 250:
            x += -TARGET_PX if self.display.trial.red_left else TARGET_PX
        return [(x, y) if eye in self.tracked else None for eye in ("left", "right")]

    def connect(self):
        if not self.plugged:
            raise RuntimeError("Could not connect to tracker")
        return FakeLink(self)


class FakeLink:
    """Fails an assertion on a call out of order, and raises as pylink does once the cable is pulled."""

    def __init__(self, host):
        self._host = host
        self._alive = True
        self._file = None
        self._offline = False
        self._recording = False
        self._calibrated = False
        self._commands = set()
        self._stamp = 0

    def _check_cable(self):
        if not self._host.plugged:
            self._alive = False
        if not self._alive:
            raise RuntimeError("link terminated")

    def isConnected(self):
        return int(self._alive and self._host.plugged)

    def openDataFile(self, name):
        stem = name.removesuffix(".EDF")
        self._check_cable()
        assert not self._recording
        assert len(stem) <= 8, name
        assert stem.isalnum(), name
        assert name not in self._host.files, name
        self._file = self._host.files[name] = []
        return 0

    def setOfflineMode(self):
        self._check_cable()
        assert not self._recording
        self._offline = True

    def sendCommand(self, command_text):
        self._check_cable()
        assert self._offline
        if command_text == self._host.refuses:
            raise RuntimeError("Invalid value")
        self._commands.add(command_text)

    def sendMessage(self, message_text, offset=0):
        self._check_cable()
        assert self._file is not None
        assert message_text.isascii(), message_text
        assert len(message_text) <= 120, message_text
        self._file.append(message_text)
        if message_text == "go_onset":
            self._host.go_ms = self._host.time_ms()

    def doTrackerSetup(self, width=None, height=None):
        self._check_cable()
        assert not self._recording
        assert "screen_pixel_coords = 0 0 1919 1079" in self._commands
        self._calibrated = True
        self._offline = False
        self._host.calibrations += 1

    def getCalibrationMessage(self):
        return "validation_result: 1.4 0.1 0.2"

    def doDriftCorrect(self, x, y, draw, allow_setup):
        self._check_cable()
        assert self._calibrated
        assert not self._recording
        assert isinstance(x, int)
        assert isinstance(y, int)
        self._offline = False
        self._host.drift_checks += 1
        if self._host.drift_checks == 1:  # the operator calibrates again
            raise RuntimeError("Escape key pressed")
        return 0

    def startRecording(self, file_samples, file_events, link_samples, link_events):
        self._check_cable()
        assert self._offline
        if file_samples or file_events:
            assert self._calibrated
            assert self._file[-1].startswith("TRIALID")
        self._recording = True
        self._stamp = int(self._host.time_ms())
        self._host.go_ms = None
        return 0

    def trackerTimeUsec(self):
        return 1000 * self._host.time_ms()

    def getNextData(self):
        self._check_cable()
        assert self._recording
        return SAMPLE_CODE if self._stamp + self._host.period_ms <= self._host.time_ms() else 0

    def getFloatData(self):
        self._stamp += self._host.period_ms
        return FakeSample(float(self._stamp), *self._host.eyes(self._stamp))

    def isRecording(self):
        return 0 if self._recording else -1

    def stopRecording(self):
        self._check_cable()
        assert self._recording
        self._recording = False

    def closeDataFile(self):
        self._check_cable()
        assert self._offline
        assert self._file is not None
        self._file = None

    def receiveDataFile(self, src, dest, opt=2):
        self._check_cable()
        assert self._file is not self._host.files[src]
        if not dest.isascii():  # as on Windows
            return -1
        content = "\n".join(["SR_RESEARCH_1000FILE", *self._host.files[src]]).encode()
        Path(dest).write_bytes(content if self._host.transfers == "whole" else content[:-5])
        return len(content)

    def close(self):
        self._alive = False

"""An EyeLink, through SR Research's pylink. The connection is an argument, so tests can pass a fake."""

import contextlib
import io
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vplab_core.errors import UserError, require_extra
from vplab_core.storage.files import replacing
from vplab_course.trial import Scene, Trial
from vplab_participants.columns import values_by_column
from vplab_participants.journals.entries import AttemptRow, Calibrated

from vplab_experiment.devices.booth import Clock, GazeSample, TrackerError
from vplab_experiment.devices.window import Window
from vplab_experiment.rig import RigSettings

# pylink's codes.
_SAMPLE = 200
_LOST_DATA = 0x3F
_SETUP_ENTERED = 27

_MESSAGE_CHARACTERS = 120
_MISSING = 30_000  # the link marks missing gaze with −32768, and some readers with 1e8
_STALE_S = 0.2
_SETTLE_S = 0.1
_EDF_MAGIC = b"SR_RESEARCH"
_NO_EYE = (math.nan, math.nan, math.nan)
_VARIABLES = (
    *("trial", "attempt", "kind", "block", "offset_deg", "reference_deg", "frequency_cpd", "contrast", "phase_deg"),
    *("size_deg", "eccentricity_deg", "direction_deg", "red_side", "response", "response_time", "outcome"),
    *("task", "condition", "track", "level"),
)


def connector(rig: RigSettings) -> Callable[[], Any]:
    """Return the function that connects to the tracker named in rig.toml. There is no default and no dummy mode."""
    address = rig.tracker.address
    if address is None:
        raise UserError("rig.toml has no tracker.address. Enter the Host PC's, or rehearse with --gaze mouse.")
    require_extra("eyelink")
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner
            import pylink
    except (ImportError, OSError) as error:
        raise UserError(
            f"pylink cannot load its native library ({error}). "
            "Install SR Research's Developers Kit, and on Windows the Visual C++ 2008 runtime (MSVCR90.dll)."
        ) from error
    return lambda: pylink.EyeLink(address)


def draw_in(window: Window, link: Any) -> None:
    """Have the tracker draw its camera image and its calibration targets in our window."""
    import pylink
    from EyeLinkCoreGraphicsPsychoPy.EyeLinkCoreGraphicsPsychoPy import EyeLinkCoreGraphicsPsychoPy

    graphics = EyeLinkCoreGraphicsPsychoPy(link, window.native, disableAudio=True)
    graphics.setCalibrationColors("white" if window.palette.is_dark else "black", window.native.color)
    pylink.closeGraphics()
    pylink.openGraphicsEx(graphics)


@contextlib.contextmanager
def _as_tracker_error(action: str) -> Iterator[None]:
    """Turn a failure of pylink into a `TrackerError` that names the action."""
    try:
        yield
    except RuntimeError as error:  # pylink raises no other kind
        raise TrackerError(f"{action} failed ({error})") from error


class SampleStream(NamedTuple):
    """The rate and the eyes of the samples that a tracker really sends."""

    rate_hz: float
    eyes: tuple[str, ...]


class EyeLink:
    """An EyeLink, which serves as both `Gaze` and `Tracker`.

    `open_graphics` is called once for each new connection, before its first camera set-up.
    """

    def __init__(
        self,
        connect: Callable[[], Any],
        rig: RigSettings,
        clock: Clock,
        *,
        open_graphics: Callable[[Any], None] | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._connect = connect
        self._rig = rig
        self._clock = clock
        self._open_graphics = open_graphics
        self._sleep = sleep
        self._link: Any = None
        self._graphics_open = False
        self._recording = False
        self._offset_s = 0.0  # from the tracker's clock to the display's
        self._newest_ms = 0.0  # the latest sample's time, on the tracker's clock
        self._newest_arrival_s = 0.0  # when that sample arrived, on the display's clock

    def connect(self) -> None:
        """Connect, unless the link is up."""
        with _as_tracker_error("connecting"):
            if self._link is None or self._link.isConnected() != 1:
                self.close()
                self._link = self._connect()
                self._graphics_open = False

    def close(self) -> None:
        """Close the link."""
        link, self._link = self._link, None
        self._recording = False
        if link is not None:
            with contextlib.suppress(RuntimeError):
                link.close()

    def _message(self, text: str) -> None:
        self._link.sendMessage(text.encode("ascii", "replace").decode()[:_MESSAGE_CHARACTERS])

    @property
    def _corners(self) -> str:
        return f"0 0 {self._rig.screen.width_px - 1} {self._rig.screen.height_px - 1}"

    def _configure(self) -> None:
        """Send the settings. This must come after connecting, which sets the tracker's filters to values of its own."""
        tracker = self._rig.tracker
        area = " ".join(map(str, tracker.calibration_area))
        fields = "LEFT,RIGHT,GAZE,GAZERES,AREA,STATUS"
        commands = {
            "screen_pixel_coords": self._corners,
            "sample_rate": tracker.rate_hz,
            "pupil_size_diameter": "NO",
            "calibration_type": tracker.calibration,
            "calibration_area_proportion": area,
            "validation_area_proportion": area,
            "file_event_filter": "LEFT,RIGHT,FIXATION,SACCADE,BLINK,MESSAGE,BUTTON,INPUT",
            "file_sample_data": f"{fields},HREF,RAW,INPUT",
            "link_sample_data": fields,
        }
        self._link.setOfflineMode()
        for setting, value in commands.items():
            with _as_tracker_error(f"the command '{setting} = {value}'"):
                self._link.sendCommand(f"{setting} = {value}")

    def _start_recording(self, *, to_file: bool) -> None:
        # pylink takes these by position: samples and events to the file, then samples and events over the link.
        if code := self._link.startRecording(int(to_file), int(to_file), 1, 1):
            raise RuntimeError(f"code {code}")

    def probe(self, frames: Iterable[object]) -> SampleStream:
        """Configure the tracker, and read its samples while these frames pass. Nothing is recorded to a file."""
        stamps_ms = []
        eyes = set()
        with _as_tracker_error("reading samples"):
            self._configure()
            self._start_recording(to_file=False)
            try:
                for _ in frames:
                    for data in self._drain():
                        stamps_ms.append(data.getTime())
                        if data.isLeftSample():
                            eyes.add("left")
                        if data.isRightSample():
                            eyes.add("right")
            finally:
                self._link.stopRecording()
            if len(set(stamps_ms)) < 2 or not eyes:
                raise RuntimeError("none arrive")
        return SampleStream(
            rate_hz=1000 * (len(stamps_ms) - 1) / (max(stamps_ms) - min(stamps_ms)), eyes=tuple(sorted(eyes))
        )

    def open_file(self, name: str) -> None:
        """Start a data file, and configure the tracker."""
        self.connect()
        with _as_tracker_error("opening a data file"):
            if code := self._link.openDataFile(f"{name}.EDF"):
                raise RuntimeError(f"code {code}")
            self._configure()
            self._message(f"DISPLAY_COORDS {self._corners}")
            if self._open_graphics and not self._graphics_open:
                self._open_graphics(self._link)
                self._graphics_open = True

    def calibrate(self) -> Calibrated:
        """Run the camera set-up, calibration and validation."""
        with _as_tracker_error("calibration"):
            self._link.doTrackerSetup()
            return self._validation()

    def _validation(self) -> Calibrated:
        """Read the result of the latest validation, with a warning if there is none or its error is too large."""
        message = str(self._link.getCalibrationMessage())
        limit = self._rig.tracker.max_error_deg
        found = re.match(r"validation_result:?\s+(\d+(?:\.\d+)?)", message)
        error = float(found[1]) if found else None
        warning = None
        if error is None:
            warning = f"The tracker reports no validation ('{message}'). Recalibrate, and then validate."
        elif error > limit:
            warning = f"The validation result is {error:g}°, above {limit:g}°. Recalibrate."
        return Calibrated(message=message, error_deg=error, warning=warning)

    def _drift_check_was_left(self) -> bool:
        """Run one drift check, and tell whether the operator left it for the set-up."""
        screen = self._rig.screen
        draw_target = allow_setup = 1
        try:
            code = self._link.doDriftCorrect(screen.width_px // 2, screen.height_px // 2, draw_target, allow_setup)
        except RuntimeError as error:  # pylink's docstring promises the code, but its binary raises
            if "escape key" in str(error).lower():
                return True
            raise
        return bool(code == _SETUP_ENTERED)

    def check_drift(self) -> Calibrated | None:
        """Check the gaze on the centre, again after each visit to the set-up."""
        result = None
        with _as_tracker_error("the drift check"):
            while self._drift_check_was_left():
                if self._link.isConnected() != 1:
                    raise RuntimeError("the link is down")
                result = self._validation()
        return result

    def begin(self, trial: Trial) -> None:
        """Start recording, and relate the tracker's clock to the display's."""
        with _as_tracker_error("starting to record"):
            self._link.setOfflineMode()
            self._message(f"TRIALID {trial.number}.{trial.attempt}")
            self._start_recording(to_file=True)
            self._recording = True
            self._sleep(_SETTLE_S)
            before = self._clock.now()
            tracker_s = self._link.trackerTimeUsec() / 1e6
            after = self._clock.now()
            self._offset_s = (before + after) / 2 - tracker_s
            self._newest_arrival_s = after
            self._newest_ms = -math.inf  # so that any sample counts as newer

    def mark(self, scene: Scene, onset_s: float) -> None:
        """Send a scene's onset."""
        with _as_tracker_error("sending a message"):
            self._message(f"{scene.name}_onset")

    def _eye_in_degrees(self, data: Any) -> tuple[float, float, float]:
        """Return one eye's x and y in degrees, and its pupil's size."""
        screen = self._rig.screen
        x, y = data.getGaze()
        if not (abs(x) < _MISSING and abs(y) < _MISSING):
            return _NO_EYE
        # The tracker counts from the top left pixel.
        return *screen.to_deg((x - (screen.width_px - 1) / 2, (screen.height_px - 1) / 2 - y)), data.getPupilSize()

    def _sample(self, data: Any, stamp_ms: float) -> GazeSample:
        left_x, left_y, left_pupil = self._eye_in_degrees(data.getLeftEye()) if data.isLeftSample() else _NO_EYE
        right_x, right_y, right_pupil = self._eye_in_degrees(data.getRightEye()) if data.isRightSample() else _NO_EYE
        return stamp_ms / 1000 + self._offset_s, left_x, left_y, right_x, right_y, left_pupil, right_pupil, stamp_ms

    def _drain(self) -> Iterator[Any]:
        """Yield the samples that wait on the link. Asking only for the newest would skip seven in eight."""
        while kind := self._link.getNextData():
            if kind == _LOST_DATA:
                raise RuntimeError("the link lost samples")
            if kind == _SAMPLE:
                yield self._link.getFloatData()

    def read(self) -> list[GazeSample]:
        """Return every sample since the last call."""
        samples = []
        with _as_tracker_error("reading gaze"):
            for data in self._drain():
                stamp_ms = data.getTime()
                if stamp_ms > self._newest_ms:
                    self._newest_ms = stamp_ms
                    self._newest_arrival_s = self._clock.now()
                if stamp_ms == self._newest_ms:  # at 2000 Hz, two samples may share a stamp
                    samples.append(self._sample(data, stamp_ms))
            if self._link.isRecording() != 0:
                raise RuntimeError("the tracker has stopped recording")
            if self._clock.now() - self._newest_arrival_s > _STALE_S:
                raise RuntimeError("no new samples arrive")
        return samples

    def end(self, row: AttemptRow) -> None:
        """Stop recording, and send the trial's variables for Data Viewer."""
        with _as_tracker_error("ending a recording"):
            self._link.stopRecording()
            self._recording = False
            values = values_by_column(row)
            for name in _VARIABLES:
                value = "." if values.get(name) in (None, "") else values[name]
                self._message(f"!V TRIAL_VAR {name} {value}")
                self._sleep(0.001)  # the tracker drops messages that come in a burst
            self._message("TRIAL_RESULT 0")

    def close_file(self) -> None:
        """Close the data file."""
        with _as_tracker_error("closing the data file"):
            if self._recording:
                self._recording = False
                self._link.stopRecording()
            self._link.setOfflineMode()
            self._sleep(0.5)
            self._link.closeDataFile()

    def fetch(self, name: str, path: Path) -> None:
        """Copy a data file from the tracker. It appears at `path` only if its size and its header are right."""
        self.connect()
        with _as_tracker_error("the transfer"), replacing(path) as scratch:
            with contextlib.chdir(scratch.parent):  # on Windows, pylink takes only a path that is all ASCII
                size = self._link.receiveDataFile(f"{name}.EDF", scratch.name)
            if size <= 0:
                raise RuntimeError("it was cancelled" if size == 0 else f"code {size}")
            data = scratch.read_bytes() if scratch.exists() else b""
            if len(data) != size or not data.startswith(_EDF_MAGIC):
                raise RuntimeError(f"{len(data)} of {size} bytes arrived, or they are no EDF")

"""The checks that a rig must pass before a real person is run on it."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from vplab_core.checks import CheckResult
from vplab_core.storage.files import cause_of, patiently
from vplab_course.trial import Scene, to_frames
from vplab_stimuli.geometry import Screen

from vplab_experiment.devices.booth import ENDLESS_FRAMES, Display, TrackerError
from vplab_experiment.devices.eyelink import EyeLink
from vplab_experiment.devices.window import Window
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.layout import layout_faults
from vplab_experiment.screen.luminance import Palette, save_gamma_table
from vplab_experiment.screen.scenery import BLACK, WHITE

_FREE_BYTES = 1_000_000_000
_RATE_TOLERANCE = 0.01
_DROPPED_SHARE = 0.005
_MEASURE_S = 3
_FEWEST_FLIPS = 30
_SETTLING_FLIPS = 10
_SAMPLE_S = 0.5
_SAMPLE_RATE_TOLERANCE = 0.1  # the rates on offer are a factor of two apart
_PROBE_PX = 100


def _result(check: str, faults: Sequence[str], otherwise: str) -> CheckResult:
    """Return a check's result, which fails if there are faults. `otherwise` is what it says if there are none."""
    return CheckResult(check, ok=not faults, detail=" ".join(faults) or otherwise)


def _disk_faults(folder: Path) -> list[str]:
    probe = folder / f".check-{uuid.uuid4().hex[:8]}"  # on Windows, tempfile retries a denied write for hours
    try:
        probe.touch()
        patiently(probe.unlink)
        free = shutil.disk_usage(folder).free
    except OSError as error:
        return [f"{folder} cannot be written to ({error.strerror}). Create or connect it."]
    return [f"{folder} has {free / 1e6:.0f} MB free. Make room for 1 GB."] if free < _FREE_BYTES else []


def _check_luminance(rig: RigSettings, needs: Needs) -> CheckResult:
    settings = rig.luminance
    faults = Palette(settings).faults(needs)
    if all(getattr(settings, channel) for channel in needs.channels):
        return _result("luminance", faults, f"Calibrated {settings.measured or 'by hand'}.")
    if needs.photometer:
        faults.insert(0, "Not calibrated. Run `vplab calibrate`.")
    return _result("luminance", faults, "Not calibrated, which this design allows. Contrasts are nominal.")


def check_settings(rig: RigSettings, needs: Needs, study: Path) -> list[CheckResult]:
    """Check what needs no device: geometry, luminance and disks."""
    findings = [
        _result("geometry", layout_faults(needs.tasks, rig.screen), "Every stimulus fits."),
        _check_luminance(rig, needs),
        _result("disk", _disk_faults(study), "There is room."),
    ]
    if backup := rig.backup_path(study):
        findings.append(_result("backup", _disk_faults(backup), "There is room."))
    return findings


def check_gamma_table(table: str | None, rig: RigSettings, study: Path) -> CheckResult:
    """Compare the system's gamma table with that of the calibration. If rig.toml records none, record this one."""
    name = "gamma table"
    recorded = rig.luminance.gamma_table
    if recorded is None and table is None:
        return CheckResult(name, ok=True, detail="This system shows none.")
    if table == recorded:
        return CheckResult(name, ok=True, detail=f"As at the calibration ({table}).")
    if recorded is None and table:
        path = study / "rig.toml"
        try:
            save_gamma_table(path, table)
        except OSError as error:
            return CheckResult(name, ok=False, detail=f"It cannot be recorded in {path}. {cause_of(error)}")
        return CheckResult(name, ok=True, detail=f"Recorded with the calibration ({table}).")
    detail = (
        f"It is {table or 'unreadable'}, and luminance.gamma_table in rig.toml is {recorded}, so the calibration does "
        "not hold. Turn off any night light and undo any change of colour profile, or run `vplab calibrate` again."
    )
    return CheckResult(name, ok=False, detail=detail)


class Timing(NamedTuple):
    """The refresh rate that was measured, and the checks of that rate and of dropped frames."""

    measured_hz: float
    rate: CheckResult
    steadiness: CheckResult


def check_timing(flips_s: Sequence[float], wanted_hz: float) -> Timing:
    """Check the refresh rate and the number of dropped frames, from the times at which frames appeared."""
    intervals = np.diff(flips_s)
    late = intervals > 1.5 * float(np.median(intervals))
    measured_hz = 1 / float(intervals[~late].mean())
    return Timing(
        measured_hz=measured_hz,
        rate=_check_rate(measured_hz, wanted_hz),
        steadiness=_check_drops(int(late.sum()), frames=len(intervals)),
    )


def _check_rate(measured_hz: float, wanted_hz: float) -> CheckResult:
    ok = abs(measured_hz / wanted_hz - 1) <= _RATE_TOLERANCE
    detail = f"Measured {measured_hz:.1f} Hz."
    if not ok:
        detail += f" rig.toml says {wanted_hz:g}."
        detail += " Set screen.refresh_hz or the monitor's rate, and turn on vsync in the graphics driver."
    return CheckResult("refresh rate", ok, detail)


def _check_drops(dropped: int, *, frames: int) -> CheckResult:
    ok = dropped <= _DROPPED_SHARE * frames
    detail = f"{dropped} of {frames}."
    if not ok:
        detail += " Close other programs, and turn off screen mirroring and power saving."
    return CheckResult("dropped frames", ok, detail)


def measure_flips(window: Window) -> list[float]:
    """Let the window flip for a few seconds, and return the times at which its frames appeared."""
    flips: list[float] = []
    for time, _ in window.show(Scene(fixation="dark"), ENDLESS_FRAMES):
        flips.append(time)
        if len(flips) > _FEWEST_FLIPS and time - flips[0] > _MEASURE_S:
            break
    return flips[_SETTLING_FLIPS:]


def _drawn_size(window: Window, side_px: int) -> tuple[int, int]:
    """Draw a square in the back buffer, and count the columns and rows of pixels that it covers."""
    window.pen.patch((2 * window.size_px[0], 2 * window.size_px[1]), centre_px=(0, 0), colour=BLACK).draw()
    window.pen.patch((side_px, side_px), centre_px=(0, 0), colour=WHITE).draw()
    window.native.getMovieFrame(buffer="back")
    covered = np.asarray(window.native.movieFrames.pop().convert("L")) > 127
    window.native.clearBuffer()
    return int(covered.any(axis=0).sum()), int(covered.any(axis=1).sum())


def check_size(window: Window, screen: Screen) -> CheckResult:
    """Check that the window has the size in rig.toml, and that the system does not scale what is drawn in it."""
    width, height = window.size_px
    faults = []
    if (width, height) != (screen.width_px, screen.height_px):
        faults.append(f"The window has {width} × {height} px and rig.toml says {screen.width_px} × {screen.height_px}.")
    columns, rows = _drawn_size(window, _PROBE_PX)
    if max(abs(columns - _PROBE_PX), abs(rows - _PROBE_PX)) > 2:
        faults.append(f"A square of {_PROBE_PX} px is drawn as {columns} × {rows} px.")
    if faults:
        faults.append("Set the native resolution and 100% scaling, and check [screen].")
    return _result("display scaling", faults, f"{width} × {height} px.")


def check_gaze(tracker: EyeLink, display: Display, *, rate_hz: int, eye: str) -> CheckResult:
    """Configure the tracker, read samples, and compare their rate and their eyes with those asked for."""
    try:
        stream = tracker.probe(display.show(Scene(fixation="dark"), to_frames(_SAMPLE_S, display.refresh_hz)))
    except TrackerError as error:
        detail = f"The tracker: {error}. Check the Host PC, and [tracker] in rig.toml."
        return CheckResult("gaze samples", ok=False, detail=detail)
    faults = []
    tracked = " and the ".join(stream.eyes)
    if abs(stream.rate_hz / rate_hz - 1) > _SAMPLE_RATE_TOLERANCE:
        faults.append(
            f"Samples come at {stream.rate_hz:.0f} Hz and rig.toml says {rate_hz}. "
            "Set tracker.rate_hz to a rate that this mount can give."
        )
    if eye != "both" and eye not in stream.eyes:  # with "both", either eye alone will do
        faults.append(
            f"This person's {eye} eye is judged, but the {tracked} is tracked. "
            "Choose the eye on the Host PC, or use `vplab amend --eye`."
        )
    return _result("gaze samples", faults, f"{stream.rate_hz:.0f} Hz, from the {tracked} eye.")

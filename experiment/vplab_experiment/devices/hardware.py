"""Opening the real booth's devices, and checking each on the way."""

import functools
from contextlib import ExitStack
from dataclasses import dataclass, field

from vplab_core.checks import CheckResult
from vplab_core.errors import UserError, require_extra

from vplab_experiment.booth.check import check_gaze, check_size, check_timing, measure_flips
from vplab_experiment.booth.trial_markers import code_table
from vplab_experiment.devices import eyelink
from vplab_experiment.devices.booth import Buttons, MarkerError, Markers, Speaker, TrackerError
from vplab_experiment.devices.keyboard import KeyQueue
from vplab_experiment.devices.markers import markers_of
from vplab_experiment.devices.sound import Loudspeaker
from vplab_experiment.devices.virtual import Silence
from vplab_experiment.devices.window import Window
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings


@dataclass
class Hardware:
    """Opens the real devices, and collects the results of their checks in `findings`. `stack` closes them."""

    rig: RigSettings
    needs: Needs
    stack: ExitStack
    findings: list[CheckResult] = field(default_factory=list)

    @property
    def failures(self) -> list[CheckResult]:
        """The checks that have failed so far."""
        return [finding for finding in self.findings if not finding.ok]

    def speaker(self) -> Speaker:
        """Open the sound device, if the design has tones. If it fails, note that and return a silent speaker."""
        if self.needs.tone_s is None:
            return Silence()
        require_extra("booth")
        try:
            speaker = Loudspeaker(self.rig.sound, self.needs.tone_s)
        except UserError as error:
            self.findings.append(CheckResult("sound", ok=False, detail=str(error)))
            return Silence()
        self.stack.callback(speaker.close)
        self.findings.append(CheckResult("sound", ok=True, detail="The device is open."))
        return speaker

    def markers(self) -> Markers | None:
        """Open the port or the stream, if the rig has one. A failure raises, for EEG without markers is useless."""
        if self.rig.markers.kind == "off":
            return None
        markers = markers_of(self.rig.markers)
        self.stack.callback(markers.close)
        try:
            markers.open()
        except MarkerError as error:
            raise UserError(
                f'No markers can be sent, on {error}. Check the cable and [markers] in rig.toml, or set kind = "off".'
            ) from error
        self.findings.append(CheckResult("markers", ok=True, detail=code_table(self.needs.tasks)))
        return markers

    def window(self, *, measure: bool) -> Window:
        """Open the window.

        With `measure`, its timing and size are checked, and scenes are timed by counting frames at the rate that it
        really has. Without, they are timed by the clock.
        """
        require_extra("booth")
        window = Window(self.rig, self.needs.tasks[0].trial, paced=not measure)
        self.stack.callback(window.close)
        window.window_keys.in_use = {key for task in self.needs.tasks for key in (*task.keys, task.trial.continue_key)}
        if measure:
            timing = check_timing(measure_flips(window), self.rig.screen.refresh_hz)
            self.findings += [timing.rate, timing.steadiness, check_size(window, self.rig.screen)]
            if not timing.rate.ok and timing.steadiness.ok:
                window.set_refresh_hz(timing.measured_hz)
            elif not timing.rate.ok:  # there is no vsync, so frames can time nothing
                window.paced = True
        return window

    def keyboard(self, window: Window) -> Buttons:
        """Start the system's queue of key events, where there is one."""
        queue = window.keyboard.queue = KeyQueue(window)
        self.stack.callback(queue.close)
        detail = "Presses are timed by the system's key queue."
        if not queue.available:
            detail = "Presses are timed to the frame, for Psychtoolbox's key queue is not available."
        self.findings.append(CheckResult("keys", ok=True, detail=detail))
        return window.keyboard

    def tracker(self, window: Window, *, eye: str) -> eyelink.EyeLink:
        """Connect to the tracker, and try its samples. `eye` is the one that will be judged."""
        graphics = functools.partial(eyelink.draw_in, window)
        tracker = eyelink.EyeLink(eyelink.connector(self.rig), self.rig, clock=window, open_graphics=graphics)
        self.stack.callback(tracker.close)
        try:
            tracker.connect()
        except TrackerError as error:
            raise UserError(
                f"The tracker: {error}. Check the cable, the Host PC and tracker.address in rig.toml."
            ) from error
        self.findings.append(CheckResult("tracker", ok=True, detail=f"Connected to {self.rig.tracker.address}."))
        self.findings.append(check_gaze(tracker, window, rate_hz=self.rig.tracker.rate_hz, eye=eye))
        return tracker

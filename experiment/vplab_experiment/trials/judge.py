"""Judges one attempt from time-stamped gaze. It works a sample at a time, so chunking cannot change a verdict.

The eyelid drags the measured gaze far from the fixation point just before and after it hides the pupil. So gaze
outside the window is only a suspicion at first: it is part of a blink if gaze is lost within `blink_edge_s`,
and a fixation break otherwise.
"""

import math
from collections.abc import Iterable
from typing import Final, Literal, NamedTuple

from vplab_course.trial import Outcome, Phase, Side, TrialSettings

from vplab_experiment.devices.booth import GazeSample

HELD: Final = "held"
"""The verdict where the answer is by key, and fixation was kept until the go signal."""
_SACCADE_DEG_PER_S = 30
_SPEED_SPAN_S = 0.004  # over a single millisecond, noise alone can look this fast
_Point = tuple[float, float, float]


class GazeSummary(NamedTuple):
    """An attempt's times and measures of gaze, named as in its row."""

    response_time: float | None
    arrival_time: float | None
    gaze_missing: float | None
    gaze_x_deg: float | None
    gaze_y_deg: float | None
    gaze_max_deg: float | None
    blinks: int


class Judge:
    """Reaches a `verdict`: the side that was chosen, that fixation was held, or the reason to abort."""

    def __init__(self, settings: TrialSettings, eye: str) -> None:
        self._settings, self._eye = settings, eye
        self.verdict: Side | Literal["held"] | Outcome | None = None
        self._start = self._fixation_due = self._stimulus = self._stimulus_end = self._go = math.inf
        self._acquired = False
        self._inside_since = self._strayed_at = self._arrived_at = self._lost_since = math.inf
        self._lost_at = -math.inf
        self._side: Side | None = None
        self._enforced = self._missing = self._blinks = 0
        self._during_stimulus: list[_Point] = []
        self._before_saccade: list[_Point] = []

    def mark(self, phase: Phase, onset_s: float) -> None:
        """Take note that a phase has begun. With two intervals, the stimulus is all from the first to the last."""
        if phase is Phase.FIXATION:
            self._start = onset_s
        elif phase is not Phase.REFERENCE:
            self._fixation_due = min(self._fixation_due, onset_s)
        if phase is Phase.STIMULUS:
            self._stimulus = onset_s
        if phase in (Phase.DELAY, Phase.GO):
            self._stimulus_end = min(self._stimulus_end, onset_s)
        if phase is Phase.GO:
            self._go = onset_s

    def feed(self, samples: Iterable[GazeSample]) -> None:
        """Take the next samples. Those after the verdict are ignored."""
        start, stimulus, go = self._start, self._stimulus, self._go
        radius, eye = self._settings.fixation_window_deg / 2, self._eye
        for time, x, y, right_x, right_y, _, _, _ in samples:
            if self.verdict:
                return
            if time < start:
                continue
            apart = (x - right_x, y - right_y)
            if eye == "right" or (eye == "both" and x != x):  # NaN is unequal to itself
                x, y = right_x, right_y
            elif eye == "both" and right_x == right_x:
                x, y = (x + right_x) / 2, (y + right_y) / 2
            inside = x * x + y * y <= radius * radius
            if not self._acquired:
                self._acquire(time, inside)
            elif time >= go:
                # One eye far astray and the other on the fixation point would average to a target.
                split = eye == "both" and math.hypot(*apart) > 2 * self._settings.target_radius_deg
                self._respond(time, x, y, inside, split)
            else:
                self._enforced += 1
                if stimulus <= time < self._stimulus_end and x == x:
                    self._during_stimulus.append((time, x, y))
                if not inside or self._strayed_at < time:
                    self._fixate(time, x != x, inside)

    def _acquire(self, time: float, inside: bool) -> None:
        self._inside_since = min(self._inside_since, time) if inside else math.inf
        overdue = time >= self._fixation_due
        self._acquired = inside and (overdue or time - self._inside_since >= self._settings.acquire_s)
        if overdue and not inside:
            self.verdict = Outcome.NO_FIXATION

    def _lost_too_long(self, time: float) -> bool:
        """Note a sample with no gaze, and tell whether this blink has outlasted what is allowed."""
        if time - self._lost_at > self._settings.blink_edge_s:
            self._lost_since = time
        self._lost_at = time
        return time - self._lost_since > self._settings.blink_s

    def _fixate(self, time: float, lost: bool, inside: bool) -> None:
        settings = self._settings
        in_blink = time - self._lost_at <= settings.blink_edge_s
        if time - self._strayed_at > settings.blink_edge_s:
            self.verdict = Outcome.FIXATION_BREAK
        elif lost or (in_blink and not inside):
            began, self._strayed_at = min(self._strayed_at, time), math.inf
            self._blinks += lost and not in_blink
            self._missing += lost
            touches = time >= self._stimulus and began < self._stimulus_end
            if (lost and self._lost_too_long(time)) or touches:
                self.verdict = Outcome.BLINK
        elif not inside:
            self._strayed_at = min(self._strayed_at, time)

    def _respond(self, time: float, x: float, y: float, inside: bool, split: bool) -> None:
        settings, lost = self._settings, x != x
        if self._strayed_at < time:  # gaze strayed just before the go signal, and that is settled first
            self._fixate(time, lost, inside)
            if inside:
                self._before_saccade.append((time, x, y))
            return
        if settings.answer == "keys":
            self.verdict = HELD
            return
        if lost and self._lost_too_long(time):
            self.verdict = Outcome.BLINK
            return
        if inside:
            self._before_saccade.append((time, x, y))
        on_target = math.hypot(abs(x) - settings.target_eccentricity_deg, y) <= settings.target_radius_deg
        side: Side | None = None
        if on_target and not split and time - self._lost_at > settings.blink_edge_s:
            side = "left" if x < 0 else "right"
        if side != self._side:
            self._side, self._arrived_at = side, time if side else math.inf
        if min(time, self._arrived_at) > self._go + settings.response_s:
            self.verdict = Outcome.LATE
        elif time - self._arrived_at >= settings.dwell_s - 1e-9:
            self.verdict = side if self._before_saccade else Outcome.FIXATION_BREAK

    def _saccade_onset(self) -> float:
        """Walk back from where gaze last left the fixation window, for as long as it was moving fast."""
        points = self._before_saccade
        index = earlier = len(points) - 1
        while index > 0:
            while earlier > 0 and points[index][0] - points[earlier][0] < _SPEED_SPAN_S - 1e-9:
                earlier -= 1
            (t0, x0, y0), (t1, x1, y1) = points[earlier], points[index]
            if math.hypot(x1 - x0, y1 - y0) <= _SACCADE_DEG_PER_S * (t1 - t0):
                break
            index -= 1
        return points[index][0]

    def summary(self) -> GazeSummary:
        """Return the attempt's times and its measures of gaze."""
        answered, go, seen = self.verdict in ("left", "right"), self._go, self._during_stimulus
        return GazeSummary(
            response_time=round(self._saccade_onset() - go, 5) if answered else None,
            arrival_time=round(self._arrived_at - go, 5) if answered else None,
            gaze_missing=round(self._missing / self._enforced, 4) if self._enforced else None,
            gaze_x_deg=round(sum(x for _, x, _ in seen) / len(seen), 3) if seen else None,
            gaze_y_deg=round(sum(y for _, _, y in seen) / len(seen), 3) if seen else None,
            gaze_max_deg=round(max(math.hypot(x, y) for _, x, y in seen), 3) if seen else None,
            blinks=self._blinks,
        )

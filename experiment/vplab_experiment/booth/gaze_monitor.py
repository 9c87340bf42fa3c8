"""Following the gaze through one attempt: was fixation held, and which target was chosen?

Samples are taken one at a time, so the verdict does not depend on how many arrive with each frame. The states are:

    ACQUIRING → HOLDING → ANSWERING
                  ↓ ↑
                STRAYED

The eyelid drags the measured gaze far from the fixation point just before and after it hides the pupil. So gaze
outside the window is only a suspicion at first: it is part of a blink if gaze is lost within `blink_edge_s`,
and a fixation break otherwise.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import hypot, isnan
from typing import Final, Literal, NamedTuple

from vplab_course.trial import Outcome, Scene, Side
from vplab_course.trial_settings import TrialSettings

from vplab_experiment.devices.booth import GazeSample

HELD: Final = "held"
"""The verdict where the answer is by hand, and fixation was kept until the go signal."""
_SACCADE_DEG_PER_S = 30
_SPEED_SPAN_S = 0.004  # over a single millisecond, noise alone can look this fast
_ROUNDING_S = 1e-9
_Point = tuple[float, float, float]
"""A time in seconds, and x and y in degrees."""


class _State(Enum):
    ACQUIRING = auto()
    """Gaze has yet to rest on the fixation point."""
    HOLDING = auto()
    """Gaze must stay in the fixation window, except during a blink."""
    STRAYED = auto()
    """Gaze has left the window. Even after the go signal, nothing goes on until that proves a blink or a break."""
    ANSWERING = auto()
    """The go signal is given, and gaze is free to move to a target."""


# Python 3.11 is slow to look up an enum's member, and these two are needed on every sample.
_ACQUIRING = _State.ACQUIRING
_STRAYED = _State.STRAYED


class Landmarks(NamedTuple):
    """The names of the scenes at whose onsets the rules for gaze change.

    Everything from the first stimulus to the last counts as the stimulus, with any gaps between them.
    """

    fixation: str
    after_fixation: str
    stimulus: str
    after_stimulus: str
    go: str
    """Gaze is free from here on."""

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> "Landmarks":
        """Find the landmarks among a trial's scenes."""
        fixating = [index for index, scene in enumerate(scenes) if scene.fixate]
        go = fixating[-1] + 1
        stimuli = [index for index in fixating[1:] if scenes[index].exact or scenes[index].elements] or [go]
        indices = fixating[0], fixating[0] + 1, stimuli[0], min(stimuli[-1] + 1, go), go
        return cls(*(scenes[index].name for index in indices))


@dataclass
class _Onsets:
    """The time at which each landmark began, or None if it is still to come."""

    fixation: float | None = None
    after_fixation: float | None = None
    stimulus: float | None = None
    after_stimulus: float | None = None
    go: float | None = None

    def overlaps_stimulus(self, first: float, last: float) -> bool:
        """Tell whether any of a span of time falls within the stimulus."""
        if self.stimulus is None or last < self.stimulus:
            return False
        return self.after_stimulus is None or first < self.after_stimulus


class _GazeLoss(NamedTuple):
    """The times of the first and the latest sample without gaze, in one blink."""

    first: float
    latest: float


class _Arrival(NamedTuple):
    """The target that gaze is on, and since when."""

    side: Side
    time: float


class GazeSummary(NamedTuple):
    """An attempt's measures of gaze, named like the columns of its row."""

    response_time: float | None
    arrival_time: float | None
    gaze_missing: float | None
    gaze_x_deg: float | None
    gaze_y_deg: float | None
    gaze_max_deg: float | None
    blinks: int


def _saccade_onset(points: Sequence[_Point]) -> float:
    """Find when a saccade began: walk back from where it left the fixation window, while gaze was moving fast.

    Parameters
    ----------
    points
        The samples inside the fixation window since the go signal, in order: time in s, then x and y in degrees.

    Returns
    -------
    float
        The time, in s, of the last sample that was reached at no more than 30°/s, measured over 4 ms.
    """
    index = earlier = len(points) - 1
    while index > 0:
        time, x, y = points[index]
        while earlier > 0 and time - points[earlier][0] < _SPEED_SPAN_S - _ROUNDING_S:
            earlier -= 1
        earlier_time, earlier_x, earlier_y = points[earlier]
        if hypot(x - earlier_x, y - earlier_y) <= _SACCADE_DEG_PER_S * (time - earlier_time):
            break
        index -= 1
    return points[index][0]


class GazeMonitor:
    """Follows gaze until it has a `verdict`: the side that was chosen, that fixation was held, or a reason to abort.

    Parameters
    ----------
    settings
        The windows, in degrees, and the limits on time, in seconds.
    eye
        "left", "right", or "both" for the mean of the eyes that are seen.
    landmarks
        The scenes at whose onsets the rules change.
    """

    def __init__(self, settings: TrialSettings, eye: str, landmarks: Landmarks) -> None:
        self._landmarks: dict[str, list[str]] = {}
        for landmark, scene in zip(Landmarks._fields, landmarks, strict=True):
            self._landmarks.setdefault(scene, []).append(landmark)
        self._settings = settings
        self._eye = eye
        self.verdict: Side | Literal["held"] | Outcome | None = None
        self._state = _State.ACQUIRING
        self._onsets = _Onsets()
        self._inside_since: float | None = None  # while ACQUIRING
        self._strayed_at = 0.0  # while STRAYED
        self._arrival: _Arrival | None = None  # while ANSWERING
        self._last_loss: _GazeLoss | None = None
        self._fixation_samples = 0
        self._missing_samples = 0
        self._blinks = 0
        self._during_stimulus: list[_Point] = []
        self._before_saccade: list[_Point] = []

    def mark(self, scene: str, onset_s: float) -> None:
        """Take note that a scene has begun."""
        for landmark in self._landmarks.get(scene, ()):
            setattr(self._onsets, landmark, onset_s)

    def feed(self, samples: Iterable[GazeSample]) -> None:
        """Take the next samples, in order. Those before the scene of fixation or after the verdict are ignored."""
        # All of these are looked up once, for the loop runs on every sample.
        start = self._onsets.fixation
        stimulus = self._onsets.stimulus
        after_stimulus = self._onsets.after_stimulus
        go = self._onsets.go
        eye = self._eye
        radius = self._settings.fixation_window_deg / 2
        for time, left_x, left_y, right_x, right_y, _, _, _ in samples:
            if self.verdict:
                return
            if start is None or time < start:
                continue
            if eye == "both" and not isnan(left_x + right_x):
                x, y = (left_x + right_x) / 2, (left_y + right_y) / 2
            elif eye == "right" or (eye == "both" and isnan(left_x)):
                x, y = right_x, right_y
            else:
                x, y = left_x, left_y
            inside = x * x + y * y <= radius * radius
            if self._state is _ACQUIRING:
                self._acquire(time, inside=inside)
            elif go is None or time < go:
                self._fixation_samples += 1
                stimulus_began = stimulus is not None and time >= stimulus
                if stimulus_began and (after_stimulus is None or time < after_stimulus) and not isnan(x):
                    self._during_stimulus.append((time, x, y))
                if self._state is _STRAYED:
                    self._settle_stray(time, lost=isnan(x))
                elif not inside:
                    self._leave_window(time, lost=isnan(x))
            else:
                disparity_deg = hypot(left_x - right_x, left_y - right_y) if eye == "both" else 0
                self._after_go((time, x, y), go=go, inside=inside, disparity_deg=disparity_deg)

    def _acquire(self, time: float, *, inside: bool) -> None:
        """Wait for gaze to rest in the window. Once the scene of fixation is over, it must be there at once."""
        due = self._onsets.after_fixation
        overdue = due is not None and time >= due
        if not inside:
            self._inside_since = None
            if overdue:
                self.verdict = Outcome.NO_FIXATION
            return
        if self._inside_since is None:
            self._inside_since = time
        if overdue or time - self._inside_since >= self._settings.acquire_s:
            self._state = _State.HOLDING

    def _leave_window(self, time: float, *, lost: bool) -> None:
        """Take a sample that is outside the window or has no gaze, as part of a blink or as the start of a stray."""
        if lost or self._in_blink(time):
            self._blink(time, began=time, lost=lost)
        else:
            self._state = _State.STRAYED
            self._strayed_at = time

    def _settle_stray(self, time: float, *, lost: bool) -> None:
        """Call a stray a blink if gaze is lost within `blink_edge_s` of its start, and a fixation break otherwise."""
        if time - self._strayed_at > self._settings.blink_edge_s:
            self.verdict = Outcome.FIXATION_BREAK
        elif lost:
            self._state = _State.HOLDING
            self._blink(time, began=self._strayed_at, lost=True)

    def _in_blink(self, time: float) -> bool:
        """Tell whether gaze was lost so lately that the eyelid may still be moving."""
        return self._last_loss is not None and time - self._last_loss.latest <= self._settings.blink_edge_s

    def _blink(self, time: float, *, began: float, lost: bool) -> None:
        """Take a sample of a blink during fixation: one with no gaze, or one that the eyelid has dragged away."""
        if lost:
            self._missing_samples += 1
            if not self._in_blink(time):
                self._blinks += 1
            self._lose_gaze(time)
        if self._onsets.overlaps_stimulus(began, time):
            self.verdict = Outcome.BLINK

    def _lose_gaze(self, time: float) -> None:
        """Take a sample with no gaze, and abort if its blink has outlasted what is allowed."""
        first = self._last_loss.first if self._last_loss and self._in_blink(time) else time
        self._last_loss = _GazeLoss(first, time)
        if time - first > self._settings.blink_s:
            self.verdict = Outcome.BLINK

    def _after_go(self, point: _Point, *, go: float, inside: bool, disparity_deg: float) -> None:
        """Take a sample after the go signal. `disparity_deg` is the distance between the two eyes' gaze."""
        time, x, _ = point
        if inside:
            self._before_saccade.append(point)
        if self._state is _State.STRAYED:
            self._settle_stray(time, lost=isnan(x))
            return
        if self._settings.answer != "gaze":
            self.verdict = HELD
            return
        self._state = _State.ANSWERING
        if isnan(x):
            self._lose_gaze(time)
        if not self.verdict:
            self._answer(time, self._target_at(point, disparity_deg), deadline=go + self._settings.response_s)

    def _target_at(self, point: _Point, disparity_deg: float) -> Side | None:
        """Return the target that gaze is on, if it is on one and can be trusted."""
        time, x, y = point
        radius = self._settings.target_radius_deg
        on_target = hypot(abs(x) - self._settings.target_eccentricity_deg, y) <= radius
        # One eye far astray and the other on the fixation point would average to a target.
        if not on_target or disparity_deg > 2 * radius or self._in_blink(time):
            return None
        return "left" if x < 0 else "right"

    def _answer(self, time: float, side: Side | None, *, deadline: float) -> None:
        """Wait for gaze to reach a target by the deadline, and to dwell there."""
        if side is None:
            self._arrival = None
            if time > deadline:
                self.verdict = Outcome.LATE
            return
        if self._arrival is None or self._arrival.side != side:
            self._arrival = _Arrival(side, time)
        if self._arrival.time > deadline:
            self.verdict = Outcome.LATE
        elif time - self._arrival.time >= self._settings.dwell_s - _ROUNDING_S:
            # Gaze that was never on the fixation point after the go signal had left early, behind a blink.
            self.verdict = side if self._before_saccade else Outcome.FIXATION_BREAK

    def summary(self) -> GazeSummary:
        """Measure the attempt's gaze.

        Returns
        -------
        GazeSummary
            The saccade's onset and arrival, in s from the go signal; the share of samples lost during fixation; the
            mean position and the largest distance from the fixation point during the stimulus, in degrees; and the
            number of blinks. A measure is None if the attempt ended too early for it.
        """
        response_time = arrival_time = missing = mean_x = mean_y = furthest = None
        go = self._onsets.go
        if self.verdict in ("left", "right") and self._arrival and go is not None:
            response_time = round(_saccade_onset(self._before_saccade) - go, 5)
            arrival_time = round(self._arrival.time - go, 5)
        if self._fixation_samples:
            missing = round(self._missing_samples / self._fixation_samples, 4)
        if seen := self._during_stimulus:
            _, xs, ys = zip(*seen, strict=True)
            mean_x = round(sum(xs) / len(seen), 3)
            mean_y = round(sum(ys) / len(seen), 3)
            furthest = round(max(map(hypot, xs, ys)), 3)
        return GazeSummary(
            response_time=response_time,
            arrival_time=arrival_time,
            gaze_missing=missing,
            gaze_x_deg=mean_x,
            gaze_y_deg=mean_y,
            gaze_max_deg=furthest,
            blinks=self._blinks,
        )

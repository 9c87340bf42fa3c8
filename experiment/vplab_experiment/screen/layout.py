"""Where things lie on a screen, and whether it can show a design's stimuli."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_course.task import Task
from vplab_course.trial import Place, TrialSettings, to_frames
from vplab_stimuli.geometry import Point, Screen
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Grid, Stimulus

_CIRCLE_MARGIN_DEG = 0.25
_TEXT_HEIGHTS = (0.2, -0.2, 0.3, -0.3, 0.4, -0.4)
_TEXT_REACH_DEG = 2.5


def circle_px(place: Place, screen: Screen) -> tuple[Point, float]:
    """Return the centre and the radius of the circle that marks a place."""
    scale = screen.pixels_per_degree(math.hypot(*place.centre_deg))
    return screen.to_px(place.centre_deg), (place.size_deg / 2 + _CIRCLE_MARGIN_DEG) * scale


def clear_height_px(places: Iterable[Place], screen: Screen, height_px: int) -> float:
    """Return the height nearest to the centre at which a few lines of text cross no circle, or else the clearest."""
    circles = [circle_px(place, screen) for place in places]
    enough = _TEXT_REACH_DEG * screen.pixels_per_degree()

    def clearance(y: float) -> float:
        return min(enough, *(abs(y - centre_y) - radius for (_, centre_y), radius in circles))

    return max((share * height_px for share in _TEXT_HEIGHTS), key=clearance)


def _windows(trial: TrialSettings) -> dict[str, tuple[Point, float]]:
    """Return the centre and the radius of each window in which gaze is judged."""
    windows = {}
    if trial.tracked:
        windows["the fixation window"] = (0.0, 0.0), trial.fixation_window_deg / 2
    if trial.answer == "gaze":
        windows["the left target's window"] = (-trial.target_eccentricity_deg, 0.0), trial.target_radius_deg
        windows["the right target's window"] = (trial.target_eccentricity_deg, 0.0), trial.target_radius_deg
    return windows


def _faults(task: Task, screen: Screen) -> Iterator[str]:
    trial = task.trial
    stimuli = task.extreme_stimuli()
    references = [] if trial.reference == "none" else task.references
    if trial.answer == "gaze" and not screen.holds((trial.target_eccentricity_deg, 0), trial.target_deg / 2):
        yield "the targets leave the screen. Lower trial.target_eccentricity_deg, or sit nearer."
    for stimulus in stimuli + references:
        if not screen.holds(stimulus.position_deg, stimulus.size_deg / 2):
            yield f"{_where(stimulus)} leaves the screen. Move or shrink it in study.toml, or sit nearer."
        if fine := stimulus.too_fine(screen.pixels_per_degree()):
            yield f"{fine}, or sit further away."
    for stimulus in stimuli:
        for name, (centre, reach) in _windows(trial).items():
            foveal = stimulus.position_deg == centre  # it is meant to be looked at
            if not foveal and math.dist(stimulus.position_deg, centre) <= stimulus.size_deg / 2 + reach:
                yield f"{_where(stimulus)} touches {name}. Move or shrink one of them in study.toml."
        frames = to_frames(task.stimulus_s(task.procedure.extremes[1]), screen.refresh_hz) if stimulus.moves else 1
        side = 2 * stimulus.reach_deg * screen.pixels_per_degree(stimulus.eccentricity_deg)
        if trial.intervals * frames * side**2 > limits.TRIAL_PIXELS:
            yield f"its frames are above the limit of {limits.TRIAL_PIXELS:,} pixels. Lower size_deg or stimulus_s."


def _where(stimulus: Stimulus) -> str:
    return (
        f"a stimulus with size_deg = {stimulus.size_deg:g}, eccentricity_deg = {stimulus.eccentricity_deg:g} and "
        f"direction_deg = {stimulus.direction_deg:g}"
    )


def layout_faults(tasks: Iterable[Task], screen: Screen) -> list[str]:
    """Say what does not fit on a screen, is finer than its pixels, or touches a window in which gaze is judged."""
    faults: dict[str, str] = {}
    for task in tasks:
        for fault in _faults(task, screen):
            faults.setdefault(fault, f"study.toml, task '{task.name}': {fault}")
    return list(faults.values())


def check_layout(tasks: Iterable[Task], screen: Screen) -> None:
    """Refuse tasks that a screen cannot show."""
    if faults := layout_faults(tasks, screen):
        raise UserError("\n".join(faults))


def try_own_code(tasks: Iterable[Task], screen: Screen) -> dict[str, str]:
    """Draw a lab's own stimuli at their extreme levels, so that a fault shows at once. Return their sources' hashes."""
    hashes = {}
    for task in tasks:
        if not isinstance(task.stimulus, OwnStimulus):
            continue
        for stimulus in task.extreme_stimuli():
            assert isinstance(stimulus, OwnStimulus)
            grid = Grid.square(stimulus.reach_deg, screen.pixels_per_degree(), frames=2, refresh_hz=screen.refresh_hz)
            try:
                next(stimulus.frames(grid, np.random.default_rng(0)))
            except UserError as error:
                raise UserError(f"study.toml, task '{task.name}': {error}") from error
            hashes[stimulus.kind] = stimulus.source_hash()
    return hashes

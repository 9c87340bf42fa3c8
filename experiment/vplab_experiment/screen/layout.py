"""Where things lie on a screen, and whether it can show a design's stimuli."""

import math
from collections.abc import Iterable, Iterator, Sequence

from vplab_core import limits
from vplab_core.errors import UserError
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task, TrialValues, distinct
from vplab_course.template import TemplateTask
from vplab_course.trial import Place, to_frames
from vplab_course.trial_settings import TrialSettings
from vplab_stimuli.geometry import Point, Screen
from vplab_stimuli.stimulus import Stimulus

_CIRCLE_MARGIN_DEG = 0.25
_TEXT_HEIGHTS = (0.2, -0.2, 0.3, -0.3, 0.4, -0.4)  # as shares of the screen's height, above its centre
_TEXT_REACH_DEG = 2.5
_MOST_FAULTS = 10


def circle_px(place: Place, screen: Screen) -> tuple[Point, float]:
    """Return the centre and the radius of the circle that marks a place."""
    scale = screen.pixels_per_degree(math.hypot(*place.centre_deg))
    return screen.to_px(place.centre_deg), (place.size_deg / 2 + _CIRCLE_MARGIN_DEG) * scale


def clear_height_px(places: Iterable[Place], screen: Screen, height_px: int) -> float:
    """Return the height nearest the centre at which a text crosses no circle, or else the one with the most room."""
    circles = [circle_px(place, screen) for place in places]
    enough = _TEXT_REACH_DEG * screen.pixels_per_degree()

    def clearance(y: float) -> float:
        return min(enough, *(abs(y - centre_y) - radius for (_, centre_y), radius in circles))

    return max((share * height_px for share in _TEXT_HEIGHTS), key=clearance)


def stimuli_to_check(tasks: Sequence[Task]) -> list[Stimulus]:
    """Return the tasks' stimuli at their extreme levels, and the references that are shown."""
    with_reference = (task for task in tasks if isinstance(task, TemplateTask) and task.trial.reference != "none")
    references = [reference for task in with_reference for reference in task.references]
    return [*(stimulus for task in tasks for stimulus in task.extreme_stimuli), *references]


def _gaze_windows(trial: TrialSettings) -> dict[str, tuple[Point, float]]:
    """Return the centre and the radius of each window in which gaze is judged."""
    windows = {}
    if trial.tracked:
        windows["the fixation window"] = (0.0, 0.0), trial.fixation_window_deg / 2
    if trial.answer == "gaze":
        windows["the left target's window"] = (-trial.target_eccentricity_deg, 0.0), trial.target_radius_deg
        windows["the right target's window"] = (trial.target_eccentricity_deg, 0.0), trial.target_radius_deg
    return windows


def _touches(stimulus: Stimulus, centre: Point, radius_deg: float) -> bool:
    """Tell whether a stimulus touches a window. One that is centred on the window is meant to be looked at."""
    position = stimulus.position_deg
    return position != centre and math.dist(position, centre) <= stimulus.diameter_deg / 2 + radius_deg


def _space_faults(task: Task, screen: Screen) -> Iterator[str]:
    """Say what leaves the screen, is too fine for its pixels, or touches a window in which gaze is judged."""
    trial = task.trial
    if trial.answer == "gaze" and not screen.holds((trial.target_eccentricity_deg, 0), (trial.target_deg,) * 2):
        yield "the targets leave the screen. Lower trial.target_eccentricity_deg, or sit nearer."
    for stimulus in stimuli_to_check([task]):
        if not screen.holds(stimulus.position_deg, stimulus.extent_deg):
            yield f"{_describe(stimulus)} leaves the screen. Move or shrink it in study.toml, or sit nearer."
        if fine := stimulus.too_fine(screen.pixels_per_degree()):
            yield f"{fine}, or sit further away."
    for stimulus in task.extreme_stimuli:
        for name, (centre, radius_deg) in _gaze_windows(trial).items():
            is_flanker = isinstance(task, ScriptedTask) and not any(centre)  # a scene may surround fixation
            if _touches(stimulus, centre, radius_deg) and not is_flanker:
                yield f"{_describe(stimulus)} touches {name}. Move or shrink one of them in study.toml."


def _drawing_cost_faults(task: Task, screen: Screen) -> Iterator[str]:
    """Say so if a trial would take too long to draw."""
    work_by_stimulus: dict[tuple[str, int], float] = {}
    for trial_values in task.every_kind_of_trial(task.extreme_levels[-1:], screen.refresh_hz):
        work = 0.0
        for scene in task.scenes_of(trial_values):
            frames = to_frames(scene.duration_s, screen.refresh_hz)
            for stimulus in (element.stimulus for element in scene.elements):
                if (key := (repr(stimulus.values()), frames)) not in work_by_stimulus:
                    work_by_stimulus[key] = stimulus.work(screen.pixels_per_degree(stimulus.eccentricity_deg), frames)
                work += work_by_stimulus[key]
        if work > limits.TRIAL_PIXELS:
            yield (
                f"drawing a trial takes {work:,.0f} pixels' worth of work, above the limit of {limits.TRIAL_PIXELS:,} "
                "pixels. Use smaller or fewer stimuli, dots or items, or show those that move for less time."
            )
            return


def _scenes_without_a_frame(task: Task, level: float, refresh_hz: float) -> Iterator[tuple[str, float]]:
    """Yield each scene that gets no frame at a level, with its duration."""
    if isinstance(task, ScriptedTask):
        for trial_values in task.every_kind_of_trial([level]):
            resolved = task.resolved(trial_values)
            lengths = resolved.frames(refresh_hz)
            yield from ((scene.name, scene.duration_s or 0) for scene in resolved.scenes if lengths[scene.name] < 1)
    else:
        scenes = (scene for scene in task.scenes_of(TrialValues(level, delay_s=1)) if not scene.asks)
        yield from ((scene.name, scene.duration_s) for scene in scenes if round(scene.duration_s * refresh_hz) < 1)


def time_faults(task: Task, refresh_hz: float) -> Iterator[str]:
    """Name the scenes that are too short to get a frame.

    An adaptive procedure is told the duration that was really shown, so only its easy starting level is checked.
    """
    for level in [task.easy_level] if task.measure == "threshold" else task.extreme_levels:
        for name, seconds in _scenes_without_a_frame(task, level, refresh_hz):
            yield (
                f"the scene '{name}' has a duration of {1000 * seconds:.3g} ms, which leaves it no frame at "
                f"{refresh_hz:g} Hz. A frame has {1000 / refresh_hz:.1f} ms: make it longer."
            )


def _describe(stimulus: Stimulus) -> str:
    size = f"size_deg = {stimulus.size_deg:g}"
    if stimulus.diameter_deg != stimulus.size_deg:
        size = "{:.3g} × {:.3g}°".format(*stimulus.extent_deg)
    shift = ""
    if stimulus.shift_x_deg or stimulus.shift_y_deg:
        shift = f", shifted by {stimulus.shift_x_deg:g} and {stimulus.shift_y_deg:g},"
    return (
        f"a stimulus with {size}, eccentricity_deg = {stimulus.eccentricity_deg:g} and "
        f"direction_deg = {stimulus.direction_deg:g}{shift}"
    )


def layout_faults(tasks: Iterable[Task], screen: Screen, *, begun: bool = False) -> list[str]:
    """Say what does not fit on a screen, is finer than its pixels or its frames, or takes too long to draw.

    A person who has `begun` cannot change their course. So a template's scenes that are too short are then no fault,
    and get one frame each.
    """
    faults: dict[str, str] = {}
    for task in distinct(tasks):
        too_short = () if begun and isinstance(task, TemplateTask) else time_faults(task, screen.refresh_hz)
        for fault in (*_space_faults(task, screen), *_drawing_cost_faults(task, screen), *too_short):
            faults.setdefault(fault, f"study.toml, task '{task.name}': {fault}")
    return list(faults.values())[:_MOST_FAULTS]


def check_layout(tasks: Iterable[Task], screen: Screen, *, begun: bool = False) -> None:
    """Refuse tasks that a screen cannot show."""
    if faults := layout_faults(tasks, screen, begun=begun):
        raise UserError("\n".join(faults))

"""A design before it is run: each task's trial as a strip of pictures, and each group's sessions."""

import math
import textwrap
from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Circle, Rectangle
from vplab_core import limits
from vplab_course.attempts import Attempt, example_attempt
from vplab_course.design import ExampleCourse
from vplab_course.planted import Planted
from vplab_course.stages import StageSettings
from vplab_course.task import Task, TrialValues
from vplab_course.template import TemplateTask
from vplab_course.trial import FEEDBACK, Scene, to_frames
from vplab_course.trial_settings import TrialSettings
from vplab_stimuli.compose import Box

from vplab_experiment.instructions import key_name
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Colour, Palette
from vplab_experiment.screen.options import buttons
from vplab_experiment.screen.pictures import COLOURED_POINT, MARKS, RING_HOLE, Painter, Picture

_PANEL_IN = 1.7
# A strip's margins are fixed, because matplotlib's automatic layout cuts off the captions of square panels.
_HEADING_IN, _CAPTION_IN = 0.55, 0.55
_STRIP_IN = _HEADING_IN + _PANEL_IN + _CAPTION_IN
_DOTS_PER_IN = 110
_TRAIL_FRAMES = 4


def _timing_note(stage: StageSettings) -> str:
    notes = []
    if stage.criterion:
        notes.append(f"{stage.criterion.min_sessions} to {stage.most_sessions} sessions, by the criterion")
    if stage.same_day:
        notes.append("follows at once")
    if stage.after_days:
        notes.append(f"after {stage.after_days} days")
    return "; ".join(notes)


def session_table(examples: Sequence[ExampleCourse], planted: Planted) -> pd.DataFrame:
    """Return each group's stages, with the trials and minutes of a session, for the first row of counterbalancing."""
    rows = []
    for example in examples:
        if example.row != examples[0].row:
            continue
        for stage in example.course.taken:
            rows.append(
                {
                    "group": example.group,
                    "stage": stage.name,
                    "sessions": stage.most_sessions,
                    "trials": example.course.main_trials(stage),
                    "minutes": planted.session_seconds(example.course, stage) / 60,
                    "tasks": ", ".join(stage.tasks),
                    "note": _timing_note(stage),
                }
            )
    return pd.DataFrame(rows)


def _appearance(task: Task) -> tuple[object, ...]:
    """Return all that decides how a task's strip looks."""
    return task.scenes_of(TrialValues(task.procedure.easy_level)), task.trial, task.procedure.easy_level


def _distinct_tasks(examples: Sequence[ExampleCourse]) -> dict[str, Task]:
    """Return each condition of each task by its title: once, or for each group in which it looks different."""
    by_label: dict[str, dict[str, Task]] = {}
    for group, _, course in examples:
        for task in course.tasks:
            by_label.setdefault(task.label, {}).setdefault(group, task)
    titled = {}
    for label, by_group in by_label.items():
        for task in by_group.values():
            alike = [group for group, other in by_group.items() if _appearance(other) == _appearance(task)]
            title = label if len(alike) == len(by_group) else f"{label} ({', '.join(alike)})"
            titled[title] = task
    if len(titled) > limits.TASKS:  # too many to draw, so each task shows one condition
        by_name = {task.name: task for task in titled.values()}
        return {task.label: task for task in by_name.values()}
    return titled


def _rgb(colour: Colour) -> tuple[float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255


def _draw_picture(ax: Axes, picture: Picture) -> None:
    """Draw a picture. If it moves, its first frames are laid over each other, which makes trails."""
    pixels = picture.frames[0].copy()
    for frame in picture.frames[1:_TRAIL_FRAMES]:
        pixels = pixels.clip(min=frame)
    left, bottom, right, top = picture.box
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255, extent=(left, right, bottom, top))


def _draw_disc(ax: Axes, painter: Painter, *, x_deg: float, diameter_deg: float, colour: str) -> None:
    radius = diameter_deg / 2 * painter.screen.pixels_per_degree(abs(x_deg))
    ax.add_patch(Circle(painter.screen.to_px((x_deg, 0)), radius, color=_rgb(painter.palette.colours[colour]), lw=0.5))


def _draw_scene(ax: Axes, scene: Scene, trial: TrialSettings, painter: Painter) -> None:
    """Draw all of a scene but its picture."""
    if scene.fixation == "ring":
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=trial.fixation_point_deg, colour="dark")
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=RING_HOLE * trial.fixation_point_deg, colour="background")
    elif scene.fixation:
        size_deg = trial.fixation_point_deg * (COLOURED_POINT if scene.fixation == "right" else 1)
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=size_deg, colour=scene.fixation)
    if scene.targets:
        left, right = ("red", "green") if scene.targets == "coloured" else ("grey", "grey")
        _draw_disc(ax, painter, x_deg=-trial.target_eccentricity_deg, diameter_deg=trial.target_deg, colour=left)
        _draw_disc(ax, painter, x_deg=trial.target_eccentricity_deg, diameter_deg=trial.target_deg, colour=right)
    if scene.mark:
        for stroke in MARKS[scene.mark]:
            x, y = zip(*map(painter.screen.to_px, stroke), strict=True)
            ax.plot(x, y, color=_rgb(painter.palette.colours["dark"]), lw=1)


def _draw_options(ax: Axes, scene: Scene, painter: Painter) -> None:
    """Draw the choices to click on, in a panel that is just large enough for them."""
    ink = _rgb(painter.palette.colours["dark"])
    laid_out = buttons(scene.options, painter, (painter.screen.width_px, painter.screen.height_px))
    for box, label, picture in laid_out:
        if picture:
            _draw_picture(ax, picture)
        else:
            ax.text(*box.centre_px, label, ha="center", va="center", fontsize=5, color=ink, parse_math=False)
        ax.add_patch(Rectangle((box.left, box.bottom), *box.shape[::-1], fill=False, color=ink, lw=0.3))
    reach = 1.05 * max(abs(side) for button in laid_out for side in button.box)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach))


def _caption(scene: Scene, task: Task, refresh_hz: float) -> str:
    name = scene.name.replace("_", " ")
    is_template = isinstance(task, TemplateTask)
    if is_template and scene.name == "delay":
        return "delay\n{:g} to {:g} s".format(*task.trial.delay_s)
    if scene.asks:
        (question,) = (question for question in task.trial_questions if question.name == scene.asks)
        keys = [key_name(key) for key in question.keys]
        by_key = " or ".join(keys) if len(keys) == 2 else f"one of {len(keys)} keys"
        how = {"gaze": "look at a target", "click": "click", "keys": by_key}
        return f"{textwrap.fill(f'{question.name}: {how[question.device]}', 26)}\nwithin {scene.duration_s:g} s"
    return f"{name}\n{1000 * to_frames(scene.duration_s, refresh_hz) / refresh_hz:,.0f} ms"


def _scenes(attempt: Attempt) -> list[Scene]:
    """Return a trial's scenes, and the feedback on its first answer that gets any."""
    signals = (task_question.feedback_in(practice=False, allowed=True) for task_question in attempt.task.task_questions)
    feedback = Scene(FEEDBACK, attempt.task.trial.feedback_s)
    by_signal = {
        "screen": [feedback._replace(mark="right")],
        "colour": [feedback._replace(fixation="right")],
        "tone": [feedback._replace(name="feedback: a tone")],
    }
    return [*attempt.trial.scenes, *next((by_signal[signal] for signal in signals if signal), [])]


def _reach_px(pictures: Iterable[Picture], trial: TrialSettings, painter: Painter) -> float:
    """Return half the side of a central square that holds the pictures and any targets."""
    reaches: list[float] = [abs(side) for picture in pictures for side in picture.box]
    if trial.answer == "gaze":
        reaches.append(painter.screen.to_px((trial.target_eccentricity_deg + trial.target_deg, 0))[0])
    return max(reaches)


def _describe_level(attempt: Attempt) -> str:
    task = attempt.task
    if not isinstance(task, TemplateTask):
        return f"{task.level_field} = {attempt.level:.3g}, and the answer is '{task.answers[0]}'"
    level = f"{task.judge} + {task.difference_at(attempt.level):.3g}"
    if task.adapt:
        level += f" at {task.adapt} = {attempt.level:.3g}"
    return f"{level}, so the answer is '{task.answers[0]}'"


def _draw_strip(figure: SubFigure, attempt: Attempt, painter: Painter, *, title: str, columns: int) -> None:
    """Draw one trial as a row of panels, one for each scene, and end it with a close-up of the judged stimulus."""
    task = attempt.task
    scenes = _scenes(attempt)
    pictures = [painter.pictures(_first_frames(scene, painter), whole=False) for scene in scenes]
    reach = _reach_px((picture for scene_pictures in pictures for picture in scene_pictures), task.trial, painter)
    margins = {"left": 0.005, "right": 0.995, "bottom": _CAPTION_IN / _STRIP_IN, "top": 1 - _HEADING_IN / _STRIP_IN}
    *axes, close_up = figure.subplots(1, columns, gridspec_kw=margins | {"wspace": 0.05})
    for ax, scene, scene_pictures in zip(axes, scenes, pictures, strict=False):
        for picture in scene_pictures:
            _draw_picture(ax, picture)
        _draw_scene(ax, scene, task.trial, painter)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach))
        ax.set_xlabel(_caption(scene, task, painter.refresh_hz), parse_math=False)
        if scene.options:
            _draw_options(ax, scene, painter)
    for spare in axes[len(scenes) :]:
        spare.remove()
    _, judged = max(zip(scenes, pictures, strict=True), key=lambda each: (bool(each[1]), each[0].is_stimulus))
    for picture in judged:
        _draw_picture(close_up, picture)
    box = Box.around(picture.box for picture in judged)
    (x, y), half = box.centre_px, max(box.shape) / 2
    close_up.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
    size = f"{2 * half / painter.screen.pixels_per_degree():.2g}° across"
    if isinstance(task, TemplateTask):
        size = f"size {task.variants[0].diameter_deg:.3g}°"
    close_up.set_xlabel(f"close-up\n{size}")
    for ax in (*axes, close_up):
        ax.set(xticks=[], yticks=[], aspect=1, facecolor=_rgb(painter.palette.background))
        ax.spines[:].set_visible(False)
    width_deg = 2 * math.degrees(math.atan(reach / painter.screen.distance_px))
    heading = f"{title}\n{_describe_level(attempt)}. A panel spans {width_deg:.0f}°."
    figure.suptitle(heading.replace("$", r"\$"), x=0.005, ha="left", wrap=True)


def _first_frames(scene: Scene, painter: Painter) -> Scene:
    """Shorten a scene to the few frames that its trails need."""
    return scene._replace(duration_s=min(scene.duration_s, _TRAIL_FRAMES / painter.refresh_hz))


def strips(examples: Sequence[ExampleCourse], rig: RigSettings) -> Figure:
    """Draw an easy trial of each task, with the pixels that the booth would show."""
    refresh_hz = rig.screen.refresh_hz
    attempts = {title: example_attempt(task, refresh_hz) for title, task in _distinct_tasks(examples).items()}
    columns = 1 + max(len(_scenes(attempt)) for attempt in attempts.values())
    size = max(columns, 6) * _PANEL_IN, len(attempts) * _STRIP_IN
    figure = Figure(figsize=size, dpi=_DOTS_PER_IN)
    rows = figure.subfigures(len(attempts), squeeze=False)[:, 0]
    for row, (title, attempt) in zip(rows, attempts.items(), strict=True):
        painter = Painter(rig.screen, Palette(rig.luminance, attempt.task.trial.background), refresh_hz)
        _draw_strip(row, attempt, painter, title=title, columns=columns)
    return figure

"""A design before it is run: each task's trial as a strip of pictures, and each group's sessions."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Circle
from vplab_core import limits
from vplab_course.attempts import Attempt, example_attempt
from vplab_course.design import Example
from vplab_course.planted import Planted
from vplab_course.stages import StageSettings
from vplab_course.task import Task
from vplab_course.trial import Phase, Scene, Step, TrialSettings, to_frames
from vplab_stimuli.geometry import Screen

from vplab_experiment.screen.luminance import Colour
from vplab_experiment.screen.pictures import MARKS, RING_HOLE, Painter, Picture

_PANEL_IN = 1.7
_DOTS_PER_IN = 110
_TRAIL_FRAMES = 4


def _when(stage: StageSettings) -> str:
    notes = []
    if stage.criterion:
        notes.append(f"{stage.criterion.min_sessions} to {stage.most_sessions} sessions, by the criterion")
    if stage.same_day:
        notes.append("follows at once")
    if stage.after_days:
        notes.append(f"after {stage.after_days} days")
    return "; ".join(notes)


def session_table(examples: Sequence[Example], planted: Planted) -> pd.DataFrame:
    """Return each group's stages, with the trials and minutes of one session. Counterbalancing has its first row."""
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
                    "note": _when(stage),
                }
            )
    return pd.DataFrame(rows)


def _look(task: Task) -> tuple[object, ...]:
    """Return all that decides how a task's strip looks."""
    return task.variants[0], task.trial, task.procedure.easy_level, task.difference


def _distinct_tasks(examples: Sequence[Example]) -> dict[str, Task]:
    """Return each condition of each task by its title: once, or for each group in which it looks different."""
    by_label: dict[str, dict[str, Task]] = {}
    for group, _, course in examples:
        for task in course.tasks:
            by_label.setdefault(task.label, {}).setdefault(group, task)
    titled = {}
    for label, by_group in by_label.items():
        for task in by_group.values():
            alike = [group for group, other in by_group.items() if _look(other) == _look(task)]
            title = label if len(alike) == len(by_group) else f"{label} ({', '.join(alike)})"
            titled[title] = task
    if len(titled) > limits.TASKS:  # a condition of each must do
        by_name = {task.name: task for task in titled.values()}
        return {task.label: task for task in by_name.values()}
    return titled


def _rgb(colour: Colour) -> tuple[float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255


def _draw_picture(ax: Axes, picture: Picture) -> None:
    """Show a picture. One that moves has its first frames laid over each other, which makes trails."""
    pixels = picture.frames[0].copy()
    for frame in picture.frames[1:_TRAIL_FRAMES]:
        pixels = pixels.clip(min=frame)
    x, y = picture.centre_px
    half = len(pixels) / 2
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255, extent=(x - half, x + half, y - half, y + half))


def _draw_disc(ax: Axes, painter: Painter, *, x_deg: float, diameter_deg: float, colour: str) -> None:
    radius = diameter_deg / 2 * painter.screen.pixels_per_degree(abs(x_deg))
    ax.add_patch(Circle(painter.screen.to_px((x_deg, 0)), radius, color=_rgb(painter.palette.colours[colour]), lw=0.5))


def _draw_scene(ax: Axes, scene: Scene, trial: TrialSettings, painter: Painter) -> None:
    """Draw all of a scene but its picture."""
    if scene.fixation == "ring":
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=trial.fixation_point_deg, colour="dark")
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=RING_HOLE * trial.fixation_point_deg, colour="background")
    elif scene.fixation:
        _draw_disc(ax, painter, x_deg=0.0, diameter_deg=trial.fixation_point_deg, colour=scene.fixation)
    if scene.targets:
        left, right = ("red", "green") if scene.targets == "coloured" else ("grey", "grey")
        _draw_disc(ax, painter, x_deg=-trial.target_eccentricity_deg, diameter_deg=trial.target_deg, colour=left)
        _draw_disc(ax, painter, x_deg=trial.target_eccentricity_deg, diameter_deg=trial.target_deg, colour=right)
    if scene.mark:
        for stroke in MARKS[scene.mark]:
            x, y = zip(*map(painter.screen.to_px, stroke), strict=True)
            ax.plot(x, y, color=_rgb(painter.palette.colours["dark"]), lw=1)


def _caption(step: Step, trial: TrialSettings, refresh_hz: float) -> str:
    name = step.phase.replace("_", " ")
    if step.phase is Phase.DELAY:
        return f"delay\n{trial.delay_s[0]:g} to {trial.delay_s[1]:g} s"
    if step.phase is Phase.GO:
        how = "look at a target" if trial.answer == "gaze" else " or ".join(key.upper() for key in trial.keys)
        return f"answer: {how}\nwithin {step.seconds:g} s"
    if step.phase is Phase.FEEDBACK and trial.feedback == "tone":
        name = "feedback: a tone"
    return f"{name}\n{1000 * to_frames(step.seconds, refresh_hz) / refresh_hz:,.0f} ms"


def _steps(attempt: Attempt) -> list[Step]:
    trial = attempt.task.trial
    feedback = Step(Phase.FEEDBACK, trial.feedback_s, Scene(mark="right" if trial.feedback == "screen" else None))
    return [*attempt.task.steps(attempt.level, attempt.delay_s), feedback]


def _reach_px(pictures: Iterable[Picture], trial: TrialSettings, screen: Screen) -> float:
    """Return half the side of a central square that holds the pictures and any targets."""
    reaches = [max(map(abs, picture.centre_px)) + len(picture.frames[0]) / 2 for picture in pictures]
    if trial.answer == "gaze":
        reaches.append(screen.to_px((trial.target_eccentricity_deg + trial.target_deg, 0))[0])
    return max(reaches)


def _strip(figure: SubFigure, attempt: Attempt, painter: Painter, *, title: str, columns: int) -> None:
    task = attempt.task
    pictures = painter.trial(attempt)
    steps = _steps(attempt)
    reach = _reach_px(pictures.values(), task.trial, painter.screen)
    *axes, close_up = figure.subplots(1, columns)
    for ax, step in zip(axes, steps, strict=False):
        if step.scene.picture:
            _draw_picture(ax, pictures[step.scene.picture])
        _draw_scene(ax, step.scene, task.trial, painter)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel=_caption(step, task.trial, painter.refresh_hz))
    for spare in axes[len(steps) :]:
        spare.remove()
    _draw_picture(close_up, pictures[Phase.STIMULUS])
    close_up.set_xlabel(f"close-up\nsize {task.variants[0].size_deg:g}°")
    for ax in (*axes, close_up):
        ax.set(xticks=[], yticks=[], aspect=1, facecolor=_rgb(painter.palette.background))
        ax.spines[:].set_visible(False)
    width_deg = 2 * math.degrees(math.atan(reach / painter.screen.distance_px))
    level = f"{task.judge} + {task.difference_at(attempt.level):.3g}"
    if task.adapt:
        level += f" at {task.adapt} = {attempt.level:.3g}"
    heading = f"{title}\n{level}, so the answer is '{task.answers[0]}'. A panel spans {width_deg:.0f}°."
    figure.suptitle(heading, x=0.005, ha="left", wrap=True)


def strips(examples: Sequence[Example], painter: Painter) -> Figure:
    """Draw an easy trial of each task, with the pixels that the booth would show."""
    attempts = {title: example_attempt(task, painter.refresh_hz) for title, task in _distinct_tasks(examples).items()}
    columns = 1 + max(len(_steps(attempt)) for attempt in attempts.values())
    size = max(columns, 6) * _PANEL_IN, len(attempts) * (_PANEL_IN + 0.9)
    figure = Figure(figsize=size, dpi=_DOTS_PER_IN, layout="constrained")
    rows = figure.subfigures(len(attempts), squeeze=False, hspace=0.02)[:, 0]
    for row, (title, attempt) in zip(rows, attempts.items(), strict=True):
        _strip(row, attempt, painter, title=title, columns=columns)
    return figure

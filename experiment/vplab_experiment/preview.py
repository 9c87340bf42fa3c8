"""A design before it is run: each task's trial as a strip of pictures, and each group's sessions."""

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Circle
from vplab_core import limits
from vplab_course.attempts import Attempt, example_attempt
from vplab_course.forms.form import Example
from vplab_course.planted import Planted
from vplab_course.stages import StageSettings
from vplab_course.task import Task
from vplab_course.trial import Phase, Scene, Step, to_frames

from vplab_experiment.screen.luminance import Colour
from vplab_experiment.screen.pictures import MARKS, Painter, Picture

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
    return pd.DataFrame(
        {
            "group": group,
            "stage": stage.name,
            "sessions": stage.most_sessions,
            "trials": course.main_trials(stage),
            "minutes": planted.session_seconds(course, stage) / 60,
            "tasks": ", ".join(stage.tasks),
            "note": _when(stage),
        }
        for group, row, course in examples
        if row == examples[0].row
        for stage in course.taken
    )


def _distinct_tasks(examples: Sequence[Example]) -> dict[str, Task]:
    """Return each condition of each task by its title: once, or for each group in which it looks different."""
    by_label: dict[str, dict[str, Task]] = {}
    for group, _, course in examples:
        for task in course.tasks:
            by_label.setdefault(task.label, {}).setdefault(group, task)
    titled = {}
    for label, by_group in by_label.items():
        looks = [(t.variants[0], t.trial, t.procedure.easy_level, t.difference) for t in by_group.values()]
        for look, task in zip(looks, by_group.values(), strict=True):
            groups = [group for group, other in zip(by_group, looks, strict=True) if other == look]
            titled[label if len(groups) == len(by_group) else f"{label} ({', '.join(groups)})"] = task
    if len(titled) > limits.TASKS:  # a condition of each must do
        return {task.label: task for task in {task.name: task for task in titled.values()}.values()}
    return titled


def _rgb(colour: Colour) -> tuple[float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255


def _draw_picture(ax: Axes, picture: Picture) -> None:
    """Show a picture. One that moves has its first frames laid over each other, which makes trails."""
    pixels = picture.frames[0].copy()
    for frame in picture.frames[1:_TRAIL_FRAMES]:
        pixels = pixels.clip(min=frame)
    (x, y), half = picture.centre_px, len(pixels) / 2
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255, extent=(x - half, x + half, y - half, y + half))


def _draw_scene(ax: Axes, scene: Scene, attempt: Attempt, painter: Painter) -> None:
    trial, screen, colours = attempt.task.trial, painter.screen, painter.palette.colours
    discs = [(0.0, trial.fixation_point_deg, str(scene.fixation))] if scene.fixation else []
    if scene.targets:
        left, right = ("red", "green") if scene.targets == "coloured" else ("grey", "grey")
        discs += [(side * trial.target_eccentricity_deg, trial.target_deg, c) for side, c in ((-1, left), (1, right))]
    for x_deg, diameter_deg, name in discs:
        radius = diameter_deg / 2 * screen.pixels_per_degree(abs(x_deg))
        ax.add_patch(Circle(screen.to_px((x_deg, 0)), radius, color=_rgb(colours[name]), lw=0.5))
    for stroke in MARKS[scene.mark] if scene.mark else ():
        ax.plot(*zip(*map(screen.to_px, stroke), strict=True), color=_rgb(colours["dark"]), lw=1)


def _caption(step: Step, attempt: Attempt, refresh_hz: float) -> str:
    trial, name = attempt.task.trial, step.phase.replace("_", " ")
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


def _strip(figure: SubFigure, title: str, attempt: Attempt, painter: Painter, columns: int) -> None:
    task, pictures, screen, steps = attempt.task, painter.trial(attempt), painter.screen, _steps(attempt)
    reach = max(max(map(abs, p.centre_px)) + len(p.frames[0]) / 2 for p in pictures.values())
    if task.trial.answer == "gaze":
        reach = max(reach, screen.to_px((task.trial.target_eccentricity_deg + task.trial.target_deg, 0))[0])
    *axes, close_up = figure.subplots(1, columns)
    for ax, step in zip(axes, steps, strict=False):
        if step.scene.picture:
            _draw_picture(ax, pictures[step.scene.picture])
        _draw_scene(ax, step.scene, attempt, painter)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel=_caption(step, attempt, painter.refresh_hz))
    for spare in axes[len(steps) :]:
        spare.remove()
    _draw_picture(close_up, pictures[Phase.STIMULUS])
    close_up.set_xlabel(f"close-up\nsize {task.variants[0].size_deg:g}°")
    for ax in (*axes, close_up):
        ax.set(xticks=[], yticks=[], aspect=1, facecolor=_rgb(painter.palette.background))
        ax.spines[:].set_visible(False)
    width_deg = 2 * math.degrees(math.atan(reach / screen.distance_px))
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
        _strip(row, title, attempt, painter, columns)
    return figure

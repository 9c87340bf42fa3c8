"""Drawing a design's stimuli before anyone is run, so that a fault shows at once."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from vplab_core.errors import UserError, listed
from vplab_core.provenance import fingerprint
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task, TrialValues, distinct, own_stimuli, parts_of
from vplab_course.trial import Scene
from vplab_stimuli.compose import Box, Patch, added, clusters
from vplab_stimuli.geometry import Screen
from vplab_stimuli.own import file_hashes
from vplab_stimuli.stimulus import Grid

from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import generator_of

_ROUNDING = 1e-6
_DIGITS = 4  # of contrast, far below a step of grey


def check_own_code(tasks: Iterable[Task], screen: Screen) -> dict[str, str]:
    """Draw a lab's own stimuli at their extreme levels. Return their sources' hashes."""
    hashes = {}
    for task in distinct(tasks):
        for stimulus in own_stimuli([task]):
            grid = Grid.square(stimulus.reach_deg, screen.pixels_per_degree(), frames=2, refresh_hz=screen.refresh_hz)
            try:
                next(stimulus.frames(grid, np.random.default_rng(0)))
            except UserError as error:
                raise UserError(f"study.toml, task '{task.name}': {error}") from error
            hashes[stimulus.kind] = stimulus.source_hash()
    return hashes


def _contrasts_out_of_range(
    scene: Scene, screen: Screen, allowed: tuple[float, float]
) -> Iterator[tuple[list[str], float]]:
    """Yield the names of overlapping elements whose contrasts may add up to more than is allowed, with that sum."""
    patches = [Patch.of(element.stimulus, screen) for element in scene.elements]
    for cluster in clusters([patch.box for patch in patches]):
        stimuli = [scene.elements[index].stimulus for index in cluster]
        low, high = np.sum([stimulus.peaks for stimulus in stimuli], axis=0)
        if allowed[0] <= low and high <= allowed[1]:
            continue
        boxes = [patches[index].box for index in cluster]
        bounds = [stimulus.bounds(patches[index].grid) for index, stimulus in zip(cluster, stimuli, strict=True)]
        darkest, lightest = added(list(zip(boxes, bounds, strict=True)), Box.around(boxes))
        for extreme in (float(darkest.min()), float(lightest.max())):
            if not allowed[0] <= extreme <= allowed[1]:
                yield [scene.elements[index].name for index in cluster], extreme


def _check_range(task: ScriptedTask, rig: RigSettings) -> None:
    """Refuse a scene whose contrast goes beyond the screen's black or white."""
    low, high = Palette(rig.luminance, task.trial.background).contrast_range
    seen = set()
    for trial_values in task.every_kind_of_trial(task.extreme_levels[-1:]):
        for scene in task.scenes_of(trial_values):
            if (key := repr([element.stimulus.values() for element in scene.elements])) in seen:
                continue
            seen.add(key)
            for names, extreme in _contrasts_out_of_range(
                scene, rig.screen, allowed=(low - _ROUNDING, high + _ROUNDING)
            ):
                raise UserError(
                    f"in scene '{scene.name}' at a level of {trial_values.level:g}, the contrast of {listed(names)} "
                    f"comes to {extreme:.3g}, and the screen has room for {low:.3g} to {high:.3g}. Lower a contrast or "
                    "the procedure's highest level, move the stimuli apart, or change the background."
                )


def _appearance(task: ScriptedTask, trial_values: TrialValues, screen: Screen) -> str:
    """Return a hash of a trial's timing and first frames. The trials that are compared share their noise."""
    scenes = []
    for scene in task.scenes_of(trial_values):
        drawn = []
        for element in scene.elements:
            grid, box = Patch.of(element.stimulus, screen, frames=2, refresh_hz=screen.refresh_hz)
            frames = np.array(list(element.stimulus.frames(grid, generator_of(element)))).round(_DIGITS) + 0.0
            if frames.any():
                drawn.append((box, hash(frames.tobytes())))
        scenes.append((scene.duration_s, scene.fixation, sorted(drawn)))
    return fingerprint(scenes)


def _check_distinguishable(task: ScriptedTask, screen: Screen) -> None:
    """Refuse choices that look the same, such as two copies of a picture, and a level that changes no pixel."""
    level = task.easy_level
    for task_question in (task.main, *task.checks):
        name, choices = task_question.question.name, task_question.question.choices
        appearances = {
            choice: _appearance(task, task.example(name, choice, level), screen) for choice in range(len(choices))
        }
        for first, second in itertools.combinations(appearances, 2):
            if appearances[first] == appearances[second]:
                raise UserError(
                    f"questions.{name}: the choices '{choices[first]}' and '{choices[second]}' have the same pixels. "
                    "Give them values in its set that look different."
                )
    if not any(target.of_scene for target, _ in task.level_uses):
        pairs = ((easy, easy._replace(level=level / 2)) for easy in task.every_kind_of_trial([level]))
        if all(_appearance(task, easy, screen) == _appearance(task, hard, screen) for easy, hard in pairs):
            fields = listed(dict.fromkeys(target for target, _ in task.level_uses))
            raise UserError(f"the level goes to {fields}, and changes no pixel. Give it to another field.")


def check_pictures(tasks: Iterable[Task], rig: RigSettings) -> dict[str, str]:
    """Refuse files that cannot be drawn, and scenes that cannot work on this screen. Return the files' hashes."""
    hashes: dict[str, str] = {}
    for task in distinct(tasks):
        try:
            with_files = {str(part.files): part for part in parts_of([task]) if part.files}
            hashes |= file_hashes(with_files.values())
            for stimulus in with_files.values():
                next(stimulus.frames(Patch.of(stimulus, rig.screen).grid, np.random.default_rng(0)))
            if isinstance(task, ScriptedTask):
                _check_range(task, rig)
                _check_distinguishable(task, rig.screen)
        except UserError as error:
            raise UserError(f"study.toml, task '{task.name}': {error}") from error
    return hashes

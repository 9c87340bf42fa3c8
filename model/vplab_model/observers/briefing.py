"""All that a model gets: a briefing before each task, then each trial's frames, and the feedback."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.task import Task
from vplab_course.template import DURATION, LESS, MORE, TemplateTask
from vplab_course.trial import Feedback, Trial
from vplab_stimuli.geometry import Point
from vplab_stimuli.stimulus import Grid, Stimulus

Frames = NDArray[np.float32]
"""Contrast, with rows and columns as the last two axes."""
_STRENGTHS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_EXAMPLES = 80
_USUAL = 8
_PIXEL_MARGIN = 1.25
_MOST_PIXELS_PER_DEGREE = 2000


class CannotSee(Exception):
    """The task is beyond a model. The message says why."""


@dataclass(frozen=True)
class Briefing:
    """What a person learns from a task's instructions and their pictures."""

    judge: str
    place_deg: Point
    intervals: int
    pixels_per_degree: float
    examples: Frames
    """Pictures of both answers, as (variants, pairs, "more" and "less", rows, columns)."""
    strengths: Array
    """How plain each pair is: 1 for that of the practice, down to 1/16."""
    usual: Frames
    """The stimulus at its base value, as (variants, draws, rows, columns)."""


class Skill(Protocol):
    """A model's way of doing one task. What it learns is shared with its other skills."""

    gain: float
    """The one scaling: what the response to the stimulus is multiplied by, before any internal noise."""

    @property
    def noise_sd(self) -> float:
        """The SD of the internal noise in the evidence, before learning."""

    def evidence(self, trials: Frames) -> Array:
        """Return the evidence for "more" in (trials, intervals, rows, columns): with no learning, gain or noise."""

    def answer(self, frames: Frames, rng: np.random.Generator) -> bool:
        """Tell whether the answer to (intervals, rows, columns) is "more"."""

    def learn(self, feedback: Feedback | None) -> None:
        """Learn from the last answer."""


class Observer(Protocol):
    """A model of one person."""

    def brief(self, briefing: Briefing) -> Skill:
        """Take a task's instructions. This teaches it nothing about any other."""


@dataclass(frozen=True)
class View:
    """Draws one task for a model."""

    task: TemplateTask
    grid: Grid

    @classmethod
    def of(cls, task: Task, pixels_per_degree: float) -> "View":
        """Draw at this resolution or, if the stimulus needs it, a finer one."""
        if not isinstance(task, TemplateTask):
            raise CannotSee("it judges one stimulus with two answers, and the task writes its own scenes")
        if task.earlier:
            raise CannotSee("it is briefed before it has a threshold, from which the task takes a value")
        if task.adapt == DURATION:
            raise CannotSee("it has no sense of duration")
        stimuli = task.extreme_stimuli
        while any(stimulus.too_fine(pixels_per_degree / _PIXEL_MARGIN) for stimulus in stimuli):
            pixels_per_degree *= 1.1
            if pixels_per_degree > _MOST_PIXELS_PER_DEGREE:
                raise CannotSee("the stimulus is too fine to draw")
        if len({stimulus.position_deg for stimulus in stimuli}) > 1:
            raise CannotSee("it attends to one place in a task")
        reach_deg = max(stimulus.reach_deg for stimulus in stimuli)
        return cls(task, Grid.square(reach_deg, pixels_per_degree, frames=2, refresh_hz=60))

    def _draw(self, stimuli: list[Stimulus], rng: np.random.Generator) -> Frames:
        drawn = []
        for stimulus in stimuli:
            first, *later = stimulus.frames(self.grid, rng)
            if later:
                raise CannotSee("it sees one still frame, and the stimulus moves")
            drawn.append(first)
        return np.array(drawn, dtype=np.float32)

    def frames(self, trial: Trial, rng: np.random.Generator) -> Frames:
        """Draw a trial, as (intervals, rows, columns)."""
        return self._draw([scene.elements[0].stimulus for scene in trial.scenes if scene.is_stimulus], rng)

    def trial_at(self, level: float, variant: int, choice: int, rng: np.random.Generator) -> Frames:
        """Draw a trial outside any session."""
        return self._draw(self.task.in_intervals(self.task.pair(variant, level, choice), choice), rng)

    def _pair(self, level: float, variant: int, seed: int) -> Frames:
        """Draw "more" and "less" with the same random phase and noise, so that they differ in nothing else."""
        more, standard = self.task.pair(variant, level, MORE)
        if self.task.trial.intervals == 2:
            less = standard
        else:
            less, _ = self.task.pair(variant, level, LESS)
        return np.concatenate([self._draw([stimulus], np.random.default_rng(seed)) for stimulus in (more, less)])

    def briefing(self, rng: np.random.Generator) -> Briefing:
        """Draw the task's instructions."""
        task = self.task
        variants = range(len(task.variants))
        level = task.easy_level
        strengths = np.resize(_STRENGTHS, max(_EXAMPLES // len(variants), 2 * len(_STRENGTHS)))
        examples = []
        for variant in variants:
            pairs = [self._pair(level * strength, variant, seed=int(rng.integers(2**62))) for strength in strengths]
            examples.append(pairs)
        usual = []
        for variant in variants:
            _, standard = task.pair(variant, level)
            usual.append(self._draw([standard] * _USUAL, rng))
        return Briefing(
            judge=task.judge,
            place_deg=task.variants[0].position_deg,
            intervals=task.trial.intervals,
            pixels_per_degree=1 / self.grid.pixel_deg,
            examples=np.array(examples),
            strengths=strengths,
            usual=np.array(usual),
        )

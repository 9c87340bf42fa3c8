"""All that a model is shown: examples of each answer before a task, and then a movie of each trial."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.provenance import derive_seed
from vplab_course.scripted import SOA
from vplab_course.task import Task, TaskQuestion, TrialValues
from vplab_course.template import DURATION
from vplab_course.trial import Scene, to_frames
from vplab_stimuli.geometry import Point
from vplab_stimuli.stimulus import Grid

Frames = NDArray[np.float32]
"""Images of contrast, with rows and columns as the last two axes."""
REFRESH_HZ = 120
"""The refresh rate of a model's imaginary screen. Every duration is a whole number of its frames."""
SURROUND = 0.5
"""A model also sees what surrounds the attended place, out to this share of its eccentricity (Bouma, 1970)."""
_MOTION_HZ = 60
_STRENGTHS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_EXAMPLES = 80
_MOST_VARIANTS = 16  # the most variants of a task that are drawn to find the attended place
_LEAST_DIFFERENCE = 0.02  # a pixel is attended if the answers differ there by this share of their largest difference
_APART_S = 0.1  # a scene that ends at least this long before the judged one is a standard to compare with, not a mask
_PIXEL_MARGIN = 1.25
_MOST_PIXELS_PER_DEGREE = 2000


class CannotSee(Exception):
    """A model cannot do a task. The message gives the reason as a clause, such as "it has no sense of time"."""


class Movie(NamedTuple):
    """What one trial shows in and around the attended place. The screen is blank between the frames."""

    frames: Frames
    """The images of contrast, shaped (frames, rows, columns). A scene that stands still has one frame."""
    onsets_s: Array
    durations_s: Array
    intervals: list[int]
    """The frame at which each of the judged intervals begins."""

    @property
    def stills(self) -> Frames:
        """The first frame of each interval, for a model that has no sense of time."""
        return self.frames[self.intervals]


class Example(NamedTuple):
    """One trial for each answer. The trials have the same noise and phase, so they differ only in the answer."""

    movies: list[Movie]
    strength: float
    """The example's level divided by the practice level, from 1 down to 1/16."""
    variant: int
    """Which combination of the task's `vary` it shows."""


@dataclass(frozen=True, eq=False)
class View:
    """One question of one task, as a person knows it from the instructions: where to look, and what to choose from.

    It does not reveal the level or the right answer of any trial.
    """

    task: Task
    task_question: TaskQuestion
    place_deg: Point
    """The centre of the attended place, relative to the fixation point. This is the region in which the answers'
    stimuli differ, and every frame is centred on it."""
    attended_deg: Point
    """The width and the height of the attended place."""
    grid: Grid
    intervals: tuple[str, ...] = ()
    """The names of the scenes that are judged."""
    moves: bool = False

    @property
    def name(self) -> str:
        """The name that tells this view from every other in a course."""
        return name_of(self.task.label, self.task_question)

    @property
    def choices(self) -> tuple[str, ...]:
        """The possible answers."""
        return self.task_question.question.choices

    @property
    def judgement(self) -> str:
        """The kind of judgement, such as "orientation_deg of gabor". Views that share it share a gain."""
        judged = self.task.judged if self.task_question.role == "main" else self.task_question.question.name
        return f"{judged} of {', '.join(sorted(set(self.task.kinds.split(', '))))}"

    @property
    def pixels_per_degree(self) -> float:
        """The frames' resolution."""
        return 1 / self.grid.pixel_deg

    @property
    def level_is_time(self) -> bool:
        """Whether the level is a duration."""
        return self.task_question.role == "main" and self.task.level_field in (DURATION, SOA, "duration_s")

    def examples(self) -> Iterator[Example]:
        """Draw 80 examples, from the practice level down. The same task always gives the same examples."""
        easy, lowest = self.task.easy_level, min(self.task.extreme_levels)
        variants = np.random.default_rng(0).permutation(self.task.variant_count)
        for number in range(_EXAMPLES):
            level = max(easy * _STRENGTHS[number % len(_STRENGTHS)], lowest)
            variant = int(variants[number // len(_STRENGTHS) % len(variants)])
            movies = [self.trial(level, variant, choice, seed=number) for choice in range(len(self.choices))]
            yield Example(movies, strength=level / easy, variant=variant)

    def trial(self, level: float, variant: int, choice: int, *, seed: int) -> Movie:
        """Draw a trial outside any session."""
        return self.movie(self._scenes(level, variant, choice, seed=seed))

    def movie(self, scenes: Sequence[Scene]) -> Movie:
        """Draw a trial's scenes as a movie. A reference stimulus is left out, because it is looked at elsewhere."""
        films, intervals = [], []
        onsets_s: list[float] = []
        durations_s: list[float] = []
        now_s = 0.0
        for scene in scenes:
            if scene.name in self.intervals:
                intervals.append(len(onsets_s))
            if scene.name in self.intervals or (scene.elements and not self.task.is_reference(scene)):
                films.append(self._frames(scene))
                count = len(films[-1])
                onsets_s += [now_s + scene.duration_s * number / count for number in range(count)]
                durations_s += [scene.duration_s / count] * count
            now_s += scene.duration_s
        return Movie(np.concatenate(films), np.array(onsets_s), np.array(durations_s), intervals)

    def _scenes(self, level: float, variant: int, choice: int, *, seed: int) -> tuple[Scene, ...]:
        """Return the scenes of a trial in which `choice` is the right answer to this question.

        The seed decides the right answers to the other questions, and all that is random in the stimuli.
        """
        task = self.task
        rng = np.random.default_rng(seed)
        main, *checks = (
            choice if task_question == self.task_question else int(rng.integers(len(task_question.question.choices)))
            for task_question in (task.main, *task.checks)
        )
        values = TrialValues(
            level=task.shown(level, REFRESH_HZ, variant),
            choice=main,
            checks=checks,
            variant=variant,
            refresh_hz=REFRESH_HZ,
            seed=seed,
            phase_deg=rng.uniform(0, 360),
        )
        return task.scenes_of(values)

    def _frames(self, scene: Scene) -> Frames:
        """Return the sum of a scene's stimuli, as (frames, rows, columns)."""
        total = np.zeros((1, *self.grid.shape), np.float32)
        times_s = np.arange(to_frames(scene.duration_s, _MOTION_HZ)) / _MOTION_HZ
        for name, stimulus, seed, masked in scene.elements:
            x_deg, y_deg = np.subtract(stimulus.position_deg, self.place_deg)
            grid = self.grid._replace(x_deg=self.grid.x_deg - x_deg, y_deg=self.grid.y_deg - y_deg, times_s=times_s)
            reach_deg = stimulus.reach_deg + grid.pixel_deg
            inside = (np.abs(grid.x_deg) <= reach_deg) & (np.abs(grid.y_deg) <= reach_deg)
            if inside.any():
                rng = np.random.default_rng(derive_seed(seed, name))
                frames = [stimulus.mask(grid, rng)] if masked else list(stimulus.frames(grid, rng))
                total = total + inside * np.array(frames, dtype=np.float32)
        return total

    @classmethod
    def of(cls, task: Task, task_question: TaskQuestion, pixels_per_degree: float) -> "View":
        """Find where and when a question's answers differ. The resolution is raised for a stimulus that needs it."""
        stimuli = task.extreme_stimuli
        while any(stimulus.too_fine(pixels_per_degree / _PIXEL_MARGIN) for stimulus in stimuli):
            pixels_per_degree *= 1.1
            if pixels_per_degree > _MOST_PIXELS_PER_DEGREE:
                raise CannotSee("the stimulus is too fine to draw")
        low = np.min([np.subtract(each.position_deg, each.reach_deg) for each in stimuli], axis=0)
        high = np.max([np.add(each.position_deg, each.reach_deg) for each in stimuli], axis=0)
        if (high - low).max() * pixels_per_degree > limits.IMAGE_SIDE_PX:
            raise CannotSee(f"its stimuli span more than {limits.IMAGE_SIDE_PX} px")
        whole = cls(
            task=task,
            task_question=task_question,
            place_deg=_point((low + high) / 2),
            attended_deg=_point(high - low),
            grid=Grid.square((high - low).max() / 2, pixels_per_degree),
        )
        view = whole._narrowed()
        to_the_edge_deg = np.abs([low - view.place_deg, high - view.place_deg]).max()
        reach_deg = max(view.attended_deg) / 2 + SURROUND * max(math.hypot(*view.place_deg), *view.attended_deg)
        return replace(view, grid=Grid.square(min(reach_deg, to_the_edge_deg), pixels_per_degree))

    def _narrowed(self) -> "View":
        """Return this view, narrowed to the place and the scenes in which the answers differ."""
        differs = np.zeros(self.grid.shape)
        judged: set[str] = set()
        moves = False
        variants = np.linspace(0, self.task.variant_count - 1, _MOST_VARIANTS).round().astype(int)
        for variant in set(variants.tolist()):
            trials = [self._scenes(self.task.easy_level, variant, each, seed=0) for each in range(len(self.choices))]
            for versions in zip(*trials, strict=True):
                if self.task.is_reference(versions[0]) or all(scene == versions[0] for scene in versions):
                    continue
                films = [self._frames(scene) for scene in versions]
                moves = moves or any(len(film) > 1 for film in films)
                difference = np.ptp([film[-1] for film in films], axis=0)
                differs = np.maximum(differs, difference)
                if difference.any() or len({scene.duration_s for scene in versions}) > 1:
                    judged.add(versions[0].name)
        view = replace(self, intervals=self._intervals(trials[0], judged), moves=moves)
        if not view.intervals:
            raise CannotSee("its answers look alike")
        rows, columns = np.nonzero(differs >= _LEAST_DIFFERENCE * differs.max())
        corners = np.array([self.grid.x_deg[0, columns], self.grid.y_deg[rows, 0]])
        middle = self.place_deg + (corners.min(axis=1) + corners.max(axis=1)) / 2
        size = np.ptp(corners, axis=1) + self.grid.pixel_deg
        # A stimulus's own centre is exact, where a bounding box varies with the phase.
        centres = [stimulus.position_deg for stimulus in self.task.extreme_stimuli]
        nearest = min(centres, key=lambda centre: math.dist(centre, middle))
        place = nearest if math.dist(nearest, middle) < size.min() / 4 else middle
        return replace(view, place_deg=_point(place), attended_deg=_point(size + 2 * np.abs(middle - place)))

    def _intervals(self, scenes: Sequence[Scene], judged: set[str]) -> tuple[str, ...]:
        """Name the judged scenes in order. For a question of yes or no, they include any standard shown before them."""
        if self.task_question.role == "main":
            judged = judged | {scene.name for scene in scenes if scene.is_stimulus}
        indices = [index for index, scene in enumerate(scenes) if scene.name in judged]
        if indices and self.task_question.signal is not None:
            for index, scene in enumerate(scenes[: indices[0]]):
                if scene.elements and sum(each.duration_s for each in scenes[index + 1 : indices[0]]) >= _APART_S:
                    judged = judged | {scene.name}
        return tuple(scene.name for scene in scenes if scene.name in judged)


def name_of(task_label: str, task_question: TaskQuestion) -> str:
    """Return a view's name, which is its task's label. For a check, the question's name is added."""
    return task_label if task_question.role == "main" else f"{task_label}: {task_question.question.name}"


def _point(pair: Array | Point) -> Point:
    """Round a position to a millionth of a degree. Adding 0.0 turns −0.0 into 0.0."""
    x, y = np.round(pair, 6).tolist()
    return x + 0.0, y + 0.0

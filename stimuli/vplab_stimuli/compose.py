"""Several stimuli on one screen. Where they overlap, they add in contrast."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vplab_stimuli.geometry import Point, Screen, polar
from vplab_stimuli.stimulus import Frame, Grid, Stimulus


class Box(NamedTuple):
    """A rectangle of whole pixels, from the screen's centre, with y up."""

    left: int
    bottom: int
    right: int
    top: int

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        """Return the smallest box that holds all of some boxes."""
        left, bottom, right, top = zip(*boxes, strict=True)
        return cls(min(left), min(bottom), max(right), max(top))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.top - self.bottom, self.right - self.left

    @property
    def centre_px(self) -> Point:
        """The position of the box's centre."""
        return (self.left + self.right) / 2, (self.bottom + self.top) / 2

    def overlaps(self, other: "Box") -> bool:
        """Tell whether two boxes share a pixel."""
        return (
            self.left < other.right and other.left < self.right and self.bottom < other.top and other.bottom < self.top
        )

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Return the rows and the columns that this box takes up in the frame of a larger box."""
        rows = slice(outer.top - self.top, outer.top - self.bottom)
        columns = slice(self.left - outer.left, self.right - outer.left)
        return rows, columns


class Patch(NamedTuple):
    """The pixels on which one stimulus is drawn, at the scale that the screen has where it stands."""

    grid: Grid
    box: Box

    @classmethod
    def of(cls, stimulus: Stimulus, screen: Screen, *, frames: int = 1, refresh_hz: float = 1) -> "Patch":
        """Return a stimulus's patch, centred on a corner between pixels.

        The stimulus's shift is not rounded to pixels. It uses the scale at the unshifted place, so that a row of
        shifted stimuli stays straight.
        """
        scale = screen.pixels_per_degree(stimulus.eccentricity_deg)
        base = np.array(screen.to_px(polar(stimulus.eccentricity_deg, stimulus.direction_deg)))
        exact = base.round() + scale * np.array([stimulus.shift_x_deg, stimulus.shift_y_deg])
        x, y = exact.round().astype(int).tolist()
        off_x, off_y = (exact[0] - x) / scale, (exact[1] - y) / scale
        margin_deg = 1 / scale if off_x or off_y else 0
        grid = Grid.square(stimulus.reach_deg + margin_deg, scale, frames=frames, refresh_hz=refresh_hz)
        half = grid.shape[0] // 2
        return cls(
            grid._replace(x_deg=grid.x_deg - off_x, y_deg=grid.y_deg - off_y),
            Box(left=x - half, bottom=y - half, right=x + half, top=y + half),
        )


def clusters(boxes: Sequence[Box]) -> list[list[int]]:
    """Group the indices of boxes that must be drawn in one picture, so that no two pictures overlap."""
    found = [[index] for index in range(len(boxes))]
    while True:
        outlines = [Box.around(boxes[index] for index in cluster) for cluster in found]
        pairs = itertools.combinations(range(len(found)), 2)
        touching = next(((a, b) for a, b in pairs if outlines[a].overlaps(outlines[b])), None)
        if touching is None:
            return found
        first, second = touching
        found[first] += found.pop(second)


def added(movies: Sequence[tuple[Box, Iterable[Frame]]], outline: Box) -> Iterator[Frame]:
    """Yield the sum of some stimuli's frames of contrast. A stimulus that runs out of frames keeps its last one."""
    if len(movies) == 1 and movies[0][0] == outline:
        yield from movies[0][1]
        return
    latest: dict[int, Frame] = {}
    for frames in itertools.zip_longest(*(frames for _, frames in movies)):
        latest |= {index: frame for index, frame in enumerate(frames) if frame is not None}
        total = np.zeros(outline.shape, np.float32)
        for index, (box, _) in enumerate(movies):
            total[box.within(outline)] += latest[index]
        yield total

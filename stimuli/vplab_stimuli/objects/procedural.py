"""Built-in objects, assembled from boxes, rods, balls and solids of revolution. Y is up."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import trimesh
from vplab_core.provenance import derive_seed

Mesh = Any
Uniform = Callable[[float, float], float]
Vector = Sequence[float]


def _box(size: Vector, at: Vector = (0, 0, 0)) -> Mesh:
    return trimesh.creation.box(size).apply_translation(at)


def _ball(radii: Vector, at: Vector = (0, 0, 0)) -> Mesh:
    return trimesh.creation.icosphere(2).apply_scale(radii).apply_translation(at)


def _rod(radius: float, start: Vector, end: Vector) -> Mesh:
    return trimesh.creation.cylinder(radius, segment=[start, end], sections=12)


def _ring(radius: float, thickness: float, at: Vector) -> Mesh:
    return trimesh.creation.torus(radius, thickness, major_sections=16, minor_sections=8).apply_translation(at)


def _turned(*profile: tuple[float, float], sides: int = 16) -> Mesh:
    """Revolve (radius, height) points about the vertical."""
    closed = [(0, profile[0][1]), *profile, (0, profile[-1][1])]
    upright = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
    return trimesh.creation.revolve(closed, sections=sides).apply_transform(upright)


def _legs(*, radius: float, x: float, z: float, height: float) -> list[Mesh]:
    return [_rod(radius, (across, 0, deep), (across, -height, deep)) for across in (-x, x) for deep in (-z, z)]


def _wheels(*, radius: float, x: float, y: float, z: float) -> list[Mesh]:
    return [_rod(radius, (axle, y, -z), (axle, y, z)) for axle in (-x, x)]


# Each class takes draw(low, high), which draws a number, and a width that its parts share.
_TRAINING: dict[str, Callable[[Uniform, float], list[Mesh]]] = {
    "table": lambda draw, width: [
        _box((2 * width, draw(0.05, 0.3), 1.4)),
        *_legs(radius=draw(0.04, 0.14), x=0.85 * width, z=0.55, height=draw(0.5, 1.6)),
    ],
    "bottle": lambda draw, width: [
        _turned((width / 2, 0), (width / 2, draw(0.8, 1.6)), (draw(0.1, 0.2), 1.9), (0.14, draw(2.1, 3)))
    ],
    "shelf": lambda draw, width: [
        *(_box((2 * width, 0.07, 0.7), (0, -y, 0)) for y in np.linspace(0, 2, int(draw(3, 7)))),
        *_legs(radius=draw(0.03, 0.1), x=width, z=0.3, height=draw(2, 2.5)),
    ],
    "hammer": lambda draw, width: [
        _rod(draw(0.05, 0.16), (0, 0, 0), (0, -draw(1.5, 3), 0)),
        _box((width, draw(0.2, 0.7), draw(0.2, 0.6))),
    ],
    "bus": lambda draw, width: [
        _box((3 * width, draw(0.7, 1.3), 1)),
        *_wheels(radius=draw(0.2, 0.4), x=width, y=-0.55, z=0.55),
    ],
    "screen": lambda draw, width: [
        _box((2 * width, draw(0.8, 1.6), 0.1), (0, 1.2, 0.1)),
        _turned((draw(0.3, 0.7), 0), (0.07, 0.1), (0.07, 1)),
    ],
    "dumbbell": lambda draw, width: [
        _rod(draw(0.06, 0.16), (-width, 0, 0), (width, 0, 0)),
        *(_ball([draw(0.25, 0.6)] * 3, (x, 0, 0)) for x in (-width, width)),
    ],
    "tree": lambda draw, width: [
        _turned(
            (0.12, -draw(0.3, 1)),
            (0.12, 0),
            (width, 0),
            (draw(0.1, 0.5), 0.8),
            (0.7 * width, 0.8),
            (0.01, draw(1.5, 2.6)),
        )
    ],
    "arch": lambda draw, width: [
        _box((2.6 * width, draw(0.2, 0.7), 0.6)),
        *(_box((draw(0.2, 0.6), 2, 0.5), (x, -1, 0)) for x in (-width, width)),
    ],
    "stairs": lambda draw, width: [
        _box((2 * width, 0.4 * n, 0.4), (0, 0.2 * n, -0.4 * n)) for n in range(1, int(draw(4, 8)))
    ],
}
_NOVEL: dict[str, Callable[[Uniform, float], list[Mesh]]] = {
    "chair": lambda draw, width: [
        _box((width, 0.12, 1)),
        _box((width, draw(0.4, 1.2), 0.1), (0, 0.6, -0.45)),
        *_legs(radius=0.05, x=0.45 * width, z=0.45, height=draw(0.5, 1.3)),
    ],
    "lamp": lambda draw, width: [
        _turned(
            (draw(0.2, 0.6), -draw(0.7, 2)), (0.05, -0.6), (0.05, 0), (0.7 * width, 0), (draw(0.1, 0.5), draw(0.4, 1))
        )
    ],
    "airplane": lambda draw, width: [
        _ball((1.6, draw(0.15, 0.35), 0.25)),
        _box((draw(0.3, 0.8), 0.06, 2.6 * width), (draw(-0.3, 0.4), 0, 0)),
        _box((0.3, draw(0.4, 0.9), 0.06), (-1.35, 0.3, 0)),
    ],
    "mug": lambda draw, width: [
        _turned((draw(0.3, 0.7), -draw(0.5, 1)), (0.6 * width, 0.6), (0.5 * width, 0.6), (0.25, -0.4)),
        _ring(draw(0.25, 0.45), 0.07, (0.7 * width, 0, 0)),
    ],
    "sofa": lambda draw, width: [
        _box((2.4 * width, draw(0.3, 0.6), 1)),
        _box((2.4 * width, draw(0.6, 1.3), 0.25), (0, 0.4, -0.5)),
        *(_box((0.3, draw(0.6, 0.9), 1), (1.2 * x, 0.15, 0)) for x in (-width, width)),
    ],
    "animal": lambda draw, width: [
        _ball((width, draw(0.25, 0.5), 0.35)),
        _ball([draw(0.2, 0.4)] * 3, (width, draw(0.2, 0.6), 0)),
        *_legs(radius=0.08, x=0.6 * width, z=0.2, height=draw(0.6, 1.4)),
    ],
    "snowman": lambda draw, width: [
        _ball((width * draw(0.5, 0.9) * 0.75**n, 0.6 * 0.8**n, 0.7 * 0.75**n), (0, 0.75 * n, 0))
        for n in range(int(draw(2, 5)))
    ],
    "bicycle": lambda draw, width: [
        *(_ring(draw(0.35, 0.65), 0.06, (x, 0, 0)) for x in (-width, width)),
        *(_rod(0.05, (x, 0, 0), (draw(-0.4, 0.4), draw(0.7, 1.2), 0)) for x in (-width, 0, width)),
    ],
    "boat": lambda draw, width: [
        _ball((1.5 * width, draw(0.2, 0.4), 0.5)),
        _turned((0.04, 0), (0.04, 0.5), (draw(0.4, 1), 0.5), (0.01, draw(1.2, 2.6)), sides=3),
    ],
    "guitar": lambda draw, width: [
        _ball((0.7 * width, 0.6, 0.15)),
        _ball((draw(0.3, 0.6), 0.45, 0.15), (0, 0.65, 0)),
        _box((draw(0.1, 0.2), draw(1, 2.4), 0.1), (0, 1.4, 0)),
    ],
}
TRAINING_CLASSES = tuple(_TRAINING)
NOVEL_CLASSES = tuple(_NOVEL)


def build(class_name: str, number: int) -> Mesh:
    """Return a class's object number `number`, which is the same on every call."""
    rng = np.random.default_rng(derive_seed("procedural", class_name, number))
    parts = (_TRAINING | _NOVEL)[class_name](rng.uniform, rng.uniform(0.7, 1.4))
    turn = trimesh.transformations.rotation_matrix(rng.uniform(-0.5, 0.5), (0, 1, 0))
    return trimesh.util.concatenate(parts).apply_transform(turn)

"""Choosing the objects to train and test on, and rendering them in parallel."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import track
from vplab_core.errors import UserError
from vplab_core.provenance import fingerprint
from vplab_core.system.workers import pool
from vplab_stimuli.objects.catalogue import Catalogue, procedural_catalogue, read_catalogue
from vplab_stimuli.objects.photos import cache_photos
from vplab_stimuli.objects.render import Shape, cache_views, was_tried
from vplab_stimuli.objects.views import ViewSet

from vplab_model.invariance.measures import CANDIDATES
from vplab_model.invariance.settings import InvarianceSettings

_SHAPES_A_TASK = 100


@dataclass(frozen=True)
class Objects:
    """Rendered objects. None is both trained and tested on."""

    kind: str
    training: dict[int, ViewSet]
    """By the number of objects in the largest class. Smaller sets are part of larger ones."""
    tests: dict[str, ViewSet]
    """`trained` (other objects of the trained classes), `novel` and `photos`."""

    def describe(self) -> dict[str, object]:
        """Return what identifies these objects, wherever their files lie."""
        sets = {f"training {size}": views for size, views in self.training.items()} | self.tests
        return {
            "kind": self.kind,
            "classes": {name: sorted(set(views.classes)) for name, views in self.tests.items()},
            "counts": {name: len(views) for name, views in sets.items()},
            "fingerprint": fingerprint({name: [file.name for file in views.files] for name, views in sets.items()}),
        }


def select_shapes(folder: Path, settings: InvarianceSettings) -> tuple[Catalogue, dict[str, list[Shape]]]:
    """Return the catalogue, and the shapes for the `training`, `trained` and `novel` sets."""
    most, most_tested = max(settings.objects_per_class), settings.test_objects_per_class
    if settings.objects is None:
        catalogue = procedural_catalogue(max(most + min(max(most // 4, 1), most_tested), most_tested))
    else:
        catalogue = read_catalogue(folder / settings.objects)
    catalogue = catalogue.divided(settings.training_classes, settings.novel_classes)
    chosen: dict[str, list[Shape]] = {"training": [], "trained": [], "novel": []}
    for name in catalogue.training:
        shapes = catalogue.shapes[name]
        held = min(max(len(shapes) // 5, len(shapes) > 1), most_tested)
        chosen["trained"] += shapes[:held]
        chosen["training"] += shapes[held : held + most]
    for name in catalogue.novel:
        chosen["novel"] += catalogue.shapes[name][:most_tested]
    return catalogue, chosen


def _render_all(shapes: Sequence[Shape], side_px: int, cache: Path, workers: int) -> Iterator[Path | str]:
    arguments = shapes, itertools.repeat(side_px), itertools.repeat(cache)
    if workers == 1:
        yield from map(cache_views, *arguments)
        return
    with pool(workers) as executor:
        yield from executor.map(cache_views, *arguments, chunksize=4)


def _cache(folder: Path) -> Path:
    return (folder / "cache").absolute()


def _render(shapes: Sequence[Shape], side_px: int, cache: Path) -> None:
    for shape in shapes:
        cache_views(shape, side_px, cache)


def rendering_left(folder: Path, settings: InvarianceSettings) -> list[Callable[[], None]]:
    """Return work that fills the cache, in pieces for a cluster. There is none if it is full."""
    shapes = [shape for part in select_shapes(folder, settings)[1].values() for shape in part]
    side_px, cache = settings.image_px, _cache(folder)
    parts = [shapes[start : start + _SHAPES_A_TASK] for start in range(0, len(shapes), _SHAPES_A_TASK)]
    left = [part for part in parts if not all(was_tried(shape, side_px, cache) for shape in part)]
    return [functools.partial(_render, part, side_px, cache) for part in left]


def prepare_objects(
    folder: Path, settings: InvarianceSettings, workers: int, console: Console, say: Callable[[str], None]
) -> Objects:
    """Render whatever the cache in the study's `folder` lacks. Broken meshes and copies are named and skipped."""
    catalogue, chosen = select_shapes(folder, settings)
    cache, side, tests = _cache(folder), settings.image_px, {}
    if settings.photos is not None:
        tests["photos"] = cache_photos(
            folder / settings.photos, side, settings.photo_gain, cache, catalogue.training, say
        )
    listed = [(role, shape) for role, shapes in chosen.items() for shape in shapes]
    rendered = _render_all([shape for _, shape in listed], side, cache, workers)
    shown = track(rendered, "Rendering", len(listed), console=console, disable=not console.is_terminal)
    usable: dict[str, list[tuple[Path, str]]] = {role: [] for role in chosen}
    first_seen: dict[Path, Shape] = {}
    for (role, shape), outcome in zip(listed, shown, strict=True):
        if isinstance(outcome, str):
            say(f"Skipped {shape.source}: {outcome}")
        elif first_seen.setdefault(outcome, shape) != shape:
            say(f"Skipped {shape.source}: it is a copy of {first_seen[outcome].source}.")
        else:
            usable[role].append((outcome, shape.class_name))

    def view_set(objects: list[tuple[Path, str]]) -> ViewSet:
        return ViewSet(tuple(path for path, _ in objects), tuple(name for _, name in objects), side)

    by_class = [list(members) for _, members in itertools.groupby(usable["training"], lambda item: item[1])]
    if len(by_class) < 2 or len(usable["novel"]) < CANDIDATES:
        raise UserError("Too few usable meshes: training needs two classes, and the novel ones five objects. Add more.")
    training = {}
    for size in settings.objects_per_class:
        if short := [f"{members[0][1]} ({len(members)})" for members in by_class if len(members) < size]:
            say(f"Fewer than {size} objects to train on in: {', '.join(short)}.")
        training[min(size, max(map(len, by_class)))] = view_set([item for m in by_class for item in m[:size]])
    if len(usable["trained"]) < CANDIDATES:
        say("Fewer than five objects of the trained classes can be held back, so those classes are not tested.")
    meshes = {role: view_set(usable[role]) for role in ("trained", "novel") if len(usable[role]) >= CANDIDATES}
    return Objects(catalogue.kind, training, meshes | tests)

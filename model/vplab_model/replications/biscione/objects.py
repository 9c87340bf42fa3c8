"""Choosing the objects to train and test on, and rendering them in parallel."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vplab_core.errors import UserError
from vplab_core.provenance import fingerprint
from vplab_core.system.output import Output
from vplab_core.system.workers import pool
from vplab_stimuli.objects.catalogue import Catalogue, procedural_catalogue, read_catalogue
from vplab_stimuli.objects.photos import cache_photos
from vplab_stimuli.objects.render import Shape, cache_views, was_tried
from vplab_stimuli.objects.views import ViewSet

from vplab_model.replications.biscione.measures import CANDIDATES
from vplab_model.replications.biscione.settings import InvarianceSettings

_SHAPES_PER_TASK = 100


@dataclass(frozen=True)
class Objects:
    """The rendered objects of a study. No object is used both for training and for testing."""

    kind: str
    training: dict[int, ViewSet]
    """The training sets, by the number of objects in their largest class. Each smaller set is part of the larger
    ones."""
    tests: dict[str, ViewSet]
    """The test sets: `trained` has other objects of the trained classes, `novel` has objects of other classes, and
    `photos` has photographs."""

    def describe(self) -> dict[str, object]:
        """Return what identifies these objects, wherever their files lie."""
        sets = {f"training {size}": views for size, views in self.training.items()} | self.tests
        return {
            "kind": self.kind,
            "classes": {name: sorted(set(views.classes)) for name, views in self.tests.items()},
            "counts": {name: len(views) for name, views in sets.items()},
            "fingerprint": fingerprint({name: [file.name for file in views.files] for name, views in sets.items()}),
        }


class Selection(NamedTuple):
    """The meshes that a study uses."""

    catalogue: Catalogue
    by_role: dict[str, list[Shape]]
    """The meshes for `training`, those held back from the `trained` classes, and those of the `novel` classes."""

    @property
    def shapes(self) -> list[Shape]:
        """The meshes of all three roles."""
        return [shape for shapes in self.by_role.values() for shape in shapes]


def select_shapes(folder: Path, settings: InvarianceSettings) -> Selection:
    """Choose the meshes to train and to test on. A fifth of each trained class is held back for testing."""
    most_trained = max(settings.objects_per_class)
    most_tested = settings.test_objects_per_class
    if settings.objects is None:
        to_hold_back = min(max(most_trained // 4, 1), most_tested)  # a fifth of all is a quarter of the rest
        catalogue = procedural_catalogue(max(most_trained + to_hold_back, most_tested))
    else:
        catalogue = read_catalogue(folder / settings.objects)
    catalogue = catalogue.divided(settings.training_classes, settings.novel_classes)
    chosen: dict[str, list[Shape]] = {"training": [], "trained": [], "novel": []}
    for name in catalogue.training:
        shapes = catalogue.shapes[name]
        fifth = max(len(shapes) // 5, 1) if len(shapes) > 1 else 0  # a class's only object is trained on
        held = min(fifth, most_tested)
        chosen["trained"] += shapes[:held]
        chosen["training"] += shapes[held : held + most_trained]
    for name in catalogue.novel:
        chosen["novel"] += catalogue.shapes[name][:most_tested]
    return Selection(catalogue, chosen)


def _render_all(shapes: Sequence[Shape], side_px: int, cache: Path, *, workers: int) -> Iterator[Path | str]:
    """Yield the file of each shape's views, or why it has none."""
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
    """Return the rendering that the cache still lacks, as pieces of work for a cluster."""
    shapes = select_shapes(folder, settings).shapes
    side_px = settings.image_px
    cache = _cache(folder)
    parts = [shapes[start : start + _SHAPES_PER_TASK] for start in range(0, len(shapes), _SHAPES_PER_TASK)]
    left = [part for part in parts if not all(was_tried(shape, side_px, cache) for shape in part)]
    return [functools.partial(_render, part, side_px, cache) for part in left]


class _Rendered(NamedTuple):
    file: Path
    class_name: str


def _view_set(objects: Sequence[_Rendered], side_px: int) -> ViewSet:
    files = tuple(each.file for each in objects)
    return ViewSet(files, classes=tuple(each.class_name for each in objects), side_px=side_px)


def _usable(
    selection: Selection, outcomes: Iterable[Path | str], say: Callable[[str], None]
) -> dict[str, list[_Rendered]]:
    """Sort what was rendered by its role, and name the broken meshes and the copies that are left out."""
    roles = [role for role, shapes in selection.by_role.items() for _ in shapes]
    usable: dict[str, list[_Rendered]] = {role: [] for role in selection.by_role}
    first_seen: dict[Path, Shape] = {}
    for role, shape, outcome in zip(roles, selection.shapes, outcomes, strict=True):
        if isinstance(outcome, str):
            say(f"Skipped {shape.source}: {outcome}")
        elif first_seen.setdefault(outcome, shape) != shape:
            say(f"Skipped {shape.source}: it is a copy of {first_seen[outcome].source}.")
        else:
            usable[role].append(_Rendered(outcome, shape.class_name))
    return usable


def _training_sets(
    objects: Sequence[_Rendered], settings: InvarianceSettings, say: Callable[[str], None]
) -> dict[int, ViewSet]:
    """Return a training set for each value of `objects_per_class`, keyed by the size of its largest class."""
    classes = [list(members) for _, members in itertools.groupby(objects, key=lambda each: each.class_name)]
    largest = max(map(len, classes))
    sets = {}
    for size in settings.objects_per_class:
        if short := [f"{members[0].class_name} ({len(members)})" for members in classes if len(members) < size]:
            say(f"Fewer than {size} objects to train on in: {', '.join(short)}.")
        chosen = [each for members in classes for each in members[:size]]
        sets[min(size, largest)] = _view_set(chosen, settings.image_px)
    return sets


def prepare_objects(folder: Path, settings: InvarianceSettings, workers: int, output: Output) -> Objects:
    """Render whatever the cache in the study's `folder` lacks. Broken meshes and copies are named and skipped."""
    selection = select_shapes(folder, settings)
    cache = _cache(folder)
    photos = {}
    if settings.photos is not None:
        photos["photos"] = cache_photos(
            folder / settings.photos,
            side_px=settings.image_px,
            gain=settings.photo_gain,
            cache=cache,
            trained=selection.catalogue.training,
            say=output.say,
        )
    outcomes = []
    with output.progress("Rendering objects") as show:
        for outcome in _render_all(selection.shapes, settings.image_px, cache, workers=workers):
            outcomes.append(outcome)
            show(len(outcomes) / len(selection.shapes))
    usable = _usable(selection, outcomes, output.say)
    trained_classes = {each.class_name for each in usable["training"]}
    if len(trained_classes) < 2 or len(usable["novel"]) < CANDIDATES:
        raise UserError("Too few usable meshes: training needs two classes, and the novel ones five objects. Add more.")
    training = _training_sets(usable["training"], settings, output.say)
    tests = {}
    if len(usable["trained"]) >= CANDIDATES:
        tests["trained"] = _view_set(usable["trained"], settings.image_px)
    else:
        output.say("Fewer than five objects of the trained classes can be held back, so those classes are not tested.")
    tests["novel"] = _view_set(usable["novel"], settings.image_px)
    return Objects(selection.catalogue.kind, training, tests | photos)

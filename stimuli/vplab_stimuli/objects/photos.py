"""The photographs of ETH-80, masked, grey and scaled like the rendered views."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.provenance import fingerprint
from vplab_core.storage.files import checksum, write_atomic

from vplab_stimuli.objects.views import ViewSet, is_cached

_NAME = re.compile(r"(?P<class>[a-z]+)(?P<number>\d+)-(?P<inclination>\d{3})-(?P<azimuth>\d{3})\.png")
_INCLINATIONS_DEG = range(30, 116)
_LEFT_OUT = "tomato"  # in grey it cannot be told from an apple
_Viewpoint = tuple[int, int]
_Photos = dict[_Viewpoint, Path]


def _grey(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        limits.check_count(f"{path}, pixels", image.width * image.height, limits.PHOTO_PIXELS, "Shrink it.")
        return np.asarray(image.convert("L"))


def _mask_of(photo: Path) -> Path:
    return photo.parent / "maps" / f"{photo.stem}-map.png"


def _masked(photo: Path, *, side_px: int, gain: float) -> NDArray[np.uint8]:
    grey = _grey(photo)
    inside = _grey(_mask_of(photo)) > 127
    cut_out = Image.fromarray((grey * inside * gain).round().astype(np.uint8))
    return np.asarray(cut_out.resize((side_px, side_px), Image.Resampling.BILINEAR))


def _find(folder: Path) -> dict[tuple[str, int], _Photos]:
    """Return the photographs of each object, by its class and its number."""
    found: dict[tuple[str, int], _Photos] = defaultdict(dict)
    for path in sorted(folder.rglob("*.png")):
        match = _NAME.fullmatch(path.name)
        if match and match["class"] != _LEFT_OUT and int(match["inclination"]) in _INCLINATIONS_DEG:
            viewpoint = int(match["inclination"]), int(match["azimuth"])
            found[match["class"], int(match["number"])][viewpoint] = path
    return found


def _usual_viewpoints(objects: Collection[_Photos]) -> tuple[_Viewpoint, ...]:
    """Return the viewpoints that most objects have, so that a stray or missing file costs one object at most."""
    counts = Counter(viewpoint for photos in objects for viewpoint in photos)
    return tuple(sorted(viewpoint for viewpoint, count in counts.items() if count > len(objects) / 2))


def cache_photos(
    folder: Path, *, side_px: int, gain: float, cache: Path, trained: Collection[str], say: Callable[[str], None]
) -> ViewSet:
    """Prepare the photographs below `folder`, leaving out the classes that the networks are `trained` on."""
    found = _find(folder)
    if shared := {name for name, _ in found} & {name.casefold() for name in trained}:
        say(f"Photographs of {', '.join(sorted(shared))} are left out, because the networks train on that class.")
    viewpoints = _usual_viewpoints(found.values())
    files: list[Path] = []
    classes: list[str] = []
    for (name, number), photos in sorted(found.items()):
        if name in shared:
            continue
        try:
            if absent := set(viewpoints) - set(photos):
                raise UserError(f"it has no photograph from {min(absent)}")
            chosen = [photos[viewpoint] for viewpoint in viewpoints]
            key = fingerprint([gain, [checksum(file) for photo in chosen for file in (photo, _mask_of(photo))]])
            path = cache / f"{side_px}px" / f"photo-{key}.views"
            views = []
            if not is_cached(path, len(chosen), side_px):
                views = [_masked(photo, side_px=side_px, gain=gain) for photo in chosen]
        except (UserError, OSError, ValueError, Image.DecompressionBombError) as error:
            say(f"Skipped the photographs of {name}{number}: {error}.")
            continue
        if views:
            write_atomic(path, np.stack(views).tobytes(), sync=False)
        files.append(path)
        classes.append(name)
    if len(files) < 5 or not viewpoints:
        raise UserError(
            f"{folder} has {len(files)} usable objects, and a 5AFC trial needs five. Give the unpacked folder of "
            "ETH-80, with files such as apple1-090-045.png and maps/apple1-090-045-map.png."
        )
    return ViewSet(tuple(files), tuple(classes), side_px, viewpoints)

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

_NAME = re.compile(r"([a-z]+)(\d+)-(\d{3})-(\d{3})\.png")
_INCLINATIONS_DEG = range(30, 116)
_LEFT_OUT = "tomato"  # in grey it cannot be told from an apple


def _masked(photo: Path, mask: Path, side_px: int, gain: float) -> NDArray[np.uint8]:
    layers = []
    for path in (photo, mask):
        with Image.open(path) as image:
            limits.check_count(f"{path}, pixels", image.width * image.height, limits.PHOTO_PIXELS, "Shrink it.")
            layers.append(np.asarray(image.convert("L")))
    cut_out = Image.fromarray((layers[0] * (layers[1] > 127) * gain).round().astype(np.uint8))
    return np.asarray(cut_out.resize((side_px, side_px), Image.Resampling.BILINEAR))


def cache_photos(
    folder: Path, side_px: int, gain: float, cache: Path, trained: Collection[str], say: Callable[[str], None]
) -> ViewSet:
    """Prepare the photographs below `folder`, leaving out the classes that the networks are `trained` on."""
    found: dict[tuple[str, int], dict[tuple[int, int], Path]] = defaultdict(dict)
    for path in sorted(folder.rglob("*.png")):
        if (match := _NAME.fullmatch(path.name)) and match[1] != _LEFT_OUT and int(match[3]) in _INCLINATIONS_DEG:
            found[match[1], int(match[2])][int(match[3]), int(match[4])] = path
    if shared := {name for name, _ in found} & {name.casefold() for name in trained}:
        say(f"Photographs of {', '.join(sorted(shared))} are left out, because the networks train on that class.")
    # Those that most objects have, so that one stray or missing file costs one object at most.
    counts = Counter(viewpoint for photos in found.values() for viewpoint in photos)
    viewpoints = tuple(sorted(viewpoint for viewpoint, count in counts.items() if 2 * count > len(found)))
    files, classes = [], []
    for (name, number), photos in sorted(found.items()):
        if name in shared:
            continue
        try:
            if absent := set(viewpoints) - set(photos):
                raise UserError(f"it has no photograph from {min(absent)}")
            pairs = [(photos[v], photos[v].parent / "maps" / f"{photos[v].stem}-map.png") for v in viewpoints]
            key = fingerprint([gain, [checksum(path) for pair in pairs for path in pair]])
            path = cache / f"{side_px}px" / f"photo-{key}.views"
            views = None if is_cached(path, len(pairs), side_px) else [_masked(*p, side_px, gain) for p in pairs]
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

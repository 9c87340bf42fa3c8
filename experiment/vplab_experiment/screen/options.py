"""The layout of choices that are clicked on. The centre of the screen, where the pointer starts, is left free."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vplab_course.trial import Option, Scene
from vplab_stimuli.compose import Box

from vplab_experiment.screen.pictures import Painter, Picture

LABEL_DEG = 0.7
"""The height of a label's text."""
_CHARACTER_DEG = 0.45  # the width of one character of a label
_SMALLEST_DEG = 2.0  # the shortest side of a button, unless all must shrink to fit
_GAP_DEG = 0.5
_FREE_DEG = 0.8  # above and below the centre
_WIDTH = 0.94
"""The largest share of the screen's width that a row of choices may take."""
_HEIGHT = 0.38
"""The choices keep within this share of the screen's height from its centre, under the question."""
_PER_ROW = 5
_FILM_S = 1


class Button(NamedTuple):
    """One choice on the screen."""

    box: Box
    label: str
    picture: Picture | None


def buttons(options: Sequence[Option], painter: Painter, size_px: tuple[int, int]) -> list[Button]:
    """Lay the choices out in reading order. Pictures keep their size, unless they would not fit."""
    px_per_deg = painter.screen.pixels_per_degree()
    scenes = [Scene(duration_s=_FILM_S, elements=(option.element,)) for option in options if option.element]
    pictures = [painter.pictures(scene, whole=False, outline=painter.outline(scenes))[0] for scene in scenes]
    height = width = _SMALLEST_DEG * px_per_deg
    if pictures:
        height, width = (max(side, height) for side in pictures[0].frames[0].shape)
    else:
        width = max(width, (max(len(option.label) for option in options) + 2) * _CHARACTER_DEG * px_per_deg)
    gap, free = _GAP_DEG * px_per_deg, _FREE_DEG * px_per_deg
    fitting = max(int(_WIDTH * size_px[0] / (width + gap)), _PER_ROW if pictures else 1)
    per_row = max(_PER_ROW, math.ceil(len(options) / 4)) if pictures else 2 * _PER_ROW  # so a rating scale has one row
    rows = math.ceil(len(options) / min(fitting, per_row))
    columns = math.ceil(len(options) / rows)
    above = rows // 2
    room = (_HEIGHT * size_px[1] - free) / (rows - above) - gap
    scale = min(1, room / height, (_WIDTH * size_px[0] / columns - gap) / width)
    half_width, half_height = round(scale * width / 2), round(scale * height / 2)
    laid_out = []
    for number, option in enumerate(options):
        row, column = divmod(number, columns)
        x = round((column - (columns - 1) / 2) * (2 * half_width + gap))
        outward = above - 1 - row if row < above else row - above
        y = round((free + half_height + outward * (2 * half_height + gap)) * (1 if row < above else -1))
        box = Box(x - half_width, y - half_height, x + half_width, y + half_height)
        laid_out.append(Button(box, option.label, pictures[number].moved((x, y), scale) if pictures else None))
    return laid_out

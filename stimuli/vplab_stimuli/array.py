"""An array: rows and columns of any other stimulus, of which some may be odd."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from vplab_core import limits
from vplab_core.arrays import Array as Floats
from vplab_core.errors import UserError
from vplab_core.settings import Settings, validate

from vplab_stimuli.stimulus import PLACE_FIELDS, Frame, Grid, SignedContrast, Stimulus

RANDOM = "random"
_WORK_OF_A_CALL = 10_000  # in pixels' worth of arithmetic
RowAndColumn = Annotated[list[int], Field(min_length=2, max_length=2)]


class _OddCells(Settings):
    """The keys of `odd` that say where the odd items stand, and not how they look."""

    cells: list[RowAndColumn] = []
    moved_by: RowAndColumn = [0, 0]


class _Item(NamedTuple):
    """The usual or the odd item of an array."""

    stimulus: Stimulus
    turned_at_random: bool


def _built(values: dict[str, Any], table: str) -> _Item:
    """Build an item from its table, which is `item` or `odd`."""
    from vplab_stimuli.kinds import stimulus_class

    is_random = values.get("orientation_deg") == RANDOM
    kind = stimulus_class(str(values.get("kind", "bar")))
    if kind is Array or values.keys() & PLACE_FIELDS:
        raise UserError(f"{table} can be no array, and has no place of its own. Move the whole array instead.")
    return _Item(validate(kind, values | {"orientation_deg": 0} if is_random else values, "", table=table), is_random)


class Array(Stimulus):
    """Rows and columns of items, such as a texture of bars. Its size follows from them, so `size_deg` is ignored."""

    kind: str = "array"
    """The name that selects this stimulus."""
    contrast: SignedContrast = 0.5
    """The contrast of the items, unless `item` or `odd` gives its own."""
    rows: int = Field(7, ge=1, le=limits.ARRAY_SIDE)
    """The number of rows in the array."""
    columns: int = Field(7, ge=1, le=limits.ARRAY_SIDE)
    """The number of columns in the array."""
    spacing_deg: float = Field(1.0, gt=0, le=40)
    """The distance from one item's centre to the next."""
    jitter_deg: float = Field(0.0, ge=0, le=10)
    """On each trial, each item is moved at random by up to this much, both sideways and up or down."""
    item: dict[str, Any] = {}
    """The stimulus in each cell, as a table of its settings. If unset, it is a bar. Its orientation_deg may be
    "random", which gives each item an orientation of its own."""
    odd: dict[str, Any] = {}
    """The odd items, as a table of the settings in which they differ from the others. Its `cells` lists where they
    stand, each as [row, column], with [1, 1] at the top left. Its `moved_by = [rows, columns]` is added to each of
    those cells."""
    empty: list[RowAndColumn] = []
    """The cells that have no item, each as [row, column]."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            self._items()
            cells = {"odd.cells": self._odd_cells(), "empty": self.empty}
        except UserError as error:
            raise ValueError(str(error).rstrip(".")) from None
        for key, own in cells.items():
            for row, column in own:
                if not (1 <= row <= self.rows and 1 <= column <= self.columns):
                    raise ValueError(f"{key} has [{row}, {column}]; count from [1, 1] to [{self.rows}, {self.columns}]")
        if both := [cell for cell in cells["odd.cells"] if cell in self.empty]:
            raise ValueError(f"the cell {both[0]} is both odd and empty; remove it from one")
        return self

    def _odd_cells(self) -> list[list[int]]:
        if not self.odd:
            return []
        where = {key: value for key, value in self.odd.items() if key in _OddCells.model_fields}
        odd = validate(_OddCells, where, "", table="odd")
        return [[row + odd.moved_by[0], column + odd.moved_by[1]] for row, column in odd.cells]

    def _items(self) -> dict[str, _Item]:
        """Return the usual item, and the odd one if any. An odd item of another kind inherits only the contrast."""
        usual = {"contrast": self.contrast} | self.item
        items = {"item": _built(usual, "item")}
        if changes := {key: value for key, value in self.odd.items() if key not in _OddCells.model_fields}:
            is_alike = changes.get("kind") in (None, items["item"].stimulus.kind)
            items["odd"] = _built((usual if is_alike else {"contrast": usual["contrast"]}) | changes, "odd")
        return items

    def _inner(self, field: str) -> tuple[Stimulus, str] | None:
        """Return the item and its field, for a name such as "odd.orientation_deg"."""
        table, _, inner = field.partition(".")
        if not inner:
            return None
        items = self._items()
        return items.get(table, items["item"]).stimulus, inner

    @property
    def parts(self) -> list[Stimulus]:
        """The usual item, and the odd one if there is one."""
        return [item.stimulus for item in self._items().values()]

    def fields(self) -> dict[str, Any]:
        """Return every field that `set` may name. The items' are named like "item.contrast" and "odd.contrast"."""
        items = self._items()
        fields = super().fields() | {"odd.cells": self.odd.get("cells"), "odd.moved_by": self.odd.get("moved_by")}
        for table in ("item", "odd"):
            item, is_random = items.get(table, items["item"])
            own = item.values() | ({"orientation_deg": RANDOM} if is_random else {})
            fields |= {f"{table}.{key}": value for key, value in own.items()}
        return fields

    def with_fields(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with changes, which may reach into the items."""
        own: dict[str, Any] = {}
        for field, value in changes.items():
            table, _, inner = field.partition(".")
            own[table] = own.get(table, getattr(self, table)) | {inner: value} if inner else value
        return super().with_fields(own)

    def span(self, field: str) -> tuple[float, float]:
        """Return the range of a field, which may be an item's."""
        inner = self._inner(field)
        return inner[0].span(inner[1]) if inner else super().span(field)

    def smallest_step(self, field: str) -> float:
        """Return the smallest drawable change of a field, which may be an item's."""
        inner = self._inner(field)
        return inner[0].smallest_step(inner[1]) if inner else super().smallest_step(field)

    def look(self) -> object:
        """Return what decides the array's appearance. Odd items that look like the others do not count as odd."""
        looks = {name: (item.stimulus.look(), item.turned_at_random) for name, item in self._items().items()}
        odd = (looks["odd"], sorted(self._odd_cells())) if looks.get("odd", looks["item"]) != looks["item"] else None
        if odd is None and looks["item"][0] is None and not self.noise_sd:
            return None
        lattice = self.rows, self.columns, self.spacing_deg, self.jitter_deg, sorted(self.empty)
        return looks["item"], odd, lattice, self.noise_sd, self.rounded_position_deg

    @property
    def extent_deg(self) -> tuple[float, float]:
        """The array's width and height, including the outer items and their jitter."""
        margin = 2 * self.jitter_deg + max(part.diameter_deg for part in self.parts)
        return (self.columns - 1) * self.spacing_deg + margin, (self.rows - 1) * self.spacing_deg + margin

    @property
    def diameter_deg(self) -> float:
        """The array's diagonal, from corner to corner."""
        return math.hypot(*self.extent_deg)

    @property
    def reach_deg(self) -> float:
        """The distance from the centre to the far side of the outer items."""
        outer = (max(self.rows, self.columns) - 1) * self.spacing_deg / 2
        return outer + self.jitter_deg + max(part.reach_deg for part in self.parts)

    @property
    def darkest(self) -> float:
        """The lowest contrast of any item."""
        return min(part.darkest for part in self.parts)

    @property
    def peaks(self) -> tuple[float, float]:
        """The bounds on the items' contrast. They are unknown if items may overlap, because their contrasts add."""
        parts = self.parts
        if self.spacing_deg - 2 * self.jitter_deg < max(part.diameter_deg for part in parts):
            return -math.inf, math.inf
        return min(part.peaks[0] for part in parts), max(part.peaks[1] for part in parts)

    @property
    def moves(self) -> bool:
        """Whether any item moves."""
        return any(part.moves for part in self.parts)

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if an item is too fine."""
        faults = (part.too_fine(pixels_per_degree) for part in self.parts)
        return next(filter(None, faults), None) or super().too_fine(pixels_per_degree)

    def work(self, pixels_per_degree: float, frames: int) -> float:
        """Estimate the cost of drawing each item by itself and adding it to the frame."""
        item = max(part.work(pixels_per_degree, frames) for part in self.parts)
        return super().work(pixels_per_degree, frames) + self.rows * self.columns * (4 * item + _WORK_OF_A_CALL)

    def _centres(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Return the centres of the usual and of the odd items, each as (items, 2)."""
        row, column = np.indices((self.rows, self.columns))
        centres = self.spacing_deg * np.dstack([column - (self.columns - 1) / 2, (self.rows - 1) / 2 - row])
        centres += rng.uniform(-self.jitter_deg, self.jitter_deg, centres.shape)
        holds = np.full((self.rows, self.columns), "item", dtype=object)
        for name, cells in (("odd", self._odd_cells() if "odd" in self._items() else []), ("empty", self.empty)):
            for cell_row, cell_column in cells:
                holds[cell_row - 1, cell_column - 1] = name
        return {name: centres[holds == name] for name in ("item", "odd")}

    def draw(self, grid: Grid, rng: np.random.Generator) -> Iterator[Frame]:
        """Yield the frames. Each item lies exactly where its jitter puts it, between pixels too, and overlaps add."""
        centres = self._centres(rng)
        patches = [_patches(item, centres[name], grid, rng) for name, item in self._items().items()]
        for number in range(max(len(each.values) for each in patches)):
            pixels = np.concatenate([each.pixels for each in patches])
            values = np.concatenate([each.values[number % len(each.values)] for each in patches])
            yield np.asarray(np.bincount(pixels, values, minlength=math.prod(grid.shape)), float).reshape(grid.shape)


class _Patches(NamedTuple):
    """All items of one sort: the flat indices of their pixels in the array's frame, and their contrasts per frame."""

    pixels: NDArray[np.intp]
    values: list[Frame]


def _patches(item: _Item, centres: Floats, grid: Grid, rng: np.random.Generator) -> _Patches:
    """Draw an item at each of some centres, on a small patch of the grid around each."""
    stimulus = item.stimulus
    reach_px = math.ceil(stimulus.reach_deg / grid.pixel_deg) + 1
    near = np.arange(-reach_px, reach_px + 1)
    # Shaped (items, rows near an item, columns near it).
    x, y = centres.T[:, :, None, None]
    column = np.rint((x - grid.x_deg[0, 0]) / grid.pixel_deg).astype(np.intp) + near
    row = np.rint((grid.y_deg[0, 0] - y) / grid.pixel_deg).astype(np.intp) + near[:, None]
    x_deg = grid.x_deg[0, 0] + column * grid.pixel_deg - x
    y_deg = grid.y_deg[0, 0] - row * grid.pixel_deg - y
    turns_deg = rng.uniform(0, 360, x.shape) if item.turned_at_random else np.zeros(x.shape)
    if not len(centres):
        frames = [np.zeros((0, len(near), len(near)))]
    elif stimulus.pointwise and not stimulus.noise_sd:  # all at once, each on a grid that is turned the other way
        own = grid._replace(x_deg=x_deg.astype(np.float32), y_deg=y_deg.astype(np.float32))
        frames = [np.asarray(stimulus.draw(own.turned(turns_deg.astype(np.float32)), rng))]
    else:
        movies = []
        for own_x, own_y, turn_deg in zip(x_deg, y_deg, turns_deg.ravel().tolist(), strict=True):
            turned = stimulus.with_fields({"orientation_deg": turn_deg}) if item.turned_at_random else stimulus
            movies.append(list(turned.frames(grid._replace(x_deg=own_x, y_deg=own_y), rng)))
        frames = [np.array(frame) for frame in zip(*movies, strict=True)]
    rows, columns = grid.shape
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    return _Patches((row * columns + column)[inside], [frame[inside] for frame in frames])

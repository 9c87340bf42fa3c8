"""From luminances to pixel values, in software: setting the graphics card's gamma fails on second monitors."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomlkit
from numpy.typing import ArrayLike, NDArray
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_core.provenance import timestamp
from vplab_core.spreadsheets.sheets import read_sheet
from vplab_core.storage.files import read_text, write_atomic
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import Frame, Stimulus

from vplab_experiment.needs import Needs
from vplab_experiment.rig import CHANNELS, LuminanceSettings

Colour = tuple[int, int, int]
Readings = dict[str, list[tuple[int, float]]]
LEVELS = (*range(0, 256, 16), 255)
_GAMMA = 2.2
_NOMINAL_PEAKS = {"grey": 120.0, "red": 25.5, "green": 85.8}  # an sRGB screen, where there are no readings
_FEWEST_STEPS = 4  # of grey, for an undithered peak to be within an eighth of its contrast
_BLACK = 0.01  # of the background: no screen is quite black, so a contrast of 1 may fall this short


class Wanted(NamedTuple):
    """A luminance that a study needs, the pixel value chosen for it, and what that gives."""

    what: str
    channel: str
    wanted: float
    level: int
    given: float


def colour(channel: str, level: int) -> Colour:
    """Return a channel's pixel value as red, green and blue."""
    return level * (channel != "green"), level * (channel != "red"), level * (channel == "grey")


class Palette:
    """The luminance of each pixel value, measured or, on an uncalibrated rig, nominal."""

    def __init__(self, settings: LuminanceSettings) -> None:
        from scipy.interpolate import PchipInterpolator

        self.settings = settings
        self.tables: dict[str, Array] = {}
        for channel in CHANNELS:
            levels, readings = np.array(getattr(settings, channel) or [(0, 0), (255, _NOMINAL_PEAKS[channel])]).T
            # Interpolated on an axis on which a usual screen is a straight line, and never falling.
            curve = PchipInterpolator((levels / 255) ** _GAMMA, np.maximum.accumulate(readings))
            self.tables[channel] = curve((np.arange(256) / 255) ** _GAMMA)
        self.background = self.colour("grey", settings.background)
        self.colours = {
            "dark": self.colour("grey", settings.fixation),
            "light": colour("grey", 255),
            "grey": self.colour("grey", settings.placeholders),
            "red": self.colour("red", settings.targets),
            "green": self.colour("green", settings.targets),
        }
        """Those of the fixation point and of the targets."""

    def levels(self, channel: str, luminance: ArrayLike) -> NDArray[np.uint8]:
        """Return the pixel values that come nearest."""
        table = self.tables[channel]
        return np.asarray(np.searchsorted((table[1:] + table[:-1]) / 2, luminance), dtype=np.uint8)

    def colour(self, channel: str, luminance: float) -> Colour:
        """Return the colour that comes nearest."""
        return colour(channel, int(self.levels(channel, luminance)))

    def pixels(
        self, frames: Iterable[Frame], dither: np.random.Generator | None
    ) -> tuple[list[NDArray[np.uint8]], float]:
        """Return frames of contrast as grey levels, and the share of the drawn pixels that lie beyond black or white.

        With `dither`, a pixel takes the level below or above at random, such that its expected luminance is exact.
        Only the pixels that differ from the frame before are worked out, which keeps moving dots quick.
        """
        table, grey = self.tables["grey"], self.background[0]
        shown: list[NDArray[np.uint8]] = []
        before: Frame | float = 0.0
        drawn = clipped = 0
        for frame in frames:
            changed = np.flatnonzero(frame != before)
            luminance = table[grey] * (1 + frame.take(changed).astype(np.float64))
            levels = shown[-1].copy() if shown else np.full(frame.shape, grey, np.uint8)
            if dither is None:
                levels.put(changed, self.levels("grey", luminance))
            else:
                between = np.interp(luminance, table, np.arange(len(table)))
                levels.put(changed, (between + dither.random(len(changed))).astype(np.uint8))
            drawn += len(changed)
            clipped += int(np.count_nonzero((luminance < table[0]) | (luminance > table[-1])))
            shown.append(levels)
            before = frame
        return shown, clipped / max(drawn, 1)

    def shown_contrast(self, stimulus: Stimulus) -> float:
        """Return the contrast that a stimulus's peak gets: no more than white, and a whole level unless dithered."""
        table = self.tables["grey"]
        background = table[self.background[0]]
        peak = min(background * (1 + stimulus.contrast), table[-1])
        return float((peak if stimulus.dither else table[self.levels("grey", peak)]) / background - 1)

    def report(self, needs: Needs) -> list[Wanted]:
        """List the luminances that a study needs."""
        settings, stimuli = self.settings, _stimuli(needs)
        masks = [task.stimulus.mask_contrast for task in needs.tasks if task.trial.mask_s]
        lightest = max([*(stimulus.contrast for stimulus in stimuli), *masks])
        darkest = min([*(stimulus.darkest for stimulus in stimuli), *(-contrast for contrast in masks)])
        name = "Gabor" if all(isinstance(stimulus, Gabor) for stimulus in stimuli) else "stimulus"
        wanted = [
            ("the background", "grey", settings.background),
            (f"the {name}'s peak", "grey", settings.background * (1 + lightest)),
        ]
        if darkest < 0:
            wanted.append((f"the {name}'s trough", "grey", settings.background * max(1 + darkest, _BLACK)))
        if needs.colours:
            wanted += [
                ("the placeholders", "grey", settings.placeholders),
                ("the red target", "red", settings.targets),
                ("the green target", "green", settings.targets),
            ]
        levels = [int(self.levels(channel, value)) for _, channel, value in wanted]
        return [Wanted(*row, level, self.tables[row[1]][level]) for row, level in zip(wanted, levels, strict=True)]

    def faults(self, needs: Needs) -> list[str]:
        """Say which of a study's luminances and contrasts the screen cannot give."""
        faults = []
        for row in self.report(needs):
            table = self.tables[row.channel]
            if not table[0] <= row.wanted <= table[-1]:
                faults.append(
                    f"{row.what.capitalize()} needs {row.wanted:.1f} cd/m², and {row.channel} spans {table[0]:.1f} to "
                    f"{table[-1]:.1f}. Change the monitor's brightness and calibrate again, or change [luminance] in "
                    "rig.toml."
                )
        for contrast in sorted({s.contrast for s in _stimuli(needs) if s.contrast and not s.dither}):
            grey = self.background[0]
            steps = int(self.levels("grey", self.tables["grey"][grey] * (1 + contrast))) - grey
            if steps < _FEWEST_STEPS:
                faults.append(
                    f"contrast = {contrast:g} spans {steps} steps of grey, too few to show it. Raise it, or use the "
                    "long form of study.toml with stimulus.dither = true."
                )
        return faults


def _stimuli(needs: Needs) -> list[Stimulus]:
    references = [reference for task in needs.tasks if task.trial.reference != "none" for reference in task.references]
    return [*(stimulus for task in needs.tasks for stimulus in task.extreme_stimuli()), *references]


def read_readings(path: Path, decimal: str | None, channels: Iterable[str]) -> Readings:
    """Read a photometer's table, with a column for the level and one for each channel. Repeated levels are averaged."""
    sheet = read_sheet(path, ("level", "gray", *CHANNELS), decimal=decimal)
    levels = sheet.numbers("level", required=True)
    sheet.refuse("level", ~levels.isin(range(256)), "is no pixel value. Use whole numbers from 0 to 255.")
    readings: Readings = {channel: [] for channel in CHANNELS}  # older readings of a channel would no longer hold
    for channel in CHANNELS if sheet.matches("red") and sheet.matches("green") else channels:
        name = "gray" if channel == "grey" and sheet.matches("gray") else channel
        values = sheet.numbers(name)
        sheet.refuse(name, values < 0, "is negative. Give luminances in cd/m².")
        readings[channel] = [(int(level), float(v)) for level, v in values.groupby(levels).mean().dropna().items()]
        if not readings[channel]:
            raise UserError(f"{path}: the column '{name}' is empty. Measure that channel too.")
    return readings


def save_readings(path: Path, settings: LuminanceSettings) -> None:
    """Put the readings into rig.toml, keeping its comments."""
    document = tomlkit.parse(read_text(path, limits.SETTINGS_BYTES))
    table = document.setdefault("luminance", tomlkit.table())
    table["measured"] = timestamp()
    for channel in CHANNELS:
        table[channel] = settings.plain()[channel]
    write_atomic(path, tomlkit.dumps(document))

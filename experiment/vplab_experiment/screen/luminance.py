"""From luminances to pixel values.

Gamma is corrected here, in software, because setting the graphics card's gamma table fails on second monitors.
"""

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
from vplab_core.spreadsheets.reading import read_sheet
from vplab_core.storage.files import write_atomic
from vplab_core.storage.text import read_text
from vplab_course.task import Task, distinct
from vplab_course.template import TemplateTask
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.stimulus import Frame, Stimulus

from vplab_experiment.needs import Needs
from vplab_experiment.rig import CHANNELS, LuminanceSettings
from vplab_experiment.screen.layout import stimuli_to_check

Colour = tuple[int, int, int]
Readings = dict[str, list[tuple[int, float]]]
LEVELS = (*range(0, 256, 16), 255)
"""The pixel values at which a photometer is read."""
USUAL_GAMMA = 2.2
_NOMINAL_PEAKS = {"grey": 120.0, "red": 25.5, "green": 85.8}  # an sRGB screen, where there are no readings
_FEWEST_STEPS = 4  # of grey, so that rounding changes an undithered contrast by an eighth at most
_LEGIBLE_STEPS = 64  # of grey, between the background and what is written on it
_LIGHT_INK = 200
_RIGHT, _WRONG = (0, 255, 0), (170, 0, 0)  # they differ in luminance too, for colour-blind observers
_BLACK = 0.01  # of the background: no screen is quite black, so a contrast of 1 may fall this short


class NeededLuminance(NamedTuple):
    """A luminance that a study needs, the pixel value chosen for it, and what that gives."""

    what: str
    channel: str
    wanted: float
    level: int
    given: float


def colour(channel: str, level: int) -> Colour:
    """Return a channel's pixel value as red, green and blue."""
    return {"grey": (level, level, level), "red": (level, 0, 0), "green": (0, level, 0)}[channel]


class Palette:
    """The luminance of each pixel value, as measured, or as on a usual screen if the rig is not calibrated.

    `background` is a task's own background luminance in cd/m², if it has one. 0 means the screen's black.
    """

    def __init__(self, settings: LuminanceSettings, background: float | None = None) -> None:
        from scipy.interpolate import PchipInterpolator

        self.settings = settings
        self.tables: dict[str, Array] = {}
        for channel in CHANNELS:
            levels, readings = np.array(getattr(settings, channel) or [(0, 0), (255, _NOMINAL_PEAKS[channel])]).T
            # On this axis a usual screen's readings lie on a straight line. The running maximum removes any dips.
            curve = PchipInterpolator((levels / 255) ** USUAL_GAMMA, np.maximum.accumulate(readings))
            self.tables[channel] = curve((np.arange(256) / 255) ** USUAL_GAMMA)
        self.background = self.colour("grey", settings.background if background is None else background)
        grey = self.tables["grey"]
        self._background_cd_m2 = float(grey[self.background[0]])
        self._wanted_cd_m2 = settings.background if background is None else background or self._background_cd_m2
        """The background that was asked for, which the nearest pixel value only comes close to."""
        self._unit_cd_m2 = float(grey[-1]) - self._background_cd_m2 if background == 0 else self._background_cd_m2
        """The luminance that a contrast of 1 adds."""
        ink = self.colour("grey", settings.fixation)
        self.is_dark = max(ink[0], self.background[0]) < 128 and abs(ink[0] - self.background[0]) < _LEGIBLE_STEPS
        """Whether the background is too dark for a dark fixation point and text, which are then light instead."""
        self.colours = {
            "background": self.background,
            "dark": colour("grey", _LIGHT_INK) if self.is_dark else ink,
            "right": _RIGHT,
            "wrong": _WRONG,
            "light": colour("grey", 255),
            "grey": self.colour("grey", settings.placeholders),
            "red": self.colour("red", settings.targets),
            "green": self.colour("green", settings.targets),
        }
        """The colours of the background, the fixation point and the targets, by the names that scenes use."""

    @property
    def contrast_range(self) -> tuple[float, float]:
        """The contrasts of the screen's black and of its white. A black that is nearly no light counts as −1."""
        table = self.tables["grey"]
        if not self._unit_cd_m2:
            return 0, 0
        low, high = (table[[0, -1]] - self._background_cd_m2) / self._unit_cd_m2
        return -1 if low <= _BLACK - 1 else float(low), float(high)

    def levels(self, channel: str, luminance: ArrayLike) -> NDArray[np.uint8]:
        """Find the pixel values whose luminances come nearest.

        Parameters
        ----------
        channel
            "grey", "red" or "green".
        luminance
            In cd/m², of any shape.

        Returns
        -------
        ndarray of uint8
            Of the same shape. What the screen cannot reach becomes 0 or 255.
        """
        table = self.tables[channel]
        return np.asarray(np.searchsorted((table[1:] + table[:-1]) / 2, luminance), dtype=np.uint8)

    def colour(self, channel: str, luminance: float) -> Colour:
        """Return the colour that comes nearest."""
        return colour(channel, int(self.levels(channel, luminance)))

    def pixels(
        self, frames: Iterable[Frame], dither: np.random.Generator | None, *, refreshes: int = 1
    ) -> tuple[list[NDArray[np.uint8]], float]:
        """Turn frames of contrast into grey levels.

        Luminance = background · (1 + contrast). On a black background, a contrast is instead a share of the range
        from black to white. Only the pixels that differ from the frame before are worked out, which keeps moving dots
        quick.

        Parameters
        ----------
        frames
            Contrasts, each of shape (rows, columns). 0 is the background, and −1 is no light.
        dither
            If given, a pixel takes the level below or above at random, such that its expected luminance is exact.
            That is drawn anew for each frame, because a pattern that stayed would be seen as static noise.
        refreshes
            How many dithered frames are made of a picture that stands still.

        Returns
        -------
        levels : list of ndarray of uint8
            The pixel values of each frame, of shape (rows, columns).
        clipped : float
            The share of the drawn pixels that lie beyond the screen's black or white.
        """
        table = self.tables["grey"]
        shown: list[NDArray[np.uint8]] = []
        before: Frame | float = 0.0
        drawn = clipped = 0
        for frame in frames:
            if not shown:
                exact = np.zeros(frame.size)  # each pixel's level, which with dither may lie between two
            changed = np.flatnonzero(frame != before)
            luminance = self._background_cd_m2 + self._unit_cd_m2 * frame.take(changed).astype(np.float64)
            exact[changed] = (
                np.interp(luminance, table, range(len(table))) if dither else self.levels("grey", luminance)
            )
            lit = np.flatnonzero(frame != 0)
            shown.append(self._rounded(frame.shape, lit, exact[lit], dither))
            drawn += len(changed)
            clipped += int(np.count_nonzero((luminance < table[0]) | (luminance > table[-1])))
            before = frame
        if dither and len(shown) == 1:
            levels = exact[lit]
            shown += [self._rounded(frame.shape, lit, levels, dither) for _ in range(refreshes - 1)]
        return shown, clipped / max(drawn, 1)

    def _rounded(
        self, shape: tuple[int, ...], lit: NDArray[np.intp], levels: Array, dither: np.random.Generator | None
    ) -> NDArray[np.uint8]:
        """Return a frame of background, in which the pixels with the flat indices `lit` have these levels."""
        frame = np.full(shape, self.background[0], np.uint8)
        if dither:
            jitter = dither.random(len(lit))
            levels = np.add(levels, jitter, out=jitter)
        frame.ravel()[lit] = levels.astype(np.uint8)
        return frame

    def shown_contrast(self, stimulus: Stimulus) -> float:
        """Return the contrast that a stimulus's peak really gets, once clipped at white and, if undithered, rounded."""
        table = self.tables["grey"]
        peak = min(self._background_cd_m2 + self._unit_cd_m2 * stimulus.contrast, table[-1])
        if not stimulus.dither:
            peak = table[self.levels("grey", peak)]
        return float((peak - self._background_cd_m2) / self._unit_cd_m2)

    def _needed(self, what: str, channel: str, luminance: float) -> NeededLuminance:
        level = int(self.levels(channel, luminance))
        return NeededLuminance(
            what=what, channel=channel, wanted=luminance, level=level, given=self.tables[channel][level]
        )

    def _by_background(self, needs: Needs) -> list[tuple["Palette", list[Task]]]:
        """Divide the tasks by their background, each with its own palette."""
        tasks: dict[float | None, list[Task]] = {}
        for task in distinct(needs.tasks):
            tasks.setdefault(task.trial.background, []).append(task)
        return [(Palette(self.settings, background), alike) for background, alike in tasks.items()]

    def needed_greys(self, tasks: list[Task]) -> list[tuple[str, str, float]]:
        """List the greys that tasks need, each as its name, its channel and its luminance in cd/m².

        They are the background, and the peak and the trough of the template's stimuli. The stimuli of a task that
        writes its own scenes are checked in `trying`.
        """
        wanted = [("the background", "grey", self._wanted_cd_m2)]
        templates = [task for task in tasks if isinstance(task, TemplateTask)]
        if not templates:
            return wanted
        stimuli = stimuli_to_check(templates)
        masks = [task.stimulus.mask_contrast for task in templates if task.trial.mask_s]
        lightest = max([*(stimulus.contrast for stimulus in stimuli), *masks])
        darkest = min([*(stimulus.darkest for stimulus in stimuli), *(-contrast for contrast in masks)])
        name = "Gabor" if all(isinstance(stimulus, Gabor) for stimulus in stimuli) else "stimulus"
        unit = self._wanted_cd_m2 if self._unit_cd_m2 == self._background_cd_m2 else self._unit_cd_m2
        wanted.append((f"the {name}'s peak", "grey", self._wanted_cd_m2 + unit * lightest))
        if darkest < 0:
            wanted.append((f"the {name}'s trough", "grey", self._wanted_cd_m2 + unit * max(darkest, _BLACK - 1)))
        return wanted

    def needed_luminances(self, needs: Needs) -> list[NeededLuminance]:
        """List the luminances that a study needs."""
        settings = self.settings
        wanted = [row for palette, tasks in self._by_background(needs) for row in palette.needed_greys(tasks)]
        if needs.colours:
            wanted += [
                ("the placeholders", "grey", settings.placeholders),
                ("the red target", "red", settings.targets),
                ("the green target", "green", settings.targets),
            ]
        return [self._needed(what, channel, luminance) for what, channel, luminance in wanted]

    def faults(self, needs: Needs) -> list[str]:
        """Say which of a study's luminances and contrasts the screen cannot give."""
        faults = []
        for row in self.needed_luminances(needs):
            table = self.tables[row.channel]
            if not table[0] <= row.wanted <= table[-1]:
                faults.append(
                    f"{row.what.capitalize()} needs {row.wanted:.1f} cd/m², "
                    f"and {row.channel} spans {table[0]:.1f} to {table[-1]:.1f}. "
                    "Change the monitor's brightness and calibrate again, or change [luminance] in rig.toml."
                )
        return faults + self.faint_contrasts(needs)

    def faint_contrasts(self, needs: Needs) -> list[str]:
        """Say which of a study's contrasts are too faint to be shown, each on its own task's background."""
        return [fault for palette, tasks in self._by_background(needs) for fault in palette.too_faint(tasks)]

    def too_faint(self, tasks: list[Task]) -> list[str]:
        """Say which undithered contrasts span too few steps of grey to be shown."""
        faults = []
        undithered = (part for stimulus in stimuli_to_check(tasks) if not stimulus.dither for part in stimulus.parts)
        for contrast in sorted({stimulus.contrast for stimulus in undithered if stimulus.contrast}):
            steps = abs(
                int(self.levels("grey", self._background_cd_m2 + self._unit_cd_m2 * contrast)) - self.background[0]
            )
            if steps < _FEWEST_STEPS:
                faults.append(
                    f"contrast = {contrast:g} spans {steps} steps of grey, too few to show it. "
                    "Raise it, or set stimulus.dither = true."
                )
        return faults


def nominal(gamma: float) -> LuminanceSettings:
    """Return the settings of a screen of which only the gamma is known. Its white is taken to be that of sRGB."""
    white = _NOMINAL_PEAKS["grey"]
    return LuminanceSettings(grey=tuple((level, round(white * (level / 255) ** gamma, 4)) for level in LEVELS))


def read_readings(path: Path, decimal: str | None, channels: Iterable[str]) -> Readings:
    """Read a photometer's table, with a column for the level and one for each channel. Repeated levels are averaged."""
    sheet = read_sheet(path, ("level", "gray", *CHANNELS), decimal=decimal)
    levels = sheet.numbers("level", required=True)
    sheet.refuse("level", ~levels.isin(range(256)), "is no pixel value. Use whole numbers from 0 to 255.")
    readings: Readings = {channel: [] for channel in CHANNELS}  # one that is not read loses its old readings
    if sheet.matches("red") and sheet.matches("green"):
        channels = CHANNELS
    for channel in channels:
        name = "gray" if channel == "grey" and sheet.matches("gray") else channel
        values = sheet.numbers(name)
        sheet.refuse(name, values < 0, "is negative. Give luminances in cd/m².")
        means = values.groupby(levels).mean().dropna()
        readings[channel] = [(int(level), float(mean)) for level, mean in zip(means.index, means, strict=True)]
        if not readings[channel]:
            raise UserError(f"{path}: the column '{name}' is empty. Measure that channel too.")
    return readings


def _save(path: Path, values: dict[str, object]) -> None:
    """Change [luminance] in rig.toml, keeping its comments. A key whose value is None is removed."""
    document = tomlkit.parse(read_text(path, limits.SETTINGS_BYTES))
    table = document.setdefault("luminance", tomlkit.table())
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    write_atomic(path, tomlkit.dumps(document))


def save_readings(path: Path, settings: LuminanceSettings, *, gamma_table: str | None) -> None:
    """Put the readings into rig.toml, with the fingerprint of their gamma table if that is known."""
    readings = {channel: settings.plain()[channel] for channel in CHANNELS}
    _save(path, {"measured": timestamp(), "gamma_table": gamma_table, **readings})


def save_gamma_table(path: Path, gamma_table: str) -> None:
    """Add the fingerprint of a gamma table to the readings in rig.toml."""
    _save(path, {"gamma_table": gamma_table})

"""The Gabor. One function draws it for the booth and for the networks."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from vplab_core.arrays import Array

from vplab_stimuli.stimulus import Frame, Grid, Stimulus

Carrier = Literal["monopolar", "half-wave", "bipolar"]
SIGMAS_PER_SIZE = 6


def gabor(
    x_deg: ArrayLike,
    y_deg: ArrayLike,
    *,
    orientation_deg: ArrayLike,
    frequency_cpd: ArrayLike,
    phase_deg: ArrayLike,
    size_deg: ArrayLike,
    carrier: Carrier = "monopolar",
) -> Array:
    """Return a Gabor's modulation. All arguments but the carrier broadcast.

    The monopolar form (Manenti, Dizaji and Schwiedrzik, 2023) is ``exp(−r²/2σ²) · max(0, sin(2πf·u + φ))²``,
    where ``u = x·cosθ + y·sinθ``.

    Parameters
    ----------
    x_deg, y_deg : array_like
        Positions relative to the centre, with x rightward and y up.
    orientation_deg : array_like
        θ, the wave vector's direction, counterclockwise from rightward. 0° gives vertical stripes.
    frequency_cpd : array_like
        f, in cycles per degree.
    phase_deg : array_like
        φ, the phase of the sine at the centre.
    size_deg : array_like
        The diameter, 6σ.
    carrier : {"monopolar", "half-wave", "bipolar"}
        "half-wave" leaves out the square, and "bipolar" the rectification too.

    Returns
    -------
    ndarray, of the broadcast shape
        From 0 to 1, or from −1 to 1 if the carrier is bipolar.
    """
    x, y = np.asarray(x_deg), np.asarray(y_deg)
    theta = np.radians(orientation_deg)
    along = x * np.cos(theta) + y * np.sin(theta)
    wave = np.sin(2 * np.pi * np.asarray(frequency_cpd) * along + np.radians(phase_deg))
    if carrier != "bipolar":
        wave = np.maximum(wave, 0)
    if carrier == "monopolar":
        wave = wave**2
    sigma = np.asarray(size_deg) / SIGMAS_PER_SIZE
    return np.asarray(np.exp(-(x**2 + y**2) / (2 * sigma**2)) * wave, dtype=np.float64)


class Gabor(Stimulus):
    """A grating under a Gaussian envelope. size_deg is six standard deviations, and contrast is that at the peak."""

    kind: str = "gabor"
    """The name that selects this stimulus."""
    orientation_deg: float = Field(0.0, ge=-720, le=720)
    """The orientation, counterclockwise: 0 is vertical stripes. Formally it is the direction of the wave vector, from
    rightward."""
    reference_shift_deg: float = Field(0.0, ge=-180, le=180)
    """An angle that is added to orientation_deg. Use it to turn an orientation that is drawn for each person or
    counterbalanced, such as by 90° for a test of transfer."""
    frequency_cpd: float = Field(2.0, gt=0, le=60)
    """Spatial frequency, in cycles per degree."""
    phase_deg: float | Literal["random"] = "random"
    """The grating's phase at the centre, or "random" for a new phase each time that it is shown."""
    carrier: Carrier = "bipolar"
    """The grating's waveform. "bipolar" is a sine, so that the contrast is Michelson's. "half-wave" keeps only the
    sine's light half, and "monopolar" is the square of that half."""

    @property
    def period_deg(self) -> float:
        """Half a turn if the phase is random, because half a turn changes only the phase. Otherwise a whole turn."""
        return 180 if self.phase_deg == "random" else 360

    @property
    def reach_deg(self) -> float:
        """Four standard deviations, where the envelope is below one grey level."""
        return self.size_deg * 4 / SIGMAS_PER_SIZE

    @property
    def darkest(self) -> float:
        """The lowest contrast of any pixel. Only the bipolar carrier goes below the background."""
        return -self.contrast if self.carrier == "bipolar" else 0

    @property
    def tilt_deg(self) -> float:
        """The orientation with its shift."""
        return self.orientation_deg + self.reference_shift_deg

    def at_phase(self, phase_deg: float) -> Self:
        """Return the Gabor at this phase, if its own is random."""
        return self.with_fields({"phase_deg": phase_deg}) if self.phase_deg == "random" else self

    def bounds(self, grid: Grid) -> tuple[Frame, Frame]:
        """Return each pixel's lowest and highest contrast. At a random phase, any pixel may reach the envelope."""
        if self.phase_deg != "random":
            return super().bounds(grid)
        envelope = np.exp(-(grid.x_deg**2 + grid.y_deg**2) / (2 * (self.size_deg / SIGMAS_PER_SIZE) ** 2))
        return self.darkest * envelope, self.contrast * envelope

    def too_fine(self, pixels_per_degree: float) -> str | None:
        """Also complain if a cycle has fewer than two pixels."""
        if self.frequency_cpd > pixels_per_degree / 2:
            return f"frequency_cpd = {self.frequency_cpd:g} is finer than the screen's pixels. Lower it"
        return super().too_fine(pixels_per_degree)

    def draw(self, grid: Grid, rng: np.random.Generator) -> Frame:
        """Return the one frame of contrast, as (rows, columns)."""
        return self.contrast * gabor(
            grid.x_deg,
            grid.y_deg,
            orientation_deg=self.tilt_deg,
            frequency_cpd=self.frequency_cpd,
            phase_deg=rng.uniform(0, 360) if self.phase_deg == "random" else self.phase_deg,
            size_deg=self.size_deg,
            carrier=self.carrier,
        )

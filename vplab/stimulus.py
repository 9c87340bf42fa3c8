"""One Gabor, as the booth or the network shows it."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from vplab_core.errors import UserError, choose
from vplab_core.settings import read_settings
from vplab_core.system.own_code import importing_from
from vplab_course.forms.design import Condition
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_model.learning.images import Canvas, to_levels
from vplab_stimuli.gabor import Gabor

from vplab.presets import PRESETS
from vplab.settings import ShortStudy, read_study


def render_stimulus(
    target: str,
    *,
    orientation_deg: float,
    frequency_cpd: float,
    phase_deg: float = 0,
    study: str | os.PathLike[str] | None = None,
) -> NDArray[np.uint8]:
    """Return grey levels, row 0 at the top: the `network`'s whole canvas, or the patch that the `booth` draws.

    All else about the Gabor is as in the `study`'s settings, or else as in the paper.

    >>> import vplab
    >>> image = vplab.render_stimulus("network", orientation_deg=0, frequency_cpd=1, phase_deg=90)
    >>> image.shape, int(image[0, 0])
    ((224, 224), 127)
    """
    folder = None if study is None else Path(study)
    settings = read_study(folder / "study.toml") if folder else ShortStudy.model_validate(PRESETS["paper"])
    if not isinstance(settings, ShortStudy):
        remedy = "See its stimuli with `vplab preview` or `Study.stimulus`."
        raise UserError(f"{study} has a design in the long form. {remedy}")
    condition = settings.stimulus.changed("The stimulus", frequency_cpd=frequency_cpd, phase_deg=phase_deg)
    if not np.isfinite(orientation_deg):
        raise UserError(f"The orientation is {orientation_deg}. Give it in degrees.")
    if choose("target", target, ("booth", "network")) == "booth":
        rig = read_settings(RigSettings, folder / "rig.toml") if folder else RigSettings()
        return _for_booth(settings, rig, condition, orientation_deg)
    with importing_from(folder or Path(), [settings.network.backbone]):
        side_px = settings.network.side_px
    canvas = Canvas(settings, settings.network.model_copy(update={"canvas_px": side_px}))
    if fault := canvas.fault([condition]):
        raise UserError(f"The stimulus cannot be drawn: {fault}.")
    offset_deg = orientation_deg - settings.network.reference_deg - condition.reference_shift_deg
    whole = (0, side_px), (0, side_px)
    return to_levels(canvas.draw(whole, condition, offsets_deg=offset_deg, phases_deg=phase_deg))


def _for_booth(
    settings: ShortStudy, rig: RigSettings, condition: Condition, orientation_deg: float
) -> NDArray[np.uint8]:
    if condition.frequency_cpd > rig.screen.pixels_per_degree() / 2:
        raise UserError(f"{condition.frequency_cpd:g} cpd is finer than the screen's pixels. Lower it.")
    tilt = {"orientation_deg": orientation_deg % 360, "reference_shift_deg": 0}
    stimulus = Gabor(carrier=settings.carrier, dither=False, **condition.plain() | tilt)
    painter = Painter(rig.screen, Palette(rig.luminance), rig.screen.refresh_hz)
    return painter.picture(stimulus, 0, np.random.default_rng(0)).frames[0]

"""Showing patches for a photometer, and taking the readings that the operator types."""

from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from vplab_core.errors import UserError

from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.window import Window
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import LEVELS, Readings, colour


def _typed_line(window: Window, prompt: str, parts: list[Any]) -> str | None:
    """Show `parts` under a prompt, and return the line that is typed, or None after Esc."""
    from pyglet.window import key

    characters: list[str] = []

    def on_text_motion(motion: int) -> None:
        if motion == key.MOTION_BACKSPACE and characters:
            characters.pop()

    # Characters are read instead of keys, so that any keyboard layout and the number pad work.
    window.native.winHandle.push_handlers(on_text=characters.append, on_text_motion=on_text_motion)
    try:
        while "\r" not in characters:
            text = window.scenery.message(f"{prompt}\n{''.join(characters)}_", (0, 0.38 * window.size_px[1]))
            window.flip([*parts, text])
            if "escape" in window.keyboard.others(between_trials=True):
                return None
    finally:
        window.native.winHandle.pop_handlers()
    return "".join(characters).partition("\r")[0]


def _ask_reading(window: Window, channel: str, level: int) -> float:
    side = min(window.size_px) // 2
    patch = window.pen.patch((side, side), (0, 0), colour(channel, level))
    prompt = f"Type the reading of {channel} {level} in cd/m², then Enter. Esc stops."
    while (typed := _typed_line(window, prompt, [patch])) is not None:
        with suppress(ValueError):
            if 0 <= (value := float(typed.replace(",", "."))) < 1e5:
                return value
        prompt = f"That is no reading. Type that of {channel} {level} as a number, then Enter."
    raise UserError("The calibration was stopped, and rig.toml is as it was. To finish it, run the same command.")


class PhotometerReadings(NamedTuple):
    """A photometer's readings, and the fingerprint of the gamma table under which they were taken."""

    readings: Readings
    gamma_table: str | None


def measure_luminance(rig: RigSettings, needs: Needs) -> PhotometerReadings:
    """Show each level as a central patch on the background, and take the reading that is typed into the window."""
    readings: Readings = {channel: [] for channel in needs.channels}
    with ExitStack() as stack:
        window = Hardware(rig, needs, stack).window(measure=False)
        gamma_table = window.gamma_table()
        for channel in needs.channels:
            for level in LEVELS:
                readings[channel].append((level, _ask_reading(window, channel, level)))
    return PhotometerReadings(readings, gamma_table)

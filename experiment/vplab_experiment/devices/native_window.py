"""Opening PsychoPy's own window, so that one of its pixels is one of the monitor's."""

import sys
from contextlib import suppress
from typing import Any

from vplab_stimuli.geometry import Screen

from vplab_experiment.screen.luminance import Colour


def open_native(screen: Screen, background: Colour) -> Any:
    """Open PsychoPy's window over the whole of a monitor."""
    _ask_for_true_pixels()
    from psychopy import logging, visual

    logging.console.setLevel(logging.ERROR)
    native = visual.Window(
        size=(screen.width_px, screen.height_px),
        screen=screen.index,
        fullscr=True,
        units="pix",
        # The colour is on PsychoPy's scale of −1 to 1, which the tracker's graphics assume when they reuse it.
        color=[level / 127.5 - 1 for level in background],
        allowGUI=False,
        checkTiming=False,
        autoLog=False,
    )
    # The window is open at its full resolution. With this left on, "pix" on a Retina screen means two pixels.
    native.useRetina = False
    return native


def _ask_for_true_pixels() -> None:
    """Keep Windows from stretching the window, and from reporting its size before stretching."""
    if sys.platform == "win32":
        import ctypes

        with suppress(AttributeError, OSError):
            ctypes.windll.shcore.SetProcessDpiAwareness(2)

"""Guarding against an operating system that changes the gamma table or blanks the screen during a session."""

import sys
import threading
from typing import Any, Protocol

from vplab_core.provenance import fingerprint

_WAKE_S = 1


class Desktop(Protocol):
    """Reads the monitor's gamma table, and keeps the screen awake until `close` is called."""

    def gamma_table(self) -> str | None:
        """Return a fingerprint of the monitor's gamma table, if the system shows one."""

    def close(self) -> None:
        """Let the screen sleep again."""


class WindowsDesktop:
    """Windows, where PsychoPy keeps the screen awake at each flip."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def gamma_table(self) -> str | None:
        """Return a fingerprint of the monitor's gamma table, if the driver shows one."""
        try:
            table = self._native.backend.getGammaRamp()
        except OSError:
            return None
        return None if table is None else fingerprint(table.tolist())  # PsychoPy reads none in a virtual machine

    def close(self) -> None:
        """There is nothing to undo."""


class MacDesktop:
    """macOS, where PsychoPy keeps the screen awake too. The package Quartz is installed with PsychoPy."""

    def __init__(self, display: int) -> None:
        self._display = display

    def gamma_table(self) -> str | None:
        """Return a fingerprint of the monitor's gamma table. PsychoPy would pad a short one with stray memory."""
        import Quartz  # type: ignore[import-not-found]

        capacity = Quartz.CGDisplayGammaTableCapacity(self._display)
        error, *channels, count = Quartz.CGGetDisplayTransferByTable(self._display, capacity, None, None, None, None)
        return None if error else fingerprint([list(channel[:count]) for channel in channels])

    def close(self) -> None:
        """There is nothing to undo."""


class X11Desktop:
    """Linux, through the python-xlib that comes with PsychoPy. `corner_px` is the top left of the window's monitor."""

    def __init__(self, corner_px: tuple[int, int]) -> None:
        from Xlib.display import Display  # type: ignore[import-untyped]

        self._display = Display()
        self._monitor = self._monitor_at(corner_px)
        self._closed = threading.Event()
        # This needs a thread, because the tracker's set-up blocks the main one for minutes.
        self._waker = threading.Thread(target=self._keep_awake, args=[Display()], daemon=True)
        self._waker.start()

    def _monitor_at(self, corner_px: tuple[int, int]) -> int | None:
        if not self._display.has_extension("RANDR"):
            return None
        resources = self._display.screen().root.xrandr_get_screen_resources_current()
        for crtc in resources.crtcs:
            monitor = self._display.xrandr_get_crtc_info(crtc, resources.config_timestamp)
            if monitor.width and (monitor.x, monitor.y) == corner_px:
                return int(crtc)
        return None

    def _keep_awake(self, display: Any) -> None:
        """Keep resetting the timer of the screen saver and of power saving, as a key press would."""
        from Xlib.X import ScreenSaverReset  # type: ignore[import-untyped]

        while not self._closed.is_set():
            display.force_screen_saver(ScreenSaverReset)
            display.flush()
            self._closed.wait(_WAKE_S)
        display.close()

    def gamma_table(self) -> str | None:
        """Return a fingerprint of this monitor's own table. PsychoPy reads one table for all monitors."""
        if self._monitor is None:
            return None
        table = self._display.xrandr_get_crtc_gamma(self._monitor)
        return fingerprint([table.red, table.green, table.blue])

    def close(self) -> None:
        """Let the screen sleep again."""
        self._closed.set()
        self._waker.join()
        self._display.close()


def desktop_of(native: Any, system: str = sys.platform) -> Desktop:
    """Return the desktop on which a PsychoPy window stands."""
    if system == "win32":
        return WindowsDesktop(native)
    if system == "darwin":
        return MacDesktop(native.backend.screenID)
    screen = native.winHandle.screen
    return X11Desktop(corner_px=(screen.x, screen.y))

"""Sending markers to an EEG recording: as bytes on a serial port, or as samples of a Lab Streaming Layer stream."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from vplab_core.errors import require_extra

from vplab_experiment.devices.booth import MarkerError, Markers
from vplab_experiment.rig import MarkerSettings

_WRITE_TIMEOUT_S = 2  # pyserial counts a stall of this process too, even after the byte has gone


@contextmanager
def _as_marker_error(where: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:  # pyserial's own errors are OSErrors
        raise MarkerError(f"{where}: {error}") from error


class SerialMarkers:
    """Sends each marker as one byte on a serial port."""

    def __init__(self, settings: MarkerSettings) -> None:
        self._settings = settings
        self._port: Any = None

    def open(self) -> None:
        """Open the port, or open it again."""
        import serial

        self.close()
        with _as_marker_error(f"the port {self._settings.port}"):
            self._port = serial.Serial(self._settings.port, self._settings.baud, write_timeout=_WRITE_TIMEOUT_S)

    def _write(self, code: int) -> None:
        with _as_marker_error(f"the port {self._settings.port}"):
            self._port.write(bytes([code]))

    def send(self, code: int, *, age_s: float) -> None:
        """Write a code. `age_s` is not used, because a byte carries no time stamp."""
        self._write(code)

    def clear(self) -> None:
        """Set the lines back to 0, unless the box does that itself."""
        if self._settings.reset:
            self._write(0)

    def close(self) -> None:
        """Close the port."""
        if self._port is not None:
            with suppress(OSError):
                self._port.close()


class StreamMarkers:
    """Sends each marker as an integer in a Lab Streaming Layer stream, with the time of the event that it marks."""

    def __init__(self, settings: MarkerSettings) -> None:
        self._name = settings.stream
        self._outlet: Any = None

    def open(self) -> None:
        """Offer the stream. Its source ID stays the same, so that a recorder finds it again in the next sitting."""
        with _as_marker_error(f"the stream {self._name}"):
            import pylsl

            self._now = pylsl.local_clock
            info = pylsl.StreamInfo(self._name, "Markers", 1, pylsl.IRREGULAR_RATE, pylsl.cf_int32, self._name)
            self._outlet = pylsl.StreamOutlet(info)

    def send(self, code: int, *, age_s: float) -> None:
        """Push a marker for something that happened `age_s` ago."""
        with _as_marker_error(f"the stream {self._name}"):
            self._outlet.push_sample([code], self._now() - age_s)

    def clear(self) -> None:
        """Do nothing, for a stream has no lines."""

    def close(self) -> None:
        """End the stream."""
        self._outlet = None


def markers_of(settings: MarkerSettings) -> Markers:
    """Return the device that rig.toml names, still closed."""
    require_extra(settings.kind)
    return SerialMarkers(settings) if settings.kind == "serial" else StreamMarkers(settings)

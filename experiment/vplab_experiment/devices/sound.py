"""The feedback tones."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vplab_core.errors import UserError
from vplab_participants.journals.entries import Tone

from vplab_experiment.rig import SoundSettings

_RAMP_S = 0.01


def _sine(frequency_hz: float, *, amplitude: float, duration_s: float, rate_hz: float) -> NDArray[np.float32]:
    """Return a tone's samples, with cosine ramps that keep it from clicking."""
    time = np.arange(round(duration_s * rate_hz)) / rate_hz
    ramp = np.sin(np.pi / 2 * np.clip(np.minimum(time, duration_s - time) / _RAMP_S, 0, 1)) ** 2
    return np.asarray(amplitude * ramp * np.sin(2 * np.pi * frequency_hz * time), dtype=np.float32)


def _unique_name(name: str | None) -> str | None:
    """Return a name that matches one device.

    Windows lists a device once for each host API. Of those, WASAPI is chosen, which is quick and shares the device.
    """
    import sounddevice

    if name is None or not any("WASAPI" in api["name"] for api in sounddevice.query_hostapis()):
        return name
    try:
        sounddevice.query_devices(name, "output")
    except ValueError:
        return f"{name} WASAPI"
    return name


class Loudspeaker:
    """Plays through one stream that stays open, so that a tone starts at once."""

    def __init__(self, settings: SoundSettings, duration_s: float) -> None:
        self._remaining = np.zeros(0, np.float32)
        try:
            import sounddevice

            self._stream = sounddevice.OutputStream(
                device=_unique_name(settings.device), latency="low", channels=2, dtype="float32", callback=self._fill
            )
            self._stream.start()
        except Exception as error:  # PortAudio's own error cannot be named if importing it failed
            raise UserError(f"No sound ({error}). Plug in the headphones, or set sound.device in rig.toml.") from error
        sine = functools.partial(_sine, duration_s=duration_s, rate_hz=self._stream.samplerate)
        self._tones = {tone: sine(hz, amplitude=amplitude) for tone, (hz, amplitude) in settings.tones.items()}

    def _fill(self, output: NDArray[np.float32], count: int, _time: Any, _status: Any) -> None:
        part, self._remaining = self._remaining[:count], self._remaining[count:]
        output[: len(part)] = part[:, None]
        output[len(part) :] = 0

    def play(self, tone: Tone) -> None:
        """Start a tone."""
        if not self._stream.active:
            raise UserError("The sound device has gone. Plug it in again, and run the same command to go on.")
        self._remaining = self._tones[tone]

    def close(self) -> None:
        """Release the device."""
        self._stream.close()

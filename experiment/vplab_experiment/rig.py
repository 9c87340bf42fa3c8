"""The settings of one booth: rig.toml."""

import ipaddress
import itertools
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator
from vplab_core.settings import Settings
from vplab_participants.journals.entries import Tone
from vplab_stimuli.geometry import Screen

Luminance = Annotated[float, Field(ge=0, le=100_000)]
Reading = tuple[Annotated[int, Field(ge=0, le=255)], Luminance]
Share = Annotated[float, Field(gt=0, le=1)]
CHANNELS = ("grey", "red", "green")


def _check_readings(channel: str, readings: tuple[Reading, ...]) -> None:
    """Refuse a photometer's readings that are too few, that hardly rise, or that fall by more than noise."""
    levels = [level for level, _ in readings]
    if len(levels) < 5 or levels != sorted(set(levels)) or (levels[0], levels[-1]) != (0, 255):
        raise ValueError(f"{channel} needs readings at five or more rising levels, from 0 to 255; measure them")
    luminances = [luminance for _, luminance in readings]
    if luminances[-1] <= 2 * luminances[0]:
        raise ValueError(f"{channel} is hardly brighter at 255 than at 0; check the photometer and its unit")
    photometer_noise = 0.02 * luminances[-1]
    for (_, darker), (level, brighter) in itertools.pairwise(readings):
        if brighter < darker - photometer_noise:
            raise ValueError(f"{channel} falls from {darker:g} to {brighter:g} at level {level}; measure it again")


class LuminanceSettings(Settings):
    """Luminances in cd/m², and the photometer readings that turn them into pixel values."""

    background: Luminance = Field(39.5, gt=0)
    """The grey background."""
    fixation: Luminance = 0.28
    """The fixation point and the text. If the screen cannot be this dark, its black is used."""
    placeholders: Luminance = 23.54
    """The two grey discs that stand where the targets of an answer by gaze will appear."""
    targets: Luminance = 23.53
    """The red and the green target of an answer by gaze, which are equally bright."""
    measured: str | None = None
    """When the photometer's readings were taken. `vplab calibrate` writes this and the readings."""
    gamma_table: str | None = None
    """A fingerprint of the system's gamma table, which turns pixel values into the monitor's signal. The readings hold
    only while that table stays the same. vplab writes this itself."""
    grey: tuple[Reading, ...] = ()
    """The photometer's readings of grey, as pairs of a pixel value from 0 to 255 and its luminance."""
    red: tuple[Reading, ...] = ()
    """The readings of red, in the same form. Only answers by gaze need red and green."""
    green: tuple[Reading, ...] = ()
    """The readings of green, in the same form."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.red or self.green:
            for channel in CHANNELS:
                _check_readings(channel, getattr(self, channel))
        elif self.grey:
            _check_readings("grey", self.grey)
        return self


class SoundSettings(Settings):
    """The feedback tones, for a design that has them."""

    device: str | None = None
    """A part of the sound device's name. If unset, the system's default is used. On Windows, do name it: vplab then
    plays through WASAPI, which starts a tone sooner."""
    low_hz: float = Field(400.0, ge=20, le=15_000)
    """The pitch of the tone after a wrong answer. If answers are given by gaze, it also follows an aborted attempt."""
    high_hz: float = Field(1000.0, ge=20, le=15_000)
    """The pitch of the tone after a right answer."""
    amplitudes: tuple[Share, Share, Share] = (0.2, 0.35, 0.6)
    """The high tone's amplitude, from 0 to 1, after one, two, and three or more right answers in a row. The low tone
    always has the first."""

    @property
    def tones(self) -> dict[Tone, tuple[float, float]]:
        """The frequency and the amplitude of each tone."""
        soft, middling, loud = self.amplitudes
        high = self.high_hz
        return {"low": (self.low_hz, soft), "high1": (high, soft), "high2": (high, middling), "high3": (high, loud)}


class TrackerSettings(Settings):
    """The EyeLink, for a design that tracks gaze."""

    address: str | None = None
    """The IP address of the tracker's own computer, the Host PC, in quotes. There is no default, and vplab connects to
    nothing else."""
    rate_hz: Literal[250, 500, 1000, 2000] = 1000
    """How many samples of gaze the tracker takes in a second."""
    calibration: Literal["HV5", "HV9", "HV13"] = "HV9"
    """The pattern of calibration targets: "HV5", "HV9" or "HV13", for 5, 9 or 13 targets."""
    calibration_area: tuple[Share, Share] = (0.6, 0.6)
    """The shares of the screen's width and of its height that the calibration targets span. If an aperture covers a
    part of the screen, keep them inside it."""
    max_error_deg: float = Field(1.0, gt=0)
    """The operator is warned if the tracker's validation reports a larger error. vplab reads the figure that the
    tracker sends over its link, which may be the mean offset, and so may be less than the mean error."""

    @field_validator("address")
    @classmethod
    def _check(cls, address: str | None) -> str | None:
        return None if address is None else str(ipaddress.IPv4Address(address.strip()))


class MarkerSettings(Settings):
    """Markers for EEG, at each scene's onset and at each answer."""

    kind: Literal["off", "serial", "lsl"] = "off"
    """How markers are sent: not at all ("off"), as bytes on a "serial" port, or in a Lab Streaming Layer stream
    ("lsl"), which any computer on the network can read."""
    port: str | None = None
    """The serial port, such as "COM3" or "/dev/ttyUSB0"."""
    baud: int = Field(115_200, ge=300, le=10_000_000)
    """The serial port's speed, in bits per second."""
    reset: bool = True
    """Whether each code on the serial port is followed by 0 at the next frame. Turn this off for a trigger box that
    resets itself, as BioSemi's does."""
    stream: str = Field("vplab-markers", min_length=1, max_length=100)
    """The name of the LSL stream. Give each booth its own."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.kind == "serial") != bool(self.port) and self.kind != "off":
            raise ValueError('port is for kind = "serial", which needs one; add it or remove it')
        return self


class RigSettings(Settings):
    """The settings of one booth."""

    backup_folder: str | None = None
    """An existing folder, to which the person's data are copied and verified after each session. Write a Windows path
    in 'single quotes'."""
    photodiode: Literal["off", "top-left", "top-right", "bottom-left", "bottom-right"] = "off"
    """The corner of a patch that is white during the stimulus and black otherwise, so that a photodiode can measure the
    timing: "top-left", "top-right", "bottom-left" or "bottom-right". "off" shows none."""
    photodiode_px: int = Field(60, ge=2, le=1000, multiple_of=2)
    """The length of that patch's side."""
    screen: Screen = Screen()
    """The stimulus monitor."""
    luminance: LuminanceSettings = LuminanceSettings()
    """Luminances in cd/m², and the photometer readings that turn them into pixel values."""
    sound: SoundSettings = SoundSettings()
    """The feedback tones, for a design that has them."""
    tracker: TrackerSettings = TrackerSettings()
    """The EyeLink, for a design that tracks gaze."""
    markers: MarkerSettings = MarkerSettings()
    """Markers for EEG, at each scene's onset and at each answer."""

    @field_validator("backup_folder")
    @classmethod
    def _check(cls, folder: str | None) -> str | None:
        if folder and any(character < " " for character in folder):
            raise ValueError("in \"double quotes\" a backslash begins an escape; put the path in 'single quotes'")
        return folder

    def backup_path(self, study: Path) -> Path | None:
        """Return the backup folder, if one is set. A relative path starts at the study's folder."""
        return study / Path(self.backup_folder).expanduser() if self.backup_folder else None

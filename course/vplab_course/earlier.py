"""A multiple of a person's own earlier threshold: { threshold = "detect", stage = "pre", times = 2 }."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field
from vplab_core.errors import UserError
from vplab_core.settings import Name, Settings, validate

SettingPath = tuple[str | int, ...]


class NoThreshold(UserError):
    """A person lacks the threshold that a value comes from, or their threshold gives a value that cannot be shown."""


class EarlierSettings(Settings):
    """A table that stands in place of a number, and makes it a multiple of the person's own earlier threshold."""

    threshold: Name
    """The task whose threshold is used. Its procedure must be adaptive, such as a staircase or QUEST+."""
    stage: Name
    """The stage in which the threshold was measured. A test stage gives the threshold over all its sessions, and a
    training stage that of its last session."""
    condition: str = ""
    """The condition whose threshold is used, such as "noise_sd=0", if that task is split into conditions."""
    times: float = Field(1.0, gt=0, le=1000)
    """The factor by which the threshold is multiplied."""


class ThresholdValue(EarlierSettings):
    """A value that comes from an earlier threshold, with the path to the setting that it fills."""

    path: SettingPath

    @property
    def key(self) -> str:
        """The setting's name, as study.toml would write it."""
        return key_of(self.path)


def key_of(path: Sequence[str | int]) -> str:
    """Write a path as a key, such as "scenes[2].duration_s". Positions in a list count from 1."""
    return "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def is_earlier(value: Any) -> bool:
    """Tell whether a value is a table that refers to an earlier threshold, and not a table of settings."""
    return isinstance(value, dict) and isinstance(value.get("threshold"), str)


def with_stand_ins(
    value: Any, typical: Callable[[ThresholdValue], float], found: list[ThresholdValue], path: SettingPath = ()
) -> Any:
    """Replace each reference to an earlier threshold by a typical number, and add the reference to `found`."""
    if is_earlier(value):
        written = validate(EarlierSettings, value, "", table=key_of(path))
        found.append(ThresholdValue(**written.model_dump(), path=path))
        return float(f"{written.times * typical(found[-1]):.6g}")
    if isinstance(value, dict):
        return {key: with_stand_ins(item, typical, found, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_stand_ins(item, typical, found, (*path, index)) for index, item in enumerate(value)]
    return value


def put(table: Any, path: SettingPath, value: float) -> None:
    """Set the value at a path within nested tables and lists, in place."""
    for step in path[:-1]:
        table = table[step]
    table[path[-1]] = value

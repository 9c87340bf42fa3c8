"""A multiple of a person's own earlier threshold: { threshold = "detect", stage = "pre", times = 2 }."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field
from vplab_core.errors import UserError
from vplab_core.settings import Name, Settings, validate

SettingPath = tuple[str | int, ...]


class NoThreshold(UserError):
    """A person lacks the threshold that a value comes from, or theirs gives a value that cannot be shown."""


class EarlierSettings(Settings):
    """A value as it is written, in place of a number."""

    threshold: Name
    """The task whose threshold is taken. Its procedure must adapt."""
    stage: Name
    """The stage in which it was measured: in all sessions of a test, or in the last one of a training."""
    condition: str = ""
    """Which, if that task is split, such as "noise_sd=0"."""
    times: float = Field(1.0, gt=0, le=1000)
    """What the threshold is multiplied by."""


class ThresholdValue(EarlierSettings):
    """Such a value, with its place in a task."""

    path: SettingPath

    @property
    def key(self) -> str:
        """Its place, as study.toml would name it."""
        return key_of(self.path)


def key_of(path: Sequence[str | int]) -> str:
    """Join the steps to a value. Those in a list count from 1."""
    return "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def is_earlier(value: Any) -> bool:
    """Tell such a value from a table of settings."""
    return isinstance(value, dict) and isinstance(value.get("threshold"), str)


def with_stand_ins(
    value: Any, typical: Callable[[ThresholdValue], float], found: list[ThresholdValue], path: SettingPath = ()
) -> Any:
    """Put a typical number in the place of each such value within a table, and add the value to `found`."""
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
    """Change one value within a table."""
    for step in path[:-1]:
        table = table[step]
    table[path[-1]] = value

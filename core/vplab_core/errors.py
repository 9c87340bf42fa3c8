"""The errors that a user is meant to see, and helpers that word their messages."""

import difflib
import importlib.util
import platform
import sys
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in what the user supplied. The message names the place and the remedy."""


class Busy(UserError):
    """Another program holds a lock."""


class Damaged(UserError):
    """A stored record cannot be trusted. The person or run that it belongs to is set aside, and the others go on."""


class DownloadFailed(UserError):
    """A network's pretrained weights could not be downloaded."""


class RunsFailed(UserError):
    """Some runs of a sweep failed. The others are stored."""


def listed(items: Iterable[object], most: int = 10) -> str:
    """Join the first items with commas, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write "1 trial" or "2 trials"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence with the valid name nearest to `name`, or with all of them if none is near."""
    names = list(valid)
    by_case = {option.casefold(): option for option in names}
    near = difflib.get_close_matches(name.casefold(), by_case, n=1)
    if near:
        return f"Did you mean '{by_case[near[0]]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {listed(names, most=30)}."


def choose(what: str, name: str, valid: Iterable[str]) -> str:
    """Return `name` if it is one of `valid`, and refuse it otherwise. `what` is the noun for it in the message."""
    names = list(valid)
    if name not in names:
        raise UserError(f"There is no {what} '{name}'. {suggest(name, names)}")
    return name


def require_extra(extra: str) -> None:
    """Refuse, with the install command, unless the packages of an optional extra are present."""
    modules = {
        "booth": ("psychopy", "sounddevice"),
        "eyelink": ("psychopy", "pylink", "EyeLinkCoreGraphicsPsychoPy"),
        "lsl": ("pylsl",),
        "serial": ("serial",),
        "web": ("starlette", "uvicorn"),
        "model": ("torch", "torchvision", "trimesh", "submitit", "safetensors", "huggingface_hub"),
    }
    newest = (3, 11) if sys.platform == "win32" else (3, 12)  # for PsychoPy, as in pyproject.toml
    for module in modules[extra]:
        if importlib.util.find_spec(module) is not None:
            continue
        install = f'pip install ".[{extra}]"'
        if module == "psychopy" and sys.version_info[:2] > newest:
            raise UserError(
                f"The booth needs PsychoPy, which has no build for Python {platform.python_version()} on this system. "
                f"Make an environment with Python {newest[0]}.{newest[1]}, and in it run: {install}"
            )
        raise UserError(
            f"This needs the '{extra}' extra ({module} is not installed). "
            f"In your copy of the vplab repository, run: {install}"
        )

"""Seeds, fingerprints and versions: what it takes to repeat a result."""

import functools
import hashlib
import importlib.metadata
import json
import platform
from contextlib import suppress
from datetime import datetime

_LIBRARIES = (
    "vplab", "numpy", "scipy", "pandas", "matplotlib",
    "psychopy-lib", "sr-research-pylink", "torch", "torchvision", "trimesh",
)  # fmt: skip


def derive_seed(*parts: int | str) -> int:
    """Return a 63-bit seed that depends on `parts` alone, and is the same on every system."""
    digest = hashlib.blake2b("\x1f".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def fingerprint(value: object) -> str:
    """Return a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@functools.cache
def versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries that can affect a result."""
    found = {"python": platform.python_version(), "system": platform.system()}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def timestamp() -> str:
    """Return the local time, with its offset from UTC."""
    return datetime.now().astimezone().isoformat(timespec="seconds")

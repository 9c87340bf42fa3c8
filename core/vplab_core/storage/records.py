"""The version number of vplab's stored format, and the JSON records that carry it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vplab_core import limits
from vplab_core.errors import Damaged, UserError
from vplab_core.storage.files import write_atomic

FORMAT = 3
"""The format in which every file is written. A new format needs an example study in `tests/stored`."""


def write_record(path: Path, record: Mapping[str, Any], *, sync: bool = True) -> None:
    """Store a JSON object, together with the number of its format."""
    write_atomic(path, json.dumps({"format": FORMAT, **record}, allow_nan=False) + "\n", sync=sync)


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` stored."""
    try:
        limits.check_file(path, limits.RECORD_BYTES)
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from error
    if not isinstance(record, dict):
        raise damaged(path, "it is not a JSON object")
    check_format(path, record.pop("format", None))
    return record


def check_format(path: Path, version: object) -> None:
    """Refuse a file that a newer vplab wrote."""
    if not isinstance(version, int) or version < 1:
        raise damaged(path, f"its format is {version!r}, where a whole number such as 1 belongs")
    if version > FORMAT:
        raise UserError(
            f"{path} has format {version}, and this vplab knows formats up to {FORMAT}. "
            "Upgrade vplab. The file was not changed."
        )


def damaged(place: Path | str, why: str) -> Damaged:
    """Build the error for a stored file that cannot be read."""
    return Damaged(f"{place} is damaged: {why}. Restore it from the backup. The file was not changed.")

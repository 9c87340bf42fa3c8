"""People who are only counted: those who failed screening and, in a shared dataset, those whose data is withheld.

Each has a file with a random name, which holds no ID, date or answer. The names let two copies of a study be merged
without counting anyone twice.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from vplab_core.storage.records import read_record, write_record

from vplab_participants.journals.entries import Source
from vplab_participants.journals.formats import reading
from vplab_participants.journals.records import new_token

_FOLDER = Path("sourcedata", "counted")


class Absent(BaseModel):
    """A person who is counted in the flow of participants, but of whom the dataset holds no data."""

    status: Literal["failed screening", "withdrawn", "data not shared", "no session"]
    criterion: str | None = None
    """The first screening criterion that the person failed."""
    source: Source | None = None
    group: str | None = None


def count(root: Path, absent: Absent) -> Path:
    """Count one more person in the dataset at `root`, and return the file that stands for them."""
    path = root / _FOLDER / f"{new_token()}.json"
    write_record(path, absent.model_dump(exclude_none=True))
    return path


def count_screened_out(root: Path, failed: Iterable[str]) -> Path:
    """Count someone under the first criterion that they failed, and return their file."""
    return count(root, Absent(status="failed screening", criterion=next(iter(failed))))


def _files(root: Path) -> list[Path]:
    return sorted((root / _FOLDER).glob(f"{'[0-9a-f]' * len(new_token())}.json"))


def read_all(root: Path) -> list[Absent]:
    """Return everyone who is only counted."""
    people = []
    for path in _files(root):
        with reading(path):
            people.append(Absent.model_validate(read_record(path)))
    return people


def lacking(root: Path, *, in_copy: Path) -> dict[Path, Path]:
    """Return the files of counted people that another copy of the dataset lacks, each with its path in that copy."""
    places = {path: in_copy / path.relative_to(root) for path in _files(root)}
    return {path: place for path, place in places.items() if not place.exists()}

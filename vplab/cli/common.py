"""The application, the arguments that commands share, and their output."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from vplab_core.errors import UserError

import vplab
from vplab.printing import cell_text, table_lines

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)

Folder = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]|mps")]
Participant = Annotated[str, typer.Argument(metavar="ID", help="The person's pseudonymous ID.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Decimal = Annotated[str | None, typer.Option(metavar="point|comma", help="The decimal mark, where it is ambiguous.")]
Worksheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="The worksheet of an xlsx, or the variable of a .mat.")
]
LevelScale = Annotated[
    str | None, typer.Option(metavar="linear|log10|db", help="The scale of the levels. Results are linear.")
]


def _version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        print(f"vplab {importlib.metadata.version('vplab')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Booth sessions, network simulations and statistics for studies of visual perceptual learning."""


def open_study(folder: Path, *, as_json: bool = False) -> "vplab.Study":
    """Open a study. With `as_json`, its messages stay off standard output."""
    return vplab.Study(folder, output=sys.stderr if as_json else None)


def whole_numbers(text: str, option: str) -> list[int]:
    """Read a list such as `5,10,20`."""
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise UserError(f"{option} '{text}' is not understood. Give whole numbers and commas, such as 5,10.") from None


def show(table: "pd.DataFrame", *, digits: int = 3) -> None:
    """Print a table."""
    for line in table_lines(table, digits=digits):
        print(line)


def show_result(result: Mapping[str, Any], *, as_json: bool) -> None:
    """Print named figures and tables, for people or as JSON."""
    from vplab_core.storage.tables import jsonable

    if as_json:
        print(json.dumps(jsonable(result), indent=1))
        return
    for name, value in result.items():
        if hasattr(value, "columns"):
            print(f"{name}:")
            show(value, digits=4)
        elif jsonable(value) is None:
            print(f"{name}: undefined")
        elif value != "":
            print(f"{name}: {cell_text(value, digits=4)}")

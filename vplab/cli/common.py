"""The application, the arguments that commands share, and their output."""

import json
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vplab.cli.building import Commands
from vplab.printing import cell_text, printable, table_lines

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 110},
)
command = Commands.adder(app)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def _version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        print(f"vplab {importlib.metadata.version('vplab')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Booth sessions, network simulations and statistics for studies of visual perceptual learning.

    New here? Start with `vplab demo`. Every command explains its options with --help.
    """


def command_line(name: str, folder: Path, *arguments: str) -> str:
    """Return a command on a study as it can be pasted into this system's shell."""
    if folder.is_relative_to(Path.cwd()) and not str(near := folder.relative_to(Path.cwd())).startswith("-"):
        folder = near
    words = ["vplab", name, str(folder), *arguments]
    return printable(subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words))


def say_next(purpose: str, name: str, folder: Path, *arguments: str) -> None:
    """Print the command that usually follows."""
    print(f"Next, {purpose}: {command_line(name, folder, *arguments)}")


def with_short_variants(table: "pd.DataFrame", *, verbose: bool) -> "pd.DataFrame":
    """Drop the hash from each variant's name, unless it is asked for or only it tells two variants apart."""
    from vplab_participants.runs import without_hash

    short = table["variant"].map(without_hash)
    if verbose or short.nunique() < table["variant"].nunique():
        return table
    return table.assign(variant=short)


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

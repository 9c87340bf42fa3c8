"""The application, the arguments that commands share, and their output."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vplab.cli.building import Commands
from vplab.printing import cell_text, table_lines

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
    """Booth sessions, network simulations and statistics for studies of visual perceptual learning."""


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

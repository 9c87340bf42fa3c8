"""Commands that end in results."""

from pathlib import Path
from typing import Annotated

import typer

import vplab
from vplab.cli.common import AsJson, Folder, app, open_study, show_result, whole_numbers


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("vplab-demo")) -> None:
    """Make a whole small study, ending in its report."""
    vplab.Study.demo(folder)


@app.command()
def report(folder: Folder) -> None:
    """Report whatever the study holds so far."""
    open_study(folder).report()


@app.command()
def power(
    folder: Folder,
    per_group: Annotated[str, typer.Option(metavar="N,N", help="The group sizes to try.")] = "5,7,10",
    studies: Annotated[int, typer.Option(metavar="N", help="Simulated studies at each size.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    pilot: Annotated[
        Path | None, typer.Option(metavar="STUDY", help="Fit the simulated people to this study's real ones.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="reweighting|network", help="Plant the transfer that this model has predicted."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate each planned test's power, and the study's cost."""
    sizes = whole_numbers(per_group, "--per-group")
    study = open_study(folder, as_json=as_json)
    table = study.power(per_group=sizes, studies=studies, seed=seed, pilot=pilot, model=model)
    costs = table[["per_group", "people", "booth_hours", "pay", "currency"]].drop_duplicates().round(1)
    powers = table[["test", "per_group", "power", "low", "high"]]
    show_result({"source": "simulated", "power": powers, "costs": costs}, as_json=as_json)

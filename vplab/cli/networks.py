"""Commands for the two network studies."""

from pathlib import Path
from typing import Annotated

import typer

from vplab.cli.common import Device, Folder, app, open_study, show, whole_numbers

Count = Annotated[int | None, typer.Option(metavar="N", help="In place of study.toml's.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Runs at once. By default, one for each core or GPU.")]
Slurm = Annotated[bool, typer.Option("--slurm", help="Submit a job array, as set in [compute.slurm].")]
Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. May be repeated.")]


@app.command()
def simulate(
    folder: Folder,
    observer: Annotated[
        str | None, typer.Option(metavar="reweighting|network", help="Let this model take the people's course.")
    ] = None,
    runs: Count = None,
    steps: Count = None,
    checkpoints: Annotated[str | None, typer.Option(metavar="N,N", help="The last step is always one.")] = None,
    group: Names = None,
    seed: Count = None,
    weights: Annotated[str | None, typer.Option(metavar="FILE|random", help="Or set VPLAB_ALEXNET_WEIGHTS.")] = None,
    backbone: Annotated[str | None, typer.Option(metavar="alexnet|resnet18|module:Class")] = None,
    keep_weights: Annotated[bool, typer.Option("--keep-weights", help="Store each trained network.")] = False,
    engine: Annotated[str | None, typer.Option(metavar="fast|plain", help="By default, fast on a CPU.")] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    slurm: Slurm = False,
) -> None:
    """Train the first paper's networks, or let a model take the course. Only what is missing is done."""
    table = open_study(folder).simulate(
        runs=runs,
        steps=steps,
        checkpoints=None if checkpoints is None else whole_numbers(checkpoints, "--checkpoints"),
        groups=group or (),
        seed=seed,
        weights=weights,
        backbone=backbone,
        engine=engine,
        device=device,
        jobs=jobs,
        slurm=slurm,
        observer=observer,
        keep_weights=keep_weights,
    )
    if table.empty or observer is not None:
        return
    last = table[table["step"] == table.groupby("variant")["step"].transform("max")]
    columns = ["accuracy", "li", *table.filter(regex="^si_").columns]
    show(last.groupby(["variant", "group"], sort=False)[columns].mean().reset_index(), digits=2)


@app.command()
def invariance(
    folder: Folder,
    preset: Annotated[str | None, typer.Option(metavar="laptop|desktop|paper")] = None,
    objects: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Meshes by class. Without it, procedural objects.")
    ] = None,
    photos: Annotated[Path | None, typer.Option(metavar="DIR", help="ETH-80.")] = None,
    network: Names = None,
    transformation: Names = None,
    seeds: Count = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The most training steps.")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only measure what it would cost.")] = False,
    device: Device = "auto",
    jobs: Jobs = None,
    slurm: Slurm = False,
) -> None:
    """Train CNNs on transformed objects, and test them on novel ones."""
    table = open_study(folder).invariance(
        preset=preset,
        objects=objects,
        photos=photos,
        networks=network or (),
        transformations=transformation or (),
        seeds=seeds,
        steps=steps,
        estimate=estimate,
        device=device,
        jobs=jobs,
        slurm=slurm,
    )
    if table.empty:
        return
    for variant, novel in table[table["test_set"] == "novel"].groupby("variant", sort=False):
        print(f"5AFC accuracy on novel classes, {variant}:")
        rows = ["network", "objects_per_class", "trained_on"]
        show(novel.pivot_table("accuracy", index=rows, columns="tested_on", sort=False).reset_index(), digits=2)

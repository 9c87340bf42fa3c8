"""Commands for the booth."""

from pathlib import Path
from typing import Annotated

import typer
from vplab_core.errors import UserError

import vplab
from vplab.cli.common import Decimal, Device, Folder, Participant, app, open_study, show


@app.command()
def check(
    folder: Folder,
    compute: Annotated[bool, typer.Option("--compute", help="Test the device that trains networks instead.")] = False,
    device: Device = "auto",
) -> None:
    """Is this rig ready? Exits 1 if it is not."""
    findings = open_study(folder).check(compute=compute, device=device)
    show(findings.assign(ok=findings["ok"].map({True: "ok", False: "FAILED"})))
    if not findings["ok"].all():
        raise typer.Exit(1)


@app.command()
def calibrate(
    folder: Folder,
    readings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of level, grey, and red and green if used.")
    ] = None,
    decimal: Decimal = None,
) -> None:
    """Put photometer readings into rig.toml."""
    show(open_study(folder).calibrate(readings=readings, decimal=decimal), digits=2)


@app.command()
def run(
    folder: Folder,
    participant: Participant,
    gaze: Annotated[
        str | None, typer.Option(metavar="eyelink|mouse|simulated", help="The last two make a rehearsal.")
    ] = None,
    headless: Annotated[bool, typer.Option("--headless", help="Rehearse on the virtual rig, with no window.")] = False,
    speed: Annotated[float | None, typer.Option(metavar="X", help="With --headless: X times real time.")] = None,
    stage: Annotated[
        str | None, typer.Option(metavar="NAME", help="Overrule the progression, or the daily limit.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")] = None,
    override: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Go ahead on a rig that fails its checks, for this reason.")
    ] = None,
    rehearsal: Annotated[bool, typer.Option("--rehearsal", help="Try it yourself: the data is not real.")] = False,
) -> None:
    """Run a person's next session, or the rest of an unfinished one."""
    open_study(folder).run(
        participant,
        gaze=gaze,
        headless=headless,
        speed=speed,
        stage=stage,
        reason=reason,
        override=override,
        rehearsal=rehearsal,
    )


@app.command()
def fetch(folder: Folder, participant: Participant) -> None:
    """Fetch EDFs that are still on the tracker, and update the backup."""
    open_study(folder).fetch(participant)


@app.command()
def cohort(
    folder: Folder,
    per_group: Annotated[int, typer.Option(metavar="N", help="Fill each group up to this many.")] = 7,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
) -> None:
    """Take simulated people from start to finish."""
    people = open_study(folder).cohort(per_group=per_group, seed=seed)
    print(f"The study has {len(people)} simulated people, with {people['sessions'].sum()} sessions.")


@app.command()
def stimulus(
    target: Annotated[str, typer.Option("--for", metavar="booth|network")],
    orientation: Annotated[float, typer.Option(metavar="DEG", help="Counterclockwise; 0 is vertical stripes.")],
    frequency: Annotated[float, typer.Option(metavar="CPD")],
    phase: Annotated[float, typer.Option(metavar="DEG")] = 0,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.png")] = Path("stimulus.png"),
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take size, contrast and screen from this study.")
    ] = None,
) -> None:
    """Save one Gabor as an image."""
    from PIL import Image

    if output.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise UserError(f"{output} must end in .png or .tiff, which keep every grey level.")
    levels = vplab.render_stimulus(
        target, orientation_deg=orientation, frequency_cpd=frequency, phase_deg=phase, study=study
    )
    Image.fromarray(levels).save(output)
    print(f"Saved {output}.")

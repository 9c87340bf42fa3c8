"""The commands on a study. Each asks what must be asked, calls the method of `Study` of its name, and prints."""

import tempfile
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from vplab_core.errors import UserError
from vplab_core.system.terminal import expand_patterns, someone_can_type

import vplab
from vplab.cli.building import Verbose
from vplab.cli.common import AsJson, app, command, command_line, say_next, show, show_result, with_short_variants
from vplab.presets import PRESETS

if TYPE_CHECKING:
    from vplab import Study

_MOST_SESSIONS_SHOWN = 60


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="STUDY", help="The study's folder.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help=f"One of: {', '.join(PRESETS)}.")] = "paper",
) -> None:
    """Start a study, with a commented study.toml and rig.toml."""
    study = vplab.Study.init(folder, preset=preset)
    print(f"Started {folder}. Its design is in study.toml, and the booth's settings are in rig.toml.")
    say_next("to see its trials and sessions", "preview", study.folder)


@command
def upgrade(study: "Study") -> None:
    """Write an older study.toml in today's format."""
    study.upgrade()


@command
def preview(study: "Study", **options: Any) -> None:
    """Draw each task's trial, and list each group's sessions with their minutes."""
    show(study.preview(**options), digits=1)
    print("Trials and minutes are those of one session. Set-up and breaks come on top.")
    say_next("to choose how many people to run", "power", study.folder)


def _setting(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE. What is no value of TOML's is text."""
    key, _, value = text.partition("=")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


@app.command()
def stimulus(
    study: Annotated[Path | None, typer.Option(metavar="DIR", help="Unset, the paper's study.")] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Unset, the study's first.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Unset, the first that has the task.")] = None,
    level: Annotated[
        float | None, typer.Option(metavar="X", help="Unset, the easiest, or 0 with --orientation.")
    ] = None,
    choice: Annotated[str | None, typer.Option(metavar="NAME", help="The right answer. Unset, the first.")] = None,
    scene: Annotated[str | None, typer.Option(metavar="NAME", help="In a task with its own scenes, which.")] = None,
    shown_by: Annotated[str, typer.Option("--for", metavar="booth|network", help="Whose grey levels.")] = "booth",
    orientation: Annotated[float | None, typer.Option(metavar="DEG", help="Counterclockwise from vertical.")] = None,
    frequency: Annotated[float | None, typer.Option(metavar="CPD")] = None,
    phase: Annotated[float | None, typer.Option(metavar="DEG")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any key of [stimulus], or with scenes NAME.FIELD."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.png")] = Path("stimulus.png"),
) -> None:
    """Save a task's stimulus as an image, with a frame for each refresh if it moves."""
    from PIL import Image

    if output.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise UserError(f"{output} must end in .png or .tiff, which keep every grey level.")
    named = {"orientation_deg": orientation, "frequency_cpd": frequency, "phase_deg": phase}
    settings = {key: value for key, value in named.items() if value is not None} | dict(map(_setting, changes or ()))
    if level is None and orientation is not None:
        level = 0
    with tempfile.TemporaryDirectory() as scratch:
        source = vplab.Study(study) if study else vplab.Study.init(scratch)
        which = {"level": level, "choice": choice, "scene": scene, "group": group, "shown_by": shown_by}
        frames = source.stimulus(task, **which | settings)
    first, *later = map(Image.fromarray, frames)
    first.save(output, save_all=bool(later), append_images=later)
    print(f"Saved {output}.")


def _asked_at_enrolment(study: "Study", given: dict[str, Any]) -> dict[str, Any]:
    """Ask for what [enrolment] needs, and the flags have left out."""
    from vplab.settings import read_study

    enrolment = read_study(study.folder / "study.toml").enrolment
    asked: dict[str, Any] = {"screening": dict(given.get("screening", {}))}
    if enrolment.age and "age" not in given:
        asked["age"] = typer.prompt("Age in years", type=int)
    for name, item in enrolment.screening.items():
        if name not in asked["screening"]:
            asked["screening"][name] = typer.prompt(item.question)
    return asked


@command
def enroll(study: "Study", participant: str, eligible: bool | None = None, **options: Any) -> None:
    """Add a person, and assign them to a group."""
    if eligible is None and someone_can_type():
        question = "Normal or corrected vision, and no neurological or psychiatric disease?"
        eligible = typer.confirm(question, default=None)
    if "consent" not in options and eligible and someone_can_type():
        options["consent"] = typer.confirm("Written informed consent?", default=None)
    if eligible and options.get("consent") and someone_can_type():
        options |= _asked_at_enrolment(study, options)
    label = study.enroll(participant, eligible=eligible, **options)["participant"].item()
    if eligible and options.get("consent"):
        say_next("for their first session in the booth", "run", study.folder, label)
    else:
        amend = command_line("amend", study.folder, label, "--eligible", "--consent")
        print(f"Before a real session, record eligibility and consent: {amend}")


@command
def amend(study: "Study", **options: Any) -> None:
    """Log further or corrected details of a person."""
    study.amend(**options)
    print(f"Logged. To see their record: {command_line('status', study.folder, options['participant'])}")


@command
def status(study: "Study", participant: str | None = None, due: bool = False) -> None:
    """Show where each person and each sweep stands, who is due, or one person's history."""
    people = study.status(participant, due=due)
    if due:
        show(people)
        if people.empty:
            print("Nobody has a session left.")
        return
    show(people.drop(columns="status"), digits=2)
    if participant:
        print()
        show(study.history(participant))
        return
    if people.empty:
        print("Nobody is enrolled.")
    else:
        print()
        people = people.fillna({"source": "no session yet", "group": "no group" if people["group"].any() else ""})
        people.loc[people["status"] == "set aside", "source"] = "unknown"
        show(people.groupby(["source", "group", "status"]).size().unstack(fill_value=0).reset_index())
    if len(runs := study.runs()):
        print()
        runs = with_short_variants(runs, verbose=study.verbose)
        show(runs.groupby(["study", "variant", "state"]).size().unstack(fill_value=0).reset_index())
        show(runs.loc[runs["state"].isin(["failed", "set aside"]), ["variant", "run", "error"]])


@command
def pay(study: "Study", **options: Any) -> None:
    """Show a person's pay, adjust it, or mark it as paid."""
    row = study.pay(**options)
    if row["pay"].isna().all():
        print("They have earned nothing yet. Only real sessions are paid.")
    else:
        show(row[["participant", "hours", "bonus", "adjusted", "pay", "paid", "owed", "currency"]], digits=2)


@command
def exclude(study: "Study", **options: Any) -> None:
    """Leave a person, or one session, out of the analyses. The data is kept."""
    study.exclude(**options)
    print("The exclusion is undone." if options.get("undo") else "Excluded. The data is kept.")


@command
def withdraw(
    study: "Study", *, yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False, **options: Any
) -> None:
    """Log that a person has left the study."""
    if options.get("erase") and not yes:
        if not someone_can_type():
            raise UserError("Erasing cannot be undone, and there is no terminal to ask in. Add --yes.")
        typer.confirm(f"Delete all data of {options['participant']} for good?", abort=True)
    study.withdraw(**options)
    if options.get("erase"):
        print("Erased. Delete any copies of the study, and the EDFs on the tracker, yourself.")
    else:
        print("Withdrawn. The data is kept.")


@command
def merge(study: "Study", **options: Any) -> None:
    """Join another copy's people and runs into this study, all or nothing. OTHER is only read."""
    study.merge(**options)


@command
def import_trials(study: "Study", files: list[Path], **options: Any) -> None:
    """Import other programs' tables of trials or of thresholds."""
    added = study.import_trials(*expand_patterns(files), **options)
    unused = [name for name in ("n_trials", "n_unanswered", "n_thresholds") if not added[name].any()]
    show(added.drop(columns=unused).head(_MOST_SESSIONS_SHOWN))
    if len(added) > _MOST_SESSIONS_SHOWN:
        print(f"... and {len(added) - _MOST_SESSIONS_SHOWN} more sessions.")
    if len(added):
        say_next("to analyse them", "report", study.folder)


@command
def check(study: "Study", **options: Any) -> None:
    """Test the booth's screen, sound, keys and tracker. It exits 1 if they are not ready."""
    findings = study.check(**options)
    show(findings.assign(ok=findings["ok"].map({True: "ok", False: "failed"})))
    if not findings["ok"].all():
        print("Mend what failed, and run this check again.")
        raise typer.Exit(1)
    print("Every check has passed.")


@command
def calibrate(study: "Study", **options: Any) -> None:
    """Put photometer readings into rig.toml."""
    show(study.calibrate(**options), digits=2)
    say_next("to test the rig with these readings", "check", study.folder)


@command
def run(study: "Study", **options: Any) -> None:
    """Run a person's next session, or the rest of an unfinished one."""
    study.run(**options)


@command
def serve(study: "Study", **options: Any) -> None:
    """Run sessions in volunteers' browsers."""
    study.serve(**options)


@command
def invite(study: "Study", **options: Any) -> None:
    """Print a person's private link. Run it again to replace the link."""
    print(study.invite(**options))


@command
def fetch(study: "Study", participant: str) -> None:
    """Fetch gaze files (EDFs) that are still on the tracker, and update the backup."""
    study.fetch(participant)


@command
def cohort(study: "Study", **options: Any) -> None:
    """Try the design out on simulated people, who have the effects that you plant."""
    people = study.cohort(**options)
    print(f"The study has {len(people)} simulated people, with {people['sessions'].sum()} sessions.")
    print("Their effects are those planted under [observer], so they try the design out and predict nothing.")
    say_next("to analyse them", "report", study.folder)


@command
def simulate(study: "Study", **options: Any) -> None:
    """Train Manenti et al.'s networks or, with --observer, let a model take the sessions."""
    table = study.simulate(**options)
    if table.empty:
        return
    if "observer" not in options:
        table = with_short_variants(table, verbose=study.verbose)
        last = table[table["step"] == table.groupby("variant")["step"].transform("max")]
        columns = ["accuracy", "li", *table.filter(regex="^si_").columns]
        show(last.groupby(["variant", "group"], sort=False)[columns].mean().reset_index(), digits=2)
        print("li is the learning index. Each si is a specificity index: 1 if nothing transfers, and 0 if all does.")
    say_next("for the figures and the tests", "report", study.folder)


@command
def scorecard(study: "Study", **options: Any) -> None:
    """Play a model through twelve classic findings, and say which it shows."""
    from vplab_analysis.report.phrases import percent
    from vplab_analysis.scorecard import deciding_rows

    table = study.scorecard(**options)
    if table.empty:
        return
    rows = deciding_rows(table)
    effects = [
        row["note"] or f"{percent(row['effect'])} [{percent(row['low'])}, {percent(row['high'])}]"
        for row in rows.to_dict("records")
    ]
    verdicts = rows["verdict"] + rows["chosen"].map(lambda chosen: "*" if chosen else "")
    show(rows[["finding"]].assign(verdict=verdicts, contrast=rows["contrast"], effect=effects))
    print("\nAn effect is how much lower a threshold is, with its 95% interval, in the finding's weakest contrast.")
    if rows["chosen"].any():
        print("* A mechanism or a value was chosen for this finding, which is therefore no prediction.")
    print(f"{table.attrs['summary']}\nThe table and the figure are in {table.attrs['folder']}.")


@command
def fit(study: "Study", **options: Any) -> None:
    """Fit the reweighting model to the study's people."""
    values = study.fit(**options)
    show(values.assign(determined=values["determined"].map({True: "yes", False: "no"})), digits=4)
    print("\nThe intervals are 90%. The gain is a factor on the one that gives observer.threshold.")
    print("\n".join(values.attrs["summary"]))
    print(f"The figure and the predictions are in {values.attrs['folder']}.")
    print("To predict a study with these values, give this one to `vplab simulate --observer reweighting --fitted`.")


@command
def invariance(study: "Study", **options: Any) -> None:
    """Train Biscione and Bowers's CNNs on transformed objects, and test them on novel ones."""
    table = study.invariance(**options)
    if table.empty:
        return
    table = with_short_variants(table, verbose=study.verbose)
    for variant, novel in table[table["test_set"] == "novel"].groupby("variant", sort=False):
        print(f"Accuracy in picking a transformed novel object from five (5AFC), {variant}:")
        rows = ["network", "objects_per_class", "trained_on"]
        show(novel.pivot_table("accuracy", index=rows, columns="tested_on", sort=False).reset_index(), digits=2)
    if table["variant"].str.startswith("procedural").any():
        print("These are vplab's own procedural objects. Give real meshes with --objects DIR.")
    say_next("for the figures beside the paper's", "report", study.folder)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("vplab-demo"), verbose: Verbose = False
) -> None:
    """Run a small version of both papers, and write its report."""
    vplab.Study.demo(folder, verbose=verbose)


@command
def report(study: "Study") -> None:
    """Write the report, with figures, statistics and methods, on all that the study holds."""
    study.report()


@command
def export(study: "Study", **options: Any) -> None:
    """Write the real, consenting people as a BIDS dataset that is safe to share."""
    people = study.export(**options)
    if (people["participant"] != people["shared_as"]).any():
        print("Their IDs could identify them, so they have new ones. This key is stored nowhere:")
        show(people)


@command
def power(study: "Study", *, as_json: AsJson = False, **options: Any) -> None:
    """Find the sample size, each planned test's power and the cost, for a preregistration."""
    table = study.power(**options)
    costs = table[["per_group", "people", "booth_hours", "pay", "currency"]].drop_duplicates().round(1)
    powers = table[["test", "per_group", "power", "low", "high"]]
    if as_json:
        found = {str(name): value for name, value in table.attrs.items()}
        show_result({"source": "simulated", "power": powers, "costs": costs, **found}, as_json=True)
        return
    cells = powers.apply(lambda row: f"{row['power']:.2f} ({row['low']:.2f} to {row['high']:.2f})", axis=1)
    wide = powers.assign(cell=cells).pivot_table("cell", index="test", columns="per_group", aggfunc="first", sort=False)
    print("\nPower, with its 95% interval:")
    show(wide.rename(columns="{} a group".format).reset_index())
    print("\nThe mean cost of a study, before any dropout:")
    show(costs, digits=1)
    print(f"\nFor the preregistration:\n\n{table.attrs['paragraph']}")

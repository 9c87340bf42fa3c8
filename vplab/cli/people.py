"""Commands for a study and its register."""

from pathlib import Path
from typing import Annotated

import typer
from vplab_core.errors import UserError
from vplab_core.system.terminal import expand_patterns, someone_can_type

import vplab
from vplab.cli.common import Decimal, Folder, LevelScale, Participant, Worksheet, app, open_study, show
from vplab.presets import PRESETS

Eligible = Annotated[
    bool | None,
    typer.Option(
        "--eligible/--not-eligible", help="Normal or corrected vision, and no neurological or psychiatric disease."
    ),
]
Consent = Annotated[bool | None, typer.Option("--consent/--no-consent", help="Written informed consent was given.")]
Age = Annotated[int | None, typer.Option(help="In years.")]
Sex = Annotated[str | None, typer.Option(metavar="female|male|other")]
Handedness = Annotated[str | None, typer.Option(metavar="left|right|ambidextrous")]
Eye = Annotated[str | None, typer.Option(metavar="both|left|right", help="Whose gaze is judged.")]
_MOST_SESSIONS_SHOWN = 60
_PRESETS = f"One of: {', '.join(PRESETS)}."


@app.command()
def init(folder: Folder, preset: Annotated[str, typer.Option(metavar="NAME", help=_PRESETS)] = "paper") -> None:
    """Start a study, with a commented study.toml and rig.toml."""
    vplab.Study.init(folder, preset=preset)
    print(f"Started {folder}. Its design is in study.toml, and the booth's settings are in rig.toml.")


@app.command()
def preview(
    folder: Folder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.png", help="In place of STUDY/preview.png.")
    ] = None,
) -> None:
    """Draw each task's trial, and list each group's sessions with their minutes."""
    show(open_study(folder).preview(output), digits=1)
    print("Trials and minutes are those of one session. Set-up and breaks come on top.")


@app.command()
def enroll(
    folder: Folder,
    participant: Participant,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="In place of balanced random assignment.")] = None,
    eligible: Eligible = None,
    consent: Consent = None,
    age: Age = None,
    sex: Sex = None,
    handedness: Handedness = None,
    eye: Eye = None,
) -> None:
    """Add a person, and assign them to a group."""
    study = open_study(folder)
    if eligible is None and someone_can_type():
        question = "Normal or corrected vision, and no neurological or psychiatric disease?"
        eligible = typer.confirm(question, default=None)
    if consent is None and eligible and someone_can_type():
        consent = typer.confirm("Written informed consent?", default=None)
    study.enroll(
        participant, group=group, eligible=eligible, consent=consent, age=age, sex=sex, handedness=handedness, eye=eye
    )
    if not (eligible and consent):
        command = f"vplab amend STUDY {participant} --eligible --consent"
        print(f"Before a real session, record eligibility and consent: {command}")


@app.command()
def amend(
    folder: Folder,
    participant: Participant,
    eligible: Eligible = None,
    consent: Consent = None,
    age: Age = None,
    sex: Sex = None,
    handedness: Handedness = None,
    eye: Eye = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another group before the first session, or a group's new name.")
    ] = None,
) -> None:
    """Log further or corrected details of a person."""
    open_study(folder).amend(
        participant, eligible=eligible, consent=consent, age=age, sex=sex, handedness=handedness, eye=eye, group=group
    )
    print("Logged.")


@app.command()
def status(folder: Folder, participant: Annotated[str | None, typer.Argument(metavar="[ID]")] = None) -> None:
    """Show where each person and each sweep stands, or one person's history."""
    study = open_study(folder)
    people = study.status(participant)
    show(people.drop(columns="status"), digits=2)
    if participant:
        print()
        show(study.history(participant))
        return
    if people.empty:
        print("Nobody is enrolled.")
    else:
        print()
        people = people.fillna({"source": "no session yet", "group": "no group"})
        people.loc[people["status"] == "set aside", "source"] = "unknown"
        show(people.groupby(["source", "group", "status"]).size().unstack(fill_value=0).reset_index())
    if len(runs := study.runs()):
        print()
        show(runs.groupby(["study", "variant", "state"]).size().unstack(fill_value=0).reset_index())
        show(runs.loc[runs["state"].isin(["failed", "set aside"]), ["variant", "run", "error"]])


@app.command()
def exclude(
    folder: Folder,
    participant: Participant,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="It is logged, and shown in the report.")],
    session: Annotated[
        int | None, typer.Option(metavar="N", help="Only this session, such as one run by mistake.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take an exclusion back.")] = False,
) -> None:
    """Leave a person, or one session, out of the analyses. The data is kept."""
    open_study(folder).exclude(participant, reason=reason, session=session, undo=undo)
    print("The exclusion is undone." if undo else "Excluded. The data is kept.")


@app.command()
def withdraw(
    folder: Folder,
    participant: Participant,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="It is logged.")] = "left the study",
    erase: Annotated[bool, typer.Option("--erase", help="Delete their data for good, here and in the backup.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
) -> None:
    """Log that a person has left the study."""
    study = open_study(folder)
    if erase and not yes:
        if not someone_can_type():
            raise UserError("Erasing cannot be undone, and there is no terminal to ask in. Add --yes.")
        typer.confirm(f"Delete all data of {participant} for good?", abort=True)
    study.withdraw(participant, reason=reason, erase=erase)
    if erase:
        print("Erased. Delete any copies of the study, and the EDFs on the tracker, yourself.")
    else:
        print("Withdrawn. The data is kept.")


@app.command()
def merge(
    folder: Folder,
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="Another copy of the study, or its backup.")],
    rename: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="A new ID for a person of OTHER.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="If a session of theirs has diverged, STUDY's counts.")
    ] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="ID", help="Leave a person of OTHER out. Takes *.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
) -> None:
    """Join another copy's people and runs into this study, all or nothing. OTHER is only read."""
    from vplab_participants.importing.options import split_pair

    renames = dict(split_pair(text, "--rename") for text in rename or ())
    open_study(folder).merge(other, rename=renames, keep=keep or (), skip=skip or (), dry_run=dry_run)


@app.command("import")
def import_trials(
    folder: Folder,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="CSV, TSV, xlsx or .mat, with trials or thresholds.")
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="Roles: participant, session, group, stage, task, condition, threshold, level, correct, response, "
            "answer, response_time, onset, track, trial.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Keep these rows. Also NAME!=VALUE, and NAME=* for filled."),
    ] = None,
    renames: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="OLD=NEW", help="Rename responses and answers. ROLE:OLD=NEW renames one role's."),
    ] = None,
    participant: Annotated[
        str | None, typer.Option(metavar="ID", help="For files with no such column. {file} is the file's name.")
    ] = None,
    time_unit: Annotated[str | None, typer.Option(metavar="s|ms", help="The unit of response times.")] = None,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    join_files: Annotated[
        bool, typer.Option("--join-files", help="A session may be spread over several files.")
    ] = False,
    trained: Annotated[list[str] | None, typer.Option(metavar="TASK", help="The task that was trained.")] = None,
    level_scale: LevelScale = None,
    measure: Annotated[
        str | None,
        typer.Option(metavar="threshold|accuracy", help="Unset, threshold if the levels follow the answers."),
    ] = None,
    wide: Annotated[
        str | None,
        typer.Option(
            metavar="ROLE", help="What columns of thresholds stand for: session, participant, task, condition."
        ),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct stored sessions. The old ones are kept.")] = False,
) -> None:
    """Import other programs' tables of trials or of thresholds."""
    from vplab_participants.importing.options import split_pair

    added = open_study(folder).import_trials(
        *expand_patterns(files),
        columns=dict(split_pair(text, "--column") for text in column or ()),
        where=where or (),
        map=renames or (),
        participant=participant,
        time_unit=time_unit,
        decimal=decimal,
        sheet=sheet,
        join_files=join_files,
        trained=trained or (),
        level_scale=level_scale,
        measure=measure,
        wide=wide,
        replace=replace,
    )
    unused = [name for name in ("n_trials", "n_unanswered", "n_thresholds") if not added[name].any()]
    show(added.drop(columns=unused).head(_MOST_SESSIONS_SHOWN))
    if len(added) > _MOST_SESSIONS_SHOWN:
        print(f"... and {len(added) - _MOST_SESSIONS_SHOWN} more sessions.")

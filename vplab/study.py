"""`Study`: from Python, everything that the commands do."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import pandas as pd
from rich.console import Console
from vplab_core.errors import UserError, require_extra
from vplab_core.settings import validate
from vplab_core.system.terminal import allow_any_text
from vplab_participants.journals.entries import Details
from vplab_participants.register import need_reason

from vplab.people import overview
from vplab.people.backups import after_change
from vplab.reports import reporting
from vplab.workspace import Workspace, create_study

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure
    from numpy.typing import NDArray
    from vplab_model.trained import TrainedNetwork

PathLike = str | os.PathLike[str]


def _absolute(path: PathLike | None) -> str | None:
    """A path in an argument starts at the working folder, and one in study.toml at the study's."""
    return None if path is None else str(Path(path).expanduser().absolute())


def _weights(weights: PathLike | None) -> str | None:
    return str(weights) if weights in ("random", "imagenet") else _absolute(weights)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Study:
    """A study's folder. Every method reads the settings afresh.

    Most methods do what the command of the same name does, and `import_trials` is `vplab import`. `history` and `runs`
    return parts of `vplab status`. `trials`, `gaze`, `stimulus`, `network`, `tables` and `figures` are for notebooks;
    they have no command, and `vplab stimulus` is `render_stimulus`.

    A mistake raises `UserError`. Messages go to `output`, or else to standard output. Where an argument stands for a
    setting of study.toml, None leaves the file's value in force.
    """

    def __init__(self, folder: PathLike, *, output: TextIO | None = None) -> None:
        allow_any_text(output or sys.stdout)
        self._folder = Path(folder).expanduser().absolute()
        self._console = Console(file=output)
        self._open()

    def __repr__(self) -> str:
        return f"Study({str(self._folder)!r})"

    def _open(self) -> Workspace:
        return Workspace.open(self._folder, self._console)

    @property
    def folder(self) -> Path:
        """The study's folder."""
        return self._folder

    @classmethod
    def init(cls, folder: PathLike, *, preset: str = "paper", output: TextIO | None = None) -> "Study":
        """Start a study, with a commented study.toml and rig.toml."""
        create_study(Path(folder).expanduser(), preset)
        return cls(folder, output=output)

    @classmethod
    def demo(cls, folder: PathLike = "vplab-demo", *, output: TextIO | None = None) -> "Study":
        """Make a whole small study, ending in its report."""
        from vplab.demo import run_demo

        run_demo(Path(folder).expanduser().absolute(), Console(file=output))
        return cls(folder, output=output)

    def preview(self, output: PathLike | None = None) -> pd.DataFrame:
        """Draw each task's trial to `output`, or else the study's preview.png, and return each group's sessions."""
        from vplab import previews

        return previews.preview(self._open(), Path(output).expanduser() if output else self._folder / "preview.png")

    def enroll(
        self,
        participant: str,
        *,
        group: str | None = None,
        eligible: bool | None = None,
        consent: bool | None = None,
        age: int | None = None,
        sex: str | None = None,
        handedness: str | None = None,
        eye: str | None = None,
    ) -> pd.DataFrame:
        """Add a person, and return their status. `eligible` is normal vision and no neurological or mental disease."""
        space = self._open()
        details = _details(eligible, consent=consent, age=age, sex=sex, handedness=handedness, eye=eye)
        settings = space.settings
        person = space.register.enroll(participant, settings, seed=settings.seed, details=details, group=group)
        space.say(f"Enrolled {person.id} in {person.group}.")
        after_change(space, [person.id])
        if person.id.isalpha():
            space.say("An ID is stored with the data, so it must be a code and not a name or initials.")
        return overview.people_status(space, person.id)

    def amend(
        self,
        participant: str,
        *,
        eligible: bool | None = None,
        consent: bool | None = None,
        age: int | None = None,
        sex: str | None = None,
        handedness: str | None = None,
        eye: str | None = None,
        group: str | None = None,
    ) -> None:
        """Log further or corrected details of a person. After a session, `group` can only be their group's new name."""
        space = self._open()
        details = _details(eligible, consent=consent, age=age, sex=sex, handedness=handedness, eye=eye)
        person = space.register.amend(participant, details, group, space.settings)
        after_change(space, [person.id])

    def status(self, participant: str | None = None) -> pd.DataFrame:
        """Return a row for each person, or for one: their sessions, what comes next, and their pay."""
        return overview.people_status(self._open(), participant)

    def history(self, participant: str) -> pd.DataFrame:
        """Return a person's sessions and logged events."""
        return overview.history(self._open(), participant)

    def runs(self) -> pd.DataFrame:
        """Return the state of each network run: done, running, queued, failed, interrupted or set aside."""
        return overview.runs_status(self._open())

    def exclude(self, participant: str, *, reason: str, session: int | None = None, undo: bool = False) -> None:
        """Leave a person, or one session, out of the analyses, or `undo` that. The data is kept."""
        space = self._open()
        if undo:
            person = space.register.restore(participant, reason, session)
        else:
            person = space.register.exclude(participant, reason, session)
        after_change(space, [person.id])

    def withdraw(self, participant: str, *, reason: str = "left the study", erase: bool = False) -> None:
        """Log that a person left. `erase` deletes their data for good, here and in the backup, without asking.

        If anything is left, it raises with the list. Mend the cause, and erase again.
        """
        space = self._open()
        if erase:
            _ = space.backup  # a broken rig.toml must stop this before anything is erased
        person, left = space.register.withdraw(participant, need_reason(reason), erase=erase)
        after_change(space, [person.id], left=left)

    def merge(
        self,
        other: PathLike,
        *,
        rename: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        skip: Sequence[str] = (),
        dry_run: bool = False,
    ) -> pd.DataFrame:
        """Join another copy's people and runs into this study, all or nothing, and return a row for each change.

        `rename` gives people of the other copy new IDs. For those in `keep`, a session that has diverged counts as it
        is here. `skip` leaves people out, and takes patterns such as `sim*`.
        """
        from vplab_participants.copies.merging import Choices

        from vplab.people.merge import merge

        choices = Choices(rename or {}, keep=_names(keep), skip=_names(skip))
        return merge(self._open(), Path(other).expanduser().absolute(), choices, dry_run=dry_run)

    def check(self, *, compute: bool = False, device: str = "auto") -> pd.DataFrame:
        """Test the rig, and return each `check`, whether it is `ok`, and the `detail` of what to fix.

        With `compute`, test instead that `device` trains networks as the CPU does, and time it.
        """
        if compute:
            require_extra("model")
            from vplab_model.check import check_compute

            return pd.DataFrame(list(check_compute(device, self._open().settings.compute)))
        if device != "auto":
            raise UserError("--device goes with --compute.")
        from vplab_experiment.service import check_rig

        space = self._open()
        with space.importing(space.needs.tasks):
            return pd.DataFrame(check_rig(space.rig, space.needs, space.folder))

    def calibrate(self, *, readings: PathLike | None = None, decimal: str | None = None) -> pd.DataFrame:
        """Store photometer readings, typed or from a table, and return the pixel value for each luminance."""
        from vplab.people import sessions

        return sessions.calibrate(self._open(), None if readings is None else Path(readings), decimal)

    def run(
        self,
        participant: str,
        *,
        gaze: str | None = None,
        headless: bool = False,
        speed: float | None = None,
        stage: str | None = None,
        reason: str | None = None,
        override: str | None = None,
        rehearsal: bool = False,
    ) -> pd.DataFrame:
        """Run a person's next session, or the rest of an unfinished one, and return its attempts."""
        from vplab_experiment.run import Request

        from vplab.people import sessions

        request = Request(
            gaze=gaze or None,
            headless=headless,
            speed=speed,
            stage=stage,
            reason=reason,
            override=override,
            rehearsal=rehearsal,
        )
        return sessions.run_session(self._open(), participant, request)

    def fetch(self, participant: str) -> None:
        """Fetch a person's EDFs that are still on the tracker, and update their backup."""
        from vplab.people import sessions

        sessions.fetch(self._open(), participant)

    def cohort(self, *, per_group: int = 7, seed: int = 0) -> pd.DataFrame:
        """Fill each group with simulated people, take them from start to finish, and return their status."""
        from vplab.people import sessions

        sessions.run_cohort(self._open(), per_group=per_group, seed=seed)
        return self.status().query("source == 'simulated'")

    def import_trials(
        self,
        *files: PathLike,
        columns: Mapping[str, str] | None = None,
        where: Sequence[str] = (),
        map: Sequence[str] = (),
        participant: str | None = None,
        time_unit: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        join_files: bool = False,
        trained: Sequence[str] = (),
        level_scale: str | None = None,
        measure: str | None = None,
        wide: str | None = None,
        replace: bool = False,
    ) -> pd.DataFrame:
        """Import tables of trials or of thresholds, as `vplab import` does, and return a row for each session added."""
        from vplab_participants.importing.options import ImportOptions

        from vplab.people import imports

        options = ImportOptions(
            columns=columns or {},
            where=_names(where),
            renames=_names(map),
            participant=participant,
            time_unit=time_unit,
            decimal=decimal,
            worksheet=sheet,
            join_files=join_files,
            trained=_names(trained),
            level_scale=level_scale,
            measure=measure,
            wide=wide,
            replace=replace,
        )
        return imports.import_trials(self._open(), [Path(file) for file in files], options)

    def simulate(
        self,
        *,
        runs: int | None = None,
        steps: int | None = None,
        checkpoints: Sequence[int] | None = None,
        groups: Sequence[str] = (),
        seed: int | None = None,
        weights: PathLike | None = None,
        backbone: str | None = None,
        engine: str | None = None,
        device: str = "auto",
        jobs: int | None = None,
        slurm: bool = False,
        observer: str | None = None,
        keep_weights: bool = False,
    ) -> pd.DataFrame:
        """Train the two-stream networks that are missing, and return a row for each run and checkpoint.

        With `observer`, "reweighting" or "network", that model takes the people's course instead. Its rows of the table
        of changes are returned. `keep_weights` stores each network that is trained, for `network()`.
        """
        from vplab.modelling import simulations

        options = simulations.Options(
            observer=observer,
            runs=runs,
            steps=steps,
            checkpoints=checkpoints,
            groups=_names(groups),
            seed=seed,
            weights=_weights(weights),
            backbone=backbone,
            engine=engine,
            keep_weights=keep_weights,
        )
        return simulations.simulate(self._open(), options, device=device, jobs=jobs, slurm=slurm)

    def invariance(
        self,
        *,
        preset: str | None = None,
        objects: PathLike | None = None,
        photos: PathLike | None = None,
        networks: Sequence[str] = (),
        transformations: Sequence[str] = (),
        seeds: int | None = None,
        steps: int | None = None,
        estimate: bool = False,
        device: str = "auto",
        jobs: int | None = None,
        slurm: bool = False,
    ) -> pd.DataFrame:
        """Train the CNNs that are missing, and return their 5AFC accuracies. With `estimate`, only say the cost."""
        require_extra("model")
        from vplab.modelling import sweeps
        from vplab.modelling.launcher import Launcher

        space = self._open()
        settings = space.settings.invariance.changed(
            "The options",
            preset=preset,
            objects=_absolute(objects),
            photos=_absolute(photos),
            networks=_names(networks) or None,
            transformations=_names(transformations) or None,
            seeds=seeds,
            max_steps=steps,
        )
        return sweeps.invariance(
            Launcher(space, device=device, jobs=jobs, slurm=slurm), settings, estimate_only=estimate
        )

    def trials(self, *, models: bool = False) -> pd.DataFrame:
        """Return a row for each answered main trial, with its stimulus. `correct` is missing at a level of zero.

        `models` adds the trials of the models that took the course.

        >>> trials = study.trials()
        >>> sorted(set(trials["participant"]))
        ['p1']
        >>> bool(trials.loc[trials["level"] == 0, "correct"].isna().all())
        True
        """
        from vplab.reports import results

        return results.trials(self._open(), models=models)

    def gaze(self, participant: str, session: int) -> pd.DataFrame:
        """Return a session's gaze samples, each with its attempt and its `phase`. Positions are in degrees, with y up.

        >>> samples = study.gaze("p1", 1)
        >>> during = samples[samples["phase"] == "stimulus"]
        >>> bool(during["left_x_deg"].abs().median() < 1)
        True
        """
        from vplab import notebook

        return notebook.gaze(self._open(), participant, session)

    def stimulus(
        self,
        task: str,
        *,
        level: float | None = None,
        more: bool = True,
        group: str | None = None,
        pixels_per_degree: float | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> "NDArray[np.float32]":
        """Return a task's stimulus as contrast, shaped (frames, rows, columns), with any of its `settings` changed.

        It is that of a trial at `level`, or else at the easiest, whose answer is "more" or "less". A level of 0 gives
        the base value. Unset, `pixels_per_degree` is the booth's.

        >>> study.stimulus("training", level=10, size_deg=3, frequency_cpd=1, pixels_per_degree=20).shape
        (1, 80, 80)
        """
        from vplab import notebook

        return notebook.stimulus(
            self._open(),
            task,
            settings,
            group=group,
            level=level,
            more=more,
            pixels_per_degree=pixels_per_degree,
            seed=seed,
        )

    def network(
        self,
        group: str,
        run: int = 1,
        *,
        observer: str | None = None,
        steps: int | None = None,
        checkpoints: Sequence[int] | None = None,
        seed: int | None = None,
        weights: PathLike | None = None,
        backbone: str | None = None,
    ) -> "TrainedNetwork":
        """Return a network that `simulate` trains with these options: as it was kept, or trained again from its seed.

        Its `module` is a torch module. `activations(images)` takes grey levels, and returns each layer's array.

        >>> network = study.network("high-precision-low-variability", steps=2, weights="random")  # doctest: +ELLIPSIS
        alexnet_random-weights...No weights are kept in ...
        >>> image = 127 + 128 * study.stimulus("training", pixels_per_degree=13.84)
        >>> [layer.shape[1] for layer in network.activations(image)]
        [64, 192, 384, 256, 256]
        """
        from vplab import notebook
        from vplab.modelling import simulations

        options = simulations.Options(
            observer=observer,
            runs=run,
            steps=steps,
            checkpoints=checkpoints,
            groups=[group],
            seed=seed,
            weights=_weights(weights),
            backbone=backbone,
        )
        return notebook.network(self._open(), options, run)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name, such as `measures` and `changes`, without writing anything."""
        from vplab.reports import results

        space = self._open()
        contents = results.contents(space)
        space.say_all(contents.set_aside)
        return contents.tables()

    def figures(self) -> dict[str, "Figure"]:
        """Return the report's Matplotlib figures by the names of their files, without writing anything."""
        from vplab.reports import results

        return results.figures(self._open())

    def report(self) -> Path:
        """Write the report, and return the path of its page."""
        return reporting.report(self._open())

    def power(
        self,
        *,
        per_group: Sequence[int] = (5, 7, 10),
        studies: int = 1000,
        seed: int = 0,
        pilot: PathLike | None = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """Return each planned test's power at each group size, with the people, hours and pay that it takes.

        The effects are those of [observer] or of a `pilot` study, or have the transfer that a `model` has predicted.
        """
        from vplab.reports.power import power

        earlier = None if pilot is None else Workspace.open(Path(pilot), self._console)
        return power(self._open(), per_group, studies=studies, seed=seed, pilot=earlier, model=model)


def _details(eligible: bool | None, **others: object) -> Details:
    return validate(Details, {"normal_vision": eligible, "no_disease": eligible, **others}, "The person's details")

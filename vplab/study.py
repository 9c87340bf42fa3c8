"""`Study`: from Python, everything that the commands do."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import pandas as pd
from numpy.typing import NDArray
from vplab_analysis.settings import PowerOptions
from vplab_core.errors import UserError, require_extra
from vplab_core.system.output import Output
from vplab_experiment.booth.options import RunOptions
from vplab_model.networks.settings import NetworkSettings
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_participants.copies.merging import MergeOptions
from vplab_participants.importing.options import ImportOptions
from vplab_participants.journals.log import FREE_TEXT, LEFT, Details
from vplab_participants.register import need_reason

from vplab import notebook
from vplab.modelling import simulations
from vplab.modelling.launcher import Launcher, Resources
from vplab.options import PathLike, absolute, takes
from vplab.people import enrolling, overview
from vplab.people.backups import after_change
from vplab.people.blinding import blinded
from vplab.people.merge import merge
from vplab.reports import reporting
from vplab.workspace import Workspace, create_study, upgrade_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from vplab_model.trained import TrainedNetwork

_ID = Annotated[str, "The person's pseudonymous ID."]
_Eligible = Annotated[bool | None, "Normal or corrected vision, and no neurological or psychiatric disease."]
_Fitted = Annotated[PathLike | None, "Give the reweighting model the values that `fit` found in this study."]
_DETAILS = ("consent", "age", "sex", "handedness", "eye", *FREE_TEXT)
_HOST, _PORT = "127.0.0.1", 8000
_URL = f"http://{_HOST}:{_PORT}"
_OF_A_NETWORK = ("steps", "checkpoints", "seed", "weights", "backbone")


class Study:
    """A study's folder. Every method reads the settings afresh.

    Most methods do what the command of the same name does, and `import_trials` is `vplab import`. `history` and `runs`
    return parts of `vplab status`. `trials`, `gaze`, `network`, `tables` and `figures` are for notebooks, and have no
    command.

    A mistake raises `UserError`. Messages go to `output`, or else to standard output, and `verbose` adds a line for
    each run, and the hashes in variants' names. Where an argument stands for a setting of study.toml, None leaves the
    file's value in force.
    """

    def __init__(self, folder: PathLike, *, output: TextIO | None = None, verbose: bool = False) -> None:
        self._folder = Path(absolute(folder))
        self._output = Output(output, verbose=verbose)
        self._open()

    def __repr__(self) -> str:
        return f"Study({str(self._folder)!r})"

    def _open(self) -> Workspace:
        return Workspace.open(self._folder, self._output)

    def _operating(self) -> AbstractContextManager[Workspace]:
        """Open the study for a command of the operator's, who may be blind to the groups."""
        return blinded(self._open())

    @property
    def folder(self) -> Path:
        """The study's folder."""
        return self._folder

    @property
    def verbose(self) -> bool:
        """Whether messages have every detail."""
        return self._output.verbose

    @classmethod
    def init(cls, folder: PathLike, *, preset: str = "paper", output: TextIO | None = None) -> "Study":
        """Start a study, with a commented study.toml and rig.toml."""
        create_study(Path(folder).expanduser(), preset)
        return cls(folder, output=output)

    @classmethod
    def demo(cls, folder: PathLike = "vplab-demo", *, output: TextIO | None = None, verbose: bool = False) -> "Study":
        """Make a whole small study, ending in its report."""
        from vplab.demo import run_demo

        run_demo(Path(absolute(folder)), Output(output, verbose=verbose))
        return cls(folder, output=output, verbose=verbose)

    def upgrade(self) -> None:
        """Write an older study.toml in today's format, and keep the old file. Nothing needs this to open a study."""
        upgrade_study(self._open())

    def preview(self, output: Annotated[PathLike | None, "In place of STUDY/preview.png."] = None) -> pd.DataFrame:
        """Draw each task's trial to `output`, or else the study's preview.png, and return each group's sessions."""
        from vplab import previews

        return previews.preview(self._open(), Path(output).expanduser() if output else self._folder / "preview.png")

    @takes(Details, *_DETAILS)
    def enroll(
        self,
        participant: _ID,
        *,
        group: Annotated[str | None, "In place of balanced random assignment."] = None,
        eligible: _Eligible = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Add a person, and return their status."""
        details = Details.among(options | {"normal_vision": eligible, "no_disease": eligible})
        with self._operating() as space:
            return overview.people_status(space, enrolling.enroll(space, participant, details, group))

    @takes(Details, *_DETAILS)
    def amend(
        self,
        participant: _ID,
        *,
        group: Annotated[str | None, "Another group before the first session, or a group's new name."] = None,
        eligible: _Eligible = None,
        **options: Any,
    ) -> None:
        """Log further or corrected details of a person."""
        details = Details.among(options | {"normal_vision": eligible, "no_disease": eligible})
        with self._operating() as space:
            enrolling.amend(space, participant, details, group)

    def status(
        self,
        participant: str | None = None,
        *,
        due: Annotated[bool, "Only who has a session left: due today, late, lost or waiting, and since when."] = False,
    ) -> pd.DataFrame:
        """Return a row for each person, or for one: their sessions, what comes next and when, and their pay."""
        if due:
            return overview.those_due(self._open(), participant, date.today())
        return overview.people_status(self._open(), participant)

    def pay(
        self,
        participant: _ID,
        *,
        add: Annotated[float | None, "An amount to add, such as a fare. One below 0 is taken off."] = None,
        reason: Annotated[str | None, "Why, for the log."] = None,
        paid: Annotated[bool, "Log that all that is owed has been paid."] = False,
    ) -> pd.DataFrame:
        """Adjust a person's pay or mark it as paid, and return their status."""
        with self._operating() as space:
            if add is not None or paid:
                enrolling.pay(space, participant, add=add, reason=reason, paid=paid)
            return overview.people_status(space, participant)

    def history(self, participant: str) -> pd.DataFrame:
        """Return a person's sessions and logged events."""
        return overview.history(self._open(), participant)

    def runs(self) -> pd.DataFrame:
        """Return the state of each network run: done, running, queued, failed, interrupted or set aside."""
        return overview.runs_status(self._open())

    def exclude(
        self,
        participant: _ID,
        *,
        reason: Annotated[str, "It is logged, and shown in the report."],
        session: Annotated[int | None, "Only this session, such as one run by mistake."] = None,
        undo: Annotated[bool, "Take an exclusion back."] = False,
    ) -> None:
        """Leave a person, or one session, out of the analyses, or `undo` that. The data is kept."""
        with self._operating() as space:
            if undo:
                person = space.register.restore(participant, reason, session)
            else:
                person = space.register.exclude(participant, reason, session)
            after_change(space, [person.id])

    def withdraw(
        self,
        participant: _ID,
        *,
        reason: Annotated[str, "It is logged, unless the person is erased."] = LEFT,
        erase: Annotated[bool, "Delete their data and all that names them for good, here and in the backup."] = False,
    ) -> None:
        """Log that a person left. Nothing is asked before an erasure.

        If that leaves anything, it raises with the list. Mend the cause, and erase again.
        """
        space = self._open()
        if erase:
            _ = space.backup  # a broken rig.toml must stop this before anything is erased
            person = space.register.mark_erased(participant)
        else:
            person = space.register.withdraw(participant, need_reason(reason))
        after_change(space, [person.id])

    @takes(MergeOptions)
    def merge(
        self, other: Annotated[PathLike, "Another copy of the study, or its backup."], **options: Any
    ) -> pd.DataFrame:
        """Join another copy's people and runs into this study, all or nothing, and return a row for each change."""
        with self._operating() as space:
            return merge(space, Path(absolute(other)), MergeOptions.among(options))

    @takes(Resources, "device")
    def check(
        self,
        *,
        compute: Annotated[bool, "Test instead that the device trains networks as the CPU does."] = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Test the rig, and return each `check`, whether it is `ok`, and the `detail` of what to fix."""
        device = Resources.among(options).device
        if compute:
            require_extra("model")
            from vplab_model.check import check_compute

            return pd.DataFrame(list(check_compute(device, self._open().settings.compute)))
        if device != "auto":
            raise UserError("--device goes with --compute.")
        from vplab_experiment.booth.service import check_rig

        space = self._open()
        with space.importing(space.needs.tasks):
            return pd.DataFrame(check_rig(space.rig, space.needs, space.folder))

    @takes(ImportOptions, "decimal")
    def calibrate(
        self,
        *,
        readings: Annotated[PathLike | None, "A table of level, grey, and red and green if used."] = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Store photometer readings, typed or from a table, and return the pixel value for each luminance."""
        from vplab.people import sessions

        return sessions.calibrate(self._open(), None if readings is None else Path(readings), options.get("decimal"))

    @takes(RunOptions)
    def run(self, participant: _ID, **options: Any) -> pd.DataFrame:
        """Run a person's next session, or the rest of an unfinished one, and return its attempts."""
        from vplab.people import sessions

        with self._operating() as space:
            return sessions.run_session(space, participant, RunOptions.among(options))

    def serve(
        self,
        *,
        host: Annotated[str, "The address to listen on. Only this computer reaches the default."] = _HOST,
        port: Annotated[int, "With 0, any that is free."] = _PORT,
        rehearsal: Annotated[
            bool, "Also print a link at which to take the study yourself. That is no real data."
        ] = False,
        group: Annotated[str | None, "That of the rehearsal. Unset, one at random."] = None,
    ) -> None:
        """Run sessions in volunteers' browsers, until Ctrl-C."""
        from vplab.people import serving

        with self._operating() as space:
            serving.serve(space, host=host, port=port, rehearsal=rehearsal, group=group)

    def invite(
        self, participant: _ID, *, url: Annotated[str, "The server's address, as volunteers reach it."] = _URL
    ) -> str:
        """Return a person's private link. It is stored nowhere, and it ends any link that they had."""
        from vplab.people import serving

        with self._operating() as space:
            return serving.invite(space, participant, url)

    def fetch(self, participant: _ID) -> None:
        """Fetch a person's EDFs that are still on the tracker, and update their backup."""
        from vplab.people import sessions

        sessions.fetch(self._open(), participant)

    def cohort(
        self, *, per_group: Annotated[int, "Fill each group up to this many."] = 7, seed: int = 0
    ) -> pd.DataFrame:
        """Fill each group with simulated people, take them from start to finish, and return their status."""
        from vplab.people import sessions

        sessions.run_cohort(self._open(), per_group=per_group, seed=seed)
        return self.status().query("source == 'simulated'")

    @takes(ImportOptions)
    def import_trials(self, *files: Annotated[PathLike, "CSV, TSV, xlsx or .mat."], **options: Any) -> pd.DataFrame:
        """Import tables of trials or of thresholds, as `vplab import` does, and return a row for each session added."""
        from vplab.people import imports

        return imports.import_trials(self._open(), [Path(file) for file in files], ImportOptions.among(options))

    def export(
        self,
        destination: Annotated[PathLike, "A folder that is new or empty."],
        *,
        imported_consent: Annotated[bool, "Imported people have consented, unless their record says not."] = False,
    ) -> pd.DataFrame:
        """Write the real, consenting people as a BIDS dataset that is safe to share, and return each one's ID there.

        It is a study too, whose report gives the same numbers.
        """
        from vplab.people.export import export

        return export(self._open(), Path(absolute(destination)), imported_consent=imported_consent)

    @takes(Resources)
    @takes(NetworkSettings, "runs", *_OF_A_NETWORK, overriding=True)
    @takes(simulations.Simulation)
    def simulate(self, *, fitted: _Fitted = None, **options: Any) -> pd.DataFrame:
        """Train the two-stream networks that are missing, and return a row for each run and checkpoint.

        With `observer`, that model takes the people's course instead, and its rows of `changes` are returned.
        """
        return simulations.simulate(self._open(), options | {"fitted": fitted})

    @takes(Resources)
    def scorecard(
        self,
        *,
        observer: Annotated[str, "reweighting, network, or your own vplab.Observer as module:Class."] = "reweighting",
        runs: Annotated[int | None, "Observers in each group. Unset, 256 of the reweighting model, and else 4."] = None,
        fitted: _Fitted = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Play a model through twelve classic findings, and return a row for each of their contrasts.

        The designs are vplab's own. Of the study it takes only the model's settings.
        """
        from vplab.modelling import scorecard

        return scorecard.play(self._open(), observer, runs, options | {"fitted": fitted})

    def fit(
        self,
        *,
        observer: Annotated[str, "The model, of which one can be fitted so far."] = "reweighting",
        hold_out: Annotated[Sequence[str], "A task or a stage to predict, and not to fit."] = (),
    ) -> pd.DataFrame:
        """Fit the model's gain, learning rate and shared noise to the people, and return a row for each value.

        Its `attrs` have the `predictions` for each group, session and task.
        """
        from vplab.modelling import fit

        return fit.fit(self._open(), observer, [hold_out] if isinstance(hold_out, str) else hold_out)

    @takes(Resources)
    @takes(InvarianceSettings, "preset", "objects", "photos", "networks", "transformations", "seeds", overriding=True)
    def invariance(
        self,
        *,
        steps: Annotated[int | None, "The most training steps. This overrides max_steps in study.toml."] = None,
        estimate: Annotated[bool, "Only measure what it would cost."] = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Train the CNNs that are missing, and return their 5AFC accuracies."""
        require_extra("model")
        from vplab.modelling import invariance

        space = self._open()
        settings = invariance.overridden(space.settings.invariance, options | {"max_steps": steps})
        return invariance.run(Launcher(space, Resources.among(options)), settings, estimate_only=estimate)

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
        return notebook.gaze(self._open(), participant, session)

    @takes(notebook.StimulusOptions)
    def stimulus(self, task: str | None = None, **settings: Any) -> NDArray[Any]:
        """Return a task's stimulus as contrast, shaped (frames, rows, columns), with any of its `settings` changed.

        >>> study.stimulus("training", level=10, size_deg=3, frequency_cpd=1, pixels_per_degree=20).shape
        (1, 80, 80)
        """
        changes = {key: value for key, value in settings.items() if key not in notebook.StimulusOptions.model_fields}
        return notebook.stimulus(self._open(), task, notebook.StimulusOptions.among(settings), changes)

    @takes(NetworkSettings, *_OF_A_NETWORK, overriding=True)
    @takes(simulations.Simulation, "observer")
    def network(self, group: str, run: int = 1, **options: Any) -> "TrainedNetwork":
        """Return a network that `simulate` trains with these options: as it was kept, or trained again from its seed.

        Its `module` is a torch module. `activations(images)` takes grey levels, and returns each layer's array.

        >>> network = study.network("high-precision-low-variability", steps=2, weights="random")  # doctest: +ELLIPSIS
        alexnet_random-weights...No weights are kept in ...
        >>> image = 127 + 128 * study.stimulus("training", pixels_per_degree=13.84)
        >>> [layer.shape[1] for layer in network.activations(image)]
        [64, 192, 384, 256, 256]
        """
        return simulations.network(self._open(), group, run, options)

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

        return results.built(self._open()).figures()

    def report(self) -> Path:
        """Write the report, and return the path of its page."""
        return reporting.report(self._open())

    @takes(PowerOptions)
    def power(
        self,
        *,
        pilot: Annotated[PathLike | None, "Fit the simulated people to this study's real ones."] = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each planned test's power at each group size, with the people, hours and pay that it takes.

        Its `attrs` have the `assumptions`, `per_group_needed` (with the dropout), and a `paragraph` to paste.
        """
        from vplab.reports.power import power

        earlier = None if pilot is None else Workspace.open(Path(pilot), self._output)
        return power(self._open(), PowerOptions.among(options), pilot=earlier)

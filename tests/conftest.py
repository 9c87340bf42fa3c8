import datetime
import gc
import io
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from helpers import CONTROLLED, FEW_SAMPLES, SEED, SHORT, TWO_GROUPS, configure, design, lacking, reshape
from hypothesis import HealthCheck, settings
from vplab_analysis.report import plots
from vplab_core.system.memory import keep_freed_memory
from vplab_experiment.booth.options import RunOptions

from vplab import Study
from vplab.cli import main

SHARED = Path(__file__).parents[2] / "shared" / "data"
BLANK_FIGURE = {"svg": b"<svg/>", "pdf": b""}

# Three tests run at once. Threads that wait for each other on busy cores would slow them tenfold.
os.environ["OMP_NUM_THREADS"] = "1"
# For the same reason a test takes one core, unless it asks for `two_cores`.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
# Container images often set this. Each process that a test starts would then compile vplab anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("VPLAB_FUZZ_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector the objects of torch and the other libraries, which stay to the end."""
    gc.freeze()
    gc.set_threshold(50_000)
    keep_freed_memory()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        lacking(f"needs the reference data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def weights(shared):
    return shared / "network" / "alexnet_features.safetensors"


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or lacking(f"needs the program {name}")


@pytest.fixture(scope="session")
def psychopy():
    if find_spec("psychopy") is None:
        lacking("needs PsychoPy, which has no build for this Python")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """AlexNet is never downloaded, whatever the machine can reach."""
    monkeypatch.delenv("VPLAB_ALEXNET_WEIGHTS", raising=False)
    if torch := sys.modules.get("torch"):

        def unreachable(*args, **kwargs):
            raise OSError("no route")

        monkeypatch.setattr(torch.hub, "download_url_to_file", unreachable)


@pytest.fixture(autouse=True)
def fixed_study_seed(monkeypatch):
    monkeypatch.setattr("vplab.workspace.secrets.randbelow", lambda limit: SEED)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut could tell the difference. The tests of what is synced put their own in its place."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def sizes_as_given(monkeypatch):
    """`power` does not search for the size that is needed, which is half of its work."""
    monkeypatch.setattr("vplab.reports.power.size_for", lambda power_at, sizes, **wanted: sizes[0])


@pytest.fixture
def two_cores(monkeypatch):
    """Cohorts and large reports share their work between processes."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")


def _unsaved(labelled):
    with plots.styled():
        labelled[0]()
    return BLANK_FIGURE


@pytest.fixture(autouse=True)
def unsaved_figures(request, monkeypatch):
    """A report makes each figure, but only a test marked `figures` waits for its layout and its files."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("vplab_analysis.report.write._render", _unsaved)
        monkeypatch.setattr("vplab.reports.power._save_plot", lambda space, table, origin: Path("power.svg"))


@pytest.fixture
def undrawn_figures(unsaved_figures, monkeypatch):
    """A report lists its figures without making them. This is for studies whose kind of figures other tests make."""
    monkeypatch.setattr("vplab_analysis.report.write._render", lambda labelled: BLANK_FIGURE)


@pytest.fixture
def few_examples(monkeypatch):
    """A model observer is instructed and scaled on a quarter of the trials, where its accuracy does not matter."""
    monkeypatch.setattr("vplab_model.observers.viewing._EXAMPLES", 20)
    monkeypatch.setattr("vplab_model.observers.scaling._TRIALS", 30)


@pytest.fixture(scope="session")
def new_studies(tmp_path_factory):
    """What `init` writes for the two presets with which most tests begin. Each test gets a copy."""
    folder = tmp_path_factory.mktemp("new")
    with mock.patch("vplab.workspace.secrets.randbelow", return_value=SEED):
        Study.init(folder / "study")
        Study.init(folder / "keyboard", preset="keyboard")
    return folder


@pytest.fixture
def study(new_studies, tmp_path):
    """The paper's study."""
    return Study(shutil.copytree(new_studies / "study", tmp_path / "study"), output=io.StringIO())


@pytest.fixture
def short(study):
    """The paper's study with 42 trials a session, in two blocks."""
    reshape(study, **SHORT)
    return study


@pytest.fixture
def tiny(study):
    """The paper's course in two groups, with sessions of ten trials and two days of training."""
    configure(study, groups=TWO_GROUPS)
    reshape(study, repeats=2, blocks=1, practice=0, sessions=2)
    configure(study, "rig.toml", **FEW_SAMPLES)
    return study


@pytest.fixture
def keyboard(new_studies, tmp_path):
    """A staircase, answered by key."""
    return Study(shutil.copytree(new_studies / "keyboard", tmp_path / "keyboard"), output=io.StringIO())


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process, and return its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["vplab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def on_day(monkeypatch):
    """Set the calendar to so many days after 1 March 2031."""

    def move_to(number):
        now = datetime.datetime(2031, 3, 1, 10) + datetime.timedelta(number)
        today = type("Today", (datetime.date,), {"today": staticmethod(now.date)})
        monkeypatch.setattr("vplab_core.provenance.datetime", SimpleNamespace(now=lambda: now))
        for module in ("vplab_experiment.booth.run", "vplab.study"):
            monkeypatch.setattr(f"{module}.date", today)

    return move_to


@pytest.fixture
def as_if_real(monkeypatch):
    """A headless session is stored as a real one, unless it is called a rehearsal."""
    monkeypatch.setattr(RunOptions, "source", property(lambda self: "rehearsal" if self.rehearsal else "booth"))


@pytest.fixture
def controlled(keyboard):
    """Contrast detection, with a control group that is retested four days after its pre-test."""
    return design(keyboard, **CONTROLLED)

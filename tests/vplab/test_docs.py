"""The manual's examples run, page by page. Studies of the paper's shape are shrunk to take seconds.

`sh` and `python` blocks are run. `console` blocks need hardware, a cluster or an hour, so their commands are only
parsed. A block that starts with a file's path is saved as that file if it is whole, and else merged into it. A `csv`
block is saved as trials.csv.
"""

import inspect
import re
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
import typer
from helpers import FEW_SAMPLES, SHORT, TINY_CNN, TINY_NETWORK, configure
from pydantic import BaseModel
from vplab_core.settings import nested_model
from vplab_experiment.rig import RigSettings

import vplab
from vplab.cli.common import app
from vplab.presets import PRESETS
from vplab.settings import StudySettings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICKER = {"power": ["--studies", 5], "simulate": ["--jobs", 1], "invariance": ["--jobs", 1]}


def text_of(name):
    return (ROOT / name).read_text("utf-8")


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["vplab"]]


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("vplab", words)


@pytest.fixture
def run(cli, monkeypatch, request):
    def run(words):
        if words[0] == "cohort":
            words = [*words[:2], "--per-group", 2]
        if words[0] == "simulate" and "reweighting" not in words:
            monkeypatch.setenv("VPLAB_ALEXNET_WEIGHTS", str(request.getfixturevalue("weights")))
        code, _, err = cli(*words, *QUICKER.get(words[0], []))
        assert code == 0, (words, err)
        if words[0] == "init" and "format = 1" in Path(words[1], "study.toml").read_text("utf-8"):
            small = {"network": TINY_NETWORK, "invariance": TINY_CNN, "observer": {"gain": 0.3}, **SHORT}
            study = SimpleNamespace(folder=Path(words[1]))
            configure(study, **small)
            configure(study, "rig.toml", **FEW_SAMPLES)

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S):
        path = Path(block.splitlines()[0].removeprefix("# "))
        if path.suffix == ".py" or "\nformat = 2\n" in block:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, "utf-8")
        elif kind == "python":
            exec(block, names)
        elif kind == "csv":
            Path("trials.csv").write_text(block, "utf-8")
        elif kind == "toml":
            configure(SimpleNamespace(folder=path.parent), path.name, **tomllib.loads(block))
        elif kind == "console":
            for words in commands(block):
                parse(words)
        elif kind == "sh":
            for words in commands(block):
                run(words)


@pytest.mark.parametrize("link", re.findall(r"\]\((?!http)([^)#]+)", text_of("README.md")))
def test_the_readmes_links_lead_somewhere(link):
    """Those of the manual are checked when it is built."""
    assert (ROOT / link).exists()


def settings_in(model):
    for name, field in model.model_fields.items():
        inner = nested_model(field.annotation)
        if inner is None:
            yield name
        elif issubclass(inner, BaseModel):
            yield from settings_in(inner)


def test_the_reference_has_every_setting():
    listed = set(re.findall(r"^\| `(\w+)` \|", text_of("docs/settings.md"), re.M))
    wanted = {name for model in (StudySettings, RigSettings) for name in settings_in(model)}
    assert wanted - listed - {"stimulus", "trial", "procedure"} == set(), "run python docs/generate.py"


def test_the_reference_has_every_public_name_and_argument():
    entries = dict(re.findall(r"^- `([\w.]+)(.*)`$", text_of("docs/api.md"), re.M))
    methods = {name: getattr(vplab.Study, name) for name in vars(vplab.Study) if not name.startswith("_")}
    functions = methods | {name: getattr(vplab.stats, name) for name in vplab.stats.__all__}
    assert {*vplab.__all__, *functions} - set(entries) == set(), "run python docs/generate.py"
    for name, function in functions.items():
        if inspect.isroutine(function):
            arguments = set(inspect.signature(function).parameters) - {"self"}
            assert arguments - set(re.findall(r"\w+", entries[name])) == set(), name


def test_the_gallery_shows_every_preset():
    shown = re.findall(r"\(images/presets/(.+)\.png\)", text_of("docs/gallery.md"))
    assert sorted(shown) == sorted(PRESETS)


def test_ci_runs_the_readmes_test_command():
    (line,) = (line for line in text_of("README.md").splitlines() if line.endswith("pytest"))
    assert line in text_of(".ci/run")

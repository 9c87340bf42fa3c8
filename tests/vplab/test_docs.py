"""The manual's examples run, page by page. Their studies are shrunk to take seconds.

`sh` and `python` blocks are run. `console` blocks need hardware, a cluster or an hour, so their commands are only
parsed. A block that starts with a file's path is saved as that file if it is whole, and else merged into it. A `csv`
block is saved as trials.csv. On every page, the commands, flags and names in the running text must exist.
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
from helpers import FEW_SAMPLES, TINY_CNN, TINY_NETWORK, configure
from pydantic import BaseModel
from vplab_core import limits
from vplab_core.settings import nested_model, read_toml
from vplab_experiment.rig import RigSettings

import vplab
from vplab.cli.common import app
from vplab.people.sessions import run_cohort
from vplab.presets import PRESETS
from vplab.settings import StudySettings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.S)
EXAMPLES = re.compile(r"```python|```(sh|console)\n[^`]*^vplab ", re.M)
MADE_UP_OF_PARTS = {"day1", "trained_post", "stimulus_onset", "location_nearer", "alexnet_3fa2c1"}
MOST = {"trials": 12, "repeats": 4, "zero_trials": 2}
QUICKER = {"power": ["--studies", 5], "simulate": ["--jobs", 1], "invariance": ["--jobs", 1]}


def text_of(name):
    return (ROOT / name).read_text("utf-8")


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["vplab"]]


def command_of(words):
    """Return the command that some words name, and the rest of them."""
    command = typer.main.get_command(app)
    while words and hasattr(command, "commands"):
        _, command, words = command.resolve_command(command.context_class(command), words)
    return command, words


def parse(words):
    command, arguments = command_of(words)
    command.make_context("vplab", arguments)


def with_few_trials(values):
    """Return a design's values with fewer trials in each track."""
    if not isinstance(values, dict):
        return values
    fewer = {key: min(values[key], most) for key, most in MOST.items() if isinstance(values.get(key), int)}
    return {key: with_few_trials(value) for key, value in values.items()} | fewer


@pytest.fixture
def run(cli, monkeypatch, request, few_examples, undrawn_figures):
    def small_cohort(space, *, per_group, **options):
        return run_cohort(space, per_group=min(per_group, 2), **options)

    def read_shrunk(path):
        values, version = read_toml(path)
        return with_few_trials(values), version

    monkeypatch.setattr("vplab.people.sessions.run_cohort", small_cohort)
    monkeypatch.setattr("vplab.settings.read_toml", read_shrunk)

    def run(words):
        if words[0] == "simulate" and "reweighting" not in words:
            monkeypatch.setenv("VPLAB_ALEXNET_WEIGHTS", str(request.getfixturevalue("weights")))
        if words[0] == "simulate":
            words = [*words, "--runs", 1, *([] if "--observer" in words else ["--steps", 3])]
        code, _, err = cli(*words, *QUICKER.get(words[0], []))
        assert code == 0, (words, err)
        if words[0] == "init" and "$tilts" in Path(words[1], "study.toml").read_text("utf-8"):
            small = {"network": TINY_NETWORK, "invariance": TINY_CNN, "observer": {"gain": 0.3}}
            study = SimpleNamespace(folder=Path(words[1]))
            configure(study, **small)
            configure(study, "rig.toml", **FEW_SAMPLES)

    return run


def follow(page, run, in_the_lab):
    """Do what a page's blocks say. The commands of a `console` block go to `in_the_lab`."""
    matplotlib.use("agg")
    names = {}
    for kind, block in BLOCK.findall(text_of(page)):
        path = Path(block.splitlines()[0].removeprefix("# "))
        if path.suffix == ".py" or "\nformat = 3\n" in block:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block, "utf-8")
        elif kind == "python":
            exec(block, names)
        elif kind == "csv":
            Path("trials.csv").write_text(block, "utf-8")
        elif kind == "toml":
            tables = tomllib.loads(block)
            study = SimpleNamespace(folder=path.parent)
            configure(study, path.name, **{name: [] for name in tables.keys() & {"tasks"}})  # they replace the old ones
            configure(study, path.name, **tables)
        elif kind == "console":
            for words in commands(block):
                in_the_lab(words)
        elif kind == "sh":
            for words in commands(block):
                run(words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES.search(text_of(page)) and page != TUTORIAL], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(page, run, in_the_lab=parse)


def test_the_tutorial_runs_from_its_power_analysis_to_its_shared_dataset(run, tmp_path, monkeypatch, request, on_day):
    monkeypatch.chdir(tmp_path)

    def in_the_lab(words):
        """A simulated observer sits in for each volunteer, on each day that they are due."""
        if words[0] == "check":
            parse(words)
            request.getfixturevalue("as_if_real")
        elif words[0] != "run" or "--rehearsal" in words:
            run([*words, *(["--headless"] if words[0] == "run" else [])])
        else:
            for day in range(9):
                on_day(day)
                if vplab.Study("place").status(words[2], due=True)["state"].isin(["not begun", "due today"]).any():
                    run([*words, "--headless"])

    follow(TUTORIAL, run, in_the_lab)
    ours, theirs = (
        vplab.Study(name).tables()["sessions"].query("source == 'booth'") for name in ("place", "place-shared")
    )
    assert ours.groupby("group")["day"].agg(list).to_dict() == {"control": [0, 7], "trained": [0, 1, 2, 3, 4, 7]}
    assert list(theirs["n_correct"]) == list(ours["n_correct"])
    assert vplab.Study("place").status("p01")["owed"].item() == 0


@pytest.fixture(scope="module")
def vocabulary():
    """Every word of the source, and the name of each of its files."""
    folders = [ROOT / "vplab", *ROOT.glob("*/vplab_*"), ROOT / "tests", ROOT / "benchmarks", ROOT / ".ci"]
    paths = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".toml", "")]
    paths = [path for path in [*paths, ROOT / "pyproject.toml"] if "stored" not in path.parts[-3:-1]]
    sources = [path for path in paths if path.is_file() and "tests" not in path.relative_to(ROOT).parts[:1]]
    return set(re.findall(r"\w+", " ".join([*(path.stem for path in paths), *map(text_of, sources)])))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_flags_and_names_in_a_pages_text_exist(page, vocabulary):
    spans = re.findall(r"`([^`\n]+)`", BLOCK.sub("", text_of(page)))
    assert spans
    for words in (span.split() for span in spans if span.startswith("vplab ")):
        command, rest = command_of([word for word in words[1:] if word != "--help"])
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in rest if word.startswith("--")} <= flags, words
    dotted = " ".join(span for span in spans if re.fullmatch(r"[\[\]a-z_.0-9]+", span))
    names = set(re.findall(r"\b[a-z]\w*[a-z0-9]\b", dotted))
    own_examples = set(re.findall(r"\w+", " ".join(block for _, block in BLOCK.findall(text_of(page)))))
    assert names - vocabulary - own_examples - MADE_UP_OF_PARTS == set()


def test_the_stated_limits_are_the_real_ones():
    stated = text_of("docs/formats.md").partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.isupper() and not name.endswith("_BYTES"):
            assert re.search(rf"(?<![\d,]){value:,}(?!,?\d)", stated), name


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

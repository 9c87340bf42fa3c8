"""The manual's examples run, page by page, on a study that is shrunk to take seconds.

`sh` blocks are run. `console` blocks need hardware, a cluster or an hour, so their commands are only parsed.
A block that starts with a file's path is saved as that file if it is whole, and else merged into it. A `csv` block is
saved as trials.csv.
"""

import re
import runpy
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from helpers import SHORT, TINY_CNN, TINY_NETWORK, configure

from vplab.cli.common import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["vplab"]]


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("vplab", words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, cli, tmp_path, monkeypatch, request):
    text = page.read_text("utf-8")
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))
    monkeypatch.chdir(tmp_path)
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        path = Path(block.splitlines()[0].removeprefix("# "))
        if path.suffix == ".py" or "\nformat = 2\n" in block:
            path.write_text(block)
        elif kind == "python":
            exec(block, {})
        elif kind == "csv":
            Path("trials.csv").write_text(block)
        elif kind == "toml":
            configure(SimpleNamespace(folder=path.parent), path.name, **tomllib.loads(block))
        for words in commands(block) if kind in ("sh", "console") else ():
            if kind == "console":
                parse(words)
                continue
            if words[0] == "simulate" and "reweighting" not in words:
                monkeypatch.setenv("VPLAB_ALEXNET_WEIGHTS", str(request.getfixturevalue("weights")))
            quick = {"power": ["--studies", 5], "simulate": ["--jobs", 1], "invariance": ["--jobs", 1]}
            code, _, err = cli(*words, *quick.get(words[0], []))
            assert code == 0, (words, err)
            if words[0] == "init" and "format = 1" in Path(words[1], "study.toml").read_text("utf-8"):
                small = {"network": TINY_NETWORK, "invariance": TINY_CNN, "observer": {"gain": 0.3}, **SHORT}
                configure(SimpleNamespace(folder=Path(words[1])), **small)


def test_the_generated_pages_are_up_to_date():
    for name, page in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text("utf-8") == page(), "run python docs/generate.py"


def test_ci_runs_the_readmes_test_command():
    (line,) = (line for line in PAGES[0].read_text("utf-8").splitlines() if line.endswith("pytest"))
    assert line in (ROOT / ".ci/run").read_text()

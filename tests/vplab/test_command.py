import io
import os
import re
import shlex
import subprocess
import sys

import huggingface_hub
import pandas as pd
import pytest
import typer
from helpers import TINY_CNN, TINY_NETWORK, TWO_GROUPS, configure, start

from vplab import Study, demo
from vplab.cli.building import SECTIONS, Commands
from vplab.cli.common import app
from vplab.presets import PRESETS
from vplab.printing import table_lines


def test_help_loads_no_scientific_library():
    script = "import sys, vplab.cli; print(*{'numpy', 'pandas', 'pydantic', 'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_help_lists_every_command_in_the_order_of_a_study(cli):
    out = cli("--help")[1]
    assert set(re.findall(r"^  (\w+) ", out[out.index("Design") :], re.M)) == set(typer.main.get_command(app).commands)
    assert re.findall(r"^(\w.*):$", out, re.M) == ["Options", *SECTIONS]
    assert "..." not in out[out.index("Design") :]


def test_the_next_step_can_be_pasted_as_it_is_printed(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = cli("init", "my study", "--preset", "quick")[1].splitlines()[-1]
    program, *words = shlex.split(line.partition(": ")[2])
    assert [program, *words] == ["vplab", "preview", "my study"]
    assert cli(*words)[0] == 0


def test_hashes_and_single_runs_are_shown_only_when_verbose_or_needed(tiny, cli):
    configure(tiny, network=TINY_NETWORK)
    simulate = "simulate", tiny.folder, "--weights", "random", "--jobs", 1, "--group", "fixed"
    hashed = re.compile(r"random-weights\S*_[0-9a-f]{6}\b")
    quiet, verbose = cli(*simulate, "--runs", 1)[1], cli(*simulate, "--runs", 2, "--verbose")[1]
    assert (bool(hashed.search(quiet)), "1/1 fixed" in quiet) == (False, False)
    assert (bool(hashed.search(verbose)), "1/1 fixed" in verbose) == (True, True)
    assert not hashed.search(cli("status", tiny.folder)[1])
    configure(tiny, stimulus={"contrast": 0.4})
    cli(*simulate, "--runs", 1)
    assert len(set(hashed.findall(cli("status", tiny.folder)[1]))) == 2


def test_help_names_every_preset(cli):
    text = "".join(cli("init", "--help")[1].split())
    assert [name for name in PRESETS if name not in text] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("init STUDY", "holds a study already"),
        ("init STUDY/new --preset papre", "Did you mean 'paper'"),
        ("init STUDY/study.toml", "Check the path"),
        ("status STUDY/nowhere", "no study.toml"),
        ("status STUDY p2", "Choose from: p1"),
        ("run STUDY p1 --headless --gaze mouse", "no window"),
        ("run STUDY p1 --speed 3", "--headless"),
        ("run STUDY p1 --headless --stage locaton --reason x", "Did you mean 'location'"),
        ("exclude STUDY p1 --reason x --session 3", "no session 3"),
        ("calibrate STUDY", "--readings"),
        ("cohort STUDY --per-group 100000", "above the limit"),
        ("import STUDY STUDY/absent.csv", "does not exist"),
        ("import STUDY STUDY/rig.toml --column partcipant=x", "Did you mean 'participant'"),
        ("simulate STUDY --runs 0", "runs = 0"),
        ("simulate STUDY --checkpoints 1,x", "--checkpoints"),
        ("simulate STUDY --device gpu", "Use auto"),
        ("simulate STUDY --jobs 0", "at least 1"),
        ("invariance STUDY --network vgg", "vgg11"),
        ("invariance STUDY --objects STUDY/absent", "not a folder"),
        ("stimulus --for network --orientation 0 --frequency 30", "finer than"),
        ("power STUDY --per-group 1", "2 or more"),
        ("demo STUDY", "another study"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(study, cli, line, message):
    study.enroll("p1")
    code, _, err = cli(*(word.replace("STUDY", str(study.folder)) for word in line.split()))
    assert code == 2
    assert message in err


def test_a_console_that_lacks_our_characters_and_a_folder_with_odd_ones(tmp_path):
    study = Study.init(tmp_path / "Stüdie [1] $x")
    study.enroll("p1")
    study.exclude("p1", reason="[bold]müde ≥ 2×")
    with start("status", study.folder, env=os.environ | {"PYTHONIOENCODING": "ascii"}) as process:
        assert "[bold]m?de" in process.communicate()[0]
    assert process.returncode == 0


def test_a_session_ends_with_its_threshold_and_unit(tmp_path, cli):
    cli("init", tmp_path, "--preset", "quick")
    cli("enroll", tmp_path, "me1")
    out = cli("run", tmp_path, "me1", "--headless")[1]
    threshold_deg = float(re.search(r"tilt: threshold ([\d.]+)°", out)[1])
    assert 0.5 < threshold_deg < 8  # 2° is planted


def test_a_table_keeps_its_text_whole_and_plain():
    table = pd.DataFrame(
        {"note": ["[bold]x[/bold] :smile: " + "y" * 300, "漢字\x1b[2J"], "p": [0.00001234, None], "z": ""}
    )
    header, first, second = table_lines(table, digits=3)
    assert header.split() == ["note", "p"]
    assert first == "[bold]x[/bold] :smile: " + "y" * 300 + "  1.2e-05"
    assert second == "漢字 [2J" + " " * 317 + "-"  # each of the two characters fills two cells


def test_the_demo_falls_back_to_labelled_random_weights_and_ends_with_its_report(tmp_path, monkeypatch, cli):
    import torch

    def unreachable(*arguments, **options):
        raise OSError("no route")

    small = {"groups": TWO_GROUPS, "network": TINY_NETWORK, "invariance": TINY_CNN}
    small["procedure"] = {"kind": "constant", "levels": "$tilts", "repeats": 4}
    monkeypatch.setattr(demo, "_DEMO", {"name": "vplab demo", **small})
    monkeypatch.setattr(demo, "_PER_GROUP", 2)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", unreachable)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    code, out, _ = cli("demo", tmp_path / "demo")
    assert code == 0
    assert out.index("not the paper's network") < out.index("with random weights") < out.index("simulated people")
    assert out.index("vplab init me --preset quick") < out.index("Manenti et al. (2023) found")
    closing = out[out.index("Manenti et al. (2023) found") :].splitlines()
    assert closing[2].split()[:3] == ["group", "simulated", "people"]
    assert "random-weights" in closing[2]
    assert [line.split()[0] for line in closing[3:5]] == ["fixed", "varied"]
    assert closing[6].startswith("Biscione and Bowers (2022) found")
    assert not re.search(r"_[0-9a-f]{6}\b", out)
    assert out.splitlines()[-1] == f"Report: {tmp_path / 'demo/report/index.html'}"
    assert "Random weights: a control" in (tmp_path / "demo/report/index.html").read_text("utf-8")
    assert set(Study(tmp_path / "demo", output=io.StringIO()).runs()["state"]) == {"done"}


def test_a_method_refuses_a_keyword_that_it_does_not_take(study):
    with pytest.raises(TypeError, match="hedless"):
        study.run("p1", hedless=True)
    with pytest.raises(TypeError, match="momentum"):
        study.simulate(momentum=0)


def test_every_command_has_a_help_with_its_options(cli):
    for name in Commands.handlers:
        code, out, _ = cli(name, "--help")
        assert (code, "STUDY" in out) == (0, True), name
    assert "Networks trained in each group" in " ".join(cli("simulate", "--help")[1].split())

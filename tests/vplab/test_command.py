import io
import os
import re
import subprocess
import sys

import huggingface_hub
import pandas as pd
import pytest
from helpers import TINY_CNN, TINY_NETWORK, TWO_GROUPS, start

from vplab import Study, demo
from vplab.cli.building import Commands
from vplab.presets import PRESETS
from vplab.printing import table_lines


def test_help_loads_no_scientific_library():
    script = "import sys, vplab.cli; print(*{'numpy', 'pandas', 'pydantic', 'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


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
    assert out.index("NOT THE PAPER'S") < out.index("RANDOM WEIGHTS") < out.index("simulated people")
    closing = out[out.index("Specificity to the trained frequency") :].splitlines()
    assert closing[1].split()[:3] == ["group", "simulated", "people"]
    assert "random-weights" in closing[1]
    assert [line.split()[0] for line in closing[2:4]] == ["fixed", "varied"]
    assert "vplab init me --preset quick" in closing[-5]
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

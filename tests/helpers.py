import errno
import fnmatch
import io
import json
import math
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import tomlkit
from forking import Forked
from hypothesis import strategies as st
from vplab_core.settings import validate
from vplab_course.batches import in_batches
from vplab_participants.register import Register

from vplab import Study
from vplab.presets import PRESETS
from vplab.settings import StudySettings

SEED = int(os.environ.get("VPLAB_TEST_SEED", 1))
"""Every test that trains or samples must pass with any value."""
SHORT = {"repeats": 2, "blocks": 2, "practice": 2}
FEW_SAMPLES = {"tracker": {"rate_hz": 250}}  # a rig on which a long rehearsal is quick
BRIEF_TRIAL = dict.fromkeys(["reference_s", "fixation_s", "placeholders_s", "feedback_s"], 0.2)
ANSWERED = ["correct", "incorrect", "unscored"]
TINY_NETWORK = {"runs": 1, "steps": 3, "canvas_px": 80, "evaluation_images": 4, "probe_phases": 1, "distances_deg": [1]}
TINY_CNN = {
    "image_px": 32,
    "seeds": 1,
    "objects_per_class": [2],
    "test_objects_per_class": 1,
    "max_steps": 4,
    "trials": 10,
    "curve_objects": 2,
    "batch_size": 8,
    "transformations": ["rotation"],
}


def group(name, tilts, frequencies=(1.7,), **keys):
    """Return a group for the paper's study."""
    return {"name": name, "values": {"tilts": list(tilts), "frequencies": list(frequencies)}, **keys}


TWO_GROUPS = [group("fixed", [4, 8]), group("varied", [4, 8], [1.2, 2.4])]


def configure(study, file="study.toml", **tables):
    """Edit a study's settings, as a user would."""
    path = study.folder / file
    document = tomllib.loads(path.read_text("utf-8"))
    for name, values in tables.items():
        document[name] = (document.get(name) or {}) | values if isinstance(values, dict) else values
    path.write_text(tomlkit.dumps(document), "utf-8")


def reshaped(document, *, tests=None, vary=None, repeats=None, blocks=None, practice=None, sessions=None, **criterion):
    """Change the course of a design of the paper's shape.

    `tests` has each test's changes to the stimulus, and `vary` what each group varies in training. `repeats` are the
    trials at each signed tilt, and at none. `sessions` takes the place of the criterion, whose keys are the others.
    """
    training, *later = document["stages"]
    trained = document["tasks"]["training"]
    if tests is not None:
        document["tasks"] = {"training": trained}
        document["tasks"] |= {name: {"judge": "orientation_deg", "stimulus": change} for name, change in tests.items()}
        shared = {"kind": "test", "blocks": training["blocks"], "performance": True}
        later = [{"name": name, "tasks": [name], **shared} for name in tests]
    if vary is not None:
        trained.pop("vary", None)
        trained["groups"] = {name: {"vary": varied} for name, varied in vary.items()}
    if repeats is not None:
        document["procedure"] |= {"repeats": 2 * repeats, "zero_trials": repeats}
    if practice is not None:
        trained["practice"] = practice
    if sessions is not None:
        training.pop("criterion", None)
        training["sessions"] = sessions
    if criterion:
        training["criterion"] |= criterion
    document["stages"] = [stage | ({"blocks": blocks} if blocks else {}) for stage in (training, *later)]
    return document


def reshape(study, **changes):
    """Edit the course of a study of the paper's shape, as `reshaped` does."""
    path = study.folder / "study.toml"
    path.write_text(tomlkit.dumps(reshaped(tomllib.loads(path.read_text("utf-8")), **changes)), "utf-8")


def design(study, **document):
    """Replace a study's design, keeping its seed."""
    (study.folder / "study.toml").write_text(tomlkit.dumps({"format": 3, "seed": SEED} | document), "utf-8")
    return study


def preset(name):
    """Return the values of a preset."""
    return {key: value for key, value in tomllib.loads(PRESETS[name]).items() if key != "format"}


def settings_of(name, /, **changes):
    """Return a preset's settings, with some of its top-level keys replaced."""
    return validate(StudySettings, preset(name) | changes, name)


def paper_course(group=0, **changes):
    """Return what a network sees of the course of one of the paper's groups, or of changed ones."""
    design = settings_of("paper", **changes)
    return in_batches(design.course(design.groups[group].name, {}, design.network.reference_deg))


def first_task(name, **changes):
    return settings_of(name, **changes).examples[0].course.tasks[0]


def _python(*arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([sys.executable, *map(str, arguments)], encoding="utf-8", **pipes | options)


def start(*arguments, **options):
    """Start the command as a process of its own."""
    return _python("-m", "vplab", *arguments, **options)


def _start_script(script, *arguments, env):
    if os.name == "posix":
        return Forked(script, arguments, dict(env or os.environ))
    return _python("-c", script, *arguments, env=env)


def start_quickly(*arguments, env=None):
    """Start the command as `start` does, but with its imports done already where the system can fork."""
    return _start_script("from vplab.cli import main; main()", *arguments, env=env)


def run_script(script, *arguments, env=None):
    """Run Python code in a process of its own, and return its exit status and its output."""
    with _start_script(script, *arguments, env=env) as process:
        try:
            wait_for(lambda: process.poll() is not None)
        finally:
            process.kill()
        return process.wait(), process.stdout.read()


@contextmanager
def killed(*arguments):
    """Run the command in a process of its own, which is killed without warning when the block ends."""
    with start_quickly(*arguments) as process:
        try:
            yield
        finally:
            process.kill()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return result


def person(study, label):
    return Register(study.folder / "participants").person(label)


def journal_path(study, label, session=1):
    return study.folder / f"participants/sourcedata/sub-{label}/ses-{session:02d}/journal.jsonl"


def beh(study, label, session=1):
    (path,) = study.folder.glob(f"participants/sub-{label}/ses-{session:02d}/beh/*_beh.tsv")
    return pd.read_csv(path, sep="\t")


def snapshot(folder):
    """Return the content of every file but the locks."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.suffix != ".lock"}


def hold(monkeypatch, pattern, seconds=math.inf):
    """Act as Windows does while another program has a file open: it can be neither replaced, moved nor deleted."""
    first_seen = {}

    def refusing(real):
        def act(path, *others, **options):
            for name in (os.fspath(each) for each in (path, *others)):
                if fnmatch.fnmatch(name, pattern) and Path(name).exists():
                    since = first_seen.setdefault(name, time.monotonic())
                    if time.monotonic() < since + seconds:
                        raise PermissionError(errno.EACCES, "The file is being used by another process", name)
            return real(path, *others, **options)

        return act

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


def copy_of(study, name):
    return Study(shutil.copytree(study.folder, study.folder.with_name(name)), output=io.StringIO())


def mutate(data, edits):
    """Overwrite, insert and cut bytes, as (position, length removed, bytes added) each."""
    for position, removed, added in edits:
        position %= len(data) + 1
        data = data[:position] + added + data[position + removed :]
    return data


def edits():
    awkward = [
        b'"',
        b",",
        b";",
        b"\t",
        b"\n",
        b"=",
        b"[",
        b"{",
        b"-",
        b"nan",
        b"inf",
        b"1e999",
        b"\x00",
        b"9" * 30,
        b"0",
    ]
    added = st.one_of(st.sampled_from(awkward), st.binary(max_size=4))
    return st.lists(st.tuples(st.integers(0, 100_000), st.integers(0, 12), added), min_size=1, max_size=4)


def lacking(reason):
    """Skip on a user's machine. CI has everything, so there it is a failure."""
    (pytest.fail if os.environ.get("VPLAB_NO_SKIPS") else pytest.skip)(reason)


def bids_errors(folder):
    validator = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
    if validator is None:
        lacking("needs the program bids-validator-deno")
    done = subprocess.run([validator, folder, "--json"], capture_output=True, text=True)
    return [issue for issue in json.loads(done.stdout)["issues"]["issues"] if issue["severity"] == "error"]


def scripted(**keys):
    """Return a small task with its own scenes: which of four letters was it, at an adapted contrast?"""
    task = {
        "scenes": [{"name": "wait", "duration_s": 0.1}, {"name": "flash", "duration_s": 0.1, "show": ["target"]}],
        "stimuli": {"target": {"kind": "letter", "size_deg": 1}},
        "set": {"target": {"contrast": "level"}},
        "procedure": {"start": 0.5, "max": 0.9, "trials": 8},
        "questions": {"letter": {"choices": list("DHKN"), "set": {"target": {"text": list("DHKN")}}}},
    }
    return task | keys


def stage(name, kind, *tasks, **keys):
    return {"name": name, "kind": kind, "tasks": list(tasks), **keys}


def one_stage(**tasks):
    """Return the keys of a design that trains some tasks."""
    return {"tasks": tasks, "stages": [{"name": "training", "kind": "training", "tasks": list(tasks)}]}


_TESTS = {"kind": "test", "tasks": ["upright", "level"]}
CONTROLLED = {
    "groups": [{"name": "alpha"}, {"name": "omega"}],
    "stimulus": {"contrast": 0},
    "trial": {"intervals": 2},
    "procedure": {"start": 0.1, "max": 0.5, "trials": 30},
    "tasks": {
        "upright": {"judge": "contrast", "practice": 2},
        "level": {"judge": "contrast", "practice": 2, "stimulus": {"orientation_deg": 90}},
    },
    "stages": [
        {"name": "pre", **_TESTS},
        {"name": "training", "kind": "training", "tasks": {"alpha": ["upright"], "omega": []}, "sessions": 2},
        {"name": "post", **_TESTS, "after_days": 4, "since": "pre"},
    ],
    "observer": {"threshold": {"upright": 0.02, "level": 0.02}, "improvement": 0.6},
}

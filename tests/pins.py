"""What a seed gives, observed through the command's own interface and the stored files.

`stored/pins.json` holds what each function returned at the release of format 1. Never record it again: people who
are enrolled and runs that are finished depend on these draws.
"""

import io
import json
import shutil
from pathlib import Path

from helpers import configure, journal_path
from vplab_core.storage.tables import jsonable

from vplab import Study

STORED = Path(__file__).parent / "stored"
_PASSING = ("at", "versions", "token", "enrolment", "crc", "format")


def _stored(folder):
    return Study(shutil.copytree(STORED / "format-1", folder / "copy"), output=io.StringIO())


def _paper(folder):
    study = Study.init(folder / "paper", output=io.StringIO())
    configure(study, seed=1)
    return study


def _lines(path):
    entries = map(json.loads, path.read_text("utf-8").splitlines())
    return [{key: value for key, value in entry.items() if key not in _PASSING} for entry in entries]


def _log(study, label):
    return _lines(journal_path(study, label).parents[1] / "log.jsonl")


def _results(study, kind):
    paths = sorted((study.folder / kind).rglob("result.json"))
    return {path.parent.relative_to(study.folder).as_posix(): json.loads(path.read_text("utf-8")) for path in paths}


def sessions(folder):
    """Every line of the stored study's resumed session and of its next two, and the decisions between them."""
    study = _stored(folder)
    for _ in range(3):
        study.run("r1", headless=True)
    return {"log": _log(study, "r1")} | {f"ses-{n}": _lines(journal_path(study, "r1", n)) for n in (1, 2, 3)}


def enrolments(folder):
    study = _paper(folder)
    for number in range(1, 7):
        study.enroll(f"p{number}")
    return {f"p{number}": _log(study, f"p{number}")[0] for number in range(1, 7)}


def cohort(folder):
    """The paper's own sessions at their full length, through the counts of right answers and of aborts."""
    study = _paper(folder)
    study.cohort(per_group=1, seed=5)
    columns = ["participant", "session", "stage", "n_correct", "n_scored", "n_aborted"]
    return jsonable(study.tables()["sessions"][columns])


def two_stream(folder):
    """Each run's folder and seed, and its layers and accuracies after four steps."""
    study = _stored(folder)
    shutil.rmtree(study.folder / "simulations")
    steady = {"steps": 4, "second_softmax": False, "learning_rate": 1e-4, "evaluation_images": 200}
    configure(study, network=steady | {"variations": [{"input_range": 1, "steps": 1, "evaluation_images": 1}]})
    study.simulate(jobs=1)
    results = _results(study, "simulations")
    found = {"seeds": {name: result["seed"] for name, result in results.items()}, "layers": [], "accuracy": []}
    for result in (result for result in results.values() if result["settings"]["network"]["steps"] == 4):
        tables = result["tables"]
        found["layers"] += tables["layers"]["invariance"][-5:]
        found["accuracy"] += tables["networks"]["accuracy"] + tables["networks"]["accuracy_frequency"]
    return found


def invariance(folder):
    """Each run's folder and seed, its first loss, and a curve after four steps."""
    study = _stored(folder)
    shutil.rmtree(study.folder / "invariance")
    configure(study, invariance={"mixed_precision": False})  # only some processors have it
    study.invariance(jobs=1)
    results = _results(study, "invariance")
    (trained,) = (result["tables"] for result in results.values() if result["labels"]["trained_on"] == "rotation")
    return {
        "seeds": {name: result["seed"] for name, result in results.items()},
        "loss": trained["loss"]["loss"],
        "curve": trained["curves"]["cosine_different"][::10],
    }

"""Studies that released versions wrote. Never write these again: add a folder for each new format."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ANSWERED, snapshot
from vplab_core.storage.tables import jsonable

from vplab import Study, UserError

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=[path.name for path in sorted(STORED.glob("format-*"))])
def stored(request, tmp_path):
    return Study(shutil.copytree(STORED / request.param, tmp_path / "copy"))


def test_it_opens_whole_and_gives_the_same_numbers(stored):
    tables = stored.tables()
    for name, rows in json.loads((stored.folder / "expected.json").read_text("utf-8")).items():
        for got, want in zip(jsonable(tables[name]), rows, strict=True):
            for key, value in want.items():
                assert got[key] == (pytest.approx(value, rel=1e-9) if isinstance(value, float) else value), (name, key)
    assert "Simulated people" in stored.report().read_text("utf-8")


def test_its_unfinished_session_goes_on(stored):
    answered = stored.run("r1", headless=True).query(
        "kind == 'main' and outcome in @ANSWERED", local_dict={"ANSWERED": ANSWERED}
    )
    assert sorted(answered["sitting"].unique()) == [1, 2]
    assert answered["trial"].is_unique
    assert len(answered) == 20


@pytest.mark.parametrize("stored", ["format-1"], indirect=True)
def test_its_runs_are_not_repeated(stored):
    before = [snapshot(stored.folder / name) for name in ("simulations", "invariance")]
    stored.simulate()
    stored.invariance(jobs=1)
    assert snapshot(stored.folder / "simulations") == before[0]
    assert before[1].items() <= snapshot(stored.folder / "invariance").items()  # it has one of its four runs
    assert len(list((stored.folder / "invariance").iterdir())) == 1


@pytest.mark.parametrize("stored", ["format-1"], indirect=True)
@pytest.mark.parametrize("name", ["study.toml", "log.jsonl", "journal.jsonl", "result.json"])
def test_a_newer_format_is_refused_untouched(stored, name):
    path = next(stored.folder.rglob(name))
    path.write_bytes(
        path.read_bytes()
        .replace(b"format = 1", b"format = 99")
        .replace(b'"format":1', b'"format":99')
        .replace(b'"format": 1', b'"format": 99')
    )
    before = snapshot(stored.folder)
    with pytest.raises(UserError, match="Upgrade vplab"):
        stored.report()
    assert snapshot(stored.folder) == before

"""Studies that released versions wrote. Never write these again: add a folder for each new format."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import ANSWERED, journal_path, snapshot
from vplab_core.storage.tables import jsonable

from vplab import Study, UserError

STORED = Path(__file__).parents[1] / "stored"
NOTE_ON_LI = re.compile("(; )?LI and SI need two finished sessions of one trained task")
NEWLY_GIVEN = {"accuracy_first", "accuracy_second", "accuracy_last", "gain", "li", "li_threshold"}
OF_A_THRESHOLD = {"before", "after", "improvement", "transfer_index", "si", "trained_before", "trained_after", "note"}


def without_fits(name, got, want):
    """Leave out what rests on a threshold that is now fitted. A track's own threshold must be as it was."""
    if name == "measures":
        own = got["threshold_reversals"] or got["threshold_procedure"]
        if got["measure"] == "threshold" and got["source"] != "imported":
            assert own == (want["threshold"] and pytest.approx(want["threshold"]))
        moved = {"threshold", "percent_correct", "note", "method", "extrapolated"} if got["method"] == "fit" else set()
    elif name == "changes":
        moved = OF_A_THRESHOLD | {"index_kind"} if got["measure"] == "threshold" else set()
    else:
        moved = {key for key in want if "threshold" in key}
    if (got.get("gain") or 0) < 0 or (got.get("note") or "").startswith("no gain"):  # such a person now has an index
        moved |= {key for key in want if key.startswith(("si", "transfer_index", "note"))}
    return {key: value for key, value in want.items() if key not in moved}


@pytest.fixture(params=[path.name for path in sorted(STORED.glob("*format-?"))])
def stored(request, tmp_path):
    return Study(shutil.copytree(STORED / request.param, tmp_path / request.param))


def test_it_opens_whole_and_gives_the_same_numbers(stored):
    tables = stored.tables()
    for name, rows in json.loads((stored.folder / "expected.json").read_text("utf-8")).items():
        for got, want in zip(jsonable(tables[name]), rows, strict=True):
            if name == "participants" and "note" in want:  # LI is given for more designs, and has its notes there
                got["note"], want["note"] = (NOTE_ON_LI.sub("", row["note"] or "").strip("; ") for row in (got, want))
                if "format-2" in stored.folder.name:
                    want = {key: value for key, value in want.items() if key not in NEWLY_GIVEN}
            for key, value in without_fits(name, got, want).items():
                assert got[key] == (pytest.approx(value, rel=1e-9) if isinstance(value, float) else value), (name, key)
    assert "Simulated people" in stored.report().read_text("utf-8")


def test_opening_it_rewrites_nothing(stored):
    before = snapshot(stored.folder)
    assert "r1" in list(stored.status()["participant"])
    assert len(stored.trials(models=True))
    assert len(stored.tables()["measures"])
    assert snapshot(stored.folder) == before


@pytest.mark.parametrize("stored", ["format-1", "format-2"], indirect=True)
def test_its_unfinished_session_goes_on(stored):
    answered = stored.run("r1", headless=True).query(
        "kind == 'main' and outcome in @ANSWERED", local_dict={"ANSWERED": ANSWERED}
    )
    assert sorted(answered["sitting"].unique()) == [1, 2]
    assert answered["trial"].is_unique
    assert len(answered) == 20


@pytest.mark.parametrize("stored", ["bde308b-format-1", "bde308b-format-2", "format-3"], indirect=True)
def test_its_half_run_session_and_the_next_two_have_the_trials_that_the_release_gave(stored):
    later = json.loads((stored.folder / "later.json").read_text("utf-8"))
    journal = journal_path(stored, "r1").read_bytes()
    for session in later["sessions"]:
        attempts = stored.run("r1", headless=True).reindex(columns=later["columns"])
        for got, want in zip(jsonable(attempts.to_numpy()), session, strict=True):
            assert got == pytest.approx(want)
    assert journal_path(stored, "r1").read_bytes().startswith(journal)


@pytest.mark.parametrize("stored", ["format-1"], indirect=True)
def test_its_runs_are_not_repeated(stored):
    before = [snapshot(stored.folder / name) for name in ("simulations", "invariance")]
    stored.simulate()
    stored.invariance(jobs=1)
    assert snapshot(stored.folder / "simulations") == before[0]
    assert before[1].items() <= snapshot(stored.folder / "invariance").items()  # it has one of its four runs
    assert len(list((stored.folder / "invariance").iterdir())) == 1


@pytest.mark.parametrize("stored", ["bde308b-format-1", "format-3"], indirect=True)
def test_its_networks_are_not_trained_again(stored):
    before = snapshot(stored.folder)
    assert len(stored.simulate(jobs=1))
    assert snapshot(stored.folder) == before


@pytest.mark.parametrize("stored", ["bde308b-format-2"], indirect=True)
def test_its_model_observers_are_labelled_as_the_older_models_and_kept_apart_from_todays(stored):
    before = snapshot(stored.folder / "models")
    older = set(stored.tables()["changes"]["variant"].dropna())
    with pytest.raises(UserError, match="no results of today's model"):
        stored.power(model="reweighting")
    assert not older & set(stored.simulate(observer="reweighting", jobs=1)["variant"])
    assert before.items() <= snapshot(stored.folder / "models").items()
    page = stored.report().read_text("utf-8")
    for title in ("The older reweighting model", "The older network observer", "The reweighting model"):
        assert f">{title}" in page
    assert "An older model, in which training harms other orientations" in page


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

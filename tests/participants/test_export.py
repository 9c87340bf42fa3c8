"""A dataset to share: valid, free of what identifies people, and with the numbers of its study."""

import gzip
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BRIEF_TRIAL, bids_errors, configure, journal_path, snapshot
from vplab_participants import bids

from vplab import Study, UserError
from vplab.reports.results import built

READY = {"eligible": True, "consent": True}
PRIVATE = r"Ghent|QZ|a hat|SECRET|2031|20\d\d-\d\d-\d\d|sim0|test1|annab|192\.168"


def everything_in(folder):
    """Return each file's name and content, unpacked."""
    files = (path for path in folder.rglob("*") if path.is_file())
    read = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
    return "\n".join([*(str(path.relative_to(folder)) for path in folder.rglob("*")), *map(bytes.decode, read)])


def same_numbers(study, shared, key, source):
    ours, theirs = study.tables(), shared.tables()
    for name in ("participants", "sessions", "measures", "changes", "learning_curves", "bias"):
        own = ours[name][ours[name]["participant"].isin(key)].query("source == @source")
        own = own.assign(participant=own["participant"].map(key)).reset_index(drop=True)
        words = [column for column in ("note", "reason", "date", "source_id", "rig_override") if column in own]
        words += list(own.filter(regex="^si_.*_(low|high)$"))  # a new ID draws other resamples
        pd.testing.assert_frame_equal(
            own.drop(columns=words).infer_objects(), theirs[name].drop(columns=words).infer_objects(), check_dtype=False
        )

    def tests_of(each):
        each.report()
        tests = json.loads((each.folder / "report/results.json").read_text("utf-8"))["tests"]
        return [test for test in tests if test["section"].startswith(source)]

    assert tests_of(study) == tests_of(shared) != []


def flow_of(study):
    """Return the lines of the figure that counts who was enrolled, excluded and analysed."""
    sections = built(study._open()).sections  # noqa: SLF001
    (draw,) = (section.figures["booth-checks_flow"] for section in sections if "booth-checks_flow" in section.figures)
    return sorted(line for text in draw().axes[0].texts for line in text.get_text().splitlines())


@pytest.mark.usefixtures("undrawn_figures")
def test_a_month_with_gaze_is_exported_whole_and_names_nobody(tiny, tmp_path, on_day, as_if_real):
    with (tiny.folder / "study.toml").open("a") as file:
        file.write("# SECRET\n")
    configure(tiny, "rig.toml", tracker={"address": "192.168.7.7"}, luminance={"measured": "2031-02-02"})
    configure(tiny, trial=BRIEF_TRIAL)
    on_day(0)
    tiny.enroll("test1")
    tiny.run("test1", headless=True, rehearsal=True)
    tiny.cohort(per_group=1)
    with pytest.raises(UserError, match="cannot be enrolled"):
        tiny.enroll("p9", eligible=False)
    labels = ["annab", "p1", "p2", "p3", "p4", "p5"]
    for place, label in enumerate(labels):
        tiny.enroll(label, **READY, age=20 + place, notes="wears a hat", operator="QZ", screening={"home": "Ghent"})
    tiny.run("p1", headless=True, rehearsal=True)
    tiny.exclude("p1", session=1, reason="SECRET")
    for day in range(4):
        for place, label in enumerate(labels[: 6 if day == 0 else 4]):
            on_day(day * (1 + place))
            tiny.run(label, headless=True, **({"stage": "training", "reason": "SECRET"} if day == 1 else {}))
    tiny.withdraw("p4", reason="moved to Ghent")
    tiny.exclude("p5", reason="SECRET")
    tiny.pay("p1", add=3, reason="train from Ghent", paid=True)
    before = snapshot(tiny.folder)
    key = tiny.export(tmp_path / "shared").set_index("participant")["shared_as"].to_dict()
    assert snapshot(tiny.folder) == before
    assert key == {"annab": "001", "p1": "002", "p2": "003", "p3": "004", "p5": "005"}
    text = everything_in(tmp_path / "shared")
    assert re.findall(rf"(?<![\d.a-f])(?:{PRIVATE})(?![\da-f])", text) == []
    assert bids_errors(tmp_path / "shared") == []

    stem = tmp_path / "shared/sub-001/ses-01/beh/sub-001_ses-01_task-learning_run-1"
    sidecar = json.loads(Path(f"{stem}_recording-eye2_physio.json").read_text())
    gaze = pd.read_csv(f"{stem}_recording-eye2_physio.tsv.gz", sep="\t", names=sidecar["Columns"])
    assert (sidecar["RecordedEye"], sidecar["SamplingFrequency"]) == ("right", 250)
    stored = tiny.gaze("annab", 1)[["time_s", "right_x_deg", "right_y_deg"]].dropna()
    assert gaze.iloc[:, :3].dropna().to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-4)
    assert np.abs(sidecar["StartTime"] + gaze.index / 250 - gaze["timestamp"]).max() < 0.03

    shared = Study(tmp_path / "shared", output=io.StringIO())
    same_numbers(tiny, shared, key, "booth")
    assert flow_of(shared) == flow_of(tiny)
    assert bids_errors(tmp_path / "shared") == []


def test_imported_people_need_consent_and_lose_their_outside_ids(keyboard, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (f"SECRET{who}", f"2031-03-0{day}", level, int(rng.random() < 0.5 + 0.03 * level * day))
        for who in range(4)
        for day in (1, 2)
        for level in rng.permutation([1, 2, 4, 8] * 20)
    ]
    pd.DataFrame(rows, columns=["subject", "session", "level", "correct"]).to_csv(tmp_path / "Ghent.csv", index=False)
    keyboard.import_trials(tmp_path / "Ghent.csv")
    with pytest.raises(UserError, match=r"No consent is on record.*--imported-consent"):
        keyboard.export(tmp_path / "shared")
    key = keyboard.export(tmp_path / "shared", imported_consent=True).set_index("participant")["shared_as"].to_dict()
    assert not re.search("SECRET|Ghent|2031-", everything_in(tmp_path / "shared"))
    same_numbers(keyboard, Study(tmp_path / "shared", output=io.StringIO()), key, "imported")
    keyboard.amend("SECRET2", consent=False)
    assert "SECRET2" not in list(keyboard.export(tmp_path / "later", imported_consent=True)["participant"])


def test_export_refuses_a_folder_in_use_and_leaves_nothing_half_written(controlled, tmp_path, as_if_real, monkeypatch):
    target = tmp_path / "out" / "shared"
    target.mkdir(parents=True)
    controlled.cohort(per_group=1)
    with pytest.raises(UserError, match="nothing to share"):
        controlled.export(target)
    for label in ("p1", "p2"):
        controlled.enroll(label, **READY)
        controlled.run(label, headless=True)
    (target / ".hidden").touch()
    with pytest.raises(UserError, match="holds something"):
        controlled.export(target)
    (target / ".hidden").unlink()
    with pytest.raises(UserError, match="own data"):
        controlled.export(controlled.folder / "participants/shared")

    def full(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(bids, "write_table", full)
        with pytest.raises(UserError, match="Nothing was exported"):
            controlled.export(target)
    path = journal_path(controlled, "p2")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'"correct"', b'"CORRECT"', 1))
    with pytest.raises(UserError, match="damaged"):
        controlled.export(target)
    assert list((tmp_path / "out").rglob("*")) == [target]
    path.write_bytes(whole)
    assert list(controlled.export(target)["shared_as"]) == ["p1", "p2"]


@pytest.mark.parametrize(
    "stored", sorted(path.parent for path in Path(__file__).parents[1].glob("stored/**/study.toml"))
)
def test_the_records_of_older_formats_can_be_exported(stored, tmp_path):
    study = Study(shutil.copytree(stored, tmp_path / "study"), output=io.StringIO())
    people = study.status().query("source in ('booth', 'imported') and status != 'withdrawn'")
    if people.empty:
        with pytest.raises(UserError, match="nothing to share"):
            study.export(tmp_path / "shared")
        return
    key = study.export(tmp_path / "shared", imported_consent=True)
    ours = study.tables()["measures"]
    ours = ours[ours["participant"].isin(key["participant"])]
    theirs = Study(tmp_path / "shared").tables()["measures"]
    assert list(theirs["n_correct"]) == list(ours["n_correct"]) != []

"""Exporting gaze in the form that BIDS 1.11 gives it: a run for each sitting, with a recording for each eye."""

import gzip
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from vplab_core.storage.tables import MISSING, write_table

from vplab_participants import bids
from vplab_participants.gaze import read_samples
from vplab_participants.journals.entries import AttemptRow, Began
from vplab_participants.journals.records import StoredSession

_COLUMNS = ["timestamp", "x_coordinate", "y_coordinate", "pupil_size"]
_EVENT_COLUMNS = ["onset", "duration", "trial_type", "trial", "attempt"]


def _without_gaps(folder: Path, rows: Sequence[AttemptRow], rate_hz: float) -> Iterator[pd.DataFrame]:
    """Yield each attempt's samples, with empty samples in the gaps between attempts, as BIDS assumes a steady rate."""
    last_s: float | None = None
    for row in rows:
        samples = read_samples(folder, row)
        if samples.empty:
            continue
        if last_s is not None:
            steps = np.arange(1, round((samples["time_s"].iloc[0] - last_s) * rate_hz))
            yield pd.DataFrame({"time_s": last_s + steps / rate_hz}).reindex(columns=samples.columns)
        yield samples
        last_s = samples["time_s"].iloc[-1]


def _sidecar(sitting: Began, eye: str, *, rate_hz: float, start_s: float) -> dict[str, Any]:
    pupil = sitting.pupil or "area or diameter, as the tracker was set"
    return {
        "PhysioType": "eyetrack",
        "RecordedEye": eye,
        "SampleCoordinateSystem": "gaze-on-screen",
        "SamplingFrequency": rate_hz,
        "StartTime": start_s,
        "Columns": _COLUMNS,
        "Manufacturer": "SR Research",
        "timestamp": {"Description": "From the sitting's start. Nothing is recorded between trials.", "Units": "s"},
        "x_coordinate": {"Description": "Gaze, rightward from the fixation point.", "Units": "deg"},
        "y_coordinate": {"Description": "Gaze, upward from the fixation point.", "Units": "deg"},
        "pupil_size": {"Description": f"The pupil's {pupil}.", "Units": "arbitrary"},
    }


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2), "utf-8")


def _write_events(stem: Path, rows: Sequence[AttemptRow], screen: dict[str, Any]) -> None:
    """Write the onset of each scene of a sitting, with a sidecar that describes the screen."""
    events = []
    for row in rows:
        ends = [*list(row.onsets.values())[1:], None]
        for (scene, onset), end in zip(row.onsets.items(), ends, strict=False):
            values = onset, end and round(end - onset, 5), scene, row.trial, row.attempt
            events.append(dict(zip(_EVENT_COLUMNS, values, strict=True)))
    write_table(Path(f"{stem}_events.tsv"), _EVENT_COLUMNS, events)
    width_m = screen["width_cm"] / 100
    shown = {
        "ScreenDistance": screen["distance_cm"] / 100,
        "ScreenOrigin": ["center", "center"],
        "ScreenResolution": [screen["width_px"], screen["height_px"]],
        "ScreenSize": [width_m, round(width_m * screen["height_px"] / screen["width_px"], 4)],
        "ScreenRefreshRate": screen["refresh_hz"],
    }
    described = {
        "trial_type": {"Description": "The scene that began."},
        "trial": {"Description": "As in the session's table."},
        "attempt": {"Description": "As in the session's table."},
    }
    _write_json(Path(f"{stem}_events.json"), {"TaskName": bids.TASK, "StimulusPresentation": shown, **described})


def _write_sitting(session: StoredSession, sitting: Began, rows: Sequence[AttemptRow], stem: Path) -> None:
    rig = sitting.rig or {}
    rate_hz = rig["tracker"]["rate_hz"]
    parts = list(_without_gaps(session.folder, rows, rate_hz))
    if not parts:
        return
    samples = pd.concat(parts, ignore_index=True).astype(float)
    eyes = [eye for eye in ("left", "right") if samples[f"{eye}_x_deg"].notna().any()]
    for number, eye in enumerate(eyes, 1):
        name = f"{stem}_recording-eye{number}_physio"
        table = samples[["time_s", f"{eye}_x_deg", f"{eye}_y_deg", f"{eye}_pupil"]].round(5)
        # A gzip file has a name and a time in its header, unless it is told to have none.
        with Path(f"{name}.tsv.gz").open("wb") as file, gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
            table.to_csv(packed, sep="\t", header=False, index=False, na_rep=MISSING, lineterminator="\n")
        _write_json(Path(f"{name}.json"), _sidecar(sitting, eye, rate_hz=rate_hz, start_s=table["time_s"].iloc[0]))
    if eyes:
        _write_events(stem, rows, rig["screen"])


def write_gaze(session: StoredSession, beside: StoredSession) -> None:
    """Write a session's gaze next to the table of `beside`, which is the session's copy in the shared dataset."""
    table = bids.table_path(beside.folder)
    for sitting in session.events(Began):
        rows = [row for row in session.events(AttemptRow) if row.sitting == sitting.sitting and row.gaze_file]
        if rows:
            stem = table.with_name(table.name.replace("_beh.tsv", f"_run-{sitting.sitting}"))
            _write_sitting(session, sitting, rows, stem)

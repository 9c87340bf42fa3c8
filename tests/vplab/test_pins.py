"""The draws of the release of format 1. Enrolled people and finished runs depend on them."""

import json
import re

import pins
import pytest

PINNED = json.loads((pins.STORED / "pins.json").read_text("utf-8"))


def roughly(value):
    """Allow for a last digit that rounds the other way on another processor."""
    if isinstance(value, dict):
        return {key: roughly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [roughly(item) for item in value]
    return pytest.approx(value, abs=0.002) if isinstance(value, float) else value


def as_format_1(line):
    """Put a line's draws where format 1 had them."""
    if line.get("kind") == "practice":
        line["kind"] = "warmup"
    if line.get("event") == "attempt":
        onsets = {f"{phase}_onset": time for phase, time in line.get("onsets", {}).items()}
        line = line.get("stimulus", {}) | onsets | line
    if "course" in line:
        planned_trials = [dict(zip(line["schedule_columns"], row, strict=True)) for row in line["schedule"]]
        for planned in planned_trials:
            planned["kind"] = planned["kind"].replace("practice", "warmup")
            planned["offset"] = -planned["level"] if planned["choice"] else planned["level"]
        order = ("trial", "kind", "block", "offset", "variant", "red_left", "called_right")
        line["schedule"] = [[planned[key] for key in order] for planned in planned_trials]
    return line


def draws_of(line):
    """Leave out the format's number, and the copies of the settings."""
    settings = ("format", "protocol", "conditions", "schedule_columns", "instructions", "observer")
    return {key: value for key, value in line.items() if key not in settings}


def test_a_resumed_session_and_the_next_two_line_by_line(tmp_path):
    for name, lines in pins.sessions(tmp_path).items():
        for got, want in zip(map(as_format_1, lines), map(draws_of, PINNED["sessions"][name]), strict=True):
            assert {key: got[key] for key in want} == roughly(want), name


def test_an_enrolments_draws(tmp_path):
    assert pins.enrolments(tmp_path) == {label: draws_of(line) for label, line in PINNED["enrolments"].items()}


def test_a_cohort_of_the_papers_study(tmp_path):
    assert pins.cohort(tmp_path) == PINNED["cohort"]


def test_two_stream_runs_keep_their_seeds_and_first_steps(tmp_path):
    """A new variant's hash is not the release's. `test_stored.py` shows that a stored one keeps its name."""
    got, want = pins.two_stream(tmp_path), PINNED["two_stream"]
    unhashed = [
        {re.sub("_[0-9a-f]{6}/", "/", name): seed for name, seed in each["seeds"].items()} for each in (got, want)
    ]
    assert unhashed[0] == unhashed[1]
    assert got["layers"] == pytest.approx(want["layers"], abs=1e-5)  # instruction sets differ by 1e-7
    assert got["accuracy"] == pytest.approx(want["accuracy"], abs=0.011)  # two images of 200


def test_invariance_runs_keep_their_names_seeds_and_first_steps(tmp_path):
    got, want = pins.invariance(tmp_path), PINNED["invariance"]
    assert got["seeds"] == want["seeds"]
    assert got["loss"] == pytest.approx(want["loss"], abs=1e-4)
    assert got["curve"] == pytest.approx(want["curve"], abs=0.004)  # instruction sets differ by 0.0003

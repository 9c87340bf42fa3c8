"""The draws of the release of format 1. Enrolled people and finished runs depend on them."""

import json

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


def test_a_resumed_session_and_the_next_two_line_by_line(tmp_path):
    for name, lines in pins.sessions(tmp_path).items():
        for got, want in zip(lines, PINNED["sessions"][name], strict=True):
            if "instructions" in want:  # there may be further texts
                got["instructions"] = {key: got["instructions"][key] for key in want["instructions"]}
            assert got == roughly(want), name


def test_an_enrolments_draws(tmp_path):
    assert pins.enrolments(tmp_path) == PINNED["enrolments"]


def test_a_cohort_of_the_papers_study(tmp_path):
    assert pins.cohort(tmp_path) == PINNED["cohort"]


def test_two_stream_runs_keep_their_names_seeds_and_first_steps(tmp_path):
    got, want = pins.two_stream(tmp_path), PINNED["two_stream"]
    assert got["seeds"] == want["seeds"]
    assert got["layers"] == pytest.approx(want["layers"], abs=1e-5)  # instruction sets differ by 1e-7
    assert got["accuracy"] == pytest.approx(want["accuracy"], abs=0.011)  # two images of 200


def test_invariance_runs_keep_their_names_seeds_and_first_steps(tmp_path):
    got, want = pins.invariance(tmp_path), PINNED["invariance"]
    assert got["seeds"] == want["seeds"]
    assert got["loss"] == pytest.approx(want["loss"], abs=1e-4)
    assert got["curve"] == pytest.approx(want["curve"], abs=0.004)  # instruction sets differ by 0.0003

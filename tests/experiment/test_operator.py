"""What the operator is told during a sitting."""

import io
import math
import re

import pytest
from fakes import FrameDisplay
from helpers import ANSWERED, configure
from vplab_experiment.booth.operator import Operator
from vplab_experiment.devices.virtual import SimulatedGaze

from vplab import Study, UserError

ONE_DAY = [{"name": "day", "kind": "training", "tasks": ["tilt"], "tracks": 2, "mix": "interleaved"}]


@pytest.fixture
def panels(monkeypatch):
    """Each text that the operator's terminal shows, as its lines by their names."""
    shown = []

    def keep(text):
        shown.append(dict(line.split(maxsplit=1) for line in text.splitlines()))

    monkeypatch.setattr("vplab.people.sessions.Operator", lambda say, blind: Operator(say, keep))
    return shown


def test_the_operator_sees_accuracy_aborts_and_the_time_left(short, panels):
    configure(short, observer={"break_rate": 0.2, "late_rate": 0.1})
    output = io.StringIO()
    short.enroll("p1")
    table = Study(short.folder, output=output).run("p1", headless=True)
    assert len(panels) == len(table)
    assert panels[0]["Now"].startswith("practice;")
    assert panels[-1]["Now"] == "block 2 of 2; 0 trials and about 0 min left"
    scored = table.query("kind == 'main' and outcome in ('correct', 'incorrect')")
    right = scored["outcome"] == "correct"
    last = right[scored["block"] == 2]
    assert panels[-1]["Correct"] == f"{last.mean():.0%} of {len(last)} in this block"
    for outcome, count in table.loc[~table["outcome"].isin(ANSWERED), "outcome"].value_counts().items():
        assert f"{count} {outcome.replace('_', ' ')}" in panels[-1]["Aborts"]
        assert f"{count} {outcome.replace('_', ' ')}" in output.getvalue()
    assert f"Correct: {right.mean():.0%} of {len(right)}." in output.getvalue()
    middle = len(table) // 2
    onsets = table["fixation_onset"]
    minutes = int(re.search(r"(\d+) min", panels[middle]["Now"])[1])
    assert minutes == pytest.approx((onsets.iloc[-1] - onsets[middle]) / 60, abs=2.5)


def test_a_session_ends_with_each_tasks_threshold_in_its_unit(keyboard):
    tilt = {"judge": "orientation_deg"}
    faint_start = {"procedure": {"start": 0.2}, "difference": 10}
    tasks = {
        "tilt": tilt,
        "brief": tilt | faint_start | {"adapt": "stimulus_s"},
        "faint": tilt | faint_start | {"adapt": "contrast"},
        "hasty": tilt | {"procedure": {"trials": 2}},
    }
    planted = {"threshold": {"tilt": 3, "brief": 0.08, "faint": 0.08, "hasty": 3}}
    day = {"name": "day", "kind": "training", "tasks": list(tasks)}
    configure(keyboard, tasks=tasks, stages=[day], observer=planted)
    output = io.StringIO()
    keyboard.enroll("p1")
    Study(keyboard.folder, output=output).run("p1", headless=True)
    lines = output.getvalue().splitlines()
    reported = keyboard.tables()["measures"].set_index("task")["threshold_reversals"]
    assert f"tilt: threshold {reported['tilt']:.3g}°." in lines
    assert f"brief: threshold {reported['brief']:.3g} s." in lines
    assert f"faint: threshold {reported['faint']:.3g}." in lines
    assert "hasty: no threshold (a track has none: too few reversals)." in lines


def test_the_operator_sees_each_tracks_next_level(keyboard, panels):
    configure(keyboard, stages=ONE_DAY, observer={"late_rate": 0})
    keyboard.enroll("p1")
    table = keyboard.run("p1", headless=True)
    following = table[40:].groupby("track")["level"].first()
    assert panels[39]["Levels"] == f"tilt #1: {following[1]:.3g}, tilt #2: {following[2]:.3g}"
    assert "Gaze" not in panels[39]


def test_the_operator_sees_where_each_eye_was(short, panels, monkeypatch):
    read = SimulatedGaze.read

    def astray(self):
        return [(sample[0], -1.5, 0.5, math.nan, math.nan, *sample[5:]) for sample in read(self)]

    monkeypatch.setattr(SimulatedGaze, "read", astray)
    monkeypatch.setattr("vplab_experiment.booth.sitting._HOPELESS_ABORTS", 1)
    short.enroll("p1")
    with pytest.raises(UserError, match="aborted"):
        short.run("p1", headless=True)
    assert panels[0]["Gaze"] == "left eye 1.5° left, 0.5° up (seen 100%); right eye not seen"


def test_where_p_is_an_answer_it_neither_pauses_nor_ends_a_pause(keyboard, sit_down):
    configure(keyboard, trial={"keys": ["q", "p"]}, stages=ONE_DAY, procedure={"trials": 2})
    volunteer = [["p"]] * 50
    operator = [["end"]]

    def press(scene):
        if scene.text.startswith("Paused"):
            return volunteer.pop() if volunteer else ["end"]
        if scene.examples and operator:
            return operator.pop()
        return ["p", "q", "space"] if scene.text else []

    _, scenes = sit_down(keyboard, FrameDisplay(press=press), answer=lambda scene: ["p"] if scene.elements else [])
    assert not volunteer
    assert sum(scene.text.startswith("Paused") for scene in scenes) == 1

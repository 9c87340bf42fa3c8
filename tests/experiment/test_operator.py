"""What the operator and the volunteer are told during a sitting."""

import io
import math
import re

import numpy as np
import pytest
from fakes import FrameDisplay
from helpers import ANSWERED, configure, first_task
from vplab_experiment.booth.operator import Operator
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.keyboard import Keyboard
from vplab_experiment.devices.virtual import SimulatedGaze
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.examples import examples
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter

from vplab import Study, UserError
from vplab.presets import PRESETS

ONE_DAY = [{"name": "day", "kind": "training", "tasks": ["tilt"], "tracks": 2, "mix": "interleaved"}]


@pytest.fixture
def panels(monkeypatch):
    """Each text that the operator's terminal shows, as its lines by their names."""
    shown = []

    def keep(text):
        shown.append(dict(line.split(maxsplit=1) for line in text.splitlines()))

    monkeypatch.setattr("vplab.people.sessions.Operator", lambda say, progress=None: Operator(say, keep))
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
    reported = keyboard.tables()["measures"].set_index("task")["threshold"]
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


def sit_down(study, monkeypatch, *, press, answer):
    """Run a real session, in which `answer(scene)` gives the volunteer's keys during trials."""
    display = FrameDisplay(press=press)
    monkeypatch.setattr(Hardware, "window", lambda *arguments, **options: display)
    monkeypatch.setattr(Hardware, "keyboard", lambda *arguments: Keyboard(display, lambda: answer(display.scenes[-1])))
    configure(study, stages=ONE_DAY, procedure={"trials": 2})
    study.enroll("p1", eligible=True, consent=True)
    return study.run("p1"), display.scenes


def test_an_abort_says_why_in_the_warm_up_alone_and_examples_follow_the_instructions(keyboard, monkeypatch):
    frames = []

    def answer(scene):  # the first attempt is missed, and so is the first after the practice
        if scene.picture and (not frames or frames[-1] is not scene):
            frames.append(scene)
        return ["f"] if scene.picture and len(frames) not in (1, 7) else []

    table, scenes = sit_down(keyboard, monkeypatch, press=lambda scene: [], answer=answer)
    assert list(table.query("outcome == 'late'")["kind"]) == ["practice", "main"]
    assert sum(scene.text.startswith("Too slow") for scene in scenes) == 1
    assert [scene.examples for scene in scenes[:4]] == [False, False, True, False]


def test_where_p_is_an_answer_it_neither_pauses_nor_ends_a_pause(keyboard, monkeypatch):
    configure(keyboard, trial={"keys": ["q", "p"]})
    volunteer = [["p"]] * 50
    operator = [["end"]]

    def press(scene):
        if scene.text.startswith("Paused"):
            return volunteer.pop() if volunteer else ["end"]
        if scene.examples and operator:
            return operator.pop()
        return ["p", "space"] if scene.text else []

    _, scenes = sit_down(keyboard, monkeypatch, press=press, answer=lambda scene: ["p"] if scene.picture else [])
    assert not volunteer
    assert sum(scene.text.startswith("Paused") for scene in scenes) == 1


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("size_px", [(1920, 1080), (800, 600)])
def test_the_examples_differ_and_fit_the_screen(preset, size_px):
    rig = RigSettings()
    more, less = examples(first_task(preset), Painter(rig.screen, Palette(rig.luminance), 30), size_px)
    pairs = zip(more.pictures, less.pictures, strict=True)
    differences = [upper.frames[-1].astype(int) - lower.frames[-1] for upper, lower in pairs]
    assert max(np.abs(difference).max() for difference in differences) > 2
    covered = np.zeros(size_px, int)
    for picture in more.pictures + less.pictures:
        half = len(picture.frames[0]) // 2
        x = picture.centre_px[0] + size_px[0] // 2
        y = picture.centre_px[1] + size_px[1] // 2
        covered[max(x - half, 0) : x + half, max(y - half, 0) : y + half] += 1
    assert covered.max() == 1
    assert covered.sum() == sum(picture.frames[0].size for picture in more.pictures + less.pictures)


def test_the_example_of_counterclockwise_has_its_top_to_the_left():
    rig = RigSettings()
    for row in examples(first_task("keyboard"), Painter(rig.screen, Palette(rig.luminance), 30), (1920, 1080)):
        down, right = np.gradient(row.pictures[0].frames[0].astype(float))
        assert ((down * right).sum() < 0) == row.more  # stripes like \ change in opposite ways down and to the right

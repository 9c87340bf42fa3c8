"""The real PsychoPy window under Xvfb, seen through the X server's own screenshots, and heard through PulseAudio."""

import math
import os
import subprocess
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from fakes import XVFB_PX
from helpers import (
    ANSWERED,
    beh,
    configure,
    design,
    group,
    one_stage,
    person,
    preset,
    reshape,
    run_script,
    start,
    start_quickly,
    wait_for,
)
from scipy import ndimage, signal
from vplab_experiment.screen.luminance import LEVELS

WIDTH, HEIGHT = XVFB_PX
DISTANCE_PX = 65 * WIDTH / 52.1
TARGET_PX = round(DISTANCE_PX * math.tan(math.radians(12)))
RATE = 16_000


@pytest.fixture
def booth(study):
    configure(
        study, "rig.toml", screen={"width_px": WIDTH, "height_px": HEIGHT, "refresh_hz": 30}, photodiode="top-left"
    )
    timing = {"reference_s": 0.6, "fixation_s": 0.4, "placeholders_s": 0.2, "stimulus_s": 0.6, "delay_s": [0.2, 0.3]}
    configure(
        study,
        seed=1,
        groups=[group("g", [20], [2])],
        trial=timing | {"response_s": 5, "feedback_s": 0.3, "interval_s": [0.6, 0.6]},
    )
    reshape(study, repeats=2, blocks=2, practice=1)
    configure(study, procedure={"zero_trials": 0})
    study.enroll("p1")
    return study


def read_gabor(image):
    """Return the centre (in pixels from the screen's, y up) and the orientation of what is brighter than grey."""
    excess = (image[::-1, :, 0].astype(float) - image[-1, -1, 0]).clip(0)
    excess[-100:, :100] = 0  # the photodiode's patch
    x, y = (np.average(np.arange(len(sums)), weights=sums) for sums in (excess.sum(0), excess.sum(1)))
    power = np.abs(np.fft.fft2(excess[round(y) - 50 : round(y) + 50, round(x) - 50 : round(x) + 50], (512, 512)))
    fx, fy = np.meshgrid(*[np.fft.fftfreq(512)] * 2)
    peak = np.unravel_index((power * (np.hypot(fx, fy) > 0.04)).argmax(), power.shape)
    return (x + 0.5 - WIDTH / 2, y + 0.5 - HEIGHT / 2), math.degrees(math.atan2(fy[peak], fx[peak]))


def scene_in(image):
    grey = int(image[-1, -1, 0])
    left = image[HEIGHT // 2, WIDTH // 2 - TARGET_PX]
    if grey == 0:
        return "no window"
    if image[0, 0, 0] == 255:
        return "stimulus"
    if image[60:150, 440:620, 0].min() < grey - 60:  # the heading of the examples
        return "text"
    if np.ptp(left) > 50:
        return "red left" if left[0] > left[1] else "red right"
    if image[HEIGHT // 2 - 20 : HEIGHT // 2 + 20, WIDTH // 2 - 20 : WIDTH // 2 + 20].max() > grey + 8:
        return "reference"
    return "text" if image[200:520, 440:620, 0].min() < grey - 60 else "other"


def play(desktop, process, mistakes):
    """Do the task from the screen alone: compare the two Gabors, and move the mouse to red if counterclockwise.

    A trial whose Gabors were missed, on a busy machine, is left to run out and come again.
    """
    seen = []
    images = {}
    last = None
    deadline = time.monotonic() + 240
    while process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.03)
        image = desktop.screenshot()
        scene = scene_in(image)
        if scene == last and scene != "text":
            continue
        if not np.array_equal(desktop.screenshot(), image):  # caught in a flip
            continue
        last = scene
        images[scene] = image
        if not scene.startswith("red"):
            desktop.look(0)
        if scene == "text":
            desktop.xdotool("key", "space")
        elif scene.startswith("red") and {"reference", "stimulus"} <= images.keys():
            _, reference = read_gabor(images["reference"])
            place, orientation = read_gabor(images.pop("stimulus"))
            tilt = (orientation - reference + 90) % 180 - 90
            wants_red = (tilt > 0) != (len(seen) in mistakes)
            time.sleep(0.3)
            desktop.look(-TARGET_PX if wants_red == (scene == "red left") else TARGET_PX)
            seen.append((*place, tilt))
    return seen


def tones(recording):
    """Return the pitch and amplitude of each tone."""
    frames = np.abs(recording[: len(recording) // 160 * 160]).reshape(-1, 160).max(1) > 0.02
    frames = np.convolve(frames, np.ones(30), "same") > 0  # bridges a glitch of the sound server
    found = []
    for begin, end in np.flatnonzero(np.diff([0, *frames, 0])).reshape(-1, 2) * 160:
        sound = recording[begin:end]
        found.append((np.abs(np.fft.rfft(sound, RATE)).argmax(), np.quantile(np.abs(sound), 0.995)))
    return found


def test_a_whole_session_played_from_the_screen(desktop, booth, tmp_path):
    command = ["parec", "-d", "null.monitor", "--latency-msec=50"]
    command += ["--format=float32le", "--channels=1", f"--rate={RATE}"]
    with (
        (tmp_path / "sound").open("wb") as file,
        subprocess.Popen(command, env=desktop.environment, stdout=file) as recorder,
        start("run", booth.folder, "p1", "--gaze", "mouse", env=desktop.environment) as process,
    ):
        try:
            seen = play(desktop, process, mistakes=[3])
        finally:
            process.kill()
            recorder.terminate()
        assert process.wait() == 0, process.stdout.read()
    table = beh(booth, "p1")
    answered = table[table["outcome"].isin(ANSWERED)]
    assert list(answered["outcome"]) == ["correct", "correct", "correct", "incorrect", "correct"]
    assert set(table["source"]) == {"rehearsal"}
    radius = DISTANCE_PX * math.tan(math.radians(12.4))
    for (x, y, tilt), offset in zip(seen, answered["offset_deg"], strict=True):
        assert x == pytest.approx(radius * math.cos(math.radians(20)), abs=1.5)
        assert y == pytest.approx(-radius * math.sin(math.radians(20)), abs=1.5)
        assert tilt == pytest.approx(offset, abs=2)
    expected = {"low": (400, 0.2), "high1": (1000, 0.2), "high2": (1000, 0.35), "high3": (1000, 0.6)}
    assert set(table["tone"]) == set(expected)
    heard = tones(np.fromfile(tmp_path / "sound", np.float32))
    assert np.array(heard) == pytest.approx(np.array([expected[name] for name in table["tone"]]), rel=0.06)


def test_escape_quits_and_a_simulated_observer_finishes_in_the_window(desktop, booth):
    brief = dict.fromkeys(["reference_s", "fixation_s", "placeholders_s", "stimulus_s", "feedback_s"], 0.1)
    reshape(booth, repeats=1, blocks=1, practice=0)
    configure(booth, procedure={"zero_trials": 1}, trial=brief | {"interval_s": [0.1, 0.1]})
    with start_quickly("run", booth.folder, "p1", "--gaze", "mouse", env=desktop.environment) as process:
        wait_for(lambda: person(booth, "p1").sessions and person(booth, "p1").sessions[0].entries)
        desktop.look(0)
        wait_for(lambda: desktop.xdotool("key", "Escape") or process.poll() is not None)
        assert "unfinished" in process.stdout.read()
    with start_quickly("run", booth.folder, "p1", "--gaze", "simulated", env=desktop.environment) as process:
        assert "is finished" in process.stdout.read()


@pytest.fixture
def desk(keyboard):
    screen = {"width_px": WIDTH, "height_px": HEIGHT, "refresh_hz": 30}
    configure(keyboard, "rig.toml", screen=screen, photodiode="top-left")
    return keyboard


def test_a_keyboard_staircase_played_from_the_screen_falls(desktop, desk):
    configure(
        desk,
        stimulus={"size_deg": 4},
        trial={"stimulus_s": 0.5, "fixation_s": 0.1, "feedback_s": 0.1, "interval_s": [0.2, 0.2], "response_s": 1},
        procedure={"start": 30, "down": 2, "trials": 7, "step_log10": 0.15},
        tasks={"tilt": {"judge": "orientation_deg"}},
        stages=[{"name": "day", "kind": "training", "tasks": ["tilt"]}],
    )
    desk.enroll("p1", eligible=True, consent=True)
    seen = []
    answered = False
    deadline = time.monotonic() + 240
    with start_quickly("run", desk.folder, "p1", "--override", "no vsync", env=desktop.environment) as process:
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
            image = desktop.screenshot()
            if not np.array_equal(desktop.screenshot(), image):  # caught in a flip
                continue
            desktop.look(0)
            if (scene := scene_in(image)) == "text":
                desktop.xdotool("key", "f", "j", "space")  # the first two for the test of the keys
            elif scene == "stimulus" and not answered:
                seen.append((read_gabor(image)[1] + 90) % 180 - 90)
                counterclockwise = seen[-1] > 0
                mistaken = len(seen) == 5
                desktop.xdotool("key", "f" if counterclockwise != mistaken else "j")
            answered = scene == "stimulus"
        process.kill()
        assert process.wait() == 0, process.stdout.read()
    table = beh(desk, "p1").query("outcome != 'late'")  # a busy machine may miss a trial, which comes again
    assert list(table["orientation_deg"]) == pytest.approx(seen, abs=2)
    steps_down = np.array([0, 0, 1, 1, 2, 1, 1])
    assert list(table["level"]) == pytest.approx(list(30 * 10 ** (-0.15 * steps_down)))
    assert set(table["source"]) == {"booth"}
    assert set(table["response_clock"]) <= {"key-queue", "window"}
    assert (table["response_time"] > 0).all()
    assert (table["response_time"] < table["feedback_onset"] - table["stimulus_onset"]).all()


SHOW_EACH_KIND = """
import sys
import numpy as np
sys.path.insert(0, sys.argv[2])
from helpers import first_task
from psychopy import visual
from vplab_experiment.booth.check import check_size
from vplab_course.attempts import example_attempt
from vplab_experiment.devices.window import Window
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.pictures import Painter

class RetinaWindow(visual.Window):
    def __init__(self, **options):
        super().__init__(**options)
        self.useRetina = True

visual.Window = RetinaWindow
rig = RigSettings(screen={"width_px": 1280, "height_px": 720})
window = Window(rig, first_task("keyboard").trial, paced=False)
for preset in ("location", "vernier", "motion", "texture", "crowding", "identification"):
    trial = example_attempt(first_task(preset), 120).trial
    window.load(trial)
    scene = next(scene for scene in trial.scenes if scene.is_stimulus)
    pictures = Painter(rig.screen, window.palette, 120).pictures(scene)
    for number, _ in enumerate(window.show(scene._replace(fixation=None), 3)):
        window.native.getMovieFrame()  # waits for the drawing
        screen = np.fromfile(sys.argv[1], np.uint8)[-1280 * 720 * 4:].reshape(720, 1280, 4)
        for picture in pictures:
            left, bottom, right, top = picture.box
            patch = screen[360 - top : 360 - bottom, 640 + left : 640 + right, :3]
            assert (patch == picture.frames[number % len(picture.frames)][..., None]).all(), (preset, number)
assert check_size(window, rig.screen).ok
window.native.useRetina = True
assert "drawn as 200 × 200" in check_size(window, rig.screen).detail
"""


def test_each_kind_of_stimulus_reaches_the_screen_pixel_for_pixel_on_a_retina_screen_too(desktop):
    screen, tests = desktop.folder / "Xvfb_screen0", Path(__file__).parents[1]
    code, said = run_script(SHOW_EACH_KIND, screen, tests, env=desktop.environment)
    assert code == 0, said


def test_check_says_what_to_fix(desktop, booth):
    configure(booth, trial={"feedback_s": 0.1})  # each tone is played
    configure(booth, "rig.toml", screen={"width_px": 1920, "height_px": 1080, "refresh_hz": 20})
    with start_quickly("check", booth.folder, env=desktop.environment) as process:
        lines = {line.split("  ")[0]: line for line in process.stdout.read().splitlines()}
    assert process.wait() == 1
    for name in ("luminance", "refresh rate", "display scaling", "tracker"):
        assert " failed " in lines[name]
    for name in ("geometry", "disk", "sound"):
        assert " ok " in lines[name]


def test_photometer_readings_are_typed_into_the_window(desktop, booth):
    import pty

    def patch():
        return tuple(map(int, desktop.screenshot()[HEIGHT // 2, WIDTH // 2]))

    def type_line(text):
        desktop.xdotool("type", "--delay", 0, text)
        desktop.xdotool("key", "Return")

    terminal, keyboard = pty.openpty()
    with start("calibrate", booth.folder, env=desktop.environment, stdin=keyboard) as process:
        try:
            wait_for(lambda: patch() == (0, 0, 0) and desktop.screenshot()[20:150, 300:900].std() > 5)  # the prompt
            desktop.look(0)
            desktop.xdotool("type", "x")
            desktop.xdotool("key", "BackSpace")
            for guns in ((1, 1, 1), (1, 0, 0), (0, 1, 0)):
                for level in LEVELS:
                    wanted = tuple(level * gun for gun in guns)
                    wait_for(lambda wanted=wanted: patch() == wanted)
                    type_line(f"{sum(wanted) / 4 + 0.1:.2f}".replace(".", ","))
            assert process.wait(60) == 0, process.stdout.read()
        finally:
            process.kill()
            os.close(terminal)
            os.close(keyboard)
    stored = tomllib.loads((booth.folder / "rig.toml").read_text("utf-8"))["luminance"]
    assert stored["gamma_table"]
    assert dict(stored["grey"]) == pytest.approx({level: 0.75 * level + 0.1 for level in LEVELS})
    assert dict(stored["red"]) == pytest.approx({level: 0.25 * level + 0.1 for level in LEVELS})


SHOW_TRACKER_TARGET = """
import sys
import numpy as np
from unittest import mock
from vplab.presets import PRESETS
from vplab.settings import StudySettings
import tomllib
from vplab_experiment.devices import eyelink
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.devices.window import Window

def centre():
    screen = np.fromfile(sys.argv[1], np.uint8)[-1280 * 720 * 4:].reshape(720, 1280, 4)
    return screen[350:370, 630:650, 2::-1].astype(int)

paper = {key: value for key, value in tomllib.loads(PRESETS["paper"]).items() if key != "format"}
needs = Needs.of_courses([StudySettings(**paper).examples[0].course])
window = Window(RigSettings(), needs.tasks[0].trial, paced=True)
with mock.patch("pylink.openGraphicsEx") as opened, mock.patch("pylink.closeGraphics"):
    eyelink.draw_in(window, mock.Mock())
graphics = opened.call_args.args[0]
graphics.setup_cal_display()
graphics.draw_cal_target(640, 360)
window.native.getMovieFrame()  # waits for the drawing
assert centre().min() < 20, centre()
assert centre().max() == window.palette.background[0], centre()
"""


def test_the_trackers_targets_appear_in_our_window(desktop):
    code, said = run_script(SHOW_TRACKER_TARGET, desktop.folder / "Xvfb_screen0", env=desktop.environment)
    assert code == 0, said


def steady(desktop, process):
    """Yield each new screen that has stood still for a moment, as grey levels."""
    last = None
    deadline = time.monotonic() + 240
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
        image = desktop.screenshot()[..., 1].astype(float)
        if np.allclose(desktop.screenshot()[..., 1], image, atol=1):  # dither moves a pixel by one level
            yield image, last is None or not np.array_equal(image, last)
            last = image


def cell_of(image, row, column):
    """Cut a cell out of the texture, whose centre is [10, 10]."""
    pitch = 0.7 * DISTANCE_PX * math.radians(1)
    y, x = round(HEIGHT / 2 + (row - 10) * pitch), round(WIDTH / 2 + (column - 10) * pitch)
    return image[y - 9 : y + 9, x - 9 : x + 9]


def read_texture(image):
    """Return the letter, by whether its ink is off-centre along both axes, and the line of the slanted bars."""
    letter = cell_of(image, 10, 10)
    off_centre = np.abs(np.array(ndimage.center_of_mass(letter)) - 8.5)
    cells = [(row, column) for row in range(1, 20) for column in range(1, 20) if (row, column) != (10, 10)]
    rows, columns = zip(*(cell for cell in cells if (cell_of(image, *cell).max(axis=1) > 60).sum() > 5), strict=True)
    assert len(rows) == 3
    assert max(*rows, *columns) < 10  # the upper left quadrant
    return "L" if off_centre.min() > 1 else "T", "row" if len(set(rows)) == 1 else "column"


def test_texture_discrimination_played_from_the_screen(desktop, desk):
    texture = preset("texture")
    task = texture["tasks"]["trained"] | {"practice": 0}
    task["scenes"] = [scene | {"duration_s": 0.4} if scene["name"] == "target" else scene for scene in task["scenes"]]
    trial = texture["trial"] | {"feedback_s": 0.1, "interval_s": [0.1, 0.1], "response_s": 1.5}
    steps = {"start": 0.7, "max": 0.7, "down": 1, "step_log10": 0.05, "trials": 4}
    design(desk, **one_stage(t=task), stimulus=texture["stimulus"], trial=trial, procedure=steps)
    desk.enroll("p1")
    seen, to_press = [], []
    with start_quickly("run", desk.folder, "p1", "--rehearsal", env=desktop.environment) as process:
        try:
            for image, is_new in steady(desktop, process):
                desktop.look(0)
                prompt = image[430:460].max() > 100 and image[200:340].max() == 0 and cell_of(image, 10, 10).max() > 100
                if image[0, 0] == 255 and is_new:
                    seen.append(read_texture(image))
                    is_slip = len(seen) == 2
                    to_press = ["t" if (seen[-1][0] == "T") != is_slip else "l", seen[-1][1][0]]
                elif prompt and is_new and to_press:
                    desktop.xdotool("key", to_press.pop(0))
                elif not seen and image[0, 0] == 0 and not prompt:
                    desktop.xdotool("key", "t", "l", "r", "c", "space")  # the first four for the test of the keys
        finally:
            process.kill()
        assert process.wait() == 0, process.stdout.read()
    table = beh(desk, "p1")
    assert set(seen) <= set(zip(table["letter_answer"], table["answer"], strict=True))
    table = table.query("outcome != 'late'")  # a busy machine may miss a trial, which comes again
    assert list(table["outcome"].value_counts().items()) in ([("correct", 4), ("failed_check", 1)], [("correct", 4)])
    assert list(table.query("outcome == 'correct'")["mask_soa_s"] * 30) == pytest.approx([21, 19, 17, 15], abs=0.01)


def test_identification_by_click_played_from_the_screen(desktop, desk):
    task = preset("identification")["tasks"]["trained"] | {"practice": 0, "split": {}}
    task["scenes"] = [{"name": "flash", "duration_s": 0.5, "show": ["texture", "noise"]}]
    task["questions"]["which"]["response_s"] = 3
    faint_noise = {"size_deg": 3, "contrast": 0.05}
    trial = {"feedback_s": 0.1, "interval_s": [0.1, 0.1]}
    design(
        desk,
        **one_stage(t=task),
        stimulus=faint_noise,
        trial=trial,
        procedure={"start": 0.2, "max": 0.2, "down": 1, "trials": 4},
    )
    desk.enroll("p1")
    centre = np.s_[HEIGHT // 2 - 36 : HEIGHT // 2 + 36, WIDTH // 2 - 36 : WIDTH // 2 + 36]
    flashed = None
    with start_quickly("run", desk.folder, "p1", "--rehearsal", env=desktop.environment) as process:
        try:
            for image, _ in steady(desktop, process):
                if image[0, 0] == 255:
                    flashed = image[centre] - image[centre].mean()
                elif flashed is None and image[-1, -1]:
                    desktop.look(0)
                    desktop.xdotool("key", "space")
                elif (
                    flashed is not None and flashed.any() and image[400:440, 420:470].std() > 5
                ):  # a picture to click on
                    match = signal.fftconvolve(image[200:520] - image[-1, -1], flashed[::-1, ::-1], "same")
                    y, x = np.unravel_index(match.argmax(), match.shape)
                    desktop.xdotool("mousemove", 20, 300, "click", 1, "mousemove", x, 200 + y, "click", 1)
                    flashed = np.zeros(1)
        finally:
            process.kill()
        assert process.wait() == 0, process.stdout.read()
    table = beh(desk, "p1").query("outcome != 'late'")
    assert list(table["outcome"]) == ["correct"] * 4
    assert table["which_response"].nunique() == 4
    assert table["level"].is_monotonic_decreasing

"""Time the booth's work on a frame and before a trial, for each preset, and cohorts of simulated people.

    python benchmarks/booth.py

It opens the real window; without a screen, put `xvfb-run -s "-screen 0 1920x1080x24"` before it. A frame's work is
all that the trial engine does between two flips: the keys, draining the link at 1000 Hz of binocular gaze, judging the
samples, and the messages. The link is the tests' fake, whose own time is counted too. Drawing is timed by itself,
because it is mostly the graphics driver's.
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from vplab_core.system.memory import collector_paused
from vplab_course.attempts import example_attempt
from vplab_course.session import ScoredAttempt
from vplab_experiment.booth.engine import Guidance, Presentation
from vplab_experiment.devices.booth import Booth
from vplab_experiment.devices.eyelink import EyeLink
from vplab_experiment.devices.film import Film
from vplab_experiment.devices.keyboard import Keyboard, KeyQueue
from vplab_experiment.devices.virtual import Silence
from vplab_experiment.devices.window import Window
from vplab_experiment.rig import RigSettings
from vplab_participants.journals.entries import AttemptRow

from vplab import Study
from vplab.presets import PRESETS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes import FrameDisplay, Host
from helpers import design, settings_of

FRAMES = 50_000
STAIRCASES = {
    "format": 2,
    "tasks": {"tilt": {"judge": "orientation_deg", "procedure": {"start": 10, "trials": 100}}},
    "stages": [{"name": "training", "kind": "training", "tasks": ["tilt"], "tracks": 5, "sessions": 10}],
}


class TimedDisplay(FrameDisplay):
    """Keeps the time that passes between its flips."""

    def __init__(self):
        super().__init__()
        self.times = []

    def show(self, scene, frames):
        for flip in super().show(scene, frames):
            start = time.perf_counter()
            try:
                yield flip
            finally:
                self.times.append(time.perf_counter() - start)


def frame_ms(task):
    display = TimedDisplay()
    tracker = EyeLink(Host(display).connect, RigSettings(), display, sleep=lambda seconds: None)
    tracker.open_file("BENCH")
    tracker.calibrate()
    keyboard = Keyboard(display, list)
    keyboard.queue = KeyQueue(display)
    booth = Booth(clock=display, display=display, speaker=Silence(), gaze=tracker, keys=keyboard, tracker=tracker)
    while len(display.times) < FRAMES:
        attempt = example_attempt(task, display.refresh_hz, seed=len(display.times))
        presentation = Presentation(
            booth,
            attempt.trial,
            Guidance(),
            eye="both",
            interrupted=lambda: bool(keyboard.others(between_trials=False)),
        )
        with collector_paused():
            result = presentation.present()
            presentation.give_feedback(feedback := attempt.feedback_for(result, streak=0))
        presentation.finish(
            AttemptRow.of(ScoredAttempt(attempt, presentation.full_result(), attempt.outcome(result), feedback))
        )
    keyboard.queue.close()
    return 1000 * np.array(display.times)


def window_ms(window, task):
    """Return the times to get a trial's frames ready, and to issue the drawing of one."""
    loads = []
    draws = []
    for seed in range(30):
        start = time.perf_counter()
        trial = example_attempt(task, window.refresh_hz, seed).trial
        window.load(trial)
        loads.append(time.perf_counter() - start)
        parts = window.scenery.parts(next(scene for scene in trial.scenes if scene.is_stimulus))
        films = [part for part in parts if isinstance(part, Film)]
        for frame in range(10):
            start = time.perf_counter()
            for film in films:
                film.frame = frame
                film.draw()
            draws.append(time.perf_counter() - start)
            window.native.flip()
    return 1000 * np.array(loads[1:]), 1000 * np.array(draws)


def time_cohort(name, *, per_group, settings=None):
    """Time a cohort of the paper's study, or of one with these settings."""
    with tempfile.TemporaryDirectory() as folder:
        study = Study.init(folder, output=io.StringIO())
        if settings:
            design(study, **settings)
        start = time.perf_counter()
        people = study.cohort(per_group=per_group)
        print(f"cohort, {name}: {len(people)} people, {time.perf_counter() - start:.1f} s")


def main():
    for preset in PRESETS:
        task = settings_of(preset).examples[0].course.tasks[-1]
        window = Window(RigSettings(), task.trial, paced=False)
        median, tail = np.quantile(frame_ms(task), [0.5, 0.999])
        loads, draws = window_ms(window, task)
        print(
            f"{preset}: a frame's work {median:.3f} ms, 99.9th percentile {tail:.3f} ms; "
            f"drawing {np.median(draws):.3f} ms; frames ready in {np.median(loads):.0f} ms, at worst {loads.max():.0f}"
        )
        window.close()
    time_cohort("the paper's", per_group=7)
    time_cohort("5,000 staircase trials each", per_group=28, settings=STAIRCASES)


if __name__ == "__main__":
    main()

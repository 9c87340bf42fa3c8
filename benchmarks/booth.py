"""Time our own work on each frame, at 1000 Hz of binocular gaze, and a cohort of 28 simulated people.

    python benchmarks/booth.py

A frame's work is all that happens between two flips but the drawing: draining the link, converting and judging
the samples, and the messages. The link is the tests' fake, whose own time is counted too.
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from vplab_course.forms.design import Condition
from vplab_experiment.attempts import Attempt
from vplab_experiment.devices import Booth
from vplab_experiment.engine import AttemptRun
from vplab_experiment.eyelink import EyeLink
from vplab_experiment.rig import RigSettings
from vplab_experiment.settings import TrialSettings
from vplab_experiment.virtual import Silence
from vplab_stimuli.schedule import Trial

from vplab import Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fakes import FrameDisplay, Host


def frame_times():
    times = []

    class TimedDisplay(FrameDisplay):
        def show(self, scene, frames):
            for flip in super().show(scene, frames):
                start = time.perf_counter()
                try:
                    yield flip
                finally:
                    times.append(time.perf_counter() - start)

    display = TimedDisplay()
    tracker = EyeLink(Host(display).connect, RigSettings(), display, sleep=lambda seconds: None)
    tracker.open_file("BENCH")
    tracker.calibrate()
    booth = Booth(display, display, Silence(), tracker, tracker)
    for number in range(1, 101):
        attempt = Attempt(Trial(number, "main", 1, 1, 0, True, False), 1, Condition(), 20, 0, 0, 1.75, 0, True, 0)
        row = AttemptRun(booth, TrialSettings(), attempt, "both", lambda: bool(display.keys())).run(0, lambda *_: None)
        assert row["outcome"] == "correct"
    return 1000 * np.array(times)


def main():
    times = frame_times()
    median, tail, worst = np.quantile(times, [0.5, 0.999, 1])
    print(f"{len(times):,} frames: median {median:.3f} ms, 99.9th percentile {tail:.3f} ms, worst {worst:.2f} ms")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        people = Study.init(folder, output=io.StringIO()).cohort(per_group=7)
        print(f"cohort: {len(people)} people, {people['sessions'].sum()} sessions, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

import itertools
import math
from pathlib import Path

import eyelinkio
import numpy as np
import pytest
from fakes import FakeLink, FrameDisplay, Host
from helpers import first_task
from hypothesis import given
from hypothesis import strategies as st
from vplab_course.attempts import example_attempt
from vplab_course.trial_settings import TrialSettings
from vplab_experiment.booth.gaze_monitor import GazeMonitor, Landmarks
from vplab_experiment.devices.eyelink import EyeLink
from vplab_experiment.rig import RigSettings
from vplab_stimuli.geometry import Screen

NAN = math.nan
ONSETS = {"fixation": 0, "placeholders": 0.5, "stimulus": 1, "delay": 1.25, "go": 2}
LANDMARKS = Landmarks.of(example_attempt(first_task("paper"), 120).trial.scenes)
BY_GAZE = {"answer": "gaze", "response_s": 1}
LOST = (NAN, NAN)
AWAY = (4, 0)
LID = (0, -7)
LEFT = (-12, 0)
RIGHT = (12, 0)


def gaze(*episodes):
    """Return 1000 Hz samples at the centre, but for episodes of (start, end, position)."""
    times = np.arange(3500) / 1000
    xy = np.zeros((len(times), 2))
    for start, end, position in episodes:
        xy[(times >= start) & (times < end)] = position
    return [(t, x, y, x, y, 1, 1, NAN) for t, (x, y) in zip(times.tolist(), xy.tolist(), strict=True)]


def monitored(samples, onsets=ONSETS, eye="both", **settings):
    monitor = GazeMonitor(TrialSettings(**BY_GAZE | settings), eye, LANDMARKS)
    for phase, onset in onsets.items():
        monitor.mark(phase, onset)
    monitor.feed(samples)
    return monitor


CASES = {
    "an answer": ([(2.3, 9, LEFT)], "left"),
    "arrival just in time": ([(2.99, 9, RIGHT)], "right"),
    "arrival too late": ([(3.01, 9, RIGHT)], "late"),
    "passing over a target": ([(2.3, 2.33, LEFT), (2.33, 9, RIGHT)], "right"),
    "never fixating": ([(0, 9, AWAY)], "no_fixation"),
    "finding the point slowly": ([(0, 0.3, AWAY), (2.3, 9, LEFT)], "left"),
    "a glance": ([(1.5, 1.55, AWAY), (2.3, 9, LEFT)], "fixation_break"),
    "jumping the gun": ([(1.98, 9, LEFT)], "fixation_break"),
    "jumping the gun behind a blink": ([(1.8, 1.95, LOST), (1.95, 9, LEFT)], "fixation_break"),
    "a blink with its edges": ([(1.45, 1.7, LID), (1.5, 1.65, LOST), (2.3, 9, LEFT)], "left"),
    "a blink across the go signal": ([(1.97, 2.2, LID), (2.02, 2.15, LOST), (2.5, 9, LEFT)], "left"),
    "a long blink": ([(1.4, 1.8, LOST), (2.3, 9, LEFT)], "blink"),
    "a long blink after the go signal": ([(2.1, 2.6, LOST), (2.6, 9, LEFT)], "blink"),
    "a blink in the stimulus": ([(1.1, 1.15, LOST), (2.3, 9, LEFT)], "blink"),
    "a closing lid in the stimulus": ([(1.23, 1.27, LID), (1.27, 1.35, LOST), (2.3, 9, LEFT)], "blink"),
    "an opening lid on a target": ([(2.2, 2.3, LOST), (2.3, 2.38, RIGHT)], "late"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdicts(case):
    episodes, verdict = CASES[case]
    assert monitored(gaze(*episodes)).verdict == verdict


@given(st.sampled_from(list(CASES)), st.lists(st.integers(1, 3499), max_size=60))
def test_chunking_changes_nothing(case, cuts):
    episodes, verdict = CASES[case]
    samples = gaze(*episodes)
    chunked = GazeMonitor(TrialSettings(**BY_GAZE), "both", LANDMARKS)
    to_come = dict(ONSETS)
    for start, end in itertools.pairwise(sorted({0, *cuts, len(samples)})):
        for phase, onset in list(to_come.items()):
            if onset <= samples[end - 1][0]:  # as in the engine, only the phases that have begun are known
                chunked.mark(phase, to_come.pop(phase))
        chunked.feed(samples[start:end])
    assert chunked.verdict == verdict
    assert chunked.summary() == monitored(samples).summary()


def test_gaze_is_measured_in_the_stimulus_and_blinks_in_all_of_fixation():
    in_stimulus = [(1, 1.125, (0.6, 0.8)), (1.125, 1.25, (0.2, 0))]
    blinks = [(0.5, 0.6, LOST), (1.5, 1.59, LOST)]
    summary = monitored(gaze(*in_stimulus, *blinks, (1.3, 1.4, (2, 0)), (2.3, 9, LEFT))).summary()
    assert summary.gaze_x_deg == 0.4
    assert summary.gaze_y_deg == 0.4
    assert summary.gaze_max_deg == 1
    assert summary.blinks == 2
    assert summary.gaze_missing == pytest.approx(0.19 / 1.9, abs=0.001)  # fixation is acquired after 0.1 s


def test_response_time_is_the_saccades_onset():
    flight = [(2.3 + ms / 1000, 9, (12 * (1 - math.cos(math.pi * ms / 45)) / 2, 0)) for ms in range(46)]
    summary = monitored(gaze(*flight)).summary()
    assert summary.response_time == pytest.approx(0.3, abs=0.005)
    assert summary.arrival_time == pytest.approx(0.332, abs=0.002)


@pytest.mark.parametrize(("episodes", "verdict"), [([], "held"), ([(1.1, 1.4, AWAY)], "fixation_break")])
def test_with_an_answer_by_key_only_fixation_is_judged(episodes, verdict):
    assert monitored(gaze(*episodes), answer="keys", fixation="tracked").verdict == verdict


def test_which_eye_counts():
    samples = [(t, 5, 0, x, y, 1, 1, NAN) for t, x, y, *_ in gaze((2.3, 9, LEFT))]
    assert monitored(samples, eye="right").verdict == "left"
    assert monitored(samples, eye="left").verdict == "no_fixation"
    assert monitored(samples, eye="both").verdict == "no_fixation"
    assert monitored([(t, NAN, NAN, *rest) for t, _, _, *rest in samples]).verdict == "left"


def replayed(eyes_px, rate_hz, screen):
    """Pass recorded pixels, shaped (samples, eyes, 2), through the adapter as the link would deliver them."""
    display = FrameDisplay()
    host = Host(display)
    rows = np.nan_to_num(eyes_px, nan=-32768).tolist()
    first = int(host.time_ms()) + 1
    step = 1000 // int(rate_hz)

    def eyes(stamp):
        row = rows[min((stamp - first) // step, len(rows) - 1)]
        return row if len(row) == 2 else [row[0], None]

    host.eyes = eyes
    link = FakeLink(host)
    tracker = EyeLink(lambda: link, RigSettings(screen=screen), display, sleep=lambda seconds: None)
    tracker.open_file("REPLAY")
    link._calibrated = True  # noqa: SLF001
    tracker.begin(example_attempt(first_task("paper"), 120).trial)
    samples = [sample for _ in display.show(None, int(len(rows) / rate_hz * 120)) for sample in tracker.read()]
    assert np.diff([sample[7] for sample in samples]).tolist() == [1] * (len(samples) - 1)  # none is skipped
    return samples[::step]


def read_asc(path):
    lines = [line.split() for line in path.read_text().splitlines() if line[:1].isdigit()]
    values = np.array([[NAN if cell == "." else float(cell) for cell in line[:6]] for line in lines])
    return values[:, 0], values[:, [1, 2, 4, 5]].reshape(-1, 2, 2)


def recordings(shared):
    yield read_asc(shared / "gaze/eyelink_binocular_example.asc")[1], 1000
    for path in sorted(Path(eyelinkio.__file__).parent.glob("tests/data/*.edf")):
        edf = eyelinkio.read_edf(path)
        positions = edf["samples"][: 2 * (len(edf["samples"]) // 3)]  # each eye's x, then each eye's y
        yield positions.reshape(2, -1, positions.shape[1]).T, edf["info"]["sfreq"]


@pytest.fixture(scope="module")
def real_blinks(shared):
    """Each loss of both eyes with its surroundings, moved so that the gaze before it is on the fixation point."""
    blinks = []
    for eyes_px, rate in recordings(shared):
        samples = np.array(replayed(eyes_px, rate, Screen()))
        lost = np.isnan(samples[:, [1, 3]]).all(1)
        starts = np.flatnonzero(lost[1:] & ~lost[:-1])
        ends = np.flatnonzero(~lost[1:] & lost[:-1])
        if lost[0]:
            ends = ends[1:]
        for start, end in zip(starts, ends, strict=False):
            part = samples[max(start - int(0.2 * rate), 0) : end + int(0.3 * rate)].copy()
            part[:, 1:5] -= part[0, 1:5].copy()
            if not np.isnan(part[0, [1, 3]]).all():
                blinks.append([tuple(sample) for sample in part.tolist()])
    return blinks


def test_no_real_blink_is_taken_for_an_answer(real_blinks):
    verdicts = [monitored(blink, dict.fromkeys(ONSETS, blink[0][0]), response_s=60).verdict for blink in real_blinks]
    assert len(verdicts) > 80
    assert not {"left", "right"} & set(verdicts)


def test_a_real_blink_that_returns_to_fixation_is_no_fixation_break(real_blinks):
    returning = [blink for blink in real_blinks if np.nanmax(np.abs([0, *blink[-1][1:5]])) < 1.5]
    verdicts = [monitored(blink, dict.fromkeys(ONSETS, -1) | {"go": math.inf}).verdict for blink in returning]
    assert len(verdicts) > 20
    assert set(verdicts) == {None, "blink"}  # the long ones abort


def test_real_saccades_are_answers_with_the_trackers_own_latency(shared):
    path = shared / "gaze/bino1000.asc"
    stamps, eyes_px = read_asc(path)
    events = [line.split() for line in path.read_text().splitlines() if line.startswith("ESACC L")]
    saccades = [(int(event[2]), float(event[7]) - float(event[5])) for event in events if float(event[9]) > 5]
    samples = replayed(eyes_px, 1000, Screen(width_px=1920, height_px=1080, distance_cm=55))
    assert len(saccades) == 4
    for onset, shift_px in saccades:
        index = int(np.searchsorted(stamps, onset))
        part = np.array(samples[index - 200 : index + 100])
        part[:, 1:5] -= part[0, 1:5].copy()
        monitor = monitored(map(tuple, part.tolist()), dict.fromkeys(ONSETS, part[0, 0]), target_eccentricity_deg=7.5)
        assert monitor.verdict == ("left" if shift_px < 0 else "right")
        assert monitor.summary().response_time == pytest.approx(0.2, abs=0.008)

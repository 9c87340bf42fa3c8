import math
import random
from collections import Counter

import numpy as np
import pytest
from helpers import group, preset, reshaped, settings_of
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from vplab_course.groups import draw_reference_deg
from vplab_course.schedule import plan_trials
from vplab_stimuli.geometry import Screen, polar


def test_the_network_stimulus_is_the_authors(shared, cli, tmp_path):
    options = ["--for", "network", "--orientation", "236", "--frequency", "2.56", "--phase", "1.2"]
    assert cli("stimulus", *options, "-o", tmp_path / "g.png")[0] == 0
    with Image.open(shared / "network/reference_stimulus.tiff") as theirs, Image.open(tmp_path / "g.png") as ours:
        assert np.abs(np.asarray(theirs.convert("L"), int)[16:240, 16:240] - np.asarray(ours)).max() <= 1


@pytest.mark.parametrize("orientation", [0, 30, 120])
def test_the_booth_gabor_has_its_orientation_and_frequency_in_its_spectrum(study, orientation):
    image = study.stimulus(shown_by="booth", level=0, orientation_deg=orientation, frequency_cpd=2, phase_deg=0)[
        0
    ].astype(float)
    power = np.abs(np.fft.fft2(image[::-1] - image[0, 0], (1024, 1024)))  # flipped, so that y is up
    scale = 65 * 1920 / 52.1 * math.pi / 180 / math.cos(math.radians(12.4)) ** 1.5
    fx, fy = np.meshgrid(*[np.fft.fftfreq(1024) * scale] * 2)
    peak = np.unravel_index((power * (np.hypot(fx, fy) > 1)).argmax(), power.shape)
    assert math.hypot(fx[peak], fy[peak]) == pytest.approx(2, abs=0.05)
    assert (math.degrees(math.atan2(fy[peak], fx[peak])) - orientation + 90) % 180 == pytest.approx(90, abs=1)


@given(st.floats(0, 40), st.floats(-180, 180))
def test_degrees_follow_the_tangent_and_come_back(eccentricity, direction):
    pixels = Screen().to_px(polar(eccentricity, direction))
    assert math.hypot(*pixels) * 52.1 / 1920 == pytest.approx(65 * math.tan(math.radians(eccentricity)), abs=1e-9)
    assert Screen().to_deg(pixels) == pytest.approx(polar(eccentricity, direction), abs=1e-9)


def training_slots(seed, /, **changes):
    course = settings_of("paper", **changes).examples[-1].course
    return plan_trials(course.stages[0], course.tasks_of(course.stages[0]), random.Random(seed))


def offset(planned):
    return -planned.level if planned.choice else planned.level


def test_the_papers_session():
    trials = training_slots(1)
    main = [trial for trial in trials if trial.kind == "main"]
    assert [trial.trial for trial in trials] == list(range(1, 458))
    assert Counter(trial.block for trial in trials) == {0: 16, 1: 111, 2: 110, 3: 110, 4: 110}
    cells = Counter((offset(trial), trial.variant) for trial in main)
    assert len(cells) == 63
    assert set(cells.values()) == {7}
    assert sum(trial.called_right for trial in main if trial.level == 0) in (10, 11)


@given(st.integers(1, 9), st.integers(1, 7), st.integers(1, 5), st.integers())
def test_any_schedule_is_as_even_as_it_can_be(repeats, n_variants, blocks, seed):
    document = reshaped(preset("paper"), repeats=repeats, blocks=blocks, practice=0)
    trials = training_slots(seed, **document | {"groups": [group("g", [1, 2], range(1, n_variants + 1))]})
    assert Counter(map(offset, trials)) == dict.fromkeys([-2, -1, 0, 1, 2], repeats)
    for chosen in (trials, [trial for trial in trials if offset(trial) == 1]):
        assert np.ptp(np.bincount([trial.variant for trial in chosen], minlength=n_variants)) <= 1
        assert np.ptp(np.bincount([trial.block - 1 for trial in chosen], minlength=blocks)) <= 1


def test_references_avoid_meridians_and_diagonals():
    drawn = np.array([draw_reference_deg(random.Random(seed)) for seed in range(300)])
    assert np.abs(drawn[:, None] - [0, 45, 90, 135, 180]).min() >= 10 - 1e-9
    assert set(drawn // 45) == {0, 1, 2, 3}


def test_the_location_test_is_8_degrees_away_at_the_new_frequency():
    trained, _, location = settings_of("paper").examples[1].course.tasks
    (moved,) = location.variants
    assert moved.frequency_cpd == 0.96
    assert math.dist(moved.position_deg, trained.stimulus.position_deg) == pytest.approx(8, abs=0.02)


@pytest.mark.parametrize(
    ("name", "options", "moves"),
    [
        ("motion", ["--task", "opposite", "--set", "dots=20", "--set", "size_deg=2"], True),
        ("vernier", ["--task", "offset-turned", "--level", 0.1], False),
        ("precision", ["--group", "fine-fine", "--set", "carrier=half-wave"], False),
    ],
)
def test_the_command_draws_any_task(cli, tmp_path, name, options, moves):
    cli("init", tmp_path, "--preset", name)
    assert cli("stimulus", "--study", tmp_path, *options, "-o", tmp_path / "s.png")[0] == 0
    with Image.open(tmp_path / "s.png") as image:
        assert image.n_frames == (48 if moves else 1)  # 0.4 s at 120 Hz
        assert np.ptp(np.asarray(image)) > 30

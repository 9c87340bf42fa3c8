"""What is drawn is what was asked for, as measured from the pixels."""

import doctest

import numpy as np
import pytest
from helpers import SEED, first_task, preset, settings_of
from vplab_course.attempts import example_attempt
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_stimuli.dots import Dots
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.kinds import STIMULI
from vplab_stimuli.stimulus import Grid, Stimulus
from vplab_stimuli.vernier import Vernier

RIG = RigSettings()
PALETTE = Palette(RIG.luminance)
SCALE = RIG.screen.pixels_per_degree()


def shown(stimulus, seconds=0, seed=SEED, **options):
    """Return the contrast of each frame's pixels on a screen with a gamma of 2.2."""
    picture = Painter(RIG.screen, PALETTE, 120).picture(stimulus, seconds, np.random.default_rng(seed), **options)
    return (np.array(picture.frames) / PALETTE.background[0]) ** 2.2 - 1


@pytest.mark.parametrize("contrast", [0.002, 0.005, 0.05, 0.9])
def test_a_dithered_gabor_has_its_contrast(contrast):
    gabor = Gabor(contrast=contrast, size_deg=10, phase_deg=0)
    template = Gabor(contrast=1, size_deg=10, phase_deg=0).draw(Grid.square(gabor.reach_deg, SCALE), None)
    measured = (shown(gabor)[0] * template).sum() / (template**2).sum()
    assert measured == pytest.approx(contrast, abs=2.5e-4)  # the standard error is 5e-5, and a grey level 0.014


@pytest.mark.parametrize("stimulus", [{"kind": "gabor"}, {"kind": "dots", "dots": 1, "noise_sd": 0.1}])
def test_each_frame_of_a_trial_has_a_new_pattern_of_dither(stimulus):
    task = {"judge": "size_deg", "stimulus": stimulus, "trial": {"mask_s": 0.2, "reference": "every-trial"}}
    task["procedure"] = {"start": 0.1, "max": 0.2}
    attempt = example_attempt(first_task("keyboard", tasks={"tilt": task}), 30)
    for scene in (scene for scene in attempt.trial.scenes if scene.elements):
        (picture,) = Painter(RIG.screen, PALETTE, 30).pictures(scene)
        assert len(picture.frames) == (60 if scene.name == "reference" else 6)
        assert (np.diff(picture.frames, axis=0) != 0).mean(axis=(1, 2)).min() > 0.02


def test_the_check_refuses_an_undithered_contrast_that_draws_nothing():
    def faults(name):
        examples = settings_of(name, stimulus=preset(name)["stimulus"] | {"contrast": 0.005}).examples
        return " ".join(PALETTE.faults(Needs.of_courses(example.course for example in examples)))

    assert "contrast = 0.005 spans 0 steps of grey" in faults("paper")
    assert not faults("keyboard")


@pytest.mark.parametrize("offset_px", [-0.3, 0.1, 0.5, 2.25])
def test_a_vernier_is_displaced_by_a_part_of_a_pixel(offset_px):
    image = shown(Vernier(offset_deg=offset_px / SCALE, contrast=0.9, size_deg=4))[0]
    upper, lower = (half.sum(0) for half in np.split(image, 2))
    columns = np.arange(len(upper))
    assert lower @ columns / lower.sum() - upper @ columns / upper.sum() == pytest.approx(offset_px, abs=0.02)


@pytest.mark.parametrize("coherence", [0, 0.25, 1])
def test_the_coherent_share_of_dots_steps_together_and_all_stay_in_the_disc(coherence):
    dots = Dots(dots=400, coherence=coherence, motion_deg=30, speed_deg_s=6, size_deg=8)
    places = np.array(list(dots.places(np.arange(60) / 120, np.random.default_rng(SEED))))
    together = np.isclose(np.diff(places, axis=0), 0.05 * np.exp(1j * np.radians(30)), atol=1e-9)
    assert together.mean() == pytest.approx(coherence, abs=0.015)  # one in a hundred wraps around
    assert np.abs(places).max() <= 4
    assert (np.abs(places[-1]) < 4 / np.sqrt(2)).mean() == pytest.approx(0.5, abs=0.12)


def test_drawn_dots_move_up_the_picture_at_their_speed():
    first, *_, later = shown(Dots(motion_deg=90, speed_deg_s=120 / SCALE, size_deg=6), seconds=6 / 120)
    match = np.fft.irfft2(np.fft.rfft2(later) * np.fft.rfft2(first).conj(), first.shape)
    assert np.unravel_index(match.argmax(), match.shape) == (len(first) - 5, 0)


def test_noise_has_its_sd_and_its_elements_and_a_mask_its_contrast():
    stimulus = Gabor(contrast=0, size_deg=12, noise_sd=0.2, noise_element_deg=4 / SCALE, mask_contrast=0.6)
    middle = len(shown(stimulus)[0]) // 2
    inner = np.s_[0, middle - 160 : middle + 160, middle - 160 : middle + 160]
    noise, mask = shown(stimulus)[inner], shown(stimulus, mask=True)[inner]
    assert noise.std() == pytest.approx(0.2, rel=0.06)
    neighbours = [np.corrcoef(noise[:, lag:].ravel(), noise[:, :-lag].ravel())[0, 1] for lag in (1, 2, 4)]
    assert neighbours == pytest.approx([0.75, 0.5, 0], abs=0.06)
    assert np.abs(mask) == pytest.approx(0.6, abs=0.025)
    assert not np.array_equal(noise, shown(stimulus, seed=SEED + 1)[inner])


def test_light_beyond_the_screens_range_is_counted():
    painter = Painter(RIG.screen, PALETTE, 120)
    rng = np.random.default_rng(SEED)
    noisy = Gabor(contrast=0, size_deg=12, noise_sd=0.5)
    assert painter.picture(noisy, 0, rng).clipped == pytest.approx(0.023, abs=0.008)  # two SDs below the mean
    assert painter.picture(Gabor(), 0, rng).clipped == 0


@pytest.mark.parametrize("kind", STIMULI)
def test_a_stimulus_is_stored_under_the_name_that_finds_it(kind):
    assert STIMULI[kind].model_fields["kind"].default == kind


def test_the_example_of_a_labs_own_stimulus():
    (example,) = doctest.DocTestFinder(recurse=False).find(Stimulus)
    result = doctest.DocTestRunner().run(example, clear_globs=False)
    assert result.attempted
    assert not result.failed
    frame = example.globs["disc"].draw(Grid.square(1, 100), None)
    assert (frame == 0.5).mean() == pytest.approx(np.pi / 16, rel=0.01)

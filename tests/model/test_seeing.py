"""What a model is shown, and what the reweighting model's channels make of it."""

import math

import numpy as np
import pytest
from helpers import first_task, one_stage, settings_of
from vplab_model.observers.channels import Channels
from vplab_model.observers.settings import ReweightingSettings
from vplab_model.observers.viewing import View

SETTINGS = ReweightingSettings()
AT_2_CPD = 5


def view_of(task, pixels_per_degree=24):
    return View.of(task, task.main, pixels_per_degree)


def viewed(judge="orientation_deg", **task):
    tables = one_stage(t={"judge": judge, **task}) | {"observer": {}}
    return view_of(first_task("keyboard", **tables), pixels_per_degree=20)


def test_a_channel_has_its_bandwidths_and_its_preferred_orientation():
    view = viewed(stimulus={"size_deg": 15, "orientation_deg": 0, "frequency_cpd": 2})
    channels = Channels(view, SETTINGS, tiles=1)
    tilted = [channels(view.trial(30, variant=0, choice=choice, seed=0))[0, 0, 0, :, AT_2_CPD] for choice in (0, 1)]
    assert {int(each.argmax()) for each in tilted} == {2, 10}
    for each in tilted:  # 15° to each side of a width of 30°
        assert each[each.argmax() + np.array([-1, 1])] / each.max() == pytest.approx([0.5, 0.5], abs=0.03)


def test_a_stimulus_counts_for_as_much_of_the_window_as_it_fills():
    def response(stimulus_s):
        view = viewed(stimulus={"contrast": 1e-4, "dither": True}, trial={"stimulus_s": stimulus_s})
        return Channels(view, SETTINGS, tiles=1)(view.trial(5, variant=0, choice=0, seed=0)).max()

    assert response(0.05) / response(2) == pytest.approx(1 - math.exp(-0.05 / SETTINGS.window_s), rel=0.02)


def test_opposite_directions_drive_opposite_channels_and_noise_drives_neither():
    task = first_task("motion")
    view = view_of(task)
    channels = Channels(view, SETTINGS, tiles=1)

    def to_motion(coherence, choice):
        responses = channels(view.trial(coherence, variant=0, choice=choice, seed=0))
        return responses[0, 0, 0, 12:].sum(axis=1)  # a channel for every 15° of direction

    one, other = to_motion(1, 0), to_motion(1, 1)
    assert abs(int(one.argmax()) - int(other.argmax())) == pytest.approx(12, abs=1)
    assert one[other.argmax()] < 0.1 * one.max()
    assert to_motion(0.001, 0).max() < 0.4 * one.max()


def test_the_movies_of_an_example_differ_in_the_judged_field_alone():
    example = next(view_of(first_task("external-noise")).examples())
    more, less = (movie.stills for movie in example.movies)
    assert np.abs(more).max() == pytest.approx(0.6, rel=0.25)
    assert np.square(more).sum() == pytest.approx(np.square(less).sum(), rel=1e-3)


def test_a_texture_is_attended_in_its_targets_quadrant_and_seen_with_its_mask():
    trained, untrained = map(view_of, settings_of("texture").examples[0].course.tasks)
    assert trained.place_deg == pytest.approx((-4 * 0.7, 4 * 0.7), abs=0.1)  # four cells up and to the left
    assert untrained.place_deg == pytest.approx((4 * 0.7, -4 * 0.7), abs=0.1)
    assert trained.trial(0.1, variant=0, choice=0, seed=0).onsets_s == pytest.approx([0.5, 0.6])

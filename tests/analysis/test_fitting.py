"""The fit of a simulated model, against a model whose scores have a formula."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED
from vplab_analysis import synthetic_likelihood


def scores_at(points, rng):
    """A learning curve has a start and a rate. The third value changes nothing."""
    start, rate, _ = points.T[:, :, None]
    means = start + np.exp(-np.exp(rate) * np.arange(6) / 3)
    return pd.DataFrame(means + rng.normal(0, 0.1, means.shape))


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture
def emulators(rng, monkeypatch):
    monkeypatch.setattr(synthetic_likelihood, "_GRID", 9)
    points = rng.uniform(-1, 1, (1500, 3))
    return {"all": synthetic_likelihood.Emulator(points, scores_at(points, rng))}


@pytest.mark.parametrize("sd_of_people", [0, 0.2])
def test_intervals_hold_the_truth_nine_times_in_ten_also_where_people_differ(emulators, rng, sd_of_people):
    truth = rng.uniform(-0.6, 0.6, (60, 3))
    people = [scores_at(point + rng.normal(0, sd_of_people, (12, 3)), rng) for point in truth]
    fits = [synthetic_likelihood.fit(emulators, {"all": own}, values=3) for own in people]
    low, high = np.array([each.interval for each in fits]).swapaxes(0, 1)
    assert 0.76 < ((low <= truth) & (truth <= high))[:, :2].mean() < 0.995  # the standard error is 0.027
    assert np.corrcoef(truth[:, 1], [each.middle[1] for each in fits])[0, 1] > 0.85
    assert np.mean([each.doubts == ["", "", "the data hardly narrow its range"] for each in fits]) > 0.6


def test_a_value_beyond_its_range_is_not_called_determined(emulators, rng):
    people = scores_at(np.tile([1.4, 0, 0], (12, 1)), rng)
    assert "above the range" in synthetic_likelihood.fit(emulators, {"all": people}, values=3).doubts[0]

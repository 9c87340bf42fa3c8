"""Welch's ANOVA, learning curves and bias: against other programs, and on planted data."""

import json

import numpy as np
import pandas as pd
import pingouin
import pytest
import scipy.optimize
import scipy.stats
from helpers import SEED
from hypothesis import given
from hypothesis import strategies as st
from vplab_analysis.statistics import effects
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.bias import fit_bias
from vplab_analysis.statistics.curves import fit_curve
from vplab_analysis.statistics.trends import over_sessions, within_session
from vplab_course.procedures.staircase import Staircase


def test_welchs_anova_equals_pingouins_and_scipys():
    rng = np.random.default_rng(SEED)
    data = pd.DataFrame({"g": np.repeat(list("abc"), [4, 9, 6])})
    data["y"] = rng.normal(size=19) * data["g"].map({"a": 3, "b": 1, "c": 2})
    want = pingouin.welch_anova(data, "y", "g").iloc[0]
    got = Factorial({"g": data["g"]}).welch_test("g", data["y"].to_numpy())
    assert got["F"] == pytest.approx(want["F"])
    assert got["df_res"] == pytest.approx(want["ddof2"])
    assert got["p"] == pytest.approx(want["p_unc"])
    two = scipy.stats.ttest_ind(data["y"][:4], data["y"][4:13], equal_var=False)
    assert Factorial({"g": data["g"][:13]}).welch_test("g", data["y"][:13].to_numpy())["p"] == pytest.approx(two.pvalue)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_equals_pingouins(p):
    assert effects.holm([*p, np.nan])[:-1] == pytest.approx(pingouin.multicomp(p, method="holm")[1])


def two_by_two(sizes):
    """Return the design, and each person's level of a and cell."""
    a = np.repeat([1, 1, 0, 0], sizes)
    b = np.repeat([0, 1, 0, 1], sizes)
    return Factorial({"a": a, "b": b}), a, 2 * a + b


@pytest.mark.parametrize(
    ("sizes", "draw"),
    [
        ((9, 3, 4, 8), lambda a, noise: 3 * a + noise),
        ((20, 20, 20, 20), lambda a, noise: np.exp(2 * a + noise)),
        ((9, 3, 4, 8), lambda a, noise: np.exp(2 * a + 0.5 * noise)),
    ],
    ids=["unequal", "skewed", "both"],
)
def test_the_headlines_test_holds_its_level_where_art_does_not(sizes, draw):
    design, a, _ = two_by_two(sizes)
    studies = draw(a, np.random.default_rng(SEED).normal(size=(10_000, len(a))))
    assert np.mean([design.welch_test("b", y)["p"] <= 0.05 for y in studies]) < 0.07
    assert np.mean([design.art_test("b", y)["p"] <= 0.05 for y in studies[:500]]) > 0.15
    assert np.mean([design.welch_test("a", y)["p"] <= 0.05 for y in studies[:200]]) > 0.5


def tefits_cost(point, trials):
    start, asymptote, rate, shape = point
    curve = asymptote + (start - asymptote) * 2 ** ((1 - trials["trialNum"].to_numpy()) / 2**rate)
    p = 0.5 + 0.495 * (1 - 2.0204 ** -((trials["ratio"].abs().to_numpy() / curve) ** shape))
    return -np.log(np.where(trials["acc"], p, 1 - p)).sum()


def test_curves_match_tefits_and_an_import_gives_each_persons(shared, study):
    path = shared / "learning/tefits_anstrain.csv"
    trials = pd.read_csv(path)
    want = json.loads((shared / "learning/tefits_expected.json").read_text())["anstrain"]
    got = fit_curve(trials["trialNum"].to_numpy(float), trials["ratio"].abs().to_numpy(), trials["acc"].to_numpy(bool))
    assert got.start == pytest.approx(want["start"], abs=0.005)
    assert got.asymptote == pytest.approx(want["asymptote"], abs=0.005)
    assert got.shape == pytest.approx(want["shape"], abs=0.005)
    assert np.log2(got.half_time_trials) == pytest.approx(want["rate"], abs=0.05)
    study.import_trials(path)
    curves = study.tables()["learning_curves"]
    assert list(curves["participant"]) == ["s1", "s2", "s3", "s4"]
    for row in curves.itertuples():
        own = trials[trials["subID"] == row.participant]
        bounds = [*[(0.01, 2 * own["ratio"].abs().max())] * 2, (1.03, 6.96), (0.3, 5)]
        best = scipy.optimize.differential_evolution(tefits_cost, bounds, args=(own,), seed=0, tol=1e-3)
        assert tefits_cost([row.start, row.asymptote, np.log2(row.half_time_trials), row.shape], own) < best.fun + 0.02
    assert "Fitted trial by trial" in study.report().read_text("utf-8")


def test_a_planted_curve_is_recovered_and_a_flat_one_has_no_half_time():
    rng = np.random.default_rng(SEED)
    trial = np.tile(np.arange(1.0, 1001), 60)
    level = rng.uniform(0.3, 6, len(trial))

    def fitted(threshold):
        return fit_curve(trial, level, rng.random(len(trial)) < 0.995 - 0.495 * 2.0204 ** -((level / threshold) ** 2))

    got = fitted(1.5 + 2.5 * 0.5 ** ((trial - 1) / 100))
    assert got.start == pytest.approx(4, rel=0.12)
    assert got.asymptote == pytest.approx(1.5, rel=0.12)
    assert got.shape == pytest.approx(2, rel=0.12)
    assert got.half_time_trials == pytest.approx(100, rel=0.3)
    assert not got.half_time_is_weak
    flat = fitted(2)
    assert flat.late / flat.early == pytest.approx(1, abs=0.1)


def test_a_trend_over_sessions_is_the_regression_of_their_thresholds():
    thresholds = np.random.default_rng(SEED).lognormal(size=6)
    want = scipy.stats.linregress(np.log(np.arange(1, 7)), np.log(thresholds))
    assert over_sessions(thresholds) == pytest.approx((-want.slope, want.pvalue))
    assert np.isnan(over_sessions(thresholds[:2]).p)


def test_a_trend_within_a_session_of_staircases_holds_its_level_and_finds_learning():
    rng = np.random.default_rng(SEED)
    rules = Staircase(start=12).within(0, 90)

    def trend(fall):
        trials = []
        for track in (rules.begin(), rules.begin()):
            for luck in rng.random(60).tolist():
                alpha = 4 * (1 - fall * len(trials) / 120)
                trials.append((track.level, luck < 0.98 - 0.48 * 2.71828 ** -((track.level / alpha) ** 2)))
                track = track.after(track.level, correct=trials[-1][1])
        level, right = np.array(trials).T
        return within_session(level, right > 0, chance=0.5, lapse=0.02)

    falls, p = np.array([trend(0) for _ in range(700)]).T
    assert np.mean(p <= 0.05) < 0.075  # it is 0.04, with a standard error of 0.008
    assert falls.mean() == pytest.approx(0, abs=0.22)
    assert np.mean([trend(0.6).fall for _ in range(60)]) > 1


def test_a_planted_bias_is_recovered_and_a_step_has_none():
    level = np.linspace(-3, 3, 9)
    total = np.full(9, 20_000.0)
    more = np.random.default_rng(SEED).binomial(20_000, 0.02 + 0.96 * scipy.stats.norm.cdf(level, 0.7, 1.2))
    got = fit_bias(level, n_more=more.astype(float), n_total=total, lapse=0.02)
    assert got.pse == pytest.approx(0.7, abs=0.05)
    assert got.sd == pytest.approx(1.2, abs=0.05)
    step = fit_bias(level, n_more=np.where(level > 0, total, 0), n_total=total, lapse=0.02)
    assert np.isnan(step.pse)

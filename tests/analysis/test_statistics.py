"""The statistics against slow obvious loops, other libraries, planted effects and their own level."""

import itertools

import numpy as np
import pandas as pd
import pingouin
import pytest
import scipy.stats
from helpers import SEED
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import distance
from vplab_analysis.statistics import effects
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.effects import regression_band
from vplab_analysis.statistics.permutation import permutation_test
from vplab_analysis.statistics.rsa import compare_geometries
from vplab_participants.outliers import sn_outliers

from vplab import UserError, stats

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # in pingouin's ANOVA
TENTHS = st.lists(st.integers(-9, 9), min_size=1, max_size=6)


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=40))
def test_median_distances_equal_the_quadratic_loop(values):
    x = np.array(values) / 7
    by_loop = [np.median(np.abs(np.delete(x, place) - value)) for place, value in enumerate(x)]
    assert sn_outliers(x).median_distance == pytest.approx(by_loop)


def assert_counts(found, null, observed):
    null = np.array(null)
    assert found.p_greater == pytest.approx((null >= observed).mean())
    assert found.p_less == pytest.approx((null <= observed).mean())
    assert found.p_two_sided == pytest.approx((abs(null) >= abs(observed)).mean())


@given(TENTHS, TENTHS)
def test_permutation_tests_equal_enumeration_in_whole_numbers(a, b):
    flips = [np.dot(signs, a) for signs in itertools.product((-1, 1), repeat=len(a))]
    assert_counts(permutation_test(np.array(a) / 10), flips, observed=sum(a))
    splits = [sum(part) * len(a + b) - sum(a + b) * len(a) for part in itertools.combinations(a + b, len(a))]
    assert_counts(permutation_test(np.array(a) / 10 + 100, np.array(b) / 10 + 100), splits, observed=splits[0])


def test_large_samples_use_labelled_monte_carlo_that_agrees_with_t():
    a, b = np.random.default_rng(SEED).normal([[0.3], [0]], 1, (2, 60))
    for got, want in [
        (permutation_test(a, b), scipy.stats.ttest_ind(a, b)),
        (permutation_test(b), scipy.stats.ttest_1samp(b, 0)),
    ]:
        assert not got.exact
        assert got.p_two_sided == pytest.approx(want.pvalue, abs=0.025)
    assert permutation_test(a[::-1], b).p_less == permutation_test(a, b).p_less


def test_anova_equals_pingouins_type_iii_on_unbalanced_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.choice(list("xyz")[:n], 90) for name, n in zip("abc", (2, 3, 2), strict=True)})
    data["y"] = rng.normal(size=90) + (data["a"] == "x")
    want = pingouin.anova(data, "y", list("abc"), ss_type=3)[:-1]
    got = stats.anova(data, "y ~ a * b * c")
    assert got[["F", "p", "partial_eta_sq"]].to_numpy() == pytest.approx(want[["F", "p_unc", "np2"]].to_numpy())


def split_plot(rng):
    data = pd.DataFrame(
        [(f"s{s}", "xy"[s % 2], f"w{w}") for s in range(10) for w in range(2)], columns=["id", "a", "w"]
    )
    return data.assign(y=rng.normal(size=20) + np.repeat(rng.normal(0, 2, 10), 2))


def test_repeated_measures_equal_pingouins_and_contrasts_use_their_own_stratum():
    data = split_plot(np.random.default_rng(1))
    formula = "y ~ a * w + Error(id)"
    want = pingouin.mixed_anova(data, dv="y", within="w", subject="id", between="a")
    assert list(stats.anova(data, formula)["F"]) == pytest.approx(list(want["F"]))
    for row in stats.art_anova(data, formula)[:2].itertuples():
        contrast = stats.art_contrasts(data, formula, row.term).iloc[0]
        assert contrast["t"] ** 2 == pytest.approx(row.F)
        assert contrast["df"] == pytest.approx(row.df_res)
        assert contrast["p"] == pytest.approx(row.p)


@pytest.mark.parametrize(
    ("rows", "formula", "message"),
    [
        (slice(None), "y ~ a + w", "every interaction"),
        (slice(None), "y ~ a * w + Error(id/w/a)", "not understood"),
        (slice(None), "y ~ a * w + Error(id/a)", "has a within people, and the table has w"),
        (slice(None), "y ~ a * ww", "Did you mean 'w'"),
        (slice(0, 3), "y ~ a * w", "y,w1 has no data"),
        (slice(0, 4), "y ~ a * w", "no error"),
    ],
)
def test_designs_that_cannot_be_handled_are_refused(rows, formula, message):
    with pytest.raises(UserError, match=message):
        stats.art_anova(split_plot(np.random.default_rng(0))[rows], formula)


def test_a_missing_value_is_refused_and_no_variance_is_undefined():
    with pytest.raises(UserError, match="missing"):
        stats.permutation_test(pd.DataFrame({"x": [1, None, 2]}), "x")
    flat = pd.DataFrame({"a": list("xxyy"), "y": [0.1, 0.1, 0.3, 0.3]})
    assert stats.anova(flat, "y ~ a")["note"][0].startswith("undefined")
    assert np.isnan(stats.hedges_g(flat, "y", group="a").g)


def test_the_interval_of_g_at_zero_is_the_normal_one():
    effect = effects.hedges_g(np.array([-1.0, 1] * 50))
    assert effect.low == pytest.approx(-0.1945, abs=1e-3)
    assert effect.high == pytest.approx(0.1945, abs=1e-3)


def test_indices_from_thresholds():
    got = stats.indices(pd.DataFrame({"first": [4, 4], "last": [2, 5], "transfer": [3.5, 4]}), thresholds=True)
    assert list(got["li"]) == pytest.approx([0.5, -0.25])
    assert list(got["si"]) == pytest.approx([0.75, 1])


def test_a_planted_weibull_is_recovered():
    level = np.linspace(0.5, 3, 8)
    right = np.random.default_rng(SEED).binomial(200_000, 0.98 - 0.48 * np.exp(-((level / 1.6) ** 2.5)))
    fit = stats.fit_weibull(pd.DataFrame({"level": level, "n_correct": right, "n_total": 200_000}))
    assert fit.alpha == pytest.approx(1.6, rel=0.04)
    assert fit.beta == pytest.approx(2.5, rel=0.04)


def best_rsa(noise, effect):
    people = noise[:5]
    checkpoints = {0: noise[5:10] + 9 * effect * people, 1: noise[10:15], 2: noise[15:20]}
    return compare_geometries(people, checkpoints)["p_max"].min()


CELLS = {"a": np.repeat(list("xxyy"), 7), "b": np.repeat(list("pqpq"), 7)}
BETWEEN = Factorial(CELLS)
REPEATED = Factorial(CELLS, subjects=[*range(7), *range(7), *range(7, 14), *range(7, 14)])
A = np.repeat([1, 1, 0, 0], 7)
B = np.repeat([1, 0, 1, 0], 7)
TESTS = {  # each takes noise and the size of an effect
    "sign flips": lambda y, d: permutation_test(y[:10] + d).p_greater,
    "two samples": lambda y, d: permutation_test(y[:7] + d, y[7:14]).p_two_sided,
    "t": lambda y, d: effects.t_test(y[:14] + d, y[14:]).p,
    "correlation": lambda y, d: effects.correlation(y[:14], y[14:] + d * y[:14]).p,
    "plain main effect": lambda y, d: BETWEEN.test("a", y + d * A)["p"],
    "ART main effect beside another": lambda y, d: BETWEEN.art_test("a", y + d * A + 3 * B)["p"],
    "ART interaction beside a main effect": lambda y, d: BETWEEN.art_test("a:b", y + d * (A ^ B) + 3 * B)["p"],
    "ART within subjects": lambda y, d: REPEATED.art_test("b", y + d * B)["p"],
    "ART-C": lambda y, d: BETWEEN.contrasts("a", y + d * A)["p"][0],
    "RSA": lambda y, d: compare_geometries(y[:5], {0: y[5:10] + 9 * d * y[:5]})["p_exact"][0],
    "best RSA": best_rsa,
}


@pytest.mark.parametrize("name", TESTS)
def test_each_test_holds_its_level_and_finds_a_planted_effect(name):
    noise = np.random.default_rng(SEED).normal(size=(300 if name in ("t", "correlation", "ART-C") else 1500, 28))
    rate = np.mean([TESTS[name](y, 0) <= 0.05 for y in noise])
    assert rate == pytest.approx(0.05, abs=4.5 * np.sqrt(0.05 * 0.95 / len(noise)))
    assert np.mean([TESTS[name](y, 2.5) <= 0.05 for y in noise[:40]]) > 0.6


def test_all_cells_of_the_rsa_are_the_square_matrices():
    people = np.array([0.35, -0.56, -0.06, -0.35])
    networks = np.array([0.81, 0.42, 0.85, 0.22])
    pairs = [distance.pdist(means[:, None]) for means in (people, networks)]
    squares = [distance.squareform(each).ravel() for each in pairs]
    found = compare_geometries(people, {100: networks}).iloc[0]
    assert found["r"] == pytest.approx(np.corrcoef(*pairs)[0, 1])
    assert found["r_all_cells"] == pytest.approx(np.corrcoef(*squares)[0, 1])


def test_a_regressions_band_covers_the_true_line_95_times_in_100():
    rng = np.random.default_rng(0)
    x = np.array([0.0, 1, 1, 2, 7])
    bands = [regression_band(x, 3 - 2 * x + rng.normal(size=5)) for _ in range(1500)]
    covered = np.mean([np.abs(fitted - (3 - 2 * places)) < margin for places, fitted, margin in bands], axis=0)
    assert covered == pytest.approx(0.95, abs=0.025)  # the SD is 0.006

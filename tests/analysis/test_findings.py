"""The headline's estimates and tests, learning curves and bias: against other programs, and on planted data."""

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
from vplab_analysis.findings import summarise
from vplab_analysis.measures.arranged import scores_of
from vplab_analysis.tests import effects
from vplab_analysis.tests.anova import Factorial
from vplab_analysis.tests.bias import fit_bias
from vplab_analysis.tests.curves import fit_curve
from vplab_analysis.tests.estimates import of_means


def pooled_index(table, kind, measure):
    table = table.assign(group="", trained=False, index_kind=kind, before=table.get("before", np.nan))
    return summarise("", scores_of(table, measure), measure).pooled_index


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


def test_it_holds_its_level_on_the_pooled_si_of_unequal_groups_with_unequal_gains():
    design, a, cell = two_by_two((9, 3, 4, 8))
    rng = np.random.default_rng(SEED)
    gain = np.where(cell % 2, 0.2, 0.12)

    def si(means):
        first, last, transfer = means
        return (last - transfer) / (last - first)

    rejected = []
    for _ in range(5000):
        first = rng.normal(0.65, 0.04, len(a))
        last = first + gain
        scores = np.column_stack([first, last, last - (0.1 + 0.6 * a) * gain]) + rng.normal(0, 0.025, (len(a), 3))
        y = np.concatenate([of_means(si, scores[cell == number]).values for number in (2, 3, 0, 1)])
        rejected.append(design.welch_test("b", y)["p"] <= 0.05)
    assert np.mean(rejected) < 0.07


def rows(**columns):
    return pd.DataFrame(columns).assign(participant=lambda table: table.index.astype(str))


def test_the_pooled_si_is_mean_loss_over_mean_gain_with_the_delta_methods_error():
    gain = np.array([0.1, 0.2, -0.01, 0.15, 0.12, 0.18])
    loss = np.array([0.02, 0.15, 0.01, 0.05, 0.1, 0.04])
    got = pooled_index(rows(trained_before=0.6, trained_after=0.6 + gain, after=0.6 + gain - loss), "si", "accuracy")
    ratio = loss.mean() / gain.mean()
    covariance = np.cov(loss, gain)
    variance = (covariance[0, 0] - 2 * ratio * covariance[0, 1] + ratio**2 * covariance[1, 1]) / 6 / gain.mean() ** 2
    assert got.value == pytest.approx(ratio)
    low, high = scipy.stats.t.interval(0.95, df=5, loc=ratio, scale=np.sqrt(variance))
    assert got.low == pytest.approx(low)
    assert got.high == pytest.approx(high)


def test_an_index_has_no_interval_if_the_gain_may_be_nothing_and_no_value_if_there_is_none():
    unsure = pooled_index(rows(trained_before=0.6, trained_after=[0.8, 0.5, 0.7], after=0.6), "si", "accuracy")
    assert unsure.value == pytest.approx(1)
    assert np.isnan(unsure.low)
    assert pooled_index(rows(trained_before=0.6, trained_after=[0.6, 0.5], after=0.6), "si", "accuracy").n == 0


def test_the_interval_of_a_transfer_index_on_thresholds_covers_the_truth():
    rng = np.random.default_rng(SEED)
    truth = np.array([1, 0.6, 2, 1.6])  # falls of 40% and of 20%
    covered = []
    for _ in range(400):
        levels = truth * rng.lognormal(0, 0.5, (10, 1)) * rng.lognormal(0, 0.12, (10, 4))
        table = rows(**dict(zip(["trained_before", "trained_after", "before", "after"], levels.T, strict=True)))
        found = pooled_index(table, "transfer_index", "threshold")
        covered.append(found.low < 0.5 < found.high)
    assert 0.9 < np.mean(covered) < 0.995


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


def test_a_planted_bias_is_recovered_and_a_step_has_none():
    level = np.linspace(-3, 3, 9)
    total = np.full(9, 20_000.0)
    more = np.random.default_rng(SEED).binomial(20_000, 0.02 + 0.96 * scipy.stats.norm.cdf(level, 0.7, 1.2))
    got = fit_bias(level, n_more=more.astype(float), n_total=total, lapse=0.02)
    assert got.pse == pytest.approx(0.7, abs=0.05)
    assert got.sd == pytest.approx(1.2, abs=0.05)
    step = fit_bias(level, n_more=np.where(level > 0, total, 0), n_total=total, lapse=0.02)
    assert np.isnan(step.pse)

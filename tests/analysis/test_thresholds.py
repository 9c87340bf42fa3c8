"""Thresholds by likelihood: against a general optimiser, and against what was planted."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, configure
from scipy import optimize, stats
from vplab_analysis.statistics.thresholds import AnswerCounts, ForcedChoice, fit_thresholds
from vplab_course.procedures.staircase import Staircase


def weibull(level, alpha, slope=2, chance=0.5):
    return 0.98 - (0.98 - chance) * np.exp(-((level / alpha) ** slope))


def at_alpha(cells, chance=0.5):
    return ForcedChoice(chance=np.full(cells, chance), target=np.full(cells, weibull(1, 1, chance=chance)), lapse=0.02)


@pytest.mark.parametrize("chance", [0.5, 0.25, 0.1])
def test_the_fit_is_the_peak_that_a_general_optimiser_finds(chance):
    rng = np.random.default_rng(SEED)
    cell, level = np.repeat([0, 1, 2], 5), np.tile([0.5, 1, 2, 4, 8.0], 3)
    right = rng.binomial(30, weibull(level, np.array([4, 2, 1.0])[cell], 1.4, chance)).astype(float)

    def cost(point):
        p = weibull(level, np.exp(point[cell]), math.exp(point[3]), chance)
        priors = stats.norm.logpdf(point, math.log(2), [2, 2, 2, 0.75])
        return -stats.binom.logpmf(right, 30, p).sum() - priors.sum()

    want = np.exp(optimize.minimize(cost, np.full(4, 0.5), method="Nelder-Mead", options={"xatol": 1e-6}).x)
    got = fit_thresholds(AnswerCounts(cell, level, right, np.full(15, 30.0)), np.zeros(3, int), at_alpha(3, chance))
    assert [*got.level, got.slope[0]] == pytest.approx(want, rel=2e-3)


def test_intervals_cover_after_one_short_staircase():
    rng = np.random.default_rng(SEED)
    rules = Staircase(start=12).within(0, 90)
    trials = []
    for cell in range(800):
        track = rules.begin()
        for luck in rng.random(60).tolist():
            trials.append((cell, track.level, luck < 0.98 - 0.48 * math.exp(-((track.level / 3) ** 2))))
            track = track.after(track.level, correct=trials[-1][2])
    cell, level, right = np.array(trials).T
    answers = AnswerCounts(cell.astype(int), level, right, np.ones(len(cell)))
    found = fit_thresholds(answers, np.arange(800) // 2, at_alpha(800), intervals=True)
    assert 0.92 < np.mean(~((found.low > 3) | (found.high < 3))) < 0.995  # the curvature alone gives 0.78


def test_near_the_ceiling_the_report_finds_the_improvement_that_reversals_miss(keyboard):
    """The first threshold is 90% of the highest level that can be shown."""
    task = {"judge": "orientation_deg", "adapt": "contrast", "difference": 10}
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "tracks": 12}]
    alike = {"threshold": {"tilt": 0.9}, "threshold_sd_log10": 0, "improvement": 0.4, "improvement_sd": 0}
    configure(keyboard, tasks={"tilt": task}, procedure={"start": 0.8, "max": 1}, stages=stages, observer=alike)
    keyboard.cohort(per_group=14, seed=SEED)
    means = keyboard.tables()["measures"].groupby("session")[["threshold", "threshold_reversals"]]
    first, last = means.agg(lambda values: stats.gmean(values.dropna())).to_numpy()
    by_likelihood, by_reversals = 1 - last / first
    assert by_likelihood == pytest.approx(0.4, abs=0.05)  # the standard error is 0.011
    assert by_reversals < by_likelihood - 0.03


def test_one_who_begins_at_chance_counts_at_the_bound_and_the_headline_says_so(keyboard, tmp_path):
    rows = []
    for person, alphas in {"a": (4, 2), "b": (4.4, 2), "c": (3.6, 2), "lost": (400, 2)}.items():
        for day, alpha in enumerate(alphas, 1):
            for level in (1, 2, 4, 8):
                rows += [(person, day, level, int(n < round(200 * weibull(level, alpha)))) for n in range(200)]
    table = pd.DataFrame(rows, columns=["subject", "day", "level", "correct"])
    table.sample(frac=1, random_state=0).sort_values("day", kind="stable").to_csv(tmp_path / "t.csv", index=False)
    keyboard.import_trials(tmp_path / "t.csv", measure="threshold")
    lost = keyboard.tables()["changes"].set_index("participant").loc["lost"]
    assert lost["before"] == pytest.approx(16)
    assert lost["at_bound"]
    page = keyboard.report().read_text("utf-8")
    assert "the primary contrast; n = 4)" in page
    assert "They count at their bound" in page


@pytest.mark.parametrize(("later_levels", "measure"), [((0, 1, 2, 4), "threshold"), ((0, 0.5, 2, 8), "d_prime")])
def test_yes_or_no_at_several_levels_has_measures_that_the_criterion_does_not_move(
    keyboard, tmp_path, later_levels, measure
):
    """d′ is half the level on both days. On the second the person says yes more freely."""
    rows = []
    for day, levels, false_alarm_z in ((1, (0, 0.5, 2, 8), -1.5), (2, later_levels, -0.3)):
        for level in levels:
            yes = round(400 * stats.norm.cdf(level / 2 + false_alarm_z) * (0.98 if level else 1))
            rows += [("p", day, level, "y" if level else "n", "y" if n < yes else "n") for n in range(400)]
    table = pd.DataFrame(rows, columns=["subject", "day", "level", "answer", "response"])
    table.sample(frac=1, random_state=0).sort_values("day", kind="stable").to_csv(tmp_path / "t.csv", index=False)
    keyboard.import_trials(tmp_path / "t.csv")
    measures = keyboard.tables()["measures"]
    assert list(measures["measure"]) == [measure] * 2
    assert list(measures["threshold"]) == pytest.approx([2, 2], rel=0.05)
    assert list(measures["d_prime"]) == pytest.approx([1, 1], abs=0.05)
    assert list(measures["criterion"]) == pytest.approx([1, -0.2], abs=0.05)


def test_a_lone_persons_improvement_has_the_interval_of_their_trials(keyboard, tmp_path):
    rows = [("p", day, int(n < right)) for day, right in ((1, 60), (2, 90)) for n in range(100)]
    pd.DataFrame(rows, columns=["subject", "day", "correct"]).to_csv(tmp_path / "t.csv", index=False)
    keyboard.import_trials(tmp_path / "t.csv")
    low, high = stats.contingency.relative_risk(90, 100, 60, 100).confidence_interval()
    assert f"95% CI is {low - 1:.1%} to {high - 1:.1%}" in keyboard.report().read_text("utf-8")

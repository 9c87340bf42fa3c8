"""Every statistic against values computed in R and Octave."""

import json

import numpy as np
import pandas as pd
import pytest
from vplab_analysis.statistics.anova import ranks
from vplab_analysis.statistics.formula import from_formula

from vplab import stats


@pytest.fixture
def cases(shared):
    def read(pattern):
        found = []
        for path in sorted((shared / "statistics").glob(pattern)):
            case = json.loads(path.read_text())
            table = path.with_suffix(".csv")
            found.append((case, case["expected"], table, pd.read_csv(table)))
        assert found
        return found

    return read


@pytest.fixture
def run(cli):
    def as_json(*arguments):
        code, out, err = cli("stats", *arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    return as_json


def close(got, want, case):
    tolerance = case["tolerance"]
    np.testing.assert_allclose(got, want, rtol=tolerance["rel"], atol=tolerance["abs"], err_msg=case["id"])


def same_rows(got, want, case):
    for ours, theirs in zip(got, want, strict=True):
        for key, value in theirs.items():
            if isinstance(value, str):
                assert ours[key] == value
            else:
                close(ours["p" if key == "p_none" else key], value, case)


def test_art(cases, run):
    for case, want, path, data in cases("art/*.json"):
        formula = case["params"]["formula"]
        term = case["params"]["contrast_term"]
        got = run("art", path, "--formula", formula, *(["--contrasts", term] if term else []))
        for ours, theirs in {"anova": "anova", "plain_anova": "plain_anova_type3", "contrasts": "contrasts"}.items():
            if theirs in want:
                same_rows(got[ours], want[theirs], case)
        close(max(row["stripped_F"] for row in got["anova"]), want["max_stripped_F"], case)
        design, y, _ = from_formula(data, formula)
        for name in design.terms:
            close(design.aligned(name, y), want["aligned"][name], case)
            assert list(ranks(design.aligned(name, y))) == want["ranks"][name]


def test_permutations_and_effect_sizes(cases, run):
    for case, want, path, data in cases("perm_*/*.json"):
        got = run("permutation", path, "--value", "x", *(["--group", "group"] if "group" in data else []))
        names = {"p_two_sided": "p_two_sided_abs", "hedges_g": "hedges_g_approx"}
        for key in ("p_greater", "p_less", "p_two_sided", "n_arrangements", "hedges_g", "hedges_g_exact"):
            close(got[key], want[names.get(key, key)], case)
        close(stats.t_test(data, "x", group="group" if "group" in data else None).t, want["t"], case)
        if abs(want["t"]) > 1e-9:  # at t = 0 the reference has an interval of no width, which is wrong
            low, high = want["hedges_g_exact_ci95"]
            assert got["g_low"] == pytest.approx(low, abs=case["tolerance"]["ci_abs"])
            assert got["g_high"] == pytest.approx(high, abs=case["tolerance"]["ci_abs"])


def test_sn(cases, run):
    for case, want, path, data in cases("sn/*.json"):
        got = run("outliers", path, "--value", "x")
        close(got["sn"], want["sn_jones"], case)
        close(stats.outliers(data, "x").median_distance, want["median_distance"], case)
        assert got["outlier_rows"] == (want["outlier_rows"] or [])
        assert bool(got["warning"]) == (want["outlier_rows"] is None)
        at_3 = run("outliers", path, "--value", "x", "--threshold", 3)
        assert at_3["outlier_rows"] == (want["outlier_rows_at_3"] or [])


def test_weibull(cases, run):
    for case, want, path, _ in cases("weibull/*.json"):
        assert run("weibull", path)["identifiable"] == want["identifiable"], case["id"]
        for fit in want["fits"]:
            got = run("weibull", path, "--lapse", fit["lapse"] if fit["lapse_mode"] == "fixed" else "free")
            for key in ("alpha", "beta", "lapse", "log_likelihood", "deviance", "level_at_75"):
                close(got[key], fit[key], case)
            assert got["inside_range"] == fit["alpha_inside_tested_range"]


def test_rsa(cases, run):
    for case, want, path, _ in cases("rsa/*.json"):
        got = run("rsa", path)
        close(got["r"], want["r_six_cells"], case)
        close(got["p_exact"], want["p_mantel_exact_greater"], case)
        close(got["p_max"], want["p_mantel_exact_greater"], case)


def test_group_figures_of_the_real_trials(shared):
    path = shared / "human/hellmann2023_orientation.csv"
    want = json.loads(path.with_suffix(".expected.json").read_text())["expected"]
    trials = pd.read_csv(path)
    people = pd.DataFrame(want["subjects"])
    assert stats.permutation_test(people, "li_after_sn").p_greater == pytest.approx(want["group"]["p_greater"])
    assert stats.hedges_g(people, "li_after_sn").g == pytest.approx(want["group"]["hedges_g_approx"])
    for fit in want["weibull_pooled_by_session"]:
        session = trials[trials["session"] == fit["session"]]
        counts = session.groupby("SOA")["correct"].agg(n_correct="sum", n_total="size")
        got = stats.fit_weibull(counts.rename_axis("level").reset_index())
        assert got.alpha == pytest.approx(fit["alpha"], rel=1e-4)
        assert got.beta == pytest.approx(fit["beta"], rel=1e-4)
    accuracy = trials.pivot_table("correct", "participant", "session").set_axis(["first", "last", "transfer"], axis=1)
    si = stats.indices(accuracy)["si"]
    for row in want["si_arithmetic_only"]:
        assert si[row["subject"]] == pytest.approx(row["si"] if row["denominator"] else np.nan, nan_ok=True)

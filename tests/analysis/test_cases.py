"""Files that once misled, and real data with published values."""

import json

import pandas as pd
import pytest


@pytest.fixture
def tables(shared, study, cli):
    def of(name, *options):
        code, out, err = cli("import", study.folder, shared / name, *options)
        assert code == 0, err
        return study.tables() | {"said": out}

    return of


def summary(study):
    study.report()
    return " ".join(json.loads((study.folder / "report/results.json").read_text())["answers"])


def test_a_staircase_is_answered_by_its_threshold(tables, study):
    assert tables("../cases/staircase.csv")["changes"]["improvement"].mean() == pytest.approx(0.5, abs=0.05)
    assert "threshold fell" in summary(study)


@pytest.mark.parametrize(("name", "improvement"), [("thresholds", 0.36), ("pre_post", 0.5)])
def test_improvements(tables, name, improvement):
    assert tables(f"../cases/{name}.csv")["changes"]["improvement"].to_numpy() == pytest.approx(improvement)


def test_a_pretest_of_two_tasks(tables):
    changes = tables("../cases/pretest.csv", "--column", "task=condition", "--trained", "trained")["changes"]
    improvement = changes.groupby("task")["improvement"].mean()
    assert improvement.to_dict() == pytest.approx({"trained": 3 / 14, "untrained": 0.25})
    assert changes["transfer_index"].mean() == pytest.approx(7 / 6)


def test_early_presses(tables):
    assert "line 3 ('-12.5'), line 5 ('-3.25')" in tables("../cases/negative_rt.csv")["said"]


def test_a_psychopy_staircase(tables, study):
    assert tables("../cases/psychopy_staircase.csv")["sessions"]["n_answered"].item() == 20
    assert study.trials()["level"].notna().all()


def test_an_extrapolated_threshold(tables):
    found = tables("../cases/extrapolated.csv")
    assert list(found["measures"]["extrapolated"]) == [True, False] * 2
    assert found["participants"]["li_threshold"].isna().all()


def test_a_threshold_far_outside_the_levels_reaches_no_headline(tables, study):
    found = tables("../cases/extrapolated.csv", "--measure", "threshold")
    assert list(found["measures"]["threshold"][::2]) == [2 * study.trials()["level"].max()] * 2
    assert "far outside the tested levels, so it is not estimated" in summary(study)
    assert "improvement" not in summary(study)


def test_yes_or_no_with_only_the_criterion_moving(tables, study):
    found = tables("../cases/yes_no.csv")
    means = found["measures"].groupby("session")[["d_prime", "criterion"]].mean()
    assert list(means["d_prime"]) == pytest.approx([1.5, 1.5], abs=0.06)
    assert list(means["criterion"]) == pytest.approx([0.75, 0.05], abs=0.05)
    assert set(found["changes"]["measure"]) == {"d_prime"}
    assert "The criterion c went from 0.75 to 0.06" in summary(study)
    assert "accuracy" not in summary(study)


def test_harder_levels_on_a_later_day(tables, study):
    changes = tables("../cases/harder_levels.csv")["changes"]
    assert set(changes["measure"]) == {"threshold"}
    assert changes["improvement"].mean() == pytest.approx(0.11, abs=0.025)


def test_four_choices(tables, study):
    (row,) = tables("../cases/four_choices.csv")["measures"].to_dict("records")
    assert row["chance"] == 0.25
    assert row["threshold"] == pytest.approx(2, rel=0.07)
    assert row["threshold_low"] < 2 < row["threshold_high"]
    assert "Guessing gave 25.0%" in study.report().read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "options"),
    [("log_crosses_zero", ["--level-scale", "log10"]), ("higher_is_harder", ["--higher-is-harder"])],
)
def test_levels_on_other_scales_show_the_planted_halving(tables, name, options):
    assert tables(f"../cases/{name}.csv", *options)["changes"]["improvement"].mean() == pytest.approx(0.5, abs=0.09)


def test_unequal_groups(tables, study):
    tables("../cases/unequal_groups.csv")
    text = summary(study)
    assert "depended on precision (" in text
    assert "no other effect was reliable" in text
    assert "variability (" not in text


def test_statistics(shared, cli):
    def run(command, name, *options):
        return json.loads(cli("stats", command, shared / f"../cases/{name}.csv", *options, "--json")[1])

    assert "skewed" in run("art", "skew", "--formula", "y ~ a * b")["cautions"][0]
    (row,) = run("anova", "rows_per_cell", "--formula", "y ~ day + Error(id)")["anova"]
    assert row["df_res"] == 9
    assert row["p"] == pytest.approx(0.17, abs=0.005)
    assert run("weibull", "log_levels", "--level-scale", "log10")["alpha"] == pytest.approx(1.6, abs=0.05)
    assert run("weibull", "log_levels")["cautions"]


@pytest.mark.parametrize("suffix", ["mat", "csv"])
def test_real_thresholds_give_their_means_by_day(tables, suffix):
    means = tables(f"learning/reactivation.{suffix}")["measures"].groupby("session")["threshold"].mean()
    assert list(means) == pytest.approx([6.096, 5.537, 5.317, 5.062, 4.838, 4.523, 4.320, 4.157], abs=5e-4)


def test_real_staircases_are_near_their_published_thresholds(tables, shared):
    name = "human/white2019_tilt_staircase.txt"
    published = pd.read_csv(shared / "human/white2019_published.csv")
    first = tables(name, "--participant", "PB690", "--column", "condition=cueCond")["measures"].query("session == 1")
    # Condition 2 is published at 35°, beyond the largest tilt that was shown.
    want = published[["thresh_Uncued", "thresh_Cued", "thresh_SmallCue"]].iloc[0]
    assert list(first.set_index("condition")["threshold"][["0", "1", "3"]]) == pytest.approx(list(want), rel=0.2)

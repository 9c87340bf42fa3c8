"""Tables that would mislead a statistic are refused, mended with a note, or cautioned."""

import json

import numpy as np
import pandas as pd
import pingouin
import pytest
import scipy.stats
from helpers import SEED

from vplab import UserError, stats

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # in pingouin's ANOVA


@pytest.fixture
def run(cli, tmp_path):
    def on(table, *arguments):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "t.csv").write_text(text, "utf-8")
        code, out, err = cli("stats", arguments[0], tmp_path / "t.csv", *arguments[1:], "--json")
        return json.loads(out) if code == 0 else err

    return on


def repeated(sizes=(4, 7), times=2):
    people = [(f"{group}{n}", group) for group, size in zip("ab", sizes, strict=True) for n in range(size)]
    data = pd.DataFrame([(*who, f"t{t}") for who in people for t in range(times)], columns=["id", "group", "time"])
    return data.assign(y=np.random.default_rng(SEED).normal(size=len(data)))


def cells(sizes, y):
    return pd.DataFrame({"a": np.repeat(list("xxyy"), sizes), "b": np.repeat(list("pqpq"), sizes), "y": y})


def test_art_is_cautioned_for_unequal_cells_and_for_skew_alone(run, cli, tmp_path):
    even = scipy.stats.norm.ppf(np.tile(np.linspace(0.03, 0.97, 20), 4))
    assert run(cells(20, even), "art", "--formula", "y ~ a * b")["cautions"] == []
    assert "unequal (3 to 9" in run(cells([9, 3, 4, 8], even[:24]), "art", "--formula", "y ~ a * b")["cautions"][0]
    assert "skewed" in run(cells(20, np.exp(even)), "art", "--formula", "y ~ a * b")["cautions"][0]
    assert "Caution: ART finds" in cli("stats", "art", tmp_path / "t.csv", "--formula", "y ~ a * b")[1]


def test_rows_in_a_cell_are_averaged_first(run):
    data = pd.concat([repeated().assign(y=lambda table, n=n: table["y"] + np.sin(table.index * n)) for n in range(9)])
    got = run(data, "anova", "--formula", "y ~ time + Error(id)")
    want = scipy.stats.ttest_rel(*data.pivot_table("y", "time", "id").to_numpy())
    assert got["anova"][0]["df_res"] == 10
    assert got["anova"][0]["p"] == pytest.approx(want.pvalue)
    assert "198 rows gave 22" in got["cautions"][0]
    assert "add + Error(id)" in run(data, "anova", "--formula", "y ~ time")["cautions"][0]


@pytest.mark.parametrize("error", ["Error(id)", "Error(id/time)", "(1|id)"])
def test_unequal_groups_equal_the_t_tests_of_sums_and_differences(error):
    data = repeated()
    wide = data.pivot(index=["group", "id"], columns="time", values="y")
    sums = wide.sum(axis=1)
    differences = wide["t1"] - wide["t0"]
    mirrored = differences["a"], -differences["b"]  # the mean of the groups' means, against 0
    want = [
        scipy.stats.ttest_ind(*pair).pvalue
        for pair in ((sums["a"], sums["b"]), mirrored, (differences["a"], differences["b"]))
    ]
    assert list(stats.anova(data, f"y ~ group * time + {error}")["p"]) == pytest.approx(want)


def test_a_slash_gives_each_term_its_own_error_and_sphericity_is_not_assumed():
    index = pd.MultiIndex.from_product([range(8), list("uvw"), list("pq")], names=["id", "a", "b"])
    data = pd.DataFrame({"y": np.random.default_rng(SEED).normal(size=48)}, index).reset_index()
    data = data.sample(frac=1, random_state=0)
    want = pingouin.rm_anova(data, dv="y", within=["a", "b"], subject="id")
    got = stats.anova(data, "y ~ a * b + Error(id/(a*b))")
    assert got[["F", "df_res"]].to_numpy() == pytest.approx(want[["F", "ddof2"]].to_numpy())
    assert list(got["p"]) == pytest.approx(list(want["p_GG_corr"]))
    slopes = np.array([3.0, 2, -1, 2.5, 0.2, 1.8])  # each person on a line, so epsilon is at its least
    lines = pd.DataFrame(
        [(i, t, slope * t) for i, slope in enumerate(slopes) for t in range(5)], columns=["id", "t", "y"]
    )
    (row,) = stats.anova(lines, "y ~ t + Error(id)").to_dict("records")
    assert row["epsilon"] == pytest.approx(0.25)
    assert row["p"] == pytest.approx(scipy.stats.ttest_1samp(slopes, 0).pvalue)
    assert row["p_uncorrected"] < row["p"] / 10


def test_paired_tests_and_incomplete_people(run):
    data = repeated()
    want = scipy.stats.ttest_rel(*data[4:].pivot(index="time", columns="id", values="y").to_numpy())
    gappy = data.drop(index=0).assign(y=lambda table: table["y"].mask(table.index == 3))
    got = run(gappy, "ttest", "--value", "y", "--group", "time", "--paired", "id")
    assert got["t"] == pytest.approx(want.statistic)
    assert got["p"] == pytest.approx(want.pvalue)
    assert got["n"] == 9
    assert got["cautions"][0].endswith("a0, a1.")
    assert run(gappy, "permutation", "--value", "y", "--group", "time", "--paired", "id")["n_arrangements"] == 2**9
    assert run(gappy, "anova", "--formula", "y ~ time + Error(id)")["anova"][0]["p"] == pytest.approx(want.pvalue)
    assert "--paired id" in run(data, "ttest", "--value", "y", "--group", "time")["cautions"][0]
    assert "Drop --paired" in run(data, "ttest", "--value", "y", "--group", "group", "--paired", "id")


def test_ids_that_restart_in_each_group(run):
    data = repeated((5, 5)).assign(id=lambda table: table["id"].str[1:])
    assert "restart in each group" in run(data, "anova", "--formula", "y ~ group * time + Error(id)")["cautions"][0]
    assert "restart in each group" in run(data, "anova", "--formula", "y ~ group * time + Error(id/time)")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g,y\n1,5\n1,6\n2,7\n2,9\nNA,3\nNA,4\n", "'NA' was taken as a level of 'g', in 2 rows"),
        ("g,y\n1,5\n1.0,6\n2,7\n2,9\n", "line 3, column 'g': '1.0' is also written '1'"),
        ("id,g,y\n1,a,5\n2,a,6\n3,b,7\n4,b,9\nMean,,6.75\nSD,,1.7\n", "line 6: 'Mean'"),
        ("id,g,y\n1,a,5\n2,a,6\n3,b,7\n4,b,9\nM,a,6.75\nSD,a,1.7\n", "line 6: 'M'"),
        ("id,g,y\n1,a,5\n2,a,6\nmean,a,5.5\n3,b,7\n4,b,9\nmean,b,8\n", "Rows that have mean in 'id'"),
        ("g,y\na,987\na,1.204\nb,1.2\nb,850\n", "line 3, column 'y': '1.204' stands beside hundreds"),
    ],
)
def test_cells_that_would_mislead(run, text, words):
    got = run(text, "anova", "--formula", "y ~ g")
    assert words in (got if isinstance(got, str) else " ".join(got["cautions"]))


def test_python_refuses_two_spellings_of_one_number():
    with pytest.raises(UserError, match=r"both 1 and 1\.0"):
        stats.anova(pd.DataFrame({"g": ["1", "1.0", "2", "2"], "y": [1, 2, 3, 5]}), "y ~ g")


def test_indices_keep_the_id_and_allow_a_missing_transfer(run):
    got = run("who,first,last,transfer\n007,0.6,0.8,0.7\n8,0.5,0.75,\n", "indices")["indices"]
    assert [row["who"] for row in got] == ["007", "8"]
    assert [row["si"] for row in got] == [pytest.approx(0.5), None]


@pytest.mark.parametrize(("scale", "factor"), [("log10", 1), ("db", 20)])
def test_weibull_takes_logarithms_and_cautions_on_a_dropped_sign(run, scale, factor):
    level = np.array([0.5, 0.8, 1.2, 1.6, 2.5, 4])
    counts = {"n_correct": (1e5 * (0.98 - 0.48 * np.exp(-((level / 1.6) ** 2)))).round(), "n_total": 1e5}
    table = pd.DataFrame({"level": factor * np.log10(level), **counts})
    assert run(table, "weibull", "--level-scale", scale)["alpha"] == pytest.approx(1.6, rel=1e-3)
    assert "not symmetric" in run(table, "weibull")["cautions"][0]
    mirrored = pd.concat([pd.DataFrame({"level": sign * level, **counts}) for sign in (1, -1)])
    assert run(mirrored, "weibull")["cautions"] == []

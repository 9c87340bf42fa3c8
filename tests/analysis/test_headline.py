"""The headline's estimates and claims: against closed forms, and over many studies with planted truth."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, TWO_GROUPS, configure, design, preset, reshape, settings_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from vplab_analysis.power.studies import Simulator
from vplab_analysis.statistics.effects import holm
from vplab_analysis.statistics.estimates import Mean, of_ratio
from vplab_analysis.statistics.stopping import SessionScores, StoppingModel

from vplab import UserError

GAIN = np.array([0.1, 0.2, -0.01, 0.15, 0.12, 0.18])
LOSS = np.array([0.02, 0.15, 0.01, 0.05, 0.1, 0.04])


def test_a_difference_of_means_has_welchs_test_or_the_paired_one():
    apart = (Mean.of(GAIN, "a") - Mean.of(LOSS[:4], "b")).estimate()
    want = stats.ttest_ind(GAIN, LOSS[:4], equal_var=False)
    assert (apart.p, apart.df, apart.low, apart.high) == pytest.approx(
        (want.pvalue, want.df, *want.confidence_interval())
    )
    assert (Mean.of(GAIN) - Mean.of(LOSS)).estimate().p == pytest.approx(stats.ttest_rel(GAIN, LOSS).pvalue)


@pytest.mark.parametrize("shift", [0, -0.05, -0.2])
def test_a_ratios_interval_ends_where_fiellers_test_does(shift):
    found = of_ratio(Mean.of(LOSS + shift), Mean.of(GAIN), scale=lambda value: value)
    assert found.low < found.value == pytest.approx((LOSS.mean() + shift) / GAIN.mean())
    assert found.value < found.high
    for end in (found.low, found.high):
        assert stats.ttest_1samp(LOSS + shift - end * GAIN, 0).pvalue == pytest.approx(0.05)


@given(st.integers(0, 10**6), st.integers(2, 12), st.floats(-1, 1), st.floats(0, 2))
def test_an_index_excludes_zero_just_when_its_change_does_and_never_lacks_its_interval(seed, people, own, trained):
    changes = np.random.default_rng(seed).multivariate_normal([own, trained], [[0.2, 0.1], [0.1, 0.2]], people)
    index = of_ratio(*map(Mean.of, changes.T), scale=lambda change: -math.expm1(-change))
    of_own, of_trained = (stats.ttest_1samp(column, 0).confidence_interval() for column in changes.T)
    if of_trained.low <= 0:
        assert math.isnan(index.value)
    else:
        assert index.low < index.value < index.high < math.inf
        assert (index.low > 0, index.high < 0) == (of_own.low > 0, of_own.high < 0)


def test_where_nobody_stops_early_the_model_of_stopping_gives_the_plain_means():
    scores = np.random.default_rng(SEED).normal(0.7, 0.05, (9, 3))
    model = StoppingModel({"a": SessionScores(scores, later=np.array([False, True, True]), kept=np.ones(9, bool))})
    got = (model.mean("a", np.full(9, 2)) - model.mean("a", np.full(9, 0))).estimate()
    assert got.value == pytest.approx(np.mean(scores[:, 2] - scores[:, 0]), abs=1e-6)
    assert got.p == pytest.approx(stats.ttest_rel(scores[:, 2], scores[:, 0]).pvalue, rel=1e-3)


def headlines(name, observer, *, size, count, **changes):
    settings = settings_of(name, observer=preset(name)["observer"] | observer, **changes)
    planted = settings.observer.changed("", day_sd=settings.observer.usual_day_sd)
    simulator = Simulator(settings, planted, settings.analysis, SEED)
    return [simulator.headline(study) for study in simulator.studies(size, range(count))]


def test_a_criterion_manufactures_no_specificity():
    """The true LI is 0.068, and all of it transfers. The paper's own indices give 0.098, and an SI of 0.19."""
    one_group = preset("paper")["groups"][:1]
    found = headlines("paper", {"gain": 0.06, "transfer_fixed": 1}, size=15, count=80, groups=one_group)
    assert np.mean([each.learnings[0].estimate.value for each in found]) == pytest.approx(0.068, abs=0.012)
    si = [each.main[1].groups[0].pooled_index.value for each in found]
    assert np.nanmean(si) == pytest.approx(0, abs=0.1)  # the standard error is 0.02


def test_a_retest_gain_is_neither_learning_nor_transfer():
    staircase = {"procedure": {"start": 0.03, "trials": 30}}
    nothing = headlines("vernier", {"retest_gain": 0.15, "improvement": 0}, size=8, count=100, **staircase)
    assert np.mean([bool(each.claims) for each in nothing]) < 0.15
    assert np.mean([each.main[0].controls[0].improvement.value for each in nothing]) == pytest.approx(0.15, abs=0.04)
    specific = headlines("vernier", {"retest_gain": 0.15, "transfer": {}}, size=15, count=50, **staircase)
    assert np.mean([each.learnings[0].estimate.value for each in specific]) == pytest.approx(0.4, abs=0.04)
    assert np.nanmean([each.main[1].groups[0].pooled_index.value for each in specific]) == pytest.approx(0, abs=0.16)


def results(study):
    study.report()
    found = json.loads((study.folder / "report/results.json").read_text("utf-8"))
    return "\n".join(found["answers"]), pd.DataFrame(found["tests"]), found["cautions"]


def test_with_no_learning_the_report_counts_those_whom_the_criterion_dropped(study):
    configure(study, groups=TWO_GROUPS[:1], observer={"gain": 0, "gain_sd": 0})
    reshape(study, tests={}, repeats=10, blocks=1, practice=0, max_sessions=2)
    study.cohort(per_group=12, seed=SEED)
    people = study.tables()["participants"]
    summary, tests, _ = results(study)
    (primary,) = tests[tests["primary"].eq(True)].to_dict("records")
    assert people.query("included")["li"].mean() > 0.05
    assert primary["n"] == len(people) > 13
    of_everyone = people["accuracy_last"].mean() / people["accuracy_first"].mean() - 1
    assert of_everyone - 0.02 < primary["estimate"] < of_everyone
    assert f"with the {(~people['included']).sum()} whom the criterion dropped" in summary


RATIOS = {  # after over before, on the trained task and on the other
    "trained": [(0.5, 0.8), (0.55, 0.9), (0.45, 0.75), (0.6, 0.95), (1.05, 1.1), (0.4, 0.7), (0.5, 0.85), (0.42, 0.8)],
    "control": [(0.9, 0.85), (0.8, 0.95), (0.85, 0.8), (0.95, 0.9)],
}


def load(study, ratios):
    rows = []
    for group, people in ratios.items():
        for number, pair in enumerate(people):
            for task, ratio in zip("ab", pair, strict=True):
                rows += [
                    (f"{group}{number}", group, task, "pre", 4),
                    (f"{group}{number}", group, task, "post", 4 * ratio),
                ]
    pd.DataFrame(rows, columns=["subject", "group", "task", "stage", "threshold"]).to_csv(
        study.folder / "t.csv", index=False
    )
    study.import_trials(study.folder / "t.csv", trained=["a"])


def test_learning_and_transfer_are_differences_from_the_controls_and_no_sentence_pools_them(keyboard):
    load(keyboard, RATIOS)
    summary, tests, _ = results(keyboard)
    trained, control = (np.log(RATIOS[name]) for name in RATIOS)
    net = 1 - np.exp(trained.mean(axis=0) - control.mean(axis=0))
    own = tests[tests["groups"] == "trained, net of control"]
    assert list(own["estimate"]) == pytest.approx([*net, 1 - (1 - net[0]) / (1 - net[1]), net[1] / net[0]])
    assert list(own["p"][:2]) == pytest.approx(list(stats.ttest_ind(trained, control, equal_var=False).pvalue))
    assert "n = 12)" not in keyboard.report().read_text("utf-8")
    assert "retest" not in summary


def test_without_controls_the_headline_names_the_retest_and_each_persons_index_counts(keyboard):
    load(keyboard, {"trained": RATIOS["trained"]})
    assert "includes any gain from the retest" in results(keyboard)[0]
    want = [(1 - other) / (1 - own) for own, other in RATIOS["trained"]]
    assert list(keyboard.tables()["changes"].query("task == 'b'")["transfer_index"]) == pytest.approx(want)


def test_a_group_of_one_stops_no_test_of_the_others(keyboard):
    load(keyboard, {"x": RATIOS["trained"][:4], "y": RATIOS["trained"][5:], "z": [(0.5, 0.5)], "control": [(1, 1)]})
    summary, tests, _ = results(keyboard)
    assert tests.loc[tests["primary"].eq(True), "p"].item() < 0.01
    assert "The mean of the changes in x and y" in summary
    assert "Welch’s F(1, " in summary
    assert "retest" in summary


def test_each_group_is_net_of_the_controls_that_are_like_it(keyboard):
    groups = [{"name": name, "values": {"out": out}} for name, out in zip("abcd", (3, 12, 3, 12), strict=True)]
    stages = [{"name": name, "kind": "test", "tasks": ["tilt"]} for name in ("pre", "post")]
    training = {"name": "training", "kind": "training", "tasks": {"a": ["tilt"], "b": ["tilt"], "c": [], "d": []}}
    configure(keyboard, groups=groups, stimulus={"eccentricity_deg": "$out"}, stages=[stages[0], training, stages[1]])
    configure(keyboard, procedure={"trials": 15})
    keyboard.cohort(per_group=2, seed=SEED)
    assert {"a, net of c", "b, net of d"} <= set(results(keyboard)[1]["groups"])


def test_an_index_is_withheld_if_only_its_numerator_is_net_of_the_controls(keyboard, tmp_path):
    rows = []
    for n in range(4):
        rows += [(f"t{n}", "t", "a", "pre", 1, 4), (f"t{n}", "t", "a", "training", 2, 2 + n / 9)]
        for name in ("t", "control"):
            rows += [(f"{name}{n}", name, "b", "pre", 1, 4), (f"{name}{n}", name, "b", "post", 3, 3 + n / 7)]
    pd.DataFrame(rows, columns=["subject", "group", "task", "stage", "session", "threshold"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    keyboard.import_trials(tmp_path / "t.csv")
    assert "no transfer index in t, for the controls did not take the trained task" in results(keyboard)[0]


def test_imported_controls_who_came_on_the_first_and_last_day_are_controls(keyboard, tmp_path):
    days = {"trained": (1, 2, 3), "Ctrl": (1, 3)}
    rows = [
        (f"{g}{n}", g, day, 4 if day == 1 else 3 + n / 9) for g, own in days.items() for n in range(4) for day in own
    ]
    pd.DataFrame(rows, columns=["subject", "group", "day", "threshold"]).to_csv(tmp_path / "t.csv", index=False)
    keyboard.import_trials(tmp_path / "t.csv")
    tests = results(keyboard)[1]
    assert tests.loc[tests["primary"].eq(True), "estimate"].item() == pytest.approx(0)


def test_imported_people_who_failed_the_criterion_count_although_they_are_excluded(study, tmp_path):
    people = {"a": (14, 16), "b": (13, 12, 17), "c": (14, 15), "failed": (15, 13, 14), "asleep": (15, 9)}
    rows = [
        (name, day, int(n < right)) for name, own in people.items() for day, right in enumerate(own) for n in range(20)
    ]
    pd.DataFrame(rows, columns=["subject", "day", "correct"]).to_csv(tmp_path / "t.csv", index=False)
    study.import_trials(tmp_path / "t.csv")
    for name in ("failed", "asleep"):
        study.exclude(name, reason="as the name says")
    summary, tests, _ = results(study)
    assert tests.loc[tests["primary"].eq(True), "n"].item() == 4
    assert "with the 1 whom the criterion dropped" in summary


def test_someone_who_learned_in_both_conditions_did_not_fail_the_criterion(study, tmp_path):
    people = {"a": (16, 18), "b": (15, 16, 18), "c": (15, 19), "moved": (16, 17, 19)}
    rows = [
        (name, day, condition, int(n < right - harder))
        for name, own in people.items()
        for day, right in enumerate(own)
        for condition, harder in (("easy", 0), ("hard", 5))
        for n in range(20)
    ]
    pd.DataFrame(rows, columns=["subject", "day", "condition", "correct"]).to_csv(tmp_path / "t.csv", index=False)
    study.import_trials(tmp_path / "t.csv")
    study.exclude("moved", reason="moved away")
    _, tests, _ = results(study)
    assert tests.loc[tests["primary"].eq(True), "n"].item() == 3


def test_no_index_is_printed_if_the_gain_may_be_nothing(keyboard):
    load(keyboard, {"trained": [(0.8, 0.6), (1.1, 0.9), (0.9, 0.7)]})
    summary, tests, _ = results(keyboard)
    assert "There is no transfer index" in summary
    assert "no effect is claimed" in summary
    assert not tests["measure"].str.contains("index").any()


def test_the_primary_contrast_is_the_designs_and_the_headlines_other_tests_are_adjusted(keyboard):
    load(keyboard, {"x": RATIOS["trained"][:4], "y": RATIOS["trained"][5:]})
    _, tests, _ = results(keyboard)
    assert tests.loc[tests["primary"].eq(True), "groups"].item() == "the mean of the groups"
    configure(keyboard, analysis={"primary": {"task": "b", "between": "group"}})
    summary, tests, _ = results(keyboard)
    assert tests.loc[tests["primary"].eq(True), "measure"].item() == "Pooled transfer index (b, post)"
    others = tests.dropna(subset="p_holm")
    assert list(others["measure"]) == ["Improvement (a, post)"] * 2 + ["Specificity (b, post)"]
    assert list(others["p_holm"]) == pytest.approx(list(holm(others["p"])))
    assert summary.count("the primary contrast") == 1
    configure(keyboard, analysis={"primary": {"task": "b", "between": "group", "quantity": "improvement"}})
    assert results(keyboard)[0].count(", the primary contrast") == 1
    configure(keyboard, analysis={"primary": "c"})
    assert any("primary names" in caution for caution in results(keyboard)[2])


def test_no_other_test_takes_the_place_of_a_primary_contrast_that_cannot_be_run(keyboard):
    load(keyboard, {"x": RATIOS["trained"][:4], "no-gain": [(0.8, 0.6), (1.1, 0.9), (0.9, 0.7)]})
    configure(keyboard, analysis={"primary": {"task": "b", "between": "group"}})
    summary, _, cautions = results(keyboard)
    assert ", the primary contrast" not in summary
    assert any("give no test of the contrast" in caution for caution in cautions)


def test_power_has_the_primary_contrast_and_refuses_one_that_the_design_lacks(study):
    configure(study, analysis={"primary": {"task": "frequency", "between": "variability"}})
    table = study.power(per_group=[7], studies=3)
    assert list(table.loc[table["primary"], "test"]) == ["frequency: SI by variability"]
    configure(study, analysis={"primary": {"task": "frequency", "between": "colour"}})
    with pytest.raises(UserError, match="frequency: SI by variability"):
        study.power(per_group=[7], studies=3)


def test_with_a_counterbalanced_trained_task_each_sentence_has_its_own_test(keyboard):
    design(
        keyboard,
        groups=[{"name": "a"}, {"name": "b"}],
        counterbalance=[{"own": "left"}, {"own": "right"}],
        procedure={"kind": "constant", "levels": [2, 4], "repeats": 30},
        tasks={"left": {"judge": "orientation_deg"}, "right": {"judge": "orientation_deg"}},
        stages=[
            {"name": "pre", "kind": "test", "tasks": ["left", "right"]},
            {"name": "training", "kind": "training", "tasks": ["$own"]},
            {"name": "post", "kind": "test", "tasks": ["left", "right"]},
        ],
        observer={"baseline": 0.55, "baseline_sd": 0, "gain": 0.42, "rate": 1},
    )
    keyboard.cohort(per_group=10, seed=SEED)
    summary, tests, _ = results(keyboard)
    for line in summary.splitlines():
        if line.startswith("On the"):
            assert ("index" in line) == line.startswith("On the untrained task")
    assert tests.loc[tests["primary"].eq(True), "n"].item() == 20
    configure(keyboard, groups=[{"name": "a"}])
    power = keyboard.power(per_group=[8], studies=5)
    assert power.loc[power["primary"], ["test", "power"]].to_numpy().tolist() == [["left and right: improvement", 1]]


def test_one_rehearsal_does_not_take_the_reports_opening_from_a_cohort(keyboard, cli):
    keyboard.enroll("test1")
    keyboard.run("test1", headless=True)
    keyboard.cohort(per_group=2)
    code, out, _ = cli("report", keyboard.folder)
    assert code == 0
    assert out.lower().index("simulated people") < out.lower().index("rehearsal")

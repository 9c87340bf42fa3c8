"""Many choices, yes or no, ratings and feedback, from planted people to the report and to `power`."""

import io
import math

import numpy as np
import pytest
from helpers import SEED, configure, design, one_stage, preset, scripted
from scipy import stats
from vplab_analysis.measures.fits import CellCounts, fit_counts
from vplab_analysis.report.topics.methods.stimuli import described
from vplab_analysis.statistics.detection import detection, forced_choice_d_prime
from vplab_course.criterion import Tally
from vplab_stimuli.own import OwnStimulus

from vplab import Study

ALIKE = {"threshold_sd_log10": 0, "improvement_sd": 0, "transfer_sd": 0, "late_rate": 0}


@pytest.mark.parametrize(("choices", "percent"), [(2, 76.0), (4, 55.2), (10, 34.1)])
def test_a_d_prime_of_one_in_a_forced_choice(choices, percent):
    assert forced_choice_d_prime(Tally(round(1000 * percent), 100_000), choices=choices) == pytest.approx(1, abs=0.005)


def test_d_prime_and_c_where_false_alarms_change_with_the_level():
    """The c of the pooled rates is too small, and a fit that kept it would lose d′ too."""
    levels = np.array([0.25, 1, 4.0])
    d_primes, total = 1.5 * levels, 10**6
    hits, rejections = (total * stats.norm.cdf(d_primes / 2 + shift) for shift in (-0.4, 0.4))
    pooled = detection(Tally(hits.sum(), 3 * total), Tally(rejections.sum(), 3 * total))
    counts = np.array([levels, hits + rejections, np.full(3, 2 * total)])
    cell = CellCounts(counts, 0, 0.5, None, detection=pooled, absent_shows_level=True, lapse_is_fitted=True)
    (fitted,) = fit_counts([cell], lapse=0.02, intervals=False)
    assert pooled.criterion < 0.35
    assert fitted.detection[:2] == pytest.approx((1.5, 0.4), abs=0.025)


def test_planted_people_err_evenly_at_the_questions_chance_and_are_surer_when_right(keyboard):
    questions = scripted()["questions"] | {"sure": {"choices": ["guess", "unsure", "sure"]}}
    task = scripted(questions=questions, procedure={"kind": "constant", "levels": [0.1], "repeats": 3000})
    design(keyboard, **one_stage(t=task), observer=ALIKE | {"threshold": {"t": 0.1}})
    keyboard.cohort(per_group=1, seed=SEED)
    trials = keyboard.trials()
    (row,) = keyboard.tables()["measures"].itertuples()
    assert (row.chance, row.accuracy) == pytest.approx((0.25, 0.98 - 0.73 / math.e), abs=0.035)
    assert row.d_prime == pytest.approx(1.53, abs=0.15)
    errors = trials[~trials["letter_correct"]].groupby(["letter_answer", "letter_response"]).size()
    assert len(errors) == 12
    assert stats.chisquare(errors).pvalue > 1e-5
    accuracy = trials.groupby("sure_response")["correct"].mean()
    assert accuracy["guess"] + 0.05 < accuracy["unsure"] < accuracy["sure"] - 0.03
    assert row.rating == pytest.approx(
        trials["sure_response"].map({"guess": 1, "unsure": 2, "sure": 3}).mean(), abs=0.01
    )
    page = keyboard.report().read_text("utf-8")
    assert f">{errors['D', 'K']}</td>" in page.partition("the number of trials with each choice")[2]
    assert f">{100 * accuracy['sure']:.1f}%</td>" in page.partition("Accuracy by rating")[2]
    assert "Guessing gave 25.0% right answers" in page


@pytest.mark.parametrize(
    "procedure", [{"kind": "constant", "levels": [0.05, 0.1, 0.2], "repeats": 1000}, {"start": 0.4, "trials": 3000}]
)
def test_yes_or_no_gives_back_the_threshold_and_the_criterion(keyboard, procedure):
    seen = {"seen": {"choices": ["yes", "no"], "signal": "yes", "set": {"target.contrast": ["level", 0]}}}
    task = scripted(set={}, questions=seen, procedure=procedure | ({"max": 0.9} if "start" in procedure else {}))
    design(keyboard, **one_stage(t=task), observer=ALIKE | {"threshold": {"t": 0.1}, "criterion": 0.4})
    keyboard.cohort(per_group=1, seed=SEED)
    (row,) = keyboard.tables()["measures"].itertuples()
    assert row.measure == ("threshold" if "start" in procedure else "d_prime")
    assert row.threshold == pytest.approx(0.1, rel=0.25)
    assert row.criterion == pytest.approx(0.4, abs=0.17)


@pytest.mark.parametrize("name", ["pop-out", "same-different"])
def test_a_preset_in_d_prime_recovers_what_is_planted(tmp_path, name):
    study = Study.init(tmp_path, preset=name, output=io.StringIO())
    study.preview()
    pre, training, post = preset(name)["stages"]
    stages = [pre | {"tracks": 6}, training | {"tracks": 1, "sessions": 2}, post | {"tracks": 6}]
    configure(study, stages=stages, observer=ALIKE)
    study.cohort(per_group=3, seed=SEED)
    tables = study.tables()
    changes = tables["changes"].query("main").groupby("task")[["before", "after"]].mean()
    share = preset(name)["observer"]["transfer"]["all"]["untrained"]
    assert changes.to_numpy() == pytest.approx(np.array([[1, 1 / 0.6], [1, 1 + share * 0.4 / 0.6]]), abs=0.33)
    assert tables["measures"]["criterion"].mean() == pytest.approx(0.2, abs=0.09)
    page = study.report().read_text("utf-8")
    assert "d′ rose from" in page
    assert "no correction for the observer’s strategy" in page


def test_the_feedback_preset_recovers_each_groups_gain_and_tells_each_its_own(tmp_path):
    study = Study.init(tmp_path, preset="feedback", output=io.StringIO())
    (stage,) = preset("feedback")["stages"]
    planted = {"baseline": 0.6, "baseline_sd": 0, "gain": 0.3, "gain_sd": 0, "rate": 1}
    configure(study, stages=[stage | {"tracks": 12, "sessions": 2}], observer=planted)
    study.cohort(per_group=1, seed=SEED)
    changes = study.tables()["changes"].set_index("group")
    gains = {"true-feedback": 0.3, "false-feedback": 0, "block-score": 0.3, "no-feedback": 0.12}
    assert (changes["after"] - changes["before"]).to_dict() == pytest.approx(gains, abs=0.09)
    page = study.report().read_text("utf-8")
    assert "In the group false-feedback, feedback was true with a probability of 50.0%" in page
    assert "each block’s score as feedback" in page


@pytest.mark.usefixtures("sizes_as_given")
@pytest.mark.parametrize("name", ["identification", "pop-out", "same-different"])
def test_power_finds_a_presets_planted_learning(tmp_path, name):
    study = Study.init(tmp_path, preset=name, output=io.StringIO())
    configure(study, observer={"threshold": {"trained": 0.04, "untrained": 0.04}} if name == "identification" else {})
    assert study.power(per_group=[12], studies=5).query("primary")["power"].item() >= 0.8


def test_the_methods_describe_an_own_stimulus_whose_field_has_a_built_in_name():
    assert "1 to 2 cpd" in described([OwnStimulus(kind="lab:Ring", size_deg=2, band_cpd=[1.0, 2.0])])


@pytest.mark.parametrize(
    ("procedure", "split", "says"),
    [
        ({"start": 2}, {"start": [2, 8]}, "started at 2 or 8°"),
        ({"kind": "quest+", "min": 0.5, "max": 10}, {"max": [10, 20]}, "and 10 or 20°"),
    ],
)
def test_the_methods_give_the_procedure_of_every_condition(keyboard, procedure, split, says):
    task = {"judge": "orientation_deg", "procedure": procedure | {"trials": 10}, "split": {"procedure": split}}
    design(keyboard, **one_stage(t=task)).cohort(per_group=1)
    assert says in keyboard.report().read_text("utf-8")

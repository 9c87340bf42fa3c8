"""Staircases and QUEST+, against published values, real runs and other programs."""

import math
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import SEED
from vplab_course.procedures import PROCEDURES
from vplab_course.procedures.quest import QuestPlus
from vplab_course.procedures.staircase import Staircase

WATSON = QuestPlus(min=0.01, max=1, slope=3.5, lapse=0.02, trials=32)


def weibull(level, slope=3.5):
    return 1 - 0.5 * math.exp(-(level**slope))


def follow(procedure, answers):
    """Return the level of each trial, and the track after them."""
    track = procedure.begin()
    levels = []
    for correct in answers:
        levels.append(track.level)
        track = track.after(track.level, correct=bool(correct))
    return levels, track


@pytest.mark.parametrize(
    ("down", "ratio", "percent"), [(1, 0.2845, 77.85), (2, 0.5488, 80.35), (3, 0.7393, 83.15), (4, 0.8415, 85.84)]
)
def test_staircases_converge_where_garcia_perez_says(down, ratio, percent):
    procedure = Staircase(start=1, down=down, step_ratio=ratio, step_log10=0.05)
    rng = random.Random(SEED)
    logs = []
    for _ in range(40):
        track = procedure.begin()
        for _ in range(1000):
            track = track.after(track.level, correct=rng.random() < weibull(track.level))
        logs.append(math.log(track.threshold().level))
    assert procedure.percent_correct == pytest.approx(percent, abs=0.01)
    # The steps' size leaves a bias of up to 0.6, and the standard error is 0.2.
    assert 100 * weibull(math.exp(np.mean(logs))) == pytest.approx(percent, abs=1.6)


@pytest.mark.parametrize("down", [1, 2, 3])
@pytest.mark.parametrize("steps", [[0.1], [0.4, 0.2, 0.1, 0.05]])
@pytest.mark.usefixtures("psychopy")
def test_a_staircase_takes_the_steps_of_psychopys(down, steps):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from psychopy.data import StairHandler
    theirs = StairHandler(
        3, stepSizes=steps, nTrials=80, nDown=down, stepType="log", applyInitialRule=False, minVal=0.2, maxVal=4
    )
    rng = random.Random(SEED)
    answers = []
    for level in theirs:
        answers.append(rng.random() < weibull(level))
        theirs.addResponse(int(answers[-1]))
    levels, track = follow(
        Staircase(start=3, down=down, step_log10=steps, min=0.2, max=4, forgive_lapse=False), answers
    )
    assert levels == pytest.approx(theirs.intensities, rel=1e-9)
    assert [reversal.shown for reversal in track.reversals] == pytest.approx(theirs.reversalIntensities, rel=1e-9)


def test_a_real_staircase_is_replayed(shared):
    procedure = Staircase(start=0.5, down=3, step_log10=[math.log10(2), math.log10(1.26)], forgive_lapse=False)
    for _, run in pd.read_csv(shared / "learning/mpdir_staircase.csv").groupby("StairCase"):
        assert follow(procedure, run["Response"])[0] == pytest.approx(list(run["Contrast"]), abs=0.0051)


def test_one_early_lapse_costs_a_staircase_one_step_and_is_forgotten():
    procedure = Staircase(start=100, down=1, step_log10=[0.2, 0.1, 0.05], min=0.01, max=1000)
    levels, track = follow(procedure, [1, 0, 1, 1, 1, 1, 1])
    assert list(np.log10(levels)) == pytest.approx([2, 1.8, 2, 1.8, 1.6, 1.4, 1.2])
    assert not track.reversals


def test_a_second_error_nearby_shrinks_the_steps():
    procedure = Staircase(start=100, down=1, step_log10=[0.2, 0.1, 0.05], min=0.01, max=1000)
    levels, track = follow(procedure, [1, 0, 1, 1, 0, 1, 1])
    assert list(np.log10(levels)) == pytest.approx([2, 1.8, 2, 1.8, 1.6, 1.7, 1.65])
    assert len(track.reversals) == 4


def test_a_staircases_threshold_and_the_reasons_for_none():
    rules = {"start": 8, "down": 1, "step_log10": math.log10(2), "discard": 1, "min": 1, "max": 16}
    levels, track = follow(Staircase(**rules, reversals=4), [1, 1, 0, 1, 0, 0, 1])
    assert levels == pytest.approx([8, 4, 2, 4, 2, 4, 8])
    assert track.finished
    assert track.threshold().level == pytest.approx((4 * 2 * 8) ** (1 / 3))
    assert follow(Staircase(**rules), [1] * 20)[1].threshold().note == "too few reversals"
    assert follow(Staircase(**rules), [0, 0, 0, 1] * 5)[1].threshold().note == "reversals at min or max"


def test_quest_replays_watsons_32_trials(shared):
    run = pd.read_csv(shared / "learning/questplus_watson.csv")
    levels, track = follow(WATSON, run["correct"])
    assert list(20 * np.log10(levels)) == pytest.approx(list(run["contrast_db"]), abs=1e-9)
    assert len(levels) == 32
    assert track.finished
    assert 20 * math.log10(track.mode) == pytest.approx(-20)


def test_quest_has_the_levels_and_the_estimate_of_the_questplus_package():
    import questplus

    grid = np.arange(-40.0, 1)
    rng = random.Random(SEED)
    answers, levels = [], []
    theirs = questplus.QuestPlus(
        stim_domain={"intensity": grid},
        param_domain={"threshold": grid, "slope": 3.5, "lower_asymptote": 0.5, "lapse_rate": 0.02},
        outcome_domain={"response": ["right", "wrong"]},
        func="weibull",
        stim_scale="dB",
    )
    for _ in range(30):
        levels.append(theirs.next_stim["intensity"])
        answers.append(rng.random() < weibull(10 ** ((levels[-1] + 17) / 20)))
        theirs.update(stim={"intensity": levels[-1]}, outcome={"response": "right" if answers[-1] else "wrong"})
    ours, track = follow(WATSON, answers)
    assert list(20 * np.log10(ours)) == pytest.approx(levels, abs=1e-9)
    assert 20 * math.log10(track.threshold().level) == pytest.approx(theirs.param_estimate["threshold"], abs=1e-6)


def test_quest_learns_from_the_level_that_was_shown():
    track = WATSON.begin()
    assert track.after(0.01, correct=False).level < track.after(0.5, correct=False).level


@pytest.mark.parametrize("kind", PROCEDURES)
def test_a_procedure_is_stored_under_the_name_that_finds_it(kind):
    assert PROCEDURES[kind].model_fields["kind"].default == kind

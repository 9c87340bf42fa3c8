"""What the models learn, and where it carries over to. Their observers play in step."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers import SEED, configure, design, one_stage, settings_of, stage
from vplab_analysis.measures.counts import scores_of
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import find_weights
from vplab_model.observers.batch import Player
from vplab_model.observers.network import NetworkModel
from vplab_model.observers.reweighting import ReweightingModel
from vplab_model.observers.scaling import anchors_of, prepare
from vplab_model.observers.settings import NetworkObserverSettings, ReweightingSettings

from vplab.settings import read_study

TILT = {"judge": "orientation_deg"}
SMALL = {"size_deg": 2, "frequency_cpd": 2, "phase_deg": 0}
AWAY = {f"at-{angle}": TILT | {"stimulus": {"orientation_deg": angle}} for angle in (15, 30, 45, 60, 90)}


def constant(level, repeats):
    return {"kind": "constant", "levels": [level], "repeats": repeats}


def study_of(tasks, stages, procedure, **tables):
    keys = {"stimulus": SMALL, "trial": {}, "observer": {"baseline": 0.7}} | tables
    return settings_of("keyboard", tasks=tasks, stages=stages, procedure=procedure, **keys)


def reweighting(**settings):
    return ReweightingModel(ReweightingSettings(**settings))


def ready(model, study, count, example=0):
    _, row, course = study.examples[example]
    return prepare(model, course, anchors_of(study, course, row, 0), count=count, seed=SEED, device="cpu"), course


def scores(prepared, course):
    found = scores_of(Player(SEED).play(prepared, course), course.tasks, lapse=0.01)
    return found.groupby(["stage", "task"])["score"].mean()


def gains_over_the_twins(model, study, count=32):
    prepared, course = ready(model, study, count)
    twins = scores(prepared.twin(), course.without_training())
    return (scores(prepared, course) - twins)["test"]


def test_reweighting_harms_no_other_orientation_unless_all_share_one_readout():
    stages = [stage("training", "training", "at-0", tracks=4), stage("test", "test", "at-0", *AWAY, feedback=False)]
    study = study_of({"at-0": TILT} | AWAY, stages, constant(4, 100))
    gains = gains_over_the_twins(reweighting(learning_rate=0.012), study)  # each has a standard error of 0.012
    assert gains["at-0"] > 0.1
    assert gains.min() > -0.055
    assert gains_over_the_twins(reweighting(learning_rate=0.012, sharing="all"), study)["at-45"] < -0.1


def test_the_network_harms_no_other_orientation(weights):
    away = {"at-45": AWAY["at-45"]}
    stages = [stage("training", "training", "at-0"), stage("test", "test", *away, feedback=False)]
    study = study_of({"at-0": TILT} | away, stages, constant(4, 120), stimulus=SMALL | {"phase_deg": "random"})
    network = NetworkSettings(weights=str(weights), canvas_px=80)
    settings = NetworkObserverSettings(most_growth=0.005)
    model = NetworkModel(network, settings, find_weights("alexnet", str(weights), Path()), None, keeps_weights=False)
    prepared, course = ready(model, study, count=1)

    def sensitivities():
        """Return d′ in each task, from the same pictures each time."""
        found = {}
        for name, view in prepared.views.items():
            movies = [view.trial(4, variant=0, choice=trial % 2, seed=trial // 2) for trial in range(16)]
            evidence = prepared.readouts[name].untrained_evidence(movies)(prepared.readouts[name].gain)
            leads = (evidence[:, 0] - evidence[:, 1]) * np.tile([1, -1], 8)
            found[name] = leads.mean() / math.sqrt(2 + leads.var())
        return np.array(list(found.values()))

    before = sensitivities()
    Player(SEED).play(prepared, course.without(away))
    trained, other = sensitivities() / before
    assert trained > 1.2
    assert other > 0.85


def test_an_observer_has_one_gain_for_each_kind_of_judgement_whatever_its_group():
    groups = [{"name": "coarse", "values": {"tilt": 12}}, {"name": "fine", "values": {"tilt": 5}}]
    by_contrast = TILT | {"adapt": "contrast"}
    tasks = {"trained": by_contrast | {"difference": "$tilt"}, "tested": by_contrast | {"difference": 3}}
    stages = [stage("training", "training", "trained"), stage("test", "test", "tested")]
    study = study_of(tasks, stages, constant(0.2, 10), groups=groups)
    groups = [ready(reweighting(), study, count=1, example=place)[0] for place in (0, 1)]
    assert len({readout.gain for prepared in groups for readout in prepared.readouts.values()}) == 1


def test_feedback_that_tells_nothing_neither_teaches_nor_harms():
    def gain(valid):
        tasks = {"trained": TILT | {"trial": {"feedback_valid": valid}}, "tested": TILT}
        stages = [stage("training", "training", "trained", tracks=4), stage("test", "test", "tested", feedback=False)]
        study = study_of(tasks, stages, constant(4, 200), observer={"baseline": 0.6})
        return gains_over_the_twins(reweighting(learning_rate=0.01), study, count=64)["tested"]

    assert gain(valid=1) > 0.06  # the standard error is 0.006
    assert gain(valid=0.5) == pytest.approx(0, abs=0.035)


def test_yes_or_no_starts_at_a_d_prime_of_1_at_the_stated_threshold():
    question = {"choices": ["yes", "no"], "signal": "yes", "set": {"target": {"contrast": ["level", 0]}}}
    task = {
        "scenes": [{"name": "flash", "duration_s": 0.1, "show": "target"}],
        "stimuli": {"target": {"kind": "gabor", "size_deg": 2}},
        "questions": {"seen": question},
    }
    study = study_of(**one_stage(t=task), procedure=constant(0.05, 200), observer={"threshold": {"t": 0.05}})
    d_prime = scores(*ready(reweighting(learning_rate=0), study, count=32)).item()
    assert d_prime == pytest.approx(1, abs=0.17)  # the standard error is 0.033


def test_an_observer_learns_alike_alone_and_in_a_batch(keyboard):
    keys = {"stimulus": SMALL, "observer": {"baseline": 0.65}, "procedure": constant(4, 300)}
    design(keyboard, tasks={"t": TILT}, stages=[stage("training", "training", "t", sessions=2)], **keys)
    configure(keyboard, models={"seed": SEED, "reweighting": {"learning_rate": 0.01}})
    keyboard.simulate(observer="reweighting", runs=6, jobs=1)
    alone = keyboard.tables()["measures"].groupby("session")["accuracy"].mean().to_numpy()
    prepared, course = ready(reweighting(learning_rate=0.01), read_study(keyboard.folder / "study.toml"), count=64)
    days = Player(SEED).play(prepared, course).groupby("day")[["right", "total"]].sum()
    together = (days["right"] / days["total"]).to_numpy()
    assert together[1] > together[0] + 0.04
    assert alone == pytest.approx(together, abs=0.05)  # the standard error is 0.011

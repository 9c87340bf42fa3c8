"""People against models."""

import json
from types import SimpleNamespace

import numpy as np
import pingouin
import pytest
from helpers import SEED, configure, preset, reshape, settings_of
from vplab_analysis.predictions import ComparedQuantity, GroupEstimate, contrasts
from vplab_analysis.report.page import Section
from vplab_analysis.report.topics.models import _rsa
from vplab_analysis.statistics.estimates import Mean
from vplab_analysis.summaries import Quantity


def answer(values):
    return GroupEstimate(Mean.of(values).estimate(), Mean.of(values))


def test_models_are_contrasted_on_transfer_alone_by_its_index():
    rng = np.random.default_rng(0)
    values = [rng.normal(mean, 0.1, 8) for mean in (0.2, 0.8, 0.2)]
    low, high, alike = map(answer, values)
    improvements = [
        ComparedQuantity("a", True, Quantity.IMPROVEMENT),
        ComparedQuantity("b", False, Quantity.IMPROVEMENT),
    ]
    index = ComparedQuantity("b", False, Quantity.TRANSFER_INDEX)
    first = {quantity: {"x": low, "y": low} for quantity in [*improvements, index]}
    second = {quantity: {"x": alike, "y": high} for quantity in [*improvements, index]}
    clear, unclear = contrasts(first, second)
    assert clear.quantity == index
    assert clear.group == "y"
    welch = pingouin.ttest(*values[:2], correction=True)["p_val"].item()
    assert clear.p_holm == pytest.approx(2 * welch, rel=1e-6, abs=0)
    assert unclear.p_holm > 0.05


@pytest.mark.usefixtures("few_examples")
def test_the_report_sets_models_beside_people_and_labels_both(short):
    configure(short, groups=preset("paper")["groups"][2:])
    reshape(short, sessions=2, repeats=4)
    configure(short, observer={"gain": 0.5, "baseline": 0.6})
    reshape(short, tests={"moved": {"direction_deg": 20}})
    configure(short, models={"seed": SEED, "reweighting": {"learning_rate": 0.02}})
    short.cohort(per_group=2)
    changes = short.simulate(observer="reweighting", runs=2, jobs=1)
    page = short.report().read_text("utf-8")
    tables = short.tables()
    name = changes["variant"].iloc[0]
    assert set(tables["changes"]["source"]) == {"simulated", "reweighting"}
    assert set(tables["measures"]["source"]) == {"simulated", "reweighting"}
    assert set(tables["participants"]["source"]) == {"simulated"}
    assert "People against models" in page
    assert "not people" in page
    assert "do not follow from the stimulus" in page
    files = json.loads((short.folder / "report/results.json").read_text("utf-8"))["files"]
    assert "figures/models_estimates.svg" in files
    assert f"figures/{name}_curves.svg" in files
    assert f"figures/{name}_transfer.svg" in files
    configure(short, stimulus={"contrast": 0.3})
    page = short.report().read_text("utf-8")
    assert "took another design" in page
    assert "People against models" not in page


def test_with_four_groups_the_distances_between_them_are_compared():
    def answers(*means):
        groups = {name: answer(mean + np.array([-0.1, 0.1])) for name, mean in zip("abcd", means, strict=True)}
        return {ComparedQuantity("far", False, Quantity.SI): groups}

    section = Section("models", "")
    sample = SimpleNamespace(design=settings_of("keyboard"))
    _rsa(section, "People", answers(0.1, 0.2, 0.5, 0.9), {"Model": answers(0.8, 0.6, 0.0, -0.8)}, sample)
    (test,) = section.tests
    assert test["estimate"] == pytest.approx(1)
    assert test["p"] == pytest.approx(1 / 24)
    assert "blind to direction" in test["sentence"]

"""The trained task against the others, the report's opening, and the sample size for a preregistration."""

import io
import json
import math
import re

import numpy as np
import pytest
from helpers import CONTROLLED, SEED, configure, design
from matplotlib.collections import LineCollection
from scipy import stats
from vplab_analysis.power.sizing import Power, size_for, to_recruit
from vplab_analysis.report import plots
from vplab_analysis.report.panels import PlottedEstimate, draw_marks
from vplab_analysis.report.variants import titles_of
from vplab_analysis.statistics.estimates import Estimate
from vplab_core.system.workers import Helpers

from vplab import Study, UserError

LONGER = {"procedure": CONTROLLED["procedure"] | {"trials": 80}}


def made(folder, per_group, **changes):
    study = design(Study.init(folder, preset="keyboard", output=io.StringIO()), **CONTROLLED | LONGER | changes)
    study.cohort(per_group=per_group, seed=SEED)
    return study


@pytest.fixture(scope="module")
def titled(tmp_path_factory):
    groups = [{"name": "alpha", "title": "Trained <people>"}, {"name": "omega", "title": "Waiting, with tests"}]
    tasks = {name: task | {"title": f"{name.upper()} grating"} for name, task in CONTROLLED["tasks"].items()}
    return made(tmp_path_factory.mktemp("titled"), 7, groups=groups, tasks=tasks)


def results_of(study):
    page = study.report().read_text("utf-8")
    return page, json.loads((study.folder / "report/results.json").read_text("utf-8"))


def gaps_of(study):
    """Return each group's differences between the two tasks' falls in log threshold."""
    changes = study.tables()["changes"].query("stage == 'post'")
    falls = changes.assign(fall=np.log(changes["before"] / changes["after"]))
    falls = falls.pivot(index=["group", "participant"], columns="task", values="fall")
    return {group: (own["upright"] - own["level"]).to_numpy() for group, own in falls.groupby("group")}


@pytest.mark.usefixtures("undrawn_figures")
def test_specificity_is_a_paired_test_in_each_group_and_welchs_between_them(titled):
    gaps = gaps_of(titled)
    tests = {test["groups"]: test for test in results_of(titled)[1]["tests"] if test["measure"].startswith("Specif")}
    for group in gaps:
        assert tests[group]["p"] == pytest.approx(stats.ttest_1samp(gaps[group], 0).pvalue)
    between = tests["alpha, net of omega"]
    assert between["p"] == pytest.approx(stats.ttest_ind(gaps["alpha"], gaps["omega"], equal_var=False).pvalue)
    assert between["estimate"] == pytest.approx(1 - math.exp(gaps["omega"].mean() - gaps["alpha"].mean()))
    assert between["estimate"] == pytest.approx(0.6, abs=0.25)


@pytest.mark.usefixtures("undrawn_figures", "sizes_as_given")
def test_two_trained_groups_are_compared_on_it_and_it_can_be_the_primary_contrast(tmp_path):
    pre, training, post = CONTROLLED["stages"]
    study = made(
        tmp_path,
        5,
        stages=[pre, training | {"tasks": ["upright"]}, post],
        analysis={"primary": {"quantity": "specificity", "between": "group"}},
    )
    gaps = gaps_of(study)
    results = results_of(study)[1]
    (primary,) = (test for test in results["tests"] if test.get("primary"))
    assert primary["p"] == pytest.approx(stats.ttest_ind(gaps["alpha"], gaps["omega"], equal_var=False).pvalue)
    assert len(results["summary"]) == 5
    assert "the effect of group on the specificity" in results["summary"][-1]
    assert set(study.power(per_group=[3], studies=2).query("primary")["test"]) == {"level: specificity by group"}


@pytest.mark.usefixtures("undrawn_figures")
@pytest.mark.parametrize("ahead", ["alpha", "omega"])
def test_the_opening_names_the_group_that_is_ahead(tmp_path, ahead):
    pre, training, post = CONTROLLED["stages"]
    observer = CONTROLLED["observer"] | {"transfer": {ahead: {"level": 1}}}
    study = made(tmp_path, 4, stages=[pre, training | {"tasks": ["upright"]}, post], observer=observer)
    assert f"carried over to “level” (highest in “{ahead}”" in results_of(study)[1]["summary"][3]


def test_the_report_opens_with_five_sentences_at_most_and_one_figure(titled):
    page, results = results_of(titled)
    who, learning, specificity, groups = results["summary"]
    assert "not real data" in who
    assert re.match(r"They learned: on “UPRIGHT grating”, their threshold fell by .*net of the change in", learning)
    assert re.match("The change was specific: .* improved less on “LEVEL grating”", specificity)
    assert groups.startswith("The groups differed")
    opening = page.partition("<body>")[2].partition("<details>")[0]
    assert opening.count("<img") == 1
    assert "“Trained &lt;people&gt;”" in opening
    assert "<people>" not in page
    prose = " ".join(re.findall(r'<p class="paragraph">(.*?)</p>', page))
    assert not re.search(r"\b(alpha|omega|upright)\b", prose)
    for words in ("contrast detection", "only as follows", "the task’s first block was preceded by 2 practice"):
        assert words in prose
    assert "contrast of 0" not in prose


@pytest.mark.usefixtures("undrawn_figures")
def test_without_an_effect_the_opening_claims_none(tmp_path):
    nothing = CONTROLLED["observer"] | {"improvement": 0, "improvement_sd": 0}
    summary = results_of(made(tmp_path, 4, observer=nothing, analysis={"alpha": 1e-6}))[1]["summary"]
    assert [sentence.partition(":")[0] for sentence in summary[1:4]] == [
        "They did not learn reliably",
        "The change was not reliably specific",
        "The groups did not differ reliably",
    ]
    assert summary[4].endswith("so no effect is claimed.")


def dots_in(ax):
    return [line for line in ax.lines if line.get_markersize() == 2.5]


def test_the_controls_and_every_person_are_in_the_figures_which_fit_a_journals_columns(titled):
    figures = titled.figures()
    colours = [plots.look(place)["color"] for place in (0, 1)]
    for name, tasks in (("answer", 2), ("curves", 1), ("transfer", 1)):
        sessions, improvements = figures[f"simulated_{name}"].axes
        faint = [each for each in sessions.collections if isinstance(each, LineCollection)]
        assert [len(each.get_segments()) for each in faint] == [7, 7]
        for colour in colours:
            assert (
                sum(len(line.get_xdata()) for line in dots_in(improvements) if line.get_color() == colour) == 7 * tasks
            )
    assert [text.get_text() for text in figures["simulated_answer"].legends[0].texts][1] == "Waiting, with tests"
    assert {round(25.4 * figure.get_figwidth()) for figure in figures.values()} == {89, 183}


def test_a_dot_far_off_the_scale_is_drawn_at_its_edge():
    _, (ax,) = plots.panels(1, columns=1)
    draw_marks(ax, [PlottedEstimate(0, Estimate(3, 0.1, -0.2, 0.4), np.array([0.2, 0.3, -40]), plots.look(0))])
    assert [(line.get_marker(), list(line.get_ydata())) for line in dots_in(ax)] == [("o", [0.2, 0.3]), ("v", [-1.5])]


@pytest.mark.figures
def test_saved_figures_have_real_text_and_say_that_people_are_simulated(keyboard, monkeypatch):
    """A second process shares the work, as it does in a large report."""
    configure(keyboard, procedure={"trials": 5})
    keyboard.cohort(per_group=2)
    load = Helpers.load

    def load_and_wait(helpers, module):
        load(helpers, module)
        assert [loaded.result() for loaded in helpers._loaded] == [None]  # noqa: SLF001

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr("vplab.reports.reporting._LEAST_SIZE_FOR_HELPERS", 0)
    monkeypatch.setattr(Helpers, "load", load_and_wait)
    keyboard.report()
    svg = (keyboard.folder / "report/figures/simulated_answer.svg").read_text("utf-8")
    assert ">Training session</text>" in svg
    assert float(re.search(r'width="([\d.]+)pt"', svg)[1]) == pytest.approx(183 / 25.4 * 72, abs=0.01)
    assert b"/FontFile2" in (keyboard.folder / "report/figures/simulated_answer.pdf").read_bytes()
    for path in keyboard.folder.glob("report/figures/*.svg"):
        assert "Simulated people" in path.read_text("utf-8"), path.name


def test_a_title_changes_no_course_and_no_models_hash(controlled, titled):
    configure(controlled, **LONGER)
    assert controlled._open().settings.identity() == titled._open().settings.identity()  # noqa: SLF001


def test_a_variant_is_named_by_what_differs_in_it():
    usual = {"model": {"rate": 1, "noise": 0.5}, "design": "0123abcd4567"}
    changed = {"b": usual | {"model": {"rate": 2, "noise": 0.5}}, "c": usual | {"design": "9999abcd4567"}}
    assert titles_of("model", {"a": usual}) == {"a": "model"}
    assert titles_of("model", {"a": usual, "b": changed["b"]}) == {
        "a": "model with rate = 1",
        "b": "model with rate = 2",
    }
    assert titles_of("model", {"a": usual, **changed}) == {
        "a": "model (a)",
        "b": "model with rate = 2",
        "c": "model (c)",
    }


@pytest.mark.parametrize(("effect", "target"), [(5, 0.8), (1.5, 0.8), (1, 0.9), (0.5, 0.8), (0.35, 0.8), (0.1, 0.8)])
def test_the_search_finds_the_size_of_a_t_test(effect, target):
    def exact(size):
        df = 2 * size - 2
        return float(stats.nct.sf(stats.t.ppf(0.975, df), df, effect * math.sqrt(size / 2)))

    known, passes = {}, []

    def power_at(sizes):
        passes.append(sizes)
        known.update({size: Power(exact(size), exact(size), exact(size) + 0.01) for size in sizes})
        return known

    needed = next((size for size in range(2, 201) if exact(size) >= target), None)
    found = size_for(power_at, [5, 7, 10], target=target, alpha=0.05, most=200)
    assert found is None if needed is None else needed <= found < needed + math.ceil(0.05 * found)
    assert len(passes) <= 6


def test_dropout_is_made_up_for():
    assert [to_recruit(17, 0.15), to_recruit(18, 0.15), to_recruit(18, 0)] == [20, 22, 18]


def test_power_finds_a_size_and_words_it(controlled, cli):
    configure(controlled, observer={"improvement": 0.5, "retest_gain": 0.1, "transfer_fixed": 0.25})
    code, out, _ = cli("power", controlled.folder, "--studies", 40, "--dropout", 0.2, "--json")
    assert code == 0
    found = json.loads(out)
    size = found["per_group_completing"]
    powers = {row["per_group"]: row["power"] for row in found["power"] if row["test"] == "upright: improvement"}
    assert powers[size] >= 0.8
    assert all(power < 0.8 for other, power in powers.items() if other < size)
    assert found["per_group_needed"] == math.ceil(size / 0.8 - 1e-9)
    assert {row["test"] for row in found["power"]} == {
        "upright: improvement", "level: improvement", "level: specificity", "level: transfer index"
    }  # fmt: skip
    for words in ("threshold by 50%", "“level” is 25%", "retest alone brings 10%", "0.05 from day to day"):
        assert words in found["paragraph"]
    assert found["paragraph"].endswith(
        f"{found['per_group_needed']} people in each group, {2 * found['per_group_needed']} in all."
    )


def test_power_says_so_if_no_size_will_do_and_refuses_what_is_no_share(controlled, cli):
    configure(controlled, observer={"improvement": 0.01})
    code, out, _ = cli("power", controlled.folder, "--studies", 20, "--per-group", 3)
    assert code == 0
    assert out.rstrip().endswith("which falls short of our target of 0.80.")
    for options in ({"target": 80}, {"dropout": 15}):
        with pytest.raises(UserError, match=next(iter(options))):
            controlled.power(**options)


def test_power_is_the_same_on_two_cores(controlled, monkeypatch):
    alone = controlled.power(per_group=[2], studies=300, target=0.06)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    assert controlled.power(per_group=[2], studies=300, target=0.06).equals(alone)

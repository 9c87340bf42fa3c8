"""A design that is edited while it runs, and groups that are unlike: nothing is pooled that was not run alike."""

import copy
import io
import json
import random

import pytest
from helpers import SEED, design
from scipy import stats

from vplab import Study

FIRST = {
    "groups": [{"name": "a", "factors": {"f": "x"}}, {"name": "b", "factors": {"f": "y"}}],
    "counterbalance": [{"here": 135, "there": 225}, {"here": 225, "there": 135}],
    "stimulus": {"eccentricity_deg": 5, "orientation_deg": "$reference"},
    "procedure": {"start": 6, "trials": 6, "down": 2},
    "tasks": {
        "trained": {
            "judge": "orientation_deg",
            "stimulus": {"direction_deg": "$here"},
            "groups": {"b": {"practice": 1}},
        },
        "other": {"judge": "orientation_deg", "stimulus": {"direction_deg": "$there"}},
    },
    "stages": [
        {"name": "pre", "kind": "test", "tasks": ["trained", "other"]},
        {"name": "training", "kind": "training", "tasks": ["trained"]},
        {"name": "post", "kind": "test", "tasks": ["trained", "other"]},
        {"name": "later", "kind": "test", "tasks": ["trained"]},
    ],
}
BY_CONTRAST = {"adapt": "contrast", "difference": 10, "procedure": {"start": 0.5}}


def swap_the_tests(document):
    document["stages"][-2:] = document["stages"][:-3:-1]


def turn_to_contrast(document):
    document["tasks"]["trained"] |= BY_CONTRAST


EDITS = {
    "tasks.trained.adapt": turn_to_contrast,
    "eccentricity_deg (7 in place of 5)": lambda document: document["stimulus"].update(eccentricity_deg=7),
    "trial.stimulus_s": lambda document: document.update(trial={"stimulus_s": 0.05}),
    "procedure.down (3 in place of 2)": lambda document: document["procedure"].update(down=3),
    "the order of the stages": swap_the_tests,
    "stages.pre (absent in place of present)": lambda document: document["stages"].pop(0),
}
HARMLESS = [
    lambda document: document.update(name="Another title"),
    lambda document: document["tasks"]["other"].update(instructions="Other words."),
    lambda document: document.update(observer={"improvement": 0.2}, pay={"hourly": 12}),
    lambda document: document["counterbalance"].reverse(),
    lambda document: document["tasks"]["other"].update(compare_with="trained"),
]


def report_of(study):
    study.report()
    found = json.loads((study.folder / "report/results.json").read_text("utf-8"))
    return "\n".join(found["answers"]), "\n".join(found["cautions"]), found["tests"]


def run_through(study, edits, per_group):
    """Run some people under the first design, and as many after each edit. Return each one's number of edits."""
    document = copy.deepcopy(FIRST)
    wave_of = {}
    for wave, edit in enumerate([lambda document: None, *edits]):
        edit(document)
        design(study, **document).cohort(per_group=per_group * (wave + 1), seed=SEED)
        wave_of = dict.fromkeys(study.status()["participant"], wave) | wave_of
    return wave_of


@pytest.mark.usefixtures("undrawn_figures")
@pytest.mark.parametrize("number", range(3))
def test_after_random_edits_no_mean_mixes_units_or_versions(tmp_path, number):
    rng = random.Random(SEED * 100 + number)
    edits = [*rng.sample(list(EDITS.values()), 2), rng.choice(HARMLESS)]
    rng.shuffle(edits)
    study = Study.init(tmp_path, preset="keyboard", output=io.StringIO())
    wave_of = run_through(study, edits, per_group=2)
    version_of = {name: 1 + sum(edit not in HARMLESS for edit in edits[:wave]) for name, wave in wave_of.items()}
    tables = study.tables()
    assert tables["participants"].set_index("participant")["version"].to_dict() == version_of
    changes = tables["changes"].assign(version=lambda table: table["participant"].map(version_of))
    checked = 0
    for test in (test for test in report_of(study)[2] if test.get("method") == "two-sided t-test"):
        if test["measure"].startswith("Improvement") and test["groups"] in ("a", "b"):
            task, stage = test["measure"].removeprefix("Improvement (").removesuffix(")").split(", ")
            key = int(test["section"].removeprefix("simulated-")), test["groups"], task, stage
            rows = changes.groupby(["version", "group", "task", "stage"]).get_group(key)
            assert rows["unit"].nunique() == 1
            assert test["estimate"] == pytest.approx(1 - stats.gmean(rows["after"] / rows["before"]))
            checked += 1
    assert checked > 10


def test_the_report_says_what_differs_and_misses_nobody(keyboard):
    run_through(keyboard, EDITS.values(), per_group=1)
    summary, cautions, _ = report_of(keyboard)
    versions = [line for line in summary.splitlines() if "It differs from" in line]
    assert "Version 2 was run by sim003, sim004" in versions[0]
    for said, line in zip(EDITS, versions, strict=True):
        assert said in line
    assert "study.toml has changed since sim001, sim002 began" in cautions
    assert "is missing" not in cautions


def test_an_edit_that_comes_with_a_new_name_or_within_the_counterbalancing_is_seen(keyboard):
    def rename_and_move(document):
        document["groups"] = [{"name": "c"}]
        document["stimulus"]["eccentricity_deg"] = 12
        del document["tasks"]["trained"]["groups"]

    def change_each_row(document):
        document["counterbalance"] = [{"here": 45, "there": 315}, {"here": 315, "there": 45}]

    wave_of = run_through(keyboard, [rename_and_move, change_each_row], per_group=2)
    versions = keyboard.tables()["participants"].set_index("participant")["version"]
    assert (versions - 1).to_dict() == wave_of


def test_an_edit_after_the_last_person_splits_nothing(keyboard):
    design(keyboard, **FIRST).cohort(per_group=2, seed=SEED)
    document = copy.deepcopy(FIRST)
    document["tasks"]["trained"]["groups"]["b"]["practice"] = 3
    document["counterbalance"] = [{"here": 45, "there": 90}]
    document["procedure"]["down"] = 3
    assert set(design(keyboard, **document).tables()["participants"]["version"]) == {1}


@pytest.mark.usefixtures("undrawn_figures")
def test_groups_whose_task_has_other_units_are_never_averaged(keyboard):
    document = copy.deepcopy(FIRST)
    document["tasks"]["trained"]["groups"]["b"] = BY_CONTRAST
    design(keyboard, **document).cohort(per_group=2, seed=SEED)
    summary, _, tests = report_of(keyboard)
    lines = {
        name: next(line for line in summary.splitlines() if f"“trained ({name})”" in line)
        for name in ("orientation", "contrast")
    }
    assert "° in a," in lines["orientation"]
    assert " in b" not in lines["orientation"]
    assert "°" not in lines["contrast"]
    assert {test["n"] for test in tests if "trained (" in test["measure"]} == {2}
    labels = {ax.get_title(): ax.get_ylabel() for ax in keyboard.figures()["simulated_curves"].axes}
    assert labels["Trained (contrast)"] == "Threshold (contrast)"


@pytest.mark.usefixtures("undrawn_figures")
@pytest.mark.parametrize("under_both_names", [False, True])
def test_a_renamed_group_stays_in_the_anova(keyboard, under_both_names):
    groups = [{"name": f + g, "factors": {"f": f, "g": g}} for f in "xy" for g in "uv"]
    document = copy.deepcopy(FIRST) | {"groups": groups}
    document["tasks"]["trained"]["groups"] = {"xu": {"practice": 1}}
    design(keyboard, **document).cohort(per_group=2, seed=SEED)
    groups[0]["name"] = "new"
    document["tasks"]["trained"]["groups"] = {"new": {"practice": 1}}
    design(keyboard, **document)
    if under_both_names:
        keyboard.cohort(per_group=2, seed=SEED)
    _, cautions, tests = report_of(keyboard)
    anova = [
        test for test in tests if test["measure"] == "Improvement (trained, post)" and "effect of" in test["sentence"]
    ]
    want = {"group": 10} if under_both_names else {"f": 8, "g": 8, "f:g": 8}
    assert {test["term"]: test["n"] for test in anova} == want
    assert "has the course of new" in cautions

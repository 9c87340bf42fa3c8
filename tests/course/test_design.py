"""Mistakes in a design, and what a design expands to."""

import pandas as pd
import pytest
from helpers import configure, first_task, one_stage, settings_of

from vplab import UserError

TILT = {"judge": "orientation_deg"}
STAGE = {"name": "s", "kind": "training", "tasks": ["tilt"]}
TWO = [{"name": "a"}, {"name": "b"}]


def task(**keys):
    return {"tasks": {"tilt": TILT | keys}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stages": [STAGE | {"tasks": ["tlit"]}]}, "stage 's': tasks names 'tlit'.*Did you mean 'tilt'"),
        (task(stimulus={"direction_deg": "$here"}), r'stimulus.direction_deg = "\$here".*to each row'),
        (task(judge="coherence"), "tasks.tilt: judge = 'coherence', and a gabor stimulus has no"),
        (task(stimulus={"offset_deg": 1}), "tasks.tilt: there is no setting 'stimulus.offset_deg'"),
        (task(vary={"frequency": [1, 2]}), "no setting 'vary.frequency'. Did you mean 'frequency_cpd'"),
        (task(split={"stimulus": {"noise_sd": [0, 3]}}), "stimulus.noise_sd = 3 is not allowed"),
        ({"procedure": {"max": 5}}, "procedure.start = 10 is outside its bounds.*Change it, min or max"),
        (task(judge="contrast"), "procedure.start = 10 is outside.*room for a level of up to 0.5"),
        ({"procedure": {"kind": "quest"}}, r"Did you mean 'quest\+'"),
        ({"procedure": {"levels": [1]}}, "no setting 'procedure.levels' for kind = 'staircase'"),
        (task(adapt="contrast"), "adapt and difference go together"),
        ({"trial": {"keys": ["f", "pause"]}}, "there is no key 'pause'"),
        ({"groups": TWO, "stages": [STAGE | {"tasks": {"a": ["tilt"]}}]}, r"lacks 'b'.*b = \[\] skips"),
        (task(groups={"nobody": {}}), "tasks.tilt.groups names 'nobody'"),
        ({"stages": [STAGE | {"criterion": True}]}, "criterion goes by accuracy.*Use sessions"),
        ({"stages": [STAGE | {"tracks": 1000}]}, "60,000 is above the limit"),
        ({"counterbalance": [{"a": 1}, {"b": 1}]}, r"counterbalance\[2\]: give each row the same names"),
        ({"observer": {"threshold": {"tlt": 1}}}, "observer.threshold names 'tlt'"),
        (
            {
                "tasks": dict.fromkeys(["tilt", "b", "c"], TILT),
                "stages": [STAGE | {"tasks": ["tilt", "b"]}, STAGE | {"name": "t", "kind": "test", "tasks": ["c"]}],
            },
            'tasks.c: .*compare_with = "tilt"',
        ),
    ],
)
def test_a_mistake_is_refused_with_its_key_and_remedy(keyboard, change, message):
    configure(keyboard, **change)
    with pytest.raises(UserError, match=f"study.toml.*{message}"):
        keyboard.enroll("p1")


@pytest.mark.parametrize(("command", "arguments"), [("preview", []), ("cohort", []), ("run", ["p1"])])
def test_a_stimulus_off_the_screen_is_refused_before_anyone_is_run(keyboard, command, arguments):
    configure(keyboard, stimulus={"eccentricity_deg": 15, "direction_deg": 90})
    keyboard.enroll("p1", eligible=True, consent=True)
    with pytest.raises(UserError, match=r"task 'tilt'.*eccentricity_deg = 15.*leaves the screen. Move or shrink"):
        getattr(keyboard, command)(*arguments)
    assert list(keyboard.status()["sessions"]) == [0]


def test_a_level_is_the_difference_or_the_adapted_value():
    one, two = first_task("keyboard"), first_task("double-training")
    assert [one.pair(0, 3, choice)[0].orientation_deg for choice in (0, 1)] == [3, -3]
    assert [stimulus.contrast for stimulus in two.pair(0, 0.1, choice=1)] == [0.55, 0.45]
    target, _ = first_task("external-noise").pair(0, 0.02, choice=1)
    assert target.contrast == 0.02
    assert target.orientation_deg == -12


def test_a_task_is_changed_by_group_row_and_split():
    row = {"here": 45, "there": 135, "first": -55, "second": 35}
    course = settings_of("precision").course("fine-coarse", row, reference_deg=0)
    assert [(t.label, t.difference, t.stimulus.direction_deg, t.stimulus.noise_sd) for t in course.tasks] == [
        ("trained, noise_sd=0", 5, 45, 0),
        ("trained, noise_sd=0.2", 5, 45, 0.2),
        ("switched, noise_sd=0", 12, 135, 0),
        ("switched, noise_sd=0.2", 12, 135, 0.2),
    ]


def test_enrolment_takes_each_groups_least_used_row(keyboard):
    stages = [STAGE | {"tasks": ["$first"]}]
    rows = [{"first": name} for name in ("tilt", "b", "c")]
    configure(
        keyboard, groups=TWO, counterbalance=rows, tasks={"b": TILT, "c": TILT}, stages=stages, procedure={"trials": 2}
    )
    for number in range(6):
        keyboard.enroll(f"p{number}")
    keyboard.run("p5", headless=True)
    listed = pd.read_csv(keyboard.folder / "participants/participants.tsv", sep="\t")
    assert len(listed.groupby(["group", "counterbalance"])) == 6
    assert listed["counterbalance"][5] == f"first={keyboard.trials()['task'][0]}"


def test_a_number_in_place_of_a_tasks_name_is_explained():
    with pytest.raises(UserError, match=r"like = 1 is not allowed.*string"):
        settings_of("keyboard", observer={}, **one_stage(**{"1": TILT, "2": {"like": 1}}))

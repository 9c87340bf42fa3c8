"""What the volunteer is told and shown, before a task and around its trials."""

import itertools

import numpy as np
import pytest
from fakes import FrameDisplay
from helpers import configure, first_task, person, settings_of
from vplab_course.task import TrialValues
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.virtual import Silence
from vplab_experiment.instructions import Instructions
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.examples import examples
from vplab_experiment.screen.layout import circle_px, clear_height_px
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_experiment.wording import exemplars, task_instructions
from vplab_participants.journals import entries

from vplab import UserError
from vplab.presets import PRESETS

RIG = RigSettings()
TILT = {"judge": "orientation_deg"}
DETECT = {
    "judge": "contrast",
    "stimulus": {"contrast": 0},
    "trial": {"intervals": 2},
    "procedure": {"start": 0.01},
}
ROVED = TILT | {"vary": {"orientation_deg": [0, 90]}}
PEDESTALS = DETECT | {"vary": {"contrast": [0, 0.3]}}
FINE = {"procedure": {"start": 0.1, "max": 0.2}}
PLACED = FINE | {"stimulus": {"eccentricity_deg": 5}, "trial": {"intervals": 2}}
REFERRED = FINE | {"trial": {"reference": "every-trial"}}
KINDS = {text.split("{")[0][:40]: key for key, text in Instructions()}
"""The name of each of the default texts, by how it begins."""


def stage(*tasks, name="day", **keys):
    return {"name": name, "kind": "test", "tasks": list(tasks), **keys}


def at(direction_deg, task=TILT):
    return task | {"stimulus": {"eccentricity_deg": 5, "direction_deg": direction_deg}}


def told(scenes):
    """Name what was said about tasks and places, and each run of trials."""
    names = []
    for scene in scenes:
        if scene.elements:
            names.append("trials")
        elif scene.text:
            names.append(next((key for start, key in KINDS.items() if start and scene.text.startswith(start)), "task"))
    kept = (name for name in names if name not in ("welcome", "try_key", "rest", "goodbye"))
    return [name for name, _ in itertools.groupby(kept)]


def course_of(task, **stage_keys):
    stages = [stage("tilt", **stage_keys)]
    return settings_of("keyboard", tasks={"tilt": task}, stages=stages).examples[0].course


@pytest.mark.parametrize(
    ("task", "stage_keys", "true", "false"),
    [
        (DETECT, {}, "disappear twice, which marks two short intervals. Only one of them has", "stronger"),
        (DETECT | {"stimulus": {"contrast": 0, "eccentricity_deg": 5}}, {}, "turn white twice", "second one"),
        (DETECT | {"stimulus": {"contrast": 0.3}}, {}, "and then a second one", "Only one"),
        (TILT | {"trial": {"intervals": 2, "reference": "every-trial"}}, {}, "First comes the reference", "speckle"),
        (TILT | {"trial": {"mask_s": 0.1}}, {}, "A speckled patch follows", "reference"),
        (TILT | {"trial": {"delay_s": [1, 2], "response_s": 3}}, {}, "ring, and then answer within 3 s", "gone"),
        (TILT | {"trial": {"feedback": "tone"}}, {"feedback": False}, "You are not told", "tone"),
        (TILT | {"practice": 2}, {"feedback": False}, "In practice, a tick means right", "tone"),
        ({"judge": "motion_deg", "stimulus": {"kind": "dots"}}, {}, "moving dots", "pattern"),
        (ROVED, {}, "from the nearest of these: vertical, horizontal?", "average"),
        (ROVED | {"trial": {"reference": "reminders"}}, {}, "vertical, horizontal", "from the reference"),
        (ROVED | {"trial": {"reference": "every-trial"}}, {}, "from the reference", "nearest"),
        (TILT | {"vary": {"orientation_deg": [-2, 2]}, "procedure": {"start": 5}}, {}, "starts from", "nearest"),
        (TILT | {"stimulus": {"orientation_deg": 126}}, {}, "usual tilt (top 54° to the right)", "average"),
        (TILT | REFERRED | {"reference": {"orientation_deg": 90}}, {}, "from vertical", "from the reference"),
        (PEDESTALS, {}, "Sometimes only one of them has", "second one"),
        (PLACED | {"judge": "eccentricity_deg"}, {}, "further from the dot", "same place"),
        (PLACED | {"judge": "direction_deg"}, {}, "around the dot", "same place"),
        (REFERRED | {"judge": "contrast"}, {}, "stronger or fainter than the reference?", "usual"),
        (REFERRED | {"judge": "frequency_cpd"}, {}, "Finer: press F", "cpd"),
        (FINE | {"judge": "contrast", "vary": {"contrast": [0.3, 0.6]}}, {}, "starts from", "than usual"),
    ],
)
def test_the_instructions_say_what_the_trials_show(task, stage_keys, true, false):
    course = course_of(task, **stage_keys)
    text = task_instructions(course.stages[0], course.tasks)["tilt"]
    assert true in text
    assert false not in text


def test_a_judged_place_has_no_examples_for_they_would_look_the_same():
    assert not exemplars(course_of(PLACED | {"judge": "eccentricity_deg"}).tasks)


def columns_of(task, size_px=(1920, 1080)):
    painter = Painter(RIG.screen, Palette(RIG.luminance, task.trial.background), 10)
    return examples(task, task.main.question, painter, size_px, reference_label="reference")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("size_px", [(1920, 1080), (800, 600)])
def test_the_examples_differ_and_fit_the_screen(preset, size_px):
    columns = columns_of(first_task(preset), size_px)
    pairs = zip(columns[0].pictures, columns[1].pictures, strict=True)
    differences = [left.frames[-1].astype(int) - right.frames[-1] for left, right in pairs]
    assert max(np.abs(difference).max() for difference in differences) > 2
    pictures = [picture for column in columns for picture in column.pictures]
    covered = np.zeros(size_px, int)
    for left, bottom, right, top in (
        np.add(picture.box, [size_px[0] // 2, size_px[1] // 2] * 2) for picture in pictures
    ):
        covered[max(left, 0) : right, max(bottom, 0) : top] += 1
    assert covered.max() == 1
    assert covered.sum() == sum(picture.frames[0].size for picture in pictures)
    assert columns[0].answer_px[1] > -size_px[1] / 2 + 20


def test_the_example_of_counterclockwise_has_its_top_to_the_left():
    for column in columns_of(first_task("keyboard")):
        down, right = np.gradient(column.pictures[0].frames[0].astype(float))
        assert ((down * right).sum() < 0) == (
            column.choice == 0
        )  # stripes like \ change in opposite ways down and to the right


def test_the_example_of_detection_is_plain_to_see_and_its_intervals_are_numbered_downward():
    for column in columns_of(course_of(DETECT).tasks[0]):
        first, second = column.pictures
        assert column.labels == ["1.", "2."]
        assert first.centre_px[0] == second.centre_px[0]
        assert first.centre_px[1] > second.centre_px[1] > column.answer_px[1]
        shown, empty = (second, first) if column.choice else (first, second)
        assert np.ptp(shown.frames[0]) > 40
        assert np.ptp(empty.frames[0]) == 0


@pytest.fixture
def brief(keyboard):
    configure(keyboard, procedure={"trials": 2}, tasks={"tilt": TILT}, trial={"fixation_s": 0.05, "response_s": 0.1})
    configure(keyboard, stages=[stage("tilt")])
    return keyboard


def test_each_change_of_place_look_or_task_is_announced_and_nothing_else(brief, sit_down):
    there = at(180)
    finer = there | {"stimulus": there["stimulus"] | {"frequency_cpd": 4}}
    size = finer | {"judge": "size_deg", "procedure": {"start": 0.5, "max": 1}}
    tasks = {"tilt": at(90), "same": at(-270), "there": there, "finer": finer, "size": size}
    configure(brief, tasks=tasks, stages=[stage(*tasks)])
    _, scenes = sit_down(brief)
    assert told(scenes) == [
        *("task", "examples", "place", "trials"),
        *("new_place", "trials"),
        *("new_look", "examples", "trials"),
        *("new_task", "task", "examples", "place", "trials"),
    ]
    marked = [scene for scene in scenes if scene.places]
    assert [scene.places[0].centre_deg for scene in marked] == [(0, 5), (-5, 0), (-5, 0)]
    assert {scene.fixation for scene in marked} == {"dark"}
    for scene in marked:
        (_, y), radius = circle_px(scene.places[0], RIG.screen)
        assert abs(clear_height_px(scene.places, RIG.screen, 1080) - y) > radius + 80


def test_a_change_of_place_since_the_last_session_is_announced_and_only_new_keys_are_tried(brief, sit_down):
    there = at(180) | {"trial": {"keys": ["f", "k"]}}
    later = [stage("there", name="later", same_day=True), stage("centre", name="last", same_day=True)]
    configure(brief, tasks={"tilt": at(90), "there": there, "centre": TILT}, stages=[stage("tilt"), *later])
    _, scenes = sit_down(brief)
    assert [name for name in told(scenes) if "place" in name] == ["place", "new_place", "new_place"]
    assert [scene.text[-7] for scene in scenes if scene.text.startswith("To try")] == ["F", "J", "K"]


def test_each_interleaved_trial_begins_with_its_place_and_its_tasks_letter(brief, sit_down):
    size = at(180, {"judge": "size_deg", "procedure": {"start": 0.5, "max": 1}})
    tasks = {"tilt": at(90), "there": at(180), "size": size}
    configure(brief, tasks=tasks, stages=[stage(*tasks, mix="interleaved")])
    table, scenes = sit_down(brief)
    assert told(scenes) == [*["mixed_tasks", "task", "examples"] * 2, "mixed_places", "trials"]
    cues = [before for before, scene in itertools.pairwise(scenes) if scene.elements]
    expected = {"tilt": ("A", (0, 5)), "there": ("A", (-5, 0)), "size": ("B", (-5, 0))}
    assert [(cue.letter, cue.places[0].centre_deg) for cue in cues] == [expected[task] for task in table["task"]]
    assert not any(scene.places or scene.letter for scene in scenes if scene.elements)


def turned(orientation_deg, **keys):
    return TILT | {"stimulus": {"orientation_deg": orientation_deg}, **keys}


def moving(motion_deg):
    return {"judge": "motion_deg", "stimulus": {"kind": "dots", "motion_deg": motion_deg}}


@pytest.mark.parametrize(
    ("first", "second", "notice"),
    [
        (moving(90), moving(0), "new_task"),
        (TILT | {"instructions": "Left?"}, TILT | {"instructions": "Rising?"}, "new_task"),
        (turned(20, trial={"reference": "reminders"}), turned(110, trial={"reference": "reminders"}), "new_look"),
    ],
)
def test_another_question_is_a_new_task_on_another_day_too(brief, sit_down, first, second, notice):
    stages = [stage("tilt"), stage("other", name="later", same_day=True)]
    configure(brief, tasks={"tilt": first, "other": second}, stages=stages)
    _, scenes = sit_down(brief)
    assert [name for name in told(scenes) if name.startswith("new_")] == [notice]


class Watching(FrameDisplay):
    """Notes the orientation of each example and of each reminder."""

    def __init__(self):
        super().__init__()
        self.examples, self.reminders = [], []

    def load_examples(self, task, question, *, reference_label):
        self.examples.append(task.variants[0].orientation_deg)

    def load(self, trial):
        if not trial.questions:
            self.reminders.append(trial.scenes[0].elements[0].stimulus.orientation_deg)


@pytest.mark.parametrize("reference", ["none", "reminders", "every-trial"])
@pytest.mark.parametrize(
    ("tasks", "axes", "letters"),
    [({"tilt": turned(36), "other": turned(126)}, [36, 126], {"A", "B"}), ({"tilt": ROVED}, [0, 90], set())],
)
def test_each_axis_has_its_examples_and_its_reminder(brief, sit_down, tasks, axes, letters, reference):
    configure(brief, tasks=tasks, trial={"reference": reference, "reference_s": 0.05})
    configure(brief, stages=[stage(*tasks, mix="interleaved")])
    _, scenes = sit_down(brief, display := Watching())
    assert display.examples == axes
    if reference == "every-trial":  # which leaves nothing to remember
        assert not any(scene.letter for scene in scenes)
        return
    assert sorted(display.reminders[:2]) == (axes if reference == "reminders" else [])
    assert {scene.letter for scene in scenes if scene.fixation and scene.letter} == letters


def test_a_place_that_varies_within_a_task_is_shown_once_and_never_given_away(brief, sit_down):
    configure(brief, tasks={"tilt": at(0) | {"vary": {"direction_deg": [0, 180]}}})
    _, scenes = sit_down(brief)
    assert [len(scene.places) for scene in scenes if scene.places] == [2]


@pytest.mark.parametrize(("delay_s", "fixation"), [([0, 0], "dark"), ([1, 2], "ring")])
def test_fixation_stays_up_while_the_answer_is_awaited(delay_s, fixation):
    *_, go = course_of(TILT | {"trial": {"delay_s": delay_s}}).tasks[0].scenes_of(TrialValues(level=1, delay_s=1))
    assert (go.name, go.fixation) == ("go", fixation)


@pytest.mark.parametrize(("kind", "feedback"), [("screen", True), ("tone", True), ("screen", False)])
def test_a_timeout_says_so_and_is_not_called_wrong(brief, sit_down, monkeypatch, kind, feedback):
    monkeypatch.setattr(Hardware, "speaker", lambda *arguments: Silence())
    configure(brief, trial={"feedback": kind}, stages=[stage("tilt", feedback=feedback)])
    shown = {}

    def answer(scene):
        if scene.elements:
            shown[id(scene)] = scene
        return ["f"] if scene.elements and len(shown) > 1 else []

    table, scenes = sit_down(brief, answer=answer)
    assert table["outcome"][0] == "late"
    assert table.loc[0, ["feedback", "tone"]].isna().all()
    assert sum(scene.text.startswith("Too slow") for scene in scenes) == 1
    assert sum(bool(scene.mark) for scene in scenes) == (2 if feedback and kind == "screen" else 0)


def test_a_persons_values_and_the_continue_key_stand_in_every_text(brief, sit_down):
    configure(
        brief,
        groups=[{"name": "all", "values": {"side": "left", "side-b": "right", "tilts": [1.0, 2.5]}}],
        counterbalance=[{"pay": 5}],
        trial={"continue_key": "b"},
        tasks={"tilt": TILT | {"instructions": "$side-b, $side-hand, $side边: $tilts for $$$pay or $5. {more}"}},
        instructions={"welcome": "Sit on the $side, and press {continue}."},
    )
    _, scenes = sit_down(brief)
    texts = [scene.text for scene in scenes]
    assert texts[0] == "Sit on the left, and press B."
    assert "right, left-hand, left边: 1, 2.5 for $5 or $5. F" in texts
    assert not any("space bar" in text for text in texts)
    assert person(brief, "p1").sessions[0].events(entries.Began)[0].instructions["welcome"] == texts[0]


@pytest.mark.parametrize(
    ("tables", "place"),
    [
        ({"tasks": {"tilt": TILT | {"instructions": "Look $sied."}}}, "tasks.tilt: instructions"),
        ({"instructions": {"rest": "Look $sied."}}, "instructions.rest"),
    ],
)
def test_a_mistyped_name_in_a_text_is_refused(brief, tmp_path, tables, place):
    configure(brief, counterbalance=[{"side": "left"}], **tables)
    with pytest.raises(UserError, match=rf"study.toml.*{place} has \$sied.*Did you mean '\$side'"):
        brief.preview(tmp_path / "preview.png")

"""Tasks with their own scenes in the booth, frame by frame."""

import json
import shutil

import numpy as np
import pytest
from fakes import FrameDisplay
from helpers import ANSWERED, beh, configure, design, one_stage, person, preset, scripted
from PIL import Image
from vplab_core.storage.files import checksum
from vplab_participants.journals.entries import Began, ScoreShown

from vplab import UserError

SURE = {"choices": ["no", "yes"], "keys": ["d", "k"], "text": "Sure?"}
LETTER = scripted()["questions"]["letter"]
TWO = {"kind": "constant", "levels": [0.5], "repeats": 2}
QUICK = {"interval_s": [0, 0], "feedback_s": 0.05, "response_s": 0.3}


def once(keys):
    """Return fingers that press each scene's keys on its first frame."""
    seen = []

    def press(scene):
        is_new = not seen or seen[-1] is not scene
        seen.append(scene)
        return keys.get(scene.name, []) if is_new else []

    return press


@pytest.mark.parametrize(
    ("opens", "keys", "times"),
    [
        (None, {"flash": ["n"], "letter_question": ["x", "h"], "sure_question": ["h", "k"]}, (0, 0)),
        ("flash", {"wait": ["n"], "flash": ["h", "d"], "sure_question": ["k"]}, (0, 0)),
    ],
)
def test_each_question_takes_only_its_own_keys_once_it_is_open(keyboard, sit_down, opens, keys, times):
    letter = LETTER | ({"opens": opens} if opens else {})
    design(keyboard, **one_stage(t=scripted(questions={"letter": letter, "sure": SURE}, procedure=TWO, trial=QUICK)))
    table, scenes = sit_down(keyboard, answer=once(keys), override="no photometer")
    assert table[["letter_response", "sure_response"]].to_numpy().tolist() == [["H", "yes"]] * 2
    assert table[["letter_time", "sure_time"]].to_numpy().tolist() == [list(times)] * 2
    assert list(table["letter_correct"]) == list(table["target_text"] == "H") == list(table["outcome"] == "correct")
    assert table["sure_correct"].isna().all()
    assert list(table["letter_question_onset"] - table["flash_onset"]) == pytest.approx([0.1] * 2, abs=1e-4)
    assert {scene.prompt for scene in scenes if scene.asks == "sure"} == {"Sure?\nD: no     K: yes"}


def test_no_answer_to_a_later_question_or_a_frame_dropped_before_the_mask_repeats_the_trial(keyboard, sit_down):
    texture = preset("texture")["tasks"]["trained"] | {"practice": 0, "procedure": TWO | {"levels": [0.1]}}
    texture["questions"]["letter"]["feedback"] = "screen"
    design(keyboard, **one_stage(t=texture | {"trial": QUICK}))

    def attempts():
        return sum(scene.name == "wait" for scene in display.scenes)

    def press(scene):
        (text,) = (each.stimulus.text for own in display.trial.scenes for each in own.elements if each.name == "letter")
        return {"letter": [text.lower()], "shape": ["r"] * (attempts() > 1)}.get(scene.asks, [])

    display = FrameDisplay(
        drop=lambda scene, frame: int((scene.name, frame, attempts()) in [("blank", 0, 2), ("wait", 3, 3)])
    )
    table, _ = sit_down(keyboard, display, answer=lambda scene: press(scene) if scene.asks else [])
    assert list(table["outcome"][:2]) == ["late", "dropped_frame"]
    done = table[2:]
    assert set(done["outcome"]) <= set(ANSWERED)
    assert list(done["mask_onset"] - done["target_onset"]) == pytest.approx([0.1, 0.1], abs=1e-4)
    assert list(done["mask_soa_s"]) == list(done["level"]) == [0.1, 0.1]
    assert list(done["dropped_frames"]) == [1, 0]


@pytest.mark.parametrize("feedback", ["screen", "colour", "block", "none"])
def test_feedback_is_what_the_design_says_and_the_journal_has_it(keyboard, sit_down, feedback):
    task = {"judge": "orientation_deg", "procedure": TWO, "trial": QUICK | {"feedback": feedback}, "practice": 1}
    design(keyboard, **one_stage(t=task))
    table, scenes = sit_down(keyboard)
    told = [(scene.mark, scene.fixation) for scene in scenes if scene.name == "feedback"]
    truth = ["right" if outcome == "correct" else "wrong" for outcome in table["outcome"]]
    truth = truth if feedback in ("screen", "colour") else truth[:1]  # that of the practice
    assert told == [(None, said) if feedback == "colour" else (said, None) for said in truth]
    assert list(table["feedback"].dropna()) == truth
    scores = [(each.correct, each.total) for each in person(keyboard, "p1").sessions[0].events(ScoreShown)]
    assert scores == [(1, 2)] * (feedback == "block")
    assert any(scene.text.startswith("50% correct in that block") for scene in scenes) == (feedback == "block")


@pytest.mark.parametrize("trial", [{"fixation": "tracked"}, {"answer": "gaze"}])
def test_gaze_is_judged_in_a_task_with_scenes(keyboard, trial):
    which = {"which": {"choices": ["D", "H"], "set": {"target.text": ["D", "H"]}}}
    task = scripted(questions=which, trial=trial, procedure=TWO | {"repeats": 60})
    task["scenes"] = [{"name": "wait", "duration_s": 0.4}, {"name": "flash", "duration_s": 0.3, "show": "target"}]
    design(keyboard, **one_stage(t=task), observer={"break_rate": 0.4, "threshold": {"t": 0.01}, "lapse": 0})
    configure(keyboard, "rig.toml", tracker={"rate_hz": 250})
    keyboard.enroll("p1")
    table = keyboard.run("p1", headless=True)
    outcomes = table["outcome"].value_counts()
    assert (outcomes["correct"], outcomes.get("incorrect")) == (60, None)
    assert outcomes["fixation_break"] > 5
    assert table.loc[table["outcome"] == "correct", "which_time"].between(0.1, 2).all()


@pytest.fixture
def twice_threshold(keyboard):
    twice = {"threshold": "detect", "stage": "pre", "times": 2}
    tasks = {
        "detect": {
            "judge": "contrast",
            "stimulus": {"contrast": 0},
            "trial": {"intervals": 2},
            "procedure": {"start": 0.1},
        },
        "tilt": {"judge": "orientation_deg", "stimulus": {"contrast": twice}, "procedure": TWO},
        "letters": scripted(procedure=TWO | {"levels": [twice | {"times": 3}]}),
    }
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["detect"], "tracks": 2},
        {"name": "training", "kind": "training", "tasks": ["tilt", "letters"], "sessions": 2},
    ]
    design(keyboard, tasks=tasks, stages=stages, observer={"threshold": {"detect": 0.02}})
    return keyboard


def test_a_value_is_a_multiple_of_the_persons_own_threshold_and_stays_as_first_used(twice_threshold):
    study = twice_threshold
    study.enroll("p1")
    study.run("p1", headless=True)
    own = study.tables()["measures"]["threshold_reversals"].item()
    first = study.run("p1", headless=True)
    study.run("p1", headless=True, stage="pre", reason="once more")
    second = study.run("p1", headless=True)
    for table in (first, second):
        assert table.query("task == 'tilt'")["contrast"].to_numpy() == pytest.approx(2 * own)
        assert table.query("task == 'letters'")["target_contrast"].to_numpy() == pytest.approx(3 * own)
    assert person(study, "p1").sessions[1].header.thresholds == {"tilt": [own], "letters": [own]}
    page = study.report().read_text("utf-8")
    assert f"contrast of {round(2 * own, 3):g}" in page
    assert "stimulus.contrast was 2 times their own threshold" in page
    assert "has changed" not in page
    assert len(study.power(per_group=[3], studies=2))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"trials": 2, "start": 0.1}, "has none .too few reversals.*--stage pre"), ({"start": 0.9}, "cannot be shown")],
)
def test_run_says_so_before_the_session_if_that_threshold_is_missing_or_too_high(twice_threshold, change, message):
    study = twice_threshold
    detect = study.folder.joinpath("study.toml").read_text("utf-8")
    assert "start = 0.1" in detect
    study.folder.joinpath("study.toml").write_text(
        detect.replace("start = 0.1", "\n".join(f"{key} = {value}" for key, value in change.items()), 1), "utf-8"
    )
    configure(study, observer={"threshold": {"detect": 0.6}, "threshold_sd_log10": 0, "slope": 10})
    study.enroll("p1")
    study.run("p1", headless=True)
    with pytest.raises(UserError, match=message):
        study.run("p1", headless=True)
    assert len(person(study, "p1").sessions) == 1
    assert set(study.cohort(per_group=1).query("source == 'simulated'")["status"]) == {"excluded"}


@pytest.fixture
def faces(keyboard):
    rng = np.random.default_rng(0)
    for name in "ab":
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(keyboard.folder / f"{name}.png")
    who = {"who": {"choices": ["Ann", "Bo"], "answer": "click", "set": {"target.file": ["a.png", "b.png"]}}}
    task = scripted(stimuli={"target": {"kind": "image"}}, questions=who, procedure=TWO | {"levels": [0.2]})
    return design(keyboard, **one_stage(t=task))


def test_the_backup_keeps_each_version_of_the_pictures_that_people_saw(faces, tmp_path):
    (tmp_path / "drive").mkdir()
    configure(faces, "rig.toml", backup_folder=str(tmp_path / "drive"))
    seen = {checksum(faces.folder / name) for name in ("a.png", "b.png")}
    for label in ("p1", "p2"):
        faces.enroll(label)
        faces.run(label, headless=True)
        seen.add(checksum(faces.folder / "a.png"))
        Image.fromarray(np.eye(8, dtype=np.uint8)).save(faces.folder / "a.png")
    assert len(seen) == 3
    assert {checksum(path) for path in tmp_path.glob("drive/*/?.png*")} == seen


def test_pictures_are_journalled_by_their_hashes_and_their_columns_described(faces, capsys):
    faces.enroll("p1")
    faces.run("p1", headless=True)
    (sitting,) = person(faces, "p1").sessions[0].events(Began)
    assert sitting.files == {name: checksum(faces.folder / name) for name in ("a.png", "b.png")}
    table = beh(faces, "p1")
    assert set(zip(table["who_answer"], table["target_file"], strict=True)) == {("Ann", "a.png"), ("Bo", "b.png")}
    described = {
        name for path in faces.folder.glob("participants/**/*_beh.json") for name in json.loads(path.read_text("utf-8"))
    }
    assert set(table) <= described
    assert not {"frequency_cpd", "stimulus_onset"} & set(table)
    assert "none of your own code and pictures" in faces.report().read_text("utf-8")
    assert faces.stimulus(choice="Bo", **{"target.size_deg": 2}, pixels_per_degree=20).shape == (1, 58, 58)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, b: b.unlink(), "b.png does not exist"),
        (lambda a, b: b.write_text("no picture"), "b.png is no picture"),
        (lambda a, b: Image.new("L", (8, 8), 90).save(b), "b.png is all one grey"),
        (lambda a, b: Image.new("1", (6000, 5000)).save(b), "above the limit of 25,000,000"),
        (shutil.copy, "'Ann' and 'Bo' have the same pixels"),
    ],
)
def test_a_picture_that_cannot_work_is_refused_before_anyone_is_run(faces, spoil, message):
    spoil(faces.folder / "a.png", faces.folder / "b.png")
    faces.enroll("p1")
    for command in (faces.preview, faces.cohort, lambda: faces.run("p1", headless=True)):
        with pytest.raises(UserError, match=f"task 't'.*{message}"):
            command()
    assert not person(faces, "p1").sessions


def with_flanker(**keys):
    stimuli = {"target": {"kind": "letter", "size_deg": 1}, "flanker": {"kind": "gabor", **keys}}
    return scripted(stimuli=stimuli, scenes=[{"name": "flash", "duration_s": 0.1, "show": list(stimuli)}])


DOTS = {"kind": "dots", "dots": 5000, "dot_deg": 2, "size_deg": 10}
SOA = {"scenes": [*scripted()["scenes"], {"name": "gap", "since": "flash"}], "set": {"gap.duration_s": "level"}}
BAR = {
    "stimuli": {"target": {"kind": "bar"}},
    "questions": {"q": {"choices": [1, 2], "set": {"target.orientation_deg": [0, 90]}}},
}
CANNOT_BE_SHOWN = {
    "target, flanker comes to 2.2.*room for -1 to 2.0": with_flanker(contrast=0.9)
    | {"procedure": {"start": 1.5, "max": 1.5}},
    "target comes to -0.5.*room for 0 to 1": scripted(
        trial={"background": 0}, set={"target.contrast": -0.5, "target.size_deg": "level"}, procedure=TWO
    ),
    "scene 'stimulus' has a duration of 1 ms": {"judge": "contrast", "trial": {"stimulus_s": 0.001}, "procedure": TWO},
    "scene 'stimulus' has a duration of 2 ms": {
        "judge": "contrast",
        "adapt": "stimulus_s",
        "difference": 0.1,
        "procedure": TWO | {"levels": [0.002, 0.1]},
    },
    "scene 'gap' has a duration of 100 ms, which leaves it no frame": scripted(
        **SOA, procedure=TWO | {"levels": [0.1]}
    ),
    "above the limit of 500,000,000": {"judge": "motion_deg", "stimulus": DOTS, "procedure": TWO},
    "shifted by 30 and 0, leaves the screen": with_flanker(shift_x_deg=30),
    "'D' and 'H' have the same pixels": scripted(
        questions={"q": {"choices": ["D", "H"], "set": {"target.orientation_deg": [0, 180]}}}
    ),
    "goes to target.size_deg, and changes no pixel": scripted(**BAR, set={"target.size_deg": "level"}, procedure=TWO),
}


@pytest.mark.parametrize("message", CANNOT_BE_SHOWN)
def test_what_the_screen_cannot_show_is_refused(keyboard, message):
    design(keyboard, **one_stage(t=CANNOT_BE_SHOWN[message]))
    with pytest.raises(UserError, match=f"task 't'.*{message}"):
        keyboard.preview()


def test_one_who_has_begun_goes_on_with_a_scene_that_is_too_short_for_a_new_screen(keyboard):
    configure(keyboard, trial={"stimulus_s": 0.005}, procedure={"trials": 2})
    for label in ("p1", "p2"):
        keyboard.enroll(label)
    keyboard.run("p1", headless=True)
    configure(keyboard, "rig.toml", screen={"refresh_hz": 60})
    assert set(keyboard.run("p1", headless=True)["stimulus_s"]) == {0.01667}
    with pytest.raises(UserError, match="no frame at 60 Hz"):
        keyboard.run("p2", headless=True)

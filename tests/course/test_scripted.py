"""Tasks that write their own scenes, and the one way through a session."""

import random
from collections import Counter

import pytest
from helpers import first_task, one_stage, scripted
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from vplab_core.errors import UserError
from vplab_core.settings import validate
from vplab_course.attempts import SessionState, example_attempt
from vplab_course.criterion import Tally, TrainingScore, decide
from vplab_course.design import Design
from vplab_course.schedule import Schedule, plan_trials
from vplab_course.session import Announcement, BlockOver, Session
from vplab_course.task import TrialValues
from vplab_course.trial import Answer, Outcome, Result, Trial

from vplab.presets import PRESETS

WAIT = {"name": "wait", "duration_s": 0.1}
FLASH = {"name": "flash", "duration_s": 0.1, "show": ["target"]}
LETTER = scripted()["questions"]["letter"]
CHECK = {"choices": ["up", "down"], "check": True, "set": {"target.orientation_deg": [0, 10]}}


def course_of(task, **keys):
    return validate(Design, one_stage(t=task) | keys, "study.toml").examples[0].course


def task_of(**keys):
    return course_of(scripted(**keys)).tasks[0]


def shown(task, field, **draw):
    """Return a field of each element of each scene that has any."""
    scenes = task.scenes_of(TrialValues(**draw))
    return [[each.stimulus.values()[field] for each in scene.elements] for scene in scenes if scene.elements]


def test_odd_one_of_three_adds_the_level_to_a_varied_value():
    stimuli = {name: {"kind": "gabor", "eccentricity_deg": 5, "direction_deg": 120 * n} for n, name in enumerate("abc")}
    odd = {f"{name}.orientation_deg": ["+level" if name == other else "same" for other in "abc"] for name in "abc"}
    task = task_of(
        scenes=[FLASH | {"show": list("abc")}],
        stimuli=stimuli,
        set={},
        vary={"b.orientation_deg": [0, 10]},
        procedure={"start": 20},
        questions={"odd": {"choices": [1, 2, 3], "set": odd}},
    )
    assert shown(task, "orientation_deg", level=5, choice=0) == [[5, 0, 0]]
    assert shown(task, "orientation_deg", level=5, choice=1, variant=1) == [[0, 15, 0]]
    assert (task.chance, task.keys, task.procedure.max) == (1 / 3, ["1", "2", "3"], 90)


def test_defaults_reach_the_stimuli_that_have_the_field_and_like_reaches_every_key():
    stimuli = {"target": {"kind": "letter"}, "cue": {"kind": "bar", "shift_y_deg": 3}}
    first = scripted(stimuli=stimuli, scenes=[FLASH | {"show": ["target", "cue"]}])
    design = one_stage(a=first, b={"like": "a", "stimuli": {"cue": {"width_deg": 0.3}}}, c={"judge": "contrast"})
    design["tasks"]["c"]["procedure"] = {"start": 0.1}
    a, b, c = Design(**design, stimulus={"length_deg": 2, "size_deg": 1.5}).examples[0].course.tasks
    assert (a.stimuli["cue"].length_deg, a.stimuli["target"].size_deg, c.stimulus.size_deg) == (2, 1.5, 1.5)
    assert b.stimuli == a.stimuli | {"cue": a.stimuli["cue"].model_copy(update={"width_deg": 0.3})}


@pytest.mark.parametrize(
    ("refresh_hz", "asked", "frames"), [(60, 0.105, (1, 5)), (120, 0.105, (2, 11)), (60, 0.001, (1, 1))]
)
def test_an_soa_counts_whole_frames_from_the_targets_onset(refresh_hz, asked, frames):
    task = first_task("texture")
    draw = TrialValues(task.shown(asked, refresh_hz), refresh_hz=refresh_hz)
    _, target, blank, mask, *_ = task.scenes_of(draw)
    assert (target.duration_s * refresh_hz, blank.duration_s * refresh_hz) == pytest.approx(frames)
    assert draw.level == pytest.approx(sum(frames) / refresh_hz)
    assert task.values(draw)["mask_soa_s"] == pytest.approx(draw.level, abs=1e-5)
    assert [scene.exact for scene in (target, blank, mask)] == [True] * 3


def test_the_table_has_the_soa_where_only_the_blank_is_the_level():
    scenes = [FLASH, {"name": "gap"}, FLASH | {"name": "mask"}]
    task = task_of(scenes=scenes, set={"gap.duration_s": "level"})
    values = task.values(TrialValues(0.05, refresh_hz=60))
    assert (values["gap_duration_s"], values["mask_soa_s"]) == (0.05, 0.15)


def test_nothing_but_the_stimuli_tells_the_answer():
    places = {"where": {"choices": ["centre", "aside"], "set": {"target.eccentricity_deg": [0, 5]}}}
    task = task_of(scenes=[WAIT, FLASH], questions=places)
    centre, aside = (
        [scene._replace(elements=()) for scene in task.scenes_of(TrialValues(0.5, choice))] for choice in (0, 1)
    )
    assert centre == aside
    assert centre[1].fixation is None


@pytest.mark.parametrize("preset", PRESETS)
def test_a_trial_survives_json_and_names_no_answer(preset):
    adapter = TypeAdapter(Trial)
    task = first_task(preset)
    attempt = example_attempt(task, 60)
    assert adapter.validate_json(adapter.dump_json(attempt.trial)) == attempt.trial
    other = attempt.trial._replace(scenes=task.scenes_of(attempt.trial_values._replace(choice=1)))
    without_stimuli = [
        trial._replace(scenes=[each._replace(elements=()) for each in trial.scenes]) for trial in (attempt.trial, other)
    ]
    assert without_stimuli[0] == without_stimuli[1]


def test_a_result_survives_json():
    result = Result(3, 1, {"letter": Answer(2, 0.5, "window")}, {"flash": 1.5}, Outcome.LATE, {"dropped_frames": 1})
    assert TypeAdapter(Result).validate_json(TypeAdapter(Result).dump_json(result)) == result


@given(st.integers(2, 10), st.integers(1, 25), st.integers(0, 1000))
def test_each_choice_and_each_checks_is_right_equally_often(count, repeats, seed):
    letters = list("CDHKNORSVZ"[:count])
    questions = {"letter": {"choices": letters, "set": {"target.text": letters}}, "tilt": CHECK}
    constant = {"kind": "constant", "levels": [0.1, 0.2, 0.4], "repeats": repeats}
    course = course_of(scripted(questions=questions, procedure=constant))
    planned_trials = plan_trials(course.stages[0], course.tasks, random.Random(seed))

    def spread(values, options):
        counts = [Counter(values)[option] for option in range(options)]
        return max(counts) - min(counts)

    assert len(planned_trials) == 3 * repeats
    assert spread([planned.choice for planned in planned_trials], count) <= 1
    for level in constant["levels"]:
        assert spread([planned.choice for planned in planned_trials if planned.level == level], count) <= 1
        assert (
            spread(
                [planned.checks[0] for planned in planned_trials if (planned.level, planned.choice) == (level, 0)], 2
            )
            <= 1
        )


def test_with_more_variants_than_trials_none_goes_with_an_answer():
    course = course_of(scripted(vary={"target.shift_x_deg": list(range(16))}))
    tracks = (plan_trials(course.stages[0], course.tasks, random.Random(seed)) for seed in range(300))
    assert len({(planned.variant, planned.choice) for track in tracks for planned in track}) == 16 * 4


def test_quest_and_the_criterion_take_their_chance_from_the_question():
    quest = task_of(procedure={"kind": "quest+", "min": 0.01, "max": 1}).procedure
    assert quest.p_correct(1e-9, 1) == pytest.approx(0.25)
    assert quest.percent_correct == pytest.approx(71.14, abs=0.01)
    tally = TrainingScore(Tally(40, 100), Tally(10, 25))
    assert [decide([tally], None, 5, chance).flag for chance in (0.5, 0.4, 0.25)] == [
        "answers look reversed",
        "answers are at chance",
        None,
    ]


def session_of(task, journal):
    course = course_of(task)
    (stage,), tasks = course.stages, list(course.tasks)
    planned_trials = plan_trials(stage, tasks, random.Random(1))
    schedule = Schedule(stage, tasks, procedures=[tasks[0].procedure], seed=1, trials=planned_trials)
    return Session(SessionState(schedule), refresh_hz=60, journal=lambda scored: journal.append(scored) or len(journal))


def answer(session, trial, wrong=()):
    right = session.attempt.right
    return Result(
        trial.number,
        trial.attempt,
        {name: Answer((right[name] + (name in wrong)) % 2 if name in wrong else right[name]) for name in right},
    )


def test_a_step_stays_until_it_is_done_and_a_result_counts_once():
    session = session_of(scripted(), journal := [])
    assert isinstance(session.next(), Announcement)
    assert session.next() is session.next()
    session.dismiss()
    first = session.next()
    assert session.next() is first
    result = answer(session, first)
    assert (session.submit(result), session.submit(result)) == (1, None)
    assert session.next().number == 2
    assert session.submit(result) is None
    while isinstance(trial := session.next(), Trial):
        session.submit(answer(session, trial))
    assert trial == BlockOver(block=1, blocks=1, is_last=True, score=None)
    session.dismiss()
    assert session.next() is None
    assert [scored.outcome for scored in journal] == ["correct"] * 8


def test_a_failed_check_moves_no_track_and_its_trial_comes_again():
    task = scripted(questions={"tilt": CHECK, "letter": LETTER}, procedure={"start": 0.5, "down": 1, "trials": 8})
    session = session_of(task, journal := [])
    while (step := session.next()) is not None:
        if isinstance(step, Trial):
            session.submit(answer(session, step, wrong=["tilt"] * (len(journal) == 1)))
        session.dismiss()
    assert [scored.outcome for scored in journal] == ["correct", "failed_check", *["correct"] * 7]
    assert journal[0].attempt.level > journal[1].attempt.level == journal[2].attempt.level
    assert [told.said for told in journal[1].feedback] == ["wrong", "right"]


@pytest.mark.parametrize("valid", [0, 0.5, 0.8, 1])
def test_that_share_of_the_feedback_is_true_and_all_of_it_in_practice(valid):
    constant = {"kind": "constant", "levels": [0.5], "repeats": 1000}
    session = session_of(scripted(procedure=constant, trial={"feedback_valid": valid}, practice=20), journal := [])
    while (step := session.next()) is not None:
        if isinstance(step, Trial):
            session.submit(answer(session, step))
        session.dismiss()
    told = [scored.feedback[0] for scored in journal]
    assert {each.said for each in told[:20]} == {"right"}
    assert sum(each.said == "right" for each in told[20:]) / 1000 == pytest.approx(valid, abs=0.06 * (0 < valid < 1))
    assert (max(each.in_row for each in told) > 0) == (valid == 1)  # or a tone's loudness would give the truth away


def asking(**keys):
    return {"questions": {"letter": LETTER | keys}}


EARLIER = {"threshold": "t", "stage": "pre"}
REFUSED = {
    "set.targt.contrast: there is no stimulus or scene 'targt'. Did you mean 'target'": {
        "set": {"targt.contrast": "level"}
    },
    "has no field 'contrst' that can be set. Did you mean 'contrast'": {"set": {"target.contrst": "level"}},
    "a scene has no field 'duration'": {"set": {"flash.duration": "level"}},
    "set.target.text has 3 values, and there are 4 choices": asking(set={"target.text": list("DHK")}),
    "set.target.text is no list": asking(set={"target.text": "D"}),
    "the choices 'H' and 'K' look the same": asking(set={"target.text": list("DHHN")}),
    "the choices 'D' and 'N' look the same": asking(set={"target.orientation_deg": [0, 90, 180, 360]}),
    "the choices 'D' and 'H' look the same": asking(set={"target.direction_deg": [0, 90, 180, 270]}),
    "keys has 'f' for two choices": asking(keys=["f", "g", "F", "j"]),
    "keys has 2 keys, and there are 4 choices": asking(keys=["f", "j"]),
    "choices has a name twice": asking(choices=["a", "A", "b", "c"]),
    "signal names one of the two choices": asking(signal="D"),
    "opens = 'flsh' is no scene. Did you mean 'flash'": asking(opens="flsh"),
    "keys and opens are for answers by key": asking(answer="click", opens="flash"),
    "'E' is none of.*That is on a trial with": asking(set={"target.text": list("DHKE")}),
    "no question is scored": asking(check=True),
    "are all scored. Mark all but one": {"questions": {"letter": LETTER, "tilt": CHECK | {"check": False}}},
    "column response_time already": {"questions": {"response": LETTER}},
    "nothing takes the level": {"set": {}},
    "differ in their unit": {"set": {"target.contrast": "level", "target.size_deg": "level"}},
    "undoes vary.target.contrast": {"vary": {"target.contrast": [0.1, 0.2]}},
    "adds the level to a field that holds no number": {"set": {"target.stroke_deg": "+level"}},
    "shows 'other', and there is no such stimulus": {"scenes": [FLASH | {"show": ["target", "other"]}]},
    "no scene shows stimuli.target": {"scenes": [WAIT]},
    "scene 'flash' has no duration_s": {"scenes": [{"name": "flash", "show": "target"}]},
    "since = 'flash' is no earlier scene": {"scenes": [WAIT | {"since": "flash"}, FLASH]},
    "which another scene has": {"scenes": [FLASH, FLASH]},
    "scenes.*at most 32": {"scenes": [FLASH | {"name": f"s{n}"} for n in range(33)]},
    "stimuli.*at most 32": {"stimuli": {f"s{n}": {} for n in range(33)}},
    "above the limit of 2,000": {
        "vary": {"target.shift_x_deg": list(range(16)), "target.shift_y_deg": list(range(16))},
        "questions": {"letter": LETTER, "tilt": CHECK},
    },
    "there is no setting 'stimuli.target.sise_deg'": {"stimuli": {"target": {"kind": "letter", "sise_deg": 1}}},
    "judge is for a task with judge": {"judge": "contrast"},
    "trial.stimulus_s is for a task with judge": {"trial": {"stimulus_s": 0.1}},
    "stimulus.size_deg reaches no stimulus": {"stimulus": {"size_deg": 2}},
    "the first must show no stimulus": {"trial": {"fixation": "tracked"}, "scenes": [FLASH]},
    "one question with two choices": {"trial": {"answer": "gaze"}},
    "gives the true score": {"trial": {"feedback": "block", "feedback_valid": 0.5}},
    "zero_trials is for a task with judge": {"procedure": {"kind": "constant", "levels": [0.5], "zero_trials": 2}},
    "procedure.chance = 0.5, and the question's is 0.25": {
        "procedure": {"kind": "quest+", "min": 0.1, "max": 1, "chance": 0.5}
    },
    "odd.cells has \\[8, 1\\]": {"stimuli": {"target": {"kind": "array", "odd": {"cells": [[8, 1]], "contrast": 0}}}},
    "like leads back": {"like": "t"},
    "needs that threshold itself": {"stimuli": {"target": {"kind": "letter", "size_deg": EARLIER}}},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_task_that_cannot_work_is_refused_with_its_key(message):
    with pytest.raises(UserError, match=f"(?s)study.toml.*tasks.t.*{message}"):
        course_of(scripted(**REFUSED[message]))


@pytest.mark.parametrize(
    ("source", "stage", "message"),
    [
        ({}, "training", "no earlier stage of that name has that task"),
        ({}, "first", "no earlier stage of that name has that task"),
        ({"procedure": {"kind": "constant", "levels": [0.5]}}, "pre", "whose levels are constant"),
        ({"split": {"stimuli": {"target": {"size_deg": [1, 2]}}}}, "pre", "must name one condition"),
    ],
)
def test_a_threshold_that_no_earlier_stage_measures_is_refused(source, stage, message):
    taker = scripted(stimuli={"target": {"kind": "letter", "size_deg": {"threshold": "a", "stage": stage}}})
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["a"]},
        {"name": "training", "kind": "training", "tasks": ["a", "b"]},
    ]
    with pytest.raises(UserError, match=f"stimuli.target.size_deg.*{message}"):
        validate(Design, {"tasks": {"a": scripted(**source), "b": taker}, "stages": stages}, "study.toml")

"""The words follow an edit of study.toml, but never so as to contradict the course that a person keeps."""

import pytest
from helpers import configure, design, person
from vplab_participants.journals.entries import Began

STAGE = {"name": "day", "kind": "training", "tasks": ["tilt"], "sessions": 5}


def tilt(instructions, direction_deg="$side"):
    stimulus = {"eccentricity_deg": 5, "direction_deg": direction_deg}
    return {"tilt": {"judge": "orientation_deg", "stimulus": stimulus, "instructions": instructions}}


def groups(name="a", **values):
    return [{"name": name, "values": values}]


@pytest.fixture
def begun(keyboard):
    design(keyboard, groups=groups(side=0, word="right"), tasks=tilt("Look $word."), stages=[STAGE])
    configure(keyboard, procedure={"start": 5, "trials": 2}, instructions={"welcome": "Side: $word"})
    keyboard.enroll("p1")
    keyboard.run("p1", headless=True)
    return keyboard


def told(study):
    study.run("p1", headless=True)
    (sitting,) = person(study, "p1").sessions[-1].events(Began)
    return sitting.instructions["welcome"], sitting.task_instructions["tilt"]


REWORDED = {"tasks": tilt("See $word."), "instructions": {"welcome": "Hi: $word"}}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (REWORDED | {"groups": groups(side=180, word="left")}, ("Hi: right", "See right.")),
        (REWORDED | {"groups": groups("b", side=180, word="left")}, ("Hi: right", "Look right.")),
        ({"groups": groups(side=0, word="rechts"), "procedure": {"trials": 3}}, ("Side: rechts", "Look rechts.")),
        ({"groups": groups(word="left"), "tasks": tilt("To the left.", 180)}, ("Side: right", "Look right.")),
        (REWORDED | {"stages": [STAGE | {"feedback": False}]}, ("Hi: right", "Look right.")),
        (
            {"groups": groups(side=180, way="left"), "tasks": tilt("$way"), "instructions": {"welcome": "$way"}},
            ("Side: right", "Look right."),
        ),
    ],
    ids=["values", "renamed", "words alone", "stimulus", "feedback", "new name"],
)
def test_the_words_fit_what_the_person_is_shown(begun, edit, expected):
    configure(begun, **edit)
    assert [told(begun), told(begun)] == [expected] * 2


def test_the_operator_hears_what_is_held_back_and_a_groups_new_name_frees_it(begun, cli):
    configure(begun, groups=groups("b", side=0, word="right"), **REWORDED)
    assert "--group NAME" in " ".join(cli("run", begun.folder, "p1", "--headless")[1].split())
    begun.amend("p1", group="b")
    assert told(begun) == ("Hi: right", "See right.")
    configure(begun, tasks=tilt("To the left.", 180))
    assert "keep their instructions for tilt" in " ".join(cli("run", begun.folder, "p1", "--headless")[1].split())


def test_one_whose_values_are_not_on_record_keeps_the_words_that_they_had(begun, monkeypatch):
    monkeypatch.setattr("vplab_participants.rewording._recorded_values", lambda person: {})
    configure(begun, groups=groups(side=180, word="left"), **REWORDED)
    assert told(begun) == ("Side: right", "Look right.")


def test_a_reworded_task_is_no_new_task(begun, sit_down):
    configure(begun, **REWORDED)
    _, scenes = sit_down(begun, rehearsal=True)
    texts = [scene.text for scene in scenes]
    assert "See right." in texts
    assert not any(text.startswith(("The next task", "The task stays")) for text in texts)

"""A group that is renamed in study.toml, and its people."""

import itertools

import pytest
from helpers import TWO_GROUPS, configure, group, person, reshape

from vplab import UserError

RENAMED = [TWO_GROUPS[0] | {"name": "steady"}, TWO_GROUPS[1]]
EDITS = {
    "a setting": lambda study: configure(study, stimulus={"size_deg": 2}),
    "a stage less": lambda study: reshape(study, tests={}),
    "the values": lambda study: configure(study, groups=[group("steady", [4, 9]), group("varied", [4, 9], [1, 2])]),
}


@pytest.fixture
def begun(tiny):
    tiny.enroll("p1", group="fixed")
    tiny.run("p1", headless=True)
    return tiny


@pytest.mark.parametrize("edit", EDITS)
def test_people_take_the_new_name_and_keep_their_course_whatever_else_was_edited(begun, edit):
    course = person(begun, "p1").course
    configure(begun, groups=RENAMED)
    EDITS[edit](begun)
    with pytest.raises(UserError, match="'steady' is more like"):
        begun.amend("p1", group="varied")
    begun.amend("p1", group="steady")
    begun.run("p1", headless=True)
    assert (person(begun, "p1").group, person(begun, "p1").course) == ("steady", course)


def test_a_group_that_ran_beside_theirs_is_no_new_name_for_it(tiny, monkeypatch):
    days = (f"2025-01-{day:02d}T10:00:00+00:00" for day in itertools.count(1))
    monkeypatch.setattr("vplab_participants.register.timestamp", lambda: next(days))
    tiny.enroll("p2", group="varied")
    tiny.enroll("p1", group="fixed")
    tiny.run("p1", headless=True)
    configure(tiny, groups=TWO_GROUPS[1:])
    with pytest.raises(UserError, match="has another course"):
        tiny.amend("p1", group="varied")


def test_an_excluded_session_can_come_back_under_the_new_name(begun):
    begun.exclude("p1", session=1, reason="a slip")
    configure(begun, groups=RENAMED)
    begun.amend("p1", group="steady")
    begun.exclude("p1", session=1, reason="meant another", undo=True)
    assert begun.status("p1")["sessions"].item() == 1


def test_the_counterbalancing_outlasts_a_new_name_even_if_it_has_gained_a_value(keyboard):
    rows = [{"here": 45}, {"here": 225}]
    stages = [{"name": "day", "kind": "training", "tasks": ["tilt"]}]
    configure(keyboard, groups=[{"name": "a"}], counterbalance=rows, stages=stages, procedure={"trials": 2})
    configure(keyboard, stimulus={"direction_deg": "$here"})
    labels = [f"p{number}" for number in range(4)]
    for label in labels:
        keyboard.enroll(label)
    keyboard.run("p0", headless=True)
    dealt = {label: person(keyboard, label).counterbalance for label in labels}
    configure(keyboard, groups=[{"name": "b"}])
    for label in sorted(labels, key=lambda label: dealt[label]["here"]):
        keyboard.amend(label, group="b")
    assert {label: person(keyboard, label).counterbalance for label in labels} == dealt
    rows = [row | {"far": 3} for row in rows]
    configure(keyboard, groups=[{"name": "c"}], counterbalance=rows, stimulus={"eccentricity_deg": "$far"})
    keyboard.amend("p0", group="c")
    assert person(keyboard, "p0").counterbalance == dealt["p0"]

"""Sessions through the server: the booth's trials, and none lost or repeated."""

import json
import random

import numpy as np
import pytest
from browsing import LAPTOP, frames_of, leans_left
from helpers import ANSWERED, beh, configure, copy_of, design, journal_path, one_stage, person, scripted
from vplab_experiment.screen.luminance import Palette, nominal
from vplab_experiment.screen.pictures import Painter, Picture
from vplab_experiment.web.pen import PagePen
from vplab_participants.journals import journal
from vplab_participants.journals.entries import AttemptRow, Began
from vplab_stimuli.geometry import Screen

from vplab import UserError


def entries(study, label="p1", session=1):
    lines = journal.read_rest(journal_path(study, label, session))
    return [{key: value for key, value in line.items() if key not in ("at", "time_s")} for line in lines]


def films(trial):
    return [part for scene in trial["scenes"] for part in scene["parts"] if part["shape"] == "film"]


def test_the_frames_are_the_booths_and_the_right_answer_is_only_in_them(site):
    volunteer = site.volunteer("p1")
    volunteer.begin()
    state = person(site.study, "p1").sessions[0].replay()
    (scene,) = (scene for scene in state.next_attempt(60).trial.scenes if scene.elements)
    screen = Screen(**{key: LAPTOP[key] for key in LAPTOP.keys() & Screen.model_fields.keys()})
    (picture,) = Painter(screen, Palette(nominal(2.2)), 60).pictures(scene)
    assert np.array_equal(frames_of(films(volunteer.last)[0]), picture.frames)
    seen = set()
    while volunteer.last["kind"] != "end":
        choice = 0
        if volunteer.last["kind"] == "trial":
            (film,) = films(volunteer.last)
            choice = 0 if leans_left(frames_of(film)[0]) else 1
            film["packed"] = ""
            seen.add(json.dumps(volunteer.last | {"number": 0}))
        volunteer.step(choice=choice)
    table = beh(site.study, "p1")
    assert set(table["answer"]) == {"clockwise", "counterclockwise"}
    assert len(seen) == 1
    assert set(table["outcome"]) == {"correct"}
    assert (set(table["source"]), set(table["response_clock"])) == ({"online"}, {"browser"})


@pytest.mark.parametrize("highest", [0, 1, 2, 255])
@pytest.mark.parametrize("count", [1, 3])
def test_frames_are_packed_without_loss(highest, count):
    frames = np.uint8(255) - np.random.default_rng(0).integers(0, highest, (count, 5, 7), np.uint8, endpoint=True)
    assert np.array_equal(frames_of(PagePen().film(Picture(list(frames), (0.5, 0.5), clipped=0))), frames)


def test_gamma_and_distance_decide_the_pixels(site):
    volunteer = site.volunteer("p1")
    sizes = []
    for gamma, distance_cm in [(1.8, 40.0), (2.6, 80.0)]:
        reply = volunteer.begin(distance_cm=distance_cm, browser=LAPTOP["browser"] | {"gamma": gamma})
        assert reply["look"]["background"] == [round(255 * (39.5 / 120) ** (1 / gamma))] * 3
        pixels = frames_of(films(volunteer.last)[0])[0]
        assert np.mean(120 * (pixels / 255) ** gamma) == pytest.approx(39.5, rel=0.03)
        sizes.append(len(pixels))
    assert sizes[1] / sizes[0] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("feedback", ["screen", "block"])
def test_a_step_sent_twice_or_across_a_restart_gives_the_journal_of_an_unbroken_run(tilt, site_of, feedback):
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "blocks": 2}]
    configure(tilt, trial={"reference": "reminders", "feedback": feedback}, stages=stages)
    tilt.enroll("p1", eligible=True, consent=True)
    token = tilt.invite("p1").partition("#")[2]
    found = []
    for study, is_shaken in [(copy_of(tilt, "calm"), False), (tilt, True)]:
        site = site_of(study)
        volunteer = site.visitor(token)
        volunteer.begin()
        replies = []
        while volunteer.last["kind"] != "end":
            step = volunteer.next_step(choice=volunteer.serial % 2, again=volunteer.serial == 2)
            if is_shaken:
                if volunteer.serial % 2:
                    site.restart()
                first = volunteer.ask("step", step)
                assert volunteer.ask("step", step)["shows"][-1] == first["shows"][-1]
                site.restart()
            reply = volunteer.step(step)
            replies.append([show for show in reply["shows"] if show["kind"] != "wait"])
        found.append((entries(study), replies))
    assert found[0] == found[1]
    events = [entry["event"] for entry in found[1][0]]
    assert [events.count(name) for name in ("sitting", "practice_repeated", "finished")] == [1, 1, 1]


def test_an_answer_cannot_be_changed_by_sending_another(site):
    volunteer = site.volunteer("p1")
    volunteer.begin()
    first, changed = volunteer.next_step(choice=0), volunteer.next_step(choice=1)
    volunteer.step(first)
    before = entries(site.study)
    assert volunteer.ask("step", changed) == volunteer.reply
    site.restart()
    assert volunteer.post("step", changed).status_code == 422
    assert entries(site.study) == before
    volunteer.step()


def test_a_second_page_takes_over_and_gets_no_second_look(site):
    first = site.volunteer("p1")
    first.begin()
    second = site.visitor(first.token)
    second.begin()
    refused = first.post("step", first.next_step())
    assert (refused.status_code, "another tab" in refused.json()["text"]) == (409, True)
    assert films(second.last) != films(first.last)
    second.step()
    rows = person(site.study, "p1").sessions[0].events(AttemptRow)
    assert [(row.trial, row.outcome == "interrupted") for row in rows] == [(1, True), (2, False)]


def test_a_failed_write_is_tried_again_and_counts_once(site, monkeypatch, capsys):
    volunteer = site.volunteer("p1")
    volunteer.begin()
    step = volunteer.next_step()

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(journal.Appender, "append", full)
        assert volunteer.post("step", step).status_code == 503
    assert "p1 cannot go on" in capsys.readouterr().out
    volunteer.step(step)
    assert [entry["event"] for entry in entries(site.study)] == ["sitting", "attempt"]


def test_a_result_that_could_not_come_of_its_trial_is_refused(site):
    volunteer = site.volunteer("p1")
    volunteer.begin()
    good = volunteer.next_step()
    (name,) = good["presented"]["answers"]
    wrongs = [
        {"number": 2},
        {"attempt": 2},
        {"answers": {}},
        {"answers": {"other": {"choice": 0, "time_s": 0.3}}},
        {"answers": {name: {"choice": 2, "time_s": 0.3}}},
        {"answers": {name: {"choice": -1, "time_s": 0.3}}},
        {"answers": {name: {"choice": 0, "time_s": 60.0}}},
        {"answers": {name: {"choice": 0, "time_s": -5.0}}},
        {"onsets": good["presented"]["onsets"] | {"=cmd": 1.0}},
        {"aborted": "correct"},
        {"outcome": "correct"},
    ]
    bodies = [good | {"presented": good["presented"] | wrong} for wrong in wrongs]
    bodies += [good | {"presented": None, "practise_again": True}]
    assert {volunteer.post("step", body).status_code for body in bodies} == {422}
    assert len(entries(site.study)) == 1
    volunteer.step(good)


def test_aborts_give_their_reason_then_a_rest_and_move_no_track(site):
    volunteer = site.volunteer("p1")
    volunteer.begin()
    texts = [str(volunteer.step(aborted="late", answers={})["shows"]) for _ in range(5)]
    assert all("Too slow" in text for text in texts)
    assert ["did not count" in text for text in texts] == [False] * 4 + [True]
    assert not person(site.study, "p1").sessions[0].replay().tally(0).total


def test_a_scripted_task_is_answered_by_clicks_and_tones_are_journalled(keyboard, site_of):
    study = design(keyboard, **one_stage(letters=scripted(trial={"answer": "click", "feedback": "tone"})))
    volunteer = site_of(study).volunteer("p1")
    assert volunteer.welcome()["tone"]["hz"] == 1000
    volunteer.begin()
    assert len(volunteer.last["scenes"][-1]["boxes"]) == 4
    rng, heard = random.Random(0), []
    while volunteer.last["kind"] != "end":
        heard.append(volunteer.step(choice=rng.randrange(4))["shows"][0]["tone"]["hz"])
    table = beh(study, "p1")
    assert heard == [1000 if outcome == "correct" else 400 for outcome in table["outcome"]]
    assert list(table["tone"] == "low") == [hz == 400 for hz in heard]


def test_the_days_are_kept_in_the_volunteers_own_zone(site, at):
    volunteer = site.volunteer("p1")
    at(0, hour=20)  # 06:00 on 2 March, ten hours to the east
    volunteer.sit(utc_offset_min=600)
    at(1, hour=13)
    assert volunteer.welcome(600)["day"] == "2031-03-03"
    assert volunteer.welcome(840)["next"] == "closed"  # by a clock that is set further east
    assert volunteer.post("begin", LAPTOP).status_code == 409
    at(1, hour=14)
    volunteer.sit(utc_offset_min=600)
    at(3)
    volunteer.sit(utc_offset_min=600)
    assert volunteer.welcome(600)["day"] == "2031-03-07"
    at(6)
    volunteer.sit(utc_offset_min=600)
    assert "finished the study" in volunteer.welcome(600)["text"]
    assert list(site.study.tables()["sessions"]["day"]) == [0, 1, 2, 5]


def test_tests_in_the_booth_and_training_at_home_are_one_sample(site, at, as_if_real, tmp_path):
    study = site.study
    configure(study, online={"stages": ["training"]})
    volunteers = {label: site.volunteer(label) for label in ("p1", "p2", "p3")}
    for label, volunteer in volunteers.items():
        at(0)
        assert "in the lab" in volunteer.welcome()["text"]
        study.run(label, headless=True)
        at(1)
        volunteer.begin()
        with pytest.raises(UserError, match="began session 2 online"):
            study.run(label, headless=True)
        volunteer.sit()
        at(2)
        volunteer.sit(**{"width_px": 2560, "height_px": 1440} if label == "p2" else {})
        at(5)
        assert "in the lab" in volunteer.welcome()["text"]
        study.run(label, headless=True)
    tables = study.tables()
    for table in (tables["sessions"], tables["measures"], study.trials()):
        assert list(table.groupby("session")["source"].agg(set)) == [{"booth"}, {"online"}, {"online"}, {"booth"}]
    study.export(tmp_path / "shared")
    for each in (study, type(study)(tmp_path / "shared")):
        page = each.report().read_text("utf-8")
        assert "3 people were analysed" in page
        assert "which can pass for learning: p2." in page
        assert "bank card (34 cm wide)" in page
        assert "Scientific Reports" in page
        assert "Sessions of “training” were taken online." in page


def test_people_who_only_sit_online_are_paid_balanced_and_reported(tilt, site_of, monkeypatch):
    configure(tilt, groups=[{"name": "one"}, {"name": "two"}])
    site = site_of(tilt)
    clock = iter(range(0, 10**9, 10_000))  # each request comes hours after the last
    monkeypatch.setattr("vplab_experiment.web.recorder.time", type("Time", (), {"monotonic": lambda: next(clock)}))
    for number in range(4):
        site.volunteer(f"p{number}").sit()
    status = tilt.status()
    assert list(status["group"].value_counts()) == [2, 2]
    assert set(status["source"]) == {"online"}
    assert set(status["hours"].round(3)) == {0.75}  # five minutes before each of 8 trials and the end
    assert "4 people" in tilt.report().read_text("utf-8")


def test_the_other_commands_act_on_someone_in_the_middle_of_a_sitting(site):
    study = site.study
    one, two = site.volunteer("p1"), site.volunteer("p2")
    for volunteer in (one, two):
        volunteer.begin()
        volunteer.step()
    study.report()
    one.step()
    study.exclude("p1", session=1, reason="the cat")
    assert one.post("step", one.next_step()).status_code == 409
    assert one.begin()["session"] == 2
    study.withdraw("p2", erase=True)
    assert two.post("step", two.next_step()).status_code == 404
    assert not person(study, "p2").leftovers()
    with study._open().register.locking("p1"):  # noqa: SLF001
        assert one.post("step", one.next_step()).status_code == 503
    one.step()
    (sitting,) = person(study, "p1").sessions[1].events(Began)
    assert sitting.rig["screen"]["distance_cm"] == 55
    assert [row.outcome in ANSWERED for row in person(study, "p1").sessions[1].events(AttemptRow)] == [True]


def test_a_screen_that_will_not_do_is_told_why_and_leaves_no_session(site):
    configure(site.study, stimulus={"eccentricity_deg": 8, "direction_deg": 90, "size_deg": 3})
    volunteer = site.volunteer("p1")
    assert "30 pictures a second" in volunteer.begin(refresh_hz=30)["unfit"]
    assert "too small" in volunteer.begin(width_px=800, height_px=400, width_cm=12.0)["unfit"]
    assert "too small or too coarse" in volunteer.begin(width_px=8000, height_px=8000, width_cm=5.0)["unfit"]
    assert "about 50 cm" in volunteer.begin(distance_cm=90.0)["advice"]  # 9.7 cm is 9.5° at 58 cm
    assert not person(site.study, "p1").sessions
    assert "shows" in volunteer.begin(distance_cm=50.0)

"""Who gets in: links, consent, open enrolment, and requests that are refused."""

import hashlib
import socket

import httpx
import pytest
from browsing import LAPTOP, served
from helpers import configure, person, snapshot
from starlette.testclient import TestClient
from vplab_experiment.web import server
from vplab_participants.journals.log import Consented

from vplab import UserError

CONSENT = "We record your answers.\n\n<b>Nothing else.</b>"
SHA256 = hashlib.sha256(CONSENT.encode()).hexdigest()
PROLIFIC = {"consent": CONSENT, "open_enrolment": 2, "id_parameter": "PROLIFIC_PID"}


def joining(outside_id, digit, **changes):
    return {"outside_id": outside_id, "sha256": SHA256, "secret": digit * 40, "age": None, "screening": {}} | changes


def files_with(folder, text):
    return [path.name for path, content in snapshot(folder).items() if text.encode() in content]


def test_a_link_opens_one_person_and_all_others_look_alike(site):
    study = site.study
    old, other, gone = (site.volunteer(label) for label in ("p1", "p2", "p3"))
    new = site.visitor(study.invite("p1", url="https://lab.example/study/").removeprefix("https://lab.example/study/#"))
    study.withdraw("p3")
    study.enroll("p4", eligible=True, consent=True)
    secret = new.token.removeprefix("p1-")
    wrong = [old.token, gone.token, f"p2-{secret}", f"p4-{secret}", f"p9-{secret}", f"../p1-{secret}", "p1-", ""]
    before = snapshot(study.folder)
    replies = [site.visitor(token).post("begin", LAPTOP) for token in wrong]
    assert {(reply.status_code, reply.text) for reply in replies} == {(404, replies[0].text)}
    assert snapshot(study.folder) == before
    assert new.welcome()["next"] == other.welcome()["next"] == "session"
    assert not files_with(study.folder, secret)


def test_invite_refuses_one_who_could_not_sit(tilt):
    tilt.enroll("p1", eligible=True)
    with pytest.raises(UserError, match="no record of: consent"):
        tilt.invite("p1")
    configure(tilt, online={"consent": CONSENT})
    assert tilt.invite("p1").startswith("http://127.0.0.1:8000/#p1-")
    for url in ("lab.example", "https://lab.example/?a=1", "javascript:alert(1)"):
        with pytest.raises(UserError, match="--url"):
            tilt.invite("p1", url=url)
    tilt.amend("p1", consent=False)
    with pytest.raises(UserError, match="no record of: consent"):
        tilt.invite("p1")


def test_consent_comes_first_is_logged_and_is_asked_again_when_its_text_changes(site, at):
    configure(site.study, online={"consent": CONSENT}, enrolment={"consent_version": "v2"})
    volunteer = site.volunteer("p1", consent=None)
    assert volunteer.welcome()["text"] == CONSENT
    volunteer.ask("consent", {"sha256": "of another text"})
    assert volunteer.post("begin", LAPTOP).status_code == 409
    volunteer.ask("consent", {"sha256": SHA256})
    who = person(site.study, "p1")
    (entry,) = who.events(Consented)
    assert (entry.sha256, entry.at[:10], who.details.consent_version) == (SHA256, "2031-03-01", "v2")
    assert entry.text == CONSENT
    volunteer.begin()
    site.study.amend("p1", consent=False)
    assert volunteer.post("step", volunteer.next_step()).status_code == 403
    configure(site.study, online={"consent": "Now we record more."})
    volunteer.ask("consent", {"sha256": volunteer.welcome()["sha256"]})
    assert volunteer.post("begin", LAPTOP).status_code == 403


def test_open_enrolment_has_a_cap_and_an_outside_id_is_no_password(site):
    visitor = site.visitor()
    assert visitor.post("join", joining("abc", "1")).status_code == 403
    configure(site.study, online=PROLIFIC)
    assert visitor.ask("form", {"outside_id": "abc"})["text"] == CONSENT
    assert visitor.ask("join", joining("abc", "1")) == visitor.ask("join", joining("abc", "1"))
    assert "joined already" in visitor.post("join", joining("ABC", "2")).json()["text"]
    assert "site on which you found it" in visitor.post("join", joining(None, "2")).json()["text"]
    assert visitor.post("join", joining("=cmd|", "2")).status_code == 422
    assert visitor.post("join", joining("def", "2", sha256="other")).status_code == 422
    assert site.visitor(visitor.ask("join", joining("def", "2"))["token"]).welcome()["next"] == "session"
    assert "no new volunteers" in visitor.post("join", joining("ghi", "3")).json()["text"]
    site.study.withdraw("w001")
    assert visitor.post("join", joining("abc", "4")).status_code == 403
    assert visitor.ask("join", joining("ghi", "3"))["token"].startswith("w003-")


def test_one_who_fails_screening_is_only_counted(site):
    screening = {"glasses": {"question": "Do you have your glasses?", "accept": ["certainly"]}}
    configure(site.study, online=PROLIFIC, enrolment={"age": [18, 40], "screening": screening})
    visitor = site.visitor()
    form = visitor.post("form", {"outside_id": "abc123"})
    assert (form.json()["asks_age"], "certainly" in form.text) == (True, False)
    assert visitor.post("join", joining("abc123", "1")).status_code == 422
    refused = visitor.post("join", joining("abc123", "1", age=17, screening={"glasses": "certainly"}))
    assert "cannot take part" in refused.json()["text"]
    assert site.study.status().empty
    assert (len(files_with(site.study.folder, "failed screening")), files_with(site.study.folder, "abc123")) == (1, [])
    visitor.ask("join", joining("def", "2", age=20, screening={"glasses": "Certainly"}))


def test_each_days_code_comes_after_its_last_trial_and_the_outside_id_stays_in_the_log(site, at, tmp_path):
    study = site.study
    urls = ["https://panel.example/done?cc=FIRST&who={id}", "", "https://panel.example/done?cc=THIRD"]
    configure(study, online=PROLIFIC | {"return_urls": urls})
    volunteer = site.visitor(site.visitor().ask("join", joining("5f3a9c77", "1"))["token"])
    assert "panel" not in site.client.post("/api/words").text
    codes = []
    for day in range(3):
        at(day)
        volunteer.begin()
        while volunteer.last["kind"] != "end":
            assert "panel" not in str(volunteer.reply) + str(volunteer.welcome())
            volunteer.step()
        codes.append(volunteer.welcome()["return_url"])
    assert codes == [urls[0].format(id="5f3a9c77"), "", urls[2]]
    study.status()
    study.report()
    study.export(tmp_path / "shared")
    assert (files_with(study.folder, "5f3a9c77"), files_with(tmp_path / "shared", "5f3a9c77")) == (["log.jsonl"], [])
    study.withdraw("w001", erase=True)
    assert not files_with(study.folder, "5f3a9c77")


def test_chained_sessions_are_one_visit(site, at):
    stages = [
        {"name": "pre", "kind": "test", "tasks": ["tilt"]},
        {"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "same_day": True},
    ]
    configure(site.study, stages=stages, online={"return_urls": ["https://a.example/1", "https://a.example/2"]})
    volunteer = site.volunteer("p1")
    volunteer.sit()
    assert (volunteer.welcome()["at_once"], volunteer.welcome()["return_url"]) == (True, "")
    volunteer.sit()
    assert volunteer.welcome()["return_url"] == "https://a.example/1"
    at(1)
    volunteer.sit()
    assert volunteer.welcome()["return_url"] == "https://a.example/2"


def test_bad_requests_are_refused_and_disturb_nobody_else(site, monkeypatch):
    rude, calm = site.volunteer("p1"), site.volunteer("p2")
    calm.begin()
    headers = {"Authorization": f"Bearer {rude.token}"}
    bodies = {b"": 422, b"\xff{": 422, b"[" * 20_000: 422, b'{"utc_offset_min": NaN}': 422, b" " * 10**6: 413}
    for content, status in bodies.items():
        assert site.client.post("/api/welcome", content=content, headers=headers).status_code == status
    for change in ({"width_px": 10**6}, {"distance_cm": 0.0}, {"browser": LAPTOP["browser"] | {"engine": "<b>"}}):
        assert rude.post("begin", LAPTOP | change).status_code == 422
    for path in ("/study.toml", "/%2e%2e/study.toml", "/participants/participants.tsv", "/server.py"):
        assert site.client.get(path).status_code == 404
    monkeypatch.setattr(server, "STEPS_PER_S", 0)
    assert [rude.post("welcome", {"utc_offset_min": 0}).status_code for _ in range(20)][-1] == 429
    assert [site.visitor().post("form", {"outside_id": None}).status_code for _ in range(20)][-1] == 429
    calm.step()
    elsewhere = TestClient(site.client.app, client=("another visitor", 1))
    assert "no new volunteers" in elsewhere.post("/api/form", json={"outside_id": None}).text


def test_a_faulty_edit_of_the_design_leaves_the_last_good_one_in_use(site, capsys):
    volunteer = site.volunteer("p1")
    configure(site.study, online={"words": {"title": "Sehen lernen", "language": "de"}})
    assert site.client.post("/api/words").json()["words"]["title"] == "Sehen lernen"
    (site.study.folder / "study.toml").write_text("[online")
    volunteer.sit()
    assert "are not in use" in capsys.readouterr().out


def test_a_backup_folder_that_is_set_while_serving_is_used(site, tmp_path):
    volunteer = site.volunteer("p1")
    volunteer.welcome()
    (tmp_path / "drive").mkdir()
    configure(site.study, "rig.toml", backup_folder=str(tmp_path / "drive"))
    volunteer.sit()
    assert len(list(tmp_path.glob("drive/*/participants/sourcedata/sub-p1/ses-01/journal.jsonl"))) == 1


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"trial": {"fixation": "tracked"}}, "stage 'pre' needs an eye tracker"),
        ({"trial": {"stimulus_s": 0.008}}, "no frame at 50 Hz.*online.min_refresh_hz"),
        ({"trial": {"background": 100}}, "white counts as 120"),
        ({"trial": {"background": 30}, "stimulus": {"contrast": 0.005, "dither": False}}, "too few to show it"),
        ({"online": {"stages": ["traning"]}}, "traning.*training"),
        ({"online": {"open_enrolment": 5}}, "needs a consent text"),
        ({"online": {"return_urls": ["javascript:alert(1)"]}}, "no web address"),
        ({"online": {"return_urls": ["https://a.example/{id}"]}}, "set online.id_parameter"),
    ],
)
def test_a_design_that_no_browser_can_run_is_refused(tilt, changes, says):
    configure(tilt, **changes)
    with pytest.raises(UserError, match=says):
        tilt.serve(port=0)


def test_the_command_serves_this_computer_alone_and_only_once(tilt):
    with served(tilt, "--rehearsal") as (_, link):
        address, token = link.split("/#")
        with httpx.Client(base_url=address, trust_env=False) as client:
            page = client.get("/")
            welcome = client.post(
                "/api/welcome", json={"utc_offset_min": 0}, headers={"Authorization": f"Bearer {token}"}
            )
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        assert welcome.json()["rehearsal"]
        with pytest.raises(UserError, match="being served already"):
            tilt.serve(port=0)
    assert list(tilt.status()["source"]) == ["rehearsal"]
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"on 127\.0\.0\.1.*--port"):
        tilt.serve(port=taken.getsockname()[1])

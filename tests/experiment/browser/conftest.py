import datetime
from contextlib import ExitStack

import pytest
from browsing import LAPTOP, presented
from helpers import design
from starlette.testclient import TestClient
from vplab_core.system.output import Output
from vplab_experiment.web import server

from vplab.people.serving import StudyFiles
from vplab.workspace import Workspace

TILT = {
    "procedure": {"start": 10, "trials": 6},
    "tasks": {"tilt": {"judge": "orientation_deg", "practice": 2}},
    "stages": [
        {"name": "pre", "kind": "test", "tasks": ["tilt"]},
        {"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2, "blocks": 2},
        {"name": "post", "kind": "test", "tasks": ["tilt"], "after_days": 3},
    ],
}


class Site:
    """A study's server, with no socket. A restart forgets all that was in memory."""

    def __init__(self, study, stack):
        self.study = study
        self._stack = stack
        self.restart()

    def restart(self):
        files = StudyFiles(Workspace.open(self.study.folder, Output()))
        self.client = self._stack.enter_context(TestClient(server.application(files.current)))

    def volunteer(self, label, **details):
        self.study.enroll(label, **{"eligible": True, "consent": True} | details)
        return Volunteer(self, self.study.invite(label).partition("#")[2])

    def visitor(self, token=""):
        return Volunteer(self, token)


class Volunteer:
    """Sends what the page sends."""

    def __init__(self, site, token):
        self.site = site
        self.token = token

    def post(self, path, body):
        return self.site.client.post(f"/api/{path}", json=body, headers={"Authorization": f"Bearer {self.token}"})

    def ask(self, path, body):
        response = self.post(path, body)
        assert response.status_code == 200, response.text
        return response.json()

    def welcome(self, utc_offset_min=0):
        return self.ask("welcome", {"utc_offset_min": utc_offset_min})

    def begin(self, **changes):
        self.reply = self.ask("begin", LAPTOP | changes)
        self.serial = 0
        return self.reply

    @property
    def last(self):
        return self.reply["shows"][-1]

    def next_step(self, choice=0, again=False, **changes):
        said = presented(self.last, choice, **changes) if self.last["kind"] == "trial" else None
        which = {key: self.reply[key] for key in ("session", "sitting")}
        return which | {"serial": self.serial + 1, "presented": said, "practise_again": again}

    def step(self, body=None, **changes):
        self.reply = self.ask("step", body or self.next_step(**changes))
        self.serial += 1
        return self.reply

    def sit(self, **screen):
        self.begin(**screen)
        while self.last["kind"] != "end":
            self.step(choice=self.serial % 2)


@pytest.fixture
def tilt(keyboard):
    return design(keyboard, **TILT)


@pytest.fixture
def site_of(monkeypatch):
    monkeypatch.setattr(server, "STEPS_PER_S", 10**9)  # these volunteers answer in no time
    with ExitStack() as stack:
        yield lambda study: Site(study, stack)


@pytest.fixture
def site(tilt, site_of):
    return site_of(tilt)


@pytest.fixture
def at(monkeypatch, on_day):
    """Set the world's clock to an hour of UTC, so many days after 1 March 2031."""

    def move_to(day, hour=10):
        now = datetime.datetime(2031, 3, 1, hour, tzinfo=datetime.UTC) + datetime.timedelta(day)
        clock = type("Clock", (datetime.datetime,), {"now": staticmethod(now.astimezone)})
        monkeypatch.setattr("vplab_experiment.web.volunteer.datetime", clock)
        on_day(day)

    move_to(0)
    return move_to

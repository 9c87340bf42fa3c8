"""The page in Chromium, against a server of its own process. Answers come from the pixels, by real keys and taps."""

import functools
import io
import math
import os
import random
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from browsing import QUIET, frames_of, leans_left, served, set_up
from helpers import ANSWERED, SEED, beh, design, one_stage, person, scripted, start_quickly, wait_for
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from vplab_participants.journals.entries import AttemptRow, Began

ANY_SPEED = {"min_refresh_hz": 20}
BRISK = {"fixation_s": 0.05, "stimulus_s": 0.05, "feedback_s": 0.05, "interval_s": [0.05, 0.05], "response_s": 60}
NO_EXTRAS = {"welcome": "", "try_key": "", "examples": ""}
WATCH_THE_CANVAS = """
const put = CanvasRenderingContext2D.prototype.putImageData;
CanvasRenderingContext2D.prototype.putImageData = function (image, x, y) {
  put.call(this, image, x, y);
  if (document.getElementById("progress").hidden && image !== window.lastImage) {
    window.lastImage = image;
    const { data, width } = this.getImageData(x, y, image.width, image.height);
    window.seen = { width, data };
  }
};
"""
WHAT_IS_SHOWN = """() => {
  const seen = window.seen;
  window.seen = null;
  const card = document.querySelector("#card:not([hidden]) form:not([inert])");
  if (card?.innerText.match(/Continue|keyboard|Thank you|finished|another tab|cannot/)) return { card: card.innerText };
  // As text, because Playwright is slow to pass on a long array.
  if (seen) return { width: seen.width, levels: seen.data.filter((_, index) => index % 4 === 1).join(" ") };
  return !document.getElementById("progress").hidden && { text: document.getElementById("labels").innerText };
}"""
# Playwright's own waits would load a large script after each reload.
ONCE_SOMETHING_IS_SHOWN = f"""async () => {{
  for (const end = Date.now() + 60_000; Date.now() < end; await new Promise((go) => setTimeout(go, 20))) {{
    const now = ({WHAT_IS_SHOWN})();
    if (now) return now;
  }}
  throw Error("Nothing is shown.");
}}"""


@pytest.fixture(scope="module")
def chromium(program):
    """Return the browser that has some flags. Tests share it, each in a context of its own."""
    path = program("chromium")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield functools.cache(
            lambda *flags: playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu", *flags])
        )


@pytest.fixture
def browse(chromium):
    """Open a page. A script's error, or a request to any other computer, fails the test."""
    faults = []

    def watch(page):
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request.url))

    with ExitStack() as contexts:

        def open_page(url, *flags, **options):
            options = {"viewport": {"width": 640, "height": 480}} | options
            context = contexts.enter_context(chromium(*flags).new_context(**options))
            context.set_default_timeout(60_000)
            context.add_init_script(WATCH_THE_CANVAS)
            context.on("page", watch)
            page = context.new_page()
            page.goto(url)
            return page

        yield open_page
    assert not faults


def tilts(study, trials, **keys):
    task = {"judge": "orientation_deg", "procedure": {"start": 20, "min": 1, "down": 2, "trials": trials}}
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "tracks": 1}]
    defaults = {
        "online": ANY_SPEED,
        "trial": BRISK,
        "instructions": NO_EXTRAS,
        "stimulus": {"size_deg": 3, "dither": False},
    }
    return design(study, tasks={"tilt": task}, stages=stages, **defaults | keys)


def shown(page):
    return page.evaluate(ONCE_SOMETHING_IS_SHOWN)


def act(page, now=None):
    """Do what the screen asks for. Return the text of a card that asks for nothing."""
    now = now or shown(page)
    if "levels" in now:
        levels = np.array(now["levels"].split(), int).reshape(-1, now["width"])
        page.keyboard.press("f" if leans_left(levels) else "j")
    elif "text" in now:
        page.keyboard.press("Space")
        page.wait_for_timeout(50)
    elif "With the keyboard" in now["card"]:
        set_up(page)
    elif "Continue" in now["card"]:
        page.keyboard.press("Enter")
    else:
        return now["card"]
    return None


def until_a_trial(page):
    while "levels" not in (now := shown(page)):
        if end := act(page, now):
            return end
    return None


def attempts(study, label="rehearsal001"):
    return [row for session in person(study, label).sessions for row in session.events(AttemptRow)]


def test_an_observer_who_reads_the_canvas_makes_the_staircase_fall(keyboard, browse):
    study = tilts(keyboard, trials=16)
    with served(study, "--rehearsal", start=start_quickly) as (process, link):
        page = browse(link)
        while not (end := act(page)):
            pass
        process.kill()
        said = process.stdout.read()
    assert "That is all for today" in end
    assert "rehearsal001:" in said
    table = beh(study, "rehearsal001").query("outcome in @ANSWERED")
    assert list(table["outcome"]) == ["correct"] * 16
    assert table["level"].iloc[-1] < table["level"].iloc[0] / 3
    assert table["response_time"].between(0, 60).all()
    (sitting, *_) = person(study, "rehearsal001").sessions[0].events(Began)
    assert sitting.rig["screen"]["width_cm"] == pytest.approx(640 * 8.56 / 380, abs=0.05)
    assert sitting.browser.gamma == pytest.approx(math.log(0.5) / math.log(187 / 255), abs=0.01)


@pytest.mark.parametrize(("ratio", "dither"), [(1, False), (1.25, True), (2, False)])
def test_the_screen_has_the_servers_pixels_exactly(keyboard, browse, ratio, dither):
    noise = {"kind": "noise", "size_deg": 4, "eccentricity_deg": 5, "direction_deg": 30, "dither": dither}
    scenes = [{"name": "flash", "duration_s": 20, "show": ["target", "noise"]}]
    task = scripted(scenes=scenes, stimuli={"target": {"kind": "letter", "size_deg": 1}, "noise": noise})
    study = design(keyboard, online=ANY_SPEED, instructions=NO_EXTRAS, **one_stage(letters=task))
    with served(study, "--rehearsal", start=start_quickly) as (_, link):
        # A true ratio, for an emulated one is laid out in CSS pixels. The window's sides are no multiples of it.
        page = browse(
            link, f"--force-device-scale-factor={ratio}", "--window-size=803,601", viewport=None, no_viewport=True
        )
        page.evaluate("() => { Element.prototype.requestFullscreen = undefined; }")
        with page.expect_response("**/api/begin") as begun:
            set_up(page)
        until_a_trial(page)
        assert page.evaluate("devicePixelRatio") == ratio
        width, height = page.evaluate("[canvas.width, canvas.height]")
        screen = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
    parts = begun.value.json()["shows"][-1]["scenes"][0]["parts"]
    film = max((part for part in parts if part["shape"] == "film"), key=lambda part: part["box"]["left"])
    assert film["dither"] == dither
    frames = frames_of(film)
    top, left = height // 2 - film["box"]["top"], width // 2 + film["box"]["left"]
    on_screen = screen[top : top + frames.shape[1], left : left + frames.shape[2]]
    assert frames[0].std() > 5
    assert frames.shape[1] == pytest.approx(4 * 50 * math.radians(1) * ratio * 380 / 8.56, rel=0.05)
    assert any(np.array_equal(on_screen, np.dstack([frame] * 3)) for frame in frames)


@pytest.mark.skipif(sys.platform != "linux", reason="starts its servers by fork")
def test_fifty_reloads_and_kills_lose_and_repeat_no_trial(keyboard, browse):
    trials = 80  # a kill may come with two answers, and a reload with one
    study = tilts(keyboard, trials=trials)
    with served(study, "--rehearsal", start=start_quickly) as (_, link):
        port = int(link.split(":")[2].split("/")[0])
    command = [sys.executable, Path(__file__).with_name("respawning.py"), study.folder, str(port)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    servers = subprocess.Popen(command, env=environment, start_new_session=True, **pipes)

    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    rng = random.Random(SEED)
    with servers:
        try:
            wait_for(is_listening)
            page = browse(link)
            for is_kill in rng.sample([True] * 28 + [False] * 22, 50):
                until_a_trial(page)
                page.keyboard.press(rng.choice("fj") if rng.random() < 0.7 else "x")
                page.wait_for_timeout(rng.uniform(0, 120))
                if is_kill:
                    os.kill(int(servers.stdout.readline()), signal.SIGKILL)
                    page.keyboard.press("f")
                else:
                    wait_for(is_listening)
                    page.reload()
            while not (end := act(page)):
                pass
        finally:
            os.killpg(servers.pid, signal.SIGKILL)
    assert "That is all for today" in end
    (session,) = person(study, "rehearsal001").sessions
    rows = session.events(AttemptRow)
    answered = [row for row in rows if row.outcome in ANSWERED]
    assert sorted(row.trial for row in answered) == list(range(1, trials + 1))
    assert len({(row.trial, row.attempt) for row in rows}) == len(rows)
    track = session.header.schedule.procedures[0].begin()
    for row in answered:
        assert row.level_asked == track.level
        track = track.after(row.level, correct=row.outcome == "correct")


def test_leaving_stuttering_zooming_and_a_second_tab(keyboard, browse):
    study = tilts(keyboard, trials=20, trial=BRISK | {"stimulus_s": 30})
    study.enroll("p1", eligible=True, consent=True)

    def outcomes():
        page.wait_for_timeout(20)
        return [row.outcome for row in attempts(study, "p1")]

    with served(study, start=start_quickly) as (_, address):
        link = study.invite("p1", url=address)
        page = browse(link)
        until_a_trial(page)
        page.evaluate("() => { const end = performance.now() + 200; while (performance.now() < end); }")
        wait_for(lambda: "dropped_frame" in outcomes())
        assert max(row.dropped_frames or 0 for row in attempts(study, "p1")) >= 1
        page.keyboard.press("Escape")
        expect(page.locator("#card")).to_contain_text("paused")
        page.set_viewport_size({"width": 600, "height": 480})
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#card")).to_contain_text("must be measured again")
        until_a_trial(page)
        second = page.context.new_page()
        second.goto(link)
        until_a_trial(second)
        second.close()
        page.keyboard.press("Escape")
        while not (end := until_a_trial(page)):
            page.keyboard.press("Escape")
    assert "another tab" in end
    assert "interrupted" in outcomes()


def test_a_visitor_joins_by_touch_finds_their_blind_spot_and_is_sent_back(keyboard, browse):
    hostile = '<img src=x onerror="document.title=1">'
    online = ANY_SPEED | {
        "consent": f"Wir speichern {hostile}",
        "open_enrolment": 1,
        "id_parameter": "PROLIFIC_PID",
        "return_urls": ["https://panel.example/done?cc=C0DE"],
        "words": {"title": "<i>Sehen</i>", "language": "de", "come_back": "Bis {day}."},
    }
    questions = {
        "letter": scripted()["questions"]["letter"] | {"answer": "click"},
        "sure": {"choices": ["no", "yes"], "keys": ["n", "y"]},
    }
    scenes = [{"name": "flash", "duration_s": 0.05, "show": ["target"]}]
    procedure = {"kind": "constant", "levels": [0.5], "repeats": 1}
    task = scripted(scenes=scenes, questions=questions, procedure=procedure, instructions=hostile)
    stages = [{"name": "training", "kind": "training", "tasks": ["letters"], "sessions": 2}]
    trial = {"response_s": 60, "interval_s": [0.05, 0.05], "feedback": "tone", "feedback_s": 0.05}
    keys = {"online": online, "instructions": NO_EXTRAS, "enrolment": {"age": [18, 99]}, "trial": trial}
    study = design(keyboard, tasks={"letters": task}, stages=stages, **keys)
    with served(study, start=start_quickly) as (_, address):
        page = browse(f"{address}/?PROLIFIC_PID=abc&STUDY_ID=1", has_touch=True)
        replies = []
        page.on("response", lambda response: response.url.endswith(("begin", "step")) and replies.append(response))
        expect(page.locator("#card")).to_contain_text(hostile)
        for box in page.locator("[type=checkbox]").all():
            box.tap()
        page.get_by_label("Your age").fill("30")
        page.get_by_role("button", name="Continue").tap()
        private = page.get_by_label("private link").input_value()
        assert private.startswith(f"{address}/#w001-")
        page.get_by_role("button", name="Continue").tap()
        page.get_by_role("button", name="by touch").tap()
        expect(page.locator("form:has(.bank-card) button")).to_be_disabled()
        page.locator("[type=range]").fill("342")  # 40 px a centimetre
        page.get_by_role("button", name="Continue").tap()
        page.get_by_role("button", name="Continue").tap()
        page.evaluate(BLIND_AT, 40 * 28 * math.tan(math.radians(13.5)))
        page.locator("form:has(canvas) [type=range]").fill("180")
        page.get_by_role("button", name="Continue").tap()
        page.get_by_role("button", name="Play a tone").tap()
        page.get_by_role("button", name="Continue").tap()
        expect(page.locator("#labels")).to_have_text(hostile)
        wait_for(lambda: tap_on_what_is_offered(page, replies[-1].json()["shows"][-1]))
        expect(page.get_by_role("link")).to_have_attribute("href", online["return_urls"][0])
        expect(page.locator("#card")).to_contain_text(re.compile(r"Bis (\w+tag|Mittwoch), \d+\. "))
        assert page.title() == page.inner_text("h1") == "<i>Sehen</i>"
        page.goto(f"{address}/?PROLIFIC_PID=abc&STUDY_ID=2")
        expect(page.locator("#card")).to_contain_text("Bis ")
        assert page.url == private
    (session,) = person(study, "w001").sessions
    answered = [row for row in session.events(AttemptRow) if row.outcome in ANSWERED]
    assert {(row.response, row.questions["sure"].response) for row in answered} == {("K", "yes")}
    (sitting, *_) = session.events(Began)
    assert (sitting.browser.distance_by, sitting.browser.answers_by) == ("blind spot", "pointer")
    assert 28 <= sitting.rig["screen"]["distance_cm"] < 33


BLIND_AT = """(apart) => new MutationObserver(() => {
  const [square, dot] = document.querySelectorAll(".square, .dot");
  if (dot && square.offsetLeft - dot.offsetLeft >= apart) dispatchEvent(new PointerEvent("pointerdown"));
}).observe(document.body, { attributes: true, subtree: true })"""


def tap_on_what_is_offered(page, trial):
    """Tap on the third letter, and then on the last of the keys on the screen. Tell whether the end has come."""
    if page.get_by_role("button", name="by touch").count():  # on a busy computer, the frame rate may change
        set_up(page, by="by touch")
    elif page.locator("#card form:not([inert])").get_by_role("button", name="Continue").count():
        page.get_by_role("button", name="Continue").tap()
    elif trial["kind"] == "trial":
        box = next(scene["boxes"] for scene in trial["scenes"] if scene["boxes"])[2]
        width, height = page.evaluate("[canvas.width, canvas.height]")
        page.touchscreen.tap((width + box["left"] + box["right"]) / 2, (height - box["top"] - box["bottom"]) / 2)
        page.wait_for_timeout(50)
        page.touchscreen.tap(400, 444)
    page.wait_for_timeout(50)
    return page.get_by_role("link").count()

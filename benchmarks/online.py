"""Time the server with 100 people at once, and a session in Chromium over a slow connection against the booth's."""

import asyncio
import io
import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from vplab import Study

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import LAPTOP, QUIET, presented, served, set_up
from helpers import configure

PEOPLE = 100
TRIALS = 50
ARRIVING_S = 20
REACTION_S = 0.5
ROUND_TRIP_MS = 150
ANSWER_IN_TIME = """
const put = CanvasRenderingContext2D.prototype.putImageData;
CanvasRenderingContext2D.prototype.putImageData = function (image, x, y) {
  put.call(this, image, x, y);
  if (!document.getElementById("progress").hidden || image === window.lastImage) return;
  window.lastImage = image;
  (window.onsets ??= []).push(performance.now());
  setTimeout(() => dispatchEvent(new KeyboardEvent("keydown", { key: "f", code: "KeyF" })), REACTION_MS);
};
setInterval(() => dispatchEvent(new KeyboardEvent("keydown", { key: " ", code: "Space" })), 400);
""".replace("REACTION_MS", str(1000 * REACTION_S))


def booth_trial_s(study):
    task = study._open().settings.examples[0].course.tasks[0]  # noqa: SLF001
    return task.mean_seconds(reaction_s=REACTION_S, feedback=True)


async def volunteer(link, trial_s, waits, sizes):
    """Sit at a person's pace, on one connection. HTTP is written by hand, to leave the cores to the server."""
    address = urlsplit(link)
    await asyncio.sleep(random.uniform(0, ARRIVING_S))
    reader, writer = await asyncio.open_connection(address.hostname, address.port)

    async def post(path, body):
        content = json.dumps(body)
        head = f"POST /api/{path} HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {address.fragment}\r\n"
        writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        sizes.append(int(head.split(b"content-length: ")[1].split()[0]))
        return json.loads(await reader.readexactly(sizes[-1]))

    reply = await post("begin", LAPTOP)
    begun = time.perf_counter()
    for serial in range(1, TRIALS + 1):
        await asyncio.sleep(trial_s * random.uniform(0.8, 1.2))
        last = reply["shows"][-1]
        said = presented(last, random.randrange(2)) if last["kind"] == "trial" else None
        start = time.perf_counter()
        reply = await post("step", {"session": 1, "sitting": 1, "serial": serial, "presented": said})
        waits.append((start, time.perf_counter() - start))
    writer.close()
    return begun, start


def crowd(study):
    waits, sizes = [], []
    with served(study) as (process, address):
        for number in range(PEOPLE):
            study.enroll(f"p{number}", eligible=True, consent=True)
        links = [study.invite(f"p{number}", url=address) for number in range(PEOPLE)]
        trial_s = booth_trial_s(study)

        async def everyone():
            return await asyncio.gather(*(volunteer(link, trial_s, waits, sizes) for link in links))

        begins, ends = zip(*asyncio.run(everyone()), strict=True)
        memory = psutil.Process(process.pid).memory_info().rss
    waits = [wait for start, wait in waits if max(begins) < start < min(ends)]  # while all were there
    median, tail = 1000 * np.percentile(waits, [50, 99])
    print(
        f"{PEOPLE} people, {len(waits):,} trials of {np.median(sizes) / 1000:.0f} kB: the next trial came in "
        f"{median:.0f} ms at the median and {tail:.0f} ms at the 99th percentile, with {memory / 1e9:.2f} GB."
    )


def slow_connection(study):
    configure(study, instructions={"try_key": ""}, tasks={"tilt": {"judge": "orientation_deg"}})
    with served(study, "--rehearsal") as (_, link), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        ten_megabits = {"downloadThroughput": 1.25e6, "uploadThroughput": 1.25e6}
        network.send("Network.emulateNetworkConditions", {"offline": False, "latency": ROUND_TRIP_MS} | ten_megabits)
        page.goto(link)
        page.evaluate(f"() => {{ {ANSWER_IN_TIME} }}")
        set_up(page)
        page.wait_for_function(f"() => window.onsets?.length > {TRIALS}", timeout=300_000, polling=1000)
        online_s = np.diff(page.evaluate("window.onsets")).mean() / 1000
        slowest = page.evaluate("performance.getEntriesByType('resource').map((each) => each.duration)")
    booth_s = booth_trial_s(study)
    print(
        f"With requests of {np.median(slowest):.0f} ms, a trial took {online_s:.3f} s, against the {booth_s:.3f} s "
        f"that the booth plans: {online_s / booth_s - 1:+.1%}."
    )


if __name__ == "__main__":
    for measure in (crowd, slow_connection):
        with tempfile.TemporaryDirectory() as folder:
            measure(Study.init(folder, preset="quick", output=io.StringIO()))

"""A volunteer's browser, for the tests and the benchmarks."""

import base64
import re
import zlib
from contextlib import contextmanager

import numpy as np
from helpers import start

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP = {
    "utc_offset_min": 0,
    "width_px": 1920,
    "height_px": 1080,
    "width_cm": 34.4,
    "distance_cm": 55.0,
    "refresh_hz": 60,
    "browser": {
        "engine": "Chromium",
        "pixel_ratio": 1.0,
        "full_screen": True,
        "gamma": 2.2,
        "distance_by": "blind spot",
        "answers_by": "keyboard",
    },
}


@contextmanager
def served(study, *options, start=start):
    """Run `vplab serve` on a free port. Yield its process and the first address that it prints."""
    with start("serve", study.folder, "--port", 0, *options) as process:
        try:
            said = ""
            while not (found := re.search(r"http://127.0.0.1:\d+(/#\S+)?", said)):
                line = process.stdout.readline()
                assert line, said
                said += line
            yield process, found.group()
        finally:
            process.kill()


def frames_of(film):
    """Unpack a film's grey levels, as the page must."""
    box = film["box"]
    shape = box["top"] - box["bottom"], box["right"] - box["left"]
    size, count = shape[0] * shape[1], film["count"]
    content = np.frombuffer(zlib.decompress(base64.b64decode(film["packed"])), np.uint8)
    steps, bits = np.split(content, [size if film["dither"] else size * count])
    frames = steps.reshape(-1, size).cumsum(axis=1, dtype=np.uint8)
    if film["dither"]:
        frames = frames + np.unpackbits(bits, count=size * count, bitorder="little").reshape(count, size)
    return frames.reshape(count, *shape)


def presented(trial, choice=0, **changes):
    """Return what a page says of a trial whose questions all got one answer, a tenth of a second after they came."""
    ends = np.cumsum([0.1 if scene["asks"] else scene["frames"] / 60 for scene in trial["scenes"]]).tolist()
    onsets = dict(zip((scene["name"] for scene in trial["scenes"]), [0.0, *ends], strict=False))
    asked = {scene["asks"]: end for scene, end in zip(trial["scenes"], ends, strict=True)}
    answers = {
        each["name"]: {"choice": choice, "time_s": asked[each["name"]] - onsets[each["timed_from"]]}
        for each in trial["questions"]
    }
    which = {"number": trial["number"], "attempt": trial["attempt"]}
    return which | {"answers": answers, "onsets": onsets, "aborted": None, "dropped_frames": 0} | changes


def leans_left(pixels):
    """Tell whether a grating is turned counterclockwise from vertical. Row 0 is at the top."""
    down, right = np.gradient(pixels.astype(float))
    return (down * right).sum() < 0


def set_up(page, *, by="With the keyboard", distance_cm=50, card_px=380):
    """Go through the screens that measure a display."""
    page.get_by_role("button", name=by).click()
    page.locator("form:has(.bank-card) [type=range]").fill(str(card_px))
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Use a tape measure").click()
    page.locator("[type=number]").fill(str(distance_cm))
    page.keyboard.press("Enter")
    page.locator("form:has(canvas) [type=range]").fill("187")
    page.get_by_role("button", name="Continue").click()

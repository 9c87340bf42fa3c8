"""The sentences on the screens and eye trackers that were really used."""

from collections.abc import Iterator, Sequence
from typing import Any

from vplab_core.errors import counted
from vplab_participants.journals.entries import Began
from vplab_stimuli.geometry import Screen

from vplab_analysis.measures.person import Setup
from vplab_analysis.report.phrases import percent, series
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.methods.stimuli import either


def _booth_sentences(rig: dict[str, Any], *, tracked: bool, own_background: bool) -> str:
    screen, luminance = rig["screen"], rig["luminance"]
    calibration = "was not calibrated, so contrasts are nominal"
    if luminance["grey"]:
        calibration = "was linearised with a photometer"
        if not own_background:
            calibration += f", and the background was {luminance['background']:g} cd/m²"
    tracker = f" An EyeLink sampled gaze at {rig['tracker']['rate_hz']} Hz." if tracked else ""
    return (
        f"Stimuli were shown with PsychoPy on a screen {screen['width_cm']:g} cm wide ({screen['width_px']} × "
        f"{screen['height_px']} px, {screen['refresh_hz']:g} Hz), viewed from {screen['distance_cm']:g} cm. "
        f"Its luminance {calibration}.{tracker}"
    )


def _span(values: Sequence[float], unit: str, digits: int = 0) -> str:
    low, high = (f"{value:.{digits}f}" for value in (min(values), max(values)))
    return f"{low}{unit}" if low == high else f"{low} to {high}{unit}"


def _in_browsers(sittings: Sequence[Began]) -> str:
    """Say how people calibrated their own screens for online sessions, and what the calibrations gave."""
    browsers = [sitting.browser for sitting in sittings if sitting.browser]
    screens = [Screen(**sitting.rig["screen"]) for sitting in sittings if sitting.rig]
    ways = {"blind spot": f"from the blind spot, after {Citation.LI}", "tape": "with a tape measure"}
    used = [words for way, words in ways.items() if any(browser.distance_by == way for browser in browsers)]
    text = (
        "Online, a server drew the stimuli, and a web browser showed them pixel for pixel on the person’s own screen "
        f"({_span([screen.refresh_hz for screen in screens], ' Hz')}). At each sitting, the screen was measured "
        f"against a bank card ({_span([screen.width_cm for screen in screens], ' cm')} wide), and the viewing "
        f"distance {series(used, 'or')} ({_span([screen.distance_cm for screen in screens], ' cm')}). "
        "Gamma was estimated by matching a grey to black and white lines "
        f"({_span([browser.gamma for browser in browsers], '', digits=1)}). "
        "Luminance was not measured, so contrasts are nominal, and neither the head nor the gaze was monitored."
    )
    if on_screen := sum(browser.answers_by == "pointer" for browser in browsers):
        text += f" In {on_screen} of {counted(len(browsers), 'sitting')}, the keys were buttons on the screen."
    return text


def apparatus_sentences(setups: Sequence[Setup]) -> Iterator[str]:
    """Describe each screen and tracker that was used, and what timed the keys."""
    sittings = [sitting for setup in setups for sitting in setup.sittings]
    real = [sitting for sitting in sittings if sitting.rig and sitting.observer is None]
    own_background = all(task.trial.background is not None for setup in setups for task in setup.tasks)
    in_booth = (each for each in real if not each.browser)
    yield from dict.fromkeys(
        _booth_sentences(each.rig or {}, tracked=each.gaze == "eyelink", own_background=own_background)
        for each in in_booth
    )
    if online := [each for each in real if each.browser]:
        yield _in_browsers(online)
    if not real:
        yield f"The sessions ran on a virtual screen at {either((sitting.refresh_hz for sitting in sittings), ' Hz')}."
    clocks = {"key-queue": "by the operating system", "window": "to the nearest frame", "browser": "by the browser"}
    if used := [words for clock, words in clocks.items() if any(clock in setup.clocks for setup in setups)]:
        yield f"Key presses were timed {series(used, 'or')}."
    if clipped := max(setup.clipped for setup in setups):
        yield f"Up to {percent(clipped)} of a stimulus’s pixels lay beyond the screen’s range, and were clipped."

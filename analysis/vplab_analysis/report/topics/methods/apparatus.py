"""The screens and trackers that were really used."""

from collections.abc import Iterator, Sequence
from typing import Any

from vplab_analysis.measures.person import Setup
from vplab_analysis.report.phrases import percent, series
from vplab_analysis.report.topics.methods.stimuli import either


def _apparatus(rig: dict[str, Any], *, tracked: bool, own_background: bool) -> str:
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


def apparatus_sentences(setups: Sequence[Setup]) -> Iterator[str]:
    """Describe each screen and tracker that was used, and what timed the keys."""
    sittings = [sitting for setup in setups for sitting in setup.sittings]
    real = [sitting for sitting in sittings if sitting.rig and sitting.observer is None]
    own = all(task.trial.background is not None for setup in setups for task in setup.tasks)
    yield from dict.fromkeys(
        _apparatus(each.rig or {}, tracked=each.gaze == "eyelink", own_background=own) for each in real
    )
    if not real:
        yield f"The sessions ran on a virtual screen at {either((sitting.refresh_hz for sitting in sittings), ' Hz')}."
    clocks = {"key-queue": "by the operating system", "window": "to the nearest frame"}
    if used := [words for clock, words in clocks.items() if any(clock in setup.clocks for setup in setups)]:
        yield f"Key presses were timed {series(used, 'or')}."
    if clipped := max(setup.clipped for setup in setups):
        yield f"Up to {percent(clipped)} of a stimulus’s pixels lay beyond the screen’s range, and were clipped."

"""Looking after a booth: checking it, measuring its luminance, and fetching files left on the tracker."""

import functools
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple, get_args

from vplab_core.checks import CheckResult
from vplab_core.errors import UserError
from vplab_core.provenance import timestamp
from vplab_participants.journals import formats, journal
from vplab_participants.journals.entries import EdfFetched, Tone
from vplab_participants.journals.records import JOURNAL, Person, StoredSession

from vplab_experiment.booth.check import check_gamma_table, check_settings
from vplab_experiment.devices import edfs, eyelink
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.virtual import VirtualDisplay
from vplab_experiment.devices.window import Window
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.layout import layout_faults
from vplab_experiment.screen.luminance import LEVELS, Readings, colour
from vplab_experiment.screen.trying import try_own_code, try_pictures


def check_rig(rig: RigSettings, needs: Needs, study: Path) -> list[CheckResult]:
    """Run every check that a design calls for, going on past those that fail. Any tones are played."""
    try_own_code(needs.tasks, rig.screen)
    if not layout_faults(needs.tasks, rig.screen):  # which are among the findings
        try_pictures(needs.tasks, rig)
    with ExitStack() as stack:
        hardware = Hardware(rig, needs, stack, findings=check_settings(rig, needs, study))
        speaker = hardware.speaker()
        if needs.tone_s and hardware.findings[-1].ok:
            for tone in get_args(Tone):
                speaker.play(tone)
                time.sleep(needs.tone_s + 0.1)
        try:
            hardware.markers()
        except UserError as error:
            hardware.findings.append(CheckResult("markers", ok=False, detail=str(error)))
        step = "window"
        try:
            window = hardware.window(measure=True)
            if rig.luminance.grey:
                hardware.findings.append(check_gamma_table(window.gamma_table(), rig, study))
            if needs.keys:
                hardware.keyboard(window)
            if needs.tracker:
                step = "tracker"
                hardware.tracker(window, eye="both")
        except UserError as error:
            hardware.findings.append(CheckResult(step, ok=False, detail=str(error)))
    return hardware.findings


def _ask_reading(window: Window, channel: str, level: int) -> float:
    side = min(window.size_px) // 2
    patch = window.pen.patch((side, side), (0, 0), colour(channel, level))
    prompt = f"Type the reading of {channel} {level} in cd/m², then Enter. Esc stops."
    while (typed := window.ask(prompt, [patch])) is not None:
        with suppress(ValueError):
            if 0 <= (value := float(typed.replace(",", "."))) < 1e5:
                return value
        prompt = f"That is no reading. Type that of {channel} {level} as a number, then Enter."
    raise UserError("The calibration was stopped, and rig.toml is as it was. To finish it, run the same command.")


class Measured(NamedTuple):
    """A photometer's readings, and the fingerprint of the gamma table under which they were taken."""

    readings: Readings
    gamma_table: str | None


def measure_luminance(rig: RigSettings, needs: Needs) -> Measured:
    """Show each level as a central patch on the background, and take the reading that is typed into the window."""
    readings: Readings = {channel: [] for channel in needs.channels}
    with ExitStack() as stack:
        window = Hardware(rig, needs, stack).window(measure=False)
        gamma_table = window.gamma_table()
        for channel in needs.channels:
            for level in LEVELS:
                readings[channel].append((level, _ask_reading(window, channel, level)))
    return Measured(readings, gamma_table)


def _log(session: StoredSession, entry: EdfFetched) -> None:
    with closing(journal.Appender(session.folder / JOURNAL)) as appender:
        appender.append(formats.line_of(entry.model_copy(update={"at": timestamp()})))


def fetch_files(person: Person, rig: RigSettings) -> tuple[int, list[str]]:
    """Fetch a person's EDFs that are still on the tracker. Return how many arrived, and a warning for each other."""
    sessions = [session for session in person.readable_sessions if edfs.pending(session)]
    if not sessions:
        return 0, []
    waiting = sum(len(edfs.pending(session)) for session in sessions)
    warnings = []
    clock = VirtualDisplay(rig.screen.refresh_hz)
    with closing(eyelink.EyeLink(eyelink.connector(rig), rig, clock)) as tracker:
        for session in sessions:
            warnings += edfs.fetch_pending(session, tracker, functools.partial(_log, session))
    return waiting - len(warnings), warnings

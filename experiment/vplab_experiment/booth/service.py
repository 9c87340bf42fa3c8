"""Looking after a booth: checking it, and fetching files left on the tracker."""

import functools
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import get_args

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
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.layout import layout_faults
from vplab_experiment.screen.trying import check_own_code, check_pictures


def check_rig(rig: RigSettings, needs: Needs, study: Path) -> list[CheckResult]:
    """Run every check that a design calls for, going on past those that fail. Any tones are played."""
    check_own_code(needs.tasks, rig.screen)
    if not layout_faults(needs.tasks, rig.screen):  # `check_settings` reports those faults
        check_pictures(needs.tasks, rig)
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


def _log(session: StoredSession, entry: EdfFetched) -> None:
    with closing(journal.Appender(session.folder / JOURNAL)) as appender:
        appender.append(formats.line_of(entry.model_copy(update={"at": timestamp()})))


def fetch_files(person: Person, rig: RigSettings) -> tuple[int, list[str]]:
    """Fetch a person's EDFs that are still on the tracker. Return how many arrived, and a warning for each failure."""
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

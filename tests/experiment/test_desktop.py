"""Keyboard layouts, the focus, the screen saver and the gamma table: under Xvfb, and elsewhere on fakes."""

import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from fakes import FrameDisplay
from helpers import configure, person, run_script
from vplab_experiment.devices.desktop import desktop_of
from vplab_experiment.devices.keys import WindowKeys
from vplab_participants.journals import entries

from vplab import UserError

IN_A_REAL_WINDOW = """
import subprocess
import sys
sys.path.insert(0, sys.argv[1])
from helpers import first_task, wait_for
from vplab_experiment.devices.window import Window
from vplab_experiment.rig import RigSettings
from Xlib import X
from Xlib.display import Display
from Xlib.ext import xtest

server = Display()
window = Window(RigSettings(), first_task("keyboard").trial, paced=True)
window.window_keys.in_use = {"comma"}
ours = server.create_resource_object("window", window.native.winHandle._window)
ours.set_input_focus(X.RevertToParent, X.CurrentTime)

def send(kind, code):
    xtest.fake_input(server, kind, code)
    server.sync()

def tap(code):
    send(X.KeyPress, code)
    send(X.KeyRelease, code)
    return wait_for(window.keys, 20)[0]

def until(condition):
    wait_for(lambda: (window.keys(), condition())[1], 20)

tap(65)  # the server's keyboard takes the map of the device that was used last
layouts = {
    "ru": {41: "f", 44: "j", 33: "p", 60: "period"},
    "gr": {24: "q", 41: "f"},
    "fr": {10: "1", 15: "6", 24: "a", 47: "m", 58: "comma"},
    "de": {29: "z", 52: "y"},
    "us": {50: "lshift", 62: "rshift", 83: "num_4", 113: "left", 115: "end", 36: "return", 9: "escape"},
}
for layout, names in layouts.items():
    subprocess.run(["setxkbmap", layout], check=True)
    got = {code: tap(code) for code in names}
    assert got == names, (layout, got)

send(X.KeyPress, 65)
until(lambda: window.key_is_down)
send(X.KeyRelease, 65)
until(lambda: not window.key_is_down)

send(X.KeyPress, 41)
until(lambda: window.key_is_down)
other = server.screen().root.create_window(0, 0, 9, 9, 0, X.CopyFromParent)
other.map()
other.set_input_focus(X.RevertToParent, X.CurrentTime)
send(X.KeyRelease, 41)
until(lambda: not window.focused)
assert not window.key_is_down
ours.set_input_focus(X.RevertToParent, X.CurrentTime)
server.sync()
until(lambda: window.focused)
assert tap(41) == "f"

root = server.screen().root
server.force_screen_saver(X.ScreenSaverActive)
wait_for(lambda: root.screensaver_query_info().state != 1, 20)

before = window.gamma_table()
assert before and before == window.gamma_table()
(monitor,) = root.xrandr_get_screen_resources_current().crtcs
table = server.xrandr_get_crtc_gamma(monitor)
server.xrandr_set_crtc_gamma(monitor, len(table.red), table.red, table.green, list(range(len(table.blue))))
server.sync()
assert window.gamma_table() != before
window.close()
"""


def test_layouts_the_focus_the_screen_saver_and_the_gamma_table_in_a_real_window(desktop, program):
    program("setxkbmap")
    code, said = run_script(IN_A_REAL_WINDOW, Path(__file__).parents[1], env=desktop.environment)
    assert code == 0, said


class PygletWindow:
    """Has pyglet's tables of handlers for the system's events. That of WM_KEYDOWN names a key by its virtual code."""

    def __init__(self, symbols):
        self._event_handlers = {0x100: lambda message, code, details: self.on_key_press(symbols[code], 0)}
        self._view_event_handlers = {}

    def push_handlers(self, **handlers):
        vars(self).update(handlers)

    def key_down(self, virtual_code, scan_code, extended=False):
        self._event_handlers[0x100](0x100, virtual_code, 1 | scan_code << 16 | extended << 24)


@pytest.fixture
def symbols(monkeypatch):
    """Let a key's symbol be its name, for pyglet's own table comes only with a window."""
    monkeypatch.setitem(sys.modules, "pyglet.window.key", SimpleNamespace(symbol_string=str))


@pytest.mark.parametrize(
    ("virtual_code", "scan_code", "extended", "name"),
    [
        (0x10, 0x2A, False, "lshift"),
        (0x10, 0x36, False, "rshift"),
        (0x25, 0x4B, False, "num_4"),  # with NumLock off
        (0x25, 0x4B, True, "left"),
        (0x0D, 0x1C, False, "return"),
        (0x5A, 0x15, False, "z"),  # on a German keyboard
        (0x31, 0, False, "1"),  # sent by a program
    ],
)
def test_keys_on_windows(symbols, virtual_code, scan_code, extended, name):
    window = PygletWindow({0x10: "LSHIFT", 0x25: "LEFT", 0x0D: "ENTER", 0x5A: "Z", 0x31: "_1"})
    keys = WindowKeys(window, let_events_in=list, system="win32")
    window.key_down(virtual_code, scan_code, extended)
    assert keys.read() == [name]


@pytest.mark.parametrize(
    ("symbol", "code", "name"), [(None, 0x03, "f"), (None, 0x26, "j"), ("AMPERSAND", 0x12, "1"), ("Z", 0x10, "z")]
)
def test_keys_on_macos(symbols, monkeypatch, symbol, code, name):
    darwin = mock.Mock()
    darwin.cocoapy.ObjCClass("NSApplication").sharedApplication().currentEvent().keyCode.return_value = code
    monkeypatch.setitem(sys.modules, "pyglet.libs.darwin", darwin)
    window = PygletWindow({})
    keys = WindowKeys(window, let_events_in=list, system="darwin")
    window.on_key_press(symbol, 0)
    assert keys.read() == [name]


def test_the_gamma_table_on_windows():
    linear = np.tile(np.linspace(0, 1, 256), (3, 1))
    native = mock.Mock()
    native.backend.getGammaRamp.side_effect = [linear, linear.copy(), linear * [[1], [1], [0.7]], OSError, None]
    first, same, warm, failed, virtual = (desktop_of(native, "win32").gamma_table() for _ in range(5))
    assert first == same != warm
    assert failed is virtual is None


def test_the_gamma_table_on_macos_ends_where_the_system_says(monkeypatch):
    quartz = mock.Mock()
    tables = [(0, 1, 0.3), (0, 1, 0.8), (0, 0.7, 0.3)]
    replies = [(0, table, table, table, 2) for table in tables]
    quartz.CGGetDisplayTransferByTable.side_effect = [*replies, (1001, (), (), (), 0)]
    monkeypatch.setitem(sys.modules, "Quartz", quartz)
    first, same, dim, failed = (desktop_of(mock.Mock(), "darwin").gamma_table() for _ in range(4))
    assert first == same != dim
    assert failed is None


@pytest.fixture
def brief(keyboard):
    configure(keyboard, procedure={"trials": 3}, tasks={"tilt": {"judge": "orientation_deg"}})
    return keyboard


def pauses(study):
    return [entry.why for entry in person(study, "p1").sessions[-1].events(entries.Paused)]


@pytest.mark.parametrize(("when", "outcomes"), [("elements", ["interrupted"]), ("examples", [])])
def test_losing_the_focus_pauses_and_costs_no_trial(brief, sit_down, when, outcomes):
    waited = []

    def press(scene):
        if scene.text.startswith("Paused"):
            waited.append(scene)
            display.focused = len(waited) > 20
        elif getattr(scene, when) and not waited:
            display.focused = False
        return [] if display.focused else ["no key arrives"]

    display = FrameDisplay(press=press)
    table, _ = sit_down(brief, display, answer=lambda scene: ["f"] if scene.elements and waited else [])
    assert list(table.query("outcome not in ('correct', 'incorrect')")["outcome"]) == outcomes
    assert table["level"][len(outcomes)] == table["level"][0]
    (why,) = pauses(brief)
    assert "lost the focus" in why


def test_no_trial_begins_until_each_answer_key_has_arrived(brief, sit_down):
    others = [["escape"], *[["space", "f", "k"]] * 20]
    table, scenes = sit_down(brief, FrameDisplay(press=lambda scene: others.pop() if "press J" in scene.text else []))
    assert not others
    assert table.empty
    assert "press J once" in scenes[-1].text


@pytest.fixture
def calibrated(brief, tmp_path):
    (tmp_path / "r.csv").write_text("level,grey\n0,0.1\n64,6\n128,27\n192,64\n255,120\n")
    brief.calibrate(readings=tmp_path / "r.csv")
    return brief


def test_a_session_is_refused_under_another_gamma_table_than_the_calibrations(calibrated, sit_down, tmp_path):
    def recorded():
        return tomllib.loads((calibrated.folder / "rig.toml").read_text("utf-8"))["luminance"].get("gamma_table")

    def quitting(table):
        display = FrameDisplay(press=lambda scene: ["escape"])
        display.table = table
        return display

    sit_down(calibrated, quitting("linear"))
    assert recorded() == "linear"
    for table in ("warm", None):
        with pytest.raises(UserError, match=r"(?s)not ready.*gamma table.*night light"):
            sit_down(calibrated, quitting(table))
    sit_down(calibrated, quitting("linear"))
    calibrated.calibrate(readings=tmp_path / "r.csv")
    sit_down(calibrated, quitting("warm"))
    assert recorded() == "warm"


def test_a_gamma_table_that_changes_in_a_session_pauses_it(calibrated, sit_down):
    def press(scene):
        if scene.text.startswith("Paused"):
            display.table = "linear"
        elif scene.elements and not any(earlier.text.startswith("Paused") for earlier in display.scenes):
            display.table = "warm"
        return []

    display = FrameDisplay(press=press)
    _, scenes = sit_down(calibrated, display)
    (why,) = pauses(calibrated)
    assert "gamma table has changed" in why
    assert [bool(scene.elements) for scene in scenes if scene.elements or "Paused" in scene.text][:2] == [True, False]

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from fakes import XVFB_PX, FrameDisplay
from helpers import wait_for
from vplab_experiment.devices.hardware import Hardware
from vplab_experiment.devices.keyboard import Keyboard

WIDTH, HEIGHT = XVFB_PX


@pytest.fixture
def sit_down(monkeypatch):
    """Run p1's next real session at a frame-by-frame display, and return its table and its scenes.

    `answer(scene)` gives the volunteer's keys during trials.
    """

    def run(study, display=None, answer=lambda scene: ["f"] if scene.elements else [], **request):
        display = display or FrameDisplay()
        monkeypatch.setattr(Hardware, "window", lambda *arguments, **options: display)
        monkeypatch.setattr(Hardware, "keyboard", lambda *_: Keyboard(display, lambda: answer(display.scenes[-1])))
        if study.status().empty:
            study.enroll("p1", eligible=True, consent=True)
        return study.run("p1", **request), display.scenes

    return run


class Desktop:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment

    def screenshot(self):
        pixels = np.fromfile(self.folder / "Xvfb_screen0", np.uint8)[-WIDTH * HEIGHT * 4 :]
        return pixels.reshape(HEIGHT, WIDTH, 4)[..., 2::-1]

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def look(self, x_px):
        self.xdotool("mousemove", WIDTH // 2 + x_px, HEIGHT // 2)


@pytest.fixture(scope="module")
def desktop(program, psychopy):
    for name in ("Xvfb", "xdotool", "pulseaudio", "parec"):
        program(name)
    with tempfile.TemporaryDirectory() as name:  # short, for it holds a socket
        folder = Path(name)
        quiet = {"stderr": subprocess.DEVNULL}
        environment = os.environ | {"HOME": name, "XDG_RUNTIME_DIR": name, "PULSE_SERVER": f"unix:{name}/pulse.socket"}
        screen = ["-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-fbdir", name]
        screen += ["-nolisten", "tcp", "-noreset", "-nocursor", "-displayfd", "1"]
        protocol = f"module-native-protocol-unix auth-anonymous=1 socket={name}/pulse.socket"
        modules = ["-L", "module-null-sink", "-L", protocol]
        (folder / ".asoundrc").write_text("pcm.!default pulse\nctl.!default pulse\n")
        with (
            subprocess.Popen(["Xvfb", *screen], stdout=subprocess.PIPE, text=True, **quiet) as server,
            subprocess.Popen(["pulseaudio", "-n", "--exit-idle-time=-1", *modules], env=environment, **quiet) as sound,
        ):
            try:
                wait_for((folder / "pulse.socket").exists)
                yield Desktop(folder, environment | {"DISPLAY": f":{server.stdout.readline().strip()}"})
            finally:
                server.terminate()
                sound.terminate()

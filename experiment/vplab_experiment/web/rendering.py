"""What the page is to do, as data for its player.js.

Each item is a `Show` of types.js. It has pixels and times, but no stimulus values, level or right answer.
"""

from collections.abc import Sequence

from vplab_course.task import Task
from vplab_course.trial import Scene, Trial, to_frames
from vplab_participants.journals.entries import Tone

from vplab_experiment.booth.announcer import answer_keys
from vplab_experiment.booth.engine import Guidance
from vplab_experiment.instructions import key_name
from vplab_experiment.rig import RigSettings, SoundSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_experiment.screen.scenery import Scenery
from vplab_experiment.web.pen import Data, PagePen


def sound_of(tone: Tone, settings: SoundSettings, *, seconds: float) -> Data:
    """Describe a tone for the page's sound.js."""
    hz, amplitude = settings.tones[tone]
    return {"hz": hz, "amplitude": amplitude, "seconds": seconds}


class PageRenderer:
    """Describes a stage's scenes for one volunteer's screen. `space_bar` is the label of that key's button."""

    def __init__(self, rig: RigSettings, tasks: Sequence[Task], *, space_bar: str) -> None:
        self._rig = rig
        self._space_bar = space_bar
        self._continue_keys = list(dict.fromkeys([*(task.trial.continue_key for task in tasks), "space"]))
        screen, trial = rig.screen, tasks[0].trial
        palette = Palette(rig.luminance, trial.background)
        painter = Painter(screen, palette, screen.refresh_hz)
        self.scenery = Scenery(PagePen(), painter, rig, trial, size_px=(screen.width_px, screen.height_px))
        self.look = {"background": palette.background, "ink": palette.colours["dark"], "keys": answer_keys(tasks)}

    def _button(self, key: str) -> Data:
        return {"key": key, "label": self._space_bar if key == "space" else key_name(key)}

    def hold(self, scene: Scene, tone: Tone | None = None) -> Data:
        """Show a scene for its duration."""
        frames = to_frames(scene.duration_s, self._rig.screen.refresh_hz)
        show = {"kind": "hold", "parts": self.scenery.parts(scene), "frames": frames}
        if tone:
            show["tone"] = sound_of(tone, self._rig.sound, seconds=scene.duration_s)
        return show

    def interval(self, trial: Trial) -> Data:
        """Show an empty screen for the time between trials, less the time spent waiting for the server."""
        return {"kind": "interval", "seconds": trial.interval_s}

    def ask(self, scene: Scene, keys: Sequence[str]) -> Data:
        """Show a scene until one of these keys is pressed."""
        return {"kind": "wait", "parts": self.scenery.parts(scene), "keys": keys, "buttons": [self._button(keys[0])]}

    def wait(self, scene: Scene) -> Data:
        """Show a scene until the observer goes on."""
        return self.ask(scene, self._continue_keys)

    def offer(self, scene: Scene, key: str) -> Data:
        """Show a scene until the observer goes on or presses `key`, and have the page report which they did."""
        show = self.ask(scene, [*self._continue_keys, key])
        return show | {"kind": "offer", "key": key, "buttons": [*show["buttons"], self._button(key)]}

    def trial(self, trial: Trial, guidance: Guidance, *, exact_timing: bool) -> Data:
        """Present the trial that `scenery` loaded last, and have the page report its result."""
        scenes = [
            {
                "name": scene.name,
                "frames": to_frames(scene.duration_s, self._rig.screen.refresh_hz),
                "parts": self.scenery.parts(scene),
                "boxes": [box._asdict() for box in self.scenery.boxes(scene)],
                "asks": scene.asks,
                "watched": scene.fixate or scene.exact,
                "exact": scene.exact and exact_timing,
            }
            for scene in guidance.cued(trial.scenes)
        ]
        questions = [
            {
                **question._asdict(),
                "buttons": [
                    {"key": key, "label": label} for key, label in zip(question.keys, question.legend, strict=True)
                ],
            }
            for question in trial.questions
        ]
        return {
            "kind": "trial",
            "number": trial.number,
            "attempt": trial.attempt,
            "scenes": scenes,
            "questions": questions,
        }

"""What there is to draw of each scene, and where. All that a trial needs is made before it starts."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from vplab_course.task import Task
from vplab_course.trial import Option, Place, Question, Scene, Trial
from vplab_course.trial_settings import TrialSettings
from vplab_stimuli.compose import Box
from vplab_stimuli.geometry import Point

from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.examples import AnswerColumn, examples
from vplab_experiment.screen.layout import circle_px, clear_height_px
from vplab_experiment.screen.luminance import Colour
from vplab_experiment.screen.options import LABEL_DEG, buttons
from vplab_experiment.screen.pictures import COLOURED_POINT, MARKS, RING_HOLE, Painter, Picture

Drawable = TypeVar("Drawable")
BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
_TEXT_DEG = 0.7
_PROMPT_DEG = -3.0  # below the fixation point
_PROMPT_OVER_OPTIONS_DEG = 1.5


class Pen(Protocol[Drawable]):
    """Makes the parts that one kind of display can draw. Places are in pixels from the centre, with y up.

    Outlines and words are in the palette's "dark".
    """

    def film(self, picture: Picture) -> Drawable:
        """Return a picture's frames, which are shown pixel for pixel."""

    def patch(self, size_px: tuple[int, int], centre_px: Point, colour: Colour) -> Drawable:
        """Return a filled rectangle."""

    def frame(self, size_px: tuple[int, int], centre_px: Point) -> Drawable:
        """Return the outline of a rectangle."""

    def disc(self, radius_px: float, centre_px: Point, colour: Colour) -> Drawable:
        """Return a filled circle."""

    def circle(self, radius_px: float, centre_px: Point) -> Drawable:
        """Return the outline of a circle."""

    def stroke(self, points_px: Sequence[Point]) -> Drawable:
        """Return a thick line through some points."""

    def label(self, text: str, centre_px: Point, *, height_px: float, wrap_px: float) -> Drawable:
        """Return a text that can be drawn again at any later time."""

    def message(self, text: str, centre_px: Point, *, height_px: float, wrap_px: float) -> Drawable:
        """Return a text that is needed only until the next message."""

    def prepare(self, parts: Sequence[Drawable]) -> None:
        """Do now whatever would make the first drawing of these parts slow."""

    def discard(self, parts: Sequence[Drawable]) -> None:
        """Free what these parts hold."""


class _Panel(NamedTuple, Generic[Drawable]):
    """The choices of a question that is answered by a click."""

    options: tuple[Option, ...]
    boxes: list[Box]
    parts: list[Drawable]


class Scenery(Generic[Drawable]):
    """Turns scenes into the parts that one display draws, and keeps those parts for reuse."""

    def __init__(
        self, pen: Pen[Drawable], painter: Painter, rig: RigSettings, trial: TrialSettings, *, size_px: tuple[int, int]
    ) -> None:
        self._pen = pen
        self.painter = painter
        self._size_px = size_px
        self._px_per_deg = painter.screen.pixels_per_degree()
        self._films: dict[str, list[Drawable]] = {}
        self._outlines: dict[str, Box] = {}
        self._examples: list[Drawable] = []
        self._panels: list[_Panel[Drawable]] = []
        self._discs: dict[tuple[float, float, Colour], Drawable] = {}
        self._circles: dict[Place, Drawable] = {}
        self._texts: dict[tuple[str, float], Drawable] = {}
        self._wrap_px = min(32 * self._px_per_deg, 0.9 * size_px[0])
        self._marks = {
            name: [pen.stroke([(x * self._px_per_deg, y * self._px_per_deg) for x, y in stroke]) for stroke in strokes]
            for name, strokes in MARKS.items()
        }
        self._photodiode = self._make_photodiode(rig)
        self._place_discs(trial, red_left=True)

    def message(self, text: str, centre_px: Point) -> Drawable:
        """Return a text of several lines."""
        return self._pen.message(text, centre_px, height_px=_TEXT_DEG * self._px_per_deg, wrap_px=self._wrap_px)

    def _disc(self, diameter_deg: float, x_deg: float, colour: str) -> Drawable:
        screen, rgb = self.painter.screen, self.painter.palette.colours[colour]
        if (key := (diameter_deg, x_deg, rgb)) not in self._discs:
            radius_px = diameter_deg / 2 * screen.pixels_per_degree(abs(x_deg))
            self._discs[key] = self._pen.disc(radius_px, (round(screen.to_px((x_deg, 0))[0]), 0), rgb)
        return self._discs[key]

    def _label(self, text: str, centre_px: Point, *, height_deg: float, wrap_px: float | None = None) -> Drawable:
        return self._pen.label(
            text, centre_px, height_px=height_deg * self._px_per_deg, wrap_px=wrap_px or 4 * self._px_per_deg
        )

    def _cached_text(self, text: str, y: float, *, height_deg: float) -> Drawable:
        """Return a text that is shown during a trial. It is kept, because a trial leaves no time to lay it out."""
        if (text, y) not in self._texts:
            self._texts[text, y] = self._label(text, (0, y), height_deg=height_deg, wrap_px=self._wrap_px)
            self._pen.prepare([self._texts[text, y]])
        return self._texts[text, y]

    def _make_photodiode(self, rig: RigSettings) -> dict[bool, Drawable]:
        """Return the corner patch, by whether a stimulus is shown."""
        if rig.photodiode == "off":
            return {}
        side = rig.photodiode_px
        right = (self._size_px[0] - side) / 2
        top = (self._size_px[1] - side) / 2
        x = -right if "left" in rig.photodiode else right
        y = top if "top" in rig.photodiode else -top
        return {False: self._pen.patch((side, side), (x, y), BLACK), True: self._pen.patch((side, side), (x, y), WHITE)}

    def _place_discs(self, trial: TrialSettings, *, red_left: bool) -> None:
        """Make the fixation point in each of its forms, and the targets of an answer by gaze on this trial's sides."""
        point = trial.fixation_point_deg
        self._fixation = {name: [self._disc(point, 0, name)] for name in ("dark", "light")}
        self._fixation |= {name: [self._disc(COLOURED_POINT * point, 0, name)] for name in ("right", "wrong")}
        self._fixation["ring"] = [*self._fixation["dark"], self._disc(RING_HOLE * point, 0, "background")]
        red_x = -trial.target_eccentricity_deg if red_left else trial.target_eccentricity_deg
        size = trial.target_deg
        self._targets = {
            "grey": [self._disc(size, red_x, "grey"), self._disc(size, -red_x, "grey")],
            "coloured": [self._disc(size, red_x, "red"), self._disc(size, -red_x, "green")],
        }

    def load(self, trial: Trial) -> float:
        """Draw a trial's pictures, and return the largest share of a stimulus that is clipped."""
        pictures = {scene.name: self.painter.pictures(scene) for scene in trial.scenes if scene.elements}
        self._pen.discard([film for films in self._films.values() for film in films])
        self._films = {name: list(map(self._pen.film, scene_pictures)) for name, scene_pictures in pictures.items()}
        self._outlines = {name: scene_pictures[0].box for name, scene_pictures in pictures.items()}
        self._place_discs(trial.settings, red_left=trial.red_left)
        for scene in trial.scenes:
            self.parts(scene)
        self._pen.prepare([film for films in self._films.values() for film in films])
        watched = (scene for scene in trial.scenes if scene.exact or scene.fixate or scene.is_stimulus)
        counted = (scene for scene in watched if not all(each.masked for each in scene.elements))
        return round(max((picture.clipped for scene in counted for picture in pictures[scene.name]), default=0), 4)

    def load_examples(self, task: Task, question: Question, *, reference_label: str) -> None:
        """Draw a picture of each answer, with arrows down to its key or its target."""
        self._pen.discard(self._examples)
        columns = examples(task, question, self.painter, self._size_px, reference_label=reference_label)
        self._examples = [self._pen.film(picture) for column in columns for picture in column.pictures]
        self._examples += [part for column in columns for part in self._caption(column, len(columns))]

    def _caption(self, column: AnswerColumn, count: int) -> list[Drawable]:
        """Return the outlines, labels, arrows and answer that go with one of `count` columns of examples."""
        side = column.side_px
        outward = 1 if column.choice else -1
        parts = [self._label("↓", arrow_px, height_deg=0.8) for arrow_px in column.arrows_px]
        for picture, label in zip(column.pictures, column.labels, strict=True):
            x, y = picture.centre_px
            parts.append(self._pen.frame((side, side), (x, y)))
            beside = 2.2 if len(label) > 2 else 0.8
            label_px = x + outward * (side / 2 + beside * self._px_per_deg), y
            parts.append(self._label(label, label_px, height_deg=_TEXT_DEG))
        if column.answer:
            height_deg = 1 if len(column.answer) <= 2 or count == 2 else 0.6
            room_px = 0.85 * self._size_px[0] / count
            return [*parts, self._label(column.answer, column.answer_px, height_deg=height_deg, wrap_px=room_px)]
        colour = self.painter.palette.colours["green" if column.choice else "red"]
        return [*parts, self._pen.disc(self._px_per_deg / 2, column.answer_px, colour)]

    def _panel_of(self, options: tuple[Option, ...]) -> _Panel[Drawable]:
        """Return the buttons for these choices, which are laid out only the first time."""
        for panel in self._panels:
            if panel.options is options or panel.options == options:
                return panel
        laid_out = buttons(options, self.painter, self._size_px)
        parts = []
        for box, label, picture in laid_out:
            rows, columns = box.shape
            if picture:
                parts.append(self._pen.film(picture))
            else:
                height_deg = min(LABEL_DEG, rows / self._px_per_deg / 2.5)
                parts.append(self._label(label, box.centre_px, height_deg=height_deg, wrap_px=columns))
            parts.append(self._pen.frame((columns, rows), box.centre_px))
        self._pen.prepare(parts)
        self._panels.append(_Panel(options, [button.box for button in laid_out], parts))
        return self._panels[-1]

    def boxes(self, scene: Scene) -> Sequence[Box]:
        """Return where each of a scene's options stands."""
        return self._panel_of(scene.options).boxes if scene.options else ()

    def _circle_around(self, place: Place) -> Drawable:
        if place not in self._circles:
            centre_px, radius_px = circle_px(place, self.painter.screen)
            self._circles[place] = self._pen.circle(radius_px, centre_px)
        return self._circles[place]

    def _text_px(self, scene: Scene) -> Point:
        """Return where a text stands: clear of the examples, the circles and the pictures."""
        if scene.examples:
            return 0, 0.35 * self._size_px[1]
        if scene.places:
            return 0, clear_height_px(scene.places, self.painter.screen, self._size_px[1])
        if scene.elements:
            box = self._outlines[scene.name]
            return box.centre_px[0], box.top + 2 * self._px_per_deg
        return 0, 0

    def parts(self, scene: Scene) -> list[Drawable]:
        """Return what there is to draw of a scene, from back to front."""
        parts = [*self._films[scene.name]] if scene.elements else []
        if scene.targets:
            parts += self._targets[scene.targets]
        if scene.fixation:
            parts += self._fixation[scene.fixation]
        parts += map(self._circle_around, scene.places)
        if scene.letter:  # above the fixation point in a trial, and at the top of a text
            y = self._px_per_deg if scene.fixation else 0.45 * self._size_px[1]
            parts.append(self._cached_text(scene.letter, y, height_deg=0.8))
        if scene.prompt:
            y = _PROMPT_DEG * self._px_per_deg
            if scene.options:
                y = max(0, *(box.top for box in self.boxes(scene))) + _PROMPT_OVER_OPTIONS_DEG * self._px_per_deg
            parts.append(self._cached_text(scene.prompt, y, height_deg=_TEXT_DEG))
        if scene.options:
            parts += self._panel_of(scene.options).parts
        if scene.mark:
            parts += self._marks[scene.mark]
        if self._photodiode:
            parts.append(self._photodiode[scene.is_stimulus])
        if scene.text:
            parts.append(self.message(scene.text, self._text_px(scene)))
        return [*parts, *self._examples] if scene.examples else parts

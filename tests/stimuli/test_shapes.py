"""Bars, letters, arrays, pictures and noise, and how stimuli add."""

import math
from pathlib import Path

import matplotlib
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from vplab_core.errors import UserError
from vplab_core.system.own_code import importing_from
from vplab_course.trial import Element, Scene
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.luminance import Palette
from vplab_experiment.screen.pictures import Painter
from vplab_stimuli.array import Array
from vplab_stimuli.bar import Bar
from vplab_stimuli.compose import Box, clusters
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.image import Image
from vplab_stimuli.kinds import STIMULI
from vplab_stimuli.letter import BUILT_IN, Letter
from vplab_stimuli.noise import Noise
from vplab_stimuli.stimulus import Grid

RIG = RigSettings()
SCALE = RIG.screen.pixels_per_degree()


def drawn(stimulus, scale=40, seed=0, reach_deg=None):
    grid = Grid.square(reach_deg or stimulus.reach_deg, scale)
    return next(stimulus.frames(grid, np.random.default_rng(seed)))


def axis_deg(frame):
    """Return the orientation of a frame's long axis, counterclockwise from vertical."""
    rows, columns = np.indices(frame.shape)
    (xx, xy), (_, yy) = np.cov(columns.ravel(), -rows.ravel(), aweights=frame.ravel())
    return math.degrees(math.atan2(-2 * xy, yy - xx)) / 2


@given(st.floats(-89, 89), st.sampled_from([0.015, 0.03, 0.2]))
def test_a_bar_has_its_tilt_and_its_amount_of_light_even_below_a_pixel(tilt, width):
    frame = drawn(Bar(orientation_deg=tilt, length_deg=2, width_deg=width, contrast=0.5), reach_deg=1.2)
    assert frame.sum() / 40**2 == pytest.approx(0.5 * 2 * width, rel=0.08)
    assert axis_deg(frame) == pytest.approx(tilt, abs=0.5)


@pytest.mark.parametrize(
    ("text", "turn", "cells"),
    [
        ("H", 0, "X...X X...X XXXXX X...X X...X"),
        ("T", 0, "XXXXX ..X.. ..X.. ..X.. ..X.."),
        ("L", 0, "X.... X.... X.... X.... XXXXX"),
        ("L", 90, "....X ....X ....X ....X XXXXX"),
    ],
)
def test_straight_letters_fill_whole_cells_of_their_grid(text, turn, cells):
    frame = drawn(Letter(text=text, size_deg=1, contrast=-1, orientation_deg=turn), scale=100, reach_deg=0.5)
    wanted = [[cell == "X" for cell in row] for row in cells.split()]
    assert -frame.reshape(5, 20, 5, 20).mean(axis=(1, 3)) == pytest.approx(np.array(wanted, float), abs=0.01)


def test_sloan_letters_are_single_shapes_that_touch_every_side_of_their_square():
    holes = dict.fromkeys(BUILT_IN[:10], 0) | {"D": 1, "O": 1, "R": 1}
    for text, count in holes.items():
        ink = drawn(Letter(text=text, size_deg=1, contrast=1), scale=100, reach_deg=0.6) > 0.5
        ((rows, columns),) = ndimage.find_objects(ndimage.label(ink)[0])
        assert [rows.start, rows.stop, columns.start, columns.stop] == pytest.approx([10, 110, 10, 110], abs=2), text
        assert ndimage.label(~ink)[1] - 1 == count, text
    ring = drawn(Letter(text="O", size_deg=1, contrast=1), scale=100)
    assert ring.sum() / 100**2 == pytest.approx(math.pi * (0.5**2 - 0.3**2), rel=0.01)


def test_a_font_gives_other_text_at_the_same_height_and_refuses_what_it_lacks():
    with pytest.raises(ValueError, match="name a TrueType file"):
        Letter(text="E")
    with importing_from(Path(matplotlib.get_data_path(), "fonts", "ttf"), []):
        ink = drawn(Letter(text="E", font="DejaVuSans.ttf", size_deg=1, contrast=1), scale=100) > 0.5
        assert ink.any(axis=1).sum() == pytest.approx(100, abs=2)
        with pytest.raises(UserError, match="has no '中'"):
            drawn(Letter(text="中", font="DejaVuSans.ttf"))


def test_an_arrays_items_stand_in_their_cells_within_their_jitter_and_the_odd_one_is_turned():
    odd = {"cells": [[1, 2]], "moved_by": [1, 2], "orientation_deg": 45}
    array = Array(rows=3, columns=4, jitter_deg=0.1, item={"length_deg": 0.5}, odd=odd, empty=[[3, 1]])
    frame = drawn(array)
    labels, count = ndimage.label(frame > 0)
    found = {}
    for number, (row, column) in enumerate(ndimage.center_of_mass(frame, labels, range(1, count + 1)), 1):
        place = (np.array([row, column]) + 0.5 - len(frame) / 2) / 40 + [2, 2.5]
        assert 0 < np.abs(place - place.round()).max() <= 0.101
        found[tuple(place.round().astype(int).tolist())] = round(axis_deg(frame * (labels == number)) / 5) * 5
    assert found == {(r, c): 45 * ((r, c) == (2, 4)) for r in (1, 2, 3) for c in (1, 2, 3, 4) if (r, c) != (3, 1)}


def test_items_that_are_drawn_at_once_are_those_that_are_drawn_one_by_one(monkeypatch):
    array = Array(jitter_deg=0.1, item={"kind": "letter", "text": "V", "size_deg": 0.5, "orientation_deg": "random"})
    at_once = drawn(array)
    assert np.abs(at_once - drawn(array, seed=1)).max() > 0.4
    monkeypatch.setattr(Letter, "pointwise", False)
    assert np.abs(drawn(array) - at_once).max() < 1e-4


def test_an_array_of_moving_items_moves():
    array = Array(rows=2, columns=2, item={"kind": "dots", "size_deg": 0.8, "dots": 5})
    first, second = array.frames(Grid.square(array.reach_deg, 40, frames=2, refresh_hz=60), np.random.default_rng(0))
    assert array.moves
    assert (first != second).any()


@pytest.fixture
def ramp():
    """Twice as wide as high, and lighter to the right."""
    return np.tile(np.linspace(20, 220, 160), (80, 1))


def test_a_picture_is_the_same_however_it_was_saved(tmp_path, ramp):
    grey = PIL.Image.fromarray(ramp.round().astype(np.uint8))
    grey.save(tmp_path / "grey.png")
    grey.convert("RGB").save(tmp_path / "colour.bmp")
    grey.convert("P").save(tmp_path / "palette.gif")
    grey.convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    PIL.Image.fromarray((ramp * 250).astype(np.uint16)).save(tmp_path / "deep.png")
    exif = PIL.Image.Exif()
    exif[274] = 6  # as a phone stores a picture that was taken upright
    (tmp_path / "phone").mkdir()
    grey.rotate(90, expand=True).save(tmp_path / "phone/upright.jpg", exif=exif, quality=98)
    with importing_from(tmp_path, []):
        for file in ("grey.png", "colour.bmp", "palette.gif", "print.jpg", "deep.png", "phone\\upright.jpg"):
            frame = drawn(Image(file=file, size_deg=2, contrast=0.2), reach_deg=1)
            inside = frame[20:60]
            assert np.abs(frame[:19]).max() < 1e-3, file
            assert inside == pytest.approx(np.tile(np.linspace(-1, 1, 80) * 0.2 * 3**0.5, (40, 1)), abs=0.012), file


def test_what_is_transparent_is_background_and_no_part_of_the_contrast(tmp_path, ramp):
    opacity = np.where(np.arange(160) < 80, 255, 0) * np.ones((80, 1))
    PIL.Image.fromarray(np.dstack([ramp, opacity]).astype(np.uint8)).save(tmp_path / "half.png")
    with importing_from(tmp_path, []):
        frame = drawn(Image(file="half.png", size_deg=4, contrast=0.2), reach_deg=2)
    assert np.abs(frame[:, 81:]).max() < 1e-3
    assert (frame[40:120, :80].mean(), frame[40:120, :80].std()) == pytest.approx((0, 0.2), abs=0.005)


def test_a_texture_has_its_band_its_contrast_and_one_pattern_on_every_screen():
    texture = Noise(band_cpd=[1, 2], pattern=3, size_deg=4, contrast=0.2)
    coarse, fine = drawn(texture, scale=20), drawn(texture, scale=60, seed=5)
    assert coarse == pytest.approx(fine[1::3, 1::3], abs=1e-9)
    assert (coarse.mean(), coarse.std()) == pytest.approx((0, 0.2), abs=1e-9)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(80, 1 / 20)] * 2))
    assert ((np.abs(np.fft.fft2(coarse)) > 1e-6) == ((frequency > 0.999) & (frequency < 2.001))).all()
    assert coarse[10, 10] == pytest.approx(0.171311994)  # people who are enrolled know their textures
    other = drawn(texture.model_copy(update={"pattern": 4}), scale=20)
    assert abs(np.corrcoef(coarse.ravel(), other.ravel())[0, 1]) < 0.5


def test_noise_has_its_elements_and_is_new_on_each_trial():
    noise = Noise(element_deg=0.1, size_deg=10, contrast=0.2)
    frame = drawn(noise, scale=20)
    assert (frame[::2, ::2] == frame[1::2, 1::2]).all()
    assert frame.std() == pytest.approx(0.2, abs=0.01)
    assert (frame != drawn(noise, scale=20, seed=1)).all()


def luminances(*stimuli, background=None):
    """Return the luminance of a square about the screen's centre, in cd/m²."""
    palette = Palette(RIG.luminance, background)
    scene = Scene(elements=tuple(Element(f"e{number}", stimulus) for number, stimulus in enumerate(stimuli)))
    (picture,) = Painter(RIG.screen, palette, 60).pictures(scene, outline=Box(-150, -150, 150, 150))
    return palette.tables["grey"][picture.frames[0]], picture.clipped


def test_elements_add_in_contrast_before_gamma():
    square = {"length_deg": 2, "width_deg": 2}
    both, _ = luminances(Bar(contrast=0.6, **square), Bar(contrast=-0.45, shift_x_deg=1, **square))
    background = both[0, 0]
    strips = (both[120:180, start : start + 30].mean() / background - 1 for start in (113, 155, 197))
    assert list(strips) == pytest.approx([0.6, 0.15, -0.45], abs=0.003)
    opposed, _ = luminances(Gabor(phase_deg=0, contrast=0.4), Gabor(phase_deg=180, contrast=0.4))
    assert np.ptp(opposed) < 0.6  # a step of grey


@given(st.floats(-1, 1), st.floats(-1, 1))
def test_a_shift_is_exact_between_pixels(x, y):
    light, _ = luminances(Bar(width_deg=0.3, contrast=0.5, shift_x_deg=x, shift_y_deg=y, dither=False), background=0)
    row, column = ndimage.center_of_mass(light)
    assert (column - 149.5, 149.5 - row) == pytest.approx((x * SCALE, y * SCALE), abs=0.03)


@pytest.mark.parametrize(
    ("background", "contrast", "wanted"), [(0, 0.5, (0, 60)), (2, 20, (2, 42)), (80, -0.5, (80, 40))]
)
def test_any_background_has_its_luminance_and_a_fixation_point_that_shows(background, contrast, wanted):
    light, clipped = luminances(Bar(width_deg=1, contrast=contrast), background=background)
    assert (light[0, 0], light[140:160, 140:160].mean()) == pytest.approx(wanted, rel=0.03)
    assert clipped == 0
    palette = Palette(RIG.luminance, background)
    assert abs(palette.colours["dark"][0] - palette.background[0]) > 100


def test_pictures_never_overlap_even_where_only_their_outlines_would():
    boxes = [Box(0, 0, 4, 4), Box(3, 3, 9, 9), Box(7, 0, 9, 2), Box(20, 0, 22, 2)]
    assert clusters(boxes) == [[0, 1, 2], [3]]


@pytest.mark.parametrize("kind", ["noise", "image"])
def test_the_mask_covers_the_corners_of_a_square_stimulus(kind, tmp_path):
    rng = np.random.default_rng(0)
    PIL.Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(tmp_path / "a.png")
    stimulus = STIMULI[kind](size_deg=2, **({"file": "a.png"} if kind == "image" else {}))
    grid = Grid.square(stimulus.reach_deg, 20)
    with importing_from(tmp_path, []):
        drawn = np.abs(stimulus.draw(grid, rng)) > 1e-3
    assert drawn.sum() > 0.9 * 40**2
    assert stimulus.mask(grid, rng)[drawn].all()


@pytest.mark.parametrize("x_deg", [90, 100, 180, 360])
def test_no_screen_holds_a_place_beside_or_behind_the_eye(x_deg):
    assert not RigSettings().screen.holds((x_deg, 0), (1, 1))

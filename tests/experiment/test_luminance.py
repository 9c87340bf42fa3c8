import numpy as np
import pytest
from helpers import edits, mutate
from hypothesis import given
from vplab_experiment.booth.check import check_timing
from vplab_experiment.screen.luminance import LEVELS

from vplab import UserError

PEAKS = {"grey": 130, "red": 28, "green": 90}


def monitor(channel, level):
    return 0.15 + PEAKS[channel] * (level / 255) ** 2.6


def line_of(level):
    readings = ",".join(f"{monitor(channel, level):.2f}" for channel in PEAKS)
    return f"{level},{readings}\n"


READINGS = "level,grey,red,green\n" + "".join(map(line_of, LEVELS))


def test_readings_give_the_papers_luminances_on_that_monitor(study, tmp_path):
    (tmp_path / "r.csv").write_text(READINGS)
    table = study.calibrate(readings=tmp_path / "r.csv")
    assert [monitor(row.channel, row.level) for row in table.itertuples()] == pytest.approx(
        [39.5, 59.25, 23.54, 23.53, 23.53], rel=0.012
    )
    assert "# The grey background." in (study.folder / "rig.toml").read_text("utf-8")
    light = monitor(
        "grey", study.stimulus(shown_by="booth", level=0, orientation_deg=0, frequency_cpd=0.5, phase_deg=90)
    )
    assert light.min() == pytest.approx(39.5, rel=0.012)
    assert light.max() == pytest.approx(59.25, rel=0.012)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (READINGS.replace("128,21.81", "128,2.18"), "level 128"),
        (READINGS.rpartition("255")[0], "0 to 255"),
        (READINGS + "300,1,1,1", "line 19"),
    ],
)
def test_bad_readings_change_nothing(study, tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    before = (study.folder / "rig.toml").read_bytes()
    with pytest.raises(UserError, match=rf"r\.csv.*{message}"):
        study.calibrate(readings=tmp_path / "r.csv")
    assert (study.folder / "rig.toml").read_bytes() == before


@given(edits())
def test_damaged_readings_give_pixel_values_or_are_refused_by_file_name(study, tmp_path, changes):
    (tmp_path / "r.csv").write_bytes(mutate(READINGS.encode(), changes))
    try:
        outcome = study.calibrate(readings=tmp_path / "r.csv")["level"].between(0, 255).all()
    except UserError as error:
        outcome = "r.csv" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("hz", "dropped", "rate_ok", "steady"), [(119.9, 0, True, True), (60, 0, False, True), (120, 5, True, False)]
)
def test_timing_findings(hz, dropped, rate_ok, steady):
    frames = np.cumsum([2] * dropped + [1] * 300) / hz + np.random.default_rng(0).normal(0, 2e-4, 300 + dropped)
    timing = check_timing(frames, 120)
    assert timing.measured_hz == pytest.approx(hz, rel=0.002)
    assert timing.rate.ok == rate_ok
    assert timing.steadiness.ok == steady

import pytest
from helpers import configure, edits, group, mutate
from hypothesis import given
from vplab_core.settings import Settings, read_settings, to_toml, toml_value
from vplab_experiment.rig import RigSettings

from vplab import UserError
from vplab.presets import PRESETS
from vplab.settings import read_study


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trial": {"stimulus_secs": 1}}, r"'trial.stimulus_secs'. Did you mean 'stimulus_s'"),
        ({"stimulus": {"contrast": 50}}, r"stimulus.contrast = 50 is not allowed"),
        ({"stimulus": {"contrast": True}}, r"stimulus.contrast"),
        ({"trial": {"delay_s": [3, 1]}}, "shorter time first"),
        ({"tasks": {"training": {"judge": "orientation_deg", "vary": {"contrst": [0.1]}}}}, "Did you mean 'contrast'"),
        ({"groups": [group("../a", [1])]}, r"groups\[1\].name"),
        ({"groups": [group(f"g{n}", [1]) for n in range(65)]}, "at most 64"),
        ({"tasks": {"Training": {"judge": "orientation_deg"}}}, "differ"),
        ({"procedure": {"repeats": 5000}}, "limit of 20,000"),
        ({"network": {"variations": [{"input_rang": 1}]}}, "Did you mean 'input_range'"),
        ({"observer": {"transfer": {"nobody": {}}}}, "nobody"),
        ({"groups": [{"name": "a"}]}, r'"\$frequencies", and nothing gives frequencies a value.*each group\'s values'),
        ({"counterbalance": [{"tilts": [1]}]}, "tilts is in counterbalance, and in the values of"),
        ({"observer": {"improvement": 0.3}}, "baseline plants accuracy, and improvement thresholds"),
        ({"format": 4}, "Upgrade vplab"),
    ],
)
def test_a_bad_setting_is_refused_by_name(study, change, message):
    configure(study, **change)
    with pytest.raises(UserError, match=f"study.toml.*{message}"):
        study.status()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_notepad_saves_them(study, encoding):
    path = study.folder / "study.toml"
    clean = read_study(path)
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert read_study(path) == clean


@pytest.mark.parametrize("name", ["paper", "precision", "rig"])
@given(edits())
def test_damaged_settings_load_or_are_refused_by_file_name(tmp_path, name, changes):
    text = to_toml(RigSettings(), "") if name == "rig" else PRESETS[name]
    lines = [line.partition("  # ")[0] for line in text.splitlines() if not line.startswith("#")]
    (path := tmp_path / "s.toml").write_bytes(mutate("\n".join(lines).encode(), changes))
    try:
        outcome = read_settings(RigSettings, path) if name == "rig" else read_study(path)
    except UserError as error:
        outcome = str(error)
    assert not isinstance(outcome, str) or "s.toml" in outcome


def test_the_paper_preset_of_the_invariance_study_yields_to_what_is_set(study):
    configure(study, invariance={"seeds": 5})
    settings = read_study(study.folder / "study.toml").invariance
    (resolved,) = settings.changed("options", preset="paper").parts()
    assert resolved.seeds == 5
    assert resolved.image_px == 128
    assert len(resolved.networks) == 8


class Lamp(Settings):
    watts: float = 40.0
    """How bright."""
    colour: str | None = None
    """Unset, white."""


class Room(Settings):
    lamp: Lamp = Lamp()
    """On the desk."""
    spares: tuple[Lamp, ...] = (Lamp(),)
    """In the drawer."""


ROOM = """\
# A room.
format = 3

# In the drawer.
spares = [{watts = 40.0}]

# On the desk.
[lamp]
# How bright.
watts = 40.0
# Unset, white.
# colour =
"""


def test_settings_are_written_under_their_descriptions():
    assert to_toml(Room(), "A room.") == ROOM


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (0.25, "0.25"),
        ("C:\\lab", '"C:\\\\lab"'),
        ((0, 0.5), "[0, 0.5]"),
        ({}, "{}"),
        ({"my group": {"test": [1]}}, '{"my group" = {test = [1]}}'),
    ],
)
def test_a_value_is_written_inline(value, text):
    assert toml_value(value) == text

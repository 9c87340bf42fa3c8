"""Upper limits on the size of what users supply. Every limit lies well above real use."""

from pathlib import Path

from vplab_core.errors import UserError

SETTINGS_BYTES = 1_000_000
TABLE_BYTES = 200_000_000
TABLE_ROWS = 2_000_000
TABLE_CELLS = 20_000_000
RECORD_BYTES = 200_000_000
MESH_BYTES = 200_000_000
MESH_FACES = 3_000_000
PHOTO_PIXELS = 25_000_000
WEIGHTS_BYTES = 2_000_000_000
IMAGE_SIDE_PX = 1024
SESSION_TRIALS = 20_000
PERSON_SESSIONS = 999
GROUPS = 64
TASKS = 64
STAGES = 64
COUNTERBALANCE_ROWS = 64
CONDITIONS = 256
DESIGN_STIMULI = 20_000
TRIAL_PIXELS = 500_000_000
"""The most work that drawing one trial may take, in pixels' worth of arithmetic. That much takes a few seconds."""
SCENES = 32
ELEMENTS = 32
QUESTIONS = 8
CHOICES = 40
TRIAL_KINDS = 2_000
ARRAY_SIDE = 64
PICTURE_BYTES = 100_000_000
REQUEST_BYTES = 32_000
PEOPLE = 10_000
ANOVA_CELLS = 512


def check_count(what: str, count: int, limit: int, remedy: str) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise UserError(f"{what}: {count:,} is above the limit of {limit:,}. {remedy}")


def check_file(path: Path, limit: int) -> None:
    """Refuse anything but a regular file of at most `limit` bytes, before it is read."""
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    check_count(f"{path}, size in bytes", path.stat().st_size, limit, "Check that it is the right file, or split it.")

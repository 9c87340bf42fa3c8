"""Ready-made studies: the commented TOML files in this folder. A line `#include NAME` stands for a file in `parts`."""

import re
from pathlib import Path

_FOLDER = Path(__file__).parent


def _text(path: Path) -> str:
    return re.sub(r"(?m)^#include (.+)\n", lambda line: _text(_FOLDER / "parts" / line[1]), path.read_text("utf-8"))


PRESETS = {path.stem: _text(path) for path in sorted(_FOLDER.glob("*.toml"))}
"""Each one's study.toml."""

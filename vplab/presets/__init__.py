"""Ready-made studies: the commented TOML files in this folder."""

import tomllib
from pathlib import Path
from typing import Any

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
PRESETS: dict[str, dict[str, Any]] = {
    name: {key: value for key, value in tomllib.loads(path.read_text("utf-8")).items() if key != "format"}
    for name, path in FILES.items()
}

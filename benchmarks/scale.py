"""Time `vplab status` and `vplab report` on 52 simulated people and on 500, with sessions of 42 trials.

python benchmarks/scale.py
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from report import measure

from vplab import Study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import SHORT, reshape


def main():
    with tempfile.TemporaryDirectory() as folder:
        study = Study.init(folder, output=io.StringIO())
        reshape(study, sessions=3, **SHORT)
        for per_group in (13, 125):
            people = study.cohort(per_group=per_group)
            for command in ("status", "report"):
                measure(f"{command} on {len(people)} people", command, folder)
            shutil.rmtree(study.folder / "cache", ignore_errors=True)
            measure(f"status on {len(people)} people, with no row kept", "status", folder)


if __name__ == "__main__":
    main()

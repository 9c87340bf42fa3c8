"""docs/contributing.md says that a stimulus, a procedure and a figure each take one file and one line."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import configure

ROOT = Path(__file__).parents[2]
PACKAGES = ("analysis", "course", "stimuli")
ADDITION = r"```python\n# (\S+)\n(.*?)```\s+Add this to `(\w+)` in `(\S+)`:\s+```text\n(.*?)\n```"
SCRIPT = "import sys, vplab; s = vplab.Study(sys.argv[1]); s.preview(); s.cohort(per_group=2); s.report()"


def test_the_manuals_three_additions_go_from_preview_to_report(keyboard, tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package)
    additions = re.findall(ADDITION, (ROOT / "docs/contributing.md").read_text("utf-8"), re.S)
    assert len(additions) == 3
    for file, code, table, elsewhere, line in additions:
        (tmp_path / file).write_text(code, "utf-8")
        (listing,) = tmp_path.glob(f"*/{elsewhere}")
        text, count = re.subn(rf"(?m)^{table}\b.* = [{{(]", rf"\g<0>{line}", listing.read_text("utf-8"))
        assert count == 1
        listing.write_text(text, "utf-8")
    task = {"judge": "frequency_cpd", "stimulus": {"kind": "rings"}, "trial": {"intervals": 2}}
    task["procedure"] = {"kind": "weighted", "min": 0.01, "max": 1, "trials": 30}
    stages = [{"name": "training", "kind": "training", "tasks": ["tilt"], "sessions": 2}]
    configure(keyboard, tasks={"tilt": task}, stages=stages, observer={"threshold": {"tilt": 0.2}})

    paths = os.pathsep.join(str(tmp_path / package) for package in PACKAGES)
    subprocess.run([sys.executable, "-c", SCRIPT, keyboard.folder], env=os.environ | {"PYTHONPATH": paths}, check=True)

    page = (keyboard.folder / "report/index.html").read_text("utf-8")
    assert "drawn by rings" in page
    assert "a spatial frequency of 2 cpd" in page
    assert "The procedure “weighted”" in page
    assert "QUEST+" not in page
    assert (keyboard.folder / "report/figures/simulated_accuracy.svg").exists()

"""Draw the pictures of the gallery, the tutorial and the guides: python docs/draw.py"""

import base64
import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from vplab import Study
from vplab.presets import PRESETS

DOCS = Path(__file__).parent.absolute()
IMAGES = DOCS / "images"
WIDEST_PX = 1000


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)


def shrink(path):
    with Image.open(path) as image:
        image.thumbnail((WIDEST_PX, image.height))
        image.convert("RGB").quantize(128).save(path, optimize=True)


def preview(study, path):
    study.preview(path)
    shrink(path)


def transformations(study):
    """Save the picture of five procedural objects that every run of the CNN study stores."""
    few = "image_px = 96\nobjects_per_class = [1]\ntest_objects_per_class = 1\ntrials = 5\ncurve_objects = 2\n"
    path = study.folder / "study.toml"
    path.write_text(re.sub(r"(?s)\[invariance\].*", f"[invariance]\n{few}", path.read_text("utf-8")), "utf-8")
    study.invariance(transformations="rotation", seeds=1, steps=1, jobs=1)
    result = json.loads(next(study.folder.glob("invariance/*/pixels/*/result.json")).read_bytes())
    (IMAGES / "transformations.png").write_bytes(base64.b64decode(result["details"]["pictures"]["novel"]))


def main():
    for name in PRESETS:
        preview(Study.init(name, preset=name), IMAGES / "presets" / f"{name}.png")

    study = Study.init("place")
    (study.folder / "study.toml").write_text(blocks("tutorial.md", "toml")[0], "utf-8")
    preview(study, IMAGES / "tutorial-preview.png")
    study.power(target=0.8)
    shutil.copy(study.folder / "report" / "power.svg", IMAGES)
    shutil.copy(study.scorecard().attrs["folder"] / "scorecard.svg", IMAGES)
    study.cohort(per_group=8)
    study.figures()["simulated_answer"].savefig(IMAGES / "tutorial-answer.png", dpi=140)

    transformations(Study.init("objects"))
    exec("\n".join(blocks("notebook.md", "python")), {})
    shutil.copy("staircases.png", IMAGES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()

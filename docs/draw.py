"""Draw the pictures of the gallery, the tutorial and the notebook page: python docs/draw.py"""

import contextlib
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


def main():
    for name in PRESETS:
        preview(Study.init(name, preset=name), IMAGES / "presets" / f"{name}.png")

    study = Study.init("place")
    (study.folder / "study.toml").write_text(blocks("tutorial.md", "toml")[0], "utf-8")
    preview(study, IMAGES / "tutorial-preview.png")
    study.cohort(per_group=8)
    study.figures()["simulated_answer"].savefig(IMAGES / "tutorial-answer.png", dpi=140)

    exec("\n".join(blocks("notebook.md", "python")), {})
    shutil.copy("staircases.png", IMAGES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()

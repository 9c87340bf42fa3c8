"""Time `vplab report` on 28 simulated people and on 280, and `vplab power` at three sizes.

    python benchmarks/report.py [STUDY]

With a STUDY, its network runs are copied into the report too.
"""

import io
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from vplab import Study


def measure(what, *arguments):
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "vplab", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    print(f"{what}: {time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        study = Study.init(folder, output=io.StringIO())
        if len(sys.argv) > 1:
            shutil.copytree(Path(sys.argv[1], "simulations"), study.folder / "simulations")
        for per_group in (7, 70):
            people = study.cohort(per_group=per_group)
            measure(f"report on {len(people)} people and {len(study.runs())} runs", "report", folder)
        measure("power of the paper's study, at 5, 7 and 10 a group", "power", folder)
        controlled = Study.init(Path(folder, "controlled"), preset="vernier", output=io.StringIO())
        measure("power with a control group, at 8, 16 and 24", "power", controlled.folder, "--per-group", "8,16,24")


if __name__ == "__main__":
    main()

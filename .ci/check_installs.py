"""Install vplab into new environments outside the checkout, and use each as its user would.

With --window, the booth's session runs in a real window.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STUDY = """
format = 3
stages = [{ name = "training", kind = "training", tasks = ["tilt"] }]
[tasks.tilt]
judge = "orientation_deg"
trial = { answer = "gaze", feedback = "tone", reference = "every-trial" }
procedure = { kind = "constant", levels = [5], repeats = 2 }
[network]
evaluation_images = 2
probe_phases = 1
"""


def run(*command, status=0, says=""):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if done.returncode != status or says not in done.stdout:
        sys.exit(f"{command} gave status {done.returncode}:\n{done.stdout}")


def install(name, requirement, absent=()):
    """Make an environment with a study, and return its vplab command."""
    venv.create(name, with_pip=True)
    scripts = Path(name, "Scripts" if os.name == "nt" else "bin").absolute()
    run(scripts / "python", "-m", "pip", "install", "-c", ROOT / "constraints.txt", requirement)
    for module in absent:
        run(scripts / "python", "-c", f"import {module}", status=1, says="ModuleNotFoundError")
    run(scripts / "vplab", "init", f"{name} study")
    Path(f"{name} study/study.toml").write_text(STUDY)
    run(scripts / "vplab", "enroll", f"{name} study", "p1")
    print(f"Installed: {name}", flush=True)
    return scripts / "vplab"


def check_serving(vplab):
    """Fetch each file of the page, and begin a rehearsal, as a browser would."""
    run(vplab, "init", "me", "--preset", "quick")
    command = [vplab, "serve", "me", "--rehearsal", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = next(line for line in server.stdout if "/#" in line).strip().split("#")
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            for file in (ROOT / "experiment/vplab_experiment/web/page").iterdir():
                assert fetch(address + file.name.removesuffix("index.html")).read() == file.read_bytes()
            browser = {"engine": "other", "pixel_ratio": 1, "full_screen": True, "gamma": 2.2}
            browser |= {"distance_by": "tape", "answers_by": "keyboard"}
            screen = {"width_px": 1920, "height_px": 1080, "width_cm": 34, "distance_cm": 55, "refresh_hz": 60}
            body = json.dumps({"utc_offset_min": 0, "browser": browser, **screen}).encode()
            begin = urllib.request.Request(f"{address}api/begin", body, {"Authorization": f"Bearer {token}"})
            assert json.load(fetch(begin))["shows"][-1]["kind"] == "trial"
        finally:
            server.kill()


def check():
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # the wheel is built from the sdist
    wheel = next(Path("dist").glob("*.whl")).absolute()
    Path("trials.csv").write_text("subject,session,correct\na,1,1\na,1,0\na,2,1\n")
    Path("analysis.py").write_text("raise SystemExit('the lab\\'s own script was imported')")
    for name, requirement in {"base": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
        vplab = install(name, requirement, absent=["torch", "psychopy"])
        run(vplab, "import", f"{name} study", "trials.csv")
        run(vplab, "report", f"{name} study", says="rose by 100.0% of its first value")
        run(vplab, "simulate", f"{name} study", status=2, says='pip install ".[model]"')
        run(vplab, "simulate", f"{name} study", "--observer", "reweighting", "--runs", "1", says="not people")
        run(vplab, "run", f"{name} study", "p1", "--gaze", "mouse", status=2, says='pip install ".[booth]"')
        run(vplab, "serve", f"{name} study", status=2, says='pip install ".[web]"')
    check_serving(install("web", f"{wheel}[web]", absent=["torch", "psychopy"]))
    vplab = install("booth", f"{wheel}[booth]", absent=["torch"])
    rig = ["--gaze", "simulated"] if "--window" in sys.argv else ["--headless"]
    if sys.version_info[:2] > ((3, 11) if os.name == "nt" else (3, 12)):
        run(vplab, "run", "booth study", "p1", "--gaze", "mouse", status=2, says="Make an environment with Python")
        rig = ["--headless"]
    run(vplab, "run", "booth study", "p1", *rig, says="is finished")
    vplab = install("model", f"{wheel}[model]", absent=["psychopy"])
    run(vplab, "simulate", "model study", "--weights", "random", "--runs", "2", "--steps", "2", says="accuracy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            check()
        finally:
            os.chdir(ROOT)
    print("Every install works.")

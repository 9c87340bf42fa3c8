"""Resolve every install in docs/install.md for each system and Python, from wheels alone: labs have no compiler."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SYSTEMS = {
    "Windows": "x86_64-pc-windows-msvc",
    "Apple silicon": "aarch64-apple-darwin",
    "Linux": "x86_64-manylinux_2_34",
}
PYTHONS = ("3.11.0", "3.12.0", "3.13.0", "3.14.0")
"""The first release of each, because a package may ask for a later one than a lab's system has."""
EXTRAS = (None, "booth", "eyelink", "lsl", "model", "web", "dev")


def has_psychopy(system, python):
    """As docs/install.md says."""
    return python.startswith("3.11") or (python.startswith("3.12") and system != "Windows")


def fault(system, python, extra):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--constraints=constraints.txt"]
    command += ["--system-certs", "--only-binary=:all:", f"--python-platform={SYSTEMS[system]}"]
    command += [f"--python={sys.executable}", f"--python-version={python}", *([f"--extra={extra}"] if extra else [])]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    wanted = extra in ("booth", "eyelink", "dev") and has_psychopy(system, python)
    if ("psychopy-lib==" in done.stdout) != wanted:
        return "PsychoPy is missing." if wanted else "PsychoPy is not wanted."
    return None


if __name__ == "__main__":
    cases = list(itertools.product(SYSTEMS, PYTHONS, EXTRAS))
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda case: fault(*case), cases)
    if faults := [f"{case}: {why}" for case, why in zip(cases, found, strict=True) if why]:
        sys.exit("\n".join(faults))
    print(f"All {len(cases)} installs resolve.")

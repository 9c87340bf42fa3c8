"""Let both models take the classic designs and the paper's, and print what each predicts and how fast it played.

    python benchmarks/models.py FOLDER [--observer reweighting|network] [--runs N] [PRESET ...]

The studies stay in FOLDER, so the same command resumes. A speed is that of one core, with drawing, the briefing and
the records. The network needs AlexNet's weights, as `vplab simulate` does.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from vplab_participants.runs import read_runs

from vplab import Study

PRESETS = ("location", "double-training", "precision", "external-noise", "vernier", "paper")
OBSERVERS = ("reweighting", "network")


def print_conditions(changes):
    """Print the geometric mean thresholds of each condition."""
    logs = np.log(changes.query("measure == 'threshold'")[["before", "after"]].astype(float))
    if len(logs):
        means = np.exp(logs.groupby([changes[key] for key in ("task", "stage", "condition", "group")]).mean())
        print(means.to_string(float_format="{:.3g}".format))


def trials_per_second(folder, observer):
    """Return the speed of an observer's finished runs in a study."""
    trials = 0
    seconds = 0
    for run, result in read_runs(folder / "models").results.items():
        if result.labels["source"] == observer:
            seconds += result.seconds
            for journal in run.glob("ses-*/journal.jsonl"):
                trials += journal.read_text("utf-8").count('"attempt",')
    return trials / seconds


def play(folder, preset, *, observer, runs):
    study = Study(folder) if folder.exists() else Study.init(folder, preset=preset)
    start = time.perf_counter()
    changes = study.simulate(observer=observer, runs=runs)
    minutes = (time.perf_counter() - start) / 60
    print_conditions(changes)
    speed = trials_per_second(folder, observer)
    print(f"{preset}, {observer}: {speed:.0f} trials a second; this command took {minutes:.1f} min\n", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--observer", choices=OBSERVERS)
    parser.add_argument("--runs", type=int, default=8)
    options = parser.parse_intermixed_args()
    observers = [options.observer] if options.observer else OBSERVERS
    for observer in observers:
        for preset in options.presets:
            play(options.folder / preset, preset, observer=observer, runs=options.runs)


if __name__ == "__main__":
    main()

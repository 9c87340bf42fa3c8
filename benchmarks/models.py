"""Time the model observers on one core, in the `location` preset.

    python benchmarks/models.py [--without-network]

The network needs AlexNet's weights, as `vplab simulate` does.
"""

import argparse
import io
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from vplab_analysis.measures.counts import scores_of
from vplab_model.observers.batch import Player
from vplab_model.observers.reweighting import ReweightingModel
from vplab_model.observers.scaling import anchors_of, prepare
from vplab_participants.runs import read_runs

from vplab import Study
from vplab.settings import read_study

ALONE = 16


def mean_and_error(values):
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def play_together(design, count):
    """Play observers and their twins as one array, and print how long it took and what they gained."""
    start = time.perf_counter()
    _, row, course = design.examples[0]
    model, anchors = ReweightingModel(design.models.reweighting), anchors_of(design, course, row, reference_deg=0)
    prepared = prepare(model, course, anchors, count=count, seed=0, device="cpu")
    player = Player(0)
    played = player.play(prepared.twin(), course.without_training()), player.play(prepared, course)
    of_twins, own = (
        scores_of(counts, course.tasks, lapse=design.analysis.lapse)
        .query("stage == @course.taken[-1].name")
        .pivot_table("score", index="observer", columns="task")
        for counts in played
    )
    seconds = time.perf_counter() - start
    speed = sum(counts["total"].sum() for counts in played) / seconds
    print(f"{count} reweighting observers together: {seconds:.1f} s to their scores, {speed:,.0f} trials a second")
    for task, gains in (of_twins - own).items():
        print(f"  ln of the fall in threshold, {task}: {mean_and_error(gains)}")


def play_alone(study, observer, runs):
    """Let `simulate` play observers one by one, with their journals, and print the same."""
    changes = study.simulate(observer=observer, runs=runs, jobs=1).query("main")
    trials = seconds = 0
    for run, result in read_runs(study.folder / "models").results.items():
        if result.labels["source"] == observer:
            seconds += result.seconds
            trials += sum(path.read_text("utf-8").count('"attempt",') for path in run.rglob("journal.jsonl"))
    print(f"{runs} {observer} observers alone: {seconds:.1f} s, {trials / seconds:,.0f} trials a second")
    for task, rows in changes.groupby("task"):
        print(f"  ln of the fall in threshold, {task}: {mean_and_error(np.log(rows['before'] / rows['after']))}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--without-network", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        study = Study.init(Path(folder), preset="location", output=io.StringIO())
        for count in 64, 256:
            play_together(read_study(study.folder / "study.toml"), count)
        play_alone(study, "reweighting", ALONE)
        if not options.without_network:
            play_alone(study, "network", 2)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

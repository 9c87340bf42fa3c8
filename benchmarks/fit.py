"""Check that a fit gives back planted values, in studies of reweighting observers who take the `location` preset.

    python benchmarks/fit.py [--studies 100] [--people 12]

The values are drawn evenly from the middle nine tenths of each range, on its logarithmic scale. All studies are fitted
with one set of played observers, as `vplab fit` would play them.
"""

import argparse
import io
import tempfile
import time

import numpy as np
from threadpoolctl import threadpool_limits
from vplab_analysis import synthetic_likelihood
from vplab_analysis.measures.counts import scores_of
from vplab_model.observers.candidates import play_points, spread_points
from vplab_model.observers.reweighting import ObserverParameters
from vplab_model.observers.scaling import anchors_of

from vplab import Study
from vplab.settings import read_study

OBSERVERS = 2048


def scores_at(design, points, seed):
    courses = [(course, anchors_of(design, course, row, reference_deg=0)) for _, row, course in design.examples]
    played = play_points(design.models.reweighting, courses, points, seed=seed)
    return synthetic_likelihood.by_cell(
        scores_of(played.counts, courses[0][0].tasks, lapse=design.analysis.lapse), "observer"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--people", type=int, default=12)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        design = read_study(Study.init(folder, preset="location", output=io.StringIO()).folder / "study.toml")
    start = time.perf_counter()
    points = spread_points(OBSERVERS, seed=0)
    emulator = synthetic_likelihood.Emulator(points, scores_at(design, points, seed=0))
    print(f"Played {OBSERVERS} observers in {time.perf_counter() - start:.0f} s.")
    truth = np.random.default_rng(1).uniform(-0.9, 0.9, (options.studies, len(ObserverParameters._fields)))
    people = scores_at(design, truth.repeat(options.people, axis=0), seed=1)
    studies = people.groupby(people.index // options.people)
    fits = [synthetic_likelihood.fit({"all": emulator}, {"all": own}, values=truth.shape[1]) for _, own in studies]
    middles = np.array([each.middle for each in fits])
    low, high = np.array([each.interval for each in fits]).swapaxes(0, 1)
    for place, name in enumerate(ObserverParameters._fields):
        r = np.corrcoef(truth[:, place], middles[:, place])[0, 1]
        covered = np.mean((low <= truth)[:, place] & (truth <= high)[:, place])
        doubted = np.mean([bool(each.doubts[place]) for each in fits])
        print(f"{name}: r = {r:.3f}; the 90% interval covers {covered:.0%}; called undetermined in {doubted:.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""Find why varied training helps the batch network at a new frequency, and not the network observer.

    python benchmarks/variability.py [--runs 3]

Both train on the paper's coarser tilts, at one frequency or at three. Each row gives one of them a single trait of the
other, and prints its accuracy on those tilts at the new frequency. It needs AlexNet's weights.
"""

import argparse
import io
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import optimize, special
from vplab_core.system.output import Output
from vplab_model.networks.devices import reproducible
from vplab_model.observers.batch import Player
from vplab_model.observers.scaling import anchors_of, prepare
from vplab_model.replications.manenti.images import Batches
from vplab_stimuli.gabor import SIGMAS_PER_SIZE

import vplab
from vplab.modelling.observers import named_model
from vplab.modelling.simulations import plan
from vplab.settings import read_study
from vplab.workspace import Workspace

GROUPS = {"fixed": "low-precision-low-variability", "varied": "low-precision-high-variability"}
DESIGN = Path(vplab.__file__).with_name("scorecard") / "designs" / "variability.toml"
BATCH_REFERENCE_DEG, OBSERVER_REFERENCE_DEG = 236, 20
STEPS = 100
TRIALS = 120
NOISY_ACCURACY = 0.85  # on the trained task, where the batch network is given decision noise
RIDGE = 0.01  # of the examples' mean power, as in the observer


@torch.no_grad()
def shown(learner, stimuli, rng):
    """Return the targets' features less their references', and +1 or −1 for each one's right answer."""
    batches = Batches(learner.canvas, stimuli)
    differences, signs = [], []
    while batches.n_targets * len(signs) < TRIALS:
        features = learner.engine.features(torch.from_numpy(batches.draw(rng)), batches.window).flatten(1).numpy()
        differences.append(features[: batches.n_targets] - features[batches.reference_rows])
        signs.append(1 - 2 * batches.labels)
    return np.concatenate(differences).astype(float), np.concatenate(signs)


def fitted_readout(features, signs):
    centred = features - features.mean(axis=0)
    products = centred @ centred.T
    return np.linalg.solve(products + RIDGE * products.diagonal().mean() * np.eye(len(signs)), signs) @ centred


def trained_batch_network(run, seed):
    learner = run.learner(seed, torch.device("cpu"))
    list(learner.train(STEPS, np.random.default_rng(seed)))
    return learner


def batch_rows(run, at_other_reference, seed):
    rng = np.random.default_rng(seed)
    learner, test = trained_batch_network(run, seed), run.tests["frequency"]
    readout = learner.network.readout.detach().flatten().numpy()
    features, signs = shown(learner, test, rng)
    scores = features @ readout
    yield "Batch network", np.mean(signs * scores > 0)

    trained_features, trained_signs = shown(learner, learner.stimuli, rng)
    leads = trained_signs * (trained_features @ readout)
    noise_sd = optimize.brentq(lambda sd: special.ndtr(leads / sd).mean() - NOISY_ACCURACY, 1e-9, 1e9)
    yield "  with decision noise", special.ndtr(signs * scores / noise_sd).mean()
    yield "  with a criterion that follows the stimuli", np.mean(signs * (scores - scores.mean()) > 0)

    own_scores = features @ fitted_readout(*shown(learner, test, rng))
    yield "  with a read-out from the test's examples", np.mean(signs * (own_scores - own_scores.mean()) > 0)
    carried = features @ fitted_readout(trained_features, trained_signs)
    yield "  with one from the trained task's examples", np.mean(signs * (carried - carried.mean()) > 0)

    settings = run.canvas.settings
    sigma_px = run.canvas.trained.stimulus.size_deg / SIGMAS_PER_SIZE * settings.pixels_per_degree
    larger = replace(run, canvas=replace(run.canvas, settings=settings.model_copy(update={"sigma_px": sigma_px})))
    yield "  with the people's size of Gabor", trained_batch_network(larger, seed).accuracy(test, rng)
    turned = trained_batch_network(at_other_reference, seed)
    yield "  at the observer's reference", turned.accuracy(at_other_reference.tests["frequency"], rng)


def observer_rows(name, model, design, group, seed):
    _, row, course = next(example for example in design.examples if example.group == group)
    anchors = anchors_of(design, course, row, reference_deg=0)
    tilts = [level for level in course.tasks[0].procedure.counts() if level]
    signs = 1 - 2 * (np.arange(TRIALS) % 2)
    prepared = prepare(model, course, anchors, seed=seed, device="cpu")
    Player(seed).play(prepared, course.without(["new-frequency"]))

    def leads(*, task, read_as):
        """Return the first choice's lead in a task's trials, in SDs of the decision noise."""
        view, observer = prepared.views[task], prepared.observers.observer
        trials = [(tilts[n // 2 % len(tilts)], n // 2 % view.task.variant_count, n % 2) for n in range(TRIALS)]
        movies = [view.trial(*trial, seed=5000 + number) for number, trial in enumerate(trials)]
        evidence = np.array([observer.evidence(prepared.views[read_as], movie) for movie in movies])
        return prepared.readouts[read_as].gain * (evidence[:, 0] - evidence[:, 1]) / np.sqrt(2)

    def accuracy(own, criterion):
        return special.ndtr(signs * (own - criterion)).mean()

    own = leads(task="new-frequency", read_as="new-frequency")
    yield name, accuracy(own, own.mean())
    usual = leads(task="trained", read_as="trained")
    carried = leads(task="new-frequency", read_as="trained")
    yield f"{name}, with the trained read-out", accuracy(carried, carried.mean())
    yield f"{name}, with that and its criterion", accuracy(carried, usual.mean())


def rows_of(space, group, seed):
    (usual,), (turned,) = (
        plan(space, {"groups": [GROUPS[group]], "runs": 1, "reference_deg": reference_deg})
        for reference_deg in (BATCH_REFERENCE_DEG, OBSERVER_REFERENCE_DEG)
    )
    yield from batch_rows(usual.work, turned.work, seed)
    model = named_model(space, "network", {}).model
    unlimited = replace(model, settings=model.settings.model_copy(update={"most_growth": 1}))
    for name, each, reference_deg in (
        ("Network observer", model, OBSERVER_REFERENCE_DEG),
        ("With unlimited learning", unlimited, OBSERVER_REFERENCE_DEG),
        ("With that and the batch's reference", unlimited, BATCH_REFERENCE_DEG),
    ):
        path = space.folder / "variability.toml"
        text = DESIGN.read_text("utf-8").replace(f"= {OBSERVER_REFERENCE_DEG}\n", f"= {reference_deg}\n")
        path.write_text(text, "utf-8")
        yield from observer_rows(name, each, read_study(path), group, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    rows = []
    with tempfile.TemporaryDirectory() as folder, reproducible(1, tf32=False):
        space = Workspace.open(vplab.Study.init(folder, output=io.StringIO()).folder, Output(io.StringIO()))
        for seed in range(runs):
            for group in GROUPS:
                for row, accuracy in rows_of(space, group, seed):
                    rows.append({"row": row, "group": group, "seed": seed, "accuracy": 100 * accuracy})
            table = pd.DataFrame(rows).pivot_table("accuracy", index=["row", "seed"], columns="group", sort=False)
            table["difference"] = table["varied"] - table["fixed"]
            summary = table.groupby("row", sort=False).mean()
            summary["its SE"] = table["difference"].groupby("row").sem()
            print(f"After {seed + 1} of {runs} runs:\n{summary.round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()

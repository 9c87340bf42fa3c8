"""Set the two-stream networks beside the runs that the first paper's authors published with their code.

    python benchmarks/authors.py FOLDER AUTHORS [--runs 3] [--jobs N]

AUTHORS holds `authors_runs.tsv` and `authors_weight_change.csv`, which docs/results.md describes. FOLDER becomes a
study, and runs that it has finished are not repeated.
"""

import argparse
from pathlib import Path

import pandas as pd
import tomlkit

from vplab import Study

STEP = 180
BRIEF = {"steps": STEP, "checkpoints": [10, 100], "distances_deg": [], "probe_phases": 1}
VARIED = ("high-precision-high-variability", "low-precision-high-variability")
CASES = {
    "half contrast": ({"target_gain": 0.5, "checkpoints": [10, 100, STEP], "distances_deg": []}, ()),
    "default": (BRIEF, ()),
    "half contrast, layer 1 frozen": (BRIEF | {"target_gain": 0.5, "frozen_layers": [1]}, VARIED),
    "default, layer 1 frozen": (BRIEF | {"frozen_layers": [1]}, VARIED),
}


def with_group(table):
    return table.assign(group=table["precision"] + "-precision-" + table["variability"] + "-variability")


def simulate(study, network, groups, options):
    path = study.folder / "study.toml"
    document = tomlkit.parse(path.read_text("utf-8"))
    document["network"] = network
    document["seed"] = 0
    path.write_text(tomlkit.dumps(document), "utf-8")
    return study.simulate(runs=options.runs, groups=groups, jobs=options.jobs)


def curves(table, column):
    """Return each group's mean accuracy over steps 1-15, 16-60 and 61-180."""
    spans = pd.cut(table["step"], [0, 15, 60, STEP], right=False)
    return table.groupby(["group", spans], observed=True)[column].mean().unstack().round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("authors", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    their_runs = with_group(pd.read_csv(options.authors / "authors_runs.tsv", sep="\t"))
    their_changes = with_group(pd.read_csv(options.authors / "authors_weight_change.csv"))
    their_changes = their_changes.groupby(["group", "step", "layer"])["relative_weight_change"].mean()
    print("THE AUTHORS", curves(their_runs, "batch_accuracy"), sep="\n")
    print(their_runs.groupby("group")["accuracy_transfer"].agg(["mean", "std"]).round(2))
    study = Study(options.folder) if options.folder.exists() else Study.init(options.folder)
    for name, (network, groups) in CASES.items():
        checkpoints = simulate(study, network, groups, options)
        variant = checkpoints["variant"].iloc[0]
        batches, layers = (study.tables()[table].query(f"variant == '{variant}'") for table in ("batches", "layers"))
        print(name.upper(), curves(batches, "accuracy"), sep="\n")
        transfer = checkpoints[checkpoints["step"] == STEP].groupby("group")["accuracy_frequency"]
        print(transfer.agg(["mean", "std"]).round(2))
        ratios = layers.groupby(["group", "step", "layer"])["weight_change"].mean() / their_changes
        print("weight change, as a multiple of the authors':", ratios.dropna().unstack().round(2), sep="\n")


if __name__ == "__main__":
    main()

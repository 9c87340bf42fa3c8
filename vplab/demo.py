"""`vplab demo`: a whole small study."""

import functools
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.report.topics.published import published_means
from vplab_core.errors import DownloadFailed, UserError, require_extra

from vplab.modelling import simulations
from vplab.modelling.launcher import Launcher, Resources
from vplab.people import sessions
from vplab.printing import table_lines
from vplab.reports import reporting
from vplab.workspace import Workspace, create_study

_DEMO: dict[str, Any] = {
    "name": "vplab demo",
    "network": {"runs": 2, "steps": 100, "checkpoints": [100]},
    "invariance": {"transformations": ["rotation"], "seeds": 1, "objects_per_class": [8], "test_objects_per_class": 6},
}
_PER_GROUP = 7  # as in the paper
_NEXT_STEPS = {
    "Be the observer, for five minutes": "vplab init me --preset quick",
    "Start a study of your own": "vplab init mine --preset location",
    "Train the paper's 100 networks": "vplab init paper && vplab simulate paper",
}


def _choose_network(space: Workspace) -> dict[str, str] | None:
    """Return the changes that give the best network to be had, or None if there is no torch."""
    try:
        require_extra("model")
    except UserError as error:
        space.say(f"The demo goes on without networks. {error}")
        return None
    from vplab_model.networks.weights import find_weights

    fallbacks = {
        "alexnet": "Trying ResNet-18, which is NOT THE PAPER'S NETWORK.",
        "resnet18": "Going on with AlexNet on RANDOM WEIGHTS, as a control.",
    }
    for backbone, otherwise in fallbacks.items():
        try:
            find_weights(backbone, "imagenet", space.folder)
        except DownloadFailed as error:
            space.say(f"{error}\n{otherwise}")
        else:
            return {"backbone": backbone}
    return {"weights": "random"}


def _specificity_table(space: Workspace, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    people, networks = tables["participants"], tables["networks"]
    grouping = Grouping.of(space.settings, (group.name for group in space.settings.groups), taken={})
    columns: dict[str, Any] = {
        "simulated people": people[people["included"]].groupby("group")["si_frequency"].mean(),
        "paper's people": published_means("people", grouping).get("si_frequency", {}),
    }
    if len(networks):
        last = networks[networks["step"] == networks["step"].max()]
        for variant, rows in last.groupby("variant"):
            columns[str(variant).rpartition("_")[0]] = rows.groupby("group")["si_frequency"].mean()
        columns["paper's, 360 steps"] = published_means("networks", grouping).get("si_frequency", {})
    groups = pd.Index(grouping.names, name="group")
    return pd.DataFrame(columns, index=groups).reset_index()


def _rotation_table(choice: pd.DataFrame) -> pd.DataFrame:
    rotated = choice.query("network != 'pixels' and test_set == 'novel' and tested_on == 'rotation'")
    means = rotated.groupby("trained_on")["accuracy"].mean()
    return pd.DataFrame({"trained with rotation": [means["rotation"]], "trained without": [means["none"]]})


def _closing(space: Workspace, tables: dict[str, pd.DataFrame]) -> list[str]:
    """Return the demo's results as small tables, and what to try next."""
    lines = ["Specificity to the trained frequency (1: nothing transfers, 0: all does)"]
    lines += table_lines(_specificity_table(space, tables), digits=2)
    if len(tables["choice"]):
        lines += ["", "A small CNN's accuracy on rotated procedural objects that it never saw"]
        lines += table_lines(_rotation_table(tables["choice"]), digits=2)
    steps = pd.DataFrame({"Next steps": list(_NEXT_STEPS), "Begin with": list(_NEXT_STEPS.values())})
    return [*lines, "", *table_lines(steps, digits=0), ""]


def run_demo(folder: Path, console: Console) -> None:
    """Make the demo in `folder`, or finish one that was interrupted."""
    if not (folder / "study.toml").exists():
        create_study(folder, "paper", **_DEMO)
    space = Workspace.open(folder, console)
    if space.settings.name != _DEMO["name"]:
        raise UserError(f"{folder} holds another study. Give the demo a folder of its own.")
    network = _choose_network(space)
    space.say(f"Taking {_PER_GROUP} simulated people a group through training and transfer.")
    sessions.run_cohort(space, per_group=_PER_GROUP, seed=0)
    if network is not None:
        from vplab.modelling import invariance

        space.say("Training two-stream networks.")
        simulations.simulate(space, network)
        space.say("Training small CNNs, with and without rotation.")
        try:
            invariance.run(Launcher(space, Resources()), space.settings.invariance, estimate_only=False)
        except UserError as error:  # there is no ray caster for Linux on Arm
            space.say(f"The demo goes on without them. {error}")
    space.say("Writing the report.\n")
    reporting.report(space, summary=functools.partial(_closing, space))

"""`vplab demo`: a whole small study."""

import functools
from pathlib import Path
from typing import Any

import pandas as pd
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.report.topics.published import published_means
from vplab_core.errors import DownloadFailed, UserError, require_extra
from vplab_core.system.output import Output
from vplab_participants.runs import without_hash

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
_MANENTI = (
    "Manenti et al. (2023) found that learning transfers more when the spatial frequency varies in training.\n"
    "Below is the specificity to the trained frequency, which is 1 if nothing transfers and 0 if all does."
)
_BISCIONE = "Biscione and Bowers (2022) found that CNNs carry a learned invariance over to objects that they never saw."


def _choose_network(space: Workspace) -> dict[str, str] | None:
    """Return the changes that give the best network to be had, or None if there is no torch."""
    try:
        require_extra("model")
    except UserError as error:
        space.say(f"The demo goes on without networks. {error}")
        return None
    from vplab_model.networks.weights import find_weights

    fallbacks = {
        "alexnet": "AlexNet's weights could not be downloaded. Trying ResNet-18, which is not the paper's network.",
        "resnet18": "ResNet-18's could not be downloaded either, so the demo uses AlexNet with random weights.",
    }
    for backbone, otherwise in fallbacks.items():
        try:
            find_weights(backbone, "imagenet", space.folder)
        except DownloadFailed as error:
            space.say(otherwise)
            space.output.detail(str(error))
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
            columns[without_hash(str(variant))] = rows.groupby("group")["si_frequency"].mean()
        columns["paper's, 360 steps"] = published_means("networks", grouping).get("si_frequency", {})
    groups = pd.Index(grouping.names, name="group")
    return pd.DataFrame(columns, index=groups).reset_index()


def _rotation_sentence(choice: pd.DataFrame) -> str:
    rotated = choice.query("network != 'pixels' and test_set == 'novel' and tested_on == 'rotation'")
    means = rotated.groupby("trained_on")["accuracy"].mean()
    return (
        f"Here a small CNN recognises {means['rotation']:.0%} of rotated novel objects when trained with rotation,\n"
        f"and {means['none']:.0%} when trained without. The objects are procedural, and chance is 20%."
    )


def _closing(space: Workspace, tables: dict[str, pd.DataFrame]) -> list[str]:
    """Return what to try next, and each paper's finding with the demo's own figures."""
    steps = pd.DataFrame({"What to try next": list(_NEXT_STEPS), "Begin with": list(_NEXT_STEPS.values())})
    lines = [*table_lines(steps, digits=0), "", _MANENTI, *table_lines(_specificity_table(space, tables), digits=2), ""]
    if len(tables["choice"]):
        lines += [_BISCIONE, _rotation_sentence(tables["choice"]), ""]
    return lines


def run_demo(folder: Path, output: Output) -> None:
    """Make the demo in `folder`, or finish one that was interrupted."""
    if not (folder / "study.toml").exists():
        create_study(folder, "paper", **_DEMO)
    space = Workspace.open(folder, output)
    if space.settings.name != _DEMO["name"]:
        raise UserError(f"{folder} holds another study. Give the demo a folder of its own.")
    network = _choose_network(space)
    space.say(f"Taking {_PER_GROUP} simulated people a group through Manenti et al.'s experiment.")
    sessions.run_cohort(space, per_group=_PER_GROUP, seed=0)
    if network is not None:
        from vplab.modelling import invariance

        space.say("Training their two-stream networks.")
        simulations.simulate(space, network)
        space.say("Training small CNNs with and without rotation, as Biscione and Bowers did.")
        try:
            invariance.run(Launcher(space, Resources()), space.settings.invariance, estimate_only=False)
        except UserError as error:  # there is no ray caster for Linux on Arm
            space.say(f"The demo goes on without them. {error}")
    space.say("Writing the report.\n")
    reporting.report(space, summary=functools.partial(_closing, space))

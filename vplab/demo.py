"""`vplab demo`: a whole small study."""

from pathlib import Path
from typing import Any

from rich.console import Console
from vplab_core.errors import DownloadFailed, UserError, require_extra

from vplab.modelling.launcher import Launcher
from vplab.people import sessions
from vplab.reports import reporting
from vplab.workspace import Workspace, create_study

_DEMO: dict[str, Any] = {
    "name": "vplab demo",
    "network": {"runs": 2, "steps": 100, "checkpoints": [100]},
    "invariance": {"transformations": ["rotation"], "seeds": 1, "objects_per_class": [8], "test_objects_per_class": 6},
}


def _choose_network(space: Workspace) -> dict[str, str] | None:
    """Return the changes that give the best network to be had, or None if there is no torch."""
    try:
        require_extra("model")
    except UserError as error:
        space.say(f"The demo goes on without networks. {error}")
        return None
    from vplab_model.learning.weights import find_weights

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


def run_demo(folder: Path, console: Console) -> None:
    """Make the demo in `folder`, or finish one that was interrupted."""
    if not (folder / "study.toml").exists():
        create_study(folder, "paper", **_DEMO)
    space = Workspace.open(folder, console)
    if space.settings.name != _DEMO["name"]:
        raise UserError(f"{folder} holds another study. Give the demo a folder of its own.")
    network = _choose_network(space)
    space.say("Taking 28 simulated people through training and transfer.")
    sessions.run_cohort(space, 7, 0)
    if network is not None:
        from vplab.modelling import sweeps

        launcher = Launcher(space, "auto", None, slurm=False)
        space.say("Training two-stream networks.")
        sweeps.simulate(launcher, sweeps.plan_batches(space, space.settings.network.changed("The demo", **network)))
        space.say("Training small CNNs, with and without rotation.")
        try:
            sweeps.invariance(launcher, space.settings.invariance, estimate_only=False)
        except UserError as error:  # there is no ray caster for Linux on Arm
            space.say(f"The demo goes on without them. {error}")
    space.say("Writing the report.\n")
    reporting.report(space)

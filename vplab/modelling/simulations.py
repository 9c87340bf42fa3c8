"""The options of `vplab simulate`, and the choice between the paper's batch recipe and a model observer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import pandas as pd
from vplab_core.errors import UserError, choose, require_extra
from vplab_model.sweep import NUMPY, Job
from vplab_participants.journals.entries import Model

from vplab.modelling import models
from vplab.modelling.launcher import Launcher
from vplab.workspace import Workspace


@dataclass(frozen=True)
class Options:
    """What is simulated. None stands for the value in study.toml."""

    observer: str | None = None
    runs: int | None = None
    steps: int | None = None
    checkpoints: Sequence[int] | None = None
    groups: Sequence[str] = ()
    seed: int | None = None
    weights: str | None = None
    backbone: str | None = None
    engine: str | None = None
    keep_weights: bool = False

    def __post_init__(self) -> None:
        if self.observer is not None:
            choose("observer", self.observer, get_args(Model))
        if self.observer and (self.steps is not None or self.checkpoints is not None):
            raise UserError("An observer follows the study's stages. Drop --steps and --checkpoints, or --observer.")
        if self.observer == "reweighting" and (self.weights or self.backbone or self.engine or self.keep_weights):
            raise UserError("--weights, --backbone, --engine and --keep-weights are for networks. Drop them.")
        if self.engine is not None:
            choose("engine", self.engine, ("fast", "plain"))


def plan(space: Workspace, options: Options) -> list[Job]:
    """Return every job that the options stand for."""
    if options.observer != "reweighting":
        require_extra("model")
    network = space.settings.network.changed("The options", weights=options.weights, backbone=options.backbone)
    groups, engine, keep = options.groups, options.engine, options.keep_weights
    if options.observer:
        settings = space.settings.models.changed("The options", runs=options.runs, seed=options.seed)
        return models.plan(space, options.observer, settings, network, groups=groups, engine=engine, keep_weights=keep)
    from vplab.modelling import sweeps

    network = network.changed(
        "The options", runs=options.runs, steps=options.steps, checkpoints=options.checkpoints, seed=options.seed
    )
    return sweeps.plan_batches(space, network, groups=groups, engine=engine, keep_weights=keep)


def simulate(space: Workspace, options: Options, *, device: str, jobs: int | None, slurm: bool) -> pd.DataFrame:
    """Do the jobs that are missing."""
    if options.observer == "reweighting":
        if device not in ("auto", "cpu"):
            raise UserError("The reweighting model runs on the CPU. Drop --device.")
        device = NUMPY
    launcher = Launcher(space, device=device, jobs=jobs, slurm=slurm)
    if options.observer:
        return models.simulate(launcher, plan(space, options))
    from vplab.modelling import sweeps

    return sweeps.simulate(launcher, plan(space, options))

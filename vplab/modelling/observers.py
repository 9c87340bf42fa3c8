"""Finding the model observer that a command's options name, and the place where it runs."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vplab_core.errors import UserError, require_extra, suggest
from vplab_core.settings import validate
from vplab_core.storage.files import checksum
from vplab_core.storage.records import read_record
from vplab_core.system.own_code import IMPORT_PATH, importing_from
from vplab_model.networks.settings import NetworkSettings
from vplab_model.observers.jobs import NamedModel
from vplab_model.observers.observer import OwnModel
from vplab_model.observers.reweighting import ReweightingModel
from vplab_model.observers.settings import ReweightingSettings
from vplab_model.sweep import NUMPY

from vplab.modelling.launcher import Launcher, Resources
from vplab.options import absolute
from vplab.workspace import Workspace

FIT = Path("fit", "fit.json")
"""The file in which `vplab fit` stores its result, relative to the study's folder."""
_BUILT_IN = ("reweighting", "network")
_NETWORK_OPTIONS = ("weights", "backbone", "engine", "keep_weights")
_NETWORK_OBSERVER_KEYS = {"backbone", "frozen_layers", "input_range", "canvas_px", "pixels_per_degree"}
"""The keys of [network] that apply to the network observer. The others are only for the paper's training in batches."""


def network_settings(space: Workspace, options: Mapping[str, Any]) -> NetworkSettings:
    """Return the settings of [network], overridden by those of the options that have a setting's name."""
    require_extra("model")
    given = {key: value for key, value in options.items() if key in NetworkSettings.model_fields and value is not None}
    if given.get("weights", "random") not in ("random", "imagenet"):
        given["weights"] = absolute(given["weights"])
    return space.settings.network.changed("The options", **given)


def _network(space: Workspace, options: Mapping[str, Any]) -> NamedModel:
    network, settings = network_settings(space, options), space.settings.models.network
    from vplab_model.networks.weights import find_weights
    from vplab_model.observers.network import NetworkModel
    from vplab_model.replications.manenti.jobs import identity_of, name_parts

    with importing_from(space.folder, [network.backbone]):
        weights = find_weights(network.backbone, network.weights, space.folder)
        shared_keys = network.model_dump(include=_NETWORK_OBSERVER_KEYS)
        return NamedModel(
            NetworkModel(network, settings, weights, options.get("engine"), bool(options.get("keep_weights"))),
            name=["network", *name_parts(network, weights)],
            identity=settings.plain() | shared_keys | identity_of(network, weights),
            own_code=[network.backbone],
        )


def _fitted(study: Path) -> NamedModel:
    """Return the reweighting model with the parameters that `vplab fit` found in a study."""
    if not (study / FIT).exists():
        raise UserError(f"{study} has no fit. Run `vplab fit` on it first, or give --fitted the study that has one.")
    record = read_record(study / FIT)
    settings = validate(ReweightingSettings, record.get("settings"), study / FIT, table="settings")
    identity = settings.plain() | {"fitted_to": record.get("source")}
    return NamedModel(ReweightingModel(settings), name=["reweighting", "fitted"], identity=identity)


def _own(space: Workspace, path: str) -> NamedModel:
    """Return a lab's own model. Its file's checksum is part of its identity, so an edit starts a new variant."""
    model = OwnModel(path)
    with importing_from(space.folder, [path]):
        source = checksum(Path(inspect.getfile(model.own_class)))
    name = ["own", path.partition(":")[2]]
    return NamedModel(model, name=name, identity={"observer": path, "source": source}, own_code=[path])


def named_model(space: Workspace, observer: str, options: Mapping[str, Any]) -> NamedModel:
    """Return the model that `--observer` names. A network's weights are fetched and checked."""
    if observer not in _BUILT_IN and not re.fullmatch(IMPORT_PATH, observer):
        raise UserError(
            f"There is no observer '{observer}'. {suggest(observer, _BUILT_IN)} Name your own as module:Class."
        )
    if options.get("fitted") and observer != "reweighting":
        raise UserError("--fitted has the reweighting model's values. Use --observer reweighting, or drop it.")
    if observer == "network":
        return _network(space, options)
    if any(options.get(name) for name in _NETWORK_OPTIONS):
        raise UserError("--weights, --backbone, --engine and --keep-weights are for networks. Drop them.")
    if observer != "reweighting":
        return _own(space, observer)
    if options.get("fitted"):
        return _fitted(Path(absolute(options["fitted"])))
    settings = space.settings.models.reweighting
    return NamedModel(ReweightingModel(settings), name=[observer], identity=settings.plain())


def launcher_for(space: Workspace, observer: str | None, options: Mapping[str, Any]) -> Launcher:
    """Return the launcher for a model's jobs. Only vplab's own networks can be given a device."""
    resources = Resources.among(options)
    if observer not in (None, "network"):
        if resources.device not in ("auto", "cpu"):
            raise UserError(f"The observer '{observer}' runs on the CPU. Drop --device.")
        resources = resources.model_copy(update={"device": NUMPY})
    return Launcher(space, resources)

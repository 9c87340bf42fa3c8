"""vplab: booth sessions, network simulations and statistics for studies of visual perceptual learning.

The public interface is the `vplab` command, the names in `__all__`, and `vplab.stats`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from vplab_core.errors import UserError

if TYPE_CHECKING:
    from vplab_model.networks.backbones import Backbone
    from vplab_model.observers.observer import Observer
    from vplab_model.observers.viewing import CannotSee
    from vplab_stimuli.stimulus import Stimulus

    from vplab.study import Study

__all__ = ["Backbone", "CannotSee", "Observer", "Stimulus", "Study", "UserError"]
_HOMES = {
    "Backbone": "vplab_model.networks.backbones",
    "CannotSee": "vplab_model.observers.viewing",
    "Observer": "vplab_model.observers.observer",
    "Stimulus": "vplab_stimuli.stimulus",
    "Study": "vplab.study",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `vplab --help` loads no scientific library.
    if name == "stats":
        return importlib.import_module("vplab.stats")
    if name not in _HOMES:
        raise AttributeError(f"module 'vplab' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)

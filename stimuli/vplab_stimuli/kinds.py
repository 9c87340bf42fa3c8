"""The kinds of stimulus, by the names that study.toml gives them."""

import re
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny
from vplab_core.errors import UserError, suggest
from vplab_core.system.own_code import IMPORT_PATH

from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Stimulus

STIMULI: dict[str, type[Stimulus]] = {
    "gabor": resolve_name("vplab_stimuli.gabor:Gabor"),
    "vernier": resolve_name("vplab_stimuli.vernier:Vernier"),
    "dots": resolve_name("vplab_stimuli.dots:Dots"),
    "bar": resolve_name("vplab_stimuli.bar:Bar"),
    "letter": resolve_name("vplab_stimuli.letter:Letter"),
    "array": resolve_name("vplab_stimuli.array:Array"),
    "image": resolve_name("vplab_stimuli.image:Image"),
    "noise": resolve_name("vplab_stimuli.noise:Noise"),
}
"""A new stimulus takes one line here. Its name is also the default of its class's `kind`."""


def stimulus_class(kind: str) -> type[Stimulus]:
    """Return the class that holds the settings of the stimulus that study.toml calls `kind`."""
    if kind in STIMULI:
        return STIMULI[kind]
    if re.fullmatch(IMPORT_PATH, kind):
        return OwnStimulus
    raise UserError(f"stimulus.kind = '{kind}' is unknown. {suggest(kind, STIMULI)} Name your own as 'module:Class'.")


def _from_stored(data: Any) -> Any:
    return stimulus_class(data["kind"]).model_validate(data) if isinstance(data, dict) else data


AnyStimulus = Annotated[Stimulus, BeforeValidator(_from_stored), SerializeAsAny()]

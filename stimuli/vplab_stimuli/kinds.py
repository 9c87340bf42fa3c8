"""The kinds of stimulus, by the names that study.toml gives them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny
from vplab_core.errors import UserError, suggest
from vplab_core.system.own_code import IMPORT_PATH

from vplab_stimuli.dots import Dots
from vplab_stimuli.gabor import Gabor
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Stimulus
from vplab_stimuli.vernier import Vernier

STIMULI: dict[str, type[Stimulus]] = {"gabor": Gabor, "vernier": Vernier, "dots": Dots}


def stimulus_class(kind: str) -> type[Stimulus]:
    """Return the class that holds the settings of a kind."""
    if kind in STIMULI:
        return STIMULI[kind]
    if re.fullmatch(IMPORT_PATH, kind):
        return OwnStimulus
    raise UserError(f"stimulus.kind = '{kind}' is unknown. {suggest(kind, STIMULI)} Name your own as 'module:Class'.")


def _from_stored(data: Any) -> Any:
    return stimulus_class(data["kind"]).model_validate(data) if isinstance(data, dict) else data


AnyStimulus = Annotated[Stimulus, BeforeValidator(_from_stored), SerializeAsAny()]

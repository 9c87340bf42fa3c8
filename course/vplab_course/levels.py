"""Levels as other programs write them: on a logarithmic scale, or with a sign."""

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError, choose

_PER_DECADE = {"log10": 1, "db": 20}
_MOST_DECADES = 30


def to_linear(level: Array, scale: str) -> Array:
    """Convert levels from `linear`, `log10` or `db`, which is 20 · log10."""
    if choose("level scale", scale.lower(), ["linear", *_PER_DECADE]) == "linear":
        return level
    decades = level / _PER_DECADE[scale.lower()]
    if (np.abs(decades) > _MOST_DECADES).any():
        raise UserError(f"A level of {np.nanmax(np.abs(level)):g} is too large for {scale}. Check --level-scale.")
    return np.asarray(10.0**decades)


def _symmetric(negative: Array, positive: Array) -> bool:
    """Tell whether negative and positive levels have the same sizes, or are numerous and alike in count and mean."""
    if set(negative.round(9)) == set(positive.round(9)):
        return True
    if min(len(negative), len(positive)) < 8:
        return False
    if not 1 / 2 < len(negative) / len(positive) < 2:
        return False
    return bool(2 / 3 < negative.mean() / positive.mean() < 3 / 2)


def sign_cautions(level: Array, name: str) -> list[str]:
    """Return a warning if the levels whose signs are dropped are not symmetric about 0, and so may be logarithms."""
    if not (level < 0).any() or _symmetric(-level[level < 0], level[level > 0]):
        return []
    return [
        f"The signs of '{name}' were dropped, but its values are not symmetric about 0. "
        "If they are logarithms, give --level-scale log10 or db."
    ]

"""Do people and networks tell the groups apart in the same way?"""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from vplab_core.errors import UserError

from vplab_analysis.statistics.values import Array, varies

_MOST_GROUPS = 8


def compare_geometries(human: Array, networks: Mapping[object, Array]) -> pd.DataFrame:
    """Correlate the absolute differences between group means, over the distinct pairs of groups, at each checkpoint.

    `p_exact` is Mantel's one-sided p over all relabellings of the groups. `p_max` counts the relabellings whose
    best checkpoint is as good, and so allows for picking the best. Where the differences do not vary, all is NaN.
    """
    if not 3 <= len(human) <= _MOST_GROUPS:
        raise UserError(f"The exact RSA takes 3 to {_MOST_GROUPS} groups, and there are {len(human)}.")
    first, second = np.triu_indices(len(human), 1)
    orders = human[np.array(list(itertools.permutations(range(len(human)))))]  # the first is the observed one
    people = np.abs(orders[:, first] - orders[:, second])
    null = np.full((len(networks), len(orders)), np.nan)
    for row, means in zip(null, networks.values(), strict=True):
        distances = np.abs(means[first] - means[second])
        if varies(people[0]) and varies(distances):
            row[:] = (
                (people - people[0].mean())
                @ (distances - distances.mean())
                / len(first)
                / people[0].std()
                / distances.std()
            )
    r, best = null[:, 0], np.fmax.reduce(null, axis=0)
    p_exact, p_max = (np.where(np.isnan(r), np.nan, (x >= r[:, None] - 1e-10).mean(-1)) for x in (null, best))
    return pd.DataFrame(
        {"step": list(networks), "r": r, "p_exact": p_exact, "p_max": p_max, "n_arrangements": len(orders)}
    )

"""Representational similarity analysis (RSA): whether people and networks tell the groups apart in the same way."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.statistics.values import varies

_MOST_GROUPS = 8
_TIE = 1e-10


def distances_between(means: Array) -> Array:
    """Return the (groups, groups) matrix of absolute differences between group means."""
    return np.abs(means[:, None] - means)


def _share_as_high(null: Array, observed: Array) -> Array:
    """Return the share of the relabellings, along the last axis of `null`, that reach each checkpoint's r."""
    return np.where(np.isnan(observed), np.nan, (null >= observed[:, None] - _TIE).mean(axis=-1))


def compare_geometries(human: Array, networks: Mapping[object, Array]) -> pd.DataFrame:
    """Correlate the absolute differences between group means, over the distinct pairs of groups, at each checkpoint.

    Parameters
    ----------
    human : (groups,)
        People's mean in each group.
    networks
        The networks' means in the same order, by checkpoint.

    Returns
    -------
    DataFrame
        A row for each checkpoint, which is NaN where the differences do not vary. `p_exact` is Mantel's one-sided p
        over all relabellings of the groups. `p_max` counts the relabellings whose best checkpoint is as good, and so
        allows for picking the best. `r_all_cells` correlates the whole matrices, as Manenti et al. (2023) seem to have.
        It has no test, for each pair counts twice, and it is inflated by diagonals that are zero whatever the data.
    """
    if not 3 <= len(human) <= _MOST_GROUPS:
        raise UserError(f"The exact RSA takes 3 to {_MOST_GROUPS} groups, and there are {len(human)}.")
    first, second = np.triu_indices(len(human), 1)
    orders = human[np.array(list(itertools.permutations(range(len(human)))))]  # the first is the observed one
    people = np.abs(orders[:, first] - orders[:, second])
    null = np.full((len(networks), len(orders)), np.nan)
    all_cells = np.full(len(networks), np.nan)
    for step, means in enumerate(networks.values()):
        matrix = distances_between(means)
        distances = matrix[first, second]
        if varies(people[0]) and varies(distances):
            covariances = (people - people[0].mean()) @ (distances - distances.mean()) / len(first)
            null[step] = covariances / (people[0].std() * distances.std())
            all_cells[step] = np.corrcoef(distances_between(human).ravel(), matrix.ravel())[0, 1]
    observed = null[:, 0]
    best_of_checkpoints = np.fmax.reduce(null, axis=0)
    return pd.DataFrame(
        {
            "step": list(networks),
            "r": observed,
            "p_exact": _share_as_high(null, observed),
            "p_max": _share_as_high(best_of_checkpoints, observed),
            "n_arrangements": len(orders),
            "r_all_cells": all_cells,
        }
    )

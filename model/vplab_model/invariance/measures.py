"""5AFC, same/different accuracy and invariance curves. Similarities are computed in float64."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core.arrays import Array
from vplab_stimuli.transformations import curve_values

from vplab_model.invariance.batches import Images, Indices
from vplab_model.invariance.indices import adjusted_invariance
from vplab_model.invariance.networks import Network

Features = Callable[[Tensor], Tensor]
CANDIDATES = 5
_BATCH = 96
_TIE = 1e-12


def _exact(features: Tensor) -> Tensor:
    return features.cpu().double()


def _per_trial(
    features: Features,
    images: Images,
    trials: Indices,
    transformation: str,
    rng: np.random.Generator,
    score: Callable[[Tensor], Tensor],
) -> Tensor:
    """Score trials, each a row of objects, from their features shaped (trials, objects, features)."""
    size = _BATCH // trials.shape[1]
    parts = (trials[start : start + size] for start in range(0, len(trials), size))
    found = (features(images.drawn(part.ravel(), transformation, rng)).reshape(*part.shape, -1) for part in parts)
    return torch.cat([score(part) for part in found])


def _cosine_to_first(features: Tensor) -> Tensor:
    unit = functional.normalize(_exact(features), dim=2)
    return (unit[:, 1:] * unit[:, :1]).sum(2)


def choice_accuracy(
    features: Features, images: Images, transformation: str, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy of picking, from five objects, the one most similar to the target. Ties share the credit."""
    candidates = np.stack([rng.choice(len(images.views), CANDIDATES, replace=False) for _ in range(count)])
    trials = np.concatenate([candidates[:, :1], candidates], 1)
    similarity = _per_trial(features, images, trials, transformation, rng, _cosine_to_first)
    best = (similarity >= similarity.amax(1, keepdim=True) - _TIE).double()
    return float((best[:, 0] / best.sum(1)).mean())


def same_different_accuracy(
    network: Network, images: Images, training: Images, transformation: str, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy on pairs, half of them of one object.

    A network with no head, such as raw pixels, answers by the cosine threshold that is best on `training`.
    """

    def answers(source: Images) -> tuple[Tensor, Tensor]:
        pairs, different = source.pairs(count + count % 2, rng)
        return _per_trial(network, source, pairs, transformation, rng, dissimilarity), torch.from_numpy(different)

    def dissimilarity(pair: Tensor) -> Tensor:
        return _exact(network.dissimilarity(pair[:, 0], pair[:, 1])) if network.head else -_cosine_to_first(pair)[:, 0]

    scores, different = answers(images)
    threshold = 0.5
    if not network.head:
        known, known_different = answers(training)
        known, order = known.sort()
        threshold = float(known[(1 - 2 * known_different[order].int()).cumsum(0).argmax()])
    return float(((scores > threshold) == different).double().mean())


def invariance_curve(
    features: Features, images: Images, transformation: str, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Compare base views with each point of a transformation's grid: I for the same object, U for all other pairs."""
    views = images.views
    objects = rng.choice(len(views), min(count, len(views)), replace=False)
    grid = curve_values(transformation, len(views.viewpoints))
    same = torch.eye(len(objects), dtype=torch.bool)

    def at(name: str, points: Array) -> Tensor:
        each, values = np.tile(objects, len(points)), np.repeat(points, len(objects), 0)
        parts = (slice(start, start + _BATCH) for start in range(0, len(each), _BATCH))
        found = torch.cat([_exact(features(images.at(each[part], name, values[part]))) for part in parts])
        return found.reshape(len(points), len(objects), -1)

    base, rows = at("none", np.zeros((1, 2))), []
    together = max(_BATCH // len(objects), 1)
    for start in range(0, len(grid), together):
        moved = at(transformation, grid[start : start + together])
        cosine = functional.normalize(base, dim=2) @ functional.normalize(moved, dim=2).mT
        distance = torch.cdist(base, moved)
        rows.append(torch.stack([pairs[:, mask].mean(1) for pairs in (cosine, distance) for mask in (same, ~same)], 1))
    cosine_i, cosine_u, distance_i, distance_u = torch.cat(rows).numpy().T
    x, y = np.array(views.viewpoints).T[::-1] if transformation == "viewpoint" else grid.T
    return pd.DataFrame(
        {
            "x": x.astype(float),
            "y": y.astype(float),
            "cosine_same": cosine_i,
            "cosine_different": cosine_u,
            "cosine_adjusted": adjusted_invariance(cosine_i, cosine_u),
            "euclidean_same": distance_i,
            "euclidean_different": distance_u,
            "euclidean_adjusted": 1 - distance_i / np.where(distance_u > 0, distance_u, np.nan),
        }
    )

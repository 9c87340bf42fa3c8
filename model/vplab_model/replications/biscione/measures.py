"""5AFC, same/different accuracy and invariance curves. Similarities are computed in float64."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core.arrays import Array
from vplab_stimuli.transformations import curve_values

from vplab_model.replications.biscione.batches import Images, Indices
from vplab_model.replications.biscione.indices import adjusted_invariance
from vplab_model.replications.biscione.networks import Network

Features = Callable[[Tensor], Tensor]
"""From images, shaped (images, 1, side, side), to what is compared, shaped (images, features)."""
CANDIDATES = 5
_BATCH = 96
_TIE = 1e-12
_HEAD_THRESHOLD = 0.5


def _exact(features: Tensor) -> Tensor:
    return features.cpu().double()


def _trial_features(
    features: Features, images: Images, trials: Indices, *, transformation: str, rng: np.random.Generator
) -> Iterator[Tensor]:
    """Yield the features of trials, each a row of objects, in batches shaped (trials, objects, features)."""
    size = _BATCH // trials.shape[1]
    for start in range(0, len(trials), size):
        batch = trials[start : start + size]
        yield features(images.drawn(batch.ravel(), transformation, rng)).reshape(*batch.shape, -1)


def _cosine_to_first(features: Tensor) -> Tensor:
    """Return the similarity of each trial's first object to its others, shaped (trials, objects − 1)."""
    unit = functional.normalize(_exact(features), dim=2)
    return (unit[:, 1:] * unit[:, :1]).sum(2)


def choice_accuracy(
    features: Features, images: Images, transformation: str, *, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy in the five-alternative forced choice of Biscione and Bowers (2022).

    A trial shows a target and five candidates, of which one is the target again. Each of the six is transformed on its
    own. The answer is the candidate whose features have the highest cosine similarity to the target's.

    Returns
    -------
    float
        The share of `count` trials that are right. Ties share the credit, so a constant network scores 0.2.
    """
    candidates = np.stack([rng.choice(len(images.views), CANDIDATES, replace=False) for _ in range(count)])
    trials = np.concatenate([candidates[:, :1], candidates], 1)
    batches = _trial_features(features, images, trials, transformation=transformation, rng=rng)
    similarity = torch.cat([_cosine_to_first(batch) for batch in batches])
    best = (similarity >= similarity.amax(1, keepdim=True) - _TIE).double()
    return float((best[:, 0] / best.sum(1)).mean())


def same_different_accuracy(
    network: Network, images: Images, transformation: str, *, training: Images, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy in the same/different task of Biscione and Bowers (2022).

    A network with no head, such as raw pixels, answers by the cosine threshold that is best on `training`.

    Returns
    -------
    float
        The share of right answers to `count` pairs, rounded up to an even number. Half show one object twice.
    """

    def score_pairs(source: Images) -> tuple[Tensor, Tensor]:
        pairs, different = source.pairs(count + count % 2, rng)
        batches = _trial_features(network, source, pairs, transformation=transformation, rng=rng)
        return torch.cat([_dissimilarity(network, batch) for batch in batches]), torch.from_numpy(different)

    scores, different = score_pairs(images)
    threshold = _HEAD_THRESHOLD if network.has_head else _best_threshold(*score_pairs(training))
    return float(((scores > threshold) == different).double().mean())


def _dissimilarity(network: Network, pairs: Tensor) -> Tensor:
    """Score features shaped (pairs, 2, features), higher for a pair that seems to show different objects."""
    if network.has_head:
        return _exact(network.dissimilarity(pairs[:, 0], pairs[:, 1]))
    return -_cosine_to_first(pairs)[:, 0]


def _best_threshold(scores: Tensor, different: Tensor) -> float:
    """Return the score above which answering "different" is most often right."""
    ascending, order = scores.sort()
    # Raising the threshold past a pair wins an answer if it shows one object, and loses one if it shows two.
    wins = torch.where(different[order], -1, 1).cumsum(0)
    return float(ascending[wins.argmax()])


def invariance_curve(
    features: Features, images: Images, transformation: str, *, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Compare `count` objects' base views with their views at each point of a transformation's grid.

    As in Biscione and Bowers (2022), I is the mean over each object with itself, and U that over all other pairs.

    Returns
    -------
    DataFrame
        A row for each point. `x` and `y` are its parameters in the units of `to_changes`, or a viewpoint's azimuth and
        inclination in degrees. For the `cosine` similarity and the `euclidean` distance, `_same` is I and `_different`
        is U. `_adjusted` is (I − U)/(1 − U) for the first, and 1 − I/U for the second.
    """
    views = images.views
    objects = rng.choice(len(views), min(count, len(views)), replace=False)
    grid = curve_values(transformation, len(views.viewpoints))
    base = _features_at(features, images, objects, transformation="none", points=np.zeros((1, 2)))
    together = max(_BATCH // len(objects), 1)
    means = []
    for start in range(0, len(grid), together):
        points = grid[start : start + together]
        moved = _features_at(features, images, objects, transformation=transformation, points=points)
        cosine = functional.normalize(base, dim=2) @ functional.normalize(moved, dim=2).mT
        distance = torch.cdist(base, moved)
        means.append(torch.stack([*_same_and_different(cosine), *_same_and_different(distance)], 1))
    cosine_same, cosine_different, distance_same, distance_different = torch.cat(means).numpy().T
    if transformation == "viewpoint":
        y, x = np.array(views.viewpoints).T  # each is an inclination and an azimuth
    else:
        x, y = grid.T
    return pd.DataFrame(
        {
            "x": x.astype(float),
            "y": y.astype(float),
            "cosine_same": cosine_same,
            "cosine_different": cosine_different,
            "cosine_adjusted": adjusted_invariance(cosine_same, cosine_different),
            "euclidean_same": distance_same,
            "euclidean_different": distance_different,
            "euclidean_adjusted": 1 - distance_same / np.where(distance_different > 0, distance_different, np.nan),
        }
    )


def _features_at(features: Features, images: Images, objects: Indices, *, transformation: str, points: Array) -> Tensor:
    """Return every object's features at every point of a transformation, shaped (points, objects, features)."""
    shown = np.tile(objects, len(points))
    values = np.repeat(points, len(objects), 0)
    found = []
    for start in range(0, len(shown), _BATCH):
        batch = slice(start, start + _BATCH)
        found.append(_exact(features(images.at(shown[batch], transformation, values[batch]))))
    return torch.cat(found).reshape(len(points), len(objects), -1)


def _same_and_different(comparisons: Tensor) -> tuple[Tensor, Tensor]:
    """Average comparisons shaped (points, objects, objects) on their diagonals, and off them."""
    same = torch.eye(comparisons.shape[1], dtype=torch.bool)
    return comparisons[:, same].mean(1), comparisons[:, ~same].mean(1)

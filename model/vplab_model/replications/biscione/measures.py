"""The measures of invariance: five-alternative forced choice, same/different accuracy and invariance curves.

All similarities are computed in float64.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core.arrays import Array
from vplab_stimuli.transformations import curve_values, draw_values

from vplab_model.replications.biscione.adjusted_invariance import adjusted_invariance
from vplab_model.replications.biscione.batches import Images, Indices
from vplab_model.replications.biscione.networks import Network

Features = Callable[[Tensor], Tensor]
"""A function from images, shaped (images, 1, side, side), to the features to compare, shaped (images, features)."""
CANDIDATES = 5
IMAGES_PER_TRIAL = 2
_PIXELS_PER_BATCH = 2**20
_TRIALS_PER_BLOCK = 250
_DRAWS_OF_DISTRACTORS = 10
_TIE = 1e-12
_HEAD_THRESHOLD = 0.5


def measured_at_once(side_px: int) -> int:
    """Return how many images pass through a network together."""
    return max(_PIXELS_PER_BATCH // side_px**2, 1)


def _features_of(features: Features, images: Images, objects: Indices, *, transformation: str, values: Array) -> Tensor:
    """Return each object's features under its own parameters, shaped (objects, features)."""
    size = measured_at_once(images.views.side_px)
    batches = [slice(start, start + size) for start in range(0, len(objects), size)]
    return torch.cat([features(images.at(objects[batch], transformation, values[batch])) for batch in batches])


class _Block(NamedTuple):
    """A block of trials, which use each other's images as distractors.

    Each trial has two independently transformed images of its object, whose features are `first` and `second`.
    """

    n_objects: int
    """The number of different objects. The trials show them in turn, and then start again with the first."""
    first: Tensor
    second: Tensor

    def others(self, count: int, rng: np.random.Generator) -> Indices:
        """Draw for each trial `count` trials whose objects differ from its own and from each other."""
        trials = np.arange(len(self.first))
        steps = 1 + rng.random((len(trials), self.n_objects - 1)).argsort(1)[:, :count]
        objects = (trials[:, None] + steps) % self.n_objects
        times_shown = np.bincount(trials % self.n_objects)
        return objects + self.n_objects * rng.integers(times_shown[objects])


def _blocks(
    features: Features, images: Images, transformation: str, *, count: int, rng: np.random.Generator
) -> Iterator[_Block]:
    """Yield at least `count` trials, in blocks of one size. All objects are shown equally often, as near as can be."""
    n_blocks = math.ceil(count / _TRIALS_PER_BLOCK)
    size = max(math.ceil(count / n_blocks), CANDIDATES)
    for _ in range(n_blocks):
        objects = np.tile(np.resize(rng.permutation(len(images.views)), size), IMAGES_PER_TRIAL)
        values = draw_values(transformation, len(objects), len(images.views.viewpoints), rng)
        found = _features_of(features, images, objects, transformation=transformation, values=values)
        yield _Block(n_objects=min(len(images.views), size), first=found[:size], second=found[size:])


def _in_float64(features: Tensor) -> Tensor:
    return features.cpu().double()


def _cosines(block: _Block) -> Tensor:
    """Return the similarity of each trial's first image to each trial's second."""
    return functional.normalize(_in_float64(block.first)) @ functional.normalize(_in_float64(block.second)).T


def choice_accuracy(
    features: Features, images: Images, transformation: str, *, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy in the five-alternative forced choice of Biscione and Bowers (2022).

    A trial shows a target and five candidates, of which one is the target again. Each of the six is transformed on its
    own. The answer is the candidate whose features have the highest cosine similarity to the target's.

    The distractors are other trials' images, so a trial costs two images and not six. It is scored with several draws
    of them, and with each of its two images as the target.

    Returns
    -------
    float
        The share of `count` trials that are right. Ties share the credit, so a constant network scores 0.2.
    """
    credits = []
    for block in _blocks(features, images, transformation, count=count, rng=rng):
        cosines = _cosines(block)
        for similarity in [cosines, cosines.T] * _DRAWS_OF_DISTRACTORS:
            distractors = similarity.gather(1, torch.from_numpy(block.others(CANDIDATES - 1, rng)))
            candidates = torch.column_stack([similarity.diagonal(), distractors])
            best = (candidates >= candidates.amax(1, keepdim=True) - _TIE).double()
            credits.append(best[:, 0] / best.sum(1))
    return float(torch.cat(credits).mean())


def same_different_accuracy(
    network: Network, images: Images, transformation: str, *, training: Images, count: int, rng: np.random.Generator
) -> float:
    """Return the accuracy in the same/different task of Biscione and Bowers (2022).

    A network with no head, such as raw pixels, answers by the cosine threshold that is best on `training`.

    Returns
    -------
    float
        The share of right answers to `count` pairs that show one object twice, and as many that show two.
    """

    def score_pairs(source: Images) -> tuple[Tensor, Tensor]:
        scores, different = [], []
        for block in _blocks(network, source, transformation, count=count, rng=rng):
            other = torch.from_numpy(block.others(1, rng)[:, 0]).to(source.device)
            for second, is_different in (block.second, False), (block.second[other], True):
                scores.append(_dissimilarity(network, block.first, second))
                different.append(torch.full((len(second),), is_different))
        return torch.cat(scores), torch.cat(different)

    scores, different = score_pairs(images)
    threshold = _HEAD_THRESHOLD if network.has_head else _best_threshold(*score_pairs(training))
    return float(((scores > threshold) == different).double().mean())


def _dissimilarity(network: Network, first: Tensor, second: Tensor) -> Tensor:
    """Score pairs of features, higher for a pair that seems to show different objects."""
    if network.has_head:
        return _in_float64(network.dissimilarity(first, second))
    return -functional.cosine_similarity(_in_float64(first), _in_float64(second))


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
    together = max(measured_at_once(views.side_px) // len(objects), 1)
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
    found = _features_of(features, images, shown, transformation=transformation, values=values)
    return _in_float64(found).reshape(len(points), len(objects), -1)


def _same_and_different(comparisons: Tensor) -> tuple[Tensor, Tensor]:
    """Average comparisons shaped (points, objects, objects) on their diagonals, and off them."""
    same = torch.eye(comparisons.shape[1], dtype=torch.bool)
    return comparisons[:, same].mean(1), comparisons[:, ~same].mean(1)

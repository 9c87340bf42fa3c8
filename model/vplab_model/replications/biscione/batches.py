"""Reading views and transforming them, a batch at a time, on the device."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from vplab_core.arrays import Array
from vplab_stimuli.objects.views import ViewSet
from vplab_stimuli.transformations import draw_values, to_changes

from vplab_model.networks.devices import upload

Indices = NDArray[np.int64]
_SAMPLED_IMAGES = 512


@dataclass(frozen=True)
class Images:
    """Makes batches of images from a set of objects, with values from 0 to 1, shaped (images, 1, side, side)."""

    views: ViewSet
    device: torch.device

    def at(self, objects: Indices, transformation: str, values: Array) -> Tensor:
        """Transform each object as Biscione and Bowers (2022) do, with nearest-neighbour sampling and black fill.

        Parameters
        ----------
        objects
            Indices into the set, shaped (images,).
        transformation
            One of `TRANSFORMATIONS`, or "none".
        values
            Each image's parameters, shaped (images, 2), in the units of `to_changes`.
        """
        changes = to_changes(transformation, values, self.views.base_view)
        images = upload(self.views.read(objects, changes.view), self.device) / 255
        if (changes.matrix != np.eye(2, 3)).any():
            matrix = upload(changes.matrix.astype(np.float32), self.device)
            grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
            images = functional.grid_sample(images, grid, mode="nearest", align_corners=False)
        if (changes.gain != 1).any():
            gain = upload(changes.gain.astype(np.float32), self.device).view(-1, 1, 1, 1)
            offset = upload(changes.offset.astype(np.float32), self.device).view(-1, 1, 1, 1)
            images = (gain * images + offset * images.mean((1, 2, 3), keepdim=True)).clamp_(0, 1)
        return images

    def drawn(self, objects: Indices, transformation: str, rng: np.random.Generator) -> Tensor:
        """Return an image of each object, transformed with its own random parameters."""
        values = draw_values(transformation, len(objects), len(self.views.viewpoints), rng)
        return self.at(objects, transformation, values)

    def pairs(self, count: int, rng: np.random.Generator) -> tuple[Indices, NDArray[np.bool_]]:
        """Draw pairs of objects, shaped (count, 2), and tell which show two different ones. Every second pair does."""
        n_objects = len(self.views)
        first = rng.integers(n_objects, size=count)
        another = (first + rng.integers(1, n_objects, size=count)) % n_objects
        different = np.arange(count) % 2 == 1
        second = np.where(different, another, first)
        return np.stack([first, second], 1), different

    def mean_and_sd(self, transformation: str) -> tuple[float, float]:
        """Return the pixels' mean and SD, over a fixed sample of transformed images."""
        rng = np.random.default_rng(0)
        objects = rng.integers(len(self.views), size=_SAMPLED_IMAGES)
        sd, mean = torch.std_mean(self.drawn(objects, transformation, rng))
        return float(mean), float(sd)

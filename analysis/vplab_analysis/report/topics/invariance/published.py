"""The results of Biscione and Bowers (2022), as proportions, to set beside a study's own."""

from vplab_stimuli.transformations import TRANSFORMATIONS

LABEL = "published"
PHOTO_CHANGE, PHOTO_CHANGE_SD = -0.065, 0.078
"""The mean and the SD of the 5AFC accuracy on photographs minus that on novel classes."""

# Their figures print no values, so these are the rounded means over all networks that their text gives.
CHOICE: dict[str, dict[str, float]] = {
    "novel": {name: 0.7 if name == "viewpoint" else 0.9 for name in TRANSFORMATIONS},
    "photos": {name: 0.6 if name == "viewpoint" else 0.84 for name in TRANSFORMATIONS},
}
"""5AFC accuracy after training with the tested transformation, by test set and transformation."""
HELPS = {(name, name) for name in TRANSFORMATIONS} | {("brightness", "contrast"), ("contrast", "brightness")}
"""The pairs of trained and tested transformation in which networks did better than after training with none."""

SAME_DIFFERENT_WITH = {
    "novel": (0.8265, 0.9502, 0.9661, 0.9506, 0.9854, 0.9785),
    "photos": (0.6667, 0.9333, 0.9285, 0.9285, 0.9476, 0.9333),
}
"""Same/different accuracy after training with the tested transformation, from their Table 1. Each test set's values are
in the order of `TRANSFORMATIONS`."""
SAME_DIFFERENT_WITHOUT = {
    "novel": (0.5085, 0.5056, 0.5058, 0.5068, 0.5001, 0.5217),
    "photos": (0.5381, 0.5142, 0.5190, 0.5333, 0.5476, 0.5428),
}
"""The same after training without it."""

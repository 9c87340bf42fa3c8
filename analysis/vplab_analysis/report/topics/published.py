"""The results of Manenti, Dizaji and Schwiedrzik (2023), to set beside a study's groups that have their design."""

from collections.abc import Mapping
from typing import Literal

from vplab_course.batches import in_batches, suits_batches, templates
from vplab_course.stages import Course

from vplab_analysis.measures.groups import Grouping

Published = Mapping[str, Mapping[str, float]]
"""The paper's group means, by the index's column and then by group."""

_FINE_DEG = {0.5 + step / 4 for step in range(10)}
_COARSE_DEG = {3 + step / 4 for step in range(10)}
_GROUPS = {
    "high-precision-low-variability": (_FINE_DEG, [1.7]),
    "high-precision-high-variability": (_FINE_DEG, [0.53, 1.7, 2.76]),
    "low-precision-low-variability": (_COARSE_DEG, [1.7]),
    "low-precision-high-variability": (_COARSE_DEG, [0.53, 1.7, 2.76]),
}
"""The paper's groups, each with its tilts in degrees and its spatial frequencies in training, in cpd."""
_TESTS = {"frequency": (0.96, -20), "location": (0.96, -57.6)}
"""The paper's transfer tests, each with its spatial frequency in cpd and its polar angle in degrees."""
_MEANS = {
    "people": {
        "li": (0.14, 0.12, 0.13, 0.11),
        "si_frequency": (0.35, -0.56, -0.06, -0.35),
        "si_location": (0.72, -0.20, 0.50, -0.31),
    },
    "networks": {"li": (1.0, 0.85, 1.0, 0.98), "si_frequency": (0.81, 0.42, 0.85, 0.22)},
}
"""The published means of each index, in the order of `_GROUPS`."""


def _shared_columns(group: str, course: Course) -> list[str]:
    """Return the columns of the indices whose training and test are the same in a course as in the paper's group."""
    if not suits_batches(course):
        return []
    trained, *tests = templates(in_batches(course))
    frequencies = sorted(variant.values()["frequency_cpd"] for variant in trained.variants)
    if (set(trained.procedure.counts()), frequencies) != _GROUPS[group]:
        return []
    columns = ["li"]
    for test in tests:
        shown = [(variant.values()["frequency_cpd"], variant.direction_deg) for variant in test.variants]
        if shown == [_TESTS.get(test.name)] and test.difficulty == trained.difficulty:
            columns.append(f"si_{test.name}")
    return columns


def published_means(who: Literal["people", "networks"], grouping: Grouping) -> Published:
    """Return the published means of those groups that the study shares with the paper. It may share none."""
    means: dict[str, dict[str, float]] = {}
    for place, group in enumerate(_GROUPS):
        if group in grouping.names and group in grouping.courses:
            for column in _shared_columns(group, grouping.courses[group]):
                if column in _MEANS[who]:
                    means.setdefault(column, {})[group] = _MEANS[who][column][place]
    return means

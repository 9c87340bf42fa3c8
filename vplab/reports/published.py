"""The first paper's results, which the report sets beside a study's own."""

from collections.abc import Mapping

from vplab_course.forms.design import Design
from vplab_course.groups import Group, Groups

from vplab.presets import PRESETS
from vplab.settings import ShortStudy

# Manenti, Dizaji and Schwiedrzik's group means, in the order of their four groups.
_PUBLISHED = {
    "people": {
        "li": (0.14, 0.12, 0.13, 0.11),
        "si_frequency": (0.35, -0.56, -0.06, -0.35),
        "si_location": (0.72, -0.20, 0.50, -0.31),
    },
    "networks": {"li": (1.0, 0.85, 1.0, 0.98), "si_frequency": (0.81, 0.42, 0.85, 0.22)},
}


def published_means(design: Groups[Group]) -> dict[str, Mapping[str, Mapping[str, float]]]:
    """Return the paper's means by kind, column and group, for the groups and tests that `design` shares with it."""
    paper, tests = ShortStudy.model_validate(PRESETS["paper"]), design.tests if isinstance(design, Design) else ()
    columns = ["li", *(f"si_{test.name}" for test in paper.tests if test in tests)]
    return {
        kind: {
            column: {
                group.name: mean for group, mean in zip(paper.groups, means, strict=True) if group in design.groups
            }
            for column, means in table.items()
            if column in columns
        }
        for kind, table in _PUBLISHED.items()
    }

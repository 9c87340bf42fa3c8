"""The indices of Manenti, Dizaji and Schwiedrzik, for each person or network."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from vplab_analysis.groups import Grouping
from vplab_analysis.report.words.phrases import number, with_interval
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import ByGroup
from vplab_analysis.statistics.estimates import of_mean

Published = Mapping[str, Mapping[str, float]]
"""Their group means, by column and group."""


def shared_with(published: Published, grouping: Grouping) -> Published:
    """Keep the published means of the groups at hand. With none, the design is not theirs."""
    shared = {}
    for column, means in published.items():
        if at_hand := {name: means[name] for name in grouping.names if name in means}:
            shared[column] = at_hand
    return shared


def index_title(column: str) -> str:
    """Name the column of an index."""
    return "Learning Index" if column == "li" else f"Specificity Index, {column.removeprefix('si_')}"


def means_table(samples: Mapping[str, ByGroup], published: Published) -> pd.DataFrame:
    """Tabulate each group's mean of each column, with the published one beside it."""
    return pd.DataFrame(
        {
            "measure": index_title(column),
            "group": name,
            "n": len(values),
            "mean": with_interval(of_mean(values), number),
            "SD": number(values.std(ddof=1)) if len(values) > 1 else "",
            str(Work.MANENTI): number(published[column][name]) if name in published.get(column, {}) else "",
        }
        for column, groups in samples.items()
        for name, values in groups.items()
    )


def transfer_sentence(test: str, samples: ByGroup, grouping: Grouping) -> str:
    """Say in plain words how specific learning was."""
    pairs = [(a, b) for a, b in grouping.fixed_and_varied() if len(samples[a]) and len(samples[b])]
    if not pairs:
        means = (f"{number(values.mean())} in {name}" for name, values in samples.items() if len(values))
        return f"Mean SI in the {test} test was {', '.join(means)}."
    fixed = number(np.mean([samples[name].mean() for name in {name for name, _ in pairs}]))
    varied = number(np.mean([samples[name].mean() for name in {name for _, name in pairs}]))
    return f"In the {test} test, mean SI was {fixed} after fixed training and {varied} after varied training."

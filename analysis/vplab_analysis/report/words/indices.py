"""The indices of Manenti, Dizaji and Schwiedrzik, for each person or network."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from vplab_analysis.groups import Grouping
from vplab_analysis.report.words.phrases import number
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.results import with_interval
from vplab_analysis.sample import ByGroup
from vplab_analysis.statistics.estimates import of_mean

Published = Mapping[str, Mapping[str, float]]
"""Their group means, by column and group."""


def shared_with(published: Published, grouping: Grouping) -> Published:
    """Keep the published means of the groups at hand. With none, the design is not theirs."""
    kept = {column: {n: means[n] for n in grouping.names if n in means} for column, means in published.items()}
    return {column: means for column, means in kept.items() if means}


def index_title(column: str) -> str:
    """Name the column of an index."""
    return "Learning Index" if column == "li" else f"Specificity Index, {column.removeprefix('si_')}"


def means_table(samples: Mapping[str, ByGroup], published: Published) -> pd.DataFrame:
    """Tabulate each group's mean of each column, with the published one beside it."""
    return pd.DataFrame(
        {
            "measure": index_title(column),
            "group": name,
            "n": len(x),
            "mean": with_interval(of_mean(x), number),
            "SD": number(x.std(ddof=1)) if len(x) > 1 else "",
            str(Work.MANENTI): number(published[column][name]) if name in published.get(column, {}) else "",
        }
        for column, groups in samples.items()
        for name, x in groups.items()
    )


def transfer_sentence(test: str, samples: ByGroup, grouping: Grouping) -> str:
    """Say in plain words how specific learning was."""
    pairs = [(a, b) for a, b in grouping.fixed_and_varied() if len(samples[a]) and len(samples[b])]
    if not pairs:
        means = (f"{number(x.mean())} in {name}" for name, x in samples.items() if len(x))
        return f"Mean SI in the {test} test was {', '.join(means)}."
    fixed, varied = (np.mean([samples[name].mean() for name in set(side)]) for side in zip(*pairs, strict=True))
    return (
        f"In the {test} test, mean SI was {number(fixed)} after fixed training and {number(varied)} after "
        "varied training."
    )

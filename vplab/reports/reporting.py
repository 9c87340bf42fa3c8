"""Starting the report. Its helpers begin to load before this process has loaded the analysis itself."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from vplab_core.system import workers

from vplab.workspace import Workspace

Summary = Callable[[dict[str, pd.DataFrame]], list[str]]
"""Words the report's tables for the terminal."""
_WORTH_HELP = 60  # sessions and runs
_MOST_HELPERS = 5


def report(space: Workspace, *, whole: bool = False, summary: Summary | None = None) -> Path:
    """Write the report, on several cores if the study is large."""
    patterns = "participants/sourcedata/*/ses-*", "simulations/*/*/*", "models/*/*/*/ses-*"
    size = sum(1 for pattern in patterns for _ in space.folder.glob(pattern))
    count = min(workers.cores() - 1, _MOST_HELPERS) if size >= _WORTH_HELP else 0
    with workers.helpers(count) as helpers:
        helpers.load("vplab_analysis.scores.person")
        from vplab.reports import results

        return results.report(space, helpers, whole=whole, summary=summary)

"""Writing the report. Its helpers begin to load before this process has loaded the analysis itself."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from vplab_core.errors import UserError
from vplab_core.system import workers
from vplab_participants import bids

from vplab.workspace import Workspace

Summarise = Callable[[dict[str, pd.DataFrame]], list[str]]
"""Words the report's tables for the terminal."""
_WORTH_HELP = 60  # sessions and runs
_MOST_HELPERS = 5
_MOST_CAUTIONS = 8


def report(space: Workspace, *, summary: Summarise | None = None) -> Path:
    """Write the report, on several cores if the study is large, and say its summary or another.

    Derived tables that are stale are written again. A file that is open in another program is only named.
    """
    patterns = "participants/sourcedata/*/ses-*", "simulations/*/*/*", "models/*/*/*/ses-*"
    size = sum(1 for pattern in patterns for _ in space.folder.glob(pattern))
    count = min(workers.cores() - 1, _MOST_HELPERS) if size >= _WORTH_HELP else 0
    with workers.helpers(count) as helpers:
        helpers.load("vplab_analysis.measures.person")
        from vplab_analysis.report.write import write_report

        from vplab.reports import results

        built = results.built(space, helpers)  # read first, so that a refusal changes nothing
        for person in space.register.people():
            space.say_all(bids.derive_again(person))
        if space.register.ids():
            space.write_index()
        page = space.folder / "report" / "index.html"
        failures = write_report(page.parent, built, helpers)
    space.say_all(summary(built.tables) if summary else [*built.summary, *_first_cautions(built.notes("caution"))])
    if failures:
        stale = "\n".join(["These files are out of date, though the rest of the report is written:", *failures])
        if not page.exists():
            raise UserError(stale)
        space.say(stale)
    space.say(f"Report: {page}")
    return page


def remove(study: Path) -> list[str]:
    """Delete the report in a study's folder, and return why any file of it could not be."""
    if not (study / "report").exists():
        return []
    from vplab_analysis.report.write import remove_report

    return remove_report(study / "report")


def _first_cautions(cautions: list[str]) -> list[str]:
    lines = [f"Caution. {caution}" for caution in cautions[:_MOST_CAUTIONS]]
    return lines if len(cautions) <= _MOST_CAUTIONS else [*lines, f"The report has {len(cautions)} cautions in all."]

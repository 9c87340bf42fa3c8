"""Writing and removing the report.

The analysis is imported late, so that the helper processes can start while this process is importing it.
"""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from vplab_core.errors import UserError
from vplab_core.system import workers
from vplab_participants import bids

from vplab.workspace import Workspace

Summarise = Callable[[dict[str, pd.DataFrame]], list[str]]
"""A function that turns the report's tables into lines for the terminal."""
_LEAST_SIZE_FOR_HELPERS = 60  # sessions and runs; for fewer, starting helper processes costs more than it saves
_MOST_HELPERS = 5
_MOST_CAUTIONS = 8


def report(space: Workspace, *, summary: Summarise | None = None) -> Path:
    """Write the report, on several cores if the study is large, and print its summary or that made by `summary`.

    Derived tables that are out of date are written again. A file that cannot be written, because another program has it
    open, is named in a message.
    """
    patterns = "participants/sourcedata/*/ses-*", "simulations/*/*/*", "models/*/*/*/ses-*"
    size = sum(1 for pattern in patterns for _ in space.folder.glob(pattern))
    n_helpers = min(workers.cores() - 1, _MOST_HELPERS) if size >= _LEAST_SIZE_FOR_HELPERS else 0
    with workers.helpers(n_helpers) as helpers:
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
    """Delete the report in a study's folder, and return a message for each file that could not be deleted."""
    if not (study / "report").exists():
        return []
    from vplab_analysis.report.write import remove_report

    return remove_report(study / "report")


def _first_cautions(cautions: list[str]) -> list[str]:
    lines = [f"Caution. {caution}" for caution in cautions[:_MOST_CAUTIONS]]
    return lines if len(cautions) <= _MOST_CAUTIONS else [*lines, f"The report has {len(cautions)} cautions in all."]

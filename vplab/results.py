"""Wiring for the report and the power analysis."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits
from vplab_analysis.people import People, summarise_people
from vplab_analysis.power import PowerAnalysis, observer_from_pilot
from vplab_analysis.report import plots
from vplab_analysis.report.build import Contents, build_report
from vplab_core import runs
from vplab_core.files import replacing
from vplab_participants import bids

from vplab.overview import runs_status
from vplab.published import published_means
from vplab.workspace import Workspace


def _people(space: Workspace) -> People:
    settings = space.settings
    with threadpool_limits(1):  # on a busy machine, BLAS's threads make the many small fits eight times slower
        return summarise_people(space.register.people(), settings, settings.outlier_threshold, settings.analysis.lapse)


def contents(space: Workspace) -> Contents:
    """Read and score all that a study holds."""
    status = runs_status(space)
    counts = status[status["state"] != "done"].groupby(["variant", "state"]).size()
    unfinished = [f"Not in these results: {count} runs of {name}, {state}." for (name, state), count in counts.items()]
    results = (runs.read_results(space.folder / name) for name in ("simulations", "invariance"))
    return Contents(space.settings.name, space.settings, _people(space), next(results), next(results), unfinished)


def report(space: Workspace) -> Path:
    """Write the report and say its summary. Derived tables that a crash or a lock left stale are written again."""
    settings, held = space.settings, contents(space)  # read first, so that a refusal changes nothing
    for person in space.register.people():
        for session in filter(bids.is_stale, person.sessions):
            space.say_all(bids.write_session(session))
    if space.register.ids():
        space.write_index()
    threshold, published = settings.outlier_threshold, published_means(settings)
    page, summary = build_report(space.folder / "report", held, settings.analysis, threshold, published)
    space.say_all([*summary, f"Report: {page}"])
    return page


def power(space: Workspace, sizes: Sequence[int], studies: int, seed: int, pilot: Workspace | None) -> pd.DataFrame:
    """Return each test's power at each size, with that size's costs, and save the plot."""
    settings = space.short_form("power", "To try a group size, run `vplab cohort --per-group N` and `vplab report`.")
    observer = settings.observer
    if pilot:
        observer, notes = observer_from_pilot(_people(pilot), observer)
        space.say_all(notes)
    analysis = PowerAnalysis(settings, observer, settings.pay, settings.analysis.alpha)
    with threadpool_limits(1):
        table, costs = analysis.run(sizes, studies, seed)
    with plots.styled(), replacing(space.folder / "report" / "power.svg") as scratch:
        plots.power_figure(table, settings.analysis.alpha).savefig(scratch)
    space.say(f"Power from {studies:,} studies of SIMULATED people. The plot: {space.folder / 'report' / 'power.svg'}")
    if settings.course.use_criterion:
        space.say(
            "People must reach an LI to be included, so 'li > 0' passes even with no learning. 'second session > "
            "first' does not."
        )
    return table.merge(costs, on="per_group").assign(currency=settings.pay.currency)

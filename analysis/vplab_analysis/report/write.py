"""Writing the report: its page, results.json, its tables and its figures."""

import base64
import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from vplab_core.errors import UserError
from vplab_core.provenance import timestamp, versions
from vplab_core.storage.files import SCRATCH, failure_of, remove_files, write_atomic
from vplab_core.storage.records import FORMAT, read_record
from vplab_core.storage.tables import jsonable, write_table
from vplab_core.system.memory import collector_paused
from vplab_core.system.workers import Helpers

from vplab_analysis.report import plots
from vplab_analysis.report.frames import records
from vplab_analysis.report.page import DrawFigure, Section

_Writer = Callable[[Path], None]
_PICTURE_DPI = 300
_FORMATS = {"svg": "Date", "pdf": "CreationDate"}
"""The formats of a figure's files, each with the field of its metadata that holds the date. That is left empty."""


@dataclass(frozen=True)
class Report:
    """A report that is ready to be written."""

    title: str
    opening: Section
    """The few sentences and the one figure at the top of the page."""
    summary: list[str]
    """The opening's sentences, followed by the answers of the sections that the opening does not cover."""
    answers: list[str]
    """Every section's answer in full."""
    sections: list[Section]
    tables: dict[str, pd.DataFrame]

    def notes(self, kind: str) -> list[str]:
        """Return every section's notes of one kind, "caution" or "missing", each after its section's title."""
        notes = []
        for section in self.sections:
            notes += [f"{section.title}: {text}" for text, its_kind in section.notes.items() if its_kind == kind]
        return notes

    def figures(self) -> dict[str, Figure]:
        """Draw the figures, and return them by the names of their files."""
        figures = {}
        with plots.styled():
            for section in (self.opening, *self.sections):
                for name, draw in section.figures.items():
                    figures[name] = _draw_with_label(draw, section.label)
                    figures[name].draw_without_rendering()  # so that the ticks are made while the style applies
        return figures


def _draw_with_label(draw: DrawFigure, label: str) -> Figure:
    figure = draw()
    if label:
        figure.suptitle(label, x=0.005, ha="left", fontsize=6, color="#a33b00")
    return figure


@collector_paused()
def _render(labelled: tuple[DrawFigure, str]) -> dict[str, bytes]:
    """Draw a figure with its section's label, and return the content of its files by their suffix."""
    files = {}
    with plots.styled():
        figure = _draw_with_label(*labelled)
        if engine := figure.get_layout_engine():  # left to savefig, each layout would cost one more drawing
            FigureCanvasSVG(figure)
            figure.set_dpi(plots.POINTS_PER_INCH)
            engine.execute(figure)
            figure.set_layout_engine(None)
        for suffix, date_field in _FORMATS.items():
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=_PICTURE_DPI, metadata={date_field: None})
            files[suffix] = file.getvalue()
    return files


def _earlier_files(folder: Path) -> list[Path] | None:
    """Return the tables and figures that an earlier report lists in results.json, or None if that cannot be read."""
    with suppress(UserError, OSError, KeyError, TypeError):
        names = set(read_record(folder / "results.json")["files"])
        found = [*folder.glob("figures/*"), *folder.glob("tables/*")]
        return [path for path in found if path.relative_to(folder).as_posix() in names]
    return None


def _stale(folder: Path, names: list[str]) -> list[Path]:
    """Return the files that an earlier report wrote, and that are not among the new report's `names`."""
    return [path for path in _earlier_files(folder) or [] if path.relative_to(folder).as_posix() not in names]


def remove_report(folder: Path) -> list[str]:
    """Delete a report's files, even those left half written by a crash. Return a message for each failure."""
    files = _earlier_files(folder)
    if files is None:
        files = [
            *folder.glob("tables/*.tsv"),
            *(path for suffix in _FORMATS for path in folder.glob(f"figures/*.{suffix}")),
        ]
    failures = remove_files([*files, *folder.rglob(SCRATCH), folder / "index.html"])
    return failures or remove_files([folder / "results.json"])  # last, because it lists the others


def _table_writers(tables: dict[str, pd.DataFrame]) -> dict[str, _Writer]:
    return {
        f"tables/{name}.tsv": partial(write_table, columns=list(table.columns), rows=records(table))
        for name, table in tables.items()
        if len(table.columns)
    }


def _figure_files(report: Report, helpers: Helpers) -> dict[str, dict[str, bytes]]:
    """Return the content of each figure's files, by its name and their suffix."""
    sections = report.opening, *report.sections
    draws = {name: (draw, section.label) for section in sections for name, draw in section.figures.items()}
    return dict(zip(draws, helpers.map(_render, draws.values()), strict=True))


def _page(report: Report, figures: dict[str, dict[str, bytes]], provenance: dict[str, object]) -> str:
    images = {name: base64.b64encode(files["svg"]).decode() for name, files in figures.items()}
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    return str(template.render(report=report, images=images, **provenance))


def write_report(folder: Path, report: Report, helpers: Helpers) -> list[str]:
    """Write the report's files into `folder`. Return a message for each file that could not be written or deleted."""
    tests = [test for section in report.sections for test in section.tests]
    writers = _table_writers(report.tables | {"tests": pd.DataFrame(tests)})
    figures = _figure_files(report, helpers)
    for name, files in figures.items():
        for suffix, content in files.items():
            writers[f"figures/{name}.{suffix}"] = partial(write_atomic, content=content, sync=False)
    failures = [failure_of(path.unlink) for path in _stale(folder, list(writers))]
    # A stale file that could not be deleted stays in the list, so that the next report tries again.
    undeleted = [path.relative_to(folder).as_posix() for path in _stale(folder, list(writers))]
    provenance: dict[str, object] = {"written": timestamp(), "versions": versions()}
    results = {
        "format": FORMAT,
        **provenance,
        "summary": report.summary,
        "answers": report.answers,
        "tests": tests,
        "cautions": report.notes("caution"),
        "missing": report.notes("missing"),
        "files": [*writers, *undeleted],
    }
    writers["results.json"] = partial(write_atomic, content=json.dumps(jsonable(results), indent=1, allow_nan=False))
    writers["index.html"] = partial(write_atomic, content=_page(report, figures, provenance))
    failures += [failure_of(partial(write, folder / name)) for name, write in writers.items()]
    return [failure for failure in failures if failure]

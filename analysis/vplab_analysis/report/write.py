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
_POINTS_PER_INCH = 72
_PICTURE_DPI = 300
_FORMATS = {"svg": "Date", "pdf": "CreationDate"}  # each with its field for the date, which stays empty


@dataclass(frozen=True)
class Report:
    """A report that is ready to be written."""

    title: str
    opening: Section
    """A few sentences, and one figure."""
    summary: list[str]
    """Those sentences, and the answers of the sections that they are not about."""
    answers: list[str]
    """Every section's answer in full."""
    sections: list[Section]
    tables: dict[str, pd.DataFrame]

    def notes(self, kind: str) -> list[str]:
        """Return every section's cautions, or what it misses."""
        notes = []
        for section in self.sections:
            notes += [f"{section.title}: {text}" for text, its_kind in section.notes.items() if its_kind == kind]
        return notes

    def figures(self) -> dict[str, Figure]:
        """Draw the figures, by the names of their files."""
        figures = {}
        with plots.styled():
            for section in (self.opening, *self.sections):
                for name, draw in section.figures.items():
                    figures[name] = _drawn(draw, section.label)
                    figures[name].draw_without_rendering()  # which makes the ticks, while the style holds
        return figures


def _drawn(draw: DrawFigure, label: str) -> Figure:
    figure = draw()
    if label:
        figure.suptitle(label, x=0.005, ha="left", fontsize=6, color="#a33b00")
    return figure


@collector_paused()
def _render(labelled: tuple[DrawFigure, str]) -> dict[str, bytes]:
    """Return a figure's files, by their suffix."""
    files = {}
    with plots.styled():
        figure = _drawn(*labelled)
        if engine := figure.get_layout_engine():  # left to savefig, each layout would cost one more drawing
            FigureCanvasSVG(figure)
            figure.set_dpi(_POINTS_PER_INCH)
            engine.execute(figure)
            figure.set_layout_engine(None)
        for suffix, undated in _FORMATS.items():
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=_PICTURE_DPI, metadata={undated: None})
            files[suffix] = file.getvalue()
    return files


def _listed(folder: Path) -> list[Path] | None:
    """Return the tables and figures that an earlier report wrote, and no others. None if that is not known."""
    with suppress(UserError, OSError, KeyError, TypeError):
        names = set(read_record(folder / "results.json")["files"])
        found = [*folder.glob("figures/*"), *folder.glob("tables/*")]
        return [path for path in found if path.relative_to(folder).as_posix() in names]
    return None


def _stale(folder: Path, names: list[str]) -> list[Path]:
    """Return the files that only an earlier report wrote."""
    return [path for path in _listed(folder) or [] if path.relative_to(folder).as_posix() not in names]


def remove_report(folder: Path) -> list[str]:
    """Delete a report's files, with any that a crash left half written. Return why any could not be."""
    files = _listed(folder)
    if files is None:
        files = [
            *folder.glob("tables/*.tsv"),
            *(path for kind in _FORMATS for path in folder.glob(f"figures/*.{kind}")),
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


def _page(report: Report, figures: dict[str, dict[str, bytes]], made: dict[str, object]) -> str:
    images = {name: base64.b64encode(files["svg"]).decode() for name, files in figures.items()}
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    return str(template.render(report=report, images=images, **made))


def write_report(folder: Path, report: Report, helpers: Helpers) -> list[str]:
    """Write all that can be written, and return why any file could not be."""
    tests = [test for section in report.sections for test in section.tests]
    writers = _table_writers(report.tables | {"tests": pd.DataFrame(tests)})
    figures = _figure_files(report, helpers)
    for name, files in figures.items():
        for suffix, content in files.items():
            writers[f"figures/{name}.{suffix}"] = partial(write_atomic, content=content, sync=False)
    failures = [failure_of(path.unlink) for path in _stale(folder, list(writers))]
    # A stale file that could not be deleted stays in the list, so that the next report tries again.
    undeleted = [path.relative_to(folder).as_posix() for path in _stale(folder, list(writers))]
    made: dict[str, object] = {"written": timestamp(), "versions": versions()}
    results = {
        "format": FORMAT,
        **made,
        "summary": report.summary,
        "answers": report.answers,
        "tests": tests,
        "cautions": report.notes("caution"),
        "missing": report.notes("missing"),
        "files": [*writers, *undeleted],
    }
    writers["results.json"] = partial(write_atomic, content=json.dumps(jsonable(results), indent=1, allow_nan=False))
    writers["index.html"] = partial(write_atomic, content=_page(report, figures, made))
    failures += [failure_of(partial(write, folder / name)) for name, write in writers.items()]
    return [failure for failure in failures if failure]

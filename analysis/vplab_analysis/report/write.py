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
from matplotlib.figure import Figure
from vplab_core.errors import UserError
from vplab_core.provenance import timestamp, versions
from vplab_core.storage.files import failure_of, read_record, write_atomic
from vplab_core.storage.tables import jsonable, write_table
from vplab_core.system.memory import collector_paused
from vplab_core.system.workers import Helpers

from vplab_analysis.report.figures import plots
from vplab_analysis.report.page import Draw, Section


@dataclass(frozen=True)
class Report:
    """A report that is ready to be written."""

    title: str
    summary: list[str]
    sections: list[Section]
    tables: dict[str, pd.DataFrame]

    def notes(self, kind: str) -> list[str]:
        """Return every section's cautions, or what it misses."""
        return [f"{s.title}: {text}" for s in self.sections for text, own in s.notes.items() if own == kind]

    def figures(self) -> dict[str, Figure]:
        """Draw the figures, by the names of their files."""
        figures = {}
        with plots.styled():
            for section in self.sections:
                for name, draw in section.figures.items():
                    figures[name] = _drawn(draw, section.label)
                    figures[name].draw_without_rendering()  # which makes the ticks, while the style holds
        return figures


def _drawn(draw: Draw, label: str) -> Figure:
    figure = draw()
    if label:
        figure.suptitle(label, x=0.005, ha="left", fontsize=8, color="#a33b00")
    return figure


@collector_paused()
def _render(labelled: tuple[Draw, str]) -> dict[str, bytes]:
    """Return a figure's files, by their suffix."""
    files = {}
    with plots.styled():
        figure = _drawn(*labelled)
        for suffix, undated in (("svg", "Date"), ("pdf", "CreationDate")):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, metadata={undated: None})
            figure.set_layout_engine(None)  # laying it out once is enough
            files[suffix] = file.getvalue()
    return files


def _stale(folder: Path, names: list[str]) -> list[Path]:
    """Return the files that only an earlier report wrote, and no others."""
    stale: set[str] = set()
    with suppress(UserError, OSError, KeyError, TypeError):
        stale = set(read_record(folder / "results.json")["files"]) - set(names)
    found = [*folder.glob("figures/*"), *folder.glob("tables/*")]
    return [path for path in found if path.relative_to(folder).as_posix() in stale]


def write_report(folder: Path, report: Report, helpers: Helpers) -> list[str]:
    """Write all that can be written, and return why any file could not be."""
    draws = {name: (draw, section.label) for section in report.sections for name, draw in section.figures.items()}
    tests, images = [test for section in report.sections for test in section.tests], {}
    writers: dict[str, Callable[[Path], None]] = {}
    for name, table in (report.tables | {"tests": pd.DataFrame(tests)}).items():
        if len(table.columns):
            writers[f"tables/{name}.tsv"] = partial(
                write_table, columns=list(table.columns), rows=table.to_dict("records")
            )
    for name, files in zip(draws, helpers.map(_render, draws.values()), strict=True):
        images[name] = base64.b64encode(files["svg"]).decode()
        for suffix, content in files.items():
            writers[f"figures/{name}.{suffix}"] = partial(write_atomic, content=content, sync=False)
    failures = [failure_of(path.unlink) for path in _stale(folder, list(writers))]
    names = [*writers, *(path.relative_to(folder).as_posix() for path in _stale(folder, list(writers)))]
    made = {"written": timestamp(), "versions": versions()}
    results = {"format": 1, **made, "summary": report.summary, "tests": tests}
    results |= {"cautions": report.notes("caution"), "missing": report.notes("missing"), "files": names}
    writers["results.json"] = partial(write_atomic, content=json.dumps(jsonable(results), indent=1, allow_nan=False))
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    writers["index.html"] = partial(write_atomic, content=template.render(report=report, images=images, **made))
    failures += [failure_of(partial(write, folder / name)) for name, write in writers.items()]
    return list(filter(None, failures))

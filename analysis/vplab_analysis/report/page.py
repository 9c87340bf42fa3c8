"""The report as it is assembled: sections of text, tables, tests and figures, and how they are written out."""

import base64
import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure
from vplab_core.errors import UserError
from vplab_core.files import read_record, write_atomic
from vplab_core.provenance import timestamp, versions
from vplab_core.tables import jsonable, write_table


@dataclass
class Section:
    """One part of the page. `label` warns that its data is not real, and is repeated on each figure and sentence."""

    key: str
    title: str
    label: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list)
    tests: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, kind: str, text: str) -> None:
        """Add a `heading`, a `text`, a `caution`, or a note on what is `missing`."""
        self.blocks.append({"kind": kind, "text": text})

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Turn the refusal of an analysis into a note that gives its reason."""
        try:
            yield
        except UserError as error:
            self.add("missing", f"{what}: not computed. {error}")

    def table(self, frame: pd.DataFrame, caption: str, *, folded: bool = False) -> None:
        """Show a table, less its empty columns."""
        frame = frame.dropna(axis=1, how="all")
        rows = [[cell(value) for value in row] for row in frame.to_dict("split")["data"]]
        if rows:
            columns = [str(name).replace("_", " ") for name in frame.columns]
            self.blocks.append({"kind": "table", "text": caption, "columns": columns, "rows": rows, "folded": folded})

    def report(self, tests: Sequence[dict[str, Any]], caption: str, *, folded: bool = False) -> None:
        """Show the sentence of each test, and keep its figures for results.json."""
        prefix = f"[{self.label}] " if self.label else ""
        tests = [{"section": self.key, **test, "sentence": prefix + test["sentence"]} for test in tests]
        self.tests += tests
        if tests:
            sentences = [test["sentence"] for test in tests]
            self.blocks.append({"kind": "sentences", "text": caption, "sentences": sentences, "folded": folded})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Show a figure, and keep it as SVG and PDF."""
        if self.label:
            figure.suptitle(self.label, x=0.005, ha="left", fontsize=8, color="#a33b00")
        for kind, undated in (("svg", "Date"), ("pdf", "CreationDate")):
            file = io.BytesIO()
            figure.savefig(file, format=kind, metadata={undated: None})
            figure.set_layout_engine("none")  # laying it out once is enough
            self.files[f"figures/{self.key}_{name}.{kind}"] = file.getvalue()
        image = base64.b64encode(self.files[f"figures/{self.key}_{name}.svg"]).decode()
        self.blocks.append({"kind": "figure", "text": caption, "image": image})


def cell(value: Any) -> str:
    """Format a value for the page."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.2g}" if abs(value) < 0.001 else f"{value:.3f}"
    return str(value)


def write_report(
    folder: Path, title: str, summary: list[str], sections: list[Section], tables: dict[str, pd.DataFrame]
) -> Path:
    """Write the page, results.json, the tables and the figures, and return the page's path."""
    stale: set[str] = set()
    with suppress(UserError, KeyError, TypeError):
        stale = set(read_record(folder / "results.json")["files"])
    tests = [test for section in sections for test in section.tests]
    files = {name: content for section in sections for name, content in section.files.items()}
    for name, content in files.items():
        write_atomic(folder / name, content, sync=False)
    tables = tables | {"tests": pd.DataFrame(tests)}
    names = [*files]
    for name, table in tables.items():
        if len(table.columns):
            write_table(folder / f"tables/{name}.tsv", list(table.columns), table.to_dict("records"))
            names.append(f"tables/{name}.tsv")
    for path in [*folder.glob("figures/*"), *folder.glob("tables/*")]:  # only those that an earlier report wrote
        if path.relative_to(folder).as_posix() in stale - set(names):
            path.unlink()
    missing = [f"{s.title}: {block['text']}" for s in sections for block in s.blocks if block["kind"] == "missing"]
    made = {"written": timestamp(), "versions": versions()}
    results = {"format": 1, **made, "summary": summary, "tests": tests, "missing": missing, "files": names}
    write_atomic(folder / "results.json", json.dumps(jsonable(results), indent=1, allow_nan=False))
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    write_atomic(folder / "index.html", template.render(title=title, summary=summary, sections=sections, **made))
    return folder / "index.html"

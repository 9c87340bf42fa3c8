"""The report as it is assembled: sections of text, tables, tests and figures."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from matplotlib.figure import Figure
from vplab_core.errors import UserError

from vplab_analysis.report.phrases import joined
from vplab_analysis.report.references import Citation
from vplab_analysis.report.significance import Test, floor_remark
from vplab_analysis.settings import AnalysisSettings

Kind = Literal["heading", "text", "paragraph", "caution", "missing", "table", "figure", "fold"]
DrawFigure = Callable[[], Figure]


@dataclass
class PageItem:
    """A heading, a text, a table, a figure or a fold on the page. `text` is its words, its caption or its title."""

    kind: Kind
    text: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    figure: str = ""
    """For a figure, its key in the section's `figures`."""
    items: list["PageItem"] = field(default_factory=list)
    """For a fold, the items that are hidden until the reader opens it."""


@dataclass
class Section:
    """One section of the page, with the tests, figures and citations that belong to it."""

    key: str
    title: str
    label: str = ""
    """A warning, such as that the data are not real. It stands under the title, and in each paragraph, test and figure
    that a reader may copy."""
    settings: AnalysisSettings = field(default_factory=AnalysisSettings)
    items: list[PageItem] = field(default_factory=list)
    tests: list[dict[str, Any]] = field(default_factory=list)
    """The section's rows of the table of tests."""
    figures: dict[str, DrawFigure] = field(default_factory=dict)
    notes: dict[str, Kind] = field(default_factory=dict)
    """The text of each caution and of each note on what is missing, with its kind."""
    citations: set[Citation] = field(default_factory=set)
    """The papers whose methods the section used."""
    underpowered: list[Test] = field(default_factory=list)
    """The tests that have too few people to be significant, whatever their data."""
    _folds: list[PageItem] = field(default_factory=list)
    """The folds that are being filled, with the innermost last."""

    def _append(self, item: PageItem) -> None:
        items = self._folds[-1].items if self._folds else self.items
        items.append(item)

    def labelled(self, text: str) -> str:
        """Put the section's label, if it has one, before a text that a reader may copy."""
        return f"[{self.label}] {text}" if self.label else text

    def add(self, kind: Literal["heading", "text", "caution", "missing"], text: str) -> None:
        """Add a heading, a text, a caution, or a note on what is missing. The last two are said only once."""
        if kind in ("caution", "missing"):
            if text in self.notes:
                return
            self.notes[text] = kind
        self._append(PageItem(kind, text))

    def paragraph(self, *sentences: str) -> None:
        """Add a paragraph that is ready to paste into a paper."""
        if text := joined(*sentences):
            self._append(PageItem("paragraph", self.labelled(text)))

    @contextmanager
    def fold(self, title: str) -> Iterator[None]:
        """Put everything that is added inside the `with` statement into a fold. An empty fold is left out."""
        self._folds.append(PageItem("fold", title))
        try:
            yield
        finally:
            fold = self._folds.pop()
            if fold.items:
                self._append(fold)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Try an analysis. If it refuses the data with a `UserError`, add a note that gives the reason."""
        try:
            yield
        except UserError as error:
            self.add("missing", f"{what}: not computed. {error}")

    def table(self, frame: pd.DataFrame, caption: str, *, folded: bool = False) -> None:
        """Add a table, without its empty columns. A table with no rows is left out."""
        frame = frame.mask(frame.eq("")).dropna(axis=1, how="all")
        rows = [[_cell(value) for value in row] for row in frame.to_dict("split")["data"]]
        if not rows:
            return
        columns = [str(name).replace("_", " ") for name in frame]
        if folded:
            with self.fold(caption):
                self._append(PageItem("table", "", columns=columns, rows=rows))
        else:
            self._append(PageItem("table", caption, columns=columns, rows=rows))

    def record_tests(self, tests: Sequence[Test]) -> None:
        """Record tests for results.json and the table of tests, without showing them on the page."""
        for test in tests:
            self.tests.append({"section": self.key, **test.row, "sentence": self.labelled(test.sentence)})
            self.citations |= test.citations

    def show_tests(self, tests: Sequence[Test], caption: str, *, folded: bool = False) -> None:
        """Record tests, and show them in a table, followed by their cautions."""
        self.record_tests(tests)
        rows = [(test.name, test.result + floor_remark(test, self.settings.alpha)) for test in tests]
        self.table(pd.DataFrame(rows, columns=["test", "result"]), caption, folded=folded)
        self.underpowered += [test for test in tests if test.least_p > self.settings.alpha]
        for test in tests:
            for caution in test.cautions:
                self.add("caution", caution)

    def figure(self, name: str, draw: DrawFigure, caption: str) -> None:
        """Add a figure. `draw` is called later, perhaps in another process, so it must be picklable."""
        self.figures[f"{self.key}_{name}"] = draw
        self._append(PageItem("figure", caption, figure=f"{self.key}_{name}"))


def _cell(value: Any) -> str:
    """Format a value for a cell of a table."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, float):
        if value.is_integer() or abs(value) >= 100:
            return f"{value:.0f}"
        return f"{value:.3f}" if abs(value) >= 0.1 else f"{value:.3g}"
    return str(value)

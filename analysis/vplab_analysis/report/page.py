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
    """One thing on the page. `text` is its words, its caption or its title."""

    kind: Kind
    text: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    figure: str = ""
    """The name of one of the section's figures."""
    blocks: list["PageItem"] = field(default_factory=list)
    """What is folded away."""


@dataclass
class Section:
    """One part of the page. `label` warns that its data is not real: once, and in all that may be copied from it."""

    key: str
    title: str
    label: str = ""
    settings: AnalysisSettings = field(default_factory=AnalysisSettings)
    blocks: list[PageItem] = field(default_factory=list)
    tests: list[dict[str, Any]] = field(default_factory=list)
    figures: dict[str, DrawFigure] = field(default_factory=dict)
    notes: dict[str, Kind] = field(default_factory=dict)
    """Its cautions, and what is missing."""
    works: set[Citation] = field(default_factory=set)
    """Those whose methods it used."""
    hopeless: list[Test] = field(default_factory=list)
    """The tests that have too few people to be significant, whatever their data."""
    _folds: list[PageItem] = field(default_factory=list)

    def _append(self, block: PageItem) -> None:
        blocks = self._folds[-1].blocks if self._folds else self.blocks
        blocks.append(block)

    def labelled(self, text: str) -> str:
        """Mark a text that may be copied."""
        return f"[{self.label}] {text}" if self.label else text

    def add(self, kind: Literal["heading", "text", "caution", "missing"], text: str) -> None:
        """Add a heading, a text, a caution, or a note on what is missing. The last two are said only once."""
        if kind in ("caution", "missing"):
            if text in self.notes:
                return
            self.notes[text] = kind
        self._append(PageItem(kind, text))

    def paragraph(self, *sentences: str) -> None:
        """Add a paragraph that is ready to paste."""
        if text := joined(*sentences):
            self._append(PageItem("paragraph", self.labelled(text)))

    @contextmanager
    def fold(self, title: str) -> Iterator[None]:
        """Fold away all that is added within."""
        self._folds.append(PageItem("fold", title))
        try:
            yield
        finally:
            block = self._folds.pop()
            if block.blocks:
                self._append(block)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Turn the refusal of an analysis into a note that gives its reason."""
        try:
            yield
        except UserError as error:
            self.add("missing", f"{what}: not computed. {error}")

    def table(self, frame: pd.DataFrame, caption: str, *, folded: bool = False) -> None:
        """Show a table, less its empty columns."""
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

    def keep(self, tests: Sequence[Test]) -> None:
        """Keep tests for results.json and the table of tests."""
        for test in tests:
            self.tests.append({"section": self.key, **test.figures, "sentence": self.labelled(test.sentence)})
            self.works |= test.works

    def report(self, tests: Sequence[Test], caption: str, *, folded: bool = False) -> None:
        """Keep tests, and list them."""
        self.keep(tests)
        rows = [(test.name, test.result + floor_remark(test, self.settings.alpha)) for test in tests]
        self.table(pd.DataFrame(rows, columns=["test", "result"]), caption, folded=folded)
        self.hopeless += [test for test in tests if test.least_p > self.settings.alpha]
        for test in tests:
            for caution in test.cautions:
                self.add("caution", caution)

    def figure(self, name: str, draw: DrawFigure, caption: str) -> None:
        """Show a figure. It is drawn later, and perhaps in another process."""
        self.figures[f"{self.key}_{name}"] = draw
        self._append(PageItem("figure", caption, figure=f"{self.key}_{name}"))


def _cell(value: Any) -> str:
    """Format a value for the page."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, float):
        if value.is_integer() or abs(value) >= 100:
            return f"{value:.0f}"
        return f"{value:.3f}" if abs(value) >= 0.1 else f"{value:.3g}"
    return str(value)

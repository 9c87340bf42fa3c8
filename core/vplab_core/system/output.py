"""What a command prints while it works: messages, details for `--verbose`, and one progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from vplab_core.system.terminal import allow_any_text

ShowProgress = Callable[[float], None]
"""A function that is called with the share of the work that is done, from 0 to 1."""
_LOG_INTERVAL_S = 60


class Output:
    """Where messages go: a terminal, a log file or a notebook. Unless `stream` is given, it is standard output."""

    def __init__(self, stream: TextIO | None = None, *, verbose: bool = False) -> None:
        allow_any_text(stream or sys.stdout)
        self.console = Console(file=stream)
        self.verbose = verbose

    def say(self, text: str) -> None:
        """Print a line as it is."""
        self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def detail(self, text: str) -> None:
        """Print a line that only `--verbose` shows."""
        if self.verbose:
            self.say(text)

    @contextmanager
    def progress(self, title: str) -> Iterator[ShowProgress]:
        """Show how far some long work has come: as a bar in a terminal, and as a line a minute anywhere else."""
        if not self.console.is_terminal:
            yield self._logging(title)
            return
        columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(*columns, console=self.console, transient=True) as progress:
            bar = progress.add_task(title, total=1)
            yield lambda done: progress.update(bar, completed=done)

    def _logging(self, title: str) -> ShowProgress:
        """Return a function that prints the progress as a line of text, at most once a minute."""
        due = time.monotonic() + _LOG_INTERVAL_S

        def log(done: float) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _LOG_INTERVAL_S
                self.say(f"{title}: {done:.0%}")

        return log

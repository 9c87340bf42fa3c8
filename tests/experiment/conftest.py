import multiprocessing
import sys
from contextlib import contextmanager

import pytest

from vplab.cli import main


@pytest.fixture
def killed(monkeypatch):
    """Run the command in a process of its own, which is killed without warning when the block ends.

    Where the system allows, the process is forked from one that has done the imports, which take most of a start.
    """
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", "vplab.cli", "vplab.study", "vplab.people.sessions"])
    else:
        context = multiprocessing.get_context("spawn")

    @contextmanager
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vplab", *map(str, arguments)])  # a new process inherits these
        process = context.Process(target=main)
        process.start()
        try:
            yield
        finally:
            process.kill()
            process.join()

    return run

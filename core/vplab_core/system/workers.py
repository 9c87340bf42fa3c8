"""Worker processes that need no `__main__` guard in a user's script, and that end with their parent."""

import importlib
import itertools
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from typing import TypeVar

import loky
import psutil
from threadpoolctl import threadpool_limits

from vplab_core.system.memory import collect_seldom
from vplab_core.system.output import ShowProgress

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Return the number of cores that this process may use."""
    return int(loky.cpu_count())


def _follow_parent() -> None:
    """Set up a worker process so that it exits when its parent dies."""
    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parent = psutil.Process(multiprocessing.parent_process().pid)  # type: ignore[union-attr]

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.3)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def pool(size: int) -> Iterator[Executor]:
    """Yield a pool of processes. If the block ends in an error, they are killed without waiting."""
    # loky takes a worker that has loaded torch for a leaking one, and restarts it between jobs. That is harmless.
    warnings.filterwarnings("ignore", message="A worker was restarted")
    executor = loky.ProcessPoolExecutor(min(size, 60), initializer=_follow_parent)  # 60 is the most on Windows
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


class Helpers:
    """Worker processes that share this process's work once they have started.

    The work never waits for them to start.
    """

    def __init__(self, executor: Executor | None, count: int) -> None:
        self._executor = executor
        self._count = count
        self._loaded: list[Future[None]] = []

    def load(self, module: str) -> None:
        """Have the helpers import the module that the next `map` needs, while this process goes on."""
        if self._executor:
            self._loaded = [self._executor.submit(_load, module) for _ in range(self._count)]

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], *, show: ShowProgress = lambda done: None
    ) -> list[Result]:
        """Apply the function to each item, here or in any helper that is ready, and return the results in order."""
        waiting = deque(enumerate(items))
        results: list[Future[Result]] = [Future() for _ in waiting]
        finished = itertools.count(1)

        def work(call: Callable[[Item], Result]) -> None:
            with suppress(IndexError):  # once nothing is waiting
                while True:
                    index, item = waiting.popleft()
                    try:
                        result = call(item)
                        show(next(finished) / len(results))
                        results[index].set_result(result)
                    except Exception as error:  # noqa: BLE001  # it is raised below, in the order of the items
                        results[index].set_exception(error)

        def help_out(executor: Executor, loaded: Future[None]) -> None:
            with suppress(Exception):  # a helper that fails to start takes no work
                loaded.result()
                work(lambda item: executor.submit(function, item).result())

        for loaded in self._loaded:
            threading.Thread(target=help_out, args=(self._executor, loaded), daemon=True).start()
        work(function)
        return [result.result() for result in results]


def _load(module: str) -> None:
    importlib.import_module(module)
    threadpool_limits(1)


@contextmanager
def helpers(count: int) -> Iterator[Helpers]:
    """Yield `count` helpers, which may be 0. They are killed at the end, because one may still be starting."""
    if count < 1:
        yield Helpers(None, 0)
        return
    with pool(count) as executor:
        yield Helpers(executor, count)
        executor.shutdown(kill_workers=True)  # type: ignore[call-arg]

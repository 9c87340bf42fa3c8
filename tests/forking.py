"""Starting Python without waiting for its imports, which take most of a short test's time."""

import gc
import multiprocessing
import os
import sys

_OWN = ["vplab.cli", "vplab.study", "vplab.people.sessions", "vplab.people.serving", "vplab_experiment.web.server"]
_PSYCHOPYS = ["matplotlib", "openpyxl", "requests", "scipy.interpolate", "scipy.optimize"]  # it needs a display itself


def _run(script, arguments, environment, pipe):
    gc.freeze()  # or the fork would copy all the memory that its collector visits
    os.environ.clear()
    os.environ.update(environment)
    for descriptor in (1, 2):
        os.dup2(pipe.fileno(), descriptor)
    sys.stdout, sys.stderr = (os.fdopen(descriptor, "w", encoding="utf-8", closefd=False) for descriptor in (1, 2))
    sys.argv = ["-c", *map(str, arguments)]
    exec(script, {"__name__": "__main__"})


class Forked:
    """`python -c`, in a fork of a process that has done the imports. It has what the tests use of a `Popen`."""

    def __init__(self, script, arguments, environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", *_OWN, *_PSYCHOPYS])
        reader, writer = context.Pipe(duplex=False)
        with reader, writer:
            self._process = context.Process(target=_run, args=(script, arguments, environment, writer))
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()), encoding="utf-8")

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stdout.close()
        self.wait()

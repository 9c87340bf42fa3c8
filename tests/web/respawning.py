"""Serve a study on a port, and start again whenever the server is killed. Each server's process number is printed.

vplab is imported once, and each server is forked from that, so that a start takes no time.
"""

import os
import sys

from vplab_experiment.web import server  # noqa: F401

from vplab import Study
from vplab.people import serving  # noqa: F401

folder, port = sys.argv[1:]
while True:
    if not (number := os.fork()):
        Study(folder, output=sys.stderr).serve(port=int(port))
        sys.exit()
    print(number, flush=True)
    os.waitpid(number, 0)

"""Serve a study on a port, and start again whenever the server is killed. Each server's process number is printed.

Each server is forked from a process that has served a sitting of a copy of the study, so that a start takes no time.
"""

import gc
import os
import shutil
import sys

import uvicorn.protocols.http.auto  # noqa: F401
from browsing import LAPTOP
from vplab_experiment.web import server  # noqa: F401
from vplab_experiment.web.handler import RequestHandler
from vplab_experiment.web.requests import BeginRequest

from vplab import Study
from vplab.people.serving import StudyFiles

folder, port = sys.argv[1:]
copy = StudyFiles(Study(shutil.copytree(folder, f"{folder}-copy"), output=sys.stderr)._open()).current()  # noqa: SLF001
for _ in range(2):
    RequestHandler().begin(copy, next(copy.register.people()), BeginRequest(**LAPTOP))
gc.freeze()  # or each fork would copy the memory that its collector visits
while True:
    if not (number := os.fork()):
        Study(folder, output=sys.stderr).serve(port=int(port))
        sys.exit()
    print(number, flush=True)
    os.waitpid(number, 0)

"""The `vplab` command. Its modules import nothing heavy until a command runs."""

import os
import sys

from vplab_core.errors import RunsFailed, UserError
from vplab_core.system.memory import collect_seldom
from vplab_core.system.terminal import allow_any_text

# Importing these adds their commands, in this order.
from vplab.cli import commands, stats  # noqa: F401
from vplab.cli.common import app


def main() -> None:
    """Run the command. A user's mistake exits 2, with a message and no traceback."""
    collect_seldom()
    for stream in (sys.stdout, sys.stderr):
        allow_any_text(stream, encoding=None if "PYTHONIOENCODING" in os.environ else "utf-8")
    try:
        app(prog_name="vplab", windows_expand_args=False)  # it would rewrite IDs and reasons as if they were paths
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunsFailed) else 2)
    except OSError as error:
        remedy = "Check the path, the permissions and the free space, and close the file in other programs."
        print(f"Error: {error}. {remedy} Then run the same command again.", file=sys.stderr)
        sys.exit(2)

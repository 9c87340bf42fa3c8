"""What differs between the terminals of Windows and those of other systems."""

import glob
import io
import sys
from collections.abc import Iterable
from pathlib import Path


def someone_can_type() -> bool:
    """Tell whether standard input is a keyboard. On Windows `isatty` is not enough, because it is true of NUL too."""
    if not sys.stdin.isatty():
        return False
    if sys.platform == "win32":
        import ctypes.wintypes
        import msvcrt

        handle = ctypes.wintypes.HANDLE(msvcrt.get_osfhandle(sys.stdin.fileno()))
        mode = ctypes.wintypes.DWORD()
        return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)))
    return True


def allow_any_text(stream: object, encoding: str | None = None) -> None:
    """Make a stream replace the characters that it cannot encode, so that printing a name such as Łódź never fails."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=encoding, errors="replace")


def expand_patterns(patterns: Iterable[Path]) -> list[Path]:
    """Expand `*.csv`, which Windows' shells leave to the program. A file's own name is never taken as a pattern."""
    files: list[Path] = []
    for pattern in patterns:
        matches = [] if pattern.exists() else sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207
        files += [Path(match) for match in matches] or [pattern]
    return files

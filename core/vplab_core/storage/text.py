"""Reading text as people save it."""

import unicodedata
from pathlib import Path

import chardet

from vplab_core import limits
from vplab_core.errors import UserError

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DOS_END_OF_FILE = "\x1a"


def read_text(path: Path, limit: int) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, with one form for line ends and for accents."""
    limits.check_file(path, limit)
    data = path.read_bytes()
    # DOS's end-of-file mark would make chardet take a short file for binary.
    evidence = data.replace(_DOS_END_OF_FILE.encode(), b"\n")
    found = chardet.detect(evidence, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, no_match_encoding=None)
    if found["encoding"] is None:
        raise UserError(f"{path} is not a text file that vplab can read. Save it as UTF-8 text or as CSV.")
    try:
        text = data.decode(found["encoding"])
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is broken at byte {error.start}. Save it as UTF-8 text.") from None
    text = text.rstrip(_DOS_END_OF_FILE).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path} is not a text file: line {line} has a NUL byte. Save it as CSV or UTF-8 text.")
    return unicodedata.normalize("NFC", text)

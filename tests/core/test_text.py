"""A text file reads as the text that was saved in it."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from vplab_core import limits
from vplab_core.storage.text import read_text

from vplab import UserError

BOM = "\ufeff"
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
FORMS = [
    *((encoding, BOM) for encoding in UNICODE),
    *((encoding, "") for encoding in ["utf-8", "utf-16-le", "utf-16-be", "cp1252"]),
]
WORDS = ["p1", "007", "1.5", ",", ";", "\t", "\n", "Jürgen", "Zoë", "José", "20°", "µs", "O’Neil", "Søren", "ÅÄ", "5€,"]


def texts(words):
    return st.lists(st.sampled_from(words), max_size=40).map(lambda cells: "id,x\n" + "".join(cells))


def read(folder, data):
    path = folder / "t.csv"
    path.write_bytes(data)
    return read_text(path, limits.TABLE_BYTES)


@pytest.mark.parametrize(("encoding", "mark"), FORMS)
@given(text=texts(WORDS), line_end=st.sampled_from(["\n", "\r\n", "\r"]), file_end=st.sampled_from(["", "\x1a"]))
@example(text="", line_end="\n", file_end="")
@example(text="id\né\n", line_end="\n", file_end="\x1a")
@example(text="MZ,DZ\n1.5,2.5\n1.5,2.5\n", line_end="\n", file_end="")  # as a Windows program begins
@example(text="id\nJosé\n", line_end="\n", file_end="")  # in Windows-1252, it is also valid UTF-16
@example(text="id\tx\n20°\t0.55\n", line_end="\n", file_end="")  # in UTF-8, it is also valid Windows-1252
@example(text="p1,1.5\n" * 50_000 + "é" + "p1,1.5\n" * 999, line_end="\r\n", file_end="")
def test_western_text_reads_back_from_every_encoding(tmp_path, encoding, mark, text, line_end, file_end):
    saved = mark + text.replace("\n", line_end) + file_end
    assert read(tmp_path, saved.encode(encoding)) == text


@pytest.mark.parametrize(("encoding", "mark"), [("utf-8", ""), *((encoding, BOM) for encoding in UNICODE)])
@given(text=texts([*WORDS, "Łódź", "Ирина", "被试", "🙂"]))
def test_any_script_reads_back_from_unicode(tmp_path, encoding, mark, text):
    assert read(tmp_path, (mark + text).encode(encoding)) == text


def test_an_accent_has_one_form(tmp_path):
    assert read(tmp_path, "Jose\u0301".encode()) == "Jos\u00e9"


@pytest.mark.parametrize(("encoding", "mark"), FORMS)
def test_a_nul_is_refused_at_its_line(tmp_path, encoding, mark):
    with pytest.raises(UserError, match="line 2 has a NUL byte"):
        read(tmp_path, (f"{mark}id,x\r\np1,\0\r\n" + "p2,1.5\r\n" * 30).encode(encoding))


def test_bytes_of_no_known_encoding_are_refused(tmp_path):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read(tmp_path, b"id\n\x81\x8d\n")

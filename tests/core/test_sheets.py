import openpyxl
import pytest
from vplab_core import limits
from vplab_core.spreadsheets.reading import read_sheet
from vplab_core.storage.tables import write_table

from vplab import UserError

CLEAN = "id,x\n007,1.5\nNA,-2.25\nJürgen,3\n"
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "german": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ("Results, day one,\n,\n" + CLEAN).encode(),
    "blank rows": CLEAN.replace("\n", "\n,\n\n").encode(),
    "case and spaces": CLEAN.replace("id,x", " ID , X ").replace(",1", ", 1").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "joined files": CLEAN.replace("NA", "id,x\nNA").encode(),
    "quoted": b'"id","x"\n"007","1,5"\n"NA","-2,25"\n"J\xc3\xbcrgen","3"',
}


def read(tmp_path, data, **options):
    (tmp_path / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_sheet(tmp_path / "t.csv", ["id", "x"], **options)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    sheet = read(tmp_path, SAVED[form])
    assert list(sheet.text("id")) == ["007", "NA", "Jürgen"]
    assert list(sheet.numbers("x")) == [1.5, -2.25, 3]


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["id", "x"], ["007", 1.125], [8, 2]]:
        book.active.append(row)
    book.create_sheet("notes").append(["hello"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(UserError, match="--sheet"):
        read_sheet(tmp_path / "t.xlsx", ["x"])
    sheet = read_sheet(tmp_path / "t.xlsx", ["x"], worksheet="Sheet")
    assert list(sheet.text("id")) == ["007", "8"]
    assert list(sheet.numbers("x")) == [1.125, 2]


def test_the_decimal_mark_concerns_only_a_workbooks_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [2.469, 2.5], ["2,5", "1,234"], [1e-5, 3]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for decimal in (None, "comma"):
        assert list(read_sheet(tmp_path / "t.xlsx", ["x"], decimal=decimal).numbers("x")) == [2.469, 2.5, 1e-5]
    with pytest.raises(UserError, match=r"line 3.*--decimal"):
        read_sheet(tmp_path / "t.xlsx", ["x"]).numbers("y")


def test_one_column_of_decimal_commas(tmp_path):
    assert list(read(tmp_path, "x\n0,5\n12,25\n").numbers("x")) == [0.5, 12.25]


@pytest.mark.parametrize(
    ("text", "point", "comma"), [('id,x\na,"1,234"\n', 1234, 1.234), ("id;x\na;1.234\nb;987", 1.234, 1234)]
)
def test_an_ambiguous_number_is_refused_with_the_option_that_settles_it(tmp_path, text, point, comma):
    with pytest.raises(UserError, match=r"line 2.*--decimal"):
        read(tmp_path, text).numbers("x")
    assert read(tmp_path, text, decimal="point").numbers("x").iloc[0] == point
    assert read(tmp_path, text, decimal="comma").numbers("x").iloc[0] == comma


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,x\n", "no data"),
        ("id,x\na,1\nb,fast\n", "line 3, column 'x': 'fast'"),
        ("id,x\na,1,5\n", "line 2: there are more cells"),
        ('id,x\n"a,1\nb,2\nc,3\n', "line 2: a quotation mark"),
        ("id,x,x\na,1,2\n", "2 columns"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a text file"),
    ],
)
def test_bad_tables_are_refused_at_their_place(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text).numbers("x")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(UserError, match="above the limit"):
        read_sheet(tmp_path / "huge.csv", ["x"])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [{"a": "=1+1", "b": -1.5}, {"a": 'two\tcells "quoted"', "b": float("nan")}, {"a": "@cmd", "b": True}]
    write_table(tmp_path / "t.tsv", ["a", "b"], rows)
    assert (tmp_path / "t.tsv").read_text() == 'a\tb\n\'=1+1\t-1.5\n"two cells ""quoted"""\tn/a\n\'@cmd\ttrue\n'

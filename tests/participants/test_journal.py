"""A journal that is cut short or damaged."""

from contextlib import closing

import pytest
from helpers import edits, mutate
from hypothesis import given
from vplab_participants.journals import journal

from vplab import UserError

ENTRIES = [{"event": "attempt", "trial": number, "text": "grün\n"} for number in range(3)]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "j.jsonl").write_bytes(journal.to_bytes({"stage": "training"}, ENTRIES))
    return tmp_path / "j.jsonl"


@pytest.mark.parametrize("padding", [b"", b"\0" * 9])
def test_a_cut_at_any_byte_keeps_every_whole_entry_and_takes_more(path, padding):
    data = path.read_bytes()
    for size in range(data.index(b"\n") + 1, len(data) + 1):
        path.write_bytes(data[:size] + padding)
        # A line that lacks only its line end is whole, unless zeros follow it.
        readable = data[:size] if padding else data[: size + 1]
        whole = ENTRIES[: readable.count(b"\n") - 1]
        assert journal.read_rest(path) == whole
        with closing(journal.Appender(path, sync=False)) as appender:
            appender.append({"event": "more"})
        assert journal.read_rest(path) == [*whole, {"event": "more"}]
    assert list(path.parent.glob("*.torn"))


def test_damage_in_the_middle_is_refused_untouched(path):
    damaged = path.read_bytes().replace(b'"trial":1', b'"trial":7')
    path.write_bytes(damaged)
    with pytest.raises(UserError, match=r"j\.jsonl, line 3"):
        journal.Appender(path)
    assert path.read_bytes() == damaged


def test_line_ends_changed_by_a_copy_do_no_harm(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert journal.read_rest(path) == ENTRIES


@given(edits())
def test_damage_never_yields_a_wrong_entry(tmp_path, changes):
    path = tmp_path / "j.jsonl"
    path.write_bytes(journal.to_bytes({"stage": "training"}, ENTRIES))
    path.write_bytes(mutate(path.read_bytes(), changes))
    try:
        entries = journal.read_rest(path)
    except UserError:
        entries = []
    assert entries == ENTRIES[: len(entries)]

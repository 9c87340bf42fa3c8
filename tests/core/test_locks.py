"""Locks on file systems that have no `flock`, as some network drives and clusters."""

import errno
import os
from unittest import mock

import pytest
from vplab_core.errors import UserError
from vplab_core.storage.locks import locked

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no flock")


def fail_flock(monkeypatch, number):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(number, os.strerror(number))))


@pytest.mark.parametrize("name", ["ENOLCK", "ENOTSUP", "EOPNOTSUPP"])
@pytest.mark.parametrize("was_copied_here", [False, True])
def test_a_lock_still_keeps_a_second_program_out(tmp_path, monkeypatch, name, was_copied_here):
    path = tmp_path / "a.lock"
    if was_copied_here:
        path.touch()
    fail_flock(monkeypatch, getattr(errno, name))
    for _ in range(2):
        with (
            locked(path, "Busy."),
            pytest.raises(UserError, match=r"Busy\..*delete .*a\.soft\.lock"),
            locked(path, "Busy."),
        ):
            pass


def test_a_failing_disk_is_not_taken_for_one_without_locks(tmp_path, monkeypatch):
    fail_flock(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)), locked(tmp_path / "a.lock", "Busy."):
        pass

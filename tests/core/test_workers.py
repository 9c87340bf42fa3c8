import os
import time

import pytest
from vplab_core.system import workers

from vplab import UserError


def test_helpers_take_a_share_and_results_and_errors_keep_their_order(tmp_path):
    home = os.getpid()

    def square(number):
        if os.getpid() != home:
            (tmp_path / "helped").touch()
        deadline = time.monotonic() + 120
        while not (tmp_path / "helped").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        if number < 0:
            raise UserError(f"not {number}")
        return number**2

    with workers.helpers(1) as helpers:
        helpers.load("json")
        shown = []
        assert helpers.map(square, range(5), show=shown.append) == [0, 1, 4, 9, 16]
        assert sorted(shown) == [0.2, 0.4, 0.6, 0.8, 1]
        assert (tmp_path / "helped").exists()
        with pytest.raises(UserError, match="not -1"):
            helpers.map(square, [1, -1, -2])

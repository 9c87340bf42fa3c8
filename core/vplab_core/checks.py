"""The result of a check that `vplab check` makes, of a booth or of a device to compute on."""

from typing import NamedTuple


class CheckResult(NamedTuple):
    """The result of one check. If it failed, `detail` says what to fix."""

    check: str
    ok: bool
    detail: str

"""The words that people use in their tables. Names are compared in the form that `plain_name` gives them."""

import re
from collections.abc import Iterable
from decimal import Decimal

MISSING_WORDS = frozenset({"", "n/a", "na", "nan", "none", "null", "#n/a", "#div/0!", "-", ".", "--", "[]"})
"""The ways to write a missing value. Unlike names, they are compared with their punctuation, in lower case."""
SUMMARY_WORDS = frozenset(
    {"mean", "means", "average", "avg", "median", "total", "sum", "stdev", "std", "sem", "mittelwert", "moyenne"}
)
"""The labels of a row that summarises the others. "SD" is left out, because it may be someone's initials."""
ID_NAMES = (
    "participant", "participantid", "subject", "subjectid", "subj", "subjid", "sub", "sid", "pid", "observer",
    "pseudonym", "subjectnr", "vp", "subid", "subjidx", "subno", "subnum", "subjectnumber", "subjectcode",
    "participantnumber", "participantcode", "ppt", "person", "proband", "id",
)  # fmt: skip
"""The names of a column of participants' IDs, with the likeliest first."""


def plain_name(name: str) -> str:
    """Reduce a name to what stays the same across spellings: its letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", name.casefold())


def same_number(labels: Iterable[str]) -> tuple[str, str] | None:
    """Return two labels that differ as text and not as numbers, such as 7 and 007 or 1 and 1.0, if there are any."""
    seen: dict[Decimal, str] = {}
    for label in labels:
        if re.fullmatch(r"[+-]?[0-9]+([.,][0-9]*)?", label):
            first = seen.setdefault(Decimal(label.replace(",", ".")), label)
            if first != label:
                return first, label
    return None

"""Naming each variant of a model by the settings in which it differs from the others."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_KEYS = 3
_HASH = re.compile(r"[0-9a-f]{8}")


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value)
        else:
            yield key, value if isinstance(value, str) else json.dumps(value)


def _differences(own: Mapping[str, str], everyones: list[dict[str, str]]) -> Iterator[str]:
    """Yield the settings in which a variant parts from most, or from any if no value is the most common."""
    for key in dict.fromkeys(key for each in everyones for key in each):
        (usual, count), *rarer = Counter(each.get(key) for each in everyones).most_common()
        value = own.get(key)
        is_tied = bool(rarer) and rarer[0][1] == count
        if value is not None and (value != usual or is_tied) and not _HASH.search(value):
            yield f"{key} = {value}"


def titles_of(kind: str, settings: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Return a title for each variant of one `kind`, given its settings by its name.

    Two that differ in nothing that can be read, as with other stimuli or another file of weights, keep their names.
    """
    flat = {name: dict(_flat(own)) for name, own in settings.items()}
    titles = {}
    for name, own in flat.items():
        differences = list(_differences(own, list(flat.values())))
        shown = differences[:_MOST_KEYS] + ["…"] * (len(differences) > _MOST_KEYS)
        titles[name] = f"{kind} with {', '.join(shown)}" if shown else kind
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else f"{title} ({name})" for name, title in titles.items()}

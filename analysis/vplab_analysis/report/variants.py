"""Naming each variant of a model by the settings in which it differs from the others."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_KEYS = 3
_HASH = re.compile(r"[0-9a-f]{8}")


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield every setting's name and its value as text, however deeply it is nested."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value)
        else:
            yield key, value if isinstance(value, str) else json.dumps(value)


def _differences(own: Mapping[str, str], all_variants: list[dict[str, str]]) -> Iterator[str]:
    """Yield "key = value" for each of a variant's settings that is not the single most common value among all."""
    for key in dict.fromkeys(key for each in all_variants for key in each):
        (usual, count), *rarer = Counter(each.get(key) for each in all_variants).most_common()
        value = own.get(key)
        is_tied = bool(rarer) and rarer[0][1] == count
        if value is not None and (value != usual or is_tied) and not _HASH.search(value):
            yield f"{key} = {value}"


def titles_of(kind: str, settings: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Return a title for each variant of one `kind` of model. `settings` and the result are keyed by variant.

    Variants may differ only in a hash, as they do with other stimuli or another file of weights. Their names are then
    added to their titles.
    """
    flat = {name: dict(_flat(own)) for name, own in settings.items()}
    titles = {}
    for name, own in flat.items():
        differences = list(_differences(own, list(flat.values())))
        shown = differences[:_MOST_KEYS] + ["…"] * (len(differences) > _MOST_KEYS)
        titles[name] = f"{kind} with {', '.join(shown)}" if shown else kind
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else f"{title} ({name})" for name, title in titles.items()}

"""What the report says when study.toml was edited during the study, so that people ran different designs."""

from collections.abc import Iterator
from typing import Any

from vplab_core.errors import listed

from vplab_analysis.measures.sample import Sample
from vplab_analysis.measures.versions import Difference
from vplab_analysis.report.phrases import series
from vplab_analysis.report.topics.common import MOST_CAUTIONS

_MOST_DIFFERENCES = 6


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else "unset" if value is None else str(value)


def _difference(difference: Difference) -> str:
    return f"{difference.name} ({_value(difference.second)} in place of {_value(difference.first)})"


def version_sentence(sample: Sample) -> str:
    """If the design has several versions, say who ran the sample's, and how it differs from the one before."""
    if not sample.has_other_versions:
        return ""
    versions = sample.people.versions[sample.source]
    people, differences = versions[sample.version - 1]
    text = (
        f"study.toml was edited during the study, and its {len(versions)} versions are analysed apart. "
        if sample.version == 1
        else ""
    )
    text += f"Version {sample.version} was run by {listed(people)}."
    if differences:
        parts = [_difference(difference) for difference in differences[:_MOST_DIFFERENCES]]
        more = [f"{len(differences) - len(parts)} more settings"] if len(differences) > len(parts) else []
        text += f" It differs from version {sample.version - 1} in {series([*parts, *more])}."
    return text


def edit_cautions(sample: Sample) -> Iterator[str]:
    """Yield a caution for each way in which today's study.toml differs from what people ran."""
    for keys, names in list(sample.changed.items())[:MOST_CAUTIONS]:
        changed = f"study.toml has changed since {listed(names)} began, in {listed(keys)}."
        yield f"{changed} They are analysed as they were run."
    for name, successors in sample.successors.items():
        if successors:
            yield (
                f"The group {name} is not in study.toml, and has the course of {series(successors)}. "
                "It is analysed as a group of its own. "
                "If it was renamed, move its people with `vplab amend STUDY ID --group NAME`."
            )

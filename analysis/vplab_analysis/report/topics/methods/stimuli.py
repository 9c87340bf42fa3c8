"""Describes a stimulus in words, with all the values that its settings had for different people."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from vplab_core.errors import counted
from vplab_stimuli.array import RANDOM, Array
from vplab_stimuli.stimulus import Stimulus
from vplab_stimuli.units import unit_of

from vplab_analysis.report.phrases import noun_of, series

MOST_VALUES = 6
_NOUNS = {
    "gabor": "Gabor",
    "vernier": "Vernier",
    "dots": "disc of moving dots",
    "bar": "bar",
    "letter": "letter",
    "image": "picture",
    "noise": "square of Gaussian noise",
}
_FEATURES = {
    "gabor": ("size_deg", "frequency_cpd", "orientation_deg", "phase_deg", "contrast"),
    "vernier": ("size_deg", "width_deg", "gap_deg", "offset_deg", "orientation_deg", "contrast"),
    "dots": ("size_deg", "dots", "dot_deg", "speed_deg_s", "motion_deg", "coherence", "contrast"),
    "bar": ("length_deg", "width_deg", "orientation_deg", "contrast"),
    "letter": ("text", "font", "size_deg", "stroke_deg", "orientation_deg", "contrast"),
    "image": ("file", "size_deg", "orientation_deg", "contrast"),
    "noise": ("size_deg", "element_deg", "band_cpd", "pattern", "contrast"),
    "array": ("spacing_deg", "jitter_deg"),
}
"""The settings that describe each kind of stimulus, in the order of its sentence."""
_CONTRAST_NOUNS = {"gabor": "peak contrast", "image": "RMS contrast", "noise": "RMS contrast"}
_UNLESS_ZERO = ("eccentricity_deg", "shift_x_deg", "shift_y_deg", "noise_sd")


def _signed(value: float) -> str:
    return f"−{-value:g}" if value < 0 else f"{value:g}"


def either(values: Iterable[float], unit: str = "") -> str:
    """List the distinct values as "1, 2 or 3°". If there are many, give their range."""
    distinct = sorted({float(f"{value:.4g}") for value in values})
    if len(distinct) > MOST_VALUES:
        return f"{_signed(distinct[0])} to {_signed(distinct[-1])}{unit}"
    return series(map(_signed, distinct), "or") + unit


def any_of(field: str, values: Sequence[Any]) -> str:
    """List the distinct values of a field, whether they are numbers, bands, cells or words."""
    if all(type(value) in (int, float) for value in values):
        return either(values, unit_of(field))
    if field == "band_cpd":
        return series(dict.fromkeys(f"{low:g} to {high:g} cpd" for low, high in values), "or")
    if field in ("cells", "moved_by"):
        cells = (value if field == "cells" else [value] for value in values)
        values = [" + ".join(f"({_signed(row)}, {_signed(column)})" for row, column in of_value) for of_value in cells]
    words = list(dict.fromkeys(str(value) for value in values))
    return series(words, "or") if len(words) <= 2 * MOST_VALUES else f"one of {len(words)}"


def _features(kind: str, fields: Sequence[dict[str, Any]], without: Collection[str]) -> list[str]:
    """Return a phrase for each feature of some stimuli of one kind, such as "spatial frequency 1.7 cpd"."""
    own_settings = [key for key in fields[0] if key not in Stimulus.model_fields and "." not in key]
    names = [*_FEATURES.get(kind, ("size_deg", *own_settings, "contrast"))]
    names += [name for name in _UNLESS_ZERO if any(each.get(name) for each in fields)]
    if "eccentricity_deg" in names:
        names.insert(names.index("eccentricity_deg") + 1, "direction_deg")
    if kind == "noise" and fields[0]["band_cpd"]:
        names.remove("element_deg")
    features = []
    for name in names:
        values = [each[name] for each in fields if each.get(name) is not None]
        noun = _CONTRAST_NOUNS.get(kind, "contrast") if name == "contrast" else noun_of(name)
        if values and name not in without and (name != "jitter_deg" or any(values)):
            features.append(f"random {noun}" if values[0] == RANDOM else f"{noun} {any_of(name, values)}")
    return features


def _with_features(noun: str, features: list[str]) -> str:
    return f"{noun} ({', '.join(features)})" if features else noun


def described(stimuli: Sequence[Stimulus], without: Collection[str] = ()) -> str:
    """Describe some versions of one stimulus in a phrase, `without` the fields that change from trial to trial."""
    first = stimuli[0]
    fields = [stimulus.fields() for stimulus in stimuli if stimulus.kind == first.kind]
    if not isinstance(first, Array):
        noun = _NOUNS.get(first.kind, f"stimulus drawn by {first.kind}")
        return _with_features(f"a {noun}", _features(first.kind, fields, without))

    def element_features(table: str, keys: Collection[str] | None = None) -> list[str]:
        """Return the features of an array's "item" or "odd" elements: all of them, or only those in `keys`."""
        element_fields = [
            {key.removeprefix(f"{table}."): value for key, value in each.items() if key.startswith(f"{table}.")}
            for each in fields
        ]
        changing = {
            name.removeprefix(f"{table}.") for name in without if name.startswith(f"{table}.") or name == "contrast"
        }
        unstated = set() if keys is None else element_fields[0].keys() - set(keys)
        return _features(element_fields[0]["kind"], element_fields, changing | unstated)

    size = " × ".join(either(each[key] for each in fields) for key in ("rows", "columns"))
    item = _with_features(f"a {_NOUNS.get(fields[0]['item.kind'], 'stimulus')}", element_features("item"))
    text = f"{_with_features(f'a {size} array', _features('array', fields, without))}, each item {item}"
    if odd := element_features("odd", first.odd):
        text += f", with odd ones of {series(odd)}"
    return text + (f", and {counted(len(first.empty), 'cell')} left empty" if first.empty else "")

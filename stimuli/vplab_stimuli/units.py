"""The units of settings, which are read from the endings of their names."""

UNITS = {"_deg_s": "°/s", "_deg": "°", "_cpd": " cpd", "_s": " s"}
"""The unit for each ending of a name, as it is written after a number."""


def unit_of(field: str) -> str:
    """Return a field's unit, or nothing if it has none."""
    return next((unit for ending, unit in UNITS.items() if field.endswith(ending)), "")

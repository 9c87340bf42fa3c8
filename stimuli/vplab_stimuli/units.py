"""A setting's name ends in its unit."""

UNITS = {"_deg_s": "°/s", "_deg": "°", "_cpd": " cpd", "_s": " s"}
"""By the name's ending, as each follows a number."""


def unit_of(field: str) -> str:
    """Return a field's unit, or nothing if it has none."""
    return next((unit for ending, unit in UNITS.items() if field.endswith(ending)), "")

"""From a table to the one or two samples of a test."""

from typing import NamedTuple

import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError, listed

from vplab_analysis.statistics.formula import Formula, model_table


class Samples(NamedTuple):
    """What a test compares: one sample with 0, or the first with the second."""

    first: Array
    second: Array | None
    cautions: list[str]


def samples_of(data: pd.DataFrame, value: str, group: str | None, paired: str | None) -> Samples:
    """Return a column's values, its two groups in the order of their names, or each person's paired difference."""
    if paired and not group:
        raise UserError("A paired test compares two conditions. Name their column with --group.")
    columns = [value, *filter(None, [group, paired])]
    if len(set(columns)) < len(columns):
        raise UserError("The value, the group and the ID must be different columns. Use each once.")
    remedy = "pair them with --paired {id}, or average their rows" if group else "give each person one row"
    formula = Formula(response=value, factors=[group] if group else [], subject=paired, within=[])
    table, cautions = model_table(data, formula, if_ids_recur=remedy)
    if group is None:
        return Samples(table[value].to_numpy(float), None, cautions)
    if len(names := sorted(set(table[group]))) != 2:
        raise UserError(f"'{group}' must have two groups, and has {len(names)}: {listed(names)}. Keep two.")
    if paired is None:
        first, second = (table.loc[table[group] == name, value].to_numpy(float) for name in names)
        return Samples(first, second, cautions)
    wide = table.pivot(index=paired, columns=group, values=value)
    if wide.isna().any(axis=None):
        raise UserError(f"No value of '{paired}' is in both groups of '{group}'. Drop --paired, or correct the IDs.")
    return Samples((wide[names[0]] - wide[names[1]]).to_numpy(float), None, cautions)

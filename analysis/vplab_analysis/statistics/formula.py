"""From a formula and a table to a factorial design."""

import itertools
import re
from typing import NamedTuple

import pandas as pd
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError, listed

from vplab_analysis.statistics import values
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.cautions import label_cautions, row_cautions, summary_cautions

_NAME = r"\s*(?:`[^`*:+]+`|[^\W\d][\w.]*)\s*"
_PRODUCT = rf"{_NAME}(?:\*{_NAME})*"
_ERROR = rf"\+\s*(?:Error\s*\(|\(\s*1\s*\|)({_NAME})(?:/({_PRODUCT}|\s*\({_PRODUCT}\)\s*))?\)\s*"
_DIVIDES_PEOPLE = re.compile(r"group|grp|cohort|^arm$|^sex$|gender", re.IGNORECASE)
_HOW_TO_WRITE = "Write y ~ a * b, with + Error(id) or + Error(id/b) for repeated measures."
_MOST_PARTS = 10  # of one product, whose terms double with each


class Formula(NamedTuple):
    """The columns that a formula names."""

    response: str
    factors: list[str]
    subject: str | None
    within: list[str]
    """The factors after the slash of `Error(id/a*b)`. Each of their terms has an error of its own."""


class FactorialModel(NamedTuple):
    """A design with its response, and cautions about the table that they were taken from."""

    design: Factorial
    y: Array
    cautions: list[str]


def _bare(name: str) -> str:
    return name.strip().strip("`")


def _terms(right_side: str) -> set[frozenset[str]]:
    """Expand `a * b + c` into its terms, each a set of factors."""
    terms = set()
    for product in right_side.split("+"):
        parts = list({frozenset(map(_bare, part.split(":"))) for part in product.split("*")})[:_MOST_PARTS]
        for size in range(1, len(parts) + 1):
            for chosen in itertools.combinations(parts, size):
                terms.add(frozenset(itertools.chain(*chosen)))
    return terms


def parse_formula(text: str) -> Formula:
    """Read `y ~ a * b`, with `+ Error(id)`, `+ Error(id/b)` or `+ (1|id)`. Backticks quote a name."""
    match = re.fullmatch(rf"({_NAME})~({_NAME}(?:[*+:]{_NAME})*?)(?:{_ERROR})?", text)
    if not match:
        raise UserError(f"The formula '{text}' is not understood. {_HOW_TO_WRITE}")
    response, right_side, subject, after_slash = match.groups()
    factors = list(dict.fromkeys(map(_bare, re.split(r"[*+:]", right_side))))
    limits.check_count("Cells of the design", 2 ** len(factors), limits.ANOVA_CELLS, "Use fewer factors.")
    if len(_terms(right_side)) != 2 ** len(factors) - 1:
        raise UserError(f"The model must have every interaction. Write {_bare(response)} ~ {' * '.join(factors)}.")
    within = [_bare(name) for name in after_slash.strip().strip("()").split("*")] if after_slash else []
    formula = Formula(_bare(response), factors, subject=_bare(subject) if subject else None, within=within)
    if formula.response in factors or formula.subject in (formula.response, *factors):
        raise UserError(f"The formula '{text}' gives one column two roles. Use each once.")
    if unknown := set(within) - set(factors):
        raise UserError(f"The formula '{text}' has {listed(sorted(unknown))} in Error(), and not among its factors.")
    return formula


def _within_factors(table: pd.DataFrame, formula: Formula, subject: str) -> tuple[list[str], list[str]]:
    """Return the factors that vary within people, and a caution for each whose name suggests that it should not."""
    within = [name for name in formula.factors if table.groupby(subject)[name].nunique().max() > 1]
    restart = f"If the IDs in '{subject}' restart in each group, give each person their own."
    if formula.within and set(within) != set(formula.within):
        raise UserError(
            f"The formula has {listed(formula.within)} within people, and the table has {listed(within) or 'nothing'}. "
            f"{restart} Otherwise correct Error()."
        )
    doubtful = [name for name in within if _DIVIDES_PEOPLE.search(name) and not formula.within]
    cautions = [f"'{name}' was taken to vary within people, for IDs recur across it. {restart}" for name in doubtful]
    return within, cautions


def _one_row_per_cell(table: pd.DataFrame, formula: Formula, subject: str) -> tuple[pd.DataFrame, list[str]]:
    """Average each person's rows in each cell, and leave out those who lack a cell. Return cautions too."""
    within, cautions = _within_factors(table, formula, subject)
    with_value = table.dropna(subset=formula.response)
    means = with_value.groupby([subject, *formula.factors], sort=False, as_index=False)[formula.response].mean()
    if len(means) < len(with_value):
        cautions.append(f"Each person's rows in a cell were averaged first: {len(with_value)} rows gave {len(means)}.")
    cells = means[subject].value_counts()
    complete = set(cells.index[cells == table[within].nunique().prod()])
    if incomplete := [name for name in table[subject].unique() if name not in complete]:
        lack = f"a value of '{formula.response}' in some cell of {' × '.join(within or formula.factors)}"
        if not complete:
            raise UserError(f"Everyone lacks {lack}. Check that '{subject}' tells people apart.")
        cautions.append(f"Left out, for lacking {lack}: {listed(incomplete, most=50)}.")
    return means[means[subject].isin(complete)], cautions


def model_table(data: pd.DataFrame, formula: Formula, *, if_ids_recur: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the formula's columns, ready for a test, and cautions. `if_ids_recur` is a remedy for `row_cautions`."""
    names = [*formula.factors, *filter(None, [formula.subject])]
    table = pd.DataFrame({name: values.labels(data, name) for name in names})
    table[formula.response] = values.numbers(data, formula.response, gaps=formula.subject is not None)
    cautions = [caution for name in formula.factors for caution in label_cautions(table[name])]
    if formula.subject is None:
        return table, cautions + row_cautions(data, if_ids_recur)
    table, about_people = _one_row_per_cell(table, formula, formula.subject)
    return table, cautions + about_people + summary_cautions(data)


def from_formula(data: pd.DataFrame, text: str) -> FactorialModel:
    """Return the design and the response that a formula picks from a table."""
    formula = parse_formula(text)
    table, cautions = model_table(data, formula, if_ids_recur="add + Error({id}) to the formula")
    design = Factorial(
        {name: table[name].to_numpy(str) for name in formula.factors},
        subjects=table[formula.subject].to_numpy(str) if formula.subject else None,
        error_by_term=bool(formula.within),
    )
    return FactorialModel(design, table[formula.response].to_numpy(float), cautions)

"""The report's statistics, as functions on DataFrames.

What cannot be handled raises `vplab.UserError`: a missing value is refused, never dropped in silence. Where two
groups are compared, the estimate is the first minus the second, in the order of their names.
"""

import pandas as pd
from vplab_analysis import anova as _anova
from vplab_analysis import effects, permutation, values, weibull
from vplab_analysis.effects import Correlation, Effect, TTest
from vplab_analysis.permutation import Permutation
from vplab_analysis.rsa import compare_geometries
from vplab_analysis.weibull import Weibull
from vplab_core.errors import UserError
from vplab_course.indices import learning_index, specificity_index
from vplab_course.stages import OUTLIER_THRESHOLD
from vplab_participants.outliers import Outliers, sn_outliers

__all__ = [
    "Correlation",
    "Effect",
    "Outliers",
    "Permutation",
    "TTest",
    "Weibull",
    "anova",
    "art_anova",
    "art_contrasts",
    "correlation",
    "fit_weibull",
    "hedges_g",
    "indices",
    "outliers",
    "permutation_test",
    "rsa",
    "t_test",
]


def outliers(data: pd.DataFrame, value: str, *, threshold: float = OUTLIER_THRESHOLD) -> Outliers:
    """Apply Jones' Sn rule to a column. A missing value is no outlier."""
    values.finite(values.column(data, value).dropna(), f"the values of '{value}'")
    return sn_outliers(data[value].astype(float), threshold)


def indices(data: pd.DataFrame, *, thresholds: bool = False) -> pd.DataFrame:
    """Add `li` from the columns `first` and `last`, and `si` if there is a column `transfer`. NaN is undefined."""
    first, last = (values.numbers(data, name).tolist() for name in ("first", "last"))
    data = data.assign(li=[learning_index(*row, thresholds=thresholds) for row in zip(first, last, strict=True)])
    if "transfer" not in data:
        return data
    rows = zip(first, last, values.numbers(data, "transfer").tolist(), strict=True)
    return data.assign(si=[specificity_index(*row, thresholds=thresholds) for row in rows])


def permutation_test(data: pd.DataFrame, value: str, *, group: str | None = None) -> Permutation:
    """Test a column's mean against 0, or between two groups."""
    return permutation.permutation_test(*values.samples(data, value, group))


def hedges_g(data: pd.DataFrame, value: str, *, group: str | None = None) -> Effect:
    """Return the effect size of a column's mean against 0, or between two groups, with its interval."""
    return effects.hedges_g(*values.samples(data, value, group))


def t_test(data: pd.DataFrame, value: str, *, group: str | None = None, alternative: str = "two-sided") -> TTest:
    """Run Student's t-test against 0, or between two groups. `alternative` may also be `greater` or `less`."""
    first, *second = values.samples(data, value, group)
    return effects.t_test(first, second[0] if second else None, alternative)


def correlation(data: pd.DataFrame, x: str, y: str) -> Correlation:
    """Return Pearson's correlation of two columns."""
    return effects.correlation(values.numbers(data, x), values.numbers(data, y))


def anova(data: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Return the plain Type III ANOVA of `y ~ a * b`, with `+ Error(id)` or `+ (1|id)` for repeated measures."""
    design, y = _anova.from_formula(data, formula)
    return design.table(y, art=False)


def art_anova(data: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Return the ANOVA of aligned ranks: `term`, `F`, `df`, `df_res`, `p`, `partial_eta_sq` and `stripped_F`."""
    design, y = _anova.from_formula(data, formula)
    return design.table(y, art=True)


def art_contrasts(data: pd.DataFrame, formula: str, term: str) -> pd.DataFrame:
    """Compare each pair of a term's levels by ART-C, with `p`, `p_holm` and `p_tukey`."""
    design, y = _anova.from_formula(data, formula)
    return design.contrasts(term, y)


def fit_weibull(data: pd.DataFrame, *, lapse: float | None = 0.02) -> Weibull:
    """Fit the columns `level`, `n_correct` and `n_total`. With `lapse=None` the lapse rate is fitted, up to 0.06."""
    level, n_correct, n_total = (values.numbers(data, name) for name in ("level", "n_correct", "n_total"))
    return weibull.fit_weibull(level, n_correct, n_total, lapse)


def rsa(data: pd.DataFrame) -> pd.DataFrame:
    """Compare the columns `human` and `network`, a row for each group, and return `r`, `p_exact` and `p_max`.

    With a column `step`, each step lists the same groups in the same order, and has its own row in the result.
    """
    steps = dict(list(data.groupby(values.numbers(data, "step")))) if "step" in data else {None: data}
    humans = {tuple(values.numbers(rows, "human")) for rows in steps.values()}
    if len(humans) != 1:
        raise UserError("Each step must have the same values of 'human', in the same order. Sort the rows by group.")
    networks: dict[object, values.Array] = {step: values.numbers(rows, "network") for step, rows in steps.items()}
    return compare_geometries(values.finite(humans.pop()), networks)

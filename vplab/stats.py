"""The report's statistics, as functions on DataFrames.

What cannot be handled raises `vplab.UserError`: a missing value is never dropped in silence. Where two groups are
compared, the estimate is the first minus the second, in the order of their names. `paired` names a column of IDs, and
tests each person's difference. Read a result's `cautions`, a list of sentences; a table has them in `.attrs`.
"""

from dataclasses import replace

import pandas as pd
from vplab_analysis.statistics import cautions as _cautions
from vplab_analysis.statistics import effects, permutation, values, weibull
from vplab_analysis.statistics import formula as _formula
from vplab_analysis.statistics.effects import Correlation, Effect, TTest
from vplab_analysis.statistics.permutation import Permutation
from vplab_analysis.statistics.rsa import compare_geometries
from vplab_analysis.statistics.samples import samples_of
from vplab_analysis.statistics.weibull import Weibull
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.indices import learning_index, specificity_index
from vplab_course.levels import sign_cautions, to_linear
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


def _with_cautions(table: pd.DataFrame, cautions: list[str]) -> pd.DataFrame:
    table.attrs["cautions"] = cautions
    return table


def outliers(data: pd.DataFrame, value: str, *, threshold: float = OUTLIER_THRESHOLD) -> Outliers:
    """Apply Jones' Sn rule to a column. A missing value is no outlier.

    Here the median distances to the other values are 2.5, 1.5, 1.5, 2.5 and 97.5. Sn is their median, times 1.351.

    >>> import pandas as pd, vplab
    >>> found = vplab.stats.outliers(pd.DataFrame({"time": [1, 2, 3, 4, 100]}), "time")
    >>> round(found.sn, 4), found.mask.tolist()
    (3.3775, [False, False, False, False, True])
    """
    return sn_outliers(values.numbers(data, value, gaps=True), threshold)


def indices(data: pd.DataFrame, *, thresholds: bool = False) -> pd.DataFrame:
    """Add `li` from the columns `first` and `last`, and `si` if there is a column `transfer`. NaN is undefined.

    Here the gain is a third of the first accuracy, and a quarter of it is lost at transfer.

    >>> import pandas as pd, vplab
    >>> table = vplab.stats.indices(pd.DataFrame({"first": [0.6], "last": [0.8], "transfer": [0.75]}))
    >>> table[["li", "si"]].round(3).to_dict("list")
    {'li': [0.333], 'si': [0.25]}
    """
    first, last = (values.numbers(data, name).tolist() for name in ("first", "last"))
    table = data.assign(li=[learning_index(*row, thresholds=thresholds) for row in zip(first, last, strict=True)])
    if "transfer" in data:
        rows = zip(first, last, values.numbers(data, "transfer", gaps=True).tolist(), strict=True)
        table["si"] = [specificity_index(*row) for row in rows]
    return _with_cautions(table, _cautions.summary_cautions(data))


def permutation_test(
    data: pd.DataFrame, value: str, *, group: str | None = None, paired: str | None = None
) -> Permutation:
    """Test a column's mean against 0, or between two groups.

    Five gains can have their signs in 32 ways, and only one gives a mean as high as this.

    >>> import pandas as pd, vplab
    >>> found = vplab.stats.permutation_test(pd.DataFrame({"gain": [1, 2, 3, 4, 5]}), "gain")
    >>> found.n_arrangements, round(found.p_greater, 5)
    (32, 0.03125)
    """
    first, second, cautions = samples_of(data, value, group, paired)
    return replace(permutation.permutation_test(first, second), cautions=cautions)


def hedges_g(data: pd.DataFrame, value: str, *, group: str | None = None, paired: str | None = None) -> Effect:
    """Return the effect size of a column's mean against 0, or between two groups, with its interval.

    Here the means lie 3 SDs apart, and the correction for 4 degrees of freedom is 0.8.

    >>> import pandas as pd, vplab
    >>> data = pd.DataFrame({"group": list("aaabbb"), "gain": [4, 5, 6, 1, 2, 3]})
    >>> round(vplab.stats.hedges_g(data, "gain", group="group").g, 3)
    2.4
    """
    first, second, cautions = samples_of(data, value, group, paired)
    return replace(effects.hedges_g(first, second), cautions=cautions)


def t_test(
    data: pd.DataFrame,
    value: str,
    *,
    group: str | None = None,
    paired: str | None = None,
    alternative: str = "two-sided",
) -> TTest:
    """Run Student's t-test against 0, or between two groups. `alternative` may also be `greater` or `less`.

    Here the mean is 2 and its standard error is 1/√3.

    >>> import pandas as pd, vplab
    >>> found = vplab.stats.t_test(pd.DataFrame({"gain": [1, 2, 3]}), "gain")
    >>> round(found.t, 3), found.df, round(found.p, 3)
    (3.464, 2, 0.074)
    """
    first, second, cautions = samples_of(data, value, group, paired)
    return replace(effects.t_test(first, second, alternative), cautions=cautions)


def correlation(data: pd.DataFrame, x: str, y: str) -> Correlation:
    """Return Pearson's correlation of two columns.

    Here the products about the means sum to 4, and either column's squares to 5. With four pairs, p is 1 − r.

    >>> import pandas as pd, vplab
    >>> found = vplab.stats.correlation(pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4]}), "x", "y")
    >>> round(found.r, 3), round(found.p, 3)
    (0.8, 0.2)
    """
    found = effects.correlation(values.numbers(data, x), values.numbers(data, y))
    return replace(found, cautions=_cautions.row_cautions(data, "give each person one row"))


def anova(data: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Return the plain Type III ANOVA of `y ~ a * b`, with `+ Error(id)` or `+ Error(id/b)` for repeated measures.

    With repeated measures, `p` has Greenhouse and Geisser's correction by `epsilon`, and `p_uncorrected` has not.

    Here the mean square is 13.5 between the groups, and 1 within them.

    >>> import pandas as pd, vplab
    >>> data = pd.DataFrame({"group": list("aaabbb"), "y": [1, 2, 3, 4, 5, 6]})
    >>> vplab.stats.anova(data, "y ~ group")[["term", "F", "df", "df_res"]].round(3).to_dict("records")
    [{'term': 'group', 'F': 13.5, 'df': 1, 'df_res': 4}]
    """
    design, y, cautions = _formula.from_formula(data, formula)
    return _with_cautions(design.table(y, art=False), cautions + _cautions.anova_cautions(design, y))


def art_anova(data: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Return the ANOVA of aligned ranks: `term`, `F`, `df`, `df_res`, `p`, `partial_eta_sq` and `stripped_F`.

    With one factor this is the ANOVA of the ranks, here 1 to 6, whose mean squares are 13.5 and 1.

    >>> import pandas as pd, vplab
    >>> data = pd.DataFrame({"group": list("aaabbb"), "y": [1, 2, 4, 8, 16, 32]})
    >>> vplab.stats.art_anova(data, "y ~ group")["F"].round(3).tolist()
    [13.5]
    """
    design, y, cautions = _formula.from_formula(data, formula)
    return _with_cautions(design.table(y, art=True), cautions + _cautions.art_cautions(design, y))


def art_contrasts(data: pd.DataFrame, formula: str, term: str) -> pd.DataFrame:
    """Compare each pair of a term's levels by ART-C, with `p`, `p_holm` and `p_tukey`.

    Here the groups' mean ranks are 1.5, 3.5 and 5.5.

    >>> import pandas as pd, vplab
    >>> data = pd.DataFrame({"group": list("aabbcc"), "y": [1, 2, 4, 8, 16, 32]})
    >>> table = vplab.stats.art_contrasts(data, "y ~ group", "group")
    >>> table.set_index("contrast")["estimate"].round(3).to_dict()
    {'a - b': -2.0, 'a - c': -4.0, 'b - c': -2.0}
    """
    design, y, cautions = _formula.from_formula(data, formula)
    return _with_cautions(design.contrasts(term, y), cautions + _cautions.art_cautions(design, y))


def fit_weibull(data: pd.DataFrame, *, lapse: float | None = 0.02, level_scale: str = "linear") -> Weibull:
    """Fit the columns `level`, `n_correct` and `n_total`. With `lapse=None` the lapse rate is fitted, up to 0.06.

    `level_scale` may also be `log10` or `db`. The results are linear.

    These counts lie on 1 − 0.5 · 2^(−level²), which has a slope of 2 and passes 75% at level 1.

    >>> import pandas as pd, vplab
    >>> counts = pd.DataFrame({"level": [1, 2], "n_correct": [24, 31], "n_total": [32, 32]})
    >>> fit = vplab.stats.fit_weibull(counts, lapse=0)
    >>> round(fit.level_at_75, 2), round(fit.beta, 2)
    (1.0, 2.0)
    """
    level, n_correct, n_total = (values.numbers(data, name) for name in ("level", "n_correct", "n_total"))
    level = to_linear(level, level_scale)
    fit = weibull.fit_weibull(level, n_correct, n_total, lapse)
    cautions = sign_cautions(level, "level")
    if fit.identifiable and not fit.inside_range:
        cautions.append("The threshold lies outside the tested levels, so it is an extrapolation.")
    return replace(fit, cautions=cautions)


def rsa(data: pd.DataFrame) -> pd.DataFrame:
    """Compare the columns `human` and `network`, a row for each group, and return `r`, `p_exact` and `p_max`.

    They rest on the distinct pairs of groups. `r_all_cells` rests on the whole matrices, whose zeros inflate it.
    With a column `step`, each step lists the same groups in the same order, and has its own row in the result.

    Here each distance in the networks is twice that in people, as in only one of the six orders of three groups.

    >>> import pandas as pd, vplab
    >>> table = vplab.stats.rsa(pd.DataFrame({"human": [0, 1, 3], "network": [0, 2, 6]}))
    >>> table[["r", "p_exact"]].round(3).to_dict("list")
    {'r': [1.0], 'p_exact': [0.167]}
    """
    steps = dict(list(data.groupby(values.numbers(data, "step")))) if "step" in data else {None: data}
    humans = {tuple(values.numbers(rows, "human")) for rows in steps.values()}
    if len(humans) != 1:
        raise UserError("Each step must have the same values of 'human', in the same order. Sort the rows by group.")
    networks: dict[object, Array] = {step: values.numbers(rows, "network") for step, rows in steps.items()}
    return _with_cautions(compare_geometries(values.finite(humans.pop()), networks), _cautions.summary_cautions(data))

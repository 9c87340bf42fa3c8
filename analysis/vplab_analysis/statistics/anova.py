"""Factorial ANOVA on the values or on their aligned ranks (Wobbrock et al., 2011), and ART-C contrasts.

Sums of squares are Type III, from contrasts of the cell means. `power` repeats this thousands of times, so a
design is prepared once and the least squares are our own.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, special
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError, choose

from vplab_analysis.statistics.effects import holm
from vplab_analysis.statistics.values import varies

Term = tuple[int, ...]
Codes = NDArray[np.int64]
_DECIMALS = 8  # as in ARTool: values that are tied on paper must not be told apart by rounding error
_CONTRAST_LEVELS = 24


def _means(codes: Codes, y: Array) -> Array:
    return np.asarray(np.bincount(codes, y) / np.bincount(codes))


class Factorial:
    """A full factorial design. With `subjects` it has repeated measures, and one value of each in each of their cells.

    The terms within subjects share one error, unless `error_by_term` tests each against its interaction with subjects.
    """

    def __init__(
        self, factors: Mapping[str, ArrayLike], subjects: ArrayLike | None = None, *, error_by_term: bool = False
    ) -> None:
        self._names, self._error_by_term = list(factors), error_by_term
        self._levels, self._codes = zip(
            *(np.unique(np.asarray(f), return_inverse=True) for f in factors.values()), strict=True
        )
        self._shape = [len(levels) for levels in self._levels]
        for name, count in zip(self._names, self._shape, strict=True):
            if count < 2:
                raise UserError(f"The factor '{name}' needs two levels or more, and has {count}.")
        limits.check_count(
            "Cells of the design", math.prod(self._shape), limits.ANOVA_CELLS, "Are all factors categories?"
        )
        every = tuple(range(len(factors)))
        self.terms = {
            ":".join(self._names[i] for i in t): t for n in every for t in itertools.combinations(every, n + 1)
        }
        self._cells = self._margin(every)
        self._counts = np.bincount(self._cells, minlength=math.prod(self._shape))
        if not self._counts.all():
            raise UserError(
                f"The cell {self._level_names(every)[self._counts.argmin()]} has no data, and ANOVA needs every cell."
            )
        self._subjects = None if subjects is None else np.unique(np.asarray(subjects), return_inverse=True)[1]
        self._between, self._df_subjects = set(every), 0
        if self._subjects is not None:
            self._prepare_repeated(self._subjects)
        self._df_error = len(self._cells) - len(self._counts) - self._df_subjects
        if self._df_error < 1:
            raise UserError("With one value in each cell, or for each subject, there is no error to test against.")
        self._hypotheses = {term: self._hypothesis(term) for term in self.terms.values()}

    def _margin(self, term: Term) -> Codes:
        if not term:
            return np.zeros(len(self._codes[0]), np.int64)
        return np.asarray(np.ravel_multi_index([self._codes[i] for i in term], [self._shape[i] for i in term]))

    def _level_names(self, term: Term) -> list[str]:
        return [",".join(map(str, levels)) for levels in itertools.product(*(self._levels[i] for i in term))]

    def _prepare_repeated(self, subjects: Codes) -> None:
        n = subjects.max() + 1
        self._between = {i for i, codes in enumerate(self._codes) if len(set(zip(subjects, codes, strict=True))) == n}
        within = self._margin(tuple(i for i in range(len(self._codes)) if i not in self._between))
        repeats = np.bincount(subjects * (within.max() + 1) + within, minlength=n * (within.max() + 1))
        self._df_subjects = n - math.prod(self._shape[i] for i in self._between)
        if (repeats != 1).any() or self._df_subjects < 1:
            raise UserError("Repeated measures need two people or more who have a value in every condition.")

    def _contrasts(self, term: Term) -> Array:
        parts = [linalg.helmert(count) if i in term else np.ones((1, count)) for i, count in enumerate(self._shape)]
        return np.asarray(functools.reduce(np.kron, parts))

    def _hypothesis(self, term: Term) -> Array:
        """Return the matrix that turns cell means into a vector whose squared length is the term's sum of squares."""
        contrasts = self._contrasts(term)
        return np.asarray(np.linalg.solve(np.linalg.cholesky(contrasts / self._counts @ contrasts.T), contrasts))

    def cells(self, y: Array) -> list[Array]:
        """Return the values of each cell."""
        return [y[self._cells == cell] for cell in range(len(self._counts))]

    def residuals(self, y: Array) -> Array:
        """Return each value less its cell's mean."""
        return np.asarray(y - _means(self._cells, y)[self._cells])

    def _errors(self, y: Array) -> tuple[float, float]:
        """Return the mean squares between subjects and within them. Without subjects, both are the residual's."""
        residuals = self.residuals(y)
        if self._subjects is None:
            return (float(residuals @ residuals) / self._df_error,) * 2
        own = _means(self._subjects, residuals)[self._subjects]
        return float(own @ own) / self._df_subjects, float(((residuals - own) ** 2).sum()) / self._df_error

    def _own_contrasts(self, term: Term, y: Array) -> Array:
        """Return each subject's residuals on the orthonormal contrasts of a term's factors within subjects."""
        within = tuple(i for i in range(len(self._shape)) if i not in self._between)
        order = np.lexsort((self._margin(within), self._subjects))  # type: ignore[arg-type]
        parts = [linalg.helmert(self._shape[i], full=True)[slice(1, None) if i in term else slice(1)] for i in within]
        contrasts = functools.reduce(np.kron, parts)
        return np.asarray(self.residuals(y)[order].reshape(-1, contrasts.shape[1]) @ contrasts.T)

    def sphericity(self, name: str, y: Array) -> float:
        """Return Greenhouse and Geisser's epsilon for a term. It is 1 between subjects."""
        if set(self.terms[name]) <= self._between:
            return 1.0
        own = self._own_contrasts(self.terms[name], y)
        products = own.T @ own
        return float(products.trace() ** 2 / len(products) / (products**2).sum()) if products.any() else 1.0

    def test(self, name: str, y: Array) -> dict[str, Any]:
        """Return one term's row of the ANOVA of `y`. F is NaN where there is no error variance."""
        term = self.terms[name]
        between, within = self._errors(y)
        on_subjects = self._subjects is not None and set(term) <= self._between
        error, df_res = (between, self._df_subjects) if on_subjects else (within, self._df_error)
        if self._error_by_term and not on_subjects:
            own = self._own_contrasts(term, y)
            df_res = self._df_subjects * own.shape[1]
            error = float((own**2).sum()) / df_res
        effect = self._hypotheses[term] @ _means(self._cells, y)
        df, ss = len(effect), float(effect @ effect)
        f = ss / df / error if math.sqrt(error) > 1e-12 * np.abs(y).max() else math.nan
        row = {"term": name, "F": f, "df": df, "df_res": int(df_res), "p": float(special.fdtrc(df, df_res, f))}
        row |= {"partial_eta_sq": f * df / (f * df + df_res), "ss": ss, "ss_res": error * df_res}
        if math.isnan(f):
            return row | {"note": "undefined: there is no error variance"}
        if between < within and not self._error_by_term:
            return row | {"note": "error strata; lmer would put the subjects' variance at 0 and differ"}
        return row | {"note": ""}

    def welch_test(self, name: str, y: Array) -> dict[str, Any]:
        """Return a term's row of Welch's ANOVA between subjects, with a variance for each cell (Johansen, 1980)."""
        cells = self.cells(y)
        if self._counts.min() < 2 or not varies(*cells, tolerance=1e-9):
            raise UserError("It needs two people or more in each group, and values that vary.")
        variances = np.array([cell.var(ddof=1) / len(cell) for cell in cells])
        contrasts = self._contrasts(self.terms[name])
        weights = contrasts.T @ np.linalg.pinv(contrasts * variances @ contrasts.T) @ contrasts
        means, df = _means(self._cells, y), len(contrasts)
        doubt = float(((variances * weights.diagonal()) ** 2 / (self._counts - 1)).sum())
        f, df_res = (
            float(means @ weights @ means) / (df + 2 * doubt - 6 * doubt / (df + 2)),
            df * (df + 2) / (3 * doubt),
        )
        return {"term": name, "F": f, "df": df, "df_res": df_res, "p": float(special.fdtrc(df, df_res, f))}

    def aligned(self, name: str, y: Array) -> Array:
        """Return the residuals plus one term's estimated effect."""
        term, aligned = self.terms[name], self.residuals(y)
        for size in range(len(term) + 1):
            for margin in map(self._margin, itertools.combinations(term, size)):
                aligned += (-1) ** (len(term) - size) * _means(margin, y)[margin]
        return aligned

    def art_test(self, name: str, y: Array) -> dict[str, Any]:
        """Return one term's row of the ANOVA of the ranks aligned for it."""
        return self.test(name, ranks(self.aligned(name, y)))

    def table(self, y: Array, *, art: bool) -> pd.DataFrame:
        """Return a row for each term. With `art`, `stripped_F` is ARTool's check, near 0 if aligning worked."""
        if not art:
            return pd.DataFrame([self.test(name, y) for name in self.terms])
        if 0 < np.ptp(y) < 10.0 ** (4 - _DECIMALS):
            raise UserError(
                "The values differ too little for ART, which rounds to 8 decimals. Multiply them by a constant."
            )
        rows = []
        for name in self.terms:
            aligned = self.aligned(name, y)
            others = [self.test(other, aligned)["F"] for other in self.terms if other != name]
            rows.append(self.art_test(name, y) | {"stripped_F": np.nanmax([0, *others])})
        return pd.DataFrame(rows)

    def contrasts(self, name: str, y: Array) -> pd.DataFrame:
        """Compare each pair of a term's levels by ART-C (Elkin et al., 2021), which aligns for them as one factor."""
        from scipy import stats  # slow to load, and the report needs none of it

        by_factors = {frozenset(known.split(":")): known for known in self.terms}
        term = self.terms[choose("term", by_factors.get(frozenset(name.replace(" ", "").split(":")), name), self.terms)]
        margin, levels = self._margin(term), self._level_names(term)
        limits.check_count(f"Levels of '{name}'", len(levels), _CONTRAST_LEVELS, "Contrast a smaller term.")
        ranked = ranks(self.residuals(y) + _means(margin, y)[margin] - y.mean())
        between, within = self._errors(ranked)
        if not within:
            raise UserError("There is no error variance, so the contrasts are undefined.")
        rows, share = [], len(levels) / len(self._counts) / self._counts[self._cells]
        for first, second in itertools.combinations(range(len(levels)), 2):
            weights = share * ((margin == first) * 1.0 - (margin == second))
            own = np.zeros_like(weights) if self._subjects is None else _means(self._subjects, weights)[self._subjects]
            parts = np.array([between * (own @ own), within * ((weights - own) ** 2).sum()])
            df = parts.sum() ** 2 / (parts**2 / [max(self._df_subjects, 1), self._df_error]).sum()  # Satterthwaite's
            estimate, se = weights @ ranked, math.sqrt(parts.sum())
            rows.append(
                (f"{levels[first]} - {levels[second]}", estimate, se, round(df, 9), estimate / se if se else math.nan)
            )
        table = pd.DataFrame(rows, columns=["contrast", "estimate", "se", "df", "t"])
        table["p"] = 2 * stats.t.sf(table["t"].abs(), table["df"])
        table["p_holm"] = holm(table["p"])
        table["p_tukey"] = stats.studentized_range.sf(table["t"].abs() * math.sqrt(2), len(levels), table["df"])
        return table


def ranks(aligned: Array) -> Array:
    """Return average ranks, after rounding."""
    _, position, counts = np.unique(np.round(aligned, _DECIMALS), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[position])

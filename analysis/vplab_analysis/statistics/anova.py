"""Factorial ANOVA on the values or on their aligned ranks (Wobbrock et al., 2011), and ART-C contrasts.

Sums of squares are Type III, from contrasts of the cell means. `vplab power` repeats the tests thousands of times, so a
design is prepared once, and the least squares are solved here and not by a library.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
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
"""A main effect or an interaction, as the indices of its factors."""
Codes = NDArray[np.int64]
"""For each value, the number of its level, cell or subject."""
_DECIMALS = 8  # as in ARTool: values that are tied on paper must not be told apart by rounding error
_CONTRAST_LEVELS = 24
_TOO_FINE = "The values differ too little for ART, which rounds to 8 decimals. Multiply them by a constant."


def _means(codes: Codes, y: Array) -> Array:
    """Return the mean of the values with each code."""
    return np.asarray(np.bincount(codes, y) / np.bincount(codes))


def _kronecker(matrices: Iterable[Array]) -> Array:
    product, *others = matrices
    for matrix in others:
        product = np.kron(product, matrix).astype(np.float64)
    return product


class Factorial:
    """A full factorial design. Its methods take `y`, of shape (values,), and a term's name, such as `a` or `a:b`.

    Parameters
    ----------
    factors
        Each value's level, by the factor's name.
    subjects : (values,)
        For repeated measures, the subject of each value. A subject has one value in each of their cells.
    error_by_term
        Test each term within subjects against its interaction with subjects. Otherwise they share one error.
    """

    def __init__(
        self, factors: Mapping[str, ArrayLike], subjects: ArrayLike | None = None, *, error_by_term: bool = False
    ) -> None:
        self._names = list(factors)
        self._error_by_term = error_by_term
        coded = [np.unique(np.asarray(labels), return_inverse=True) for labels in factors.values()]
        self._levels = [levels for levels, _ in coded]
        self._codes = [codes for _, codes in coded]
        self._shape = [len(levels) for levels in self._levels]
        self._check_levels()
        all_factors = tuple(range(len(factors)))
        self.terms: dict[str, Term] = {}
        for size in range(1, len(all_factors) + 1):
            for term in itertools.combinations(all_factors, size):
                self.terms[":".join(self._names[factor] for factor in term)] = term
        self._cells = self._margin(all_factors)
        self._counts = np.bincount(self._cells, minlength=math.prod(self._shape))
        if not self._counts.all():
            empty = self._level_names(all_factors)[self._counts.argmin()]
            raise UserError(f"The cell {empty} has no data, and ANOVA needs every cell.")
        self._subjects = None if subjects is None else np.unique(np.asarray(subjects), return_inverse=True)[1]
        self._between = set(all_factors)
        self._within: Term = ()
        self._df_subjects = 0
        if self._subjects is not None:
            self._prepare_repeated(self._subjects)
        self._df_error = len(self._cells) - len(self._counts) - self._df_subjects
        if self._df_error < 1:
            raise UserError("With one value in each cell, or for each subject, there is no error to test against.")
        self._term_contrasts = {term: self._contrasts(term) for term in self.terms.values()}
        self._hypotheses = {term: self._hypothesis(term) for term in self.terms.values()}

    def _check_levels(self) -> None:
        for name, count in zip(self._names, self._shape, strict=True):
            if count < 2:
                raise UserError(f"The factor '{name}' needs two levels or more, and has {count}.")
        cells = math.prod(self._shape)
        limits.check_count("Cells of the design", cells, limits.ANOVA_CELLS, "Are all factors categories?")

    def _margin(self, term: Term) -> Codes:
        """Number each value by its combination of a term's levels."""
        if not term:
            return np.zeros(len(self._codes[0]), np.int64)
        return np.asarray(np.ravel_multi_index([self._codes[i] for i in term], [self._shape[i] for i in term]))

    def _level_names(self, term: Term) -> list[str]:
        return [",".join(map(str, levels)) for levels in itertools.product(*(self._levels[i] for i in term))]

    def _prepare_repeated(self, subjects: Codes) -> None:
        """Sort the factors into those between and within subjects, and check that each subject has every condition."""
        people = int(subjects.max()) + 1
        for factor, codes in enumerate(self._codes):
            if len(set(zip(subjects, codes, strict=True))) > people:
                self._between.remove(factor)
                self._within += (factor,)
        condition = self._margin(self._within)
        conditions = condition.max() + 1
        repeats = np.bincount(subjects * conditions + condition, minlength=people * conditions)
        self._df_subjects = people - math.prod(self._shape[factor] for factor in self._between)
        if (repeats != 1).any() or self._df_subjects < 1:
            raise UserError("Repeated measures need two people or more who have a value in every condition.")

    def _contrasts(self, term: Term) -> Array:
        """Return the (df, cells) contrasts of the cell means that make up a term."""
        return _kronecker(
            linalg.helmert(count) if factor in term else np.ones((1, count)) for factor, count in enumerate(self._shape)
        )

    def _hypothesis(self, term: Term) -> Array:
        """Return the matrix that turns cell means into a vector whose squared length is the term's sum of squares."""
        contrasts = self._term_contrasts[term]
        return np.asarray(np.linalg.solve(np.linalg.cholesky(contrasts / self._counts @ contrasts.T), contrasts))

    def cells(self, y: Array) -> list[Array]:
        """Return the values of each cell."""
        return [y[self._cells == cell] for cell in range(len(self._counts))]

    def cell_means(self, y: Array) -> Array:
        """Return the mean of each cell."""
        return _means(self._cells, y)

    def residuals(self, y: Array) -> Array:
        """Return each value less its cell's mean."""
        return np.asarray(y - _means(self._cells, y)[self._cells])

    def _mean_squares(self, y: Array) -> tuple[float, float]:
        """Return the mean squares between subjects and within them. Without subjects, both are the residual's."""
        residuals = self.residuals(y)
        if self._subjects is None:
            mean_square = float(residuals @ residuals) / self._df_error
            return mean_square, mean_square
        subject_means = _means(self._subjects, residuals)[self._subjects]
        return float(subject_means @ subject_means) / self._df_subjects, float(
            ((residuals - subject_means) ** 2).sum()
        ) / self._df_error

    def _subject_contrasts(self, term: Term, y: Array) -> Array:
        """Return each subject's residuals on the orthonormal contrasts of a term's factors within subjects."""
        assert self._subjects is not None  # without subjects, no factor is within them
        order = np.lexsort((self._margin(self._within), self._subjects))
        parts = []
        for factor in self._within:
            helmert = linalg.helmert(self._shape[factor], full=True)  # its first row is the mean
            parts.append(helmert[1:] if factor in term else helmert[:1])
        contrasts = _kronecker(parts)
        return np.asarray(self.residuals(y)[order].reshape(-1, contrasts.shape[1]) @ contrasts.T)

    def sphericity(self, name: str, y: Array) -> float:
        """Return Greenhouse and Geisser's epsilon for a term. It is 1 between subjects."""
        if set(self.terms[name]) <= self._between:
            return 1.0
        by_subject = self._subject_contrasts(self.terms[name], y)
        products = by_subject.T @ by_subject
        return float(products.trace() ** 2 / len(products) / (products**2).sum()) if products.any() else 1.0

    def test(self, name: str, y: Array) -> dict[str, Any]:
        """Return one term's row of the ANOVA of `y`. F is NaN where there is no error variance."""
        term = self.terms[name]
        between, within = self._mean_squares(y)
        if self._subjects is not None and set(term) <= self._between:
            df_res = self._df_subjects
            error = between
        elif self._error_by_term:
            by_subject = self._subject_contrasts(term, y)
            df_res = self._df_subjects * by_subject.shape[1]
            error = float((by_subject**2).sum()) / df_res
        else:
            df_res = self._df_error
            error = within
        effect = self._hypotheses[term] @ _means(self._cells, y)
        df = len(effect)
        squares = float(effect @ effect)
        f_ratio = squares / df / error if math.sqrt(error) > 1e-12 * np.abs(y).max() else math.nan
        note = ""
        if math.isnan(f_ratio):
            note = "undefined: there is no error variance"
        elif between < within and not self._error_by_term:
            note = "error strata; lmer would put the subjects' variance at 0 and differ"
        return {
            "term": name,
            "F": f_ratio,
            "df": df,
            "df_res": df_res,
            "p": float(special.fdtrc(df, df_res, f_ratio)),
            "partial_eta_sq": f_ratio * df / (f_ratio * df + df_res),
            "ss": squares,
            "ss_res": error * df_res,
            "note": note,
        }

    def corrected_test(self, name: str, y: Array) -> dict[str, Any]:
        """Return one term's row with Greenhouse and Geisser's correction, which multiplies both df by `epsilon`."""
        row = self.test(name, y)
        if self._subjects is None:
            return row
        epsilon = self.sphericity(name, y)
        p = float(special.fdtrc(epsilon * row["df"], epsilon * row["df_res"], row["F"]))
        return row | {"p": p, "epsilon": epsilon, "p_uncorrected": row["p"]}

    def welch_test(self, name: str, y: Array) -> dict[str, Any]:
        """Return a term's row of Welch's ANOVA between subjects, with a variance for each cell (Johansen, 1980)."""
        cells = self.cells(y)
        if self._counts.min() < 2 or not varies(*cells, tolerance=1e-9):
            raise UserError("It needs two people or more in each group, and values that vary.")
        variances = np.array([cell.var(ddof=1) / len(cell) for cell in cells])
        return self.welch_of_means(name, self.cell_means(y), variances, self._counts.astype(float) - 1)

    def welch_of_means(self, name: str, means: Array, variances: Array, df_cells: Array) -> dict[str, Any]:
        """Return a term's row of Welch's ANOVA from each cell's mean, squared standard error and degrees of freedom."""
        contrasts = self._term_contrasts[self.terms[name]]
        weights = contrasts.T @ np.linalg.pinv(contrasts * variances @ contrasts.T) @ contrasts
        df = len(contrasts)
        johansen_a = float(((variances * weights.diagonal()) ** 2 / df_cells).sum())
        f_ratio = float(means @ weights @ means) / (df + 2 * johansen_a - 6 * johansen_a / (df + 2))
        df_res = df * (df + 2) / (3 * johansen_a)
        return {"term": name, "F": f_ratio, "df": df, "df_res": df_res, "p": float(special.fdtrc(df, df_res, f_ratio))}

    def aligned(self, name: str, y: Array) -> Array:
        """Align the values for one term: return the residuals plus that term's effect, from its marginal means."""
        term = self.terms[name]
        aligned = self.residuals(y)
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
            return pd.DataFrame([self.corrected_test(name, y) for name in self.terms])
        if 0 < np.ptp(y) < 10.0 ** (4 - _DECIMALS):
            raise UserError(_TOO_FINE)
        rows = []
        for name in self.terms:
            aligned = self.aligned(name, y)
            others = [self.test(other, aligned)["F"] for other in self.terms if other != name]
            rows.append(self.art_test(name, y) | {"stripped_F": np.nanmax([0, *others])})
        return pd.DataFrame(rows)

    def _contrast(self, weights: Array, ranked: Array) -> dict[str, float]:
        """Test a weighted sum of the values. Its error may draw on both strata, with Satterthwaite's df."""
        between, within = self._mean_squares(ranked)
        if not within:
            raise UserError("There is no error variance, so the contrasts are undefined.")
        subject_weights = (
            np.zeros_like(weights) if self._subjects is None else _means(self._subjects, weights)[self._subjects]
        )
        variances = np.array(
            [between * (subject_weights @ subject_weights), within * ((weights - subject_weights) ** 2).sum()]
        )
        df = variances.sum() ** 2 / (variances**2 / [max(self._df_subjects, 1), self._df_error]).sum()
        estimate = float(weights @ ranked)
        error = math.sqrt(variances.sum())
        return {"estimate": estimate, "se": error, "df": round(df, 9), "t": estimate / error if error else math.nan}

    def contrasts(self, name: str, y: Array) -> pd.DataFrame:
        """Compare each pair of a term's levels by ART-C (Elkin et al., 2021), which aligns for them as one factor."""
        by_factors = {frozenset(known.split(":")): known for known in self.terms}
        in_order = by_factors.get(frozenset(name.replace(" ", "").split(":")), name)
        term = self.terms[choose("term", in_order, self.terms)]
        margin = self._margin(term)
        levels = self._level_names(term)
        limits.check_count(f"Levels of '{name}'", len(levels), _CONTRAST_LEVELS, "Contrast a smaller term.")
        ranked = ranks(self.residuals(y) + _means(margin, y)[margin] - y.mean())
        share = len(levels) / len(self._counts) / self._counts[self._cells]  # of each value, in its level's mean
        rows = []
        for first, second in itertools.combinations(range(len(levels)), 2):
            weights = np.select([margin == first, margin == second], [share, -share])
            rows.append({"contrast": f"{levels[first]} - {levels[second]}", **self._contrast(weights, ranked)})
        table = pd.DataFrame(rows)
        table["p"] = 2 * special.stdtr(table["df"], -table["t"].abs())
        table["p_holm"] = holm(table["p"])
        from scipy import stats  # slow to load, and seldom needed

        table["p_tukey"] = stats.studentized_range.sf(table["t"].abs() * math.sqrt(2), len(levels), table["df"])
        return table


def ranks(aligned: Array) -> Array:
    """Return average ranks, after rounding."""
    return np.asarray(pd.Series(np.round(aligned, _DECIMALS)).rank(), dtype=np.float64)

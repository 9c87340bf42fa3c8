"""Statistical tests as the report gives them: each has its result in words, and a row for the table of tests."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.sample import ByGroup
from vplab_analysis.report.frames import records
from vplab_analysis.report.phrases import number, p_number, p_value, term_name
from vplab_analysis.report.references import Citation
from vplab_analysis.statistics import effects
from vplab_analysis.statistics.cautions import art_cautions
from vplab_analysis.statistics.permutation import permutation_test


class Test(NamedTuple):
    """A statistical test that has been run, in words and in numbers."""

    name: str
    """What was tested, and in whom."""
    result: str
    """The statistics, as they stand in a sentence."""
    row: dict[str, Any]
    """Its row of the table of tests, with at least `measure` and `p`."""
    citations: frozenset[Citation] = frozenset()
    least_p: float = 0
    """The smallest p that the test could have given with this many people, after any adjustment."""
    cautions: Sequence[str] = ()

    @property
    def sentence(self) -> str:
        """The name and the result, as a sentence that is ready to paste."""
        return f"{self.name}: {self.result}."

    def adjusted(self, p_holm: float) -> "Test":
        """Return the test with its p after the adjustment of Holm (1979) added to its result and its row."""
        return self._replace(
            result=f"{self.result}, Holm-adjusted {p_value(p_holm)}",
            row=self.row | {"p_holm": p_holm},
            citations=self.citations | {Citation.HOLM},
        )


class _MethodResult(NamedTuple):
    """What a t-test or a permutation test adds to the result and to the row of a test of means."""

    words: str
    row: dict[str, Any]
    least_p: float = 0


def _by_t_test(groups: list[Array], *, greater: bool) -> _MethodResult:
    sides = "one-sided" if greater else "two-sided"
    other = groups[1] if len(groups) > 1 else None
    result = effects.t_test(groups[0], other, "greater" if greater else "two-sided")
    row = {"method": f"{sides} t-test", "statistic": result.t, "df": result.df, "p": result.p}
    return _MethodResult(f"{sides} t({result.df}) = {number(result.t)}, {p_value(result.p)}", row)


def _by_permutation(groups: list[Array], *, greater: bool) -> _MethodResult:
    result = permutation_test(*groups)
    sides = "one-sided" if greater else "two-sided"
    method = f"{sides} {'exact' if result.exact else 'Monte Carlo'} permutation test"
    p = result.p_greater if greater else result.p_two_sided
    total = result.n_arrangements
    # The mirror image of the observed arrangement is just as extreme, so then at least two always count.
    has_mirror_image = not greater and result.exact and len(groups[0]) == len(groups[-1])
    return _MethodResult(
        words=f"{method}, {p_value(p)} ({round(p * total):,}/{total:,})",
        row={"method": method, "p": p},
        least_p=(2 if has_mirror_image else 1) / total,
    )


def mean_test(what: str, samples: ByGroup, *, parametric: bool, greater: bool = False) -> Test:
    """Test one group's mean against 0, or two groups against each other, with Hedges' g.

    Parameters
    ----------
    what
        The name of the measure.
    samples
        One group's values or two groups', each (people,). The second is subtracted from the first.
    parametric
        Whether to use Student's t, or else a permutation test.
    greater
        Whether the test is one-sided, for a mean or a difference above 0.
    """
    groups = list(samples.values())
    names = " minus ".join(samples)
    name = f"{what}, {names}"
    sizes = " and ".join(str(len(values)) for values in groups)
    row: dict[str, Any] = {"measure": what, "groups": names, "n": sum(map(len, groups)), "p": math.nan}
    if min(map(len, groups)) < 2:
        return Test(name, f"not tested, for a test needs two values in a group (n = {sizes})", row)
    is_pair = len(groups) > 1
    row["estimate"] = groups[0].mean() - groups[1].mean() if is_pair else groups[0].mean()
    description = f"{'mean difference' if is_pair else 'mean'} {number(row['estimate'], digits=3)} (n = {sizes})"
    if parametric:
        try:
            outcome = _by_t_test(groups, greater=greater)
        except UserError:
            return Test(name, f"{description}; the values do not vary, so the test is undefined", row)
    else:
        outcome = _by_permutation(groups, greater=greater)
    effect = effects.hedges_g(*groups)
    size = "undefined" if math.isnan(effect.g) else f"= {effect.g:.2f}, 95% CI [{effect.low:.2f}, {effect.high:.2f}]"
    row |= outcome.row | {"hedges_g": effect.g, "g_low": effect.low, "g_high": effect.high}
    return Test(name, f"{description}, {outcome.words}, Hedges’ g {size}", row, least_p=outcome.least_p)


def holm_adjusted(tests: Iterable[Test]) -> list[Test]:
    """Adjust a family of tests for their number, after Holm (1979). A test with no p does not count."""
    tests = list(tests)
    raw_p = np.array([test.row["p"] for test in tests], dtype=float)
    if np.isfinite(raw_p).sum() < 2:
        return tests
    floors = effects.holm([math.nan if math.isnan(p) else test.least_p for test, p in zip(tests, raw_p, strict=True)])
    for index, adjusted in enumerate(effects.holm(list(raw_p))):
        if not math.isnan(adjusted):
            tests[index] = tests[index].adjusted(adjusted)._replace(least_p=floors[index])
    return tests


def floor_remark(test: Test, alpha: float) -> str:
    """Return a remark to follow a test's result if it has too few people to be significant, and otherwise ""."""
    return f". With so few people it cannot go below {p_number(test.least_p)}" if test.least_p > alpha else ""


def floor_caution(underpowered: Sequence[Test]) -> str:
    """Say that some tests have too few people to be significant."""
    test = underpowered[0]
    adjusted = " after Holm’s adjustment" if "p_holm" in test.row else ""
    return (
        f"With so few people, some of these permutation tests cannot reach significance{adjusted}, whatever the data. "
        f"One with n = {test.row['n']} cannot give a p below {p_number(test.least_p)}. Read the intervals instead."
    )


def each_against_zero(what: str, samples: ByGroup, *, parametric: bool, greater: bool = False) -> list[Test]:
    """Test each group's mean against 0, with Holm's adjustment over the groups."""
    return holm_adjusted(
        mean_test(what, {name: samples[name]}, parametric=parametric, greater=greater) for name in samples
    )


def each_pair(what: str, samples: ByGroup, pairs: Iterable[tuple[str, str]], *, parametric: bool) -> list[Test]:
    """Test the difference within each pair of groups, with Holm's adjustment over the pairs."""
    return holm_adjusted(mean_test(what, {a: samples[a], b: samples[b]}, parametric=parametric) for a, b in pairs)


def f_clause(row: Mapping[str, Any], *, of_ranks: bool) -> str:
    """Format one row of an ANOVA."""
    if math.isnan(row["F"]):
        return "undefined, for there is no error variance"
    size = "partial η² of the ranks" if of_ranks else "partial η²"
    statistic = f"F({row['df']}, {row['df_res']}) = {row['F']:.2f}"
    if row.get("epsilon", 1) < 1:
        statistic += f", Greenhouse–Geisser ε = {row['epsilon']:.2f}"
    return f"{statistic}, {p_value(row['p'])}, {size} = {row['partial_eta_sq']:.2f}"


def anova_tests(what: str, samples: ByGroup, grouping: Grouping, *, art: bool) -> list[Test]:
    """Test each term of the design. With `art`, use the aligned rank transform, and give the plain ANOVA beside it."""
    design = grouping.factorial({name: len(values) for name, values in samples.items()})
    y = np.concatenate([samples[name] for name in grouping.levels])
    tests = []
    for effect in records(design.table(y, art=art)):
        name = f"{what}, effect of {term_name(effect['term'])}"
        row = {"measure": what, "n": len(y), "method": "ART ANOVA" if art else "ANOVA", "statistic": effect["F"]}
        row |= {key: effect[key] for key in ("term", "df", "df_res", "p", "partial_eta_sq")}
        if art:
            plain = f_clause(design.test(effect["term"], y), of_ranks=False)
            result = f"ART ANOVA {f_clause(effect, of_ranks=True)}; plain ANOVA {plain}"
            cautions = art_cautions(design, y)
            tests.append(Test(name, result, row, citations=frozenset({Citation.WOBBROCK}), cautions=cautions))
        else:
            tests.append(Test(name, f"ANOVA {f_clause(effect, of_ranks=False)}", row))
    return tests


def correlation_test(what: str, x: pd.Series, y: pd.Series) -> Test:
    """Test Pearson's correlation, over the pairs in which both values are defined."""
    both = x.notna() & y.notna()
    row = {"measure": what, "n": int(both.sum()), "method": "Pearson correlation", "p": math.nan}
    try:
        correlation = effects.correlation(x[both].to_numpy(float), y[both].to_numpy(float))
    except UserError as error:
        return Test(what, f"undefined. {str(error).removesuffix('.')}", row)
    result = f"r({correlation.n - 2}) = {correlation.r:.2f}, {p_value(correlation.p)}, R² = {correlation.r**2:.2f}"
    return Test(what, result, row | {"estimate": correlation.r, "p": correlation.p})

"""Each test as a row of figures, with its words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from vplab_core.errors import UserError

from vplab_analysis.groups import Grouping
from vplab_analysis.report.words.phrases import number, p_number, p_value
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import ByGroup
from vplab_analysis.statistics import effects
from vplab_analysis.statistics.cautions import art_cautions
from vplab_analysis.statistics.permutation import permutation_test


class Test(NamedTuple):
    """One test."""

    name: str
    result: str
    figures: dict[str, Any]
    """Its row of the table of tests, with at least `measure` and `p`."""
    works: frozenset[Work] = frozenset()
    least_p: float = 0
    """The smallest that it could have given, after any adjustment."""
    cautions: Sequence[str] = ()

    @property
    def sentence(self) -> str:
        """It is ready to paste."""
        return f"{self.name}: {self.result}."


def mean_test(what: str, samples: ByGroup, *, parametric: bool, greater: bool = False) -> Test:
    """Test one group's mean against 0, or two groups against each other."""
    groups, names = list(samples.values()), " minus ".join(samples)
    figures: dict[str, Any] = {"measure": what, "groups": names, "n": sum(map(len, groups)), "p": math.nan}
    sizes, sides = " and ".join(str(len(x)) for x in groups), "one-sided" if greater else "two-sided"
    name, least_p = f"{what}, {names}", 0.0
    if min(map(len, groups)) < 2:
        return Test(name, f"not tested, for a test needs two values in a group (n = {sizes})", figures)
    estimate = figures["estimate"] = groups[0].mean() - sum(x.mean() for x in groups[1:])
    start = f"{'mean difference' if groups[1:] else 'mean'} {number(estimate, 3)} (n = {sizes})"
    if parametric:
        try:
            t = effects.t_test(groups[0], groups[1] if groups[1:] else None, "greater" if greater else "two-sided")
        except UserError:
            return Test(name, f"{start}; the values do not vary, so the test is undefined", figures)
        figures |= {"method": f"{sides} t-test", "statistic": t.t, "df": t.df, "p": t.p}
        result = f"{sides} t({t.df}) = {number(t.t)}, {p_value(t.p)}"
    else:
        found = permutation_test(*groups)
        p, total = found.p_greater if greater else found.p_two_sided, found.n_arrangements
        figures |= {"method": f"{sides} {'exact' if found.exact else 'Monte Carlo'} permutation test", "p": p}
        result = f"{figures['method']}, {p_value(p)} ({round(p * total):,}/{total:,})"
        has_mirror_image = not greater and found.exact and len({len(x) for x in groups}) == 1
        least_p = (2 if has_mirror_image else 1) / total
    g = effects.hedges_g(*groups)
    size = "undefined" if math.isnan(g.g) else f"= {g.g:.2f}, 95% CI [{g.low:.2f}, {g.high:.2f}]"
    figures |= {"hedges_g": g.g, "g_low": g.low, "g_high": g.high}
    return Test(name, f"{start}, {result}, Hedges’ g {size}", figures, least_p=least_p)


def family(tests: Iterable[Test]) -> list[Test]:
    """Add Holm's adjustment over these tests."""
    tests = list(tests)
    p = np.array([test.figures["p"] for test in tests], dtype=float)
    if np.isfinite(p).sum() < 2:
        return tests
    floors = effects.holm([math.nan if math.isnan(own) else test.least_p for test, own in zip(tests, p, strict=True)])
    for index, adjusted in enumerate(effects.holm(list(p))):
        if not math.isnan(adjusted):
            test = tests[index]
            tests[index] = test._replace(
                result=f"{test.result}, Holm-adjusted {p_value(adjusted)}",
                figures=test.figures | {"p_holm": adjusted},
                works=test.works | {Work.HOLM},
                least_p=floors[index],
            )
    return tests


def floor_remark(test: Test, alpha: float) -> str:
    """Say so, after a test's result, if it has too few people to be significant."""
    return f". With so few people it cannot go below {p_number(test.least_p)}" if test.least_p > alpha else ""


def floor_caution(hopeless: Sequence[Test]) -> str:
    """Say that some tests have too few people to be significant."""
    test = hopeless[0]
    after = " after Holm’s adjustment" if "p_holm" in test.figures else ""
    return (
        f"With so few people, some of these permutation tests cannot reach significance{after}, whatever the data. One "
        f"with n = {test.figures['n']} cannot give a p below {p_number(test.least_p)}. Read the intervals instead."
    )


def each_against_zero(what: str, samples: ByGroup, *, parametric: bool, greater: bool = False) -> list[Test]:
    """Test every group against 0."""
    return family(mean_test(what, {name: x}, parametric=parametric, greater=greater) for name, x in samples.items())


def each_pair(what: str, samples: ByGroup, pairs: Iterable[tuple[str, str]], *, parametric: bool) -> list[Test]:
    """Test pairs of groups."""
    return family(mean_test(what, {a: samples[a], b: samples[b]}, parametric=parametric) for a, b in pairs)


def f_clause(row: Mapping[str, Any], scale: str) -> str:
    """Format one row of an ANOVA. `scale` says what its effect size describes."""
    if math.isnan(row["F"]):
        return "undefined, for there is no error variance"
    return (
        f"F({row['df']}, {row['df_res']}) = {row['F']:.2f}, {p_value(row['p'])}, partial η²{scale} = "
        f"{row['partial_eta_sq']:.2f}"
    )


def anova_tests(what: str, samples: ByGroup, grouping: Grouping, *, art: bool) -> list[Test]:
    """Test each term of the design. With `art`, the plain ANOVA stands beside that of the aligned ranks."""
    design = grouping.factorial({name: len(values) for name, values in samples.items()})
    y = np.concatenate([samples[name] for name in grouping.levels])
    tests = []
    for row in design.table(y, art=art).to_dict("records"):
        name = f"{what}, effect of {row['term'].replace(':', ' × ')}"
        figures = {"measure": what, "n": len(y), "method": "ART ANOVA" if art else "ANOVA", "statistic": row["F"]}
        figures |= {key: row[key] for key in ("term", "df", "df_res", "p", "partial_eta_sq")}
        if art:
            plain = f_clause(design.test(row["term"], y), "")
            result = f"ART ANOVA {f_clause(row, ' of the ranks')}; plain ANOVA {plain}"
            cautions = art_cautions(design, y)
            tests.append(Test(name, result, figures, frozenset({Work.WOBBROCK}), cautions=cautions))
        else:
            tests.append(Test(name, f"ANOVA {f_clause(row, '')}", figures))
    return tests


def anova_table(tests: Sequence[Test]) -> pd.DataFrame:
    """Tabulate the terms of ANOVAs."""
    return pd.DataFrame(
        {
            "measure": row["measure"],
            "effect": row["term"].replace(":", " × "),
            "df": f"{row['df']}, {row['df_res']}",
            "F": number(row["statistic"]),
            "p": p_number(row["p"]),
            "partial η²": number(row["partial_eta_sq"]),
        }
        for row in (test.figures for test in tests)
    )


def correlation_test(what: str, x: pd.Series, y: pd.Series) -> Test:
    """Correlate the pairs that are defined."""
    both = x.notna() & y.notna()
    figures = {"measure": what, "n": int(both.sum()), "method": "Pearson correlation", "p": math.nan}
    try:
        found = effects.correlation(x[both].to_numpy(float), y[both].to_numpy(float))
    except UserError as error:
        return Test(what, f"undefined. {str(error).removesuffix('.')}", figures)
    result = f"r({found.n - 2}) = {found.r:.2f}, {p_value(found.p)}, R² = {found.r**2:.2f}"
    return Test(what, result, figures | {"estimate": found.r, "p": found.p})

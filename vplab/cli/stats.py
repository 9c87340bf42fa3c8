"""`vplab stats`: the report's statistics on any table."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from vplab_core.errors import UserError

import vplab
from vplab.cli.common import AsJson, app, show_result
from vplab.printing import printable

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run one of the report's statistics on any table."
)
app.add_typer(commands, name="stats")

LevelScale = Annotated[
    str | None, typer.Option(metavar="linear|log10|db", help="The levels' scale. Results are linear.")
]
Value = Annotated[str, typer.Option(metavar="COLUMN", help="The numbers.")]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Compare its two groups: the first by name minus the second.")
]
Paired = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="With --group, test the difference within each ID of this column.")
]
Formula = Annotated[str, typer.Option(help='Such as "y ~ a * b", with "+ Error(id)" for repeated measures.')]


@dataclass(frozen=True)
class _Table:
    """A user's file, with the options that all these commands have."""

    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx or .mat.")]
    decimal: Annotated[str | None, typer.Option(metavar="point|comma", help="Where the mark is ambiguous.")] = None
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A worksheet, or a .mat's variable.")] = None
    as_json: AsJson = False

    def read(
        self,
        *,
        numbers: Sequence[str],
        labels: Sequence[str | None] = (),
        optional: Sequence[str] = (),
        gaps: bool = False,
    ) -> "pd.DataFrame":
        """Read columns of numbers and of labels, and the others as text. `optional` and `gaps` allow empty cells."""
        import pandas as pd
        from vplab_core.spreadsheets.reading import read_sheet

        names = [name for name in labels if name]
        sheet = read_sheet(self.file, [*numbers, *names], decimal=self.decimal, worksheet=self.sheet)
        columns: dict[Any, Any] = {name: sheet.numbers(name, required=not gaps) for name in numbers}
        columns |= {name: sheet.numbers(name) for name in optional if sheet.matches(name)}
        columns |= {name: sheet.categories(name) for name in names}
        used = {sheet.column(name) for name in columns}
        others = {name: cells.mask(cells == "") for name, cells in sheet.cells.items() if name not in used}
        return pd.DataFrame(others | columns).reset_index(drop=True)

    def for_formula(self, text: str) -> "pd.DataFrame":
        """Read the columns that a formula names."""
        from vplab_analysis.statistics.formula import parse_formula

        formula = parse_formula(text)
        labels = [*formula.factors, formula.subject]
        return self.read(numbers=[formula.response], labels=labels, gaps=formula.subject is not None)


def _effect(data: "pd.DataFrame", value: str, *, group: str | None, paired: str | None) -> dict[str, Any]:
    from vplab_analysis.statistics.samples import samples_of

    g = vplab.stats.hedges_g(data, value, group=group, paired=paired)
    effect: dict[str, Any] = {"hedges_g": g.g, "hedges_g_exact": g.g_exact, "g_low": g.low, "g_high": g.high}
    effect["n"] = len(samples_of(data, value, group=group, paired=paired).first) if paired else len(data)
    if group:
        effect["groups"] = sorted(set(data[group]))
    return effect


def _show(result: dict[str, Any], as_json: bool) -> None:
    """Print a result, and last its cautions with those of its tables."""
    cautions = result.pop("cautions", [])
    for value in result.values():
        cautions += getattr(value, "attrs", {}).get("cautions", [])
    cautions = list(dict.fromkeys(cautions))
    if as_json:
        show_result(result | {"cautions": cautions}, as_json=True)
        return
    show_result(result, as_json=False)
    for caution in cautions:
        print(f"Caution: {printable(caution)}")


def _command(statistic: Callable[..., dict[str, Any]]) -> None:
    """Add a command that takes a `_Table`'s options beside its own, and prints its result."""
    shared = inspect.signature(_Table).parameters
    _, *own = inspect.signature(statistic).parameters.values()

    def run(**options: Any) -> None:
        table = _Table(**{name: options.pop(name) for name in shared})
        _show(statistic(table, **options), table.as_json)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    commands.command(statistic.__name__, help=statistic.__doc__)(run)


@_command
def art(
    table: _Table,
    formula: Formula,
    contrasts: Annotated[
        str | None, typer.Option(metavar="TERM", help="Also compare this term's levels, by ART-C.")
    ] = None,
) -> dict[str, Any]:
    """ANOVA of aligned ranks, with the plain ANOVA beside it."""
    data = table.for_formula(formula)
    result = {"anova": vplab.stats.art_anova(data, formula), "plain_anova": vplab.stats.anova(data, formula)}
    if contrasts:
        result["contrasts"] = vplab.stats.art_contrasts(data, formula, contrasts)
    return result


@_command
def anova(
    table: _Table,
    formula: Formula,
) -> dict[str, Any]:
    """Plain Type III ANOVA."""
    data = table.for_formula(formula)
    return {"anova": vplab.stats.anova(data, formula)}


@_command
def permutation(
    table: _Table,
    value: Value,
    group: Group = None,
    paired: Paired = None,
) -> dict[str, Any]:
    """Permutation test of a mean against 0, or between two groups, with Hedges' g."""
    data = table.read(numbers=[value], labels=[group, paired], gaps=paired is not None)
    test = vplab.stats.permutation_test(data, value, group=group, paired=paired)
    return asdict(test) | _effect(data, value, group=group, paired=paired)


@_command
def ttest(
    table: _Table,
    value: Value,
    group: Group = None,
    paired: Paired = None,
    alternative: Annotated[str, typer.Option(metavar="two-sided|greater|less")] = "two-sided",
) -> dict[str, Any]:
    """Student's t-test against 0, or between two groups, with Hedges' g."""
    data = table.read(numbers=[value], labels=[group, paired], gaps=paired is not None)
    test = vplab.stats.t_test(data, value, group=group, paired=paired, alternative=alternative)
    return asdict(test) | _effect(data, value, group=group, paired=paired)


@_command
def correlation(
    table: _Table,
    x: Value,
    y: Value,
) -> dict[str, Any]:
    """Pearson's correlation."""
    data = table.read(numbers=[x, y])
    return asdict(vplab.stats.correlation(data, x, y))


@_command
def outliers(
    table: _Table,
    value: Value,
    threshold: Annotated[float, typer.Option(help="In units of Sn.")] = 8.5,
) -> dict[str, Any]:
    """Outliers by Jones' Sn rule. Rows of data are counted from 0."""
    data = table.read(numbers=[value], gaps=True)
    found = vplab.stats.outliers(data, value, threshold=threshold)
    cautions = []
    if not found.sn > 0:
        cautions.append("Sn is 0 or undefined, so the rule does not apply and nothing is marked.")
    result: dict[str, Any] = {"sn": found.sn, "outlier_rows": found.mask.nonzero()[0].tolist()}
    if table.as_json:
        result["warning"] = "".join(cautions)
    return result | {"cautions": cautions}


@_command
def indices(
    table: _Table,
    thresholds: Annotated[
        bool, typer.Option("--thresholds", help="The scores are thresholds, not accuracies.")
    ] = False,
) -> dict[str, Any]:
    """LI and SI from the columns first, last and transfer."""
    data = table.read(numbers=["first", "last"], optional=["transfer"])
    return {"indices": vplab.stats.indices(data, thresholds=thresholds)}


@_command
def weibull(
    table: _Table,
    lapse: Annotated[str, typer.Option(metavar="RATE|free", help="free fits it, up to 0.06.")] = "0.02",
    level_scale: LevelScale = None,
) -> dict[str, Any]:
    """Weibull fit of the columns level, n_correct and n_total."""
    try:
        rate = None if lapse == "free" else float(lapse)
    except ValueError:
        raise UserError(f"--lapse '{lapse}' is not understood. Give a proportion such as 0.02, or free.") from None
    data = table.read(numbers=["level", "n_correct", "n_total"])
    return asdict(vplab.stats.fit_weibull(data, lapse=rate, level_scale=level_scale or "linear"))


@_command
def rsa(
    table: _Table,
) -> dict[str, Any]:
    """Compare the columns human and network, a row for each group; at each step, if there is that column."""
    steps = vplab.stats.rsa(table.read(numbers=["human", "network"], optional=["step"]))
    if steps["r"].isna().all():
        raise UserError(f"{table.file}: the groups are all equally far apart on one side, so r is undefined.")
    best = steps.dropna(axis=1, how="all").to_dict("records")[int(steps["r"].idxmax())]
    result = {str(name): value for name, value in (best | steps.attrs).items()}
    if len(steps) > 1:
        result["steps"] = steps
    return result

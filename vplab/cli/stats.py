"""`vplab stats`: the report's statistics on any table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from vplab_core.errors import UserError

import vplab
from vplab.cli.common import AsJson, Decimal, LevelScale, Worksheet, app, printable, show_result

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run one of the report's statistics on any table."
)
app.add_typer(commands, name="stats")

File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx or .mat.")]
Value = Annotated[str, typer.Option(metavar="COLUMN", help="The numbers.")]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Compare its two groups: the first by name minus the second.")
]
Paired = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="With --group, test the difference within each ID of this column.")
]
Formula = Annotated[str, typer.Option(help='Such as "y ~ a * b", with "+ Error(id)" for repeated measures.')]


def _read(
    source: tuple[Path, str | None, str | None],
    numbers: Sequence[str],
    labels: Sequence[str | None] = (),
    optional: Sequence[str] = (),
    *,
    gaps: bool = False,
) -> "pd.DataFrame":
    """Read columns of numbers and of labels, and the others as text. `optional` and `gaps` allow empty cells."""
    import pandas as pd
    from vplab_core.spreadsheets.sheets import read_sheet

    names = [name for name in labels if name]
    sheet = read_sheet(source[0], [*numbers, *names], decimal=source[1], worksheet=source[2])
    columns = {name: sheet.numbers(name, required=not gaps) for name in numbers}
    columns |= {name: sheet.numbers(name) for name in optional if sheet.matches(name)}
    columns |= {name: sheet.categories(name) for name in names}
    used = {sheet.column(name) for name in columns}
    others = {name: cells.mask(cells == "") for name, cells in sheet.cells.items() if name not in used}
    return pd.DataFrame(others | columns).reset_index(drop=True)


def _for_formula(source: tuple[Path, str | None, str | None], text: str) -> "pd.DataFrame":
    from vplab_analysis.statistics.formula import parse_formula

    formula = parse_formula(text)
    return _read(source, [formula.response], [*formula.factors, formula.subject], gaps=formula.subject is not None)


def _effect(data: "pd.DataFrame", value: str, group: str | None, paired: str | None) -> dict[str, Any]:
    from vplab_analysis.statistics.samples import samples_of

    g = vplab.stats.hedges_g(data, value, group=group, paired=paired)
    n = len(samples_of(data, value, group, paired).first) if paired else len(data)
    compared = {"groups": sorted(set(data[group]))} if group else {}
    return {"hedges_g": g.g, "hedges_g_exact": g.g_exact, "g_low": g.low, "g_high": g.high, "n": n, **compared}


def _show(result: dict[str, Any], as_json: bool) -> None:
    """Print a result, and last its cautions with those of its tables."""
    cautions = result.pop("cautions", [])
    cautions += [caution for value in result.values() for caution in getattr(value, "attrs", {}).get("cautions", [])]
    cautions = list(dict.fromkeys(cautions))
    if as_json:
        show_result(result | {"cautions": cautions}, as_json)
        return
    show_result(result, as_json)
    for caution in cautions:
        print(f"Caution: {printable(caution)}")


@commands.command()
def art(
    file: File,
    formula: Formula,
    contrasts: Annotated[
        str | None, typer.Option(metavar="TERM", help="Also compare this term's levels, by ART-C.")
    ] = None,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """ANOVA of aligned ranks, with the plain ANOVA beside it."""
    data = _for_formula((file, decimal, sheet), formula)
    result = {"anova": vplab.stats.art_anova(data, formula), "plain_anova": vplab.stats.anova(data, formula)}
    _show(result | ({"contrasts": vplab.stats.art_contrasts(data, formula, contrasts)} if contrasts else {}), as_json)


@commands.command()
def anova(
    file: File, formula: Formula, decimal: Decimal = None, sheet: Worksheet = None, as_json: AsJson = False
) -> None:
    """Plain Type III ANOVA."""
    _show({"anova": vplab.stats.anova(_for_formula((file, decimal, sheet), formula), formula)}, as_json)


@commands.command()
def permutation(
    file: File,
    value: Value,
    group: Group = None,
    paired: Paired = None,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """Permutation test of a mean against 0, or between two groups, with Hedges' g."""
    data = _read((file, decimal, sheet), [value], [group, paired], gaps=paired is not None)
    _show(
        asdict(vplab.stats.permutation_test(data, value, group=group, paired=paired))
        | _effect(data, value, group, paired),
        as_json,
    )


@commands.command()
def ttest(
    file: File,
    value: Value,
    group: Group = None,
    paired: Paired = None,
    alternative: Annotated[str, typer.Option(metavar="two-sided|greater|less")] = "two-sided",
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """Student's t-test against 0, or between two groups, with Hedges' g."""
    data = _read((file, decimal, sheet), [value], [group, paired], gaps=paired is not None)
    _show(
        asdict(vplab.stats.t_test(data, value, group=group, paired=paired, alternative=alternative))
        | _effect(data, value, group, paired),
        as_json,
    )


@commands.command()
def correlation(
    file: File, x: Value, y: Value, decimal: Decimal = None, sheet: Worksheet = None, as_json: AsJson = False
) -> None:
    """Pearson's correlation."""
    _show(asdict(vplab.stats.correlation(_read((file, decimal, sheet), [x, y]), x, y)), as_json)


@commands.command()
def outliers(
    file: File,
    value: Value,
    threshold: Annotated[float, typer.Option(help="In units of Sn.")] = 8.5,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """Outliers by Jones' Sn rule. Rows of data are counted from 0."""
    found = vplab.stats.outliers(_read((file, decimal, sheet), [value], gaps=True), value, threshold=threshold)
    warning = "" if found.sn > 0 else "Sn is 0 or undefined, so the rule does not apply and nothing is marked."
    result = {"sn": found.sn, "outlier_rows": found.mask.nonzero()[0].tolist()}
    _show(result | {"warning": warning if as_json else "", "cautions": [warning] if warning else []}, as_json)


@commands.command()
def indices(
    file: File,
    thresholds: Annotated[
        bool, typer.Option("--thresholds", help="The scores are thresholds, not accuracies.")
    ] = False,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """LI and SI from the columns first, last and transfer."""
    data = _read((file, decimal, sheet), ["first", "last"], optional=["transfer"])
    _show({"indices": vplab.stats.indices(data, thresholds=thresholds)}, as_json)


@commands.command()
def weibull(
    file: File,
    lapse: Annotated[str, typer.Option(metavar="RATE|free", help="free fits it, up to 0.06.")] = "0.02",
    level_scale: LevelScale = None,
    decimal: Decimal = None,
    sheet: Worksheet = None,
    as_json: AsJson = False,
) -> None:
    """Weibull fit of the columns level, n_correct and n_total."""
    try:
        rate = None if lapse == "free" else float(lapse)
    except ValueError:
        raise UserError(f"--lapse '{lapse}' is not understood. Give a proportion such as 0.02, or free.") from None
    data = _read((file, decimal, sheet), ["level", "n_correct", "n_total"])
    _show(asdict(vplab.stats.fit_weibull(data, lapse=rate, level_scale=level_scale or "linear")), as_json)


@commands.command()
def rsa(file: File, decimal: Decimal = None, sheet: Worksheet = None, as_json: AsJson = False) -> None:
    """Compare the columns human and network, a row for each group; at each step, if there is that column."""
    table = vplab.stats.rsa(_read((file, decimal, sheet), ["human", "network"], optional=["step"]))
    if table["r"].isna().all():
        raise UserError(f"{file}: the groups are all equally far apart on one side, so r is undefined.")
    best = table.dropna(axis=1, how="all").to_dict("records")[table["r"].idxmax()]
    _show(best | table.attrs | ({"steps": table} if len(table) > 1 else {}), as_json)

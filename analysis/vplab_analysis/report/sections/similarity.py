"""People against the two-stream networks, by representational similarity analysis (RSA)."""

from functools import partial

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.report.figures.networks import rsa_figure
from vplab_analysis.report.frames import records
from vplab_analysis.report.page import Section
from vplab_analysis.report.variant import Variant
from vplab_analysis.report.words.phrases import LABELS, TITLES, joined, p_value
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.references import Work
from vplab_analysis.report.words.tests import Test
from vplab_analysis.sample import ByGroup, Sample
from vplab_analysis.statistics.rsa import compare_geometries


def _means(values: ByGroup, groups: list[str]) -> Array:
    return np.array([values[group].mean() if len(values[group]) else np.nan for group in groups])


def _compare(section: Section, sample: Sample, variant: Variant, test: str) -> None:
    groups = [name for name in sample.grouping.levels if name in variant.grouping.levels]
    human = sample.values(f"si_{test}")
    if empty := [name for name in groups if not len(human[name])]:
        raise UserError(f"Nobody in {', '.join(empty)} has an SI.")
    people = _means(human, groups)
    networks: dict[object, Array] = {
        step: _means(variant.values(f"si_{test}", step), groups) for step in variant.checkpoints
    }
    table = compare_geometries(people, networks)
    if table["r"].isna().all():
        raise UserError("At no checkpoint do all groups have an SI that differs between them.")
    best = max(records(table.dropna(subset="r")), key=lambda row: row["r"])
    step = best["step"]
    colours = {name: sample.grouping.place(name) for name in groups}
    draw = partial(rsa_figure, table, test=test, step=step, networks=networks[step], people=people, colours=colours)
    counts = f"n = {sum(len(human[name]) for name in groups)} people and {len(variant.results)} runs"
    section.figure(test, draw, f"Representational similarity of people and networks in the {test} test. {counts}.")
    result = prose(
        "results.best_checkpoint",
        step=step,
        r=best["r"],
        p_exact=p_value(best["p_exact"]),
        p_max=p_value(best["p_max"]),
        checkpoints=table["r"].count(),
        arrangements=best["n_arrangements"],
        opposed=np.corrcoef(people, networks[step])[0, 1] < 0,
    )
    row = {"measure": f"RSA ({test})", "method": "Mantel test", "estimate": best["r"], "p": best["p_max"]}
    section.keep([Test(f"RSA ({test})", result, row)])
    section.paragraph(f"In the {test} test, {result}.")
    section.add("text", f"Over all cells of the two matrices, r was {best['r_all_cells']:.2f} at that step.")
    section.table(table, "Every checkpoint", folded=True)


def comparison_section(sample: Sample, variant: Variant, *, cites: bool) -> Section:
    """Compare people's transfer with a variant's, at each checkpoint. `cites` is for the published design."""
    section = Section(
        key=f"{sample.source}-vs-{variant.name}",
        title=f"{TITLES[sample.source]} against {variant.name}",
        label=joined(LABELS.get(sample.source, ""), variant.label, by="; "),
    )
    shared = [test for test in variant.tests if test in sample.people.tests and sample.has(f"si_{test}")]
    if not shared:
        section.add("missing", "People and networks have no transfer test in common yet.")
        return section
    section.add("caution", prose("cautions.all_cells"))
    if cites:
        caution = f"The r = 0.81 of {Work.MANENTI} is the best of eight checkpoints, probably of all cells."
        section.add("caution", caution)
    for test in shared:
        with section.attempt(f"RSA of the {test} test"):
            _compare(section, sample, variant, test)
    return section

"""What training did to the two-stream network's layers."""

from functools import partial

import pandas as pd
from vplab_core.storage import runs

from vplab_analysis.report.figures.layers import layers_figure, weight_change_figure
from vplab_analysis.report.page import Section
from vplab_analysis.report.variant import Variant
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.prose import prose
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import by_group

_MEASURES = {"sf_channels": "frequency-sensitive channels", "sioi": "SIOI", "invariance": "adjusted invariance"}
_PUBLISHED_FIGURES = {"sf_channels": 4, "sioi": 5}


def _add_measure(section: Section, variant: Variant, changes: pd.DataFrame, measure: str) -> None:
    """Test a measure's change in each layer: against 0, between fixed and varied training, and against SI."""
    noun = _MEASURES[measure]
    grouping = variant.grouping
    first_test = variant.tests[0] if variant.tests else None
    against_zero, between, related = [], [], []
    for layer, rows in changes.groupby("layer"):
        what = f"Change in {noun}, layer {layer}"
        values = by_group(rows, measure, grouping.names)
        for name in values:
            against_zero.append(tests.mean_test(what, {name: values[name]}, parametric=True, greater=measure == "sioi"))
        for fixed, varied in grouping.fixed_and_varied():
            test = tests.mean_test(what, {fixed: values[fixed], varied: values[varied]}, parametric=True)
            between.append(test._replace(figures=test.figures | {"layer": layer, "varied": varied}))
            if first_test:
                both = rows[rows["group"].isin([fixed, varied])]
                name = f"{what}, against SI, in {fixed} and {varied}"
                related.append(tests.correlation_test(name, both[measure], both[f"si_{first_test}"]))
    effects = [test.figures for test in between]
    draw = partial(layers_figure, changes, measure, noun=noun, test=first_test, effects=effects, grouping=grouping)
    caption = prose(
        "captions.layers",
        noun=noun,
        published_figure=_PUBLISHED_FIGURES.get(measure),
        cites=Work.MANENTI in section.works,
        runs=len(variant.results),
    )
    section.figure(measure, draw, caption)
    adjusted = [*tests.family(against_zero), *tests.family(between), *tests.family(related)]
    section.report(adjusted, f"Tests of {noun}", folded=True)


def _means_table(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    means = before.add_suffix(" before").join(after.add_suffix(" after")).groupby(["group", "layer"], sort=False).mean()
    for column in ("sioi before", "sioi after"):  # it changes in the later digits
        means[column] = means[column].map("{:.6f}".format, na_action="ignore")
    return means[[f"{measure} {when}" for measure in _MEASURES for when in ("before", "after")]].reset_index()


def _add_weight_change(section: Section, variant: Variant) -> None:
    measured = [result for result in variant.results if "weight_change" in result.tables["layers"]]
    if not measured:
        section.add("missing", "The change of the weights: these runs were stored without it.")
        return
    draw = partial(weight_change_figure, runs.gather(measured, "layers"), variant.grouping.colours)
    section.figure("weights", draw, prose("captions.weight_change", runs=len(measured)))


def add_layers(section: Section, variant: Variant, wanted_step: int) -> None:
    """Add the layers' measures, at the checkpoint nearest to `wanted_step`, to a variant's section."""
    step = min(variant.checkpoints, key=lambda measured: abs(measured - wanted_step))
    layers = runs.gather(variant.results, "layers").set_index(["group", "run", "layer"])
    before, after = (layers.loc[layers["step"] == at, list(_MEASURES)].astype(float) for at in (0, step))
    changes = (after - before).reset_index().merge(variant.table[variant.table["step"] == step], on=["group", "run"])
    _add_weight_change(section, variant)
    section.add("heading", f"Layers at step {step}")
    section.add("caution", prose("cautions.layer_measures"))
    section.table(_means_table(before, after), "Means before and after training", folded=True)
    for measure in _MEASURES:
        _add_measure(section, variant, changes, measure)

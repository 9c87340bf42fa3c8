"""What training did to the two-stream network's layers."""

from functools import partial

import pandas as pd
from vplab_core.storage import runs

from vplab_analysis.report.figures.layers import layers_figure, weight_change_figure
from vplab_analysis.report.page import Section
from vplab_analysis.report.sections.networks import Variant
from vplab_analysis.report.words import tests
from vplab_analysis.report.words.references import Work
from vplab_analysis.sample import by_group

_MEASURES = {"sf_channels": "frequency-sensitive channels", "sioi": "SIOI", "invariance": "adjusted invariance"}
_PUBLISHED_FIGURES = {"sf_channels": 4, "sioi": 5}


def _measure(section: Section, variant: Variant, changes: pd.DataFrame, measure: str) -> None:
    noun, grouping, first_test = _MEASURES[measure], variant.grouping, next(iter(variant.tests), None)
    own, between, related = list[tests.Test](), list[tests.Test](), list[tests.Test]()
    for layer, rows in changes.groupby("layer"):
        what, values = f"Change in {noun}, layer {layer}", by_group(rows, measure, grouping.names)
        own += [tests.mean_test(what, {n: x}, parametric=True, greater=measure == "sioi") for n, x in values.items()]
        for fixed, varied in grouping.fixed_and_varied():
            test = tests.mean_test(what, {fixed: values[fixed], varied: values[varied]}, parametric=True)
            between.append(test._replace(figures=test.figures | {"layer": layer, "varied": varied}))
            if first_test:
                both, name = rows[rows["group"].isin([fixed, varied])], f"{what}, against SI, in {fixed} and {varied}"
                related.append(tests.correlation_test(name, both[measure], both[f"si_{first_test}"]))
    effects = [test.figures for test in between]
    draw = partial(layers_figure, changes, measure, noun=noun, test=first_test, effects=effects, grouping=grouping)
    caption = f"The change in {noun} since step 0, the effect of variability on it, and its relation to SI"
    if measure not in _PUBLISHED_FIGURES:
        caption += f". The measure is that of {Work.BISCIONE}, across frequency, with orientations as the objects"
    elif Work.MANENTI in section.works:
        caption += f", as in Figure {_PUBLISHED_FIGURES[measure]} of {Work.MANENTI}"
    caption += f". Dotted lines bound the 95% confidence band. n = {len(variant.results)} runs."
    section.figure(measure, draw, caption)
    section.report(
        [*tests.family(own), *tests.family(between), *tests.family(related)], f"Tests of {noun}", folded=True
    )


def _add_weight_change(section: Section, variant: Variant) -> None:
    measured = [result for result in variant.results if "weight_change" in result.tables["layers"]]
    if not measured:
        section.add("missing", "The change of the weights: these runs were stored without it.")
        return
    draw = partial(weight_change_figure, runs.gather(measured, "layers"), variant.grouping.colours)
    caption = "The length of the change in each layer’s weights since step 0, as a share of the weights’ length"
    section.figure("weights", draw, f"{caption}: means and standard errors. n = {len(measured)} runs.")


def add_layers(section: Section, variant: Variant, wanted_step: int) -> None:
    """Add the layers' measures, at the checkpoint nearest to `wanted_step`, to a variant's section."""
    step = min(sorted(set(variant.table["step"])), key=lambda measured: abs(measured - wanted_step))
    layers = runs.gather(variant.results, "layers").set_index(["group", "run", "layer"])
    before, after = (layers.loc[layers["step"] == at, list(_MEASURES)].astype(float) for at in (0, step))
    changes = (after - before).reset_index().merge(variant.table[variant.table["step"] == step], on=["group", "run"])
    _add_weight_change(section, variant)
    section.add("heading", f"Layers at step {step}")
    section.add(
        "caution",
        "By its definition, nearly every channel that responds counts as frequency-sensitive. The correlations "
        "pool two groups, so they mostly restate the difference between them.",
    )
    means = before.add_suffix(" before").join(after.add_suffix(" after")).groupby(["group", "layer"], sort=False).mean()
    columns = [f"{measure} {when}" for measure in _MEASURES for when in ("before", "after")]
    shown = means[columns].apply(
        lambda column: column.map("{:.6f}".format, "ignore") if "sioi" in column.name else column
    )
    section.table(shown.reset_index(), "Means before and after training", folded=True)
    for measure in _MEASURES:
        _measure(section, variant, changes, measure)

"""The results of the CNN invariance study, beside those of Biscione and Bowers (2022)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from vplab_participants import runs
from vplab_stimuli.transformations import TRANSFORMATIONS

from vplab_analysis.report.page import Section
from vplab_analysis.report.references import Work
from vplab_analysis.report.topics.common import note_adoption
from vplab_analysis.report.topics.invariance import figures
from vplab_analysis.report.topics.invariance.figures import PIXELS, UNTRAINED, WITH, WITHOUT, networks_in, present

_PUBLISHED = "published"
_ORDER = ("viewpoint", "translation", "rotation", "scale", "brightness", "contrast")
# Their Table 1, in that order.
_PUBLISHED_PAIRS = {
    ("novel", WITH): (82.65, 95.02, 96.61, 95.06, 98.54, 97.85),
    ("novel", WITHOUT): (50.85, 50.56, 50.58, 50.68, 50.01, 52.17),
    ("photos", WITH): (66.67, 93.33, 92.85, 92.85, 94.76, 93.33),
    ("photos", WITHOUT): (53.81, 51.42, 51.90, 53.33, 54.76, 54.28),
}
_PUBLISHED_MAPS = {
    "cosine_adjusted": "Figures 5 and B.8",
    "cosine_same": "Figures B.9 to B.12",
    "cosine_different": "Figures B.9 to B.12",
    "euclidean_adjusted": "Figure C.13",
}
_KEYS = ["test_set", "network", "role"]


def _with_roles(table: pd.DataFrame, main_size: int | None) -> pd.DataFrame:
    """Name each row's part in the comparison, and drop those trained on another transformation or number of objects."""
    roles = {
        PIXELS: table["network"] == "pixels",
        UNTRAINED: table["trained_on"] == "untrained",
        WITHOUT: table["trained_on"] == "none",
        WITH: table["trained_on"] == table["tested_on"],
    }
    table = table.assign(role=np.select(list(roles.values()), list(roles), default=""))
    if main_size is not None:
        table = table[table["objects_per_class"].isin([0, main_size])]
    return table[table["role"] != ""]


def _percent(values: pd.Series) -> str:
    if len(values) == 1:
        return f"{100 * values.mean():.1f}"
    return f"{100 * values.mean():.1f} ± {100 * values.std():.1f}"


def _percent_table(table: pd.DataFrame, column: str = "accuracy") -> pd.DataFrame:
    wide = table.groupby([*_KEYS, "tested_on"])[column].agg(_percent).unstack().reset_index()
    names = [*figures.TEST_SETS, *networks_in(table), "pixels", *figures.ROLES]
    order = {name: place for place, name in enumerate(names)}
    wide = wide.sort_values(_KEYS, key=lambda keys: keys.map(order))
    return wide[[*_KEYS, *present(table, "tested_on", TRANSFORMATIONS)]]


def _published_pairs(test_sets: set[str]) -> pd.DataFrame:
    rows = [
        {"test_set": test_set, "network": _PUBLISHED, "role": role, "tested_on": name, "accuracy": percent / 100}
        for (test_set, role), percents in _PUBLISHED_PAIRS.items()
        for name, percent in zip(_ORDER, percents, strict=True)
        if test_set in test_sets
    ]
    return pd.DataFrame(rows)


def _add_choice(section: Section, choice: pd.DataFrame, size: int) -> None:
    main = _with_roles(choice, size)
    section.add("caution", "Chance (20%) is the wrong baseline: raw pixels already solve brightness and contrast.")
    caption = "Five-alternative choice, as in Figures 4 and A.7. Points are seeds."
    section.figure("choice", partial(figures.choice_figure, main), caption)
    published = "about 90 on novel classes, and 70 for viewpoint"
    section.table(_percent_table(main), f"5AFC accuracy in percent, mean ± SD over seeds. Published: {published}")
    if "photos" in set(main["test_set"]):
        change = _percent(figures.photo_differences(main)["difference"])
        section.add("text", f"On photographs, accuracy changed by {change} points. Published: −6.5 ± 7.8.")
    novel = choice[(choice["test_set"] == "novel") & choice["objects_per_class"].isin([0, size])]
    caption = "Every pair of trained and tested transformation on novel classes, as in Figure 4."
    section.figure("cross", partial(figures.cross_figure, novel), caption)


def _add_pairs(section: Section, pairs: pd.DataFrame, size: int) -> None:
    if pairs.empty or not networks_in(pairs):
        section.add("missing", "Same/different accuracy (Table 1): no same/different network was trained.")
        return
    both = pd.concat([_with_roles(pairs, size), _published_pairs(set(pairs["test_set"]))], ignore_index=True)
    caption = "Same/different accuracy in percent, as in Table 1. Pixels answer by a cosine threshold"
    section.table(_percent_table(both), caption)


def _add_curves(section: Section, curves: pd.DataFrame) -> None:
    measures = list(figures.CURVE_TITLES)
    rows = [("novel", measure) for measure in measures]
    rows += [(test_set, "cosine_adjusted") for test_set in present(curves, "test_set", ["trained", "photos"])]
    caption = (
        "From the base view to each value of a transformation, as in Figures 5, B.9, B.10 and C.13. "
        "Bands are the SD over seeds. Published: high after training with it, and falling steeply without."
    )
    section.figure("curves", partial(figures.curves_figure, curves, rows), caption)
    novel = curves[curves["test_set"] == "novel"]
    networks = networks_in(curves)
    by_run = novel.groupby([*_KEYS, "tested_on", "seed"], as_index=False)[["cosine_adjusted"]].mean()
    caption = "Adjusted invariance × 100, averaged over each curve"
    section.table(_percent_table(by_run, "cosine_adjusted"), caption, folded=True)
    for name in figures.MAP_AXES:
        if len(networks) == 1:
            pages = [(name, "Figures 5, B.8, B.11, B.12 and C.13", measures)]
        else:
            pages = [(f"{name}_{measure}", _PUBLISHED_MAPS[measure], [measure]) for measure in measures]
        for key, origin, shown in pages:
            panels = [(network, measure) for network in networks for measure in shown]
            caption = f"Invariance to {name} on novel classes, as in {origin}. An empty panel was not run."
            section.figure(key, partial(figures.maps_figure, novel, name, panels), caption)


def _add_sweep(section: Section, choice: pd.DataFrame) -> None:
    novel = choice[choice["test_set"] == "novel"]
    if novel["objects_per_class"].nunique() > 2:  # the untrained baselines have 0
        draw = partial(figures.sweep_figure, _with_roles(novel, main_size=None))
        section.figure("sweep", draw, "The number of objects trained on, as in Figure 6.")
    else:
        section.add("missing", "The sweep over objects per class (Figure 6): only one number was run.")


def _is_uncorrected(result: runs.Result) -> bool:
    """Tell whether a run was meant to follow the authors' code, but had dropout and pooling."""
    claims_code = result.labels["network"] == "same-different" and result.settings["invariance"]["embedding"] == "code"
    return claims_code and not runs.CORRECTED_EMBEDDING.items() <= result.settings.items()


def _label(results: Sequence[runs.Result]) -> str:
    labels = []
    if results[0].settings["objects"]["kind"] == "procedural":
        labels.append("Built-in procedural objects, not the published ones")
    if any(map(_is_uncorrected, results)):
        labels.append("Uncorrected same/different network, with dropout and pooling: run `vplab invariance` again")
    return "; ".join(labels)


def _answer(main: pd.DataFrame) -> str:
    novel = main[main["test_set"] == "novel"]
    trained = novel.loc[novel["role"] == WITH, "tested_on"]
    means = novel[novel["tested_on"].isin(trained)].groupby("role")["accuracy"].mean()
    baselines = "".join(f", {means[role]:.0%} with {role}" for role in (UNTRAINED, PIXELS) if role in means)
    return (
        f"networks matched objects of novel classes on {means[WITH]:.0%} of 5AFC trials after training with "
        f"the tested transformation, against {means[WITHOUT]:.0%} after training without it{baselines}."
    )


def invariance_section(results: Sequence[runs.Result], title: str) -> tuple[Section, str]:
    """Return one variant's section, and its answer in a sentence."""
    name = results[0].labels["variant"]
    objects = results[0].settings["objects"]
    size = objects["main_size"]
    section = Section(name, title, label=_label(results))
    section.add("text", f"Its runs are stored as {name}.")
    choice = runs.gather(results, "choice")
    main = _with_roles(choice, size)
    seeds = choice.loc[choice["network"] != "pixels", "seed"].nunique()
    trained = ", ".join(objects["classes"].get("trained", ["other classes"]))
    novel = ", ".join(objects["classes"]["novel"])
    section.add("text", f"The figures and tables named here are those of {Work.BISCIONE}. Each has n = {seeds} seeds.")
    section.add("text", f"Trained on {trained}, with up to {size} objects of each.")
    section.add("text", f"Novel classes: {novel}. No class or object is on both sides.")
    note_adoption(section, results)
    if pictures := next((result.details["pictures"] for result in results if "pictures" in result.details), None):
        caption = "Objects under each transformation, as in Figure 2."
        section.figure("objects", partial(figures.pictures_figure, pictures), caption)
    if not {WITH, WITHOUT} <= set(main["role"]):
        section.add("missing", "The comparison needs a network trained with a transformation and one trained without.")
        return section, ""
    _add_choice(section, choice, size)
    _add_pairs(section, runs.gather(results, "same_different"), size)
    _add_curves(section, _with_roles(runs.gather(results, "curves"), size))
    _add_sweep(section, choice)
    return section, section.labelled(f"{title}: {_answer(main)}")

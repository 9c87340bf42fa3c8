"""The results of the CNN invariance study, beside those of Biscione and Bowers (2022)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from vplab_participants import runs
from vplab_stimuli.transformations import TRANSFORMATIONS

from vplab_analysis.report.page import Section
from vplab_analysis.report.references import Citation
from vplab_analysis.report.topics.common import note_adoption
from vplab_analysis.report.topics.invariance import figures, published
from vplab_analysis.report.topics.invariance.figures import PIXELS, UNTRAINED, WITH, WITHOUT, networks_in, present

_PUBLISHED_MAPS = {
    "cosine_adjusted": "Figures 5 and B.8",
    "cosine_same": "Figures B.9 to B.12",
    "cosine_different": "Figures B.9 to B.12",
    "euclidean_adjusted": "Figure C.13",
}
_KEYS = ["test_set", "network", "role"]


def _with_roles(table: pd.DataFrame, main_size: int | None) -> pd.DataFrame:
    """Add the column `role`, and drop the rows that have none because they were trained on another transformation.

    With a `main_size`, also drop those that were trained on another number of objects per class.
    """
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
    """Format proportions as their mean ± SD, in percent."""
    if len(values) == 1:
        return f"{100 * values.mean():.1f}"
    return f"{100 * values.mean():.1f} ± {100 * values.std():.1f}"


def _percent_table(table: pd.DataFrame, column: str = "accuracy") -> pd.DataFrame:
    """Tabulate a column's mean ± SD over seeds, with a column for each tested transformation."""
    wide = table.groupby([*_KEYS, "tested_on"])[column].agg(_percent).unstack().reset_index()
    names = [*figures.TEST_SETS, *networks_in(table), "pixels", *figures.ROLES]
    order = {name: place for place, name in enumerate(names)}
    wide = wide.sort_values(_KEYS, key=lambda keys: keys.map(order))
    return wide[[*_KEYS, *present(table, "tested_on", TRANSFORMATIONS)]]


def _published_same_different(test_sets: set[str]) -> pd.DataFrame:
    rows = [
        {"test_set": test_set, "network": published.LABEL, "role": role, "tested_on": name, "accuracy": accuracy}
        for role, by_test_set in ((WITH, published.SAME_DIFFERENT_WITH), (WITHOUT, published.SAME_DIFFERENT_WITHOUT))
        for test_set in test_sets & by_test_set.keys()
        for name, accuracy in zip(TRANSFORMATIONS, by_test_set[test_set], strict=True)
    ]
    return pd.DataFrame(rows)


def _add_choice(section: Section, choice: pd.DataFrame, size: int) -> None:
    main = _with_roles(choice, size)
    section.add("caution", "Chance (20%) is the wrong baseline: raw pixels already solve brightness and contrast.")
    caption = (
        "Five-alternative choice, as in Figures 4 and A.7. Points are seeds. The published values are the rounded "
        "means over all networks that the paper's text gives."
    )
    section.figure("choice", partial(figures.choice_figure, main), caption)
    section.table(_percent_table(main), "5AFC accuracy in percent, mean ± SD over seeds")
    if "photos" in set(main["test_set"]):
        change = _percent(figures.photo_differences(main)["difference"])
        published_change = f"{100 * published.PHOTO_CHANGE:.1f} ± {100 * published.PHOTO_CHANGE_SD:.1f}"
        section.add("text", f"On photographs, accuracy changed by {change} points. Published: {published_change}.")
    novel = choice[(choice["test_set"] == "novel") & choice["objects_per_class"].isin([0, size])]
    caption = (
        "Every pair of trained and tested transformation on novel classes, as in Figure 4. In the published panel, "
        "+ is clearly better than training with none, and an empty cell is about the same as that."
    )
    section.figure("cross", partial(figures.cross_figure, novel), caption)


def _add_same_different(section: Section, pairs: pd.DataFrame, size: int) -> None:
    if pairs.empty or not networks_in(pairs):
        section.add("missing", "Same/different accuracy (Table 1): no same/different network was trained.")
        return
    both = pd.concat([_with_roles(pairs, size), _published_same_different(set(pairs["test_set"]))], ignore_index=True)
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
            maps = [(name, "Figures 5, B.8, B.11, B.12 and C.13", measures)]
        else:
            maps = [(f"{name}_{measure}", _PUBLISHED_MAPS[measure], [measure]) for measure in measures]
        for key, origin, shown in maps:
            panels = [(network, measure) for network in networks for measure in shown]
            caption = f"Invariance to {name} on novel classes, as in {origin}. An empty panel was not run."
            section.figure(key, partial(figures.maps_figure, novel, name, panels), caption)


def _add_sweep(section: Section, choice: pd.DataFrame) -> None:
    novel = choice[choice["test_set"] == "novel"]
    if novel["objects_per_class"].nunique() > 2:  # one of the values is the baselines' 0
        caption = "The number of objects trained on, as in Figure 6. In the paper it had no effect, from 5 to 500."
        draw = partial(figures.sweep_figure, _with_roles(novel, main_size=None))
        section.figure("sweep", draw, caption)
    else:
        section.add("missing", "The sweep over objects per class (Figure 6): only one number was run.")


def _is_uncorrected(result: runs.RunResult) -> bool:
    """Tell whether a run was meant to follow the authors' code, but had dropout and pooling, which theirs has not."""
    claims_code = result.labels["network"] == "same-different" and result.settings["invariance"]["embedding"] == "code"
    return claims_code and not runs.CORRECTED_EMBEDDING.items() <= result.settings.items()


def _label(results: Sequence[runs.RunResult]) -> str:
    labels = []
    if results[0].settings["objects"]["kind"] == "procedural":
        labels.append("Built-in procedural objects, not the published ones")
    if any(map(_is_uncorrected, results)):
        labels.append("Uncorrected same/different network, with dropout and pooling: run `vplab invariance` again")
    return "; ".join(labels)


def _seeds(choice: pd.DataFrame) -> str:
    seeds = choice[choice["network"] != "pixels"].groupby("network")["seed"].nunique()
    by_count = seeds.groupby(seeds).groups
    return " ".join(f"Seeds of {', '.join(names)}: n = {count}." for count, names in by_count.items())


def _answer(main: pd.DataFrame) -> str:
    """Compare the roles' mean 5AFC accuracies on novel classes, in one sentence."""
    novel = main[main["test_set"] == "novel"]
    by_role = novel.pivot_table("accuracy", index=["network", "tested_on"], columns="role")
    compared = by_role.dropna(subset=[WITH, WITHOUT])
    if PIXELS in by_role:
        compared = compared.assign(**{PIXELS: by_role[PIXELS]["pixels"][compared.index.get_level_values(1)].to_numpy()})
    means = compared.mean().dropna()
    baselines = "".join(f", {means[role]:.0%} with {role}" for role in (UNTRAINED, PIXELS) if role in means)
    return (
        f"networks matched objects of novel classes on {means[WITH]:.0%} of 5AFC trials after training with "
        f"the tested transformation, against {means[WITHOUT]:.0%} after training without it{baselines}."
    )


def invariance_section(results: Sequence[runs.RunResult], title: str) -> tuple[Section, str]:
    """Return one variant's section, and its answer in a sentence."""
    name = results[0].labels["variant"]
    objects = results[0].settings["objects"]
    size = objects["main_size"]
    section = Section(name, title, label=_label(results))
    section.add("text", f"Its runs are stored as {name}.")
    choice = runs.gather(results, "choice")
    main = _with_roles(choice, size)
    trained = ", ".join(objects["classes"].get("trained", ["other classes"]))
    novel = ", ".join(objects["classes"]["novel"])
    section.add("text", f"The figures and tables named here are those of {Citation.BISCIONE}.")
    section.add("text", f"Images have {results[0].settings['invariance']['image_px']} px a side. {_seeds(choice)}")
    section.add("text", f"Trained on {trained}, with up to {size} objects of each.")
    section.add("text", f"Novel classes: {novel}. No class or object is on both sides.")
    note_adoption(section, results)
    if pictures := next((result.details["pictures"] for result in results if "pictures" in result.details), None):
        caption = "Objects under each transformation, as in Figure 2."
        section.figure("objects", partial(figures.pictures_figure, pictures), caption)
    if not any({WITH, WITHOUT} <= set(roles) for _, roles in main.groupby("network")["role"]):
        section.add("missing", "The comparison needs a network trained with a transformation and one trained without.")
        return section, ""
    _add_choice(section, choice, size)
    _add_same_different(section, runs.gather(results, "same_different"), size)
    _add_curves(section, _with_roles(runs.gather(results, "curves"), size))
    _add_sweep(section, choice)
    return section, section.labelled(f"{title}: {_answer(main)}")

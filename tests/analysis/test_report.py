import html
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
from browsing import QUIET
from helpers import BRIEF_TRIAL, FEW_SAMPLES, SEED, SHORT, TINY_NETWORK, configure, group, preset, reshape
from playwright.sync_api import sync_playwright

from vplab import Study

GROUPS = [group["name"] for group in preset("paper")["groups"]]
STAGES = ("training", "training", "frequency")


def load(study, people):
    """Import people given as ID: (group, right answers out of 20 in each session)."""
    rows = [
        (label, group, number, stage, 4 - trial % 4, int(trial < right))
        for label, (group, counts) in people.items()
        for number, (stage, right) in enumerate(zip(STAGES, counts, strict=False), 1)
        for trial in range(20)
    ]
    table = pd.DataFrame(rows, columns=["subject", "group", "session", "stage", "level", "correct"])
    table.to_csv(study.folder / "t.csv")
    study.import_trials(study.folder / "t.csv")


def text_of(study):
    page = re.sub(r"<style>.*</style>|<[^>]+>", " ", study.report().read_text("utf-8"), flags=re.S)
    assert not re.search(r"\b(nan|inf|none)\b", page, re.I)
    for table in (study.folder / "report/tables").iterdir():
        assert not re.search(r"(^|\t)(nan|-?inf|None|<NA>)(\t|$)", table.read_text("utf-8"), re.M)
    return html.unescape(page)


UNTIDY = {
    "one person": ({"a": (GROUPS[0], [10, 15, 12])}, "needs two values"),
    "one session": ({"a": ("", [10]), "b": ("", [12])}, "nobody has finished two"),
    "no gain": (
        {f"p{n}": (GROUPS[n % 4], [15, 15 - n % 2, 12]) for n in range(8)},
        "There is no SI in “high precision, low variability”",
    ),
    "ceiling": ({f"p{n}": (GROUPS[n % 4], [20, 20, 20]) for n in range(8)}, "no error variance"),
    "nothing right": (
        {"a": ("", [0, 5, 3]), "b": ("", [0, 0, 0])},
        "the first had no right answer: a, b",
    ),
    "an empty cell": ({f"p{n}": (GROUPS[n % 3], [10, 13 + n, 12]) for n in range(6)}, "has no data"),
    "unbalanced, half done": (
        {f"p{n}": (GROUPS[n % 4], [10, 11 + n, 12] if n <= 6 else [10, 11 + n]) for n in range(9)},
        "No SI for p7, p8",
    ),
}


@pytest.mark.parametrize("case", UNTIDY)
def test_an_untidy_study_gets_what_it_supports_and_reasons_for_the_rest(study, case):
    people, reason = UNTIDY[case]
    load(study, people)
    assert reason in text_of(study)
    assert list(pd.read_csv(study.folder / "report/tables/participants.tsv", sep="\t")["participant"]) == list(people)


def test_an_empty_study_says_what_is_missing(study):
    study.enroll("p1")
    text = text_of(study)
    assert "no results yet" in text
    assert "vplab simulate" in text
    assert "no session: p1" in text


def test_planted_effects_are_recovered_and_sources_stay_apart(study):
    planted = {"baseline": 0.6, "gain": 0.35, "rate": 1, "transfer_fixed": 0, "transfer_varied": 1, "transfer_sd": 0}
    configure(study, observer=planted, trial=BRIEF_TRIAL)
    reshape(study, repeats=8, max_sessions=2)
    study.cohort(per_group=3, seed=SEED)
    load(study, {f"real{n}": (GROUPS[0], [10, 12 + n, 11]) for n in range(3)})
    configure(study, "rig.toml", **FEW_SAMPLES)
    study.enroll("r1")
    study.run("r1", headless=True)
    study.exclude("real2", reason="fell asleep")
    text = text_of(study)
    people = study.tables()["participants"].query("source == 'simulated'")
    means = people.groupby(people["group"].str.endswith("high-variability"))["si_frequency"].mean()
    assert list(means) == pytest.approx([1, 0], abs=0.25)
    tests = pd.DataFrame(json.loads((study.folder / "report/results.json").read_text())["tests"])
    effect = tests.query("section == 'simulated' and measure == 'SI (frequency)' and term == 'variability'")
    assert effect["p"].item() < 0.01
    assert tests.query("section == 'imported' and measure == 'LI'")["n"].item() == 2
    assert tests.query("section == 'simulated'")["sentence"].str.startswith("[Simulated").all()
    assert "fell asleep" in text
    assert "with the excluded people" in text
    assert "pass even with no learning" in text
    assert "Rehearsal" in text
    assert "16 trials each" in text


@pytest.mark.parametrize(
    ("preset", "words"), [("pilot-location", "direction_deg -20.0 minus"), ("control", "minus control")]
)
def test_pilots_and_the_control_group(tmp_path, preset, words):
    study = Study.init(tmp_path, preset=preset)
    configure(study, observer={"gain": 0.3})
    reshape(study, repeats=4, tests={})
    study.cohort(per_group=2, seed=SEED)
    assert words in text_of(study)


def test_three_groups_that_vary_contrast_go_from_init_to_report(study, weights):
    contrasts = {"fixed": [0.5], "narrow": [0.4, 0.6], "wide": [0.2, 0.9]}
    configure(
        study,
        groups=[group(name, [4, 8]) for name in contrasts],
        network=TINY_NETWORK
        | {"runs": 2, "steps": 2, "checkpoints": [1], "variations": [{"weights": "random", "runs": 1}]},
        observer={"baseline": 0.6, "gain": 0.35},
    )
    reshape(study, tests={"faint": {"contrast": 0.1}, "turned": {"reference_shift_deg": 20}})
    reshape(
        study,
        repeats=12,
        practice=0,
        max_sessions=2,
        vary={name: {"contrast": values} for name, values in contrasts.items()},
    )
    study.cohort(per_group=2, seed=SEED)
    study.simulate(weights=weights, jobs=1)
    text = text_of(study)
    assert "SI (faint), effect of group" in text
    assert "exact Mantel" in text
    assert "Random weights" in text
    assert "in each variant" in text
    tables = study.tables()
    assert np.isfinite(tables["participants"].query("included")[["si_faint", "si_turned"]]).all(axis=None)
    assert set(tables["layers"]["step"]) == {0, 1, 2}


@pytest.mark.figures
def test_the_page_in_a_browser(study, program):
    chromium = program("chromium")
    hostile = '<img src=x onerror="document.title=1">$\\frac$'
    configure(study, name="<b>A & B</b>")
    load(study, {f"=cmd|{n}": (hostile if n % 2 else "=1+1", [10, 14 + n, 12]) for n in range(4)})
    page_path = study.report()
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 400, "height": 800}
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_path.as_uri())
        assert page.inner_text("h1") == "<b>A & B</b>"
        assert hostile in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 2
        assert min(widths) > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        on_screen = page.evaluate("document.querySelector('details:not([open])').offsetHeight")
        page.emulate_media(media="print")
        assert page.evaluate("document.querySelector('details:not([open])').offsetHeight") > on_screen
    assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
    assert "\t=" not in (study.folder / "report/tables/participants.tsv").read_text("utf-8")
    assert {path.suffix for path in study.folder.glob("report/figures/*")} == {".pdf", ".svg"}


def overprinted(figure):
    """Return the pairs of tick labels, titles and legends that touch."""
    figure.draw_without_rendering()
    texts = [*figure.legends, *(ax.title for ax in figure.axes if ax.get_title())]
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        shown = [
            tick.label1 for tick in axis.get_major_ticks(len(axis.get_majorticklocs())) if low <= tick.get_loc() <= high
        ]
        texts += [
            text
            for text in (*shown, axis.label)
            if text.get_text() and text.get_visible() and text.get_rotation() % 90 == 0
        ]
    boxes = [(text, text.get_window_extent().padded(-0.5)) for text in texts]
    return [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)]


@pytest.mark.usefixtures("undrawn_figures")
def test_no_labels_touch_with_many_days_and_long_names(study, tmp_path):
    rng = np.random.default_rng(SEED)
    groups = [f"a rather long name of group {n}" for n in range(7)]
    rows = [
        (f"p{n}", groups[n % 7], session, task, rng.lognormal(n / 5))
        for n in range(14)
        for session, task in [
            ("pre", "x"),
            ("pre", "y"),
            *((day, "x") for day in range(1, 41 - n)),
            ("post", "x"),
            ("post", "y"),
            ("retention", "x"),
        ]
    ]
    table = pd.DataFrame(rows, columns=["subject", "group", "session", "task", "threshold"])
    table.to_csv(tmp_path / "t.csv", index=False)
    study.import_trials(tmp_path / "t.csv")
    configure(study, analysis={"tests": "pooled"})
    figures = study.figures()
    assert set(figures) == {"imported_answer", "imported_curves", "imported_transfer", "imported-checks_flow"}
    assert overprinted(figures["imported_curves"]) == []
    assert overprinted(figures["imported_transfer"]) == []
    assert not (study.folder / "report").exists()
    assert "Manenti" not in text_of(study)


@pytest.mark.usefixtures("undrawn_figures")
def test_an_unfinished_study_of_three(study):
    reshape(study, repeats=3, sessions=3)
    configure(study, trial=BRIEF_TRIAL)
    configure(study, "rig.toml", **FEW_SAMPLES)
    for label, number, sessions in (("a", 1, 2), ("b", 3, 2), ("c", 3, 4)):
        study.enroll(label, group=GROUPS[number])
        for _ in range(sessions):
            study.run(label, headless=True)
    text = text_of(study)
    figures = study.figures()
    assert "unfinished: 3 have sessions left" in text
    assert text.count("of a study that is unfinished") >= len(figures) - 2  # the stimuli and the flow have no n
    assert "Figure 2 of Manenti" in text
    assert "“location”" not in text  # nobody has taken it
    ax = figures["rehearsal_curves"].axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1\n1/2", "2\n1/2", "3\n0/1"]
    lines = (line for figure in figures.values() for ax in figure.axes for line in ax.lines)
    assert {line.get_color() for line in lines if line.get_label() == "low precision, high variability"} == {"#CC79A7"}
    for name, figure in figures.items():
        assert overprinted(figure) == [], name


def test_seven_a_group_cannot_be_significant_after_holm(study):
    load(study, {f"p{n}": (GROUPS[n % 4], [10, 14 + n % 5, 11 + n % 3]) for n in range(28)})
    study.report()
    cautions = json.loads((study.folder / "report/results.json").read_text())["cautions"]
    (caution,) = [text for text in cautions if "cannot reach significance" in text]
    assert "after Holm’s adjustment" in caution
    assert "n = 7 cannot give a p below 0.062" in caution


def test_methods_say_what_was_really_shown(study):
    configure(study, groups=[group("one", [5])], trial={"stimulus_s": 0.024})
    reshape(study, tests={}, **SHORT)
    configure(study, stimulus={"contrast": 0.1})
    configure(
        study,
        "rig.toml",
        screen={"refresh_hz": 60},
        luminance={"grey": [[n, 2 * n] for n in (0, 8, 20, 22, 128, 255)], "background": 40},
    )
    study.enroll("p1")
    study.run("p1", headless=True)
    text = text_of(study)
    assert "the stimulus (17 ms)" in text
    assert "orientation was 5°, on 4 trials" in text
    assert "contrast of 0.1." in text  # from grey level 20 to 22
    assert "Manenti" not in text
    assert "Welch" not in text
    assert "Specificity" not in text
    assert "Holm" not in text
    configure(study, stimulus={"contrast": 0.11})
    study.enroll("p2")
    study.run("p2", headless=True)
    text = text_of(study)
    assert "contrast of 0.1." in text
    assert "stimulus.contrast (0.11 in place of 0.1)" in text


@pytest.mark.usefixtures("undrawn_figures")
def test_a_report_on_thresholds_has_its_figures_and_tells_counterbalanced_tasks_apart(tmp_path):
    study = Study.init(tmp_path, preset="precision")
    stages = [stage | {"tracks": 1, "blocks": 1, "sessions": 2} for stage in preset("precision")["stages"]]
    configure(study, stages=stages)
    study.cohort(per_group=2, seed=SEED)
    names = (
        "curves",
        "transfer",
        "noise",
        "trial_curves",
        "indices",
        "psychometric",
        "tracks",
        "response_times",
        "stimuli",
    )
    figures = study.figures()
    assert list(figures) == ["simulated_answer", *(f"simulated_{name}" for name in names), "simulated-checks_flow"]
    for name, figure in figures.items():
        assert overprinted(figure) == [], name
    assert "which for each person differed between the two tasks" in text_of(study)

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, TINY_NETWORK, configure
from playwright.sync_api import sync_playwright

from vplab import Study
from vplab.presets import PRESETS

GROUPS = [group["name"] for group in PRESETS["paper"]["groups"]]
STAGES = ("training", "training", "frequency")


def load(study, people):
    """Import people given as ID: (group, right answers out of 20 in each session)."""
    rows = [
        (label, group, number, stage, 1 + trial % 4, int(trial < right))
        for label, (group, counts) in people.items()
        for number, (stage, right) in enumerate(zip(STAGES, counts, strict=False), 1)
        for trial in range(20)
    ]
    pd.DataFrame(rows, columns=["subject", "group", "session", "stage", "level", "correct"]).to_csv(
        study.folder / "t.csv"
    )
    study.import_trials(study.folder / "t.csv")


def text_of(study):
    page = re.sub(r"<style>.*</style>|<[^>]+>", " ", study.report().read_text("utf-8"), flags=re.S)
    assert not re.search(r"\b(nan|inf|none)\b", page.replace("is none carried", "").replace("None of", ""), re.I)
    for table in (study.folder / "report/tables").iterdir():
        assert not re.search(r"(^|\t)(nan|-?inf|None|<NA>)(\t|$)", table.read_text("utf-8"), re.M)
    return html.unescape(page)


UNTIDY = {
    "one person": ({"a": (GROUPS[0], [10, 15, 12])}, "needs two values"),
    "one session": ({"a": ("", [10]), "b": ("", [12])}, "nobody has finished two"),
    "no gain": ({f"p{n}": (GROUPS[n % 4], [15, 15 - n % 2, 12]) for n in range(8)}, "Nobody gained"),
    "ceiling": ({f"p{n}": (GROUPS[n % 4], [20, 20, 20]) for n in range(8)}, "no error variance"),
    "nothing right": ({"a": ("", [0, 5, 3]), "b": ("", [0, 0, 0])}, "LI and SI"),
    "an empty cell": ({f"p{n}": (GROUPS[n % 3], [10, 13 + n, 12]) for n in range(6)}, "has no data"),
    "unbalanced, half done": (
        {f"p{n}": (GROUPS[n % 4], [10, 11 + n, 12][: 3 - (n > 6)]) for n in range(9)},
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
    assert all(words in text for words in ("no results yet", "vplab simulate", "no session: p1"))


def test_planted_effects_are_recovered_and_sources_stay_apart(study):
    planted = {"baseline": 0.6, "gain": 0.35, "rate": 1, "transfer_fixed": 0, "transfer_varied": 1, "transfer_sd": 0}
    configure(study, schedule={"repeats": 8}, course={"max_sessions": 2}, observer=planted)
    study.cohort(per_group=3, seed=SEED)
    load(study, {f"real{n}": (GROUPS[0], [10, 12 + n, 11]) for n in range(3)})
    study.enroll("r1")
    study.run("r1", headless=True)
    study.exclude("real2", reason="fell asleep")
    text, people = text_of(study), study.tables()["participants"].query("source == 'simulated'")
    means = people.groupby(people["group"].str.endswith("high-variability"))["si_frequency"].mean()
    assert list(means) == pytest.approx([1, 0], abs=0.25)
    tests = pd.DataFrame(json.loads((study.folder / "report/results.json").read_text())["tests"])
    assert (
        tests.query("section == 'simulated' and measure == 'SI (frequency)' and term == 'variability'")["p"].item()
        < 0.01
    )
    assert tests.query("section == 'imported' and measure == 'LI'")["n"].item() == 2
    assert tests.query("section == 'simulated'")["sentence"].str.startswith("[Simulated").all()
    assert all(
        "Simulated people" in path.read_text("utf-8") for path in study.folder.glob("report/figures/simulated*.svg")
    )
    assert all(
        words in text
        for words in ("fell asleep", "with the excluded people", "cannot fail", "Rehearsal", "8 trials at each")
    )


@pytest.mark.parametrize(
    ("preset", "words"), [("pilot-location", "direction_deg -20.0 minus"), ("control", "minus control")]
)
def test_pilots_and_the_control_group(tmp_path, preset, words):
    study = Study.init(tmp_path, preset=preset)
    configure(study, schedule={"repeats": 4}, tests=[], observer={"gain": 0.3})
    study.cohort(per_group=2, seed=SEED)
    assert words in text_of(study)


def test_three_groups_that_vary_contrast_go_from_init_to_report(study, weights):
    contrasts = {"fixed": [0.5], "narrow": [0.4, 0.6], "wide": [0.2, 0.9]}
    configure(
        study,
        groups=[
            {"name": name, "offsets_deg": [4, 8], "vary": {"contrast": values}} for name, values in contrasts.items()
        ],
        tests=[
            {"name": "faint", "change": {"contrast": 0.1}},
            {"name": "turned", "change": {"reference_shift_deg": 20}},
        ],
        network=TINY_NETWORK
        | {"runs": 2, "steps": 12, "checkpoints": [6], "variations": [{"weights": "random", "runs": 1}]},
        observer={"baseline": 0.6, "gain": 0.35},
    )
    study.cohort(per_group=2, seed=SEED)
    study.simulate(weights=weights, jobs=1)
    text, tables = text_of(study), study.tables()
    assert all(
        words in text for words in ("SI (faint), effect of group", "exact Mantel", "Random weights", "in each variant")
    )
    assert np.isfinite(tables["participants"].query("included")[["si_faint", "si_turned"]]).all(axis=None)
    assert set(tables["layers"]["step"]) == {0, 6, 12}


def test_the_page_in_a_browser(study, program):
    hostile = '<img src=x onerror="document.title=1">$\\frac$'
    configure(study, name="<b>A & B</b>")
    load(study, {f"=cmd|{n}": (hostile if n % 2 else "=1+1", [10, 14 + n, 12]) for n in range(4)})
    page_path, requests = study.report(), []
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=quiet).new_page(
            viewport={"width": 400, "height": 800}
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_path.as_uri())
        assert page.inner_text("h1") == "<b>A & B</b>"
        assert hostile in page.inner_text("body")
        assert page.evaluate(
            "document.images.length > 2 && [...document.images].every(image => image.naturalWidth > 0)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        on_screen = page.evaluate("document.querySelector('details:not([open])').offsetHeight")
        page.emulate_media(media="print")
        assert page.evaluate("document.querySelector('details:not([open])').offsetHeight") > on_screen
    assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
    assert "\t=" not in (study.folder / "report/tables/participants.tsv").read_text("utf-8")
    assert {path.suffix for path in study.folder.glob("report/figures/*")} == {".pdf", ".svg"}

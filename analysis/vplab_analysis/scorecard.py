"""The scorecard: whether a model shows each of the classic findings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from vplab_core.settings import Settings
from vplab_course.design import Design
from vplab_participants import runs

from vplab_analysis.measures.counts import scores_of
from vplab_analysis.measures.scales import improvement_of
from vplab_analysis.statistics.estimates import Estimate, Mean

YES, NO, UNCLEAR, UNSEEN = "yes", "no", "unclear", "cannot see"
LEAST_EFFECT = 0.05
"""How far a contrast must lie above its bound, in the logarithm of a threshold, to be worth the name of a finding."""


class GainContrast(Settings):
    """A weighted sum of gains, which is above a bound in people."""

    name: str
    weights: dict[str, float]
    """By GROUP/TASK."""
    above: float = 0

    def verdict(self, estimate: Estimate) -> str:
        """Say whether the 95% interval shows it, or rules out that it is of any size."""
        if estimate.low > self.above and estimate.value >= self.above + LEAST_EFFECT:
            return YES
        return NO if estimate.high < self.above + LEAST_EFFECT else UNCLEAR


class ClassicFinding(Settings):
    """One row. A model shows it if it shows all of its contrasts."""

    title: str
    source: str
    design: str
    contrasts: tuple[GainContrast, ...]
    chosen: dict[str, str] = {}
    """By model, what was put into it for the sake of this finding."""


class ClassicFindings(Settings):
    """findings.toml."""

    findings: tuple[ClassicFinding, ...]


def gains_of(results: Sequence[runs.RunResult], design: Design, *, lapse: float) -> dict[str, Mean]:
    """Return the mean of ln(the twin's threshold / the observer's) in one design's test, by GROUP/TASK."""
    gains = {}
    for group, _, course in design.examples:
        counts = runs.gather([result for result in results if result.labels["arm"] == group], "counts")
        counts["observer"] += counts["first"]
        thresholds = {
            is_twin: scores_of(own, course.tasks, lapse=lapse).pivot_table("score", index="observer", columns="task")
            for is_twin, own in counts.groupby("twin")
        }
        for task, own in (thresholds.get(True, 0) - thresholds[False]).items():
            gains[f"{group}/{task}"] = Mean.of(own.to_numpy(), group)
    return gains


def _contrast_row(contrast: GainContrast, gains: Mapping[str, Mean]) -> dict[str, Any]:
    total = Mean(0)
    for cell, weight in contrast.weights.items():
        total += gains[cell] / Mean(1 / weight)
    estimate = total.estimate()
    effect = estimate.through(lambda gain: improvement_of(gain, "threshold"))
    return {"effect": effect.value, "low": effect.low, "high": effect.high, "shown": contrast.verdict(estimate)}


def scorecard(
    findings: Sequence[ClassicFinding],
    designs: Mapping[str, Design],
    results: Sequence[runs.RunResult],
    *,
    model: str,
    lapse: float,
) -> pd.DataFrame:
    """Return a row for each contrast of each finding.

    `effect`, `low` and `high` are shares by which a threshold is lower, with the 95% interval, and people's lies above
    `bound`. `shown` is the contrast's verdict, and `verdict` the finding's.
    """
    gains, unseen = {}, {}
    for name, design in designs.items():
        own = [result for result in results if result.labels["design"] == name]
        unseen[name] = "; ".join(dict.fromkeys(why for result in own for why in result.details["unseen"].values()))
        gains[name] = {} if unseen[name] else gains_of(own, design, lapse=lapse)
    rows = []
    for finding in findings:
        about = {"finding": finding.title, "source": finding.source, "chosen": finding.chosen.get(model, "")}
        own_rows = []
        for contrast in finding.contrasts:
            row = {"contrast": contrast.name, "bound": improvement_of(contrast.above, "threshold") + 0}
            if why := unseen[finding.design]:
                row |= dict.fromkeys(("effect", "low", "high"), math.nan) | {"shown": UNSEEN, "note": why}
            else:
                row |= _contrast_row(contrast, gains[finding.design]) | {"note": ""}
            own_rows.append(row)
        verdict = next(each for each in (UNSEEN, NO, UNCLEAR, YES) if any(row["shown"] == each for row in own_rows))
        rows += [about | row | {"verdict": verdict} for row in own_rows]
    return pd.DataFrame(rows)


def deciding_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each finding: of the contrasts that have its verdict, the one that lies lowest."""
    deciding = table[table["shown"] == table["verdict"]]
    margin = np.nan_to_num(deciding["effect"] - deciding["bound"])
    return deciding.iloc[margin.argsort(kind="stable")].drop_duplicates("finding").sort_index()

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
"""How far a contrast must lie above its bound to count as shown, in the natural logarithm of a threshold."""


class GainContrast(Settings):
    """A weighted sum of gains, which in people lies above the bound `above`."""

    name: str
    weights: dict[str, float]
    """The weight of each gain, by "GROUP/TASK"."""
    above: float = 0

    def verdict(self, estimate: Estimate) -> str:
        """Say whether the 95% interval shows the effect, rules out one of `LEAST_EFFECT`, or does neither."""
        if estimate.low > self.above and estimate.value >= self.above + LEAST_EFFECT:
            return YES
        return NO if estimate.high < self.above + LEAST_EFFECT else UNCLEAR


class ClassicFinding(Settings):
    """One finding of the literature. A model shows it if it shows all of its contrasts."""

    title: str
    source: str
    design: str
    contrasts: tuple[GainContrast, ...]
    chosen: dict[str, str] = {}
    """For each model, what was built into it in order to reproduce this finding."""


class ClassicFindings(Settings):
    """The contents of findings.toml."""

    findings: tuple[ClassicFinding, ...]


def gains_of(results: Sequence[runs.RunResult], design: Design, *, lapse: float) -> dict[str, Mean]:
    """Return the mean gain in one design's test, by "GROUP/TASK". A gain is ln(twin's threshold / observer's)."""
    gains = {}
    for group, _, course in design.examples:
        counts = runs.gather([result for result in results if result.labels["arm"] == group], "counts")
        counts["observer"] += counts["first"]  # each run numbers its own observers
        thresholds = {
            is_twin: scores_of(own, course.tasks, lapse=lapse).pivot_table("score", index="observer", columns="task")
            for is_twin, own in counts.groupby("twin")
        }
        for task, own in (thresholds.get(True, 0) - thresholds[False]).items():
            gains[f"{group}/{task}"] = Mean.of(own.to_numpy(), group)
    return gains


def _contrast_row(contrast: GainContrast, gains: Mapping[str, Mean]) -> dict[str, Any]:
    total = Mean(0)
    for group_and_task, weight in contrast.weights.items():
        total += gains[group_and_task] / Mean(1 / weight)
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

    `effect` is the share by which a threshold is lower, and `low` and `high` are its 95% interval. In people the effect
    lies above `bound`. `shown` is the contrast's verdict, and `verdict` is the finding's.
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
    """Return a row for each finding: of the contrasts that share its verdict, the one least above its bound."""
    deciding = table[table["shown"] == table["verdict"]]
    margin = np.nan_to_num(deciding["effect"] - deciding["bound"])
    return deciding.iloc[margin.argsort(kind="stable")].drop_duplicates("finding").sort_index()

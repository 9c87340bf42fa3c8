"""What several sections share."""

from collections.abc import Collection, Sequence

from vplab_core.errors import listed
from vplab_course.task import Measure
from vplab_participants import runs

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import level_axis

MOST_PANELS = 12


def sizes(sample: Sample, people: Collection[str] | None = None) -> str:
    """Say how many people a figure shows: those included, or some of them."""
    shown = sample.included if people is None else sample.everyone[sample.everyone["participant"].isin(people)]
    counts = shown["group"].value_counts()
    text = f"n = {len(shown)}"
    if len(counts) > 1:
        each = [str(counts[name]) for name in sample.grouping.names if name in counts]
        text += f" ({each[0]} in each group)" if len(set(each)) == 1 else f" ({', '.join(each)} by group)"
    return f"{text}, of a study that is unfinished." if sample.unfinished else f"{text}."


def left_out(count: int) -> str:
    """Say so if there was no room for every panel."""
    return f"The first {MOST_PANELS} of {count} panels are shown." if count > MOST_PANELS else ""


def score_axis(sample: Sample, task: str, measure: str) -> str:
    """Label an axis of a task's measure."""
    if measure == "threshold":
        return level_axis(sample, task, "Threshold")
    return "Accuracy" if measure == "accuracy" else "d′"


def name_extrapolated(section: Section, sample: Sample, measure: Measure) -> None:
    """Name those with a threshold at its bound, among the tasks that have this measure."""
    rows = sample.measures[sample.measures["extrapolated"].astype(bool) & (sample.measures["measure"] == measure)]
    if len(rows):
        names = listed(rows["participant"].unique())
        fate = "counts at its bound" if measure == "threshold" else "is left out of the indices"
        section.add("caution", f"A threshold far outside the tested levels {fate}, for {names}.")


def note_adoption(section: Section, results: Sequence[runs.RunResult]) -> None:
    """Say so if runs were taken over from another variant, for they are no second sample."""
    origins = [result.details["adopted_from"] for result in results if "adopted_from" in result.details]
    if origins:
        names = listed(dict.fromkeys(origins))
        section.add("caution", f"{len(origins)} of these runs are the same as in {names}: they were adopted.")

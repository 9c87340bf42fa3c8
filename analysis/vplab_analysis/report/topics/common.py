"""The captions, labels and cautions that several topics share."""

from collections.abc import Collection, Sequence

from vplab_core.errors import listed
from vplab_course.task import Measure
from vplab_participants import runs

from vplab_analysis.measures.sample import Sample
from vplab_analysis.report.page import Section
from vplab_analysis.report.phrases import level_axis

MOST_PANELS = 12
MOST_CAUTIONS = 20  # of one kind


def sample_size(sample: Sample, people: Collection[str] | None = None) -> str:
    """Give a figure's n, for its caption. It counts everyone who is included, or else the given `people`."""
    shown = sample.included if people is None else sample.everyone[sample.everyone["participant"].isin(people)]
    counts = shown["group"].value_counts()
    text = f"n = {len(shown)}"
    if len(counts) > 1:
        ns = [str(counts[name]) for name in sample.grouping.names if name in counts]
        text += f" ({ns[0]} in each group)" if len(set(ns)) == 1 else f" ({', '.join(ns)} by group)"
    return f"{text}, of a study that is unfinished." if sample.unfinished else f"{text}."


def panels_left_out(count: int) -> str:
    """Say, for a caption, that not all of `count` panels are shown. Return "" if they are."""
    return f"The first {MOST_PANELS} of {count} panels are shown." if count > MOST_PANELS else ""


def score_axis(sample: Sample, task: str, measure: str) -> str:
    """Label an axis of a task's measure."""
    if measure == "threshold":
        return level_axis(sample, task, "Threshold")
    return "Accuracy" if measure == "accuracy" else "d′"


def name_extrapolated(section: Section, sample: Sample, measure: Measure) -> None:
    """Add a caution that names the people who have a threshold at its bound, on any task with this measure."""
    rows = sample.measures[sample.measures["extrapolated"].astype(bool) & (sample.measures["measure"] == measure)]
    if len(rows):
        names = listed(rows["participant"].unique())
        fate = "counts at its bound" if measure == "threshold" else "is left out of the indices"
        section.add("caution", f"A threshold far outside the tested levels {fate}, for {names}.")


def note_adoption(section: Section, results: Sequence[runs.RunResult]) -> None:
    """Add a caution if any runs were adopted from another variant, because those are not a second sample."""
    origins = [result.details["adopted_from"] for result in results if "adopted_from" in result.details]
    if origins:
        names = listed(dict.fromkeys(origins))
        section.add("caution", f"{len(origins)} of these runs are the same as in {names}: they were adopted.")

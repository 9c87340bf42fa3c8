"""The columns of a session's table, and what each means."""

from typing import Any, NamedTuple

from vplab_course.attempts import example_attempt
from vplab_course.trial import ANSWERED, Outcome, Phase
from vplab_stimuli.kinds import STIMULI

from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import Header, RunHeader


class Column(NamedTuple):
    """A column's entry in a sidecar."""

    description: str
    unit: str | None = None


_ONSETS = {phase: f"{phase}_onset" for phase in Phase}
_UNIT_OF_ENDING = {"_deg": "deg", "_cpd": "1/deg", "_deg_s": "deg/s"}


def _onset(phase: Phase) -> Column:
    return Column(f"The measured flip that began the {phase} phase, from the sitting's start.", "s")


COLUMNS = {
    "trial": Column("The trial's number in the schedule, from 1, practice included."),
    "attempt": Column("The attempt at this trial, from 1. An aborted trial comes again later in its block."),
    "kind": Column("practice or main."),
    "block": Column("The block, from 1. Practice is block 0."),
    "stage": Column("The stage's name."),
    "task": Column("The task's name."),
    "condition": Column("The values of the task's split."),
    "track": Column("The run of the procedure, from 1 within the session, task and condition."),
    "source": Column("booth, imported, rehearsal or simulated (not a real person)."),
    "level": Column("The difficulty as shown, in the unit of the judged or adapted field.", "arbitrary"),
    "level_asked": Column("The level that the procedure asked for, before rounding to frames or dots.", "arbitrary"),
    "stimulus_s": Column("The planned duration of each stimulus, in whole frames.", "s"),
    "clipped": Column("The share of the stimulus's pixels that lay beyond the screen's black or white.", "1"),
    "answer": Column("The right response."),
    "red_side": Column("Where the red target stood: left or right."),
    "response": Column(
        "counterclockwise or clockwise, first or second, or more or less. An imported trial keeps its own value."
    ),
    "response_time": Column(
        "From the go signal's flip to the onset of the saccade, or from the last stimulus's flip to the key press.", "s"
    ),
    "response_clock": Column("What timed the key: key-queue (the system), window (once a frame) or simulated."),
    "arrival_time": Column("From the go signal's flip to the gaze's arrival on the target.", "s"),
    "outcome": Column(
        "correct, incorrect, unscored (a level of zero), or why there is no answer: "
        f"{', '.join(outcome for outcome in Outcome if outcome not in ANSWERED)}."
    ),
    "feedback": Column("What the observer was told: right or wrong."),
    "tone": Column("The feedback: low, high1, high2 or high3, in rising loudness."),
    "delay_s": Column("The planned time from the stimulus's end to the go signal.", "s"),
    "sitting": Column("1, and one more each time the session was resumed."),
    **{name: _onset(phase) for phase, name in _ONSETS.items()},
    "dropped_frames": Column("Frames dropped between fixation and the answer."),
    "gaze_samples": Column("Gaze samples received."),
    "gaze_missing": Column("The share of samples with no valid eye, while fixation was enforced.", "1"),
    "gaze_x_deg": Column("Mean gaze during the stimulus, rightward from the fixation point.", "deg"),
    "gaze_y_deg": Column("Mean gaze during the stimulus, upward from the fixation point.", "deg"),
    "gaze_max_deg": Column("The gaze's greatest distance from the fixation point during the stimulus.", "deg"),
    "blinks": Column("Losses of gaze while fixation was enforced."),
}
"""Those of every table. A session that vplab ran adds those of its own stimuli, and an import `threshold`."""

REFERENCE_DEG = Column("The reference's wave vector, counterclockwise from rightward. 0 is vertical.", "deg")
_FURTHER_COLUMNS = {
    "offset_deg": Column("Orientation minus reference, or a Vernier's offset. Positive is counterclockwise.", "deg"),
    "reference_deg": REFERENCE_DEG,
    "reference_phase_deg": Column("The reference's phase.", "deg"),
    "standard_phase_deg": Column("With two intervals, the phase of the Gabor that has the base value.", "deg"),
    "stimulus_kind": Column("The kind of stimulus."),
    "threshold": Column("A threshold that was imported without its trials.", "arbitrary"),
}
_ANY_REFRESH_HZ = 60
_OF_THE_ATTEMPT = {*AttemptRow.model_fields, *_ONSETS.values(), "stage", "source"}


def column_of(setting: str) -> str:
    """Name the column of a stimulus's setting."""
    return f"stimulus_{setting}" if setting in _OF_THE_ATTEMPT else setting


def _unit_of(setting: str) -> str | None:
    for ending, unit in _UNIT_OF_ENDING.items():
        if setting.endswith(ending):
            return unit
    return None


def described_columns() -> dict[str, Column]:
    """Describe all but a lab's own stimuli's. With two intervals, a row has the stimulus that has the level."""
    described = {}
    for stimulus in STIMULI.values():
        for name, field in stimulus.model_fields.items():
            description = " ".join(str(field.description).split())
            described[column_of(name)] = Column(description, _unit_of(name))
    return COLUMNS | described | _FURTHER_COLUMNS


def columns_of(header: Header) -> list[str]:
    """Return a session's columns. They follow from the design, and are the same in all of a person's sessions."""
    if not isinstance(header, RunHeader):
        return [*COLUMNS, "threshold"]
    settings = (name for task in header.course.tasks for name in example_attempt(task, _ANY_REFRESH_HZ).values())
    return list(dict.fromkeys([*COLUMNS, *map(column_of, settings)]))


def values_by_column(attempt: AttemptRow) -> dict[str, Any]:
    """Return an attempt's values, less those of its session."""
    row = {column_of(name): value for name, value in attempt.stimulus.items()}
    row |= {_ONSETS[phase]: onset for phase, onset in attempt.onsets.items()}
    return row | vars(attempt) | {"outcome": attempt.outcome.value}

"""The columns of a session's table, and what each means."""

from typing import Any, NamedTuple

from vplab_course.trial import ANSWERED, Outcome, Phase
from vplab_stimuli.kinds import STIMULI

from vplab_participants.journals.entries import AttemptRow, Header, RunHeader
from vplab_participants.journals.formats import session_format


class Column(NamedTuple):
    """A column's entry in a sidecar."""

    description: str
    unit: str | None = None


_FIRST_PHASES = (
    Phase.REFERENCE,
    Phase.FIXATION,
    Phase.PLACEHOLDERS,
    Phase.STIMULUS,
    Phase.DELAY,
    Phase.GO,
    Phase.FEEDBACK,
    Phase.INTERVAL,
)
_ONSETS = {phase: f"{phase}_onset" for phase in Phase}
_UNIT_OF_ENDING = {"_deg": "deg", "_cpd": "1/deg", "_deg_s": "deg/s"}


def _onset(phase: Phase) -> Column:
    return Column(f"The measured flip that began the {phase} phase, from the sitting's start.", "s")


COLUMNS = {
    "trial": Column("The trial's number in the schedule, from 1, the warm-up included."),
    "attempt": Column("The attempt at this trial, from 1. An aborted trial comes again later in its block."),
    "kind": Column("warmup (practice) or main."),
    "block": Column("The block, from 1. The warm-up is block 0."),
    "stage": Column("The stage's name."),
    "source": Column("booth, imported, rehearsal or simulated (not a real person)."),
    "offset_deg": Column("Orientation minus reference, or a Vernier's offset. Positive is counterclockwise.", "deg"),
    "reference_deg": Column("The reference's wave vector, counterclockwise from rightward. 0 is vertical.", "deg"),
    "frequency_cpd": Column("Spatial frequency.", "1/deg"),
    "contrast": Column("The peak's increment over the background's luminance.", "1"),
    "phase_deg": Column("The carrier's phase.", "deg"),
    "size_deg": Column("The diameter. A Gabor's is six standard deviations of its envelope.", "deg"),
    "eccentricity_deg": Column("Distance from the fixation point.", "deg"),
    "direction_deg": Column("Direction from the fixation point, counterclockwise from rightward.", "deg"),
    "reference_shift_deg": Column("The rotation of the person's reference, included in reference_deg.", "deg"),
    "reference_phase_deg": Column("The reference's phase.", "deg"),
    "level": Column("The difficulty as shown, in the unit of the judged or adapted field.", "arbitrary"),
    "red_side": Column("Where the red target stood: left or right."),
    "response": Column(
        "counterclockwise or clockwise, first or second, or more or less. An imported trial keeps its own value."
    ),
    "response_time": Column(
        "From the go signal's flip to the onset of the saccade, or from the last stimulus's flip to the key press.", "s"
    ),
    "arrival_time": Column("From the go signal's flip to the gaze's arrival on the target.", "s"),
    "outcome": Column(
        "correct, incorrect, unscored (a level of zero), or why there is no answer: "
        f"{', '.join(outcome for outcome in Outcome if outcome not in ANSWERED)}."
    ),
    "tone": Column("The feedback: low, high1, high2 or high3, in rising loudness."),
    "delay_s": Column("The planned time from the stimulus's end to the go signal.", "s"),
    "sitting": Column("1, and one more each time the session was resumed."),
    **{_ONSETS[phase]: _onset(phase) for phase in _FIRST_PHASES},
    "dropped_frames": Column("Frames dropped between fixation and the answer."),
    "gaze_samples": Column("Gaze samples received."),
    "gaze_missing": Column("The share of samples with no valid eye, while fixation was enforced.", "1"),
    "gaze_x_deg": Column("Mean gaze during the stimulus, rightward from the fixation point.", "deg"),
    "gaze_y_deg": Column("Mean gaze during the stimulus, upward from the fixation point.", "deg"),
    "gaze_max_deg": Column("The gaze's greatest distance from the fixation point during the stimulus.", "deg"),
    "blinks": Column("Losses of gaze while fixation was enforced."),
    "task": Column("The task's name. In the short form, the stage's."),
    "condition": Column("The values of the task's split."),
    "track": Column("The run of the procedure, from 1 within the session, task and condition."),
}
"""Those of every table."""

LONG_COLUMNS = {
    "level_asked": Column("The level that the procedure asked for, before rounding to frames or dots.", "arbitrary"),
    "answer": Column("The right response."),
    "feedback": Column("What the observer was told: right or wrong."),
    "response_clock": Column("What timed the key: key-queue (the system), window (once a frame) or simulated."),
    "stimulus_s": Column("The planned duration of each stimulus, in whole frames.", "s"),
    "clipped": Column("The share of the stimulus's pixels that lay beyond the screen's black or white.", "1"),
    **{name: _onset(phase) for phase, name in _ONSETS.items() if phase not in _FIRST_PHASES},
    "standard_phase_deg": Column("With two intervals, the phase of the Gabor that has the base value.", "deg"),
}
"""Those that a course in the long form adds, beside its stimuli's settings."""

IMPORT_COLUMNS = {"threshold": Column("A threshold that was imported without its trials.", "arbitrary")}
"""Those that an import in format 2 adds."""

_OF_THE_ATTEMPT = {*AttemptRow.model_fields, *_ONSETS.values(), "stage", "source"}


def column_of(setting: str) -> str:
    """Name the column of a stimulus's setting."""
    return f"stimulus_{setting}" if setting in _OF_THE_ATTEMPT else setting


def _unit_of(setting: str) -> str | None:
    for ending, unit in _UNIT_OF_ENDING.items():
        if setting.endswith(ending):
            return unit
    return None


def stimulus_columns() -> dict[str, Column]:
    """Describe the settings of the built-in stimuli. With two intervals, a row has those of the one with the level."""
    described = {}
    for stimulus in STIMULI.values():
        for name, field in stimulus.model_fields.items():
            description = " ".join(str(field.description).split())
            described[column_of(name)] = Column(description, _unit_of(name))
    return described | {column_of("kind"): Column("The kind of stimulus.")}


def columns_of(header: Header) -> list[str]:
    """Return a session's columns. They follow from the design, and are the same in all of a person's sessions."""
    if session_format(header) == 1:
        return list(COLUMNS)
    if not isinstance(header, RunHeader):
        return [*COLUMNS, *IMPORT_COLUMNS]
    settings = (column_of(name) for task in header.plan.course.tasks for name in task.variants[0].values())
    return list(dict.fromkeys([*COLUMNS, *LONG_COLUMNS, *settings]))


def values_by_column(attempt: AttemptRow) -> dict[str, Any]:
    """Return an attempt's values, less those of its session."""
    row = {column_of(name): value for name, value in attempt.stimulus.items()}
    row |= {_ONSETS[phase]: onset for phase, onset in attempt.onsets.items()}
    return row | vars(attempt) | {"outcome": attempt.outcome.value}

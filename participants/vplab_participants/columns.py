"""The columns of a session's table, and what each means."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from vplab_course.scripted import SOA, ScriptedTask, answer_scene
from vplab_course.stages import Course
from vplab_course.task import TrialValues
from vplab_course.template import SCENE_NAMES
from vplab_course.trial import ANSWERED, FEEDBACK, INTERVAL, Outcome
from vplab_stimuli.kinds import STIMULI

from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.headers import Header, RunHeader


class Column(NamedTuple):
    """A column's description and unit, as a BIDS sidecar gives them."""

    description: str
    unit: str | None = None


_UNIT_OF_ENDING = {"_deg": "deg", "_cpd": "1/deg", "_deg_s": "deg/s", "_s": "s"}


def _onsets(scenes: Iterable[str]) -> dict[str, Column]:
    text = "The measured flip that began the scene '{}', from the sitting's start."
    return {f"{scene}_onset": Column(text.format(scene), "s") for scene in scenes}


COLUMNS = {
    "trial": Column("The trial's number in the schedule, from 1, practice included."),
    "attempt": Column("The attempt at this trial, from 1. An aborted trial comes again later in its block."),
    "kind": Column("practice or main."),
    "block": Column("The block, from 1. Practice is block 0."),
    "stage": Column("The stage's name."),
    "task": Column("The task's name."),
    "condition": Column("The values of the task's split."),
    "track": Column("The run of the procedure, from 1 within the session, task and condition."),
    "source": Column("booth, online, imported, rehearsal or simulated (not a real person)."),
    "level": Column("The difficulty as shown, in the unit of the field that takes it.", "arbitrary"),
    "level_asked": Column("The level that the procedure asked for, before rounding to frames or dots.", "arbitrary"),
    "stimulus_s": Column("The planned duration of each stimulus, in whole frames.", "s"),
    "clipped": Column("The share of the stimulus's pixels that lay beyond the screen's black or white.", "1"),
    "answer": Column("The right response."),
    "red_side": Column("Where the red target stood: left or right."),
    "response": Column(
        "A choice of the main question: with judge, counterclockwise or clockwise, first or second, or more or less. "
        "An imported trial keeps its own value."
    ),
    "response_time": Column(
        "From the go signal's flip to the onset of the saccade, or to the key or click from the last stimulus's flip. "
        "With scenes, from the flip at which the main question opens.",
        "s",
    ),
    "response_clock": Column("What timed a key: key-queue (the system), window (once a frame), browser or simulated."),
    "arrival_time": Column("From the go signal's flip to the gaze's arrival on the target.", "s"),
    "outcome": Column(
        "correct, incorrect, unscored (a level of zero), or why there is no answer: "
        f"{', '.join(outcome for outcome in Outcome if outcome not in ANSWERED)}."
    ),
    "feedback": Column("What the observer was told: right or wrong."),
    "tone": Column("The feedback: low, high1, high2 or high3, in rising loudness."),
    "delay_s": Column("The planned time from the stimulus's end to the go signal.", "s"),
    "sitting": Column("1, and one more each time the session was resumed."),
    **_onsets([*SCENE_NAMES, FEEDBACK, INTERVAL]),
    "dropped_frames": Column("Frames dropped between fixation and the answer."),
    "gaze_samples": Column("Gaze samples received."),
    "gaze_missing": Column("The share of samples with no valid eye, while fixation was enforced.", "1"),
    "gaze_x_deg": Column("Mean gaze during the stimulus, rightward from the fixation point.", "deg"),
    "gaze_y_deg": Column("Mean gaze during the stimulus, upward from the fixation point.", "deg"),
    "gaze_max_deg": Column("The gaze's greatest distance from the fixation point during the stimulus.", "deg"),
    "blinks": Column("Losses of gaze while fixation was enforced."),
    "markers": Column("The codes that were sent to the EEG, in order."),
}
"""The columns that tables have in common. A session that vplab ran adds the settings of its stimuli, and an imported
session adds `threshold`."""

REFERENCE_DEG = Column("The reference's wave vector, counterclockwise from rightward. 0 is vertical.", "deg")
_FURTHER_COLUMNS = {
    "offset_deg": Column("Orientation minus reference, or a Vernier's offset. Positive is counterclockwise.", "deg"),
    "reference_deg": REFERENCE_DEG,
    "reference_phase_deg": Column("The reference's phase.", "deg"),
    "standard_phase_deg": Column("With two intervals, the phase of the Gabor that has the base value.", "deg"),
    "stimulus_kind": Column("The kind of stimulus."),
    "threshold": Column("A threshold that was imported without its trials.", "arbitrary"),
}
_TEMPLATE_COLUMNS = {"stimulus_s", "delay_s", *_onsets(SCENE_NAMES)}
_RESERVED_NAMES = {*AttemptRow.model_fields, *COLUMNS}


@functools.cache
def column_of(setting: str) -> str:
    """Return the name of the column for a stimulus's setting. It gets a prefix if that name is taken."""
    return f"stimulus_{setting}" if setting in _RESERVED_NAMES else setting


def _unit_of(setting: str) -> str | None:
    for ending, unit in _UNIT_OF_ENDING.items():
        if setting.endswith(ending):
            return unit
    return None


def described_columns() -> dict[str, Column]:
    """Describe the common columns, and those of every built-in stimulus.

    In a trial with two intervals, the columns describe the stimulus that carries the level.
    """
    described: dict[str, Column] = {}
    for stimulus in STIMULI.values():
        for name, field in stimulus.model_fields.items():
            description = " ".join(str(field.description).split())
            described.setdefault(column_of(name), Column(description, _unit_of(name)))
    return COLUMNS | described | _FURTHER_COLUMNS


def scripted_columns(course: Course) -> dict[str, Column]:
    """Describe the columns of the tasks that define their own scenes and questions."""
    columns: dict[str, Column] = {}
    for task in (task for task in course.tasks if isinstance(task, ScriptedTask)):
        columns |= _onsets([*(scene.name for scene in task.scenes), *map(answer_scene, task.questions)])
        for name, entry in task.questions.items():
            columns[f"{name}_response"] = Column(f"What was chosen for '{name}': {', '.join(entry.choices)}.")
            columns[f"{name}_time"] = Column(
                "The time of that choice, from the flip at which the question opened.", "s"
            )
            columns[f"{name}_correct"] = Column("Whether it was right. A rating is neither.")
            if entry.set:
                columns[f"{name}_answer"] = Column("The right choice.")
                columns[f"{name}_feedback"] = Column("What the observer was told of their choice: right or wrong.")
        for name in task.values(TrialValues(task.easy_level)):
            meaning = "That field of that stimulus or scene, as it was shown."
            if name.endswith(SOA):
                meaning = "From the onset of the stimuli before this scene to its own, as planned in whole frames."
            columns[column_of(name)] = Column(meaning, _unit_of(name))
    return columns


def columns_of(header: Header) -> list[str]:
    """Return a session's columns. They follow from the design, and are the same in all of a person's sessions."""
    if not isinstance(header, RunHeader):
        return [*COLUMNS, "threshold"]
    templates = [task for task in header.course.tasks if not isinstance(task, ScriptedTask)]
    common = (name for name in COLUMNS if templates or name not in _TEMPLATE_COLUMNS)
    settings = (column_of(name) for task in templates for name in task.values(TrialValues(task.easy_level)))
    return list(dict.fromkeys([*common, *settings, *scripted_columns(header.course)]))


def answers_by_column(attempt: AttemptRow) -> dict[str, Any]:
    """Return the answers to each question of a task that defines its own questions, by column."""
    return {
        f"{name}_{key}": getattr(question, key)
        for name, question in attempt.questions.items()
        for key in ("response", "correct", "time", *(("answer", "feedback") if question.answer else ()))
    }


def values_by_column(attempt: AttemptRow) -> dict[str, Any]:
    """Return an attempt's values by column, without those that are the same for its whole session."""
    row = dict(zip(map(column_of, attempt.stimulus), attempt.stimulus.values(), strict=True))
    row |= {f"{scene}_onset": onset for scene, onset in attempt.onsets.items()}
    row |= answers_by_column(attempt)
    row |= vars(attempt)
    row["outcome"] = attempt.outcome.value
    return row

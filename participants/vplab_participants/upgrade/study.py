"""Reading study.toml in formats 1 and 2.

Either format may use the *short form*, which has no tasks or stages and only describes studies shaped like the paper's.
"""

import copy
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from vplab_core.errors import UserError
from vplab_core.settings import Settings, validate
from vplab_core.storage.records import FORMAT
from vplab_course.conditions import Table
from vplab_course.stages import TRAINING
from vplab_course.trial_settings import TrialSettings

Value = float | Literal["random"]

_SHORT_KEYS = {
    *("carrier", "reference_frequency_cpd", "tests", "schedule", "course"),
    *("groups.offsets_deg", "groups.vary", "trial.reference_every_trial"),
}
_TASK_KEYS = {
    *("tasks", "stages", "procedure", "reference", "counterbalance", "outlier_threshold", "groups.values"),
    *("trial.answer", "trial.keys", "trial.continue_key", "trial.fixation", "trial.feedback", "trial.intervals"),
    *("trial.reference", "trial.mask_delay_s", "trial.mask_s", "trial.gap_s"),
}
_TRIAL = {
    "answer": "gaze",
    "feedback": "tone",
    "fixation_s": 1.0,
    "placeholders_s": 1.5,
    "stimulus_s": 0.25,
    "delay_s": [0.5, 3.0],
    "response_s": 1.0,
    "feedback_s": 0.5,
    "interval_s": [0.3, 2.0],
}
_PLANTED_ACCURACY = {"baseline": 0.68, "transfer_fixed": 0.3, "transfer_varied": 0.9, "reaction_s": 0.3}
_KEYS_OF_ACCURACY = {"baseline", "baseline_sd", "gain", "gain_sd", "transfer_fixed", "transfer_varied"}
_NO_CUES = {"mixed_places": "", "mixed_tasks": ""}  # a cue within the trial would change a study that is running
_WELCOME = (
    "You will see a striped reference pattern in the centre, and then a second pattern to the side.\n\n"
    "Keep your eyes on the dot until the grey discs turn red and green.\n\n"
    "If the second pattern was turned counterclockwise from the reference, look at RED.\n"
    "If it was turned clockwise, look at GREEN.\n\n"
    "Only the tilt matters. A high tone means right. Be as accurate as you can.\n\n"
    "Press the space bar to begin."
)


class _Stimulus(Settings):
    frequency_cpd: float = 1.7
    contrast: float = 0.5
    phase_deg: Value = "random"
    size_deg: float = 3.1
    eccentricity_deg: float = 12.4
    direction_deg: float = -20.0
    reference_shift_deg: float = 0.0


class _Group(Settings):
    name: str
    factors: Table = {}
    control: bool = False
    offsets_deg: list[PositiveFloat]
    vary: dict[str, list[Value]] = {}


class _Test(Settings):
    name: str
    change: dict[str, Value]


class _Schedule(Settings):
    repeats: PositiveInt = 21
    zero_offset: bool = True
    blocks: PositiveInt = 4
    warmup_trials: NonNegativeInt = 16
    warmup_offset_deg: PositiveFloat = 10.0


class _Course(Settings):
    min_sessions: int = 2
    max_sessions: int = 5
    min_li: float = 0.05
    stability_alpha: float = 0.05
    use_criterion: bool = True
    outlier_threshold: float = 8.5


class _ShortForm(Settings):
    """The keys of the short form, and their defaults.

    Their values are checked later, as those of the current format.
    """

    carrier: str = "monopolar"
    reference_frequency_cpd: float = 2.56
    stimulus: _Stimulus = _Stimulus()
    groups: list[_Group]
    tests: list[_Test] = []
    schedule: _Schedule = _Schedule()
    trial: Table = {}
    course: _Course = _Course()


def _task(short: _ShortForm, change: Table) -> Table:
    """Return the short form's task with some features changed. Each group still varies those that are not changed."""
    task: Table = {"judge": "orientation_deg", "instructions": "", "practice_level": short.schedule.warmup_offset_deg}
    task |= {"stimulus": change, "groups": {}}
    for group in short.groups:
        if vary := {feature: values for feature, values in group.vary.items() if feature not in change}:
            task["groups"][group.name] = {"vary": vary}
    return task


def _stages(short: _ShortForm) -> list[Table]:
    """Return the training stage and then the tests. Each stage has one task, which has the stage's name."""
    shared = {"blocks": short.schedule.blocks, "performance": True}
    length: Table = {"sessions": short.course.max_sessions}
    if short.course.use_criterion:
        length = {"criterion": short.course.model_dump(exclude={"use_criterion", "outlier_threshold"})}
    tests = [{"name": test.name, "kind": "test", "tasks": [test.name], **shared} for test in short.tests]
    return [{"name": TRAINING, "kind": "training", "tasks": [TRAINING], **shared, **length}, *tests]


def design_of_short_form(data: Table, place: Path | str) -> Table:
    """Return the tasks and stages that the short form's keys stand for. Other keys are left out."""
    short = validate(_ShortForm, {key: data[key] for key in _ShortForm.model_fields if key in data}, place)
    base, schedule = short.stimulus, short.schedule
    trial = _TRIAL | short.trial
    every_trial = trial.pop("reference_every_trial", True)
    if not isinstance(every_trial, bool):
        raise UserError(f"{place}: trial.reference_every_trial = {every_trial!r} is not allowed. Give true or false.")
    trial["reference"] = "every-trial" if every_trial else "reminders"
    validate(TrialSettings, trial, place, table="trial")
    tasks = {TRAINING: _task(short, change={}) | {"practice": schedule.warmup_trials}}
    tasks |= {test.name: _task(short, test.change) for test in short.tests}
    reference = {"frequency_cpd": short.reference_frequency_cpd, "contrast": base.contrast, "size_deg": base.size_deg}
    return {
        "outlier_threshold": short.course.outlier_threshold,
        "groups": [
            group.model_dump(include={"name", "factors", "control"}, exclude_defaults=True)
            | {"values": {"offsets": group.offsets_deg}}
            for group in short.groups
        ],
        "stimulus": {"carrier": short.carrier, "orientation_deg": "$reference", "dither": False, **base.plain()},
        "reference": reference | {"eccentricity_deg": 0, "phase_deg": "random"},
        "trial": trial,
        "procedure": {
            "kind": "constant",
            "levels": "$offsets",
            "repeats": 2 * schedule.repeats,
            "zero_trials": schedule.repeats if schedule.zero_offset else 0,
        },
        "tasks": tasks,
        "stages": _stages(short),
    }


def _written_keys(data: Table) -> set[str]:
    keys = set(data)
    for name in ("groups", "trial"):
        tables = data[name] if isinstance(data.get(name), list) else [data.get(name)]
        keys |= {f"{name}.{key}" for table in tables if isinstance(table, dict) for key in table}
    return keys


def _with_defaults(data: Table, table: str, defaults: Table) -> None:
    if isinstance(written := data.get(table, {}), dict):  # anything else is refused later
        data[table] = defaults | written


def _tables_in(table: Any, key: str) -> list[Table]:
    inner = table.get(key) if isinstance(table, dict) else None
    return [each for each in inner.values() if isinstance(each, dict)] if isinstance(inner, dict) else []


def _keep_the_staircase(data: Table) -> None:
    """Turn `forgive_lapse` off, because format 2's staircase had no such rule and a running study must not change."""
    tasks = _tables_in(data, "tasks")
    data.setdefault("procedure", {})
    for layer in (data, *tasks, *(changes for task in tasks for changes in _tables_in(task, "groups"))):
        procedure = layer.get("procedure")
        if isinstance(procedure, dict) and procedure.get("kind", "staircase" if layer is data else "") == "staircase":
            procedure.setdefault("forgive_lapse", False)


def upgraded_study(data: dict[str, Any], version: int, place: Path | str) -> dict[str, Any]:
    """Return a study's settings as today's format has them, refusing a file that mixes formats."""
    written = _written_keys(data)
    short, newer = sorted(written & _SHORT_KEYS), sorted(written & _TASK_KEYS)
    if short and (newer or version == FORMAT):
        raise UserError(
            f"{place} mixes formats: {', '.join(short)} of format 1, and {', '.join(newer) or 'its first line'} of "
            f"format {FORMAT}. Remove one set. If you keep those of format 1, write format = 1, and then "
            "`vplab upgrade STUDY` turns them into tasks and stages. The file was not changed."
        )
    if version == FORMAT:
        return data
    data = copy.deepcopy(data)
    observer = data.get("observer")
    if short or (isinstance(observer, dict) and observer.keys() & _KEYS_OF_ACCURACY):
        _with_defaults(data, "observer", _PLANTED_ACCURACY)
    if isinstance(texts := data.get("instructions"), dict) and "practice_over" not in texts:
        data["instructions"] = {key.replace("warmup_over", "practice_over"): text for key, text in texts.items()}
    if not short:
        _keep_the_staircase(data)
        _with_defaults(data, "instructions", _NO_CUES)
        return data
    _with_defaults(data, "instructions", {"welcome": _WELCOME})
    _with_defaults(data, "analysis", {"tests": "paper"})
    others = {key: value for key, value in data.items() if key not in _ShortForm.model_fields}
    return design_of_short_form(data, place) | others

"""Reading the journals, runs and BIDS tables of formats 1 and 2. A person's log is the same in every format.

Format 1 has a design in the short form (see `study`), signed offsets in place of levels, and one task per session. Both
formats call practice a warm-up, and store whether "more" is right in place of the right choice. An old session that is
resumed gains lines in the current format, so each line's format is recognised from its content.
"""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from vplab_course.batches import in_batches
from vplab_course.design import Design
from vplab_course.stages import TRAINING, Course
from vplab_course.template import LESS, MORE, SCENE_NAMES, TemplateTask
from vplab_course.trial import FEEDBACK, INTERVAL, to_frames

from vplab_participants.journals.headers import Header, RunHeader
from vplab_participants.journals.journal import Line
from vplab_participants.upgrade.study import design_of_short_form

FORMER_BIDS_TASK = "orientation"
"""The BIDS task label of the tables of format 1. Such a table is replaced when its session's table is next written."""

_KINDS = {"warmup": "practice"}
_ONSETS = {f"{phase}_onset": phase for phase in (*SCENE_NAMES, FEEDBACK, INTERVAL)}
_DRAWN = ("offset_deg", "reference_deg", "phase_deg", "reference_phase_deg")


@functools.lru_cache(maxsize=64)
def _design(short_form: str) -> Design:
    return Design.model_validate(design_of_short_form(json.loads(short_form), "The stored design"))


def _course(short_form: dict[str, Any], reference_deg: float) -> Course:
    """Return the course of a stored design's only group. With no other group to compare, it cannot be a control."""
    (group,) = short_form["groups"]
    design = _design(json.dumps(short_form | {"groups": [group | {"control": False}]}))
    return design.course(group["name"], {}, reference_deg)


def _track(kind: str) -> int | None:
    return 1 if kind == "main" else None


def upgraded_header(line: Line) -> Line:
    """Return a journal's first line in the current format."""
    if line["source"] == "imported" and "place" not in line:
        line["place"] = line.get("given_place") or ("training" if line["stage"] == TRAINING else "test")
        line["only_first_counts"] = line["format"] == 1
    elif "protocol" in line:
        protocol = line["protocol"]
        course = line["course"] = _course(protocol | protocol["design"], line["reference_deg"])
        line["group"] = protocol["design"]["groups"][0]["name"]
        line["procedures"] = [task.procedure.plain() for task in course.tasks_of(course.stage(line["stage"]))]
        line["schedule"] = [
            (
                trial,
                _KINDS.get(kind, kind),
                block,
                0,
                _track(kind),
                variant,
                abs(offset),
                offset > 0,
                red_left,
                called_right,
            )
            for trial, kind, block, offset, variant, red_left, called_right in line["schedule"]
        ]
    elif line["format"] == 2:  # of a session that vplab ran
        line["schedule"] = [(trial, _KINDS.get(kind, kind), *rest) for trial, kind, *rest in line["schedule"]]
        for procedure in (*line["procedures"], *(task["procedure"] for task in line["course"]["tasks"])):
            if procedure["kind"] == "staircase":
                procedure["forgive_lapse"] = False
    if line["source"] != "imported" and "choice" not in line["schedule_columns"]:
        line["schedule"] = [(*row[:-3], MORE if row[-3] else LESS, *row[-2:]) for row in line["schedule"]]
    return line


def _attempt(line: Line, task: TemplateTask, stimulus: dict[str, Any], refresh_hz: float) -> Line:
    """Return the fields of an attempt that format 1 did not store, derived from those that it did."""
    offset_deg = line["offset_deg"]
    tilted = {"orientation_deg": round(stimulus["orientation_deg"] + offset_deg, 12)}
    tone = line.get("tone")
    return {
        "level": abs(offset_deg),
        "level_asked": abs(offset_deg),
        "answer": task.answers[MORE if offset_deg > 0 else LESS] if offset_deg else None,
        "stimulus": stimulus | tilted | {key: line[key] for key in _DRAWN},
        "stimulus_s": round(to_frames(task.trial.stimulus_s, refresh_hz) / refresh_hz, 5),
        "feedback": tone and ("wrong" if tone == "low" else "right"),
        "onsets": {phase: line[key] for key, phase in _ONSETS.items() if key in line},
    }


def upgraded_entries(lines: Iterable[Line], header: Header) -> Iterator[Line]:
    """Yield a journal's later lines in the current format."""
    schedule = header.schedule if isinstance(header, RunHeader) else None
    task = schedule.tasks[0] if schedule else None
    refresh_hz = 0.0
    for line in lines:
        if line["event"] == "attempt":
            if "task" not in line:
                line |= {"task": header.stage, "track": line.get("track", _track(line["kind"]))}
                if schedule and isinstance(task, TemplateTask):
                    stimulus = task.recorded(task.variants[schedule.trials[line["trial"] - 1].variant])
                    line |= _attempt(line, task, stimulus, refresh_hz)
            line["kind"] = _KINDS.get(line["kind"], line["kind"])
        elif line["event"] == "sitting":
            refresh_hz = line["refresh_hz"]
            if line.get("rig"):
                line.setdefault("calibrated", bool(line["rig"]["luminance"]["grey"]))
        elif line["event"] == "warmup_repeated":
            line["event"] = "practice_repeated"
        yield line


def upgraded_run_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a finished run's settings in the current format.

    An older run of the two-stream network stored a design in the short form, in place of a course.
    """
    if "course" in settings:  # validating it fills in any newer settings with their defaults
        return settings | {"course": Course.model_validate(settings["course"]).plain()}
    if not isinstance(settings.get("design"), dict):
        return settings
    # A network has no sessions, and the shortest ones suit any number of offsets.
    course = _course(
        settings["design"] | {"schedule": {"repeats": 1, "blocks": 1}}, settings["network"]["reference_deg"]
    )
    return {"network": settings["network"], "course": in_batches(course).plain()}

"""From a task as study.toml writes it to its conditions, with every value stated and checked."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from vplab_core import limits
from vplab_core.errors import UserError, suggest
from vplab_core.settings import Settings, toml_value, validate
from vplab_stimuli.kinds import stimulus_class
from vplab_stimuli.own import OwnStimulus
from vplab_stimuli.stimulus import Stimulus

from vplab_course.groups import Row
from vplab_course.procedures import procedure_class
from vplab_course.task import DURATION, Task, TaskSettings
from vplab_course.trial import TrialSettings

Table = dict[str, Any]
_PARTS = ("stimulus", "trial", "procedure")
_DEFAULT_KINDS = {"stimulus": "gabor", "procedure": "staircase"}
_LONGEST_S = 10.0


class TaskTables(Settings):
    """The tables that stand at the top of the file as defaults, and in a task as changes to them."""

    stimulus: Table = {}
    """What is shown."""
    trial: Table = {}
    """One trial."""
    procedure: Table = {}
    """How the levels are set."""
    reference: Table = {}
    """Fields of the stimulus that are different in the reference, if trial.reference shows one."""


class TaskEntry(TaskTables, TaskSettings):
    """A task as it is written."""

    split: dict[Literal["stimulus", "trial", "procedure"], dict[str, Annotated[list[Any], Field(min_length=1)]]] = {}
    """Settings and their values, as split.stimulus.noise_sd = [0, 0.1]. Each combination is a condition."""
    groups: dict[str, Table] = {}
    """Changes to any of the task's keys for one group, as [tasks.NAME.groups.GROUP]."""


def _overlaid(base: Table, changes: Table) -> Table:
    """Return a table with changes, which may reach into the tables within it."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlaid(base[key], value) if nested else value
    return merged


def filled(value: Any, names: Row, key: str) -> Any:
    """Put in the value of each "$name"."""
    if isinstance(value, dict):
        return {part: filled(item, names, f"{key}.{part}" if key else part) for part, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, names, key) for item in value]
    if not (isinstance(value, str) and re.fullmatch(r"\$[\w-]+", value)):
        return value
    if value[1:] not in names:
        hint = suggest(value, (f"${name}" for name in names))
        raise UserError(
            f'{key} = "{value}", and nothing gives {value[1:]} a value. {hint} '
            "Or add it to each group's values, or to each row of counterbalance."
        )
    return names[value[1:]]


def filled_text(text: str, names: Row, key: str) -> str:
    """Put in the value of each "$name" within a text. "$$" is a dollar sign, and so is a "$" that begins no name."""
    known = [f"{re.escape(name)}(?![A-Za-z0-9_])" for name in sorted(names, key=len, reverse=True)]

    def value_of(found: re.Match[str]) -> str:
        if found[1] == "$":
            return "$"
        if found[1] not in names:
            hint = suggest(found[0], (f"${name}" for name in names))
            raise UserError(
                f"{key} has {found[0]}, and nothing gives {found[1]} a value. {hint} "
                "Or add it to each group's values or to each row of counterbalance, or write $$ for a dollar sign."
            )
        value = names[found[1]]
        return ", ".join(map(_as_label, value)) if isinstance(value, list) else _as_label(value)

    return re.sub(rf"\$({'|'.join([*known, '[$]', '[A-Za-z][A-Za-z0-9_]*'])})", value_of, text)


def _model(table: str, values: Table) -> type[BaseModel]:
    if table == "trial":
        return TrialSettings
    kind = str(values.get("kind", _DEFAULT_KINDS[table]))
    return stimulus_class(kind) if table == "stimulus" else procedure_class(kind)


def check_defaults(defaults: TaskTables) -> None:
    """Refuse an unknown key among the defaults, also where no task would inherit it."""
    for table in _PARTS:
        values = getattr(defaults, table)
        if str(values.get("kind")).startswith("$") or (model := _model(table, values)) is OwnStimulus:
            continue
        if unknown := [key for key in values if key not in model.model_fields]:
            key = unknown[0]
            kind = f" for kind = '{model.model_fields['kind'].default}'" if table != "trial" else ""
            raise UserError(f"there is no setting '{table}.{key}'{kind}. {suggest(key, model.model_fields)}")


def _part(table: str, layers: list[Table]) -> Any:
    """Build a stimulus, trial or procedure. A layer of another kind inherits only what that kind has a field for."""
    values: Table = {}
    for layer in layers:
        if layer.get("kind", values.get("kind")) != values.get("kind"):
            values = {key: value for key, value in values.items() if key in _model(table, layer).model_fields}
        values = values | layer
    return validate(_model(table, values), values, "", table=table)


def _as_label(value: Any) -> str:
    """Write a value for people to read: text without its quotes, and 1.0 as 1."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return toml_value(value)


def _splits(split: Any) -> Iterator[tuple[str, dict[str, Table]]]:
    """Yield each condition's label and changes. A label keeps a "$name", so that it is the same for everyone."""
    tables = validate(TaskEntry, {"judge": "", "split": split}, "").split
    lists = {(table, key): values for table, keys in tables.items() for key, values in keys.items()}
    limits.check_count("split, conditions", math.prod(map(len, lists.values())), limits.CONDITIONS, "Use fewer values.")
    for (table, key), values in lists.items():
        if any(values.count(value) > 1 for value in values):
            raise UserError(f"split.{table}.{key} has a value twice. Give each once.")
    keys = [key for _, key in lists]
    for combination in itertools.product(*lists.values()):
        changes: dict[str, Table] = {}
        words = []
        for (table, key), value in zip(lists, combination, strict=True):
            changes.setdefault(table, {})[key] = value
            name = key if keys.count(key) == 1 else f"{table}.{key}"
            words.append(f"{name}={_as_label(value)}")
        yield ", ".join(words), changes


def conditions_of(name: str, *, defaults: TaskTables, written: Table, by_group: Table, names: Row) -> Iterator[Task]:
    """Yield a task's conditions, for a person whose group has these changes and whose "$names" these values."""
    merged = _overlaid(written | {"groups": {}}, by_group)
    validate(TaskTables, {key: written[key] for key in TaskTables.model_fields if key in written}, "")
    stated = filled(merged, names, "")
    if isinstance(words := merged.get("instructions"), str):
        stated["instructions"] = filled_text(words, names, "instructions")
    entry = validate(TaskEntry, stated, "")
    for label, changes in _splits(merged.get("split", {})):
        parts = {}
        for table in _PARTS:
            layers = [getattr(defaults, table), *(layer.get(table, {}) for layer in (written, by_group, changes))]
            parts[table] = _part(table, filled(layers, names, table))
        reference = {}
        if parts["trial"].reference != "none":
            reference = filled(defaults.reference, names, "reference") | entry.reference
        own = entry.model_dump(include=set(TaskSettings.model_fields))
        task = validate(Task, own | parts | {"name": name, "condition": label, "reference": reference}, "")
        for key in task.vary:
            if key in changes.get("stimulus", {}):
                raise UserError(f"{key} is both in vary and in split. Remove it from one.")
        _check_variants(task)
        _check_fields(task)
        yield _bounded(task)


def _check_variants(task: Task) -> None:
    limits.check_count("vary, combinations", math.prod(map(len, task.vary.values())), limits.CONDITIONS, "Use fewer.")
    model = type(task.stimulus)
    base = task.stimulus.values()
    if "kind" in task.vary or "kind" in task.reference:
        raise UserError("vary and reference cannot change the stimulus's kind. Use split, or another task.")
    for key, values in task.vary.items():
        if any(values.count(value) > 1 for value in values):
            raise UserError(f"vary.{key} has a value twice. Give each once.")
    for values in itertools.product(*task.vary.values()):
        varied = base | dict(zip(task.vary, values, strict=True))
        validate(model, varied, "", table="vary")
        validate(model, varied | task.reference, "", table="reference")


def _numeric_fields(stimulus: Stimulus) -> list[str]:
    return [key for key, value in stimulus.values().items() if type(value) in (int, float)]


def _check_fields(task: Task) -> None:
    named = {"judge": task.judge}
    if task.adapt is not None and task.adapt != DURATION:
        named["adapt"] = task.adapt
    for (key, field), variant in itertools.product(named.items(), task.variants):
        if field not in (fields := _numeric_fields(variant)):
            hint = suggest(field, [*fields, DURATION] if key == "adapt" else fields)
            if isinstance(variant, OwnStimulus):
                hint = f"Give its base value as stimulus.{field}, even if the class has a default."
            raise UserError(f"{key} = '{field}', and a {variant.kind} stimulus has no number of that name. {hint}")
    if (task.adapt is None) != (task.difference is None):
        raise UserError("adapt and difference go together. Give both, or neither.")
    if task.adapt == task.judge or task.adapt in task.vary:
        raise UserError(f"adapt = '{task.adapt}' is also judged or varied. Leave adapt and difference out to judge it.")
    if "contrast" in (task.judge, task.adapt) and not all(variant.dither for variant in task.variants):
        raise UserError("With dither = false, a level of contrast cannot be shown as asked. Set dither = true.")


def _bounded(task: Task) -> Task:
    """Fit the procedure into the room that the stimulus has."""
    lowest, highest = 0.0, task.room(task.judge)
    if highest <= 0:
        way = "base ± level" if task.trial.intervals == 1 else "base + level"
        raise UserError(
            f"stimulus.{task.judge} leaves no room for {way}. Change it, or for detection set trial.intervals = 2."
        )
    if task.adapt is not None and task.difference is not None:
        if task.difference > highest:
            raise UserError(f"difference = {task.difference:g}, and {task.judge} has room for {highest:g}. Lower it.")
        grain = task.stimulus.grain(task.judge)
        if grain and not math.isclose(task.difference / grain, round(task.difference / grain)):
            raise UserError(f"difference = {task.difference:g} cannot be drawn. Make it a multiple of {grain:g}.")
        lowest, highest = (0, _LONGEST_S) if task.adapt == DURATION else task.stimulus.span(task.adapt)
    if task.practice_level is not None and not lowest <= task.practice_level <= highest:
        raise UserError(f"practice_level = {task.practice_level:g}, and there is room for {highest:g}. Change it.")
    return task.model_copy(update={"procedure": task.procedure.within(lowest, highest)})

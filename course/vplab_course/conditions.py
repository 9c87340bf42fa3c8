"""From a task as study.toml writes it to its conditions, with every value stated and checked."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field
from vplab_core import limits
from vplab_core.errors import UserError, suggest
from vplab_core.settings import Name, Settings, Title, toml_value, validate
from vplab_stimuli.kinds import STIMULI, stimulus_class
from vplab_stimuli.own import OwnStimulus

from vplab_course.earlier import ThresholdValue, is_earlier, with_stand_ins
from vplab_course.groups import Row
from vplab_course.procedures import procedure_class
from vplab_course.script import ScriptSettings, flattened
from vplab_course.scripted import ScriptedTask
from vplab_course.task import Task, TaskSettings
from vplab_course.template import TemplateSettings, TemplateTask
from vplab_course.trial_settings import TEMPLATE_KEYS, TrialSettings

Table = dict[str, Any]
_TABLES = ("stimulus", "trial", "procedure")
_DEFAULT_KINDS = {"stimulus": "gabor", "procedure": "staircase"}
_SplitValues = Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(flattened)]


class TaskTables(Settings):
    """The tables that stand at the top of the file as defaults, and in a task as changes to them."""

    stimulus: Table = {}
    """The settings of the stimulus, as under [stimulus]."""
    trial: Table = {}
    """The settings of the trial, as under [trial]."""
    procedure: Table = {}
    """The settings of the procedure that chooses the levels, as under [procedure]."""
    reference: Table = {}
    """Fields of the stimulus that are different in the reference, if trial.reference shows one."""


class TaskEntry(TaskTables):
    """The keys of a task from which its conditions are made."""

    title: Title | None = None
    """The task's name in figures and sentences. You may change it at any time. `like` does not pass it on."""
    like: Name | None = None
    """Another task, whose settings this one inherits unless it gives its own."""
    split: dict[Literal["stimulus", "trial", "procedure", "stimuli", "set"], _SplitValues] = {}
    """Settings to split the task by, each with a list of values, as split.stimulus.noise_sd = [0, 0.1]. Each
    combination of values is a condition, with its own tracks and its own results."""
    groups: dict[str, Table] = {}
    """Changes to any of the task's keys for one group, as [tasks.NAME.groups.GROUP]."""


def overlaid(base: Table, changes: Table) -> Table:
    """Return a table with changes, which may reach into the tables within it."""
    merged = dict(base)
    for key, value in changes.items():
        nested = all(isinstance(each, dict) and not is_earlier(each) for each in (value, base.get(key)))
        merged[key] = overlaid(base[key], value) if nested else value
    return merged


def filled(value: Any, names: Row, key: str) -> Any:
    """Replace each "$name" by its value, at any depth. `key` says where the value stands, for a refusal."""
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
    """Replace each "$name" within a text by its value. "$$" is a dollar sign, and so is a "$" that begins no name."""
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


def _settings_class(table: str, values: Table) -> type[BaseModel]:
    """Return the settings class for a stimulus, trial or procedure table with these values."""
    if table == "trial":
        return TrialSettings
    kind = str(values.get("kind", _DEFAULT_KINDS[table]))
    return stimulus_class(kind) if table == "stimulus" else procedure_class(kind)


def check_defaults(defaults: TaskTables, tasks: Sequence[Table]) -> None:
    """Refuse an unknown key among the defaults, and one that no task could use."""
    scripted = [task for task in tasks if "scenes" in task]
    stimuli = (own for task in scripted if isinstance(task.get("stimuli"), dict) for own in task["stimuli"].values())
    named = [own for own in stimuli if isinstance(own, dict) and "kind" in own]
    for table in _TABLES:
        values = getattr(defaults, table)
        layers = [values, *named] if table == "stimulus" else [values]
        if any(str(layer.get("kind")).startswith("$") for layer in layers):
            continue
        model, *others = (_settings_class(table, layer) for layer in layers)
        fields = [key for each in (model, *others) for key in each.model_fields]
        if model is not OwnStimulus and (unknown := [key for key in values if key not in fields]):
            kind = f" for kind = '{model.model_fields['kind'].default}'" if table != "trial" and not others else ""
            raise UserError(f"there is no setting '{table}.{unknown[0]}'{kind}. {suggest(unknown[0], fields)}")
    if len(scripted) == len(tasks):
        _refuse_template_keys(defaults.trial)


def _refuse_template_keys(trial: Table) -> None:
    if unused := [key for key in trial if key in TEMPLATE_KEYS]:
        raise UserError(
            f"trial.{unused[0]} is for a task with judge. With scenes, write a scene for it, and remove it."
        )


def _layered(table: str, layers: list[Table]) -> Table:
    """Merge the layers of a stimulus, trial or procedure table. The first layer holds the file's defaults.

    A layer that changes the kind inherits only the settings that its own kind has.
    """
    values: Table = {}
    for layer in layers:
        if layer.get("kind", values.get("kind")) != values.get("kind"):
            values = {key: value for key, value in values.items() if key in _settings_class(table, layer).model_fields}
        values = values | layer
    if (model := _settings_class(table, values)) is OwnStimulus:
        return values
    stated = {key for layer in layers[1:] for key in layer}
    of_others = {key for kind in STIMULI.values() for key in kind.model_fields} if table == "stimulus" else set()
    return {
        key: value for key, value in values.items() if key in {*model.model_fields, *stated} or key not in of_others
    }


def _as_label(value: Any) -> str:
    """Write a value for people to read: text without its quotes, and 1.0 as 1."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return toml_value(value)


def _nested(path: str, value: Any) -> Table:
    first, _, rest = path.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _splits(split: Any) -> Iterator[tuple[str, Table]]:
    """Yield each condition's label and changes. A label keeps a "$name", so that it is the same for everyone."""
    tables = validate(TaskEntry, {"split": split}, "").split
    lists = {(table, key): values for table, keys in tables.items() for key, values in keys.items()}
    limits.check_count("split, conditions", math.prod(map(len, lists.values())), limits.CONDITIONS, "Use fewer values.")
    for (table, key), values in lists.items():
        if any(values.count(value) > 1 for value in values):
            raise UserError(f"split.{table}.{key} has a value twice. Give each once.")
    keys = [key for _, key in lists]
    for combination in itertools.product(*lists.values()):
        changes: Table = {}
        words = []
        for (table, key), value in zip(lists, combination, strict=True):
            changes = overlaid(changes, _nested(f"{table}.{key}", value))
            name = key if keys.count(key) == 1 else f"{table}.{key}"
            words.append(f"{name}={_as_label(value)}")
        yield ", ".join(words), changes


def _check_keys(written: Table) -> None:
    """Refuse a key that is unknown, or that belongs to the other form of task: with `judge`, or with `scenes`."""
    own, other = (ScriptSettings, TemplateSettings) if "scenes" in written else (TemplateSettings, ScriptSettings)
    known = [*TaskEntry.model_fields, *TaskSettings.model_fields, *own.model_fields]
    for key in (*written, *written.get("split", ())):
        if key in other.model_fields or (key == "reference" and own is ScriptSettings):
            raise UserError(
                f"{key} is for a task with {'judge' if own is ScriptSettings else 'scenes'}. A task has either judge, "
                "or scenes, stimuli and questions of its own: keep one form."
            )
        if key not in known:
            raise UserError(f"there is no setting '{key}'. {suggest(key, [*known, *other.model_fields])}")


def _of_template(own: Table, layers: dict[str, list[Table]], reference: Table) -> Table:
    """Return the settings of a task with `judge`, with its layers merged."""
    trial = _layered("trial", layers["trial"])
    return own | {
        "stimulus": _layered("stimulus", layers["stimulus"]),
        "trial": trial,
        "reference": reference if trial.get("reference", "none") != "none" else {},
    }


def _of_script(own: Table, layers: dict[str, list[Table]]) -> Table:
    """Return the settings of a task with `scenes`, with its layers merged and each stimulus given its defaults."""
    for layer in layers["trial"][1:]:
        _refuse_template_keys(layer)
    trial = {key: value for key, value in _layered("trial", layers["trial"]).items() if key not in TEMPLATE_KEYS}
    own = own | {"trial": trial} | {key: flattened(own[key]) for key in ("set", "vary") if key in own}
    if isinstance(questions := own.get("questions"), dict):
        own["questions"] = {
            name: entry | {"set": flattened(entry["set"])} if isinstance(entry, dict) and "set" in entry else entry
            for name, entry in questions.items()
        }
    stimuli = own.get("stimuli")
    if not (isinstance(stimuli, dict) and all(isinstance(table, dict) for table in stimuli.values())):
        raise UserError('stimuli holds a table for each stimulus. Write stimuli.NAME = { kind = "gabor" }.')
    defaults = {key: value for layer in layers["stimulus"] for key, value in layer.items()}
    own["stimuli"] = {name: _layered("stimulus", [defaults, table]) for name, table in stimuli.items()}
    for key in (key for layer in layers["stimulus"][1:] for key in layer):
        if not any(key in values and key not in stimuli[name] for name, values in own["stimuli"].items()):
            raise UserError(f"stimulus.{key} reaches no stimulus: none has it, or each has its own. Remove it.")
    return own


def _built(values: Table) -> Task:
    """Build a task. Its tables are validated first, so that a refusal names the table in which the mistake is."""
    parts = {
        table: validate(_settings_class(table, values[table]), values[table], "", table=table)
        for table in _TABLES
        if table in values
    }
    if "scenes" not in values:
        return validate(TemplateTask, values | parts, "")
    validate(ScriptSettings, {key: values[key] for key in ScriptSettings.model_fields if key in values}, "")
    stimuli = {
        name: validate(_settings_class("stimulus", own), own, "", table=f"stimuli.{name}")
        for name, own in values["stimuli"].items()
    }
    return validate(ScriptedTask, values | parts | {"stimuli": stimuli}, "")


def _check_vary(task: Task, changes: Table) -> None:
    limits.check_count("vary, combinations", task.variant_count, limits.CONDITIONS, "Use fewer.")
    split = {key for table in ("stimulus", "stimuli", "set") for key in flattened(changes.get(table, {}))}
    for key, values in task.vary.items():
        if key in split:
            raise UserError(f"{key} is both in vary and in split. Remove it from one.")
        if any(values.count(value) > 1 for value in values):
            raise UserError(f"vary.{key} has a value twice. Give each once.")


def conditions_of(
    name: str,
    *,
    defaults: TaskTables,
    written: Table,
    by_group: Table,
    names: Row,
    typical: Callable[[ThresholdValue], float],
) -> Iterator[Task]:
    """Yield a task's conditions for one person.

    `written` is the task's table, and `by_group` has the changes to it for the person's group. `names` has the value of
    each "$name". `typical` gives the threshold that stands in for the person's own until that is measured.
    """
    merged = overlaid(written | {"groups": {}}, by_group)
    validate(TaskTables, {key: written[key] for key in TaskTables.model_fields if key in written}, "")
    entry = validate(
        TaskEntry, filled({key: merged[key] for key in TaskEntry.model_fields if key in merged}, names, ""), ""
    )
    _check_keys(merged)
    for label, changes in _splits(merged.get("split", {})):
        own = {key: value for key, value in overlaid(merged, changes).items() if key not in TaskEntry.model_fields}
        stated = filled(own, names, "") | {"name": name, "condition": label}
        if isinstance(words := merged.get("instructions"), str):
            stated["instructions"] = filled_text(words, names, "instructions")
        sources = written, by_group, changes
        layers = {
            table: filled([getattr(defaults, table), *(source.get(table, {}) for source in sources)], names, table)
            for table in _TABLES
        }
        stated["procedure"] = _layered("procedure", layers["procedure"])
        if "scenes" in merged:
            stated = _of_script(stated, layers)
        else:
            stated = _of_template(stated, layers, reference=defaults.reference | entry.reference)
            stated["reference"] = filled(stated["reference"], names, "reference")
        earlier: list[ThresholdValue] = []
        task = _built(with_stand_ins(stated, typical, earlier) | {"earlier": earlier})
        _check_vary(task, changes)
        yield task.checked()

"""Settings as frozen, validated data, read from and written to commented TOML."""

import re
import textwrap
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import tomlkit
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails
from tomlkit.items import Item, Table

from vplab_core import limits
from vplab_core.errors import UserError, suggest
from vplab_core.storage.records import FORMAT, check_format
from vplab_core.storage.text import read_text

_COMMENT_WIDTH = 108


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise ValueError(f"'{name}' is used in file and column names: use up to 60 letters, digits, '-' and '_'")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(max_length=4000)]
Title = Annotated[str, Field(min_length=1, max_length=80)]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""Any number of strings. A single string may be written without a list around it."""


def _is_number(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_is_number, typing.get_args(annotation)))


class Settings(BaseModel):
    """The base class of all settings. A field's docstring is its comment in TOML and its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_switch_for_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and _is_number(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("give a number, not true or false")
        return value

    def plain(self) -> dict[str, Any]:
        """Return the settings as JSON data."""
        return self.model_dump(mode="json")

    def changed(self, place: str, **changes: Any) -> Self:
        """Return a validated copy with `changes`, ignoring those that are None. `place` begins any error message."""
        given = {key: value for key, value in changes.items() if value is not None}
        return validate(type(self), self.model_dump(exclude_unset=True) | given, place)

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """Build the settings from a command's options, using those that are fields of this class and are not None."""
        own = {key: value for key, value in options.items() if key in cls.model_fields and value is not None}
        return validate(cls, own, "The options")


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], data: Any, place: Path | str, *, table: str = "") -> Model:
    """Build settings from data, or refuse the data with a line for each fault.

    Each line begins with `place`, such as the file's path. `table` is the TOML table that holds the keys, if any.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = error.errors()
    # A list whose only item is at fault is also reported as too short, which would mislead.
    faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
    # A setting that takes several types gets a fault for each of them.
    by_key: dict[str, list[ErrorDetails]] = {}
    for fault in faults:
        by_key.setdefault(_key(fault, table), []).append(fault)
    # If a fault lies within a value, as in one item of a list, the faults of the value as a whole would only distract.
    keys = list(by_key)[:50]
    keys = [key for key in keys if not any(other.startswith((f"{key}.", f"{key}[")) for other in keys)]
    start = f"{place}: " if place else ""
    raise UserError("\n".join(start + _explain(model, key, by_key[key]) for key in keys[:10]))


def nested_model(annotation: Any) -> type[BaseModel] | None:
    """Return the settings class inside an annotation such as `tuple[Group, ...]`, if there is one."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    for argument in typing.get_args(annotation):
        if model := nested_model(argument):
            return model
    return None


def _key(fault: ErrorDetails, table: str) -> str:
    """Spell the location of a fault as the user would write it, such as `groups[2].name`."""
    key = table
    for part in fault["loc"]:
        if isinstance(part, int):
            key += f"[{part + 1}]"
        elif not re.match(r"constrained-|function-|\w+\[|(float|int|str|bool)$", part):  # pydantic's tags for unions
            key += f".{part}" if key else part
    return key


def _explain(model: type[BaseModel], key: str, faults: list[ErrorDetails]) -> str:
    """Reword pydantic's faults for one key as a sentence about the settings file."""
    fault = faults[0]
    if fault["type"] == "extra_forbidden":
        for part in fault["loc"][:-1]:
            if isinstance(part, str) and part in model.model_fields:
                model = nested_model(model.model_fields[part].annotation) or model
        return f"there is no setting '{key}'. {suggest(str(fault['loc'][-1]), model.model_fields)}"
    if fault["type"] == "missing":
        return f"the setting '{key}' is missing. Add it."
    if fault["type"] == "value_error":
        sentence = fault["msg"].removeprefix("Value error, ")
        if not sentence.endswith("?"):
            sentence += "."
        return f"{key}: {sentence}" if key else sentence
    wanted = ", or ".join(dict.fromkeys(each["msg"].partition(", unable to")[0] for each in faults))
    wanted = wanted.replace("or Input should be", "or").replace("Input should", "it should")
    wanted = wanted.replace("Tuple", "The list").replace("tuple", "list").replace("dictionary", "table")
    return f"{key} = {textwrap.shorten(repr(fault['input']), 80)} is not allowed: {wanted}."


def read_toml(path: Path) -> tuple[dict[str, Any], int]:
    """Return the values of a TOML file and the number of its format. A format newer than this vplab's is refused."""
    try:
        data = tomllib.loads(read_text(path, limits.SETTINGS_BYTES))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, numbers take a decimal point, "
            "switches are true or false, and a Windows path goes in 'single quotes'."
        ) from None
    version = data.pop("format", 1)
    if type(version) is not int or version < 1:
        meant = re.fullmatch(r"\s*([1-9][0-9]{0,3})(\.0)?\s*", str(version))
        advice = f"Write format = {meant[1]}" if meant else f"For today's layout, write format = {FORMAT}"
        written = textwrap.shorten(toml_value(version), 40)
        raise UserError(f"{path} has format = {written}. {advice}, as a whole number with no quotes.")
    check_format(path, version)
    return data, version


def read_settings(model: type[Model], path: Path) -> Model:
    """Read and validate a TOML file."""
    data, _ = read_toml(path)
    return validate(model, data, path)


def to_toml(settings: BaseModel, heading: str) -> str:
    """Write settings as TOML, with each setting's description as a comment above it."""
    document = tomlkit.document()
    _add_comment(document, heading)
    document["format"] = FORMAT
    document.add(tomlkit.nl())
    _add_settings(document, settings)
    return tomlkit.dumps(document)


def toml_value(value: Any) -> str:
    """Write one value in TOML's inline form."""
    return _inline(value).as_string()


def _inline(value: Any) -> Item:
    """Convert a value for tomlkit by way of an array, within which it writes tables inline."""
    array = tomlkit.array()
    array.append(value)
    item: Item = tomlkit.item(array[0])  # the array hands back true or false as a plain bool
    return item


def _add_comment(table: tomlkit.TOMLDocument | Table, text: str | None) -> None:
    for line in textwrap.wrap(" ".join((text or "").split()), _COMMENT_WIDTH):
        table.add(tomlkit.comment(line))


def _add_settings(table: tomlkit.TOMLDocument | Table, settings: BaseModel) -> None:
    """Add the plain settings, and then a table for each nested one. A setting that is unset becomes a comment."""
    fields = type(settings).model_fields
    values = settings.model_dump(mode="json", exclude_none=True)
    nested = [name for name in fields if isinstance(getattr(settings, name), BaseModel)]
    for name, field in fields.items():
        if name in nested:
            continue
        _add_comment(table, field.description)
        if name in values:
            table[name] = _inline(values[name])
        else:
            table.add(tomlkit.comment(f"{name} ="))
    for name in nested:
        inner = tomlkit.table()
        _add_settings(inner, getattr(settings, name))
        table.add(tomlkit.nl())
        _add_comment(table, fields[name].description)
        table[name] = inner
        inner.trivia.indent = ""  # or a blank line would part the heading from its comment

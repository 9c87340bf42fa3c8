"""The scenes and the questions of a task that writes its own, as they stand in study.toml."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator
from vplab_core import limits
from vplab_core.settings import Name, Proportion, Settings, Text, Texts

from vplab_course.earlier import is_earlier
from vplab_course.trial_settings import Duration, FeedbackKind, Key

LEVEL_WORDS = ("level", "+level", "-level")
SAME = "same"
SCENE_FIELDS = ("duration_s", "show", "fixation")
"""Those that can be set. A scene and a stimulus may share a name, since they share no field."""


class FieldPath(NamedTuple):
    """What NAME.FIELD names."""

    name: str
    field: str
    """That of an array's item has two parts."""
    of_scene: bool

    def __str__(self) -> str:
        return f"{self.name}.{self.field}"

    @property
    def last(self) -> str:
        """The field's last part, which ends in its unit."""
        return self.field.rpartition(".")[2]

    @property
    def column(self) -> str:
        """Its name in a table."""
        return str(self).replace(".", "_")


def flattened(table: Any, prefix: str = "") -> Any:
    """Return a table with a key "target.contrast" for each value, however deep TOML has nested it."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and not is_earlier(value):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _as_texts(given: Any) -> Any:
    """Let a rating be written as [1, 2, 3]."""
    return [str(item) if type(item) in (int, float) else item for item in given] if isinstance(given, list) else given


FieldChanges = Annotated[dict[str, Any], BeforeValidator(flattened)]
"""Values by NAME.FIELD, where NAME is that of a stimulus or of a scene."""
Choice = Annotated[str, Field(min_length=1, max_length=60)]


class SceneEntry(Settings):
    """One scene."""

    name: Name
    """Its name in `set`, and in the column of its onset."""
    duration_s: Duration | None = None
    """Rounded to whole frames. It may be left out if `set` gives it."""
    since: Name | None = None
    """An earlier scene, from whose onset the duration counts. With the target's, a blank's duration is the SOA."""
    show: Texts = ()
    """The names of its stimuli. They add in contrast. One that several scenes show has the same noise in each."""
    fixation: Literal["dark", "light", "none"] | None = None
    """The fixation point. Unset it is "dark", or "none" from the first to the last scene with a stimulus under it."""
    exact: bool | None = None
    """Repeat the trial if a frame is dropped here. Unset, true from the first to the last scene with a stimulus."""
    fixate: bool = True
    """Whether tracked gaze must stay on the fixation point."""

    def with_fields(self, changes: dict[str, Any]) -> Self:
        """Return a copy with changes. A lone name to show needs no list around it."""
        if "show" in changes:
            show = changes["show"]
            changes = changes | {"show": tuple(show) if isinstance(show, list | tuple) else (show,)}
        return self.model_copy(update=changes) if changes else self


class QuestionEntry(Settings):
    """One question. They are asked in the order in which they are written."""

    choices: Annotated[tuple[Choice, ...], BeforeValidator(_as_texts), Field(min_length=2, max_length=limits.CHOICES)]
    """The answers' names, in tables and on the screen. A rating's run from the lowest to the highest."""
    set: FieldChanges = {}
    """For NAME.FIELD, a list with its value when each choice is the right one. With none, the question is a rating."""
    text: Text = ""
    """Shown while the answer is awaited, with the keys."""
    answer: Literal["keys", "click"] | None = None
    """Unset, trial.answer."""
    keys: Annotated[tuple[Key, ...], BeforeValidator(_as_texts)] | None = None
    """One for each choice. Unset, the choices themselves if they are keys, or trial.keys for two, or else 1, 2, 3…"""
    click_on: Literal["labels", "pictures"] | None = None
    """Unset, pictures if the choices differ in one stimulus's own look, and else labels."""
    opens: Name | None = None
    """The scene from whose onset a key counts and is timed. Unset, once the scenes and earlier questions are over."""
    response_s: Duration | None = None
    """Unset, trial.response_s."""
    check: bool = False
    """It is scored, but moves no track. After a wrong answer the trial does not count, and comes again."""
    signal: Choice | None = None
    """Of two choices, the one that means "present" or "different". With constant levels, the measure is then d′."""
    feedback: FeedbackKind | None = None
    """Unset, trial.feedback. A rating has none."""
    feedback_valid: Proportion | None = None
    """Unset, trial.feedback_valid."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.choices)
        if len({choice.casefold() for choice in self.choices}) < count:
            raise ValueError("choices has a name twice; give each its own")
        for path, values in self.set.items():
            if not isinstance(values, list) or len(values) != count:
                given = f"has {len(values)} values" if isinstance(values, list) else "is no list"
                raise ValueError(f"set.{path} {given}, and there are {count} choices; give a list with one for each")
        if self.keys is not None:
            if len(self.keys) != count:
                raise ValueError(f"keys has {len(self.keys)} keys, and there are {count} choices; give one for each")
            if twice := [key for key in self.keys if self.keys.count(key) > 1]:
                raise ValueError(f"keys has '{twice[0]}' for two choices; give each choice its own")
            if "space" in self.keys:
                raise ValueError("keys has the space bar, which goes on from a text; use another")
        if self.signal is not None and (count != 2 or self.signal not in self.choices or self.check):
            raise ValueError("signal names one of the two choices of the main question; change or remove it")
        if not self.set and (self.check or self.signal or self.feedback not in (None, "none")):
            raise ValueError("with no set it is a rating, with no check, signal or feedback; add a set")
        return self


class ScriptSettings(Settings):
    """The keys of a task that writes its own trial."""

    scenes: tuple[SceneEntry, ...] = Field(min_length=1, max_length=limits.SCENES)
    """The scenes, in order."""
    stimuli: dict[Name, Any] = Field(min_length=1, max_length=limits.ELEMENTS)
    """Each stimulus by its name, as a table of its keys. [stimulus] gives defaults to those that have the field."""
    set: FieldChanges = {}
    """For NAME.FIELD of a stimulus or a scene, its value on every trial. A value here, in `vary` or in a question's
    `set` is a constant, "level", "+level" or "-level" (added to its own value), or "same"."""
    questions: dict[Name, QuestionEntry] = Field(min_length=1, max_length=limits.QUESTIONS)
    """Each question by its name."""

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
"""The fields of a scene that `set` can change. No stimulus has these, so a scene and a stimulus may share a name."""


class FieldPath(NamedTuple):
    """The field of a stimulus or a scene that study.toml names as NAME.FIELD."""

    name: str
    field: str
    """The field's name. For an array's item it has two parts, such as "odd.contrast"."""
    of_scene: bool

    def __str__(self) -> str:
        return f"{self.name}.{self.field}"

    @property
    def last(self) -> str:
        """The field's last part, which ends in its unit."""
        return self.field.rpartition(".")[2]

    @property
    def column(self) -> str:
        """The name of the field's column in a table."""
        return str(self).replace(".", "_")


def flattened(table: Any, prefix: str = "") -> Any:
    """Return a table with a dotted key, such as "target.contrast", for each value, however deeply TOML nested it."""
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
    """One scene, as study.toml writes it."""

    name: Name
    """The scene's name, by which `set` refers to it. It also names the column that records the scene's onset."""
    duration_s: Duration | None = None
    """The scene's duration, which is rounded to whole frames. It may be left out if `set` gives it."""
    since: Name | None = None
    """An earlier scene, from whose onset this scene's duration is counted. For example, if a blank before a mask counts
    from the target's scene, its duration is the SOA."""
    show: Texts = ()
    """The names of the stimuli that the scene shows. Where they overlap, their contrasts add. A stimulus that several
    scenes show has the same noise in each."""
    fixation: Literal["dark", "light", "none"] | None = None
    """The fixation point: "dark", "light" or "none". If unset it is dark, but is hidden from the first to the last
    scene in which a stimulus lies under it."""
    exact: bool | None = None
    """Repeat the trial if a frame is dropped in this scene. If unset, this is true from the first to the last scene
    with a stimulus, and in a scene whose duration is the level."""
    fixate: bool = True
    """Whether tracked gaze must stay on the fixation point."""

    def with_fields(self, changes: dict[str, Any]) -> Self:
        """Return a copy with changes. `show` may be given as a single name."""
        if "show" in changes:
            show = changes["show"]
            changes = changes | {"show": tuple(show) if isinstance(show, list | tuple) else (show,)}
        return self.model_copy(update=changes) if changes else self


class QuestionEntry(Settings):
    """A question that the observer is asked after the scenes. Questions are asked in their written order."""

    choices: Annotated[tuple[Choice, ...], BeforeValidator(_as_texts), Field(min_length=2, max_length=limits.CHOICES)]
    """The names of the possible answers, in tables and on the screen. List a rating's from lowest to highest."""
    set: FieldChanges = {}
    """What makes each choice the right one. For each NAME.FIELD, give a list with its value for each choice. A question
    with no `set` is a rating, which has no right answer."""
    text: Text = ""
    """The text that is shown, with the keys, while the answer is awaited."""
    answer: Literal["keys", "click"] | None = None
    """Whether the question is answered with "keys" or with a "click". If unset, trial.answer applies."""
    keys: Annotated[tuple[Key, ...], BeforeValidator(_as_texts)] | None = None
    """One key for each choice. If unset, choices that are names of keys are their own keys. Otherwise two choices use
    trial.keys, and more use the digits 1, 2, 3 and so on."""
    click_on: Literal["labels", "pictures"] | None = None
    """Whether the observer clicks on "labels" or on "pictures" of the choices. If unset, pictures are used where the
    choices differ only in the appearance of one stimulus, and the question has no signal."""
    opens: Name | None = None
    """The scene from whose onset a key press counts and is timed. If unset, the question opens once the scenes and any
    earlier questions are over."""
    response_s: Duration | None = None
    """The time allowed for the answer. If unset, trial.response_s applies."""
    check: bool = False
    """Make the question a check, such as a letter at fixation. It is scored, but does not affect the level. After a
    wrong answer the trial does not count, and is repeated later."""
    signal: Choice | None = None
    """Which of two choices means "present" or "different". With constant stimuli, the task is then measured by d′."""
    feedback: FeedbackKind | None = None
    """How feedback on this question is given. If unset, trial.feedback applies. A rating has no feedback."""
    feedback_valid: Proportion | None = None
    """The probability that this question's feedback is true. If unset, trial.feedback_valid applies."""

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
    """The settings of a task that lists its own scenes, stimuli and questions."""

    scenes: tuple[SceneEntry, ...] = Field(min_length=1, max_length=limits.SCENES)
    """The scenes of a trial, in order. A scene is what the screen shows for one part of the trial."""
    stimuli: dict[Name, Any] = Field(min_length=1, max_length=limits.ELEMENTS)
    """A table of settings for each stimulus, under a name that you choose. A setting in [stimulus] is a default for
    every stimulus that has that field."""
    set: FieldChanges = {}
    """Values that apply on every trial, each for the NAME.FIELD of a stimulus or a scene. Here, in `vary` and in a
    question's `set`, a value can be a constant, "level" for the trial's level, "+level" or "-level" to add the level to
    the field's own value or subtract it, or "same" to leave the field as it is."""
    questions: dict[Name, QuestionEntry] = Field(min_length=1, max_length=limits.QUESTIONS)
    """A table for each question, under a name that you choose."""

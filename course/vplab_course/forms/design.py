"""The design of the short form: conditions, groups and transfer tests.

The names of network variants hash these fields, and format 1 stores them. Add none, and change no default.
"""

import itertools
import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from vplab_core import limits
from vplab_core.errors import choose, suggest
from vplab_core.settings import Name, Settings
from vplab_stimuli.gabor import Carrier
from vplab_stimuli.geometry import Point, polar

from vplab_course.groups import Group, Groups, check_distinct

TRAINING = "training"
Value = float | Literal["random"]
Offset = Annotated[float, Field(gt=0, le=45)]


class Condition(Settings):
    """Everything about a stimulus but its tilt from the reference."""

    frequency_cpd: float = Field(1.7, gt=0, le=60)
    """Spatial frequency, in cycles per degree."""
    contrast: float = Field(0.5, gt=0, le=1)
    """The peak's increment over the background. 0.5 matches the authors' image; 0.1 is the literal 43.4 cd/m²."""
    phase_deg: Value = "random"
    """The carrier's phase, or "random" for a new one on each trial."""
    size_deg: float = Field(3.1, ge=0.1, le=40)
    """The diameter: six standard deviations of the envelope."""
    eccentricity_deg: float = Field(12.4, ge=0, le=60)
    """Distance from the fixation point."""
    direction_deg: float = Field(-20.0, ge=-360, le=360)
    """Direction from the fixation point, counterclockwise from rightward: negative is below the horizontal."""
    reference_shift_deg: float = Field(0.0, ge=-180, le=180)
    """Rotation of the reference, and of the stimulus with it, from the person's own reference."""

    @property
    def position_deg(self) -> Point:
        """The centre, relative to the fixation point."""
        return polar(self.eccentricity_deg, self.direction_deg)


def _check_features(features: Any) -> Any:
    """Refuse an unknown name before its value is looked at, for the name is then the mistake."""
    if not isinstance(features, dict):
        return features
    for feature in features:
        if feature in TiltGroup.model_fields:
            raise ValueError(f"'{feature}' belongs to a group, not to [stimulus]. To change it, write the long form")
        if feature not in Condition.model_fields:
            hint = suggest(feature, Condition.model_fields)
            raise ValueError(f"there is no feature '{feature}'. {hint}".rstrip("."))
    return features


def _check_value(feature: str, value: Value) -> None:
    try:
        Condition.model_validate({feature: value})
    except ValidationError as error:
        raise ValueError(f"{feature} = {value!r} is not allowed: {error.errors()[0]['msg'].lower()}") from None


class TiltGroup(Group):
    """People or networks that are trained alike."""

    offsets_deg: tuple[Offset, ...] = Field(min_length=1, max_length=100)
    """Tilts from the reference. Each is shown clockwise and counterclockwise."""
    vary: dict[str, Annotated[tuple[Value, ...], Field(min_length=1)]] = {}
    """Features of [stimulus] and the values that they take in training. All combinations are interleaved."""

    _known = field_validator("vary", mode="before")(_check_features)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if math.prod(map(len, self.vary.values())) > limits.CONDITIONS:
            raise ValueError(f"vary gives more than the limit of {limits.CONDITIONS} conditions; use fewer values")
        for name, values in {"offsets_deg": self.offsets_deg, **self.vary}.items():
            if len(set(values)) < len(values):
                raise ValueError(f"{name} has a value twice; give each once")
        for feature, values in self.vary.items():
            for value in values:
                _check_value(feature, value)
        return self

    @property
    def signed_offsets_deg(self) -> list[float]:
        """All non-zero offsets in rising order. Positive is counterclockwise."""
        return sorted(sign * offset for offset in self.offsets_deg for sign in (-1, 1))

    @property
    def varied(self) -> bool:
        """Whether training has more than one condition."""
        return any(len(values) > 1 for values in self.vary.values())


class TransferTest(Settings):
    """A named change of condition, shown after training."""

    name: Name
    """The test's name: its stage, and the `si_<name>` column of the tables."""
    change: dict[str, Value] = Field(min_length=1)
    """The features of [stimulus] that change. The others stay as in the group's training."""

    _known = field_validator("change", mode="before")(_check_features)

    @field_validator("change")
    @classmethod
    def _check(cls, change: dict[str, Value]) -> dict[str, Value]:
        for feature, value in change.items():
            _check_value(feature, value)
        return change


class Design(Groups[TiltGroup]):
    """Groups that judge a Gabor's tilt, and the tests that follow their training."""

    carrier: Carrier = "monopolar"
    """The Gabor's carrier: "monopolar" (a squared half-wave), "half-wave" or "bipolar"."""
    reference_frequency_cpd: float = Field(2.56, gt=0, le=60)
    """The reference's spatial frequency, in every stage."""
    stimulus: Condition = Condition()
    """The base condition, which groups vary and transfer tests change."""
    groups: tuple[TiltGroup, ...] = Field(min_length=1, max_length=limits.GROUPS)
    """The groups."""
    tests: tuple[TransferTest, ...] = Field((), max_length=limits.TESTS)
    """The transfer tests, in the order of their sessions."""

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        check_distinct("tests", self.stages)
        return self

    @property
    def stages(self) -> list[str]:
        """Training, then each test."""
        return [TRAINING, *(test.name for test in self.tests)]

    def conditions(self, group: TiltGroup, stage: str = TRAINING) -> list[Condition]:
        """Return the distinct conditions that a group sees in a stage."""
        changes: dict[str, dict[str, Value]] = {TRAINING: {}} | {test.name: test.change for test in self.tests}
        change = changes[choose("stage", stage, changes)]
        trained = (dict(zip(group.vary, values, strict=True)) for values in itertools.product(*group.vary.values()))
        return list(dict.fromkeys(self.stimulus.model_copy(update=features | change) for features in trained))

    def design_data(self, *groups: TiltGroup) -> dict[str, Any]:
        """Return the design alone as JSON data, with only `groups` in it."""
        data = self.model_dump(mode="json", include=set(Design.model_fields))
        # Whether a group is a control changes nothing that it is shown.
        return data | {"groups": [group.plain() | {"control": False} for group in groups]}

"""study.toml: the design in either form, and each package's part of the settings."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from vplab_analysis.settings import AnalysisSettings
from vplab_core.errors import UserError
from vplab_core.settings import Settings, nested_model, read_toml, validate
from vplab_course.forms.long import LongForm
from vplab_course.forms.short import ShortForm
from vplab_course.planted import PlantedAccuracy
from vplab_course.trial import TrialSettings
from vplab_experiment.instructions import Instructions, PaperInstructions
from vplab_model.invariance.settings import InvarianceSettings
from vplab_model.learning.settings import NetworkSettings
from vplab_model.observers.settings import ModelSettings
from vplab_model.settings import ComputeSettings
from vplab_participants.pay import PaySettings
from vplab_stimuli.gabor import Gabor


class CommonSettings(Settings):
    """What a study has beside its design."""

    name: str = Field("vplab study", min_length=1, max_length=200)
    """The title of the report and of the dataset."""
    seed: int = Field(0, ge=0)
    """Seeds assignment and schedules, and names the backup. `vplab init` draws it; leave it as it is."""
    pay: PaySettings = PaySettings()
    """Pay, for the time that `vplab run` is running."""
    instructions: Instructions = Instructions()
    """The words on the screen. Translate them freely; they may change while a study runs. The short form's welcome
    explains the paper's task."""
    analysis: AnalysisSettings = AnalysisSettings()
    """The report's statistics."""
    network: NetworkSettings = NetworkSettings()
    """The two-stream network of `vplab simulate`."""
    models: ModelSettings = ModelSettings()
    """The models of `vplab simulate --observer`, which take the people's course."""
    invariance: InvarianceSettings = InvarianceSettings()
    """The CNN study of `vplab invariance`."""
    compute: ComputeSettings = ComputeSettings()
    """How networks are computed."""


class ShortStudy(CommonSettings, ShortForm):
    """A study in the short form."""

    instructions: PaperInstructions = PaperInstructions()


class LongStudy(CommonSettings, LongForm):
    """A study in the long form."""


StudySettings = ShortStudy | LongStudy
_BY_FORM = ("groups", "stimulus", "trial", "observer")
"""The tables that both forms have, with other keys."""
_ONE_FORM = (
    "Remove one set. The long form can say all that the short one can, with [tasks.NAME] and [[stages]]: "
    "`vplab init --preset keyboard` starts one."
)


def _keys(study: type[BaseModel], tables: dict[str, type[BaseModel]]) -> set[str]:
    keys = set(study.model_fields)
    for table in _BY_FORM:
        model = tables.get(table) or nested_model(study.model_fields[table].annotation)
        keys |= {f"{table}.{key}" for key in (model.model_fields if model else ())}
    return keys


def _written_keys(data: dict[str, Any]) -> list[str]:
    keys = list(data)
    for table in _BY_FORM:
        entries = data[table] if isinstance(data.get(table), list) else [data.get(table)]
        keys += [f"{table}.{key}" for entry in entries if isinstance(entry, dict) for key in entry]
    return list(dict.fromkeys(keys))


def study_settings(data: dict[str, Any], place: Path | str) -> StudySettings:
    """Validate a study in the form that its keys belong to."""
    short_keys = _keys(ShortStudy, {})
    long_keys = _keys(LongStudy, {"stimulus": Gabor, "trial": TrialSettings})
    long_keys |= {f"observer.{key}" for key in PlantedAccuracy.model_fields}
    written = _written_keys(data)
    short = [key for key in written if key in short_keys - long_keys]
    long = [key for key in written if key in long_keys - short_keys]
    if short and long:
        both = f"{', '.join(short)} of the short form, and {', '.join(long)} of the long form"
        raise UserError(f"{place} mixes the two forms: {both}. {_ONE_FORM}")
    if long:
        return validate(LongStudy, data, place)
    return validate(ShortStudy, data, place)


def read_study(path: Path) -> StudySettings:
    """Read and validate a study.toml."""
    return study_settings(read_toml(path), path)

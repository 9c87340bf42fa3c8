"""study.toml: the design, and each package's part of the settings."""

from pathlib import Path

from pydantic import Field
from vplab_analysis.settings import AnalysisSettings
from vplab_core.settings import read_toml, validate
from vplab_course.design import Design
from vplab_experiment.instructions import Instructions
from vplab_experiment.web.settings import OnlineSettings
from vplab_model.networks.settings import NetworkSettings
from vplab_model.observers.settings import ModelSettings
from vplab_model.replications.biscione.settings import InvarianceSettings
from vplab_model.settings import ComputeSettings
from vplab_participants.enrolment import EnrolmentSettings
from vplab_participants.pay import PaySettings
from vplab_participants.upgrade.study import upgraded_study


class StudySettings(Design):
    """A design, with all that a study has beside it."""

    name: str = Field("vplab study", min_length=1, max_length=200)
    """The title of the report and of the dataset."""
    seed: int = Field(0, ge=0)
    """Seeds assignment and schedules, and names the backup. `vplab init` draws it; leave it as it is."""
    blind: bool = False
    """No message or screen of the operator's shows a person's group. The files and the report still do."""
    enrolment: EnrolmentSettings = EnrolmentSettings()
    """Who may take part, and what is recorded of them."""
    pay: PaySettings = PaySettings()
    """Pay, for the time of each sitting."""
    instructions: Instructions = Instructions()
    """The words on the screen. Translate them freely; they may change while a study runs."""
    online: OnlineSettings = OnlineSettings()
    """Sessions in a browser, through `vplab serve`."""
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


def read_study(path: Path) -> StudySettings:
    """Read and validate a study.toml."""
    return validate(StudySettings, upgraded_study(*read_toml(path), place=path), path)

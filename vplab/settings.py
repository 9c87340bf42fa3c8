"""The settings in study.toml: the design, and each package's own tables."""

import functools
import pickle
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
    """All of a study.toml: the design, and the settings for running, modelling and analysing it."""

    name: str = Field("vplab study", min_length=1, max_length=200)
    """The title of the report and of the dataset."""
    seed: int = Field(0, ge=0)
    """The random seed from which people are assigned to groups and their trials are ordered. It is also part of the
    backup's name. `vplab init` draws it, and you should leave it as it is."""
    blind: bool = False
    """Whether each person's group is hidden in all messages and screens that the experimenter sees. The data files and
    the report still show it."""
    enrolment: EnrolmentSettings = EnrolmentSettings()
    """Who may take part, and what is recorded of them."""
    pay: PaySettings = PaySettings()
    """What people are paid for the time that they spend in sessions."""
    instructions: Instructions = Instructions()
    """The texts that participants read on the screen. You may translate them, and may change them while a study
    runs."""
    online: OnlineSettings = OnlineSettings()
    """The settings for sessions that people take in a web browser, through `vplab serve`."""
    analysis: AnalysisSettings = AnalysisSettings()
    """How the report's statistics are computed."""
    network: NetworkSettings = NetworkSettings()
    """The two-stream network of Manenti et al. (2023), which `vplab simulate` trains and probes."""
    models: ModelSettings = ModelSettings()
    """The model observers of `vplab simulate --observer`, which take the same course as people."""
    invariance: InvarianceSettings = InvarianceSettings()
    """The study of invariance in convolutional networks (Biscione and Bowers, 2022), which `vplab invariance` runs."""
    compute: ComputeSettings = ComputeSettings()
    """How the networks use your computer or cluster."""


def read_study(path: Path) -> StudySettings:
    """Read and validate a study.toml."""
    return _validated(pickle.dumps(upgraded_study(*read_toml(path), place=path)), path)


@functools.lru_cache(maxsize=1)
def _validated(pickled_values: bytes, path: Path) -> StudySettings:
    """Check a design once for as long as it stays the same. Each method of a `Study` reads it anew."""
    return validate(StudySettings, pickle.loads(pickled_values), path)

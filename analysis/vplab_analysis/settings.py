"""Settings of the report."""

from typing import Literal

from pydantic import Field
from vplab_core.settings import Settings


class AnalysisSettings(Settings):
    """The report's statistics."""

    tests: Literal["pooled", "paper"] = "pooled"
    """"pooled" tests each group's improvement and pooled index, and compares groups by Welch's ANOVA. "paper" adds the
    tests of Manenti et al. to the report, which are then those of `power`: each person's LI and SI, by permutation and
    by the ANOVA of aligned ranks (ART)."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of every test."""
    lapse: float = Field(0.02, ge=0, lt=0.5)
    """The fixed lapse rate of the Weibull fits."""
    layer_step: int = Field(100, ge=1)
    """Layers are reported at the checkpoint nearest to this step. The paper's is 100."""

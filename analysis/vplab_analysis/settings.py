"""Settings of the report."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from vplab_core.settings import Name, Settings


class Primary(Settings):
    """The contrast that a study stands on. A task's name by itself is short for { task = NAME }."""

    task: Name | None = None
    """Unset, the trained task."""
    quantity: Literal["improvement", "specificity", "index", "score"] | None = None
    """What is tested. "specificity" sets an untrained task against the trained one. "index" is the transfer index, or
    without a pre-test SI. Unset, it is the task's own change, or between groups the index if there is one."""
    group: Name | None = None
    """Test this group against 0. Unset, a trained task's groups are averaged."""
    between: str | None = None
    """Or compare the groups: by "group", by a factor, or by an interaction such as "precision:variability"."""

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        return {"task": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.group and self.between:
            raise ValueError("it tests one group or compares them; remove group or between")
        if self.quantity == "score" and not self.between:
            raise ValueError('a score can only be compared; add between = "group"')
        return self


class AnalysisSettings(Settings):
    """The report's statistics."""

    tests: Literal["pooled", "paper"] = "pooled"
    """"pooled" tests each group's improvement and pooled index, and compares groups by Welch's ANOVA. "paper" adds the
    tests of Manenti et al. to the report and to `power`: each person's LI and SI, by permutation and by the ANOVA of
    aligned ranks (ART)."""
    primary: Primary = Primary()
    """The one test of the headline that is not adjusted. Unset, the trained task's improvement, net of any controls."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The level of every test."""
    lapse: float = Field(0.02, ge=0, lt=0.5)
    """The fixed lapse rate of the Weibull fits."""
    layer_step: int = Field(100, ge=1)
    """Layers are reported at the checkpoint nearest to this step. The paper's is 100."""


class PowerOptions(Settings):
    """The options of `vplab power`."""

    per_group: Sequence[int] | None = None
    """The group sizes to list. Unset, 5, 7, 10 and the one that is needed."""
    target: float | None = Field(None, gt=0.05, lt=1)
    """The power that the primary contrast should have. Unset, 0.8, with no search beyond any per_group."""
    dropout: float = Field(0.0, ge=0, le=0.9)
    """The share of people who will not finish, such as 0.15."""
    studies: int = 1000
    """Simulated studies at each size."""
    seed: int = 0
    model: str | None = None
    """Plant the transfer that this model has predicted. With "fitted", the fitted model's learning is planted too."""

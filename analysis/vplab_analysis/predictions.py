"""What the model observers predict for the people's course, and where two models differ."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from vplab_core.errors import Damaged
from vplab_course.design import Design
from vplab_course.stages import OUTLIER_THRESHOLD
from vplab_participants.journals import soundness
from vplab_participants.journals.records import Person
from vplab_participants.runs import MENDED_MODEL, TWIN, RunResult

from vplab_analysis.measures.people import gather_people
from vplab_analysis.measures.person import ScoredPerson, score_person
from vplab_analysis.measures.sample import Sample
from vplab_analysis.statistics.effects import holm
from vplab_analysis.statistics.estimates import Estimate, Mean
from vplab_analysis.summaries import Quantity

Found = TypeVar("Found")
Mapper = Callable[[Callable[[tuple[Path, RunResult]], Any], Iterable[tuple[Path, RunResult]]], Iterable[Any]]
"""A function like `map`, which may spread the runs over several processes."""


class ComparedQuantity(NamedTuple):
    """One quantity of one task, on which people and models can be compared."""

    task: str
    trained: bool
    quantity: Quantity


class GroupEstimate(NamedTuple):
    """One group's estimate of a compared quantity."""

    estimate: Estimate
    mean: Mean
    """The same on the scale that is tested."""
    control: str | None = None
    """The untrained group whose change has been subtracted, if any."""


GroupEstimates = dict[ComparedQuantity, dict[str, GroupEstimate]]
"""The estimates of each compared quantity, by group."""


def estimates_of(sample: Sample) -> GroupEstimates:
    """Return each group's improvement and index on each task, in the task's main stage."""
    if sample.included.empty:
        return {}
    estimates: GroupEstimates = {}
    for finding in (finding for finding in sample.findings if finding.main):
        for quantity in (Quantity.IMPROVEMENT, Quantity.TRANSFER_INDEX, Quantity.SI):
            having = [each for each in finding.groups if each.estimate(quantity).n]
            if by_group := {
                each.group: GroupEstimate(each.estimate(quantity), each.means[quantity], each.control)
                for each in having
            }:
                estimates[ComparedQuantity(finding.task, finding.trained, quantity)] = by_group
    return estimates


def study_observer(
    function: Callable[[Person], Found], run: tuple[Path, RunResult], *, twin: bool = False
) -> Found | str:
    """Apply a function to the observer of a finished run, or to its twin, or return why the run is set aside."""
    folder, result = run
    with suppress(Damaged):
        observer = soundness.check(Person.read(folder / TWIN if twin else folder))
        sessions = result.details["twin_sessions" if twin else "sessions"]
        if len(observer.sessions) == sessions and all(each.finished for each in observer.sessions):
            return function(observer)
    return f"{folder} has lost or damaged records. Delete that folder, and run `vplab simulate --observer` again."


def _scored(run: tuple[Path, RunResult], lapse: float) -> tuple[ScoredPerson, ScoredPerson | None] | str:
    """Score a run's observer and its twin, if it has one, or return why the run is set aside."""
    score = functools.partial(score_person, outlier_threshold=OUTLIER_THRESHOLD, lapse=lapse)
    observer = study_observer(score, run)
    twin = study_observer(score, run, twin=True) if "twin_sessions" in run[1].details else None
    if isinstance(observer, str):
        return observer
    return twin if isinstance(twin, str) else (observer, twin)


@dataclass(frozen=True)
class ModelVariant:
    """The observers that share a model, its settings and a design."""

    results: list[RunResult]
    sample: Sample
    set_aside: list[str]
    """A sentence on each run whose records are lost or damaged."""
    net_of_twins: bool
    """Whether what the tests alone taught each observer's twin has been subtracted."""

    @classmethod
    def read(cls, done: Mapping[Path, RunResult], design: Design, lapse: float, each: Mapper = map) -> "ModelVariant":
        """Score one variant's runs, given by their folders. An untrained group takes the place of the twins."""
        results = list(done.values())
        scored = list(each(functools.partial(_scored, lapse=lapse), done.items()))
        pairs = [pair for pair in scored if not isinstance(pair, str)]
        twins = {observer.participant: twin.measures for observer, twin in pairs if twin}
        if sum(observer.untrained for observer, _ in pairs) > 1:
            twins = {}
        people = gather_people([observer for observer, _ in pairs], design, results[0].labels["variant"], twins)
        sample = Sample(results[0].labels["source"], version=1, people=people, design=design)
        return cls(results, sample, [why for why in scored if isinstance(why, str)], net_of_twins=bool(twins))

    @property
    def name(self) -> str:
        """The variant's name."""
        return str(self.results[0].labels["variant"])

    @property
    def design(self) -> str:
        """The hash of the design that the observers were run with."""
        return str(self.results[0].settings["design"])

    @property
    def is_older(self) -> bool:
        """Whether the runs used the model's first revision, in which tasks that judge one field share a read-out."""
        return is_older(self.results[0].settings)

    @property
    def is_fitted(self) -> bool:
        """Whether the model's parameters were fitted to people."""
        return "fitted_to" in self.results[0].settings

    @property
    def unseen(self) -> dict[str, str]:
        """For each task that some or all observers could not take, the reason."""
        return {task: why for result in self.results for task, why in result.details["unseen"].items()}

    @property
    def above_stated(self) -> list[str]:
        """The tasks in which some observer's first threshold stayed above the one that the settings state."""
        return list(dict.fromkeys(task for result in self.results for task in result.details["above_stated"]))

    @functools.cached_property
    def estimates(self) -> GroupEstimates:
        """The improvements and indices that the variant predicts."""
        return estimates_of(self.sample)


def is_older(settings: Mapping[str, Any]) -> bool:
    """Tell whether a run's settings are those of the model's first revision."""
    return not MENDED_MODEL.items() <= settings.items()


def variants_of(done: Mapping[Path, RunResult], design: Design, lapse: float, each: Mapper = map) -> list[ModelVariant]:
    """Sort runs into variants, with those of the most runs first."""
    by_name: dict[str, dict[Path, RunResult]] = {}
    for folder, result in done.items():
        by_name.setdefault(result.labels["variant"], {})[folder] = result
    return [ModelVariant.read(runs, design, lapse, each) for runs in sorted(by_name.values(), key=len, reverse=True)]


def transfer_quantities(estimates: Sequence[GroupEstimates]) -> Iterator[ComparedQuantity]:
    """Yield a quantity for each untrained task that all have: its index if there is one, and else its improvement."""
    untrained = [compared for compared in estimates[0] if not compared.trained]
    shared = [compared for compared in untrained if all(compared in each for each in estimates)]
    for _, of_task in itertools.groupby(shared, lambda compared: compared.task):
        yield list(of_task)[-1]


class ModelContrast(NamedTuple):
    """Two models' predictions of transfer in one group."""

    quantity: ComparedQuantity
    group: str
    first: Estimate
    second: Estimate
    p_holm: float
    """The p of Welch's test, adjusted by Holm's method over all contrasts of the two models."""


def contrasts(first: GroupEstimates, second: GroupEstimates) -> list[ModelContrast]:
    """Compare two models wherever both have an interval. The clearest difference comes first."""
    unadjusted = []
    for compared in transfer_quantities([first, second]):
        for group, one in first[compared].items():
            other = second[compared].get(group)
            if other and one.mean.has_error and other.mean.has_error:
                p = (one.mean - other.mean.of_other_people()).estimate().p
                unadjusted.append(ModelContrast(compared, group, one.estimate, other.estimate, p_holm=p))
    unadjusted.sort(key=lambda contrast: contrast.p_holm)
    adjusted = holm([contrast.p_holm for contrast in unadjusted])
    return [contrast._replace(p_holm=float(p)) for contrast, p in zip(unadjusted, adjusted, strict=True)]

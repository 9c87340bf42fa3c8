"""The models that took the people's course: their results, and where they part from each other."""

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


class ComparedQuantity(NamedTuple):
    """One figure that people and models can be compared on."""

    task: str
    trained: bool
    quantity: Quantity


class GroupEstimate(NamedTuple):
    """One group's."""

    estimate: Estimate
    mean: Mean
    """On the scale that is tested."""
    control: str | None = None
    """The untrained group that it is net of."""


GroupEstimates = dict[ComparedQuantity, dict[str, GroupEstimate]]
"""By group."""


def answers_of(sample: Sample) -> GroupEstimates:
    """Return each task's improvement and index, by its main stage."""
    if sample.included.empty:
        return {}
    answers: GroupEstimates = {}
    for finding in (finding for finding in sample.findings if finding.main):
        for quantity in (Quantity.IMPROVEMENT, Quantity.TRANSFER_INDEX, Quantity.SI):
            having = [each for each in finding.groups if each.estimate(quantity).n]
            if found := {
                each.group: GroupEstimate(each.estimate(quantity), each.means[quantity], each.control)
                for each in having
            }:
                answers[ComparedQuantity(finding.task, finding.trained, quantity)] = found
    return answers


def study_observer(
    function: Callable[[Person], Found], run: tuple[Path, RunResult], *, twin: bool = False
) -> Found | str:
    """Apply a function to the observer of a finished run, or to its twin, or say why they are set aside."""
    folder, result = run
    with suppress(Damaged):
        observer = soundness.check(Person.read(folder / TWIN if twin else folder))
        sessions = result.details["twin_sessions" if twin else "sessions"]
        if len(observer.sessions) == sessions and all(each.finished for each in observer.sessions):
            return function(observer)
    return f"{folder} has lost or damaged records. Delete that folder, and run `vplab simulate --observer` again."


def _scored(run: tuple[Path, RunResult], lapse: float) -> tuple[ScoredPerson, ScoredPerson | None] | str:
    """Score a run's observer and any twin."""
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
    net_of_twins: bool

    @classmethod
    def read(cls, done: Mapping[Path, RunResult], design: Design, lapse: float, each: Mapper = map) -> "ModelVariant":
        """Score one variant's runs, given by their folders. An untrained group takes the place of the twins."""
        results = list(done.values())
        found = list(each(functools.partial(_scored, lapse=lapse), done.items()))
        pairs = [pair for pair in found if not isinstance(pair, str)]
        twins = {observer.participant: twin.measures for observer, twin in pairs if twin}
        if sum(observer.untrained for observer, _ in pairs) > 1:
            twins = {}
        people = gather_people([observer for observer, _ in pairs], design, results[0].labels["variant"], twins)
        sample = Sample(results[0].labels["source"], version=1, people=people, design=design)
        return cls(results, sample, [why for why in found if isinstance(why, str)], net_of_twins=bool(twins))

    @property
    def name(self) -> str:
        """The variant's name."""
        return str(self.results[0].labels["variant"])

    @property
    def design(self) -> str:
        """The hash of the design that it took."""
        return str(self.results[0].settings["design"])

    @property
    def is_older(self) -> bool:
        """Whether it was run with the model as it was before its read-outs shared by likeness."""
        return is_older(self.results[0].settings)

    @property
    def is_fitted(self) -> bool:
        """Whether its values were fitted to people."""
        return "fitted_to" in self.results[0].settings

    @property
    def unseen(self) -> dict[str, str]:
        """Why a task was left out for some or all observers, by its name."""
        return {task: why for result in self.results for task, why in result.details["unseen"].items()}

    @property
    def above_stated(self) -> list[str]:
        """The tasks whose stated first threshold some observer could not reach."""
        return list(dict.fromkeys(task for result in self.results for task in result.details["above_stated"]))

    @functools.cached_property
    def answers(self) -> GroupEstimates:
        """What it predicts."""
        return answers_of(self.sample)


def is_older(settings: Mapping[str, Any]) -> bool:
    """Tell whether a run's settings are those of the older model."""
    return not MENDED_MODEL.items() <= settings.items()


def variants_of(done: Mapping[Path, RunResult], design: Design, lapse: float, each: Mapper = map) -> list[ModelVariant]:
    """Sort runs into variants, with those of the most runs first."""
    by_name: dict[str, dict[Path, RunResult]] = {}
    for folder, result in done.items():
        by_name.setdefault(result.labels["variant"], {})[folder] = result
    return [ModelVariant.read(runs, design, lapse, each) for runs in sorted(by_name.values(), key=len, reverse=True)]


def transfer_questions(answers: Sequence[GroupEstimates]) -> Iterator[ComparedQuantity]:
    """Yield one question on each untrained task that all have: its index if there is one, and else its improvement."""
    untrained = [question for question in answers[0] if not question.trained]
    shared = [question for question in untrained if all(question in each for each in answers)]
    for _, own in itertools.groupby(shared, lambda question: question.task):
        yield list(own)[-1]


class ModelContrast(NamedTuple):
    """Two models' predictions of transfer in one group."""

    question: ComparedQuantity
    group: str
    first: Estimate
    second: Estimate
    p_holm: float
    """Of Welch's test, over all contrasts of the two."""


def contrasts(first: GroupEstimates, second: GroupEstimates) -> list[ModelContrast]:
    """Compare two models wherever both have an interval. The clearest difference comes first."""
    found = []
    for question in transfer_questions([first, second]):
        for group, one in first[question].items():
            other = second[question].get(group)
            if other and one.mean.has_error and other.mean.has_error:
                p = (one.mean - other.mean.of_other_people()).estimate().p
                found.append(ModelContrast(question, group, one.estimate, other.estimate, p_holm=p))  # adjusted below
    found.sort(key=lambda contrast: contrast.p_holm)
    adjusted = holm([contrast.p_holm for contrast in found])
    return [contrast._replace(p_holm=float(p)) for contrast, p in zip(found, adjusted, strict=True)]

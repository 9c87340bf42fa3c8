"""What a power analysis assumes and what it finds, in sentences for a preregistration."""

from collections.abc import Iterator
from typing import NamedTuple

from vplab_core.errors import counted
from vplab_core.provenance import versions
from vplab_course.design import Design
from vplab_course.planted import Planted

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.power.sizing import Power, to_recruit
from vplab_analysis.report.phrases import joined, series


def _share(value: float) -> str:
    return f"{100 * value:.3g}%"


def _points(value: float) -> str:
    return f"{100 * value:.3g} points"


def _learning(design: Design, planted: Planted, grouping: Grouping) -> str:
    if planted.baseline is not None:
        text = (
            f"Accuracy starts at {_share(planted.baseline)} (SD {_points(planted.baseline_sd)} between people), and "
            f"training raises it towards a gain of {_points(planted.gain)} (SD {_points(planted.gain_sd)})"
        )
    else:
        in_d_prime = any(task.measure == "d_prime" for each in design.examples for task in each.course.trained_tasks)
        what = "the level at which d′ is 1" if in_d_prime else "the threshold"
        text = (
            f"Training lowers {what} by {_share(planted.improvement)} "
            f"(SD {_points(planted.improvement_sd)} between people)"
        )
    shares = [f"{_share(share)} of that{grouping.within(group)}" for group, share in planted.learning.items()]
    but = f", but there is only {series(shares)}" if shares else ""
    return f"{text}{but}. Each session brings {_share(planted.rate)} of what is left to learn."


def _transfer(design: Design, planted: Planted, grouping: Grouping) -> Iterator[str]:
    """Give the share for each untrained task, naming the groups only where they differ."""
    shares: dict[str, dict[float, dict[str, None]]] = {}
    for group, _, course in design.examples:
        for task in course.tasks if course.trained and group in grouping.names else ():
            if task.name not in course.trained:
                shares.setdefault(task.name, {}).setdefault(planted.transfer_to(task, course, group), {})[group] = None
    for name, by_share in shares.items():
        parts = [
            _share(share) + (f" in {series(map(grouping.called, groups))}" if len(by_share) > 1 else "")
            for share, groups in by_share.items()
        ]
        yield f"to “{design.title_of(name)}” is {', and '.join(parts)}"


def assumptions(design: Design, planted: Planted, grouping: Grouping) -> list[str]:
    """State the effects, and then the noise."""
    sentences = [_learning(design, planted, grouping)]
    if transfer := list(_transfer(design, planted, grouping)):
        sentences.append(f"The share that carries over {'; that '.join(transfer)} (SD {_points(planted.transfer_sd)}).")
    retest = _share(planted.retest_gain) if planted.baseline is None else _points(planted.retest_gain)
    from_tests = [f"a retest alone brings {retest}"] if planted.retest_gain else []
    from_tests += [f"a test teaches {_share(planted.test_learning)} as much as training"] * bool(planted.test_learning)
    sentences.append(f"With or without training, {series(from_tests)}." if from_tests else "The tests teach nothing.")
    day_sd = planted.day_sd or 0
    if planted.baseline is None:
        sentences.append(
            f"Thresholds vary with an SD of {planted.threshold_sd_log10:g} log10 units between people, "
            f"and of {day_sd:g} from day to day."
        )
    else:
        sentences.append(f"Accuracy varies with an SD of {_points(day_sd)} from day to day.")
    if all(task.main.signal is not None for each in design.examples for task in each.course.tasks):
        return [*sentences, f"On each trial, d′ is in proportion to the level, and c is {planted.criterion:g}."]
    trials = (
        f"Each trial follows a Weibull function with a slope of {planted.slope:g} and {_share(planted.lapse)} lapses."
    )
    return [*sentences, trials]


class SampleSize(NamedTuple):
    """What was asked of a power analysis, and what it found."""

    primary: str
    """The primary contrast, in words."""
    alpha: float
    target: float
    dropout: float
    studies: int
    seed: int
    groups: int
    size: int
    """The smallest that reaches the target, or else the largest that was simulated."""
    power: Power
    has_criterion: bool

    @property
    def needed(self) -> int | None:
        """The people to recruit for each group."""
        return to_recruit(self.size, self.dropout) if self.power.share >= self.target else None


def _conclusion(sized: SampleSize) -> str:
    each = " in each group" if sized.groups > 1 else ""
    power = sized.power
    found = (
        f"With {sized.size} people completing the study{each}, power was {power.share:.2f} "
        f"(95% CI {power.low:.2f} to {power.high:.2f})"
    )
    if sized.needed is None:
        return f"{found}, which falls short of our target of {sized.target:.2f}."
    allowing = f"Allowing for a dropout of {_share(sized.dropout)}, we" if sized.dropout else "We"
    in_all = f", {sized.needed * sized.groups} in all" if sized.groups > 1 else ""
    return joined(
        f"{found}, which meets our target of {sized.target:.2f}.",
        f"{allowing} will recruit {counted(sized.needed, 'person', 'people')}{each}{in_all}.",
        "People who miss the training criterion will be replaced." if sized.has_criterion else "",
    )


def paragraph(sized: SampleSize, assumed: list[str], origin: str) -> str:
    """Return the text for a preregistration. `origin` says where the effects come from."""
    return joined(
        f"We chose the sample size by simulation, with vplab {versions().get('vplab')} ({sized.studies:,} studies at "
        f"each size, seed {sized.seed}). Each simulated study had the planned sessions and trials, and was analysed as "
        f"the real one will be. The primary contrast is {sized.primary} at α = {sized.alpha:g}.",
        f"We assumed the following{origin}.",
        *assumed,
        _conclusion(sized),
    )

"""A power analysis: the share of simulated studies in which each test is significant, and a study's mean cost."""

import functools
import math
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from vplab_core import limits
from vplab_core.errors import UserError, listed
from vplab_core.system.memory import collector_paused
from vplab_core.system.output import ShowProgress
from vplab_core.system.workers import Helpers
from vplab_course.design import Design
from vplab_course.planted import Planted
from vplab_participants.pay import PaySettings

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.naming import in_words, method_of, name_of
from vplab_analysis.power.people import Recruit
from vplab_analysis.power.planned_tests import PapersTests, PValues, against_rivals, headline_p_values
from vplab_analysis.power.sizing import FEWEST, Power
from vplab_analysis.power.studies import PEOPLE_AT_ONCE, Simulator, first_people
from vplab_analysis.predictions import GroupEstimates
from vplab_analysis.settings import AnalysisSettings, Primary
from vplab_analysis.statistics.estimates import Z_95


@dataclass
class _Totals:
    """Sums over the simulated studies of one size."""

    significant: Counter[str] = field(default_factory=Counter)
    """The number of studies in which each test was significant. A test that never was has the entry 0."""
    primary: dict[str, str] = field(default_factory=dict)
    """The primary contrast's name in the table, with its description in words."""
    primary_significant: int = 0
    costs: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add_tests(self, p_values: PValues, alpha: float) -> None:
        """Count the significant tests."""
        self.significant.update({name: int(p <= alpha) for name, p in p_values})

    def add_costs(self, people: Sequence[Recruit], pay: PaySettings) -> None:
        """Count everyone who was run, whether they completed or not."""
        hours = sum(person.hours for person in people)
        bonuses = sum(pay.bonuses(person.training) for person in people)
        self.costs["people"] += len(people)
        self.costs["booth_hours"] += hours
        self.costs["pay"] += hours * pay.hourly + bonuses

    def add(self, other: "_Totals") -> None:
        """Add the sums over further studies."""
        self.significant.update(other.significant)
        self.primary |= other.primary
        self.primary_significant += other.primary_significant
        for name, cost in other.costs.items():
            self.costs[name] += cost


@dataclass(frozen=True, eq=False)
class PowerPlan:
    """A study's design, its simulated people, and what they cost."""

    design: Design
    observer: Planted
    pay: PaySettings
    settings: AnalysisSettings
    seed: int
    rivals: Mapping[str, GroupEstimates] = field(default_factory=dict)
    """Other models' predictions, by the models' names, which the study should tell apart from the planted effects."""
    token: str = field(default_factory=secrets.token_hex)
    """Identifies the plan in a helper process, which gets a new copy of it with each share of the work."""

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PowerPlan) and other.token == self.token


@functools.lru_cache(maxsize=1)
def _simulator(plan: PowerPlan) -> Simulator:
    """Return a plan's simulator. Each process keeps its own, for it holds the tracks that have been simulated."""
    return Simulator(plan.design, plan.observer, plan.settings, plan.seed)


@collector_paused()
def _simulate(plan: PowerPlan, sizes: Sequence[int], numbers: range) -> dict[int, _Totals]:
    """Simulate the studies with these `numbers` at the largest size. Their first people form the smaller studies."""
    simulator, alpha = _simulator(plan), plan.settings.alpha
    totals = {size: _Totals() for size in sizes}
    grouping, papers_tests = simulator.grouping, PapersTests(simulator.grouping)
    for whole in simulator.studies(max(sizes), numbers):
        for size, total in totals.items():
            study = first_people(whole, size)
            headline = simulator.headline(study)
            total.add_tests(headline_p_values(headline, grouping), alpha)
            total.add_tests(against_rivals(headline, grouping, plan.rivals), alpha)
            if plan.settings.tests == "paper":
                total.add_tests(papers_tests.p_values(study, size), alpha)
            if primary := headline.primary:
                words = f"{in_words(primary, headline, grouping)}, by {method_of(primary, headline)}"
                total.primary[name_of(primary, headline, grouping)] = words
                total.primary_significant += headline.p[primary] <= alpha
            total.add_costs([each.recruit for people in study.values() for each in people], plan.pay)
    return totals


def _power(count: int, studies: int) -> Power:
    """Return the share of significant studies, with Wilson's 95% interval."""
    share, weight = count / studies, Z_95**2 / studies
    middle = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Power(share, low=max(middle - half_width, 0), high=min(middle + half_width, 1))


class PowerAnalysis:
    """Simulates a number of `studies` at each size. A size is the number of people who complete in each group."""

    def __init__(self, plan: PowerPlan, *, studies: int, helpers: Helpers, show: ShowProgress) -> None:
        self._plan, self._studies, self._helpers, self._show = plan, studies, helpers, show
        self._totals: dict[int, _Totals] = {}

    @property
    def grouping(self) -> Grouping:
        """The groups that are simulated."""
        return _simulator(self._plan).grouping

    @property
    def _tests(self) -> list[str]:
        return list(
            dict.fromkeys(
                name for size in sorted(self._totals, reverse=True) for name in self._totals[size].significant
            )
        )

    @property
    def primary(self) -> dict[str, str]:
        """The primary contrast's name, with its description in words. It is empty if the design has none."""
        return self._totals[max(self._totals)].primary

    def _check(self, sizes: Sequence[int]) -> None:
        if not sizes or min(sizes) < FEWEST or self._studies < 1:
            raise UserError("Power needs groups of 2 or more, and at least one simulated study.")
        people = max(sizes) * len(self._plan.design.groups)
        limits.check_count("People in a study", people, limits.PEOPLE, "Lower --per-group.")

    def primary_power(self, sizes: Sequence[int]) -> dict[int, Power]:
        """Simulate those sizes that are new, and return the primary contrast's power at each size so far."""
        self._check(sizes)
        if new := sorted(set(sizes) - set(self._totals)):
            step = max(2 * PEOPLE_AT_ONCE // (new[-1] * len(self.grouping.names)), 1)
            shares = [range(self._studies)[start : start + step] for start in range(0, self._studies, step)]
            for totals in self._helpers.map(functools.partial(_simulate, self._plan, new), shares, show=self._show):
                for size, total in totals.items():
                    self._totals.setdefault(size, _Totals()).add(total)
        if not self._tests:
            raise UserError("No task is met in two sessions, so there is no change to test. Add a session or a stage.")
        if not self.primary and self._plan.settings.primary != Primary():
            raise UserError(f"[analysis] primary names no test of this design. It has: {listed(self._tests, most=40)}.")
        return {size: _power(total.primary_significant, self._studies) for size, total in self._totals.items()}

    def table(self, sizes: Iterable[int]) -> pd.DataFrame:
        """Return a row for each test and simulated size, even where a test cannot be run with so few people.

        A row has the power with its interval, and whether the test is the primary contrast. It also has a study's mean
        number of people, hours in the booth and pay, all of which count the people who are excluded.
        """
        rows = []
        for size in sorted(set(sizes)):
            total = self._totals[size]
            costs = {name: value / self._studies for name, value in total.costs.items()}
            for name in self._tests:
                power, low, high = _power(total.significant[name], self._studies)
                figures = {"power": power, "low": low, "high": high, "primary": name in self.primary}
                rows.append({"test": name, "per_group": size, **figures, **costs})
        return pd.DataFrame(rows)

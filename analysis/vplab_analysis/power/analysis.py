"""Many simulated studies at each size: the share in which a test is significant, and the mean cost."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_core.system.memory import collector_paused
from vplab_course.design import Design
from vplab_course.planted import Planted
from vplab_participants.pay import PaySettings

from vplab_analysis.measures.groups import Grouping
from vplab_analysis.models import Answers
from vplab_analysis.power.people import Recruit, Recruiter, TrackBank
from vplab_analysis.power.tests import PooledTests, PValues, Study, papers_p_values, run_until
from vplab_analysis.settings import AnalysisSettings

_PEOPLE_AT_ONCE = 2000


@dataclass
class _Totals:
    """Sums over the simulated studies of one size."""

    significant: Counter[str] = field(default_factory=Counter)
    """The studies in which each test was."""
    people: int = 0
    hours: float = 0.0
    bonuses: float = 0.0

    def add_tests(self, p_values: PValues, alpha: float) -> None:
        """Count the significant tests. One that never is still gets its row."""
        for name, p in p_values:
            self.significant.setdefault(name, 0)
            if p <= alpha:
                self.significant[name] += 1

    def add_costs(self, people: Sequence[Recruit], pay: PaySettings) -> None:
        """Count everyone who was run, whether they completed or not."""
        self.people += len(people)
        self.hours += sum(person.hours for person in people)
        self.bonuses += sum(pay.bonuses(person.training) for person in people)


def _power_table(totals: Mapping[int, _Totals], studies: int) -> pd.DataFrame:
    names = dict.fromkeys(name for total in reversed(list(totals.values())) for name in total.significant)
    if not names:
        raise UserError("No task is met in two sessions, so there is no change to test. Add a session or a stage.")
    rows = []
    for size, total in totals.items():
        for name in names:  # also those that cannot be run with so few
            count = total.significant[name]
            low, high = stats.binomtest(count, studies).proportion_ci(method="wilson")
            rows.append({"test": name, "per_group": size, "power": count / studies, "low": low, "high": high})
    return pd.DataFrame(rows)


def _cost_table(totals: Mapping[int, _Totals], studies: int, hourly: float) -> pd.DataFrame:
    rows = []
    for size, total in totals.items():
        hours = total.hours / studies
        pay = hours * hourly + total.bonuses / studies
        rows.append({"per_group": size, "people": total.people / studies, "booth_hours": hours, "pay": pay})
    return pd.DataFrame(rows)


@dataclass(frozen=True)
class PowerAnalysis:
    """A study's design, its simulated people, and what they cost."""

    design: Design
    observer: Planted
    pay: PaySettings
    settings: AnalysisSettings
    rivals: Mapping[str, Answers] = field(default_factory=dict)
    """Other predictions, by the models' names, to be told apart from the planted ones."""

    def _p_values(self, studies: Sequence[Study], sizes: Sequence[int]) -> Iterator[tuple[int, PValues]]:
        """Yield a size with some of its tests."""
        grouping = Grouping.of(self.design, studies[0], taken={})
        pooled = PooledTests(studies, grouping) if self.settings.tests == "pooled" or self.rivals else None
        for size in sizes:
            if pooled and self.settings.tests == "pooled":
                yield size, pooled.p_values(size)
            else:
                yield size, papers_p_values(studies, size, grouping)
            if pooled and self.rivals:
                yield size, pooled.against(size, self.rivals)

    def _check(self, sizes: Sequence[int], studies: int) -> None:
        if not sizes or min(sizes) < 2 or studies < 1:
            raise UserError("Power needs groups of 2 or more, and at least one simulated study.")
        people = max(sizes) * len(self.design.groups)
        limits.check_count("People in a study", people, limits.PEOPLE, "Lower --per-group.")

    def _batches(self, size: int, studies: int, seed: int) -> Iterator[list[Study]]:
        """Simulate the studies a few at a time, so that memory does not grow. Each has a seed of its own."""
        tracks = TrackBank(self.observer, seed)
        recruiters = {}
        for group in self.design.main_groups:
            examples = [example for example in self.design.examples if example.group == group.name]
            recruiters[group.name] = Recruiter(examples, self.observer, tracks)

        def study(number: int) -> Study:
            own_seed = derive_seed(seed, number)
            return {
                name: recruiter.recruit(size, np.random.default_rng(derive_seed(own_seed, name)))
                for name, recruiter in recruiters.items()
            }

        at_once = max(_PEOPLE_AT_ONCE // (size * len(recruiters)), 1)
        for start in range(0, studies, at_once):
            yield [study(number) for number in range(start, min(start + at_once, studies))]

    @collector_paused()
    def run(self, sizes: Sequence[int], studies: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Simulate studies of the largest size. A smaller study is the first people of such a one.

        Parameters
        ----------
        sizes
            How many people complete the course in each group.

        Returns
        -------
        power
            For each test and size, the share of the studies in which it is significant, with Wilson's 95% interval.
        costs
            For each size, a study's mean people, hours in the booth and pay, with those who are excluded.
        """
        self._check(sizes, studies)
        sizes = sorted(set(sizes))
        totals = {size: _Totals() for size in sizes}
        for batch in self._batches(sizes[-1], studies, seed):
            for size, p_values in self._p_values(batch, sizes):
                totals[size].add_tests(p_values, self.settings.alpha)
            groups = [people for study in batch for people in study.values()]
            for size in sizes:
                totals[size].add_costs([person for people in groups for person in run_until(people, size)], self.pay)
        return _power_table(totals, studies), _cost_table(totals, studies, self.pay.hourly)

"""Many simulated studies at each size: the share in which a test is significant, and the mean cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from scipy import stats
from vplab_core import limits
from vplab_core.errors import UserError, listed
from vplab_core.system.memory import collector_paused
from vplab_course.design import Design
from vplab_course.planted import Planted
from vplab_participants.pay import PaySettings

from vplab_analysis.models import Answers
from vplab_analysis.power.people import Recruit
from vplab_analysis.power.studies import Simulator, first_people
from vplab_analysis.power.tests import PapersTests, PValues, against_rivals, name_of, reports_p_values
from vplab_analysis.settings import AnalysisSettings, Primary


@dataclass
class _Totals:
    """Sums over the simulated studies of one size."""

    significant: Counter[str] = field(default_factory=Counter)
    """The studies in which each test was."""
    primary: set[str] = field(default_factory=set)
    people: int = 0
    hours: float = 0.0
    bonuses: float = 0.0

    def add_tests(self, p_values: PValues, alpha: float) -> None:
        """Count the significant tests. One that never is still gets its row."""
        for name, p in dict(p_values).items():
            self.significant.setdefault(name, 0)
            if p <= alpha:
                self.significant[name] += 1

    def add_costs(self, people: Sequence[Recruit], pay: PaySettings) -> None:
        """Count everyone who was run, whether they completed or not."""
        self.people += len(people)
        self.hours += sum(person.hours for person in people)
        self.bonuses += sum(pay.bonuses(person.training) for person in people)


def _power_table(totals: Mapping[int, _Totals], studies: int, wanted: Primary) -> pd.DataFrame:
    names = dict.fromkeys(name for total in reversed(list(totals.values())) for name in total.significant)
    if not names:
        raise UserError("No task is met in two sessions, so there is no change to test. Add a session or a stage.")
    rows = []
    for size, total in totals.items():
        for name in names:  # also those that cannot be run with so few
            count = total.significant[name]
            low, high = stats.binomtest(count, studies).proportion_ci(method="wilson")
            rows.append({"test": name, "per_group": size, "power": count / studies, "low": low, "high": high})
    primary = {name for total in totals.values() for name in total.primary}
    if not primary and wanted != Primary():
        raise UserError(f"[analysis] primary names no test of this design. It has: {listed(names, most=40)}.")
    return pd.DataFrame(rows).assign(primary=lambda table: table["test"].isin(primary))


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

    def _check(self, sizes: Sequence[int], studies: int) -> None:
        if not sizes or min(sizes) < 2 or studies < 1:
            raise UserError("Power needs groups of 2 or more, and at least one simulated study.")
        people = max(sizes) * len(self.design.groups)
        limits.check_count("People in a study", people, limits.PEOPLE, "Lower --per-group.")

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
            For each test and size, the share of the studies in which it is significant, with Wilson's 95% interval,
            and whether it is the primary contrast.
        costs
            For each size, a study's mean people, hours in the booth and pay, with those who are excluded.
        """
        self._check(sizes, studies)
        sizes = sorted(set(sizes))
        totals = {size: _Totals() for size in sizes}
        simulator = Simulator(self.design, self.observer, self.settings)
        grouping, papers_tests = simulator.grouping, PapersTests(simulator.grouping)
        for whole in simulator.studies(sizes[-1], studies, seed):
            for size, total in totals.items():
                study = first_people(whole, size)
                headline = simulator.headline(study)
                total.add_tests(reports_p_values(headline, grouping), self.settings.alpha)
                total.add_tests(against_rivals(headline, grouping, self.rivals), self.settings.alpha)
                if self.settings.tests == "paper":
                    total.add_tests(papers_tests.p_values(study, size), self.settings.alpha)
                if headline.primary:
                    total.primary.add(name_of(headline.primary, headline, grouping))
                total.add_costs([each.recruit for people in study.values() for each in people], self.pay)
        return _power_table(totals, studies, self.settings.primary), _cost_table(totals, studies, self.pay.hourly)

"""Many simulated studies at each size: the share in which a test is significant, and the mean cost."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_core.system.memory import collector_paused
from vplab_course.forms.form import Form
from vplab_course.forms.short import ShortForm
from vplab_course.groups import Group
from vplab_course.planted import Planted
from vplab_participants.pay import PaySettings

from vplab_analysis.groups import Grouping
from vplab_analysis.models import Answers
from vplab_analysis.power.people import Recruiter, Tracks
from vplab_analysis.power.tests import PValues, ReportsTests, Study, first, papers_tests

_PEOPLE_AT_ONCE = 2000


@dataclass(frozen=True)
class PowerAnalysis:
    """A study's design, its simulated people, and what they cost."""

    design: Form[Group]
    observer: Planted
    pay: PaySettings
    alpha: float
    rivals: Mapping[str, Answers] = field(default_factory=dict)
    """Other predictions, by the models' names, to be told apart from the planted ones."""

    def _p_values(self, studies: Sequence[Study], sizes: Sequence[int]) -> dict[int, PValues]:
        design, grouping = self.design, Grouping(self.design, list(studies[0]))
        if not isinstance(design, ShortForm):
            tests = ReportsTests(studies, grouping)
            return {size: itertools.chain(tests.p_values(size), tests.against(size, self.rivals)) for size in sizes}
        found = {size: papers_tests(studies, size, design, grouping) for size in sizes}
        if self.rivals:
            tests = ReportsTests(studies, grouping)
            return {size: itertools.chain(found[size], tests.against(size, self.rivals)) for size in sizes}
        return found

    def _check(self, sizes: Sequence[int], studies: int) -> None:
        if not sizes or min(sizes) < 2 or studies < 1:
            raise UserError("Power needs groups of 2 or more, and at least one simulated study.")
        people = max(sizes) * len(self.design.groups)
        limits.check_count("People in a study", people, limits.PEOPLE, "Lower --per-group.")
        if isinstance(self.design, ShortForm) and self.design.course.max_sessions < 2:
            raise UserError("This study has one session, so it has no LI or SI to test. Raise course.max_sessions.")

    def _study(self, recruiters: Mapping[str, Recruiter], size: int, seed: int) -> Study:
        """A smaller study is the first people of this one."""
        return {
            name: recruiter.recruit(size, np.random.default_rng(derive_seed(seed, name)))
            for name, recruiter in recruiters.items()
        }

    @collector_paused()
    def run(self, sizes: Sequence[int], studies: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each test's power at each group size, with Wilson's 95% interval, and the mean cost of a study."""
        self._check(sizes, studies)
        sizes, tracks = sorted(set(sizes)), Tracks(self.observer, seed)
        recruiters = {
            group.name: Recruiter([e for e in self.design.examples if e.group == group.name], self.observer, tracks)
            for group in self.design.main_groups
        }
        hits, costs = {size: Counter[str]() for size in sizes}, {size: np.zeros(3) for size in sizes}
        at_once = max(_PEOPLE_AT_ONCE // (sizes[-1] * len(recruiters)), 1)
        for start in range(0, studies, at_once):
            numbers = range(start, min(start + at_once, studies))
            batch = [self._study(recruiters, sizes[-1], derive_seed(seed, number)) for number in numbers]
            for size, p_values in self._p_values(batch, sizes).items():
                for name, p in p_values:
                    hits[size][name] += p <= self.alpha
                run = [person for study in batch for people in study.values() for person in first(people, size)]
                costs[size] += len(run), sum(p.hours for p in run), sum(self.pay.bonuses(p.training) for p in run)
        power = []
        for size in sizes:
            for name, count in hits[size].items():
                low, high = stats.binomtest(int(count), studies).proportion_ci(method="wilson")
                power.append({"test": name, "per_group": size, "power": count / studies, "low": low, "high": high})
        people, hours, bonuses = np.array(list(costs.values())).T / studies
        cost = {"per_group": sizes, "people": people, "booth_hours": hours, "pay": hours * self.pay.hourly + bonuses}
        return pd.DataFrame(power), pd.DataFrame(cost)

"""The power of the planned tests, from studies of simulated people whose counts are drawn without the trial engine."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed
from vplab_course.criterion import Tally, Trained, decide
from vplab_course.forms.design import TRAINING, TiltGroup
from vplab_course.forms.short import ShortForm
from vplab_course.indices import learning_index, specificity_index
from vplab_course.planted import Learner, PlantedAccuracy
from vplab_course.stages import Course, Stage
from vplab_participants.pay import PaySettings

from vplab_analysis.groups import Grouping
from vplab_analysis.scores.people import People
from vplab_analysis.statistics.anova import Factorial
from vplab_analysis.statistics.permutation import permutation_test
from vplab_analysis.statistics.values import Array

_MOST_RECRUITS = 200  # for each place


class _Outcome(NamedTuple):
    training: list[float]
    tests: list[float]
    completed: bool


@dataclass(frozen=True)
class PowerAnalysis:
    """A study's design, its simulated people, and what they cost."""

    design: ShortForm
    observer: PlantedAccuracy
    pay: PaySettings
    alpha: float

    @functools.cached_property
    def _courses(self) -> dict[str, Course]:
        return {example.group: example.course for example in self.design.examples}

    @functools.cached_property
    def _hours_by_stage(self) -> dict[str, list[float]]:
        return {
            group: [self.observer.session_seconds(course, stage) / 3600 for stage in course.stages]
            for group, course in self._courses.items()
        }

    def _session(self, learner: Learner, stage: Stage, rng: np.random.Generator) -> Trained:
        (task,) = learner.course.tasks_of(stage)
        offsets, each = np.array(self.design.group(learner.group).offsets_deg), 2 * self.design.schedule.repeats
        p = self.observer.p_correct(offsets, self.observer.threshold_of(learner, stage, task))
        correct, total = int(rng.binomial(each, p).sum()), each * len(offsets)
        last = max(total // stage.blocks, 1)
        return Trained(Tally(correct, total), Tally(int(rng.hypergeometric(correct, total - correct, last)), last))

    def _person(self, group: TiltGroup, rng: np.random.Generator) -> _Outcome:
        course, past, sessions, then = self._courses[group.name], list[Stage](), list[Trained](), TRAINING
        learner, (training, *tests) = Learner(course, group.name, int(rng.integers(2**62)), past), course.stages
        while then == TRAINING:
            sessions.append(self._session(learner, training, rng))
            past.append(training)
            then = decide(sessions, training.criterion, training.most_sessions).then
        transfer = [self._session(learner, test, rng).whole.accuracy for test in tests if then == "transfer"]
        return _Outcome([session.whole.accuracy for session in sessions], transfer, then == "transfer")

    def _recruit(self, group: TiltGroup, size: int, rng: np.random.Generator) -> list[_Outcome]:
        """Run people until `size` have completed: those who are excluded are replaced."""
        recruits, completed = list[_Outcome](), 0
        while completed < size:
            recruits.append(self._person(group, rng))
            completed += recruits[-1].completed
            if len(recruits) > _MOST_RECRUITS * (completed + 5):
                raise UserError(
                    "Hardly any simulated person reaches the criterion. Raise observer.gain, or lower course.min_li."
                )
        return recruits

    def _hours(self, group: TiltGroup, person: _Outcome) -> float:
        training, *tests = self._hours_by_stage[group.name]
        return training * len(person.training) + sum(tests[: len(person.tests)])

    def _p_values(
        self, recruits: dict[str, list[_Outcome]], size: int, designs: dict[tuple[int, ...], Factorial]
    ) -> Iterator[tuple[str, float]]:
        """Run the report's tests on one study. One that cannot be run counts as not significant."""
        grouping = Grouping(self.design, list(recruits))
        completed = {name: [p for p in people if p.completed] for name, people in recruits.items()}
        for name, people in completed.items():
            li = _defined([learning_index(p.training[0], p.training[-1]) for p in people])
            yield f"li: {name} > 0", permutation_test(li).p_greater if len(li) else 1
            # Neither the criterion nor the choice of the last session can bias this one.
            early = np.array([p.training[1] - p.training[0] for p in recruits[name][:size]])
            yield f"second session > first: {name}", permutation_test(early).p_greater
        for index, test in enumerate(self.design.tests):
            si = {
                name: _defined([specificity_index(p.training[0], p.training[-1], p.tests[index]) for p in people])
                for name, people in completed.items()
            }
            sizes = {name: len(values) for name, values in si.items()}
            with suppress(UserError):
                key = tuple(sizes.values())
                anova = designs[key] = designs.get(key) or grouping.factorial(sizes)
                y = np.concatenate(list(si.values()))
                yield from ((f"si_{test.name}: {term}", anova.art_test(term, y)["p"]) for term in anova.terms)
            for a, b in grouping.pairs:
                p = permutation_test(si[a], si[b]).p_two_sided if sizes[a] and sizes[b] else 1
                yield f"si_{test.name}: {a} vs {b}", p

    def run(self, sizes: Sequence[int], studies: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each test's power at each group size, with Wilson's 95% interval, and the mean cost of a study."""
        if not sizes or min(sizes) < 2 or studies < 1:
            raise UserError("Power needs groups of 2 or more, and at least one simulated study.")
        limits.check_count(
            "People in a study", max(sizes) * len(self.design.groups), limits.PEOPLE, "Lower --per-group."
        )
        if self.design.course.max_sessions < 2:
            raise UserError("This study has one session, so it has no LI or SI to test. Raise course.max_sessions.")
        power, costs = [], []
        for size in sorted(set(sizes)):
            rng, designs = np.random.default_rng(derive_seed(seed, size)), dict[tuple[int, ...], Factorial]()
            hits: dict[str, int] = defaultdict(int)
            people = hours = bonuses = 0.0
            for _ in range(studies):
                recruits = {group.name: self._recruit(group, size, rng) for group in self.design.main_groups}
                for name, p in self._p_values(recruits, size, designs):
                    hits[name] += p <= self.alpha
                people += sum(map(len, recruits.values())) / studies
                hours += sum(self._hours(g, p) for g in self.design.main_groups for p in recruits[g.name]) / studies
                bonuses += sum(self.pay.bonuses(p.training) for group in recruits.values() for p in group) / studies
            for name, count in hits.items():
                low, high = stats.binomtest(count, studies).proportion_ci(method="wilson")
                power.append({"test": name, "per_group": size, "power": count / studies, "low": low, "high": high})
            costs.append(
                {"per_group": size, "people": people, "booth_hours": hours, "pay": hours * self.pay.hourly + bonuses}
            )
        return pd.DataFrame(power), pd.DataFrame(costs)


def _defined(values: list[float]) -> Array:
    return np.array([value for value in values if not math.isnan(value)])


def observer_from_pilot(pilot: People, observer: PlantedAccuracy) -> tuple[PlantedAccuracy, list[str]]:
    """Set the simulated people by the moments of a pilot's real people, and say what was estimated.

    Spreads are corrected for binomial noise. People who were excluded count, for a new study would meet them too.
    """
    table = pilot.participants
    real = table[table["source"].isin(["booth", "imported"]) & (table["status"] != "withdrawn")].dropna(
        subset="accuracy_first"
    )
    if len(real) < 3:
        raise UserError(
            f"The pilot has {len(real)} real people with a finished session, and needs 3. Run or import more."
        )
    counts = pilot.sessions[pilot.sessions["participant"].isin(real["participant"]) & (pilot.sessions["n_scored"] > 0)]
    noise = float((counts["accuracy"] * (1 - counts["accuracy"]) / counts["n_scored"]).mean())
    first = real["accuracy_first"]
    changes = {"baseline": min(max(first.mean(), 0.5), 0.99), "baseline_sd": math.sqrt(max(first.var() - noise, 0))}
    if len(learners := real.dropna(subset="gain")) >= 3:
        reached = (1 - (1 - observer.rate) ** (learners["training_sessions"] - 1)).mean()
        spread = math.sqrt(max(learners["gain"].var() - 2 * noise, 0))
        changes |= {"gain": learners["gain"].mean() / reached, "gain_sd": spread / reached}
    notes = [f"From the pilot's {len(real)} people: " + ", ".join(f"{k} = {v:.3f}" for k, v in changes.items()) + "."]
    transfer = {group: dict(shares) for group, shares in observer.transfer.items()}
    for test in pilot.tests:
        for group, tested in real.dropna(subset=f"loss_{test}").groupby("group"):
            if len(tested) >= 3 and tested["gain"].mean() > 0:
                share = transfer.setdefault(group, {})[test] = 1 - tested[f"loss_{test}"].mean() / tested["gain"].mean()
                notes.append(f"Transfer of {group} to {test}: {share:.2f}.")
    notes.append("All else is as in [observer] of study.toml.")
    return observer.changed("The pilot's estimates", **changes, transfer=transfer), notes

"""The tests that are run on each simulated study, by name. One that cannot be run counts as not significant."""

import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from vplab_core.arrays import Array
from vplab_core.errors import UserError

from vplab_analysis.headline import Headline
from vplab_analysis.measures.changes import INDEX_NAMES
from vplab_analysis.measures.groups import Grouping
from vplab_analysis.measures.indices import indices_of
from vplab_analysis.naming import name_of, task_name
from vplab_analysis.power.studies import SimulatedStudy
from vplab_analysis.predictions import ComparedQuantity, GroupEstimates
from vplab_analysis.statistics.estimates import Mean
from vplab_analysis.statistics.permutation import permutation_test
from vplab_analysis.summaries import Quantity

PValues = Iterator[tuple[str, float]]
"""A test's name and its p, for each test of a study."""


def _defined(values: list[float]) -> Array:
    return np.array([value for value in values if not math.isnan(value)])


class PapersTests:
    """Each person's LI and SI, tested as Manenti et al. (2023) do."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._anova_for = functools.cache(lambda sizes: grouping.factorial(dict(sizes)))

    def p_values(self, study: SimulatedStudy, size: int) -> PValues:
        """Yield the p of each test in one study."""
        indices = {}
        for group in self._grouping.levels:
            own = indices[group] = [
                indices_of(each.observed.changes) for each in study[group] if each.recruit.completed
            ]
            if any(each.learning for each in own):
                li = _defined([each.li for each in own])
                yield f"li: {group} > 0", permutation_test(li).p_greater if len(li) else 1
            # Neither the criterion nor the choice of the last session can bias this one.
            training = [each.recruit.training for each in study[group][:size]]
            if early := [sessions[1] - sessions[0] for sessions in training if len(sessions) > 1]:
                yield f"second session > first: {group}", permutation_test(np.array(early)).p_greater
        for task in dict.fromkeys(task for own in indices.values() for each in own for task in each.transfer):
            si = {group: _defined([each.si(task) for each in own]) for group, own in indices.items()}
            with suppress(UserError):
                anova = self._anova_for(tuple((group, len(values)) for group, values in si.items()))
                for term in anova.terms:
                    yield f"si_{task}: {term}", anova.art_test(term, np.concatenate(list(si.values())))["p"]
            for first, second in self._grouping.pairs:
                p = permutation_test(si[first], si[second]).p_two_sided if len(si[first]) and len(si[second]) else 1
                yield f"si_{task}: {first} vs {second}", p


def headline_p_values(headline: Headline, grouping: Grouping) -> PValues:
    """Yield the tests of the main findings, adjusted where the report adjusts them."""
    for contrast in headline.p:
        yield name_of(contrast, headline, grouping), headline.reported_p(contrast)


def against_rivals(headline: Headline, grouping: Grouping, rivals: Mapping[str, GroupEstimates]) -> PValues:
    """Test each group's index against the value that each rival model predicts."""
    for finding in headline.main:
        for summary in (summary for summary in finding.groups if summary.index_kind):
            index = Quantity(str(summary.index_kind))
            what = INDEX_NAMES[index] + grouping.within(summary.group)
            for name, rival in rivals.items():
                if predicted := rival.get(ComparedQuantity(finding.task, False, index), {}).get(summary.group):
                    value = predicted.estimate.value
                    p = (summary.means.get(index, Mean(math.nan)) - Mean(value)).estimate().p
                    yield f"{task_name(finding, headline, grouping)}: {what} is not {value:.2f}, as {name} has it", p

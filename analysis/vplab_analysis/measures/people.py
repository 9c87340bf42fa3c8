"""Gathering everyone's scores into the tables of results."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from vplab_core.provenance import derive_seed
from vplab_course.design import Design
from vplab_participants.journals.entries import REAL, pooled_with
from vplab_participants.register import SetAside

from vplab_analysis.measures.cells import MeasureKey
from vplab_analysis.measures.changes import Change, changes_of
from vplab_analysis.measures.imported import complete_imports
from vplab_analysis.measures.indices import Indices, indices_of, si_interval
from vplab_analysis.measures.person import ParticipantRow, ScoredPerson, SessionRow
from vplab_analysis.measures.sessions import MeasureRow, tally_of
from vplab_analysis.measures.versions import Version, versions_of
from vplab_analysis.statistics.bias import Bias
from vplab_analysis.statistics.curves import Curve

_PERSON_COLUMNS = ("participant", "source", "version", "group")
_OBSERVER_COLUMNS = ("participant", "source", "variant", "version", "group")
_LEARNING_COLUMNS = ("accuracy_first", "accuracy_second", "accuracy_last", "gain", "li", "li_threshold")
_TEST_COLUMNS = ("accuracy_{}", "loss_{}", "si_{}", "si_{}_low", "si_{}_high", "si_{}_threshold", "days_to_{}")


@dataclass(frozen=True)
class People:
    """Everything that the report needs of the participants."""

    scored: list[ScoredPerson]
    set_aside: list[SetAside]
    versions: dict[str, list[Version]]
    """The versions of the design, for each source that vplab ran itself."""
    changes_by_person: dict[str, list[Change]]
    participants: pd.DataFrame
    sessions: pd.DataFrame
    measures: pd.DataFrame
    changes: pd.DataFrame
    learning_curves: pd.DataFrame
    bias: pd.DataFrame
    aborts: pd.DataFrame
    """The number of aborted attempts, by person and outcome."""
    conditions: pd.DataFrame
    """Accuracy in the first session, by person and varied stimulus, where there were several."""
    tests: list[str]
    """The tasks that have an SI in `participants`."""

    @property
    def pooled_sources(self) -> "pd.Series[str]":
        """For each row of `participants`, the source under which that person is analysed."""
        sources = self.participants["source"]
        return sources.mask(sources.isin(REAL), REAL[0])


def _versions(people: Sequence[ScoredPerson], design: Design) -> dict[str, list[Version]]:
    """Divide the people of each source that vplab ran by the version of the design that they had."""
    setups = [(pooled_with(each.source), each.setup) for each in people if each.source and each.setup]
    counting = {each.participant for each in people if each.dropped or not each.left}
    sources = dict.fromkeys(source for source, _ in setups)
    return {
        name: versions_of([setup for source, setup in setups if source == name], design, counting) for name in sources
    }


def _accuracies(person: ScoredPerson) -> list[float]:
    """Return the accuracy of each session of the trained task, if there is only one such task."""
    rows = [row for row in person.measures if row.counted and person.roles[row.key].trained and row.n_scored]
    if len({row.task for row in rows}) > 1:
        return []
    sessions = [[row for row in rows if row.session == number] for number in sorted({row.session for row in rows})]
    return [tally_of(own).accuracy for own in sessions]


def _index_columns(person: ScoredPerson, indices: Indices) -> dict[str, float]:
    """Return a person's `_LEARNING_COLUMNS` and `_TEST_COLUMNS`. A gain and a loss are in the measure's unit."""
    as_thresholds = [row.as_threshold() for row in person.measures]
    of_thresholds = indices_of(changes_of(person.stages, person.roles, as_thresholds))
    accuracies = _accuracies(person)
    columns = dict(zip(("accuracy_first", "accuracy_second"), accuracies, strict=False))
    columns |= {"li": indices.li, "li_threshold": of_thresholds.li}
    if len(accuracies) > 1:
        columns["accuracy_last"] = accuracies[-1]
    if learning := indices.learning:
        rise = learning.after - learning.before
        columns["gain"] = -rise if learning.measure == "threshold" else rise
    for task, test in indices.transfer.items():
        loss = test.trained_after - test.after
        low = high = days = math.nan
        if learning:
            low, high = si_interval(learning, test, seed=derive_seed(person.participant, task))
            days = person.days_between(learning.session, test.session)
        accuracy = test.after if test.measure == "accuracy" else math.nan
        loss = -loss if test.measure == "threshold" else loss
        values = accuracy, loss, test.si, low, high, of_thresholds.si(task), days
        columns |= {name.format(task): value for name, value in zip(_TEST_COLUMNS, values, strict=True)}
    return columns


def _participant_row(person: ScoredPerson, indices: Indices) -> dict[str, object]:
    notes = [person.row.note]
    if indices.learning is None and person.row.included:
        notes.append("LI and SI need two finished sessions of one trained task")
    elif indices.transfer and indices.li <= 0:
        notes.append("no gain, so SI says little" if indices.li else "no gain, so SI is undefined")
    if person.measure_is_open and person.psychometric and indices.learning and indices.learning.measure == "threshold":
        notes.append("the levels change, as with a staircase, so LI and SI are from thresholds")
    row = person.row._replace(note="; ".join(filter(None, notes)))
    return row._asdict() | _index_columns(person, indices)


def _measure_rows(person: ScoredPerson) -> list[dict[str, object]]:
    sources = {row.session: row.source for row in person.sessions}
    return [row._asdict() | {"source": sources[row.session]} for row in person.measures]


def gather_people(
    found: Sequence[ScoredPerson | SetAside],
    design: Design,
    variant: str | None = None,
    twins: Mapping[str, Sequence[MeasureRow]] = {},
) -> People:
    """Put everyone's rows into tables. Model observers have a `variant`, and may have untrained `twins`."""
    people = complete_imports([each for each in found if isinstance(each, ScoredPerson)], design)
    versions = {} if variant else _versions(people, design)  # a variant has one design
    numbers = {name: n for own in versions.values() for n, version in enumerate(own, 1) for name in version.people}
    set_aside = [each for each in found if isinstance(each, SetAside)]
    changes = {
        each.participant: changes_of(each.stages, each.roles, each.measures, twins.get(each.participant, ()))
        for each in people
    }
    indices = {participant: indices_of(own) for participant, own in changes.items()}
    designed = [task for example in design.examples for task in example.course.new_after_training]
    tests = list(dict.fromkeys([*designed, *(task for own in indices.values() for task in own.transfer)]))

    def rows_of(rows_for: Callable[[ScoredPerson], Iterable[Mapping[str, object]]]) -> list[dict[str, object]]:
        rows: list[dict[str, object]] = []
        for each in people:
            who = {"participant": each.participant, "source": each.source, "variant": variant, "group": each.group}
            version = numbers.get(each.participant, None if each.setup and not variant else 1)
            rows += [{**who, "version": version, "included": each.row.included, **row} for row in rows_for(each)]
        return rows

    def table(rows_for: Callable[[ScoredPerson], Iterable[Mapping[str, object]]], *columns: str) -> pd.DataFrame:
        return pd.DataFrame(rows_of(rows_for), columns=list(dict.fromkeys(columns)))

    def by_key(records: Mapping[MeasureKey, Curve | Bias]) -> list[dict[str, object]]:
        return [key._asdict() | record._asdict() for key, record in records.items()]

    participants = rows_of(lambda each: [_participant_row(each, indices[each.participant])])
    participants += [each.row | {"included": False} for each in set_aside]
    columns = [
        *_PERSON_COLUMNS,
        *ParticipantRow._fields,
        *_LEARNING_COLUMNS,
        *(name.format(test) for test in tests for name in _TEST_COLUMNS),
    ]
    return People(
        scored=people,
        set_aside=set_aside,
        versions=versions,
        changes_by_person=changes,
        participants=pd.DataFrame(participants, columns=list(dict.fromkeys(columns))).astype(
            {"included": bool, "version": "Int64"}
        ),
        sessions=table(
            lambda each: map(SessionRow._asdict, each.sessions), *_PERSON_COLUMNS, *SessionRow._fields
        ).astype({"day": "Int64"}),
        measures=table(_measure_rows, *_OBSERVER_COLUMNS, *MeasureRow._fields, "included"),
        changes=table(
            lambda each: map(Change._asdict, changes[each.participant]), *_OBSERVER_COLUMNS, *Change._fields, "included"
        ),
        learning_curves=table(
            lambda each: by_key(each.curves), *_OBSERVER_COLUMNS, *MeasureKey._fields, *Curve._fields, "included"
        ),
        bias=table(
            lambda each: by_key(each.biases), *_OBSERVER_COLUMNS, *MeasureKey._fields, *Bias._fields, "included"
        ),
        aborts=table(
            lambda each: ({"outcome": why, "count": n} for why, n in each.aborts.items()),
            *_PERSON_COLUMNS,
            "outcome",
            "count",
        ),
        conditions=table(
            lambda each: ({"condition": label, "accuracy": share} for label, share in each.conditions.items()),
            *_PERSON_COLUMNS,
            "condition",
            "accuracy",
        ),
        tests=tests,
    )

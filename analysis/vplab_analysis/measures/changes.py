"""The table of changes: one observer's improvement and transfer, from their measures."""

import math
import statistics
from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple

from vplab_course.indices import specificity_index, transfer_index
from vplab_course.procedures.procedure import pooled
from vplab_course.stages import Course, Stage
from vplab_course.task import Measure
from vplab_participants.journals.headers import ImportHeader

from vplab_analysis.measures.cells import MeasureKey
from vplab_analysis.measures.scales import averaged, improvement, mean_score, natural
from vplab_analysis.measures.sessions import MeasureRow, tally_of
from vplab_analysis.statistics.estimates import Z_95, Estimate

NET_OF_TWIN = "net of its untrained twin"
Index = Literal["transfer_index", "si"]
INDEX_NAMES = {"transfer_index": "transfer index", "si": "SI"}


class Change(NamedTuple):
    """A row of the table of changes: one observer's score on a task and condition in a stage, against its baseline."""

    task: str
    condition: str
    stage: str
    trained: bool
    measure: Measure
    before: float
    after: float
    improvement: float
    transfer_index: float = math.nan
    si: float = math.nan
    compared_with: str | None = None
    """The trained task against which an untrained one's index is computed."""
    note: str = ""
    """Why an untrained task has no index, or why its index says little."""
    index_kind: Index | None = None
    """Which index the design allows: the transfer index with a baseline, and SI without one."""
    trained_before: float = math.nan
    trained_after: float = math.nan
    """`trained_before` and `trained_after` are the `before` and `after` of the task that it is compared with."""
    has_baseline: bool = True
    main: bool = False
    """Whether this stage gives the task's main result, as `main_stage` decides."""
    session: int = 0
    """The number of the last session that enters `after`."""
    n_before: int = 0
    """The number of scored trials that enter `before`."""
    n_after: int = 0
    unit: str = ""
    compared_at: str | None = None
    """The stage in which `trained_after` was measured."""
    log_error: float = math.nan
    """The standard error of ln(after/before), from the trials alone."""
    at_bound: bool = False
    """Whether a threshold that enters it lies at its bound, so that the true one may lie further out."""


class Role(NamedTuple):
    """Whether an observer trains on a task and condition and, if not, what it is compared with."""

    trained: bool
    against: MeasureKey | None = None
    """The trained task against which its index is computed."""
    as_difficult: bool = True
    """Whether it is as difficult as that task, which SI requires."""


def roles_in(course: Course) -> dict[MeasureKey, Role]:
    """Return the role of each task and condition in a course."""
    roles = {}
    for task in course.tasks:
        role = Role(trained=task.name in course.trained)
        if other := course.counterpart(task):
            against = MeasureKey(other.name, other.condition)
            role = Role(trained=False, against=against, as_difficult=task.difficulty == other.difficulty)
        roles[MeasureKey(task.name, task.condition)] = role
    return roles


def imported_roles(headers: Sequence[ImportHeader], measures: Sequence[MeasureRow]) -> dict[MeasureKey, Role]:
    """Return the roles in an import. A task is trained if the import says so, or if its stages leave no doubt."""
    places = {header.stage: header.place for header in headers}
    in_training = {row.task for row in measures if places[row.stage] == "training"}
    before_tests = in_training or {row.task for row in measures if places[row.stage] == "pretest"}
    trained = {name for header in headers for name in header.trained}
    if not trained and (len(before_tests) == 1 or (in_training and len(set(places.values())) > 1)):
        trained = before_tests
    keys = dict.fromkeys(row.key for row in measures)
    roles = {}
    for key in keys:
        if key.task in trained:
            roles[key] = Role(trained=True)
        else:
            alike = [other for other in keys if other.task in trained and other.condition in (key.condition, "")]
            roles[key] = Role(trained=False, against=alike[0] if len(alike) == 1 else None)
    return roles


def main_stage(stages: Sequence[str], training: Container[str]) -> str:
    """Pick the stage that gives a task's main result: the first test after training, or else the last training stage.

    Parameters
    ----------
    stages
        The stages in which the task has a change, in the order of the course. A pre-test has none.
    training
        The names of the stages that train.
    """
    return next((stage for stage in stages if stage not in training), stages[-1])


def _pooled_score(sessions: Sequence[MeasureRow]) -> float:
    """Pool some sessions' scores: thresholds by their geometric mean, d′ by its mean, and accuracy over all trials."""
    if sessions[0].measure == "threshold":
        return pooled(row.threshold for row in sessions)
    if sessions[0].measure == "d_prime":
        return statistics.fmean(row.d_prime for row in sessions)
    return tally_of(sessions).accuracy


def _log_error(sessions: Sequence[MeasureRow]) -> float:
    """Return the standard error of the logarithm of the sessions' pooled score. For d′ it is NaN."""
    if sessions[0].measure == "threshold":
        widths = [math.log(row.threshold_high / row.threshold_low) for row in sessions]
        return math.hypot(*widths) / len(widths) / (2 * Z_95)
    correct, total = tally_of(sessions)
    return math.sqrt(1 / correct - 1 / total) if correct and sessions[0].measure == "accuracy" else math.nan


def own_improvement(conditions: Sequence[Change]) -> Estimate:
    """Return one person's improvement over some conditions. Its interval ignores the variation between days."""
    measure = conditions[0].measure
    before = mean_score([each.before for each in conditions], measure)
    after = mean_score([each.after for each in conditions], measure)
    factor = math.exp(Z_95 * math.hypot(*(each.log_error for each in conditions)) / len(conditions))
    return Estimate(1, after, low=after / factor, high=after * factor).through(
        lambda score: improvement(before, score, measure)
    )


def _change(role: Role, *, baseline: Sequence[MeasureRow], sessions: Sequence[MeasureRow]) -> Change:
    last = sessions[-1]
    before, after = _pooled_score(baseline) if baseline else math.nan, _pooled_score(sessions)
    return Change(
        task=last.task,
        condition=last.condition,
        stage=last.stage,
        trained=role.trained,
        measure=last.measure,
        before=before,
        after=after,
        improvement=improvement(before, after, last.measure),
        has_baseline=bool(baseline),
        session=last.session,
        n_before=sum(row.n_scored for row in baseline),
        n_after=sum(row.n_scored for row in sessions),
        unit=last.unit,
        log_error=math.hypot(_log_error(baseline), _log_error(sessions)) if baseline else math.nan,
        at_bound=last.measure == "threshold" and any(row.extrapolated for row in (*baseline, *sessions)),
    )


def _too_late_for_baseline(session: MeasureRow, trained: Sequence[MeasureRow]) -> bool:
    """Tell whether a session comes no sooner than the last of several with the trained task."""
    return len(trained) > 1 and session.session >= trained[-1].session


def _changes_by_stage(
    stages: Sequence[Stage], role: Role, *, own: list[MeasureRow], trained: list[MeasureRow]
) -> list[Change]:
    """Compare each stage of one task with its baseline: the last pre-test, or else the first training session.

    `own` has the task's sessions, and `trained` those of the trained task that it is compared with, if there is one.
    """
    first_training = next((index for index, stage in enumerate(stages) if stage.trains), None)
    baseline: list[MeasureRow] = []
    changes: dict[str, Change] = {}
    for index, stage in enumerate(stages):
        if not (sessions := [row for row in own if row.stage == stage.name]):
            continue
        is_pretest = not baseline if first_training is None else index < first_training
        if is_pretest:
            baseline = sessions
            continue
        if not baseline and stage.trains and not _too_late_for_baseline(sessions[0], trained):
            baseline = [sessions.pop(0)]
        if sessions:
            changes[stage.name] = _change(role, baseline=baseline, sessions=sessions[-1:] if stage.trains else sessions)
    if changes:
        main = main_stage(list(changes), training={stage.name for stage in stages if stage.trains})
        changes[main] = changes[main]._replace(main=True)
    return list(changes.values())


def _net_of_twin(change: Change, *, of_twin: Change | None, start: float) -> Change:
    """Subtract what the tests alone taught: the difference between the untrained twin's score and `start`."""
    if of_twin is None:
        return change
    own, twins, first = (averaged(score, change.measure) for score in (change.after, of_twin.after, start))
    after = natural(own - twins + first, change.measure)
    if change.measure == "accuracy":
        after = min(max(after, 0), 1)
    return change._replace(after=after, improvement=improvement(change.before, after, change.measure), note=NET_OF_TWIN)


def _with_index(change: Change, role: Role, of_trained: Change | None, of_twin: Change | None) -> Change:
    """Add an untrained task's index. `of_trained` is the trained task's latest change up to the same stage."""
    if role.against is None:
        return change._replace(note="no trained task to compare with")
    change = change._replace(compared_with=role.against.task)
    if of_trained is None or math.isnan(of_trained.improvement):
        return change._replace(note="the trained task's change is not measured")
    if of_trained.measure != change.measure:
        return change._replace(note="the trained task has another measure")
    change = change._replace(
        trained_before=of_trained.before, trained_after=of_trained.after, compared_at=of_trained.stage
    )
    if change.has_baseline:
        value = transfer_index(change.improvement, of_trained.improvement)
        change = change._replace(index_kind="transfer_index", transfer_index=value)
    elif role.as_difficult:
        change = _net_of_twin(change, of_twin=of_twin, start=of_trained.before)
        value = specificity_index(of_trained.before, of_trained.after, change.after)
        change = change._replace(index_kind="si", si=value)
    else:
        return change._replace(note="not as difficult as the trained task, so compare the groups on it")
    if math.isnan(change.improvement if change.has_baseline else change.after):
        return change._replace(note="a threshold is missing")
    return change if of_trained.improvement > 0 else change._replace(note="no gain on the trained task")


def changes_of(
    stages: Sequence[Stage],
    roles: Mapping[MeasureKey, Role],
    measures: Sequence[MeasureRow],
    twin: Sequence[MeasureRow] = (),
) -> list[Change]:
    """Work out one observer's improvement on each task and condition, and an untrained one's transfer.

    Parameters
    ----------
    stages
        The stages in the order of the course, including those that the observer skips.
    twin
        The measures of a model observer's twin, which took only the tests. `after` is then net of what those taught.

    Returns
    -------
    list of Change
        `before` and `after` are thresholds in the level's unit, proportions correct or d′.
        An untrained task has a transfer index if it has a baseline, and else SI (Manenti et al., 2023).
    """
    order = [stage.name for stage in stages]
    counted = {key: [row for row in measures if row.counted and row.key == key] for key in roles}
    by_key: dict[MeasureKey, list[Change]] = {}
    of_twin = {}
    for key, role in roles.items():
        trained = counted[role.against] if role.against else []
        twin_changes = (
            _changes_by_stage(stages, role, own=[row for row in twin if row.key == key], trained=[]) if twin else []
        )
        of_twin[key] = {change.stage: change for change in twin_changes}
        by_key[key] = []
        for change in _changes_by_stage(stages, role, own=counted[key], trained=trained):
            twin_change = of_twin[key].get(change.stage)
            if twin_change and twin_change.has_baseline:
                change = _net_of_twin(change, of_twin=twin_change, start=twin_change.before)
            by_key[key].append(change)
    changes = []
    for key, role in roles.items():
        if role.trained:
            changes += by_key[key]
            continue
        trained_changes = by_key[role.against] if role.against else []
        for change in by_key[key]:
            so_far = [each for each in trained_changes if order.index(each.stage) <= order.index(change.stage)]
            changes.append(_with_index(change, role, so_far[-1] if so_far else None, of_twin[key].get(change.stage)))
    return changes

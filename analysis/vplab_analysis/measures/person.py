"""Scoring one person for the tables and the report. Their trials are not kept, so that memory does not grow."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from vplab_core.system.memory import collector_paused
from vplab_course.groups import Row, describe_row
from vplab_course.stages import Course, Stage
from vplab_course.task import Task
from vplab_course.trial import ANSWERED
from vplab_participants.journals.entries import AttemptRow, Began, Calibrated, Source
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.log import Decided, Excluded, Overruled
from vplab_participants.journals.records import Person
from vplab_participants.progression import next_session
from vplab_participants.scoring import SessionScore, counted_scores, outlier_threshold_of, score_sessions
from vplab_stimuli.geometry import Screen

from vplab_analysis.measures import choices, details
from vplab_analysis.measures.cells import Cell, MeasureKey, cells_of, levels_differ, task_measures_of
from vplab_analysis.measures.changes import Role, imported_roles, roles_in
from vplab_analysis.measures.details import LevelCounts, SessionTracks
from vplab_analysis.measures.sessions import MeasureRow, measure_person
from vplab_analysis.statistics.bias import Bias
from vplab_analysis.statistics.curves import Curve

QUARTERS = [f"accuracy_quarter_{n}" for n in range(1, 5)]


class Setup(NamedTuple):
    """The course and the equipment that one person was really run with."""

    participant: str
    group: str | None
    course: Course
    tasks: list[Task]
    """The course's tasks. A value that comes from an earlier threshold is the person's own, once it is known."""
    began: float
    sittings: list[Began]
    row: Row
    reference_deg: float
    sessions: dict[str, int]
    """The number of sessions that they have begun, by stage."""
    clipped: float
    """The largest share of a stimulus that the screen could not show."""
    clocks: set[str]
    """The clocks that timed their responses."""
    at_random: bool
    """Whether they were assigned to their group at random."""
    consented: bool

    @property
    def counterbalance(self) -> str:
        """Their row of the counterbalancing, as text."""
        return describe_row(self.row)


class ParticipantRow(NamedTuple):
    """A person's row in the table of participants, apart from their indices."""

    included: bool
    status: str
    reason: str | None
    note: str
    training_sessions: int
    sn: float
    age: int | None
    sex: str | None
    handedness: str | None
    source_id: str | None
    has_sessions_left: bool
    in_training: bool
    exclusion_advised: bool


class SessionRow(NamedTuple):
    """A row of the table of sessions."""

    session: int
    source: Source
    stage: str
    date: str | None
    """The date of the session's last sitting."""
    day: int | None
    """The days since the person's first session."""
    finished: bool
    n_trials: int
    n_answered: int
    n_outliers: int
    n_scored: int
    n_correct: int
    accuracy: float
    threshold: float
    threshold_note: str
    accuracy_quarter_1: float
    accuracy_quarter_2: float
    accuracy_quarter_3: float
    accuracy_quarter_4: float
    n_aborted: int
    dropped_frames: int
    zero_counterclockwise: float
    gaze_error_deg: float
    gaze_missing: float
    validation_error_deg: float
    sittings: int
    rig_override: str
    calibrated: bool | None
    screen: str
    """The screen's size in pixels and its refresh rate, or those of each screen if the sittings had several."""
    screen_width_cm: float
    distance_cm: float


@dataclass(frozen=True)
class ScoredPerson:
    """All that the tables and the report need to know of one person."""

    participant: str
    source: Source | None
    group: str | None
    row: ParticipantRow
    sessions: list[SessionRow]
    measures: list[MeasureRow]
    measure_is_open: bool
    """Whether their measure was inferred from their trials, because neither a design nor an import states it."""
    stages: list[Stage]
    roles: dict[MeasureKey, Role]
    aborts: dict[str, int]
    conditions: dict[str, float]
    """Accuracy in the first session, by varied stimulus."""
    curves: dict[MeasureKey, Curve]
    psychometric: list[LevelCounts]
    biases: dict[MeasureKey, Bias]
    tracks: list[SessionTracks]
    confusions: list[choices.Confusions]
    ratings: list[choices.Ratings]
    setup: Setup | None
    left: bool
    """Whether they were excluded or withdrew."""
    dropped: bool
    """Whether they were excluded on the criterion's advice."""
    untrained: bool
    """Whether they only take the tests."""
    cautions: list[str]
    """Warnings about their imports, and about the dates of their sessions."""
    outlier_threshold: float

    def days_between(self, earlier: int, later: int) -> float:
        """Count the days between two sessions, by their numbers. It is NaN unless the dates run in order."""
        days = [row.day for row in self.sessions if earlier <= row.session <= later]
        known = [day for day in days if day is not None]
        if not days or None in (days[0], days[-1]) or known != sorted(known):
            return math.nan
        return known[-1] - known[0]


def _mean(values: Iterable[float | None]) -> float:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else math.nan


def _main_attempts(score: SessionScore) -> list[AttemptRow]:
    return [row for row in score.session.events(AttemptRow) if row.kind == "main"]


def _share_counterclockwise(answered: Sequence[AttemptRow]) -> float:
    """Return the share of the answer "counterclockwise" where there was no tilt."""
    at_zero = [row.response for row in answered if row.level == 0]
    return _mean(answer == "counterclockwise" for answer in at_zero if answer and answer.endswith("clockwise"))


def _session_row(score: SessionScore, measures: Sequence[MeasureRow], day: int | None) -> SessionRow:
    session = score.session
    imported = session.header.source == "imported"
    answered = score.rows
    attempts = _main_attempts(score)
    tally = score.tally()
    quarter = 4 * np.arange(len(answered)) // max(len(answered), 1)
    own = [row for row in measures if row.session == session.number]
    sittings = session.events(Began)
    errors = [entry.error_deg for entry in session.events(Calibrated) if entry.error_deg is not None]
    calibrations = [sitting.calibrated for sitting in sittings if sitting.calibrated is not None]
    screens = [Screen(**sitting.rig["screen"]) for sitting in sittings if sitting.rig]
    gaze = [math.hypot(row.gaze_x_deg, row.gaze_y_deg or 0) for row in answered if row.gaze_x_deg is not None]
    return SessionRow(
        session=session.number,
        source=session.header.source,
        stage=session.stage,
        date=session.day.isoformat() if session.day else None,
        day=day,
        finished=session.finished,
        n_trials=len(attempts if imported else answered),
        n_answered=len(answered),
        n_outliers=int(score.outlier.sum()),
        n_scored=tally.total,
        n_correct=tally.correct,
        accuracy=tally.accuracy,
        threshold=own[0].threshold if len(own) == 1 else math.nan,
        threshold_note=own[0].note if len(own) == 1 else "see measures",
        **{name: score.tally(quarter == n).accuracy for n, name in enumerate(QUARTERS)},
        n_aborted=len(attempts) - len(answered),
        dropped_frames=sum(row.dropped_frames or 0 for row in attempts),
        zero_counterclockwise=math.nan if imported else _share_counterclockwise(answered),
        gaze_error_deg=_mean(gaze),
        gaze_missing=_mean(row.gaze_missing for row in attempts),
        validation_error_deg=max(errors, default=math.nan),
        sittings=len(sittings),
        rig_override="; ".join(sitting.override for sitting in sittings if sitting.override),
        calibrated=all(calibrations) if calibrations else None,
        screen="; ".join(dict.fromkeys(screen.mode for screen in screens)),
        screen_width_cm=_mean(screen.width_cm for screen in screens),
        distance_cm=_mean(screen.distance_cm for screen in screens),
    )


def _unused_sessions(measures: Sequence[MeasureRow]) -> list[str]:
    unused = {row.session: row.finished for row in measures if not row.counted}
    return [f"session {number} is {'not used' if finished else 'unfinished'}" for number, finished in unused.items()]


def _notes_from_log(person: Person) -> Iterator[str]:
    for entry in person.exclusions.values():
        if entry.session:
            yield f"session {entry.session} was excluded ({entry.reason})"
    for overruled in person.events(Overruled):
        yield f"the progression was overruled ({overruled.reason})"


def _participant_row(
    person: Person, scores: list[SessionScore], *, sn: float, measures: list[MeasureRow]
) -> ParticipantRow:
    counted = counted_scores(person, scores)
    upcoming = next_session(person, None)
    notes = ["Sn is 0, so no trial was dropped as an outlier"] if sn == 0 else []
    in_training = any(stage.trains and stage.name == upcoming.stage and counted[stage.name] for stage in person.stages)
    if in_training:
        notes.append("still in training")
    if upcoming.exclude:
        notes.append(upcoming.why)
    has_data = any(counted.values())
    return ParticipantRow(
        included=person.exit is None and has_data,
        status=person.status if person.exit or has_data else "no finished session",
        reason=person.exit.reason if person.exit else None,
        note="; ".join([*_unused_sessions(measures), *notes, *_notes_from_log(person)]),
        training_sessions=sum(len(counted[stage.name]) for stage in person.stages if stage.trains),
        sn=sn,
        **person.details.model_dump(include={"age", "sex", "handedness"}),
        source_id=person.enrolment.source_id,
        has_sessions_left=upcoming.stage is not None,
        in_training=in_training,
        exclusion_advised=upcoming.exclude,
    )


def _date_cautions(person: Person) -> Iterator[str]:
    for (earlier, start), (later, end) in itertools.pairwise(person.days.items()):
        if start is not None and end is not None and end < start:
            yield (
                f"Session {later} of {person.id} is dated before session {earlier}, "
                "as when a clock is set back. Their numbers give the order, and no days are counted between them."
            )


def _setup(person: Person, scores: Sequence[SessionScore]) -> Setup | None:
    sittings = [sitting for score in scores for sitting in score.session.events(Began)]
    if person.course is None or not sittings:
        return None
    headers = (score.session.header for score in scores)
    met = {
        task.label: task
        for each in headers
        if isinstance(each, RunHeader)
        for task in each.schedule.tasks
        if task.earlier
    }
    return Setup(
        participant=person.id,
        group=person.group,
        course=person.course,
        tasks=[met.get(task.label, task) for task in person.course.tasks],
        began=person.began,
        sittings=sittings,
        row=person.counterbalance,
        reference_deg=person.seed_and_reference[1],
        sessions=Counter(score.session.stage for score in scores),
        clipped=max((row.clipped or 0 for score in scores for row in score.rows), default=0),
        clocks={row.response_clock for score in scores for row in score.rows if row.response_clock},
        at_random=person.enrolment.assignment == "random" and person.group_names[0] == person.enrolment.group,
        consented=bool(person.details.consent),
    )


def _with_difficulty(
    roles: dict[MeasureKey, Role], cells: Sequence[Cell], measures: Sequence[MeasureRow]
) -> dict[MeasureKey, Role]:
    """Mark each imported task whose levels differ from the trained one's, unless it is measured by its threshold."""
    for key in {row.key for row in measures if row.measure != "threshold" and roles[row.key].against}:
        last_cells = [[cell for cell in cells if cell.key == each][-1] for each in (roles[key].against, key)]
        roles[key] = roles[key]._replace(as_difficult=not levels_differ(last_cells))
    return roles


@collector_paused()
def score_person(person: Person, outlier_threshold: float, lapse: float) -> ScoredPerson:
    """Read and score one person's sessions."""
    scores, sn = score_sessions(person, outlier_threshold)
    course = person.course
    imports, days = person.imports, person.days
    cells = cells_of(person, scores)
    task_measures = task_measures_of(person, cells)
    measures = measure_person(cells, task_measures, lapse)
    roles = roles_in(course) if course else _with_difficulty(imported_roles(imports, measures), cells, measures)
    advised = [decision.then == "exclude" for decision in person.events(Decided)[-1:]]
    outcomes = Counter(row.outcome for score in scores for row in _main_attempts(score))
    counts = list(details.psychometric_counts(cells))
    return ScoredPerson(
        participant=person.id,
        source=person.source,
        group=person.group,
        row=_participant_row(person, scores, sn=sn, measures=measures),
        sessions=[_session_row(score, measures, days[score.session.number]) for score in scores],
        measures=measures,
        measure_is_open=course is None and not any(header.measure for header in imports),
        stages=person.all_stages,
        roles=roles,
        aborts={outcome.value: count for outcome, count in outcomes.items() if outcome not in ANSWERED},
        conditions=details.accuracy_by_variant(cells[0]) if cells and cells[0].score.session.finished else {},
        curves=dict(details.learning_curves(cells, roles, person.stages, measures, lapse)),
        psychometric=counts,
        biases=details.biases(counts, lapse),
        tracks=details.example_tracks(cells, measures, roles, task_measures),
        confusions=list(choices.confusions(cells)),
        ratings=list(choices.ratings(cells)),
        setup=_setup(person, scores),
        left=person.exit is not None,
        dropped=isinstance(person.exit, Excluded) and any(advised),
        untrained=course is not None and not course.trained,
        cautions=[caution for header in imports for caution in header.cautions] + list(_date_cautions(person)),
        outlier_threshold=outlier_threshold_of(person, outlier_threshold),
    )

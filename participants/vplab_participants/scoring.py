"""Scoring a person's attempts, and choosing the sessions that count towards each stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from vplab_core.arrays import Array
from vplab_course.criterion import Tally
from vplab_course.procedures.procedure import Threshold
from vplab_course.stages import Progress
from vplab_course.trial import ANSWERED, Outcome

from vplab_participants.answer_format import answer_formats, scored_attempts
from vplab_participants.journals.entries import AttemptRow, Reported
from vplab_participants.journals.headers import RunHeader
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.outliers import sn_outliers


@dataclass(frozen=True)
class SessionScore:
    """A session's answered main trials, in the order of their answers. Each array has a value for each row."""

    session: StoredSession
    rows: list[AttemptRow]
    correct: NDArray[np.bool_]
    level: Array
    """The absolute value of each trial's level. It may be NaN for an imported trial."""
    response_time: Array
    """Each trial's response time in seconds, or NaN if it has none."""
    block: NDArray[np.int64]
    outlier: NDArray[np.bool_]
    scored: NDArray[np.bool_]
    """The trials that count: those with a right answer to give, whose reaction time is no outlier."""

    def tally(self, among: NDArray[np.bool_] | bool = True) -> Tally:
        """Count the scored trials, or some of them."""
        counted = self.scored & among
        return Tally(int(self.correct[counted].sum()), int(counted.sum()))


def _judged_times(session: StoredSession, rows: list[AttemptRow]) -> list[float | None]:
    """Return the reaction times for the outlier rule, with NaN for the trials of adaptive tasks.

    Those are never dropped, because each of them has already moved its track.
    """
    tasks = session.header.schedule.tasks if isinstance(session.header, RunHeader) else []
    adaptive = {(task.name, task.condition) for task in tasks if task.measure == "threshold"}
    return [math.nan if (row.task, row.condition) in adaptive else row.response_time for row in rows]


def outlier_threshold_of(person: Person, for_imports: float) -> float:
    """Return the outlier rule's limit for a person, in multiples of Sn.

    It is that of their stored course, so that decisions and results agree. A person with no course gets `for_imports`.
    """
    return person.course.outlier_threshold if person.course else for_imports


def _score(session: StoredSession, rows: list[AttemptRow], outlier: NDArray[np.bool_]) -> SessionScore:
    has_right_answer = np.array([row.outcome is not Outcome.UNSCORED for row in rows], dtype=bool)
    return SessionScore(
        session=session,
        rows=rows,
        correct=np.array([row.outcome is Outcome.CORRECT for row in rows], dtype=bool),
        level=np.abs(np.array([row.level for row in rows], dtype=np.float64)),
        response_time=np.array([row.response_time for row in rows], dtype=np.float64),
        block=np.array([row.block for row in rows], dtype=np.int64),
        outlier=outlier,
        scored=has_right_answer & ~outlier,
    )


def score_sessions(person: Person, for_imports: float) -> tuple[list[SessionScore], float]:
    """Score a person's answered main trials, with Jones' (2019) outlier rule on their pooled reaction times.

    Parameters
    ----------
    person : Person
        Their excluded sessions play no part. Nor does the rule judge the trials of adaptive tasks that vplab ran.
    for_imports : float
        The rule's limit, in multiples of Sn, for a person with no stored course.

    Returns
    -------
    scores : list of SessionScore
        One for each session that was not excluded, in order.
    sn : float
        The Sn of the pooled reaction times, in seconds. NaN if there are fewer than two.
    """
    threshold = outlier_threshold_of(person, for_imports)
    tasks = answer_formats(person)
    answered = {
        session: [row for row in scored_attempts(session, tasks) if row.kind == "main" and row.outcome in ANSWERED]
        for session in person.kept_sessions
    }
    times = [time for session, rows in answered.items() for time in _judged_times(session, rows)]
    found = sn_outliers(np.array(times, dtype=np.float64), threshold)
    scores = []
    start = 0
    for session, rows in answered.items():
        scores.append(_score(session, rows, outlier=found.mask[start : start + len(rows)]))
        start += len(rows)
    return scores, found.sn


def counted_scores(person: Person, scores: Sequence[SessionScore]) -> dict[str, list[SessionScore]]:
    """Return, by stage, the finished sessions that count towards it and have scored trials or thresholds."""
    filled = (score for score in scores if score.scored.any() or score.session.events(Reported))
    usable = {score.session.number: score for score in filled if score.session.finished}
    finished = [(number, score.session.stage) for number, score in usable.items()]
    progress = Progress.of(person.stages, finished)
    return {stage: [usable[number] for number in numbers] for stage, numbers in progress.counted.items()}


def training_accuracies(person: Person, scores: Sequence[SessionScore]) -> list[float]:
    """Return the accuracy of each session in the first training stage, if accuracy shows learning there."""
    course = person.course
    training = [stage for stage in person.stages if stage.trains]
    if not training or (course and not course.by_accuracy(training[0])):
        return []
    return [score.tally().accuracy for score in counted_scores(person, scores)[training[0].name]]


def track_thresholds(session: StoredSession) -> dict[tuple[str, str], list[Threshold]]:
    """Return the threshold of each adaptive track that is finished, by task and condition."""
    header = session.header
    if not isinstance(header, RunHeader) or header.course.by_accuracy(header.schedule.stage):
        return {}
    found: dict[tuple[str, str], list[Threshold]] = {}
    for (index, _), track in session.replay().tracks.items():
        task = header.schedule.tasks[index]
        threshold = track.threshold() if track.finished else Threshold(math.nan, "unfinished")
        found.setdefault((task.name, task.condition), []).append(threshold)
    return found

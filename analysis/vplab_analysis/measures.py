"""The tables of trials and of measures: how one observer did in each session, task and condition."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from vplab_course.procedures.procedure import Adaptive, Threshold, pooled, weibull_percent
from vplab_course.task import Measure
from vplab_course.trial import Outcome
from vplab_participants.columns import column_of
from vplab_participants.entries import RunHeader
from vplab_participants.records import Person
from vplab_participants.scoring import SessionScore, counted_scores, score_sessions, track_thresholds

from vplab_analysis.weibull import fit_weibull

_TRIAL_COLUMNS = (
    *("participant", "source", "group", "session", "stage", "block", "trial", "task", "condition", "track", "level"),
    *("response", "correct", "response_time", "outlier", "included"),
)


class Measured(NamedTuple):
    """One session, task and condition."""

    stage: str
    session: int
    task: str
    condition: str
    measure: Measure
    n_trials: int
    """Answered main trials."""
    n_scored: int
    """Those that have a right answer, and are no outlier."""
    n_correct: int
    accuracy: float
    threshold: float
    percent_correct: float
    """What the threshold stands for."""
    note: str
    """Why a threshold, or that of some tracks, is missing or doubtful."""
    finished: bool
    counted: bool
    """Whether the session counts towards its stage, and so enters the changes."""


def _fitted(score: SessionScore, among: NDArray[np.bool_], lapse: float) -> Threshold:
    used = among & score.scored & np.isfinite(score.level)
    fit = fit_weibull(score.level[used], score.correct[used].astype(float), np.ones(used.sum()), lapse)
    return Threshold(fit.alpha, fit.reason or ("" if fit.inside_range else "outside the tested levels"))


def _of_tracks(tracks: Sequence[Threshold]) -> Threshold:
    reasons = Counter(track.note for track in tracks if track.note)
    note = "; ".join(f"{count} of {len(tracks)} tracks: {reason}" for reason, count in reasons.items())
    return Threshold(pooled(track.level for track in tracks), note)


def _session(score: SessionScore, lapse: float, *, counted: bool) -> Iterator[Measured]:
    session, header, finished = score.session, score.session.header, score.session.finished
    planned = header.schedule.tasks if isinstance(header, RunHeader) else []
    procedures = {(task.name, task.condition): task.procedure for task in planned}
    keys, tracks = [(row.task, row.condition) for row in score.rows], track_thresholds(session)
    for key in procedures or [(session.stage, "")]:
        among, procedure = np.array([other == key for other in keys], dtype=bool), procedures.get(key)
        measure: Measure = "accuracy"
        if isinstance(procedure, Adaptive):
            measure, threshold, percent = "threshold", _of_tracks(tracks[key]), procedure.percent_correct
        else:
            threshold, percent = _fitted(score, among, lapse), weibull_percent(lapse)
        tally = score.tally(among)
        yield Measured(
            stage=session.stage,
            session=session.number,
            task=key[0],
            condition=key[1],
            measure=measure,
            n_trials=int(among.sum()),
            n_scored=tally.total,
            n_correct=tally.correct,
            accuracy=tally.accuracy,
            threshold=threshold.level,
            percent_correct=percent,
            note=threshold.note,
            finished=finished,
            counted=counted,
        )


def measure_person(person: Person, scores: Sequence[SessionScore], lapse: float) -> list[Measured]:
    """Return a person's measures. Constant stimuli get a Weibull fit, and tracks their geometric mean."""
    counted = {score.session.number for stage in counted_scores(person, scores).values() for score in stage}
    return [row for score in scores for row in _session(score, lapse, counted=score.session.number in counted)]


def _trials(person: Person, outlier_threshold: float) -> Iterator[dict[str, Any]]:
    who = {"participant": person.id, "source": person.source, "group": person.group, "included": person.exit is None}
    for score in score_sessions(person, outlier_threshold)[0]:
        for row, level, outlier in zip(score.rows, score.level.tolist(), score.outlier.tolist(), strict=True):
            yield {
                **{column_of(name): value for name, value in row.stimulus.items()},
                **who,
                "session": score.session.number,
                "stage": score.session.stage,
                "block": row.block,
                "trial": row.trial,
                "task": row.task,
                "condition": row.condition,
                "track": row.track,
                "level": level,
                "response": row.response,
                "correct": None if row.outcome is Outcome.UNSCORED else row.outcome is Outcome.CORRECT,
                "response_time": math.nan if row.response_time is None else row.response_time,
                "outlier": outlier,
            }


def trial_table(people: Iterable[Person], outlier_threshold: float) -> pd.DataFrame:
    """Return a row for each answered main trial of the sessions that were not excluded, in the order of the answers."""
    each = [pd.DataFrame(rows) for person in people if (rows := list(_trials(person, outlier_threshold)))]
    table = pd.concat(each, ignore_index=True) if each else pd.DataFrame(columns=_TRIAL_COLUMNS)
    columns = list(dict.fromkeys([*_TRIAL_COLUMNS, *table.columns]))
    return table[columns].astype({"correct": "boolean"})

"""The operator's side of a sitting: their keys, and what their terminal shows."""

import math
import statistics
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vplab_core.errors import counted, listed
from vplab_course.attempts import SessionState
from vplab_course.schedule import PRACTICE_BLOCK
from vplab_course.task import Task
from vplab_course.trial import Trial
from vplab_participants.journals.entries import AttemptRow
from vplab_participants.journals.records import StoredSession

from vplab_experiment.booth.gaze_monitor import Landmarks
from vplab_experiment.devices.booth import GazeSample

_GAZE_SAMPLES = 200  # enough for a median


@dataclass(frozen=True)
class Operator:
    """The experimenter who runs the booth, as the program reaches them: through their terminal."""

    say: Callable[[str], None]
    progress: Callable[[str], None] | None = None
    blind: bool = False
    """Whether tasks and levels are hidden from the operator, because they could reveal the person's group."""
    stop: threading.Event = field(default_factory=threading.Event)
    """It is set by Ctrl-C or SIGTERM, and is treated like Esc."""


class OperatorKeys(NamedTuple):
    """The operator's keys besides Esc, which act at any time. They are never among the observer's keys."""

    pause: str
    recalibrate: str | None

    @classmethod
    def beside(cls, tasks: Iterable[Task], *, tracker: bool) -> "OperatorKeys":
        """Choose P to pause and C to recalibrate. If a task uses one, take End or Home, which no design can use."""
        taken = {key for task in tasks for key in (*task.keys, task.trial.continue_key)}
        pause = "end" if "p" in taken else "p"
        recalibrate = "home" if "c" in taken else "c"
        return cls(pause=pause, recalibrate=recalibrate if tracker else None)

    def __str__(self) -> str:
        keys = [f"{self.pause.title()} pauses and goes on"]
        if self.recalibrate:
            keys.append(f"{self.recalibrate.title()} recalibrates")
        return f"Keys: {', '.join(keys)}, Esc quits (the same command resumes)."


def _aborts(state: SessionState) -> str:
    reasons = [f"{count} {outcome.replace('_', ' ')}" for outcome, count in state.aborts.most_common()]
    return ", ".join(reasons) or "none"


def _accuracy(state: SessionState, blocks: Iterable[int]) -> str:
    tallies = [state.tally(block) for block in blocks]
    correct = sum(tally.correct for tally in tallies)
    total = sum(tally.total for tally in tallies)
    return f"{correct / total:.0%} of {total}" if total else "no answer yet"


def _levels(state: SessionState, block: int) -> str:
    """List the next level of each track that goes on in this block."""
    running = {
        (planned.task, planned.track) for planned in state.queue if planned.block == block and planned.level is None
    }
    return listed(
        f"{state.schedule.tasks[task].label} #{number}: {track.level:.3g}"
        for (task, number), track in state.tracks.items()
        if (task, number) in running
    )


def _describe_eye(name: str, points: Sequence[tuple[float, float]]) -> str:
    seen = [point for point in points if not math.isnan(point[0])]
    if not seen:
        return f"{name} eye not seen"
    x, y = (statistics.median(axis) for axis in zip(*seen, strict=True))
    sideways = "left" if x < 0 else "right"
    vertically = "down" if y < 0 else "up"
    return f"{name} eye {abs(x):.1f}° {sideways}, {abs(y):.1f}° {vertically} (seen {len(seen) / len(points):.0%})"


def gaze_line(trial: Trial, row: AttemptRow, samples: Sequence[GazeSample]) -> str:
    """Say where each eye rested from the fixation point's onset to the go signal, or to the abort."""
    landmarks = Landmarks.of(trial.scenes)
    start = row.onsets.get(landmarks.fixation, 0)
    end = row.onsets.get(landmarks.go, math.inf)
    stride = len(samples) // _GAZE_SAMPLES + 1
    left, right = [], []
    for time, left_x, left_y, right_x, right_y, *_ in samples[::stride]:
        if start <= time < end:
            left.append((left_x, left_y))
            right.append((right_x, right_y))
    return f"{_describe_eye('left', left)}; {_describe_eye('right', right)}"


def progress(
    state: SessionState, row: AttemptRow, *, gaze: str, trial_s: float, dropped_frames: int, blind: bool
) -> str:
    """Describe the session's progress after an attempt. `trial_s` is the time per answered trial, aborts included."""
    where = "practice" if row.block == PRACTICE_BLOCK else f"block {row.block} of {state.schedule.trials[-1].block}"
    left = f"{counted(len(state.queue), 'trial')} and about {math.ceil(len(state.queue) * trial_s / 60)} min left"
    lines = {
        "Now": f"{where}; {left}",
        "Correct": f"{_accuracy(state, [row.block])} in this block",
        "Levels": "" if blind else _levels(state, row.block),
        "Aborts": f"{_aborts(state)}; {counted(dropped_frames, 'dropped frame')}",
        "Last": row.outcome.replace("_", " ") + ("" if blind else f", at level {row.level:.3g}"),
        "Gaze": gaze,
    }
    return "\n".join(f"{name:<9}{text}" for name, text in lines.items() if text)


def summary(session: StoredSession) -> str:
    """Sum up a session so far. The accuracy leaves out the practice."""
    state = session.replay()
    blocks = {planned.block for planned in state.schedule.trials} - {PRACTICE_BLOCK}
    return f"Correct: {_accuracy(state, blocks)}. Aborts: {_aborts(state)}. Time: {session.seconds / 60:.0f} min."

"""One sitting: the screens, breaks and pauses around the trials of a session."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from vplab_core.errors import UserError
from vplab_course.attempts import Part
from vplab_course.schedule import PRACTICE_BLOCK
from vplab_course.task import Task
from vplab_course.trial import ANSWERED, Outcome, Scene, to_frames
from vplab_participants.journals.entries import AttemptRow, Paused, PracticeRepeated, Quit, Reminded

from vplab_experiment.booth.engine import AttemptRun
from vplab_experiment.booth.operator import Operator, OperatorKeys, progress
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.tracking import TrackerRoutine
from vplab_experiment.devices.booth import ENDLESS_FRAMES, Booth, GazeSample, TrackerError
from vplab_experiment.instructions import Instructions

_HOPELESS_ABORTS = 200
_READING_S = 1
_REASON_S = 2
_USUAL_REACTION_S = 0.5
_ON_REQUEST = "the operator asked"


class _Quit(Exception):
    """The operator, or a signal, has ended the sitting."""


class _Interlude(Enum):
    """What can come between two trials of a part."""

    REMINDER = auto()
    """The reference, before the next trial."""
    HALFWAY = auto()
    """The score so far and another reminder, once half of a block is answered."""


@dataclass
class _Pace:
    """How long this sitting's trials take, with their aborts."""

    expected_s: float
    spent_s: float = 0.0
    answered: int = 0

    @property
    def trial_s(self) -> float:
        return self.spent_s / self.answered if self.answered else self.expected_s


class Words(NamedTuple):
    """What a sitting says to the observer."""

    texts: Instructions
    by_task: dict[str, str]
    """Each task's instructions, by its label."""


class Sitting:
    """Takes a session from where its journal ends to its last trial, or until someone quits."""

    def __init__(self, booth: Booth, recorder: Recorder, *, words: Words, operator: Operator, eye: str) -> None:
        self._booth = booth
        self._recorder = recorder
        self._operator = operator
        self._eye = eye
        self._texts = words.texts
        self._task_texts = words.by_task
        self._state = recorder.state
        self._schedule = recorder.state.schedule
        self._tracking = TrackerRoutine(booth, recorder, operator)
        self._operator_keys = OperatorKeys.beside(self._schedule.tasks, tracker=booth.tracker is not None)
        self._continue_keys = {"space"} | {task.trial.continue_key for task in self._schedule.tasks}
        self._pending_key: str | None = None
        self._part: Part | None = None
        self._to_come: set[_Interlude] = set()
        self._last_instructions: list[str] = []
        self._aborts_in_row = 0
        self._pace = _Pace(self._schedule.tasks[0].mean_seconds(reaction_s=_USUAL_REACTION_S, feedback=True))

    def run(self) -> bool:
        """Return whether every trial is now answered."""
        if self._booth.attended:
            self._operator.say(str(self._operator_keys))
        try:
            if self._state.queue and self._texts.welcome:
                self._wait(self._texts.welcome)
            while self._state.queue:
                try:
                    self._prepare()
                    self._attempt()
                except TrackerError as error:
                    self._recover(error)
            self._hold(Scene(text=self._texts.goodbye), _READING_S)
        except _Quit:
            self._recorder.log(Quit())
        finally:
            self._tracking.close_file()
        return not self._state.queue

    @property
    def _next_task(self) -> Task:
        return self._schedule.tasks[self._state.queue[0].task]

    @property
    def _next_part(self) -> Part:
        return Part.of(self._state.queue[0])

    # Keys and screens.

    def _poll(self, keys: Collection[str | None]) -> bool:
        """Remember Esc, or the first of `keys` to be pressed, until it is acted on. Tell whether there is one."""
        for key in self._booth.display.keys():
            if key == "escape" or (key in keys and self._pending_key is None):
                self._pending_key = key
        if self._operator.stop.is_set():
            self._pending_key = "escape"
        return self._pending_key is not None

    def _interrupted(self) -> bool:
        return self._poll(self._operator_keys)

    def _take_key(self) -> str | None:
        key = self._pending_key
        self._pending_key = None
        if key == "escape":
            raise _Quit
        if key is not None and key == self._operator_keys.recalibrate:
            self._tracking.ask_for_calibration()
        return key

    def _hold(self, scene: Scene, seconds: float) -> None:
        display = self._booth.display
        for _ in display.show(scene, to_frames(seconds, display.refresh_hz)):
            if self._interrupted():
                break

    def _show_until(self, scene: Scene, keys: Collection[str]) -> str | None:
        """Show a scene until one of these keys is pressed, or one of the operator's."""
        if not self._booth.attended:
            self._hold(scene, _READING_S)
        elif self._pending_key != "escape":
            self._pending_key = None
            self._poll(keys=())  # keys pressed before the text appeared do not answer it
            for _ in self._booth.display.show(scene, ENDLESS_FRAMES):
                if self._poll((*keys, *self._operator_keys)):
                    break
        self._tracking.ask_for_drift_check()
        return self._take_key()

    def _wait(self, text: str, *, other_keys: Collection[str] = (), examples: bool = False) -> str | None:
        """Show a text until the observer goes on, and return their key. After a pause it is shown again."""
        scene = Scene(text=text, examples=examples)
        keys = (*self._continue_keys, *other_keys)
        while (key := self._show_until(scene, keys)) == self._operator_keys.pause:
            self._pause(_ON_REQUEST)
        return key

    def _pause(self, why: str) -> None:
        """Wait for the operator. None of the observer's keys will do."""
        self._recorder.log(Paused(why=why))
        self._operator.say(f"Paused: {why}. {self._operator_keys}")
        self._show_until(Scene(text=self._texts.paused), keys=())

    def _recover(self, error: TrackerError) -> None:
        self._tracking.close_file()
        self._pause(f"tracker fault, {error}. Check the cable and the Host PC, then go on")
        self._tracking.ask_for_calibration()

    # Between trials.

    def _prepare(self) -> None:
        """Do whatever is due before the next attempt."""
        if self._take_key() == self._operator_keys.pause:
            self._pause(_ON_REQUEST)
        elif self._aborts_in_row and self._aborts_in_row % self._next_task.trial.aborts_before_pause == 0:
            self._pause(f"{self._aborts_in_row} aborts in a row")
        if self._next_part != self._part:
            self._end_part()
            self._begin_part()
        part = self._next_part
        if _Interlude.HALFWAY in self._to_come and self._past_halfway(part):
            self._to_come = {_Interlude.REMINDER}
            self._show_score(part.block)
        self._tracking.get_ready(part.block)
        if _Interlude.REMINDER in self._to_come:
            self._to_come.remove(_Interlude.REMINDER)
            self._remind(part.block)

    def _past_halfway(self, part: Part) -> bool:
        return self._state.left[part] <= self._state.sizes[part] / 2

    def _show_score(self, block: int) -> None:
        if self._schedule.stage.performance:
            tally = self._state.tally(block)
            percent = f"{100 * tally.accuracy:.0f}" if tally.total else "–"
            self._wait(self._texts.performance.replace("{percent}", percent))

    def _remind(self, block: int) -> None:
        task = self._next_task
        if task.trial.reference != "none":
            display = self._booth.display
            display.load(self._state.next_attempt(display.refresh_hz), reminder=True)
            self._recorder.log(Reminded(block=block))
            self._hold(task.reference_scene._replace(text=self._texts.reminder), task.trial.reference_s)

    def _end_part(self) -> None:
        """Offer to repeat a practice, or give the rest after a block."""
        if self._part is None:
            return
        block = self._part.block
        if block == PRACTICE_BLOCK:
            if self._wait(self._texts.practice_over, other_keys={"w"}) == "w":
                self._recorder.log(PracticeRepeated())
            self._tracking.close_file()
        else:
            blocks = self._schedule.slots[-1].block
            text = self._texts.rest.replace("{block}", str(block)).replace("{blocks}", str(blocks))
            self._hold(Scene(text=text), seconds=0)  # on the screen while the file is fetched
            self._tracking.close_file()
            self._wait(text)

    def _begin_part(self) -> None:
        part = self._part = self._next_part
        practice = part.block == PRACTICE_BLOCK
        self._to_come = set()
        if not practice or self._next_task.trial.reference == "reminders":
            self._to_come.add(_Interlude.REMINDER)
        if not practice and not self._past_halfway(part):
            self._to_come.add(_Interlude.HALFWAY)
        self._instruct(part)

    def _instruct(self, part: Part) -> None:
        """Give the instructions of the part's tasks, unless they were the last ones given."""
        by_wording: dict[str, Task] = {}
        for index in sorted({slot.task for slot in self._state.queue if Part.of(slot) == part}):
            task = self._schedule.tasks[index]
            by_wording.setdefault(self._task_texts.get(task.label) or task.name, task)
        if list(by_wording) == self._last_instructions:
            return
        self._last_instructions = list(by_wording)
        for task in by_wording.values():
            if text := self._task_texts.get(task.label):
                self._wait(text)
            if self._texts.examples and self._booth.attended:
                self._booth.display.load_examples(task)
                self._wait(self._texts.examples, examples=True)

    # A trial.

    def _attempt(self) -> None:
        if self._interrupted():
            return
        attempt = self._state.next_attempt(self._booth.display.refresh_hz)
        start_s = self._booth.clock.now()
        running = AttemptRun(self._booth, attempt, eye=self._eye, interrupted=self._interrupted)
        row = running.run(streak=self._state.streak, save=self._save)
        self._pace.spent_s += self._booth.clock.now() - start_s
        self._count(row.outcome)
        if row.block == PRACTICE_BLOCK and self._booth.attended and (reason := self._texts.after(row.outcome)):
            self._hold(Scene(text=reason), _REASON_S)

    def _count(self, outcome: Outcome) -> None:
        if outcome in ANSWERED:
            self._pace.answered += 1
        if outcome in ANSWERED or outcome is Outcome.INTERRUPTED:
            self._aborts_in_row = 0
        else:
            self._aborts_in_row += 1
        if self._aborts_in_row >= _HOPELESS_ABORTS:
            raise UserError(
                f"{_HOPELESS_ABORTS} attempts in a row were aborted ({outcome}). Check [trial] and [observer]."
            )

    def _save(self, row: AttemptRow, samples: list[GazeSample] | None) -> None:
        """Save an attempt and tell the operator. This falls into the time between trials, where no frame counts."""
        self._recorder.save_attempt(row, samples)
        if self._operator.progress:
            dropped = self._recorder.dropped_frames
            text = progress(self._state, row, samples, trial_s=self._pace.trial_s, dropped_frames=dropped)
            self._operator.progress(text)

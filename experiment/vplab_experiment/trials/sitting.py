"""One sitting: the screens, breaks, pauses and tracker routine around the trials of a session."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from vplab_core.errors import UserError
from vplab_course.attempts import Part
from vplab_course.schedule import PRACTICE_BLOCK
from vplab_course.task import Task
from vplab_course.trial import ANSWERED, Outcome, Scene, to_frames
from vplab_participants.journals.entries import (
    AttemptRow,
    Calibrated,
    EdfOpened,
    Paused,
    PracticeRepeated,
    Quit,
    Reminded,
)

from vplab_experiment.devices import edfs
from vplab_experiment.devices.booth import Booth, GazeSample, TrackerError
from vplab_experiment.instructions import Instructions
from vplab_experiment.trials.engine import AttemptRun
from vplab_experiment.trials.operator import Operator, OperatorKeys, progress
from vplab_experiment.trials.recorder import Recorder

_HOPELESS_ABORTS = 200
_READING_S = 1
_REASON_S = 2
_ON_REQUEST = "the operator asked"


class _Quit(Exception):
    """The operator, or a signal, has ended the sitting."""


class Words(NamedTuple):
    """What a sitting says to the observer."""

    texts: Instructions
    by_task: dict[str, str]
    """Each task's instructions, by its label."""


class Sitting:
    """Takes a session from where its journal ends to its last trial, or until someone quits."""

    def __init__(self, booth: Booth, recorder: Recorder, words: Words, operator: Operator, eye: str) -> None:
        self._booth, self._recorder, self._operator, self._eye = booth, recorder, operator, eye
        self._texts, self._task_texts = words
        self._state, self._schedule = recorder.state, recorder.state.schedule
        self._keys = OperatorKeys.beside(self._schedule.tasks, tracker=booth.tracker is not None)
        self._go_on = {task.trial.continue_key for task in self._schedule.tasks}
        self._part: Part | None = None
        self._instructed: list[str] = []
        self._key: str | None = None
        self._aborts_in_row = self._answered = 0
        self._attempts_s = 0.0
        self._halfway_shown = self._file_open = self._calibrated = self._reminder_due = self._drift_due = False

    def run(self) -> bool:
        """Return whether every trial is now answered."""
        if self._booth.attended:
            self._operator.say(str(self._keys))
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
            self._close_file()
        return not self._state.queue

    @property
    def _task(self) -> Task:
        """The task of the next attempt."""
        return self._schedule.tasks[self._state.queue[0].task]

    def _poll(self, keys: Collection[str | None] | None = None) -> bool:
        """Remember the operator's key, or one of `keys`, until it is acted on, and tell whether there is one."""
        for key in self._booth.display.keys():
            wanted = key in (self._keys if keys is None else keys)
            if key == "escape" or (wanted and self._key is None):
                self._key = key
        if self._operator.stop.is_set():
            self._key = "escape"
        return self._key is not None

    def _take_key(self) -> str | None:
        key, self._key = self._key, None
        if key == "escape":
            raise _Quit
        if key is not None and key == self._keys.recalibrate:
            self._calibrated = False  # and so it is done before the next trial
        return key

    def _hold(self, scene: Scene, seconds: float) -> None:
        display = self._booth.display
        for _ in display.show(scene, to_frames(seconds, display.refresh_hz)):
            if self._poll():
                break

    def _show_until(self, scene: Scene, keys: Collection[str]) -> str | None:
        """Show a scene until one of these keys is pressed, or one of the operator's."""
        if not self._booth.attended:
            self._hold(scene, _READING_S)
        elif self._key != "escape":
            self._key = None
            self._poll(())  # keys pressed before the text appeared do not answer it
            for _ in self._booth.display.show(scene, 10**9):
                if self._poll((*keys, *self._keys)):
                    break
        self._drift_due = True
        return self._take_key()

    def _wait(self, text: str, extra: Collection[str] = (), *, examples: bool = False) -> str | None:
        """Show a text until the observer goes on. After a pause it is shown again."""
        scene, keys = Scene(text=text, examples=examples), ("space", *self._go_on, *extra)
        while (key := self._show_until(scene, keys)) == self._keys.pause:
            self._pause(_ON_REQUEST)
        return key

    def _pause(self, why: str) -> None:
        """Wait for the operator. None of the observer's keys will do."""
        self._recorder.log(Paused(why=why))
        self._operator.say(f"Paused: {why}. {self._keys}")
        self._show_until(Scene(text=self._texts.paused), ())

    def _recover(self, error: TrackerError) -> None:
        self._close_file()
        self._pause(f"tracker fault, {error}. Check the cable and the Host PC, then go on")
        self._calibrated = False

    def _prepare(self) -> None:
        """Do whatever is due before the next attempt."""
        state = self._state
        if self._take_key() == self._keys.pause:
            self._pause(_ON_REQUEST)
        elif self._aborts_in_row and self._aborts_in_row % self._task.trial.aborts_before_pause == 0:
            self._pause(f"{self._aborts_in_row} aborts in a row")
        if Part.of(state.queue[0]) != self._part:
            self._end_part()
            self._begin_part()
        part = Part.of(state.queue[0])
        if part.block != PRACTICE_BLOCK and not self._halfway_shown and self._past_halfway(part):
            self._halfway_shown = self._reminder_due = True
            if self._schedule.stage.performance:
                tally = state.tally(part.block)
                percent = f"{100 * tally.accuracy:.0f}" if tally.total else "–"
                self._wait(self._texts.performance.replace("{percent}", percent))
        self._ready_tracker(part.block)
        if self._reminder_due:
            self._reminder_due = False
            self._remind(part.block)

    def _past_halfway(self, part: Part) -> bool:
        return self._state.left[part] <= self._state.sizes[part] / 2

    def _remind(self, block: int) -> None:
        task, display = self._task, self._booth.display
        if task.trial.reference != "none":
            display.load(self._state.next_attempt(display.refresh_hz), reminder=True)
            self._recorder.log(Reminded(block=block))
            self._hold(task.reference_scene._replace(text=self._texts.reminder), task.trial.reference_s)

    def _end_part(self) -> None:
        ended, self._part = self._part, None
        if ended and ended.block == PRACTICE_BLOCK:
            if self._wait(self._texts.warmup_over, {"w"}) == "w":
                self._recorder.log(PracticeRepeated())
        elif ended:
            blocks = self._schedule.slots[-1].block
            text = self._texts.rest.replace("{block}", str(ended.block)).replace("{blocks}", str(blocks))
            self._hold(Scene(text=text), 0)  # on the screen while the file is fetched
            self._close_file()
            self._wait(text)
        self._close_file()

    def _begin_part(self) -> None:
        """Give the instructions of the part's tasks, unless they were the last ones given."""
        part = self._part = Part.of(self._state.queue[0])
        self._halfway_shown = self._past_halfway(part)
        self._reminder_due = part.block != PRACTICE_BLOCK or self._task.trial.reference == "reminders"
        different: dict[str, Task] = {}
        for index in sorted({slot.task for slot in self._state.queue if Part.of(slot) == part}):
            task = self._schedule.tasks[index]
            different.setdefault(self._task_texts.get(task.label) or task.name, task)
        if list(different) != self._instructed:
            self._instructed = list(different)
            for task in different.values():
                self._instruct(task)

    def _instruct(self, task: Task) -> None:
        if text := self._task_texts.get(task.label):
            self._wait(text)
        if self._texts.examples and self._booth.attended:
            self._booth.display.load_examples(task)
            self._wait(self._texts.examples, examples=True)

    def _ready_tracker(self, block: int) -> None:
        tracker = self._booth.tracker
        if tracker is None:
            return
        if not self._file_open:
            name = edfs.new_name()
            tracker.open_file(name)
            self._file_open = True
            self._recorder.log(EdfOpened(name=name, block=block))
        if not self._calibrated:
            self._note_calibration(tracker.calibrate())
        elif self._drift_due and (calibration := tracker.check_drift()):
            self._note_calibration(calibration)
        if self._drift_due or not self._calibrated:
            self._booth.display.keys()  # Esc leaves the tracker's set-up, and must not also end the sitting
        self._calibrated, self._drift_due = True, False

    def _note_calibration(self, result: Calibrated) -> None:
        self._recorder.log(result)
        if result.warning:
            self._operator.say(result.warning)

    def _close_file(self) -> None:
        tracker = self._booth.tracker
        if tracker and self._file_open:
            self._file_open = False
            with suppress(TrackerError):  # the fetch fails then too, and says so
                tracker.close_file()
            for warning in edfs.fetch_pending(self._recorder.session, tracker, self._recorder.log):
                self._operator.say(warning)

    def _save(self, row: AttemptRow, samples: list[GazeSample] | None) -> None:
        """Save an attempt and tell the operator. This falls into the time between trials, where no frame counts."""
        self._recorder.save_attempt(row, samples)
        if self._operator.progress:
            trial_s = self._attempts_s / self._answered if self._answered else self._expected_s()
            dropped = self._recorder.dropped_frames
            self._operator.progress(progress(self._state, row, samples, trial_s=trial_s, dropped_frames=dropped))

    def _expected_s(self) -> float:
        return self._schedule.tasks[0].mean_seconds(reaction_s=0.5, feedback=True)

    def _attempt(self) -> None:
        state, clock = self._state, self._booth.clock
        if self._poll():
            return
        attempt, start_s = state.next_attempt(self._booth.display.refresh_hz), clock.now()
        row = AttemptRun(self._booth, attempt, self._eye, self._poll).run(state.streak, self._save)
        self._attempts_s += clock.now() - start_s
        self._answered += row.outcome in ANSWERED
        aborted = row.outcome not in ANSWERED and row.outcome is not Outcome.INTERRUPTED
        self._aborts_in_row = self._aborts_in_row + 1 if aborted else 0
        if self._aborts_in_row >= _HOPELESS_ABORTS:
            raise UserError(
                f"{_HOPELESS_ABORTS} attempts in a row were aborted ({row.outcome}). Check [trial] and [observer]."
            )
        if row.block == PRACTICE_BLOCK and self._booth.attended and (reason := self._texts.after(row.outcome)):
            self._hold(Scene(text=reason), _REASON_S)

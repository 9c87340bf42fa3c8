"""One sitting: the screens, breaks and pauses around the trials of a session."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from vplab_core.errors import UserError, listed
from vplab_course.attempts import Part
from vplab_course.schedule import PRACTICE_BLOCK
from vplab_course.task import Task
from vplab_course.trial import ANSWERED, Outcome, Scene, to_frames
from vplab_participants.journals.entries import AttemptRow, Paused, PracticeRepeated, Quit, Reminded

from vplab_experiment.booth.announcer import Announcer, Experience, Words, answer_keys, references_due, tasks_around
from vplab_experiment.booth.engine import AttemptRun, Guidance
from vplab_experiment.booth.operator import Operator, OperatorKeys, progress
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.tracking import TrackerRoutine
from vplab_experiment.devices.booth import ENDLESS_FRAMES, Booth, GazeSample, TrackerError
from vplab_experiment.instructions import key_name

_HOPELESS_ABORTS = 200
_READING_S = 1
_USUAL_REACTION_S = 0.5
_UNFOCUSED = "unfocused"
"""Stands for the loss of the focus, which is acted on like an operator's key."""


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


class Sitting:
    """Takes a session from where its journal ends to its last trial, or until someone quits."""

    def __init__(
        self, booth: Booth, recorder: Recorder, *, words: Words, experience: Experience, operator: Operator, eye: str
    ) -> None:
        self._booth = booth
        self._recorder = recorder
        self._operator = operator
        self._eye = eye
        self._texts = words.texts
        self._announcer = Announcer(words, experience.last_tasks)
        self._used_keys = experience.used_keys
        self._state = recorder.state
        self._schedule = recorder.state.schedule
        self._tracking = TrackerRoutine(booth, recorder, operator)
        self._operator_keys = OperatorKeys.beside(self._schedule.tasks, tracker=booth.tracker is not None)
        self._continue_keys = {"space"} | {task.trial.continue_key for task in self._schedule.tasks}
        self._pauses: dict[str | None, str] = {
            self._operator_keys.pause: "the operator asked",
            _UNFOCUSED: "the window lost the focus, and gets no keys. Click on it",
        }
        self._gamma_table = self._first_gamma_table = booth.gamma_table()
        self._pending_key: str | None = None
        self._part: Part | None = None
        self._to_come: set[_Interlude] = set()
        self._aborts_in_row = 0
        self._pace = _Pace(self._schedule.tasks[0].mean_seconds(reaction_s=_USUAL_REACTION_S, feedback=True))

    def run(self) -> bool:
        """Return whether every trial is now answered."""
        if self._booth.attended:
            self._operator.say(str(self._operator_keys))
        try:
            if self._state.queue and self._texts.welcome:
                self._wait(Scene(text=self._texts.welcome))
            if self._state.queue:
                self._try_keys()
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

    def _poll(self, keys: Collection[str | None], *, needs_focus: bool = True) -> bool:
        """Remember Esc, or the first of `keys` to be pressed, until it is acted on. Tell whether there is one."""
        for key in self._booth.display.keys():
            if key == "escape" or (key in keys and self._pending_key is None):
                self._pending_key = key
        if needs_focus and self._booth.attended and not self._booth.display.focused and self._pending_key is None:
            self._pending_key = _UNFOCUSED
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

    def _show_until(self, scene: Scene, keys: Collection[str], *, needs_focus: bool = True) -> str | None:
        """Show a scene until one of these keys is pressed, or one of the operator's."""
        if not self._booth.attended:
            self._hold(scene, _READING_S)
        elif self._pending_key != "escape":
            self._pending_key = None
            self._poll(keys=(), needs_focus=False)  # keys pressed before the text appeared do not answer it
            for _ in self._booth.display.show(scene, ENDLESS_FRAMES):
                if self._poll((*keys, *self._operator_keys), needs_focus=needs_focus):
                    break
        self._tracking.ask_for_drift_check()
        return self._take_key()

    def _wait(self, scene: Scene, *, other_keys: Collection[str] = ()) -> str | None:
        """Show a scene until the observer goes on, and return their key."""
        return self._ask(scene, (*self._continue_keys, *other_keys))

    def _ask(self, scene: Scene, keys: Collection[str]) -> str | None:
        """Show a scene until one of these keys is pressed, and return it. After a pause the scene is shown again."""
        while (key := self._show_until(scene, keys)) in self._pauses:
            self._pause(self._pauses[key])
        return key

    def _pause(self, why: str) -> None:
        """Wait for the operator. None of the observer's keys will do."""
        self._recorder.log(Paused(why=why))
        self._operator.say(f"Paused: {why}. {self._operator_keys}")
        self._show_until(Scene(text=self._texts.paused), keys=(), needs_focus=False)

    def _try_keys(self) -> None:
        """Have each answer key pressed that this person has not used yet, so that no trial is lost on a dead one."""
        untried = [key for key in answer_keys(self._schedule.tasks) if key not in self._used_keys]
        if not (untried and self._booth.attended and self._texts.try_key):
            return
        self._operator.say(
            f"The screen asks for the keys {listed(map(key_name, untried))}. If one does not go on, press Esc, "
            "and check the device, the keyboard's layout and trial.keys in study.toml."
        )
        for key in untried:
            scene = Scene(text=self._texts.try_key.replace("{key}", key_name(key)))
            while self._ask(scene, [key]) != key:  # the operator's key for recalibrating also ends a screen
                pass

    def _await_release(self) -> None:
        """Wait for the latest key's release. While it is down, the tracker would take it to accept its target."""
        display = self._booth.display
        if self._booth.attended and self._tracking.due and display.key_is_down:
            for _ in display.show(Scene(), ENDLESS_FRAMES):
                if self._interrupted() or not display.key_is_down:
                    break

    def _recover(self, error: TrackerError) -> None:
        self._tracking.close_file()
        self._pause(f"tracker fault, {error}. Check the cable and the Host PC, then go on")
        self._tracking.ask_for_calibration()

    # Between trials.

    def _prepare(self) -> None:
        """Do whatever is due before the next attempt."""
        if why := self._pauses.get(self._take_key()):
            self._pause(why)
        elif self._aborts_in_row and self._aborts_in_row % self._next_task.trial.aborts_before_pause == 0:
            self._pause(f"{self._aborts_in_row} aborts in a row")
        self._watch_gamma_table()
        if self._next_part != self._part:
            self._end_part()
            self._begin_part()
        part = self._next_part
        if _Interlude.HALFWAY in self._to_come and self._past_halfway(part):
            self._to_come = {_Interlude.REMINDER}
            self._show_score(part.block)
        self._await_release()
        if self._pending_key:
            return
        self._tracking.get_ready(part.block)
        if _Interlude.REMINDER in self._to_come:
            self._to_come.remove(_Interlude.REMINDER)
            self._remind(part.block)

    def _watch_gamma_table(self) -> None:
        """Pause at each change away from the table with which the sitting began, as a night light makes at dusk."""
        before, self._gamma_table = self._gamma_table, self._booth.gamma_table()
        if self._gamma_table not in (before, self._first_gamma_table):
            self._pause("the system's gamma table has changed, which falsifies luminances. Turn off any night light")

    def _past_halfway(self, part: Part) -> bool:
        return self._state.left[part] <= self._state.sizes[part] / 2

    def _show_score(self, block: int) -> None:
        if self._schedule.stage.performance:
            tally = self._state.tally(block)
            percent = f"{100 * tally.accuracy:.0f}" if tally.total else "–"
            self._wait(Scene(text=self._texts.performance.replace("{percent}", percent)))

    def _remind(self, block: int) -> None:
        display = self._booth.display
        attempt = self._state.next_attempt(display.refresh_hz)
        slot = attempt.slot
        for task, variant in references_due(tasks_around(self._schedule, slot), attempt.task, slot.variant):
            display.load(attempt._replace(task=task, slot=slot._replace(variant=variant)), reminder=True)
            self._recorder.log(Reminded(block=block))
            scene = task.reference_scene._replace(text=self._texts.reminder, letter=self._announcer.cue(task).letter)
            self._hold(scene, task.trial.reference_s)

    def _end_part(self) -> None:
        """Offer to repeat a practice, or give the rest after a block."""
        if self._part is None:
            return
        block = self._part.block
        if block == PRACTICE_BLOCK:
            if self._wait(Scene(text=self._texts.practice_over), other_keys={"w"}) == "w":
                self._recorder.log(PracticeRepeated())
            self._tracking.close_file()
        else:
            blocks = self._schedule.slots[-1].block
            text = self._texts.rest.replace("{block}", str(block)).replace("{blocks}", str(blocks))
            self._hold(Scene(text=text), seconds=0)  # on the screen while the file is fetched
            self._tracking.close_file()
            self._wait(Scene(text=text))

    def _begin_part(self) -> None:
        part = self._part = self._next_part
        practice = part.block == PRACTICE_BLOCK
        self._to_come = set()
        if not practice or self._next_task.trial.reference == "reminders":
            self._to_come.add(_Interlude.REMINDER)
        if not practice and not self._past_halfway(part):
            self._to_come.add(_Interlude.HALFWAY)
        self._announce()

    def _announce(self) -> None:
        """Tell the observer what the next part asks of them, and where."""
        screens = self._announcer.announce(tasks_around(self._schedule, self._state.queue[0]))
        for scene, examples_of in screens if self._booth.attended else ():
            if examples_of:
                self._booth.display.load_examples(examples_of, reference_label=self._texts.reminder)
            self._wait(scene)

    # A trial.

    def _attempt(self) -> None:
        if self._interrupted():
            return
        attempt = self._state.next_attempt(self._booth.display.refresh_hz)
        start_s = self._booth.clock.now()
        reasons = self._texts.reasons if self._booth.attended else {}
        guidance = Guidance(cue=self._announcer.cue(attempt.task), reasons=reasons)
        running = AttemptRun(self._booth, attempt, guidance, eye=self._eye, interrupted=self._interrupted)
        row = running.run(streak=self._state.streak, save=self._save)
        self._pace.spent_s += self._booth.clock.now() - start_s
        self._count(row.outcome)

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

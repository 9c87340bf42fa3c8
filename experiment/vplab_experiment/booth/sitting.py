"""One sitting: the screens, breaks and pauses around the trials of a session."""

from collections.abc import Collection
from dataclasses import dataclass

from vplab_core.errors import UserError, listed
from vplab_core.system.memory import collector_paused
from vplab_course.session import (
    Announcement,
    BlockOver,
    Halfway,
    Message,
    PracticeOver,
    Reminder,
    ScoredAttempt,
    Session,
)
from vplab_course.trial import ANSWERED, Outcome, Scene, Trial, to_frames
from vplab_participants.journals.entries import AttemptRow, Paused, PracticeRepeated, Quit, Reminded, ScoreShown

from vplab_experiment.booth.announcer import Announcer, Experience, SessionTexts
from vplab_experiment.booth.engine import Guidance, Presentation
from vplab_experiment.booth.operator import Operator, OperatorKeys, gaze_line, progress
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.tracking import TrackerRoutine
from vplab_experiment.devices.booth import ENDLESS_FRAMES, Booth, GazeSample, MarkerError, TrackerError
from vplab_experiment.instructions import again_key, key_name

_HOPELESS_ABORTS = 200  # in a row. A simulated observer who can never answer would otherwise go on for ever
_READING_S = 1
_USUAL_REACTION_S = 0.5
_UNFOCUSED = "unfocused"
"""A stand-in for a key, which says that the window has lost the focus. It is handled like an operator's key."""


class _Quit(Exception):
    """The operator, or a signal, has ended the sitting."""


@dataclass
class _Pace:
    """How long an answered trial takes in this sitting, counting the aborted attempts too."""

    expected_s: float
    spent_s: float = 0.0
    answered: int = 0

    @property
    def trial_s(self) -> float:
        return self.spent_s / self.answered if self.answered else self.expected_s


class Sitting:
    """Takes a session from where its journal ends to its last trial, or until someone quits."""

    def __init__(
        self,
        booth: Booth,
        recorder: Recorder,
        *,
        texts: SessionTexts,
        experience: Experience,
        operator: Operator,
        eye: str,
    ) -> None:
        self._booth = booth
        self._recorder = recorder
        self._operator = operator
        self._eye = eye
        self._texts = texts.general
        self._reasons = texts.general.reasons if booth.attended else {}
        self._announcer = Announcer(texts, experience.last_tasks)
        self._experience = experience
        self._state = recorder.session.replay()
        self._schedule = self._state.schedule
        self._session = Session(self._state, refresh_hz=booth.display.refresh_hz, journal=self._save)
        self._samples: list[GazeSample] | None = None  # of the attempt that is being saved
        self._tracking = TrackerRoutine(booth, recorder, operator)
        self._operator_keys = OperatorKeys.beside(self._schedule.tasks, tracker=booth.tracker is not None)
        self._continue_keys = {"space"} | {task.trial.continue_key for task in self._schedule.tasks}
        self._pause_reasons: dict[str | None, str] = {
            self._operator_keys.pause: "the operator asked",
            _UNFOCUSED: "the window lost the focus, and gets no keys. Click on it",
        }
        self._gamma_table = self._first_gamma_table = booth.gamma_table()
        self._pending_key: str | None = None
        self._marker_fault: MarkerError | None = None
        self._aborts_in_row = 0
        self._aborts_call_for_pause = False
        self._pace = _Pace(self._schedule.tasks[0].mean_seconds(reaction_s=_USUAL_REACTION_S, feedback=True))

    def run(self) -> bool:
        """Run the sitting, and return whether every trial of the session is now answered."""
        if self._booth.attended:
            self._operator.say(str(self._operator_keys))
        try:
            if self._state.queue and self._texts.welcome:
                self._wait(Scene(text=self._texts.welcome))
            if self._state.queue:
                self._try_keys()
            while (step := self._session.next()) is not None:
                try:
                    self._run_step(step)
                except TrackerError as error:
                    self._recover_tracker(error)
            self._hold(Scene(text=self._texts.goodbye), _READING_S)
        except _Quit:
            self._recorder.log(Quit())
        finally:
            self._tracking.close_file()
        return not self._state.queue

    # Keys and screens.

    def _poll(self, keys: Collection[str | None], *, needs_focus: bool = True) -> bool:
        """Read the keyboard, and tell whether a key is waiting to be acted on.

        The first of `keys` to be pressed is kept until `_take_key` is called. Esc takes the place of any other.
        """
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
        """Return the key that is waiting, if any. Esc ends the sitting, and the key for recalibrating is noted."""
        key = self._pending_key
        self._pending_key = None
        if key == "escape":
            raise _Quit
        if key is not None and key == self._operator_keys.recalibrate:
            self._tracking.ask_for_calibration()
        return key

    def _hold(self, scene: Scene, seconds: float) -> None:
        """Show a scene for some seconds, or until the operator steps in."""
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
        while (key := self._show_until(scene, keys)) in self._pause_reasons:
            self._pause(self._pause_reasons[key])
        return key

    def _pause(self, why: str) -> None:
        """Pause until the operator goes on. The observer's keys are ignored."""
        self._recorder.log(Paused(why=why))
        self._operator.say(f"Paused: {why}. {self._operator_keys}")
        self._show_until(Scene(text=self._texts.paused), keys=(), needs_focus=False)

    def _try_keys(self) -> None:
        """Have the observer press each answer key that is new to them, so that a broken key costs no trial."""
        untried = self._experience.untried_keys(self._schedule.tasks)
        if not (untried and self._booth.attended and self._texts.try_key):
            return
        self._operator.say(
            f"The screen asks for the keys {listed(map(key_name, untried))}. If one does not go on, press Esc, "
            "and check the device, the keyboard's layout and trial.keys in study.toml."
        )
        for key in untried:
            scene = Scene(text=self._texts.trying(key))
            while self._ask(scene, [key]) != key:  # the operator's key for recalibrating also ends a screen
                pass

    def _await_release(self) -> None:
        """Wait until the latest key is released, or the tracker would take it as accepting its calibration target."""
        display = self._booth.display
        if self._booth.attended and self._tracking.due and display.key_is_down:
            for _ in display.show(Scene(), ENDLESS_FRAMES):
                if self._interrupted() or not display.key_is_down:
                    break

    def _recover_tracker(self, error: TrackerError) -> None:
        self._tracking.close_file()
        self._pause(f"tracker fault, {error}. Check the cable and the Host PC, then go on")
        self._tracking.ask_for_calibration()

    # Between trials.

    def _run_step(self, step: Trial | Message) -> None:
        """Pause or prepare the tracker if that is due, and then present a trial or a message.

        If the operator steps in before it is presented, the session offers the same step again.
        """
        is_last = isinstance(step, BlockOver) and step.is_last
        if not is_last:
            self._pause_if_needed()
        if isinstance(step, Trial | Reminder):
            self._await_release()
            if self._pending_key:
                return
            self._tracking.get_ready(self._state.queue[0].block)
        if isinstance(step, Trial):
            self._present(step)
            return
        self._session.dismiss()
        if isinstance(step, Announcement):
            self._announce(step)
        elif isinstance(step, PracticeOver):
            self._offer_more_practice()
        elif isinstance(step, BlockOver):
            self._end_block(step)
        elif isinstance(step, Halfway):
            self._wait(Scene(text=self._texts.score(step)))
        else:
            self._remind(step)

    def _pause_if_needed(self) -> None:
        """Pause if the operator asked, too many attempts were aborted, the gamma table changed or markers failed."""
        is_aborting, self._aborts_call_for_pause = self._aborts_call_for_pause, False
        if why := self._pause_reasons.get(self._take_key()):
            self._pause(why)
        elif is_aborting:
            self._pause(f"{self._aborts_in_row} aborts in a row")
        self._watch_gamma_table()
        self._mend_markers()

    def _mend_markers(self) -> None:
        """Pause until markers can be sent again."""
        while self._booth.markers and (fault := self._marker_fault):
            why = f"no markers can be sent, on {fault}. Check the cable"
            if not self._booth.attended:
                raise UserError(f"Stopped, for {why}. Every attempt is saved, and the same command goes on.")
            self._pause(f"{why}, then go on")
            try:
                self._booth.markers.open()
                self._marker_fault = None
            except MarkerError as error:
                self._marker_fault = error

    def _watch_gamma_table(self) -> None:
        """Pause whenever the gamma table changes to one that the sitting did not begin with, as with a night light."""
        before, self._gamma_table = self._gamma_table, self._booth.gamma_table()
        if self._gamma_table not in (before, self._first_gamma_table):
            self._pause("the system's gamma table has changed, which falsifies luminances. Turn off any night light")

    def _remind(self, reminder: Reminder) -> None:
        for reference in reminder.references:
            self._booth.display.load(reference)
            self._recorder.log(Reminded(block=reminder.block))
            scene = self._announcer.reminder(reference)
            self._hold(scene, scene.duration_s)

    def _offer_more_practice(self) -> None:
        again = again_key(self._schedule.tasks)
        if self._wait(Scene(text=self._texts.practice_over), other_keys={again}) == again:
            self._recorder.log(PracticeRepeated())
            self._session.repeat_practice()
        self._tracking.close_file()

    def _end_block(self, message: BlockOver) -> None:
        """Show the block's score if that is the task's feedback, and offer a rest if another block follows."""
        if message.score is not None:
            self._recorder.log(
                ScoreShown(block=message.block, correct=message.score.correct, total=message.score.total)
            )
            self._wait(Scene(text=self._texts.score(message)))
        if not message.is_last:
            text = self._texts.rest_after(message)
            self._hold(Scene(text=text), seconds=0)  # it stays up while the tracker's file is fetched
            self._tracking.close_file()
            self._wait(Scene(text=text))

    def _announce(self, announcement: Announcement) -> None:
        """Tell the observer what the next block asks of them, and where."""
        for scene, examples_of in self._announcer.announce(announcement.tasks) if self._booth.attended else ():
            if examples_of:
                self._booth.display.load_examples(*examples_of, reference_label=self._texts.reminder)
            self._wait(scene)

    # A trial.

    def _present(self, trial: Trial) -> None:
        """Present a trial. Once it has been answered or aborted it is saved, whatever happens next."""
        if self._interrupted():
            return
        start_s = self._booth.clock.now()
        self._booth.reveal_attempt(self._session.attempt)
        guidance = Guidance(cue=self._announcer.cue(trial.task), reasons=self._reasons)
        presentation = Presentation(self._booth, trial, guidance, eye=self._eye, interrupted=self._interrupted)
        with collector_paused():
            result = presentation.present()
            try:
                presentation.give_feedback(self._session.feedback(result))
            finally:
                self._samples = presentation.samples if trial.settings.tracked else None
                row = self._session.submit(presentation.full_result())
            assert row is not None
            self._tell_operator(trial, row)
        try:
            presentation.finish(row)
        finally:
            self._marker_fault = presentation.marker_fault
        self._pace.spent_s += self._booth.clock.now() - start_s
        self._count_outcome(row.outcome, pause_after=trial.settings.aborts_before_pause)

    def _count_outcome(self, outcome: Outcome, *, pause_after: int) -> None:
        """Count the aborts in a row, and call for a pause after every `pause_after` of them."""
        if outcome in ANSWERED:
            self._pace.answered += 1
        if outcome in ANSWERED or outcome is Outcome.INTERRUPTED:
            self._aborts_in_row = 0
        else:
            self._aborts_in_row += 1
            self._aborts_call_for_pause = self._aborts_in_row % pause_after == 0
        if self._aborts_in_row >= _HOPELESS_ABORTS:
            raise UserError(
                f"{_HOPELESS_ABORTS} attempts in a row were aborted ({outcome}). Check [trial] and [observer]."
            )

    def _save(self, scored: ScoredAttempt) -> AttemptRow:
        """Save an attempt. This happens between trials, where a late frame does no harm."""
        return self._recorder.save_attempt(AttemptRow.of(scored), self._samples)

    def _tell_operator(self, trial: Trial, row: AttemptRow) -> None:
        if self._operator.progress:
            gaze = "" if self._samples is None else gaze_line(trial, row, self._samples)
            dropped = self._recorder.dropped_frames
            blind = self._operator.blind
            self._operator.progress(
                progress(self._state, row, gaze=gaze, trial_s=self._pace.trial_s, dropped_frames=dropped, blind=blind)
            )

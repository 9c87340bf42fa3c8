"""The trial engine: one attempt at any task, from its first phase to the next trial, on any booth."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from vplab_core.system.memory import collector_paused
from vplab_course.attempts import Attempt
from vplab_course.trial import INTERVALS, Feedback, Outcome, Phase, Scene, Step, to_frames
from vplab_participants.journals.entries import AttemptRow, Tone

from vplab_experiment.booth.judge import HELD, Judge
from vplab_experiment.devices.booth import AnswerKeys, Booth, Gaze, GazeSample, Press, TrackerError

_LINK_DELAY_S = 0.1  # samples arrive a little after their time
_EXACT = frozenset(phase for interval in INTERVALS for phase in interval)
_CUT_SHORT = (Outcome.TRACKER_FAULT, Outcome.INTERRUPTED)
_OBSERVERS_ABORTS = (Outcome.NO_FIXATION, Outcome.FIXATION_BREAK, Outcome.BLINK, Outcome.LATE)
_REASON_S = 1.5  # long enough to read why an attempt was aborted
_HIGH_TONES: tuple[Tone, ...] = ("high1", "high2", "high3")


class _Answer(NamedTuple):
    more: bool


class Guidance(NamedTuple):
    """What an attempt shows beside its task's own scenes."""

    cue: Scene = Scene(fixation="dark")
    """The fixation phase, which may say where the stimulus will be or which task it is."""
    reasons: dict[Outcome, str] = {}
    """What the screen says after each kind of abort."""


class AttemptRun:
    """Runs one attempt. `interrupted` is asked on each frame whether the operator has stepped in."""

    def __init__(
        self, booth: Booth, attempt: Attempt, guidance: Guidance, *, eye: str, interrupted: Callable[[], bool]
    ) -> None:
        self._booth = booth
        self._guidance = guidance
        self._attempt = attempt
        self._interrupted = interrupted
        trial = self._trial = attempt.task.trial
        self._gaze = booth.gaze if trial.tracked else None
        self._judge = Judge(trial, eye) if trial.tracked else None
        self._keys = booth.keys if trial.answer == "keys" else None
        self._inputs: list[Gaze | AnswerKeys] = [device for device in (self._gaze, self._keys) if device]
        self._press: Press | None = None
        self._samples: list[GazeSample] = []
        self._onsets: dict[Phase, float] = {}
        self._dropped = 0

    def run(self, *, streak: int, save: Callable[[AttemptRow, list[GazeSample] | None], None]) -> AttemptRow:
        """Run, and return the row. Once there is a verdict it is saved, whatever happens next.

        `streak` is the number of right answers in a row before this attempt, which sets the tone's loudness.
        """
        fault = None
        clipped = self._booth.display.load(self._attempt)
        for device in self._inputs:
            device.begin(self._attempt)
        with collector_paused():
            try:
                verdict = self._until_verdict()
            except TrackerError as error:
                verdict = Outcome.TRACKER_FAULT
                fault = error
            outcome = self._outcome(verdict)
            feedback = self._attempt.feedback_for(outcome)
            tone = self._tone(outcome, feedback, streak)
            try:
                if outcome not in _CUT_SHORT:
                    self._give_feedback(outcome, feedback, tone)
            finally:
                row = self._row(verdict, outcome=outcome, feedback=feedback, tone=tone, clipped=clipped)
                save(row, self._samples if self._gaze else None)
        if self._keys:
            self._keys.end()
        if fault:
            raise fault
        if self._gaze:
            self._gaze.end(row)
        if Phase.INTERVAL in self._onsets:
            self._finish_interval()
        return row

    def _finish_interval(self) -> None:
        """Show an empty screen for what saving has left of the time between trials."""
        spent_s = self._booth.clock.now() - self._onsets[Phase.INTERVAL]
        for _ in self._booth.display.show(Scene(), self._frames(self._attempt.interval_s - spent_s)):
            if self._interrupted():
                break

    def _frames(self, seconds: float) -> int:
        return to_frames(seconds, self._booth.display.refresh_hz)

    def _as_shown(self, seconds: float) -> float:
        return round(self._frames(seconds) / self._booth.display.refresh_hz, 5)

    def _show(self, step: Step) -> Iterator[int]:
        """Show a phase, and take in gaze and keys. After each flip, yield the frames dropped before it."""
        for time, dropped in self._booth.display.show(step.scene, self._frames(step.seconds)):
            if step.phase not in self._onsets:
                self._mark(step.phase, time)
            if self._gaze and self._judge:
                samples = self._gaze.read()
                self._samples += samples
                self._judge.feed(samples)
            if self._keys and self._press is None:
                self._press = self._first_in_time(self._keys.read())
            yield dropped

    def _mark(self, phase: Phase, onset_s: float) -> None:
        self._onsets[phase] = onset_s
        for device in self._inputs:
            device.mark(phase, onset_s)
        if self._judge:
            self._judge.mark(phase, onset_s)

    def _first_in_time(self, presses: list[Press]) -> Press | None:
        """Return the first press that did not come before answers count."""
        opened_s = self._onsets.get(self._trial.answer_from)
        if opened_s is None:
            return None
        return next((press for press in presses if press.time_s >= opened_s), None)

    def _steps(self) -> list[Step]:
        """Return the task's steps, with the cue, and with time at the end for the gaze to be judged."""
        trial = self._trial
        *steps, go = self._attempt.task.steps(self._attempt.level, self._attempt.delay_s)
        steps = [step._replace(scene=self._guidance.cue) if step.phase is Phase.FIXATION else step for step in steps]
        if trial.answer == "gaze":
            go = go._replace(seconds=go.seconds + trial.dwell_s + trial.blink_edge_s + _LINK_DELAY_S)
        elif trial.tracked:
            go = go._replace(seconds=max(go.seconds, trial.blink_edge_s + _LINK_DELAY_S))
        return [*steps, go]

    def _until_verdict(self) -> _Answer | Outcome:
        before = Phase.REFERENCE  # what was on the screen before a flip, which a late flip lengthens
        for step in self._steps():
            for dropped in self._show(step):
                if dropped and before is not Phase.REFERENCE:
                    self._dropped += dropped
                    if before in _EXACT and self._booth.exact_timing:
                        return Outcome.DROPPED_FRAME
                before = step.phase
                if (verdict := self._verdict()) is not None:
                    return verdict
                if self._interrupted():
                    return Outcome.INTERRUPTED
        if self._judge and self._judge.verdict is None and self._booth.exact_timing:
            raise TrackerError("the tracker's samples lag behind the display")
        return Outcome.LATE  # also where a slow window gives a mouse too few samples

    def _verdict(self) -> _Answer | Outcome | None:
        """Return the answer or the reason to abort, once there is one. A key never cuts a stimulus short."""
        gaze = self._judge.verdict if self._judge else HELD
        if gaze is None or isinstance(gaze, Outcome):
            return gaze
        if gaze != HELD:
            return _Answer(more=gaze == self._attempt.side(more=True))
        if self._press is None or Phase.GO not in self._onsets:
            return None
        if self._press.time_s > self._onsets[Phase.GO] + self._trial.response_s:
            return Outcome.LATE
        return _Answer(more=self._press.key == self._trial.keys[0])

    def _outcome(self, verdict: _Answer | Outcome) -> Outcome:
        if isinstance(verdict, Outcome):
            return verdict
        return self._attempt.task.outcome(self._attempt.level, more=self._attempt.slot.more, said_more=verdict.more)

    def _tone(self, outcome: Outcome, feedback: Feedback | None, streak: int) -> Tone | None:
        if not self._attempt.feedback or self._trial.feedback != "tone":
            return None
        if feedback is None:
            # As in Manenti et al. (2023). The eyes may be far from the centre, where the reason is written.
            return "low" if self._trial.answer == "gaze" and outcome in _OBSERVERS_ABORTS else None
        if feedback == "wrong":
            return "low"
        in_row = streak + 1 if outcome is Outcome.CORRECT else streak
        return _HIGH_TONES[min(max(in_row, 1), len(_HIGH_TONES)) - 1]

    def _give_feedback(self, outcome: Outcome, feedback: Feedback | None, tone: Tone | None) -> None:
        """Go on to the first frame of the interval."""
        steps = [Step(Phase.INTERVAL, 0, Scene())]
        if tone:
            self._booth.speaker.play(tone)
        if reason := self._guidance.reasons.get(outcome):
            steps.insert(0, Step(Phase.FEEDBACK, _REASON_S, Scene(text=reason)))
        elif self._attempt.feedback:
            scene = Scene() if tone else Scene(mark=feedback)
            steps.insert(0, Step(Phase.FEEDBACK, self._trial.feedback_s, scene))
        for step in steps:
            with suppress(TrackerError):  # the answer stands, and the fault shows again when recording ends
                for _ in self._show(step):
                    pass

    def _row(self, verdict: _Answer | Outcome, **fields: Any) -> AttemptRow:
        attempt = self._attempt
        if self._judge:
            fields |= self._judge.summary()._asdict() | {"gaze_samples": len(self._samples)}
        if self._trial.answer == "gaze":
            fields["red_side"] = attempt.side(more=True)
        if self._trial.delayed:
            fields["delay_s"] = self._as_shown(attempt.delay_s)
        if self._press and isinstance(verdict, _Answer):
            fields["response_time"] = round(self._press.time_s - self._onsets[self._trial.last_stimulus], 5)
            fields["response_clock"] = self._press.clock
        return AttemptRow.of(
            attempt,
            said_more=verdict.more if isinstance(verdict, _Answer) else None,
            stimulus_s=self._as_shown(attempt.task.stimulus_s(attempt.level)),
            dropped_frames=self._dropped,
            onsets={phase: round(onset, 5) for phase, onset in self._onsets.items()},
            **fields,
        )

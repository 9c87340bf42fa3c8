"""The trial engine: it presents one trial on any booth, from its first scene to the next trial."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vplab_course.trial import INTERVAL, Answer, GivenFeedback, Outcome, Question, Result, Scene, Trial, to_frames
from vplab_participants.journals.entries import AttemptRow

from vplab_experiment.booth.gaze_monitor import HELD, GazeMonitor, Landmarks
from vplab_experiment.booth.signals import CUT_SHORT, signals
from vplab_experiment.booth.trial_markers import TrialMarkers
from vplab_experiment.devices.booth import Booth, Buttons, Gaze, GazeSample, MarkerError, Press, TrackerError

_LINK_DELAY_S = 0.1  # samples arrive a little after their time


class Guidance(NamedTuple):
    """What a trial shows beside its own scenes."""

    cue: Scene = Scene()
    """Circles that say where the stimulus will be, and a letter that names the task. They are added to the first scene
    of fixation."""
    reasons: dict[Outcome, str] = {}
    """What the screen says after each kind of abort."""

    def cued(self, scenes: Sequence[Scene]) -> Iterator[Scene]:
        """Yield a trial's scenes, with the cue."""
        cue = self.cue
        first_fixation = next((scene.name for scene in scenes if scene.fixate), None)
        for scene in scenes:
            is_cued = scene.name == first_fixation and (cue.places or cue.letter)
            yield scene._replace(places=cue.places, letter=cue.letter) if is_cued else scene


class Presentation:
    """The presentation of one trial in the booth.

    Call `present` and `give_feedback`, then save the `full_result`, and then call `finish`. `interrupted` is called on
    each frame, and tells whether the operator has stepped in.
    """

    def __init__(
        self, booth: Booth, trial: Trial, guidance: Guidance, *, eye: str, interrupted: Callable[[], bool]
    ) -> None:
        self._booth = booth
        self._guidance = guidance
        self._trial = trial
        self._interrupted = interrupted
        self._gaze = booth.gaze if trial.settings.tracked else None
        self._gaze_monitor = (
            GazeMonitor(trial.settings, eye, Landmarks.of(trial.scenes)) if trial.settings.tracked else None
        )
        by_device = {"keys": booth.keys, "click": booth.pointer}
        used = (by_device.get(question.device) for question in trial.questions)
        self._buttons: list[Buttons] = list(dict.fromkeys(device for device in used if device))
        self._inputs: list[Gaze | Buttons] = [*([self._gaze] if self._gaze else []), *self._buttons]
        self._unanswered = [question for question in trial.questions if question.device != "gaze"]
        self._presses: dict[str, Press] = {}
        self._answers: dict[str, Answer] = {}
        self._onsets: dict[str, float] = {}
        self._measured: dict[str, Any] = {"dropped_frames": 0, "tone": None}
        self._aborted: Outcome | None = None
        self._tracker_fault: TrackerError | None = None
        self._markers = TrialMarkers(booth.markers, booth.clock, trial.scenes) if booth.markers else None
        self.samples: list[GazeSample] = []

    @property
    def marker_fault(self) -> MarkerError | None:
        """The failure to send a marker, if there was one. It aborts an attempt that has no answer yet."""
        return self._markers.fault if self._markers else None

    def present(self) -> Result:
        """Show the scenes, and take the answers."""
        self._measured["clipped"] = self._booth.display.load(self._trial)
        for device in self._inputs:
            device.begin(self._trial)
        try:
            self._aborted = self._show_until_answered()
        except TrackerError as error:
            self._aborted = Outcome.TRACKER_FAULT
            self._tracker_fault = error
        return Result(self._trial.number, self._trial.attempt, self._answers, aborted=self._aborted)

    def full_result(self) -> Result:
        """Return the result with all its onsets and measurements, which include those of the feedback."""
        measured = self._measured
        if self._markers:
            measured = measured | {"markers": " ".join(map(str, self._markers.sent))}
        if self._gaze_monitor:
            gaze = self._gaze_monitor.summary()
            measured = measured | gaze._asdict() | {"gaze_samples": len(self.samples)}
            if self._trial.settings.answer == "gaze":
                self._answers = {
                    name: Answer(choice, gaze.response_time) for name, (choice, *_) in self._answers.items()
                }
        return Result(
            number=self._trial.number,
            attempt=self._trial.attempt,
            answers=self._answers,
            onsets={name: round(onset, 5) for name, onset in self._onsets.items()},
            aborted=self._aborted,
            measured=measured,
        )

    def give_feedback(self, feedback: Sequence[GivenFeedback]) -> None:
        """Give the feedback on each answer, or the reason for an abort. Then show the first frame of the interval."""
        if self._aborted in CUT_SHORT:
            return
        for scene, tone in signals(
            feedback, self._trial.settings, aborted=self._aborted, reasons=self._guidance.reasons
        ):
            if tone:
                self._measured["tone"] = self._measured["tone"] or tone
                self._booth.speaker.play(tone)
            self._hold(scene)
        self._hold(Scene(INTERVAL))

    def finish(self, row: AttemptRow) -> None:
        """Stop the devices, and show an empty screen for the rest of the time between trials."""
        for device in self._buttons:
            device.end()
        if self._markers and INTERVAL in self._onsets:  # the interval's code must stay on the lines for a frame
            for _ in self._booth.display.show(Scene(), 1):
                self._markers.go_on()
        if self._markers:
            self._markers.end()
        if self._tracker_fault:
            raise self._tracker_fault
        if self._gaze:
            self._gaze.end(row)
        if INTERVAL in self._onsets:
            spent_s = self._booth.clock.now() - self._onsets[INTERVAL]
            for _ in self._booth.display.show(Scene(), self._frames(self._trial.interval_s - spent_s)):
                if self._interrupted():
                    break

    def _frames(self, seconds: float) -> int:
        return to_frames(seconds, self._booth.display.refresh_hz)

    def _hold(self, scene: Scene) -> None:
        with suppress(TrackerError):  # the answer stands, and the fault shows again when recording ends
            for _ in self._show(scene):
                pass

    def _show(self, scene: Scene) -> Iterator[int]:
        """Show a scene while reading gaze and presses. After each flip, yield the number of frames just dropped."""
        for time, dropped in self._booth.display.show(scene, self._frames(scene.duration_s)):
            if scene.name and scene.name not in self._onsets:
                self._mark_onset(scene, time)
            elif self._markers:
                self._markers.go_on()
            if self._gaze and self._gaze_monitor and (samples := self._gaze.read()):
                self.samples += samples
                self._gaze_monitor.feed(samples)
            if self._unanswered:
                for device in self._buttons:
                    for press in device.read():
                        self._assign_press(press)
            yield dropped

    def _mark_onset(self, scene: Scene, onset_s: float) -> None:
        if self._markers:
            self._markers.begin(scene, onset_s)
        self._onsets[scene.name] = onset_s
        for device in self._inputs:
            device.mark(scene, onset_s)
        if self._gaze_monitor:
            self._gaze_monitor.mark(scene.name, onset_s)

    def _assign_press(self, press: Press) -> None:
        """Give a press to the first unanswered question, if that has opened and the press is one of its choices."""
        if not self._unanswered:
            return
        question = self._unanswered[0]
        opened_s = self._onsets.get(question.opens)
        if opened_s is not None and press.time_s >= opened_s and (choice := press.choice_in(question)) is not None:
            self._presses[question.name] = press
            del self._unanswered[0]
            if self._markers:
                self._markers.answer(choice, press.time_s)

    def _scenes(self) -> Iterator[Scene]:
        """Yield the trial's scenes with the cue. One that waits for an answer gets time for late samples of gaze."""
        settings = self._trial.settings
        for scene in self._guidance.cued(self._trial.scenes):
            if scene.asks in self._presses:  # answered already, so its prompt would only flash for one frame
                scene = scene._replace(prompt="")
            if scene.asks and settings.answer == "gaze":
                scene = scene._replace(
                    duration_s=scene.duration_s + settings.dwell_s + settings.blink_edge_s + _LINK_DELAY_S
                )
            elif scene.asks and settings.tracked:
                scene = scene._replace(duration_s=max(scene.duration_s, settings.blink_edge_s + _LINK_DELAY_S))
            yield scene

    def _show_until_answered(self) -> Outcome | None:
        """Show the scenes, and return the reason to abort if there is one. An answer never cuts a stimulus short."""
        questions = {question.name: question for question in self._trial.questions}
        previous: Scene | None = None  # a late flip lengthens the scene that was on the screen before it
        for scene in self._scenes():
            for dropped in self._show(scene):
                if dropped and previous is not None:
                    self._measured["dropped_frames"] += dropped
                    if previous.exact and self._booth.exact_timing:
                        return Outcome.DROPPED_FRAME
                if previous is not None or scene.fixate or scene.exact:
                    previous = scene
                verdict = self._gaze_monitor.verdict if self._gaze_monitor else HELD
                if isinstance(verdict, Outcome):
                    return verdict
                if scene.asks and verdict and self._record_answer(questions[scene.asks], verdict):
                    break
                if self._interrupted() or self.marker_fault:
                    return Outcome.INTERRUPTED
            if scene.asks and not self._answered_in_time(questions[scene.asks], scene):
                if self._gaze_monitor and self._gaze_monitor.verdict is None and self._booth.exact_timing:
                    raise TrackerError("the tracker's samples lag behind the display")
                return Outcome.LATE  # also where a slow window gives a mouse too few samples
        return None

    def _record_answer(self, question: Question, verdict: str) -> bool:
        """Record a question's answer if it has been given, and tell whether it has. `verdict` is the gaze monitor's."""
        if question.device == "gaze":
            choice = 0 if verdict == self._trial.side(0) else 1
            self._answers[question.name] = Answer(choice)
            if self._markers:
                self._markers.answer(choice, self._booth.clock.now())
        elif press := self._presses.get(question.name):
            time_s = round(press.time_s - self._onsets[question.timed_from], 5)
            self._answers[question.name] = Answer(press.choice_in(question) or 0, time_s, press.clock)
        return question.name in self._answers

    def _answered_in_time(self, question: Question, scene: Scene) -> bool:
        press = self._presses.get(question.name)
        is_late = press is not None and press.time_s > self._onsets[scene.name] + question.response_s
        return question.name in self._answers and not is_late

"""One sitting in a browser. Each reply holds all that the page is to show, up to the observer's next response."""

from collections.abc import Iterator
from http import HTTPStatus
from itertools import takewhile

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
from vplab_course.trial import ANSWERED, Outcome, Result, Scene, Trial
from vplab_participants.journals.entries import (
    AttemptRow,
    Began,
    Event,
    Finished,
    PracticeRepeated,
    Reminded,
    ScoreShown,
)
from vplab_participants.journals.records import StoredSession

from vplab_experiment.booth.announcer import Announcer, Experience, SessionTexts
from vplab_experiment.booth.engine import Guidance
from vplab_experiment.booth.signals import signals
from vplab_experiment.instructions import again_key
from vplab_experiment.rig import RigSettings
from vplab_experiment.web.pen import Data
from vplab_experiment.web.recorder import PageRecorder
from vplab_experiment.web.rendering import PageRenderer
from vplab_experiment.web.requests import Presented, Refused, StepRequest
from vplab_experiment.web.settings import PageWords
from vplab_experiment.web.volunteer import now_in_zone_of


def abort_what_was_sent(recorder: PageRecorder) -> None:
    """Abort the attempt that an earlier page may have shown, so that reloading gives no second look at it."""
    state = recorder.session.replay()
    sittings = recorder.session.events(Began)
    if not (state.queue and sittings and sittings[-1].browser):
        return
    session = Session(state, refresh_hz=sittings[-1].refresh_hz, journal=lambda each: recorder.log(AttemptRow.of(each)))
    trial = session.attempt.trial
    session.submit(Result(trial.number, trial.attempt, answers={}, aborted=Outcome.INTERRUPTED))


def rewind(session: StoredSession, step: StepRequest) -> list[Event]:
    """Undo a step that was taken before: remove its entries from the session in memory, and return them."""
    entries = session.entries
    last = max((index for index, entry in enumerate(entries) if isinstance(entry, AttemptRow | Began)), default=0)
    row = entries[last]
    if step.presented is None:
        start = last + 1
    elif isinstance(row, AttemptRow) and (row.trial, row.attempt) == (step.presented.number, step.presented.attempt):
        start = last
    else:
        return []
    stored = entries[start:]
    del entries[start:]
    return stored


class PageSitting:
    """Presents a session from where its journal ends, on the screen that its latest sitting began with."""

    def __init__(
        self, recorder: PageRecorder, *, texts: SessionTexts, page_words: PageWords, experience: Experience
    ) -> None:
        self.recorder = recorder
        self._texts = texts.general
        self._page_words = page_words
        self._experience = experience
        self._announcer = Announcer(texts, experience.last_tasks)
        self._began = recorder.session.events(Began)[-1]
        self._state = recorder.session.replay()
        self._session = Session(self._state, refresh_hz=self._began.refresh_hz, journal=self._save)
        rig = RigSettings.model_validate(self._began.rig)
        self._renderer = PageRenderer(rig, self._state.schedule.tasks, space_bar=page_words.space_bar)
        self._exact_timing = recorder.session.header.source != "rehearsal"
        self._trial: Trial | None = None  # the trial that was last sent to the page
        self._clipped = 0.0

    def open(self) -> Data:
        """Return the first reply, which begins with the welcome and the test of any new keys."""
        shows = []
        if self._state.queue and self._texts.welcome:
            shows.append(self._renderer.wait(Scene(text=self._texts.welcome)))
        has_keyboard = self._began.browser is not None and self._began.browser.answers_by == "keyboard"
        if self._state.queue and self._texts.try_key and has_keyboard:
            untried = self._experience.untried_keys(self._state.schedule.tasks)
            shows += [self._renderer.ask(Scene(text=self._texts.trying(key)), [key]) for key in untried]
        return self._reply([*shows, *self._until_a_response()])

    def catch_up(self) -> None:
        """Bring a rebuilt sitting to the trial that the page has, past the messages that it has already shown."""
        while (step := self._session.next()) is not None and not isinstance(step, Trial):
            if isinstance(step, Announcement):
                self._announcer.announce(step.tasks)
            self._session.dismiss()
        if step is not None:
            self._load(step)

    def take(self, step: StepRequest) -> Data:
        """Take the page's response, and return the next reply."""
        shows = (
            list(self._after_trial(step.presented))
            if step.presented
            else self._after_practice(again=step.practise_again)
        )
        return self._reply([*shows, *self._until_a_response()])

    def _reply(self, shows: list[Data]) -> Data:
        return {
            "session": self.recorder.session.number,
            "sitting": self.recorder.sitting,
            "look": self._renderer.look,
            "progress": 1 - len(self._state.queue) / len(self._state.schedule.trials),
            "shows": shows,
        }

    def _save(self, scored: ScoredAttempt) -> None:
        self.recorder.log(AttemptRow.of(scored))

    def _after_trial(self, presented: Presented) -> Iterator[Data]:
        """Save an attempt, and yield its feedback and the time between trials."""
        trial = self._trial
        if trial is None or not presented.fits(trial):
            raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
        result = presented.result()
        given = self._session.feedback(result)
        feedback = list(signals(given, trial.settings, aborted=result.aborted, reasons=self._texts.reasons))
        tone = next((each.tone for each in feedback if each.tone), None)
        self._session.submit(result._replace(measured={**result.measured, "clipped": self._clipped, "tone": tone}))
        self._trial = None
        yield from (self._renderer.hold(scene, tone) for scene, tone in feedback)
        yield self._renderer.interval(trial)
        if (aborts := self._aborts_in_row()) and aborts % trial.settings.aborts_before_pause == 0:
            yield self._renderer.wait(Scene(text=self._page_words.many_aborts))

    def _aborts_in_row(self) -> int:
        rows = (entry for entry in reversed(self.recorder.session.entries) if isinstance(entry, AttemptRow))
        return len(list(takewhile(lambda row: row.outcome not in {*ANSWERED, Outcome.INTERRUPTED}, rows)))

    def _after_practice(self, *, again: bool) -> list[Data]:
        """Take the response to the offer of more practice, which is refused if no practice has just ended."""
        last = self.recorder.session.entries[-1]
        was_practice = isinstance(last, AttemptRow) and last.kind == "practice"
        if self._trial is not None or not (was_practice and self._state.block_is_over):
            raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
        if again:
            self.recorder.log(PracticeRepeated())
            self._session.repeat_practice()
        return []

    def _load(self, trial: Trial) -> None:
        self._trial = trial
        self._clipped = self._renderer.scenery.load(trial)

    def _until_a_response(self) -> Iterator[Data]:
        """Yield the messages that are due, and then a trial, the offer of more practice, or the end."""
        while (step := self._session.next()) is not None:
            if isinstance(step, Trial):
                self._load(step)
                guidance = Guidance(cue=self._announcer.cue(step.task))
                yield self._renderer.trial(step, guidance, exact_timing=self._exact_timing)
                return
            self._session.dismiss()
            if isinstance(step, PracticeOver):
                yield self._renderer.offer(Scene(text=self._texts.practice_over), again_key(self._state.schedule.tasks))
                return
            yield from self._render_message(step)
        self.recorder.log(Finished(at=now_in_zone_of(self._began)))
        yield {"kind": "end", "text": self._texts.goodbye}

    def _render_message(self, message: Message) -> Iterator[Data]:
        renderer, texts = self._renderer, self._texts
        if isinstance(message, Announcement):
            for scene, examples_of in self._announcer.announce(message.tasks):
                if examples_of:
                    renderer.scenery.load_examples(*examples_of, reference_label=texts.reminder)
                yield renderer.wait(scene)
        elif isinstance(message, Reminder):
            for reference in message.references:
                renderer.scenery.load(reference)
                self.recorder.log(Reminded(block=message.block))
                yield renderer.hold(self._announcer.reminder(reference))
        elif isinstance(message, Halfway):
            yield renderer.wait(Scene(text=texts.score(message)))
        elif isinstance(message, BlockOver):
            if (score := message.score) is not None:
                self.recorder.log(ScoreShown(block=message.block, correct=score.correct, total=score.total))
                yield renderer.wait(Scene(text=texts.score(message)))
            if not message.is_last:
                yield renderer.wait(Scene(text=texts.rest_after(message)))

"""What follows an attempt: the feedback on each answer, or the reason why it did not count."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vplab_course.trial import FEEDBACK, GivenFeedback, Outcome, Scene
from vplab_course.trial_settings import TrialSettings
from vplab_participants.journals.entries import Tone

CUT_SHORT = (Outcome.TRACKER_FAULT, Outcome.INTERRUPTED)
"""An attempt that ends in one of these ways is followed by no feedback and no reason."""
_OBSERVERS_ABORTS = (Outcome.NO_FIXATION, Outcome.FIXATION_BREAK, Outcome.BLINK, Outcome.LATE)
_REASON_S = 1.5  # long enough to read why an attempt was aborted
_BETWEEN_SIGNALS_S = 0.15
_HIGH_TONES: tuple[Tone, ...] = ("high1", "high2", "high3")


class SceneWithTone(NamedTuple):
    """A scene, and the tone that starts with it."""

    scene: Scene
    tone: Tone | None = None


def _signal(feedback: GivenFeedback, settings: TrialSettings, aborted: Outcome | None) -> SceneWithTone:
    """Return the scene and the tone that give the feedback on one answer."""
    scene = Scene(duration_s=settings.feedback_s)
    if feedback.by == "screen":
        return SceneWithTone(scene._replace(mark=feedback.said))
    if feedback.by == "colour":
        return SceneWithTone(scene._replace(fixation=feedback.said))
    if feedback.said is None:
        # As in Manenti et al. (2023). The eyes may be far from the centre, where the reason is written.
        is_heard = settings.answer == "gaze" and aborted in _OBSERVERS_ABORTS
        return SceneWithTone(scene, "low" if is_heard else None)
    if feedback.said == "wrong":
        return SceneWithTone(scene, "low")
    return SceneWithTone(scene, _HIGH_TONES[min(max(feedback.in_row, 1), len(_HIGH_TONES)) - 1])


def signals(
    feedback: Sequence[GivenFeedback],
    settings: TrialSettings,
    *,
    aborted: Outcome | None,
    reasons: Mapping[Outcome, str],
) -> Iterator[SceneWithTone]:
    """Yield the feedback on each answer in turn, with short gaps between, or else the reason for an abort."""
    if aborted in CUT_SHORT:
        return
    shown = [_signal(each, settings, aborted) for each in (feedback[:1] if aborted else feedback)]
    if aborted and (reason := reasons.get(aborted)):
        shown = [SceneWithTone(Scene(duration_s=_REASON_S, text=reason), shown[0].tone if shown else None)]
    for number, (scene, tone) in enumerate(shown):
        if number:
            yield SceneWithTone(Scene(duration_s=_BETWEEN_SIGNALS_S))
        yield SceneWithTone(scene if number else scene._replace(name=FEEDBACK), tone)

"""The words on the screen, but for each task's own."""

from collections.abc import Mapping
from typing import Self

from vplab_core.errors import UserError
from vplab_core.settings import Settings, Text
from vplab_course.conditions import filled_text
from vplab_course.groups import Row
from vplab_course.session import BlockOver, Halfway
from vplab_course.trial import Outcome
from vplab_course.trial_settings import TrialSettings

AGAIN_KEY = "w"
"""Asks for the practice again."""


def key_name(key: str) -> str:
    """Write a key's name for the observer."""
    return key.upper()


def continue_name(trial: TrialSettings) -> str:
    """Name the key that goes on from a text."""
    return "the space bar" if trial.continue_key == "space" else key_name(trial.continue_key)


class Instructions(Settings):
    """The words on the screen. Translate them freely; they may change while a study runs."""

    welcome: Text = "Welcome. Sit still, and be as accurate as you can.\n\nPress {continue} to begin."
    """At the start of each sitting. In all of these texts, {continue} becomes the key that goes on, and $name becomes
    the person's value."""
    try_key: Text = "To try the keys, press {key} once."
    """For each answer key that a person has not used yet. {key} is filled in. "" leaves that test out."""
    examples: Text = "Here is each answer, made easy to see.\n\nPress {continue} to go on."
    """Above a picture of each answer, after a task's instructions. "" leaves that screen out."""
    new_task: Text = "The next task is different from your last. Please take care.\n\nPress {continue} to go on."
    """Before a task with another question or other keys than the last, even if that was in an earlier session."""
    new_look: Text = "The task stays the same, but what you see will be different.\n\nPress {continue} to go on."
    """Before a task that differs from the last in its stimulus or its timing."""
    place: Text = "The pattern appears where you see a circle. Keep your eyes on the dot.\n\nPress {continue} to go on."
    """After the instructions, with a circle at each place, if there is one away from the centre."""
    new_place: Text = (
        "The place changes. The pattern now appears where you see a circle. Keep your eyes on the dot.\n\n"
        "Press {continue} to go on."
    )
    """Likewise, before a task at another place than the last, even if that was in an earlier session."""
    mixed_places: Text = (
        "The place changes between trials. Each trial begins with a circle where its pattern will be. "
        "Keep your eyes on the dot.\n\nPress {continue} to go on."
    )
    """Likewise, before interleaved tasks or conditions at different places. "" also leaves out each trial's circle."""
    mixed_tasks: Text = (
        "Tasks are mixed, and each trial begins with its task's letter above the dot. Here comes task {letter}.\n\n"
        "Press {continue} to go on."
    )
    """Before each of several interleaved tasks' instructions. "" also leaves out each trial's letter."""
    no_fixation: Text = "Look at the dot as soon as it appears."
    """After an attempt in which the gaze did not reach the fixation point."""
    fixation_break: Text = "Your eyes left the dot too early."
    """After a fixation break."""
    blink: Text = "You blinked. Try to blink between trials."
    """After a blink."""
    late: Text = "Too slow. Answer a little sooner."
    """After an attempt with no answer in time."""
    dropped_frame: Text = "The screen stuttered. That was not your fault."
    """After a dropped frame."""
    practice_over: Text = "That was the practice.\n\nPress {continue} to start, or W to practise again."
    """After the practice."""
    reminder: Text = "This is your reference."
    """Above each reminder of the reference, and beside it in the examples."""
    performance: Text = "{percent}% correct in this block so far.\n\nPress {continue} to go on."
    """In the middle of each block. {percent} is filled in."""
    block_score: Text = "{percent}% correct in that block.\n\nPress {continue} to go on."
    """At the end of each block, where feedback = "block". {percent} is filled in."""
    rest: Text = "Block {block} of {blocks} is done. Take a break.\n\nPress {continue} to go on."
    """Between blocks. {block} and {blocks} are filled in."""
    paused: Text = "Paused. Please wait for the experimenter."
    """During a pause. The operator's keys are listed in the terminal."""
    goodbye: Text = "That is all for today. Thank you!"
    """At the end."""

    def with_values(self, names: Row) -> Self:
        """Return the texts with a person's value for each "$name"."""
        texts = {key: filled_text(text, names, f"study.toml: instructions.{key}") for key, text in self}
        return self.model_copy(update=texts)

    def with_known_values(self, names: Row, before: Mapping[str, str]) -> tuple[Self, list[str]]:
        """Likewise, but a text with a name that has no value stays as `before`. Also return the keys of those."""
        texts, kept = {}, []
        for key, text in self:
            try:
                texts[key] = filled_text(text, names, key)
            except UserError:
                texts[key] = before.get(key, type(self).model_fields[key].default)
                kept.append(key)
        return self.model_copy(update=texts), kept

    def with_continue_key(self, trial: TrialSettings) -> Self:
        """Return the texts with the name of the key that goes on."""
        return self.model_copy(update={key: text.replace("{continue}", continue_name(trial)) for key, text in self})

    def trying(self, key: str) -> str:
        """Ask for a key to be tried."""
        return self.try_key.replace("{key}", key_name(key))

    def score(self, message: Halfway | BlockOver) -> str:
        """Give the score in the middle of a block, or at its end."""
        text = self.performance if isinstance(message, Halfway) else self.block_score
        tally = message.score
        return text.replace("{percent}", f"{100 * tally.accuracy:.0f}" if tally and tally.total else "–")

    def rest_after(self, over: BlockOver) -> str:
        """Offer a break."""
        return self.rest.replace("{block}", str(over.block)).replace("{blocks}", str(over.blocks))

    @property
    def reasons(self) -> dict[Outcome, str]:
        """What the screen says after each kind of abort."""
        return {
            Outcome.NO_FIXATION: self.no_fixation,
            Outcome.FIXATION_BREAK: self.fixation_break,
            Outcome.BLINK: self.blink,
            Outcome.LATE: self.late,
            Outcome.DROPPED_FRAME: self.dropped_frame,
        }

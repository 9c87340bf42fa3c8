"""The texts that the observer reads, apart from each task's own instructions: the table [instructions]."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from vplab_core.errors import UserError
from vplab_core.settings import Settings, Text
from vplab_course.conditions import filled_text
from vplab_course.groups import Row
from vplab_course.session import BlockOver, Halfway
from vplab_course.task import Task
from vplab_course.trial import Outcome
from vplab_course.trial_settings import TrialSettings


def again_key(tasks: Iterable[Task]) -> str:
    """Return the key with which the observer asks to practise again: W, unless that goes on from a text."""
    return "r" if any(task.trial.continue_key == "w" for task in tasks) else "w"


def key_name(key: str) -> str:
    """Write a key's name for the observer."""
    return key.upper()


def continue_name(trial: TrialSettings) -> str:
    """Name the key with which the observer goes on from a text."""
    return "the space bar" if trial.continue_key == "space" else key_name(trial.continue_key)


class Instructions(Settings):
    """The texts that the observer reads. You may translate them, and may change them while a study runs."""

    welcome: Text = "Welcome. Sit still, and be as accurate as you can.\n\nPress {continue} to begin."
    """Shown at the start of each sitting. In all of these texts, {continue} becomes the name of the key that goes on,
    and $name becomes the value that the name has for this person."""
    try_key: Text = "To try the keys, press {key} once."
    """Asks the person to press each answer key that they have not used before. {key} becomes the key's name. Set it to
    "" to skip this test."""
    examples: Text = "Here is each answer, made easy to see.\n\nPress {continue} to go on."
    """Shown after a task's instructions, above an example of each answer. Set it to "" to skip the examples."""
    new_task: Text = "The next task is different from your last. Please take care.\n\nPress {continue} to go on."
    """Shown before a task whose question or keys differ from those of the last task, even if that was in an earlier
    session."""
    new_look: Text = "The task stays the same, but what you see will be different.\n\nPress {continue} to go on."
    """Shown before a task that asks the same question as the last, but with another stimulus or timing."""
    place: Text = "The pattern appears where you see a circle. Keep your eyes on the dot.\n\nPress {continue} to go on."
    """Shown after the instructions if a stimulus lies away from the centre. A circle marks each place."""
    new_place: Text = (
        "The place changes. The pattern now appears where you see a circle. Keep your eyes on the dot.\n\n"
        "Press {continue} to go on."
    )
    """Shown instead of `place` when the stimulus moves to a new place, even if the last task was in an earlier
    session."""
    mixed_places: Text = (
        "The place changes between trials. Each trial begins with a circle where its pattern will be. "
        "Keep your eyes on the dot.\n\nPress {continue} to go on."
    )
    """Shown instead of `place` when interleaved tasks or conditions lie at different places. Set it to "" to leave out
    both this screen and the circle that begins each trial."""
    mixed_tasks: Text = (
        "Tasks are mixed, and each trial begins with its task's letter above the dot. Here comes task {letter}.\n\n"
        "Press {continue} to go on."
    )
    """Shown before each task's instructions when several tasks are interleaved. {letter} becomes the task's letter. Set
    it to "" to leave out both this screen and the letter that begins each trial."""
    no_fixation: Text = "Look at the dot as soon as it appears."
    """Shown after an attempt in which the gaze did not reach the fixation point."""
    fixation_break: Text = "Your eyes left the dot too early."
    """Shown after an attempt in which the gaze left the fixation point too early."""
    blink: Text = "You blinked. Try to blink between trials."
    """Shown after an attempt that was aborted by a blink."""
    late: Text = "Too slow. Answer a little sooner."
    """Shown after an attempt that was not answered in time."""
    dropped_frame: Text = "The screen stuttered. That was not your fault."
    """Shown after an attempt that was aborted because the screen dropped a frame."""
    practice_over: Text = "That was the practice.\n\nPress {continue} to start, or {again} to practise again."
    """Shown after the practice. {again} becomes the key that repeats it: W, or R if W is the `continue_key`."""
    reminder: Text = "This is your reference."
    """Shown above each reminder of the reference stimulus, and beside the reference in the examples."""
    performance: Text = "{percent}% correct in this block so far.\n\nPress {continue} to go on."
    """Shown in the middle of each block, in a stage with performance = true. {percent} becomes the score so far."""
    block_score: Text = "{percent}% correct in that block.\n\nPress {continue} to go on."
    """Shown at the end of each block, if feedback = "block". {percent} becomes the block's score."""
    rest: Text = "Block {block} of {blocks} is done. Take a break.\n\nPress {continue} to go on."
    """Shown between blocks. {block} becomes the number of the block that is over, and {blocks} the number of blocks."""
    paused: Text = "Paused. Please wait for the experimenter."
    """Shown during a pause in the booth. The operator's keys are listed in the terminal."""
    goodbye: Text = "That is all for today. Thank you!"
    """Shown at the end of the session."""

    def with_values(self, names: Row) -> Self:
        """Return the texts with a person's value for each "$name"."""
        texts = {key: filled_text(text, names, f"study.toml: instructions.{key}") for key, text in self}
        return self.model_copy(update=texts)

    def with_known_values(self, names: Row, before: Mapping[str, str]) -> tuple[Self, list[str]]:
        """Fill in a person's values like `with_values`, but do not fail on a "$name" that has none.

        Such a text is taken from `before`, or else from the defaults. The keys of those texts are returned too.
        """
        texts, kept = {}, []
        for key, text in self:
            try:
                texts[key] = filled_text(text, names, key)
            except UserError:
                texts[key] = before.get(key, type(self).model_fields[key].default)
                kept.append(key)
        return self.model_copy(update=texts), kept

    def with_keys(self, tasks: Sequence[Task]) -> Self:
        """Return the texts with the names of the keys that go on, and that repeat the practice."""
        goes_on, again = continue_name(tasks[0].trial), key_name(again_key(tasks))
        texts = {key: text.replace("{continue}", goes_on).replace("{again}", again) for key, text in self}
        return self.model_copy(update=texts)

    def trying(self, key: str) -> str:
        """Return the text that asks for a key to be tried."""
        return self.try_key.replace("{key}", key_name(key))

    def score(self, message: Halfway | BlockOver) -> str:
        """Return the text that gives the score in the middle of a block, or at its end."""
        text = self.performance if isinstance(message, Halfway) else self.block_score
        tally = message.score
        return text.replace("{percent}", f"{100 * tally.accuracy:.0f}" if tally and tally.total else "–")

    def rest_after(self, over: BlockOver) -> str:
        """Return the text that offers a break after a block."""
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

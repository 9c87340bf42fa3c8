"""Updating the instructions of a person who has begun their course.

The person keeps the course that they began. Its instructions follow later edits of study.toml, except where the task
was edited too, because the new text might then describe something that this person is not shown.
"""

from contextlib import suppress

from vplab_core.errors import UserError
from vplab_course.conditions import filled_text
from vplab_course.design import REFERENCE, Design
from vplab_course.groups import Row
from vplab_course.stages import Course
from vplab_course.task import Task

from vplab_participants.journals.entries import Began
from vplab_participants.journals.records import Person

# The settings that instructions are not expected to describe. Editing them does not hold a new text back.
_UNSEEN_IN_TASK = ("procedure", "instructions", "practice", "practice_level", "compare_with", "earlier")
_UNSEEN_IN_TRIAL = {
    "fixation_window_deg", "acquire_s", "blink_s", "blink_edge_s", "target_radius_deg", "dwell_s",
    "aborts_before_pause", "continue_key",
}  # fmt: skip


def _sittings(person: Person) -> list[Began]:
    """Return the sittings of the kept sessions, the latest first."""
    return [sitting for session in person.kept_sessions for sitting in session.events(Began)][::-1]


def _recorded_values(person: Person) -> Row:
    return next((sitting.group_values for sitting in _sittings(person) if sitting.group_values is not None), {})


def last_texts(person: Person) -> dict[str, str]:
    """Return the texts of [instructions] as the person last saw them."""
    return next((sitting.instructions for sitting in _sittings(person) if sitting.instructions), {})


def _course_today(person: Person, design: Design, values: Row) -> Course | None:
    """Return the course that the design would give a person if their group had these values, if it still fits them."""
    _, reference_deg = person.seed_and_reference
    try:
        return design.course(str(person.group), values | person.counterbalance, reference_deg)
    except UserError:
        return None


def _shown(task: Task) -> tuple[object, ...]:
    """Return the parts of a task that its instructions may describe. Its levels and number of trials are left out."""
    own = task.model_dump(exclude={*_UNSEEN_IN_TASK, "trial"})
    return own, task.trial.model_dump(exclude=_UNSEEN_IN_TRIAL), task.measure, bool(task.practice)


def _unchanged(stored: Course, current: Course) -> set[str]:
    """Return the labels of the tasks that both courses show alike, and with the same feedback."""
    shown = {task.label: _shown(task) for task in current.tasks}
    feedback = {stage.name: stage.feedback for stage in current.stages}
    switched = [stage for stage in stored.stages if feedback.get(stage.name, stage.feedback) != stage.feedback]
    names = {name for stage in switched for name in stage.tasks}
    return {task.label for task in stored.tasks if task.name not in names and shown.get(task.label) == _shown(task)}


def group_values(person: Person, design: Design) -> Row:
    """Return the values that the "$names" of a person's group stand for.

    The current values in study.toml are used only if they still describe the person's course. Otherwise those of their
    last sitting are.
    """
    stored = person.course
    held = _recorded_values(person)
    today = next((group.values for group in design.groups if group.name == person.group), held)
    if stored is None or today == held:
        return today
    current = _course_today(person, design, today)
    if current is None or len(_unchanged(stored, current)) < len(stored.tasks):
        return held
    as_held = _course_today(person, design, held)
    only_words_differ = as_held is not None and as_held.without_instructions() == current.without_instructions()
    return today if only_words_differ or stored.without_instructions() == current.without_instructions() else held


def names_of(person: Person, design: Design) -> Row:
    """Return what each "$name" in a text stands for."""
    _, reference_deg = person.seed_and_reference
    return {REFERENCE: reference_deg, **group_values(person, design), **person.counterbalance}


def _texts_today(person: Person, stored: Course, design: Design) -> dict[str, str | None]:
    """Return the design's instructions for a person's tasks, by label. One with a name that they lack is left out."""
    names = names_of(person, design)
    texts: dict[str, str | None] = {}
    for task in stored.tasks:
        if task.name in design.tasks:
            written = design.written(task.name)
            text = (written | written.get("groups", {}).get(person.group, {})).get("instructions")
            with suppress(UserError):
                texts[task.label] = text and filled_text(text, names, "instructions")
    return texts


def reworded(person: Person, stored: Course, design: Design) -> Course:
    """Return a person's course with the current instructions, except in tasks that the design now shows differently."""
    current = _course_today(person, design, group_values(person, design))
    if current is None:
        return stored
    unchanged = _unchanged(stored, current)
    texts = _texts_today(person, stored, design)
    texts = {label: text for label, text in texts.items() if label in unchanged or text is None}
    tasks = (
        task.model_copy(update={"instructions": texts.get(task.label, task.instructions)}) for task in stored.tasks
    )
    return stored.model_copy(update={"tasks": tuple(tasks)})


def held_back(person: Person, course: Course, design: Design) -> list[str]:
    """Return the names of the tasks in a person's course whose instructions differ from those in study.toml."""
    texts = _texts_today(person, course, design)
    written = [task for task in course.tasks if task.name in design.tasks]
    behind = (task for task in written if task.label not in texts or texts[task.label] != task.instructions)
    return list(dict.fromkeys(task.name for task in behind))

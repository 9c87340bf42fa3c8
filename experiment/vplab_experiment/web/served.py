"""A study, as its server needs it."""

from collections.abc import Callable
from dataclasses import dataclass

from vplab_course.design import Design
from vplab_course.groups import Row
from vplab_course.stages import Course
from vplab_participants.enrolment import EnrolmentSettings
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.register import Register

from vplab_experiment.instructions import Instructions
from vplab_experiment.rig import SoundSettings
from vplab_experiment.web.settings import OnlineSettings


@dataclass(frozen=True)
class ServedStudy:
    """A study's people and settings, and the functions through which the server calls back into the study."""

    register: Register
    design: Design
    seed: int
    blind: bool
    enrolment: EnrolmentSettings
    online: OnlineSettings
    sound: SoundSettings
    course_of: Callable[[Person], Course]
    """Returns a person's course, and refuses a person whose records are damaged."""
    texts_of: Callable[[Person], Instructions]
    group_values_of: Callable[[Person], Row]
    on_change: Callable[[Person, StoredSession | None], None]
    """Called when a person has joined or has finished a session, to update the study's index and its backup."""
    say: Callable[[str], None]
    """Prints a line for the researcher."""

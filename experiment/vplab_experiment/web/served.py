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
    """Its people, its settings, and what its own commands do around a session."""

    register: Register
    design: Design
    seed: int
    blind: bool
    enrolment: EnrolmentSettings
    online: OnlineSettings
    sound: SoundSettings
    course_of: Callable[[Person], Course]
    """It refuses a person whose records are not sound."""
    texts_of: Callable[[Person], Instructions]
    group_values_of: Callable[[Person], Row]
    passed_on: Callable[[Person, StoredSession | None], None]
    """Called when a person has joined, or has finished a session."""
    say: Callable[[str], None]
    """Prints a line for the researcher."""

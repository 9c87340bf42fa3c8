"""Simulated people: recruiting them, and taking them through the whole study on the virtual rig."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from vplab_core import limits
from vplab_core.errors import UserError
from vplab_core.system.memory import collector_paused
from vplab_course.design import Design
from vplab_course.earlier import NoThreshold
from vplab_course.planted import Planted
from vplab_course.stages import Course, Stage
from vplab_participants.journals.log import Details, Excluded
from vplab_participants.journals.records import Person
from vplab_participants.progression import create_session, log_decisions, next_session
from vplab_participants.register import Register

from vplab_experiment.booth.announcer import SessionTexts
from vplab_experiment.booth.operator import Operator
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.booth.run import observer_of, run_sitting
from vplab_experiment.devices.virtual import virtual_booth
from vplab_experiment.instructions import Instructions

RECRUITING_ROUNDS = 10
_GAZE_RATE_HZ = 25


def _has_more_to_do(person: Person) -> bool:
    """Tell whether a person has yet to begin, has a session left, or has yet to be excluded."""
    upcoming = next_session(person, None)
    return person.course is None or upcoming.stage is not None or upcoming.exclude


def _vacancies(present: list[Person], groups: list[str], per_group: int) -> Iterator[str]:
    """Yield the group of each place that is still to be filled, taking the groups in turn."""
    sizes = Counter(person.group for person in present)
    for place in range(per_group):
        for group in groups:
            if sizes[group] <= place:
                yield group


def recruit(register: Register, design: Design, per_group: int, seed: int) -> Iterator[list[Person]]:
    """Yield rounds of people to run, until each group has `per_group`. Each round replaces those excluded so far."""
    if per_group < 1:
        raise UserError(f"--per-group is {per_group}. It must be at least 1.")
    groups = [group.name for group in design.groups]
    limits.check_count("Simulated people", per_group * len(groups), limits.PEOPLE, "Lower --per-group.")
    seen: set[str] = set()
    for _ in range(RECRUITING_ROUNDS):
        simulated = [person for person in register.people() if person.source == "simulated"]
        present = [person for person in simulated if person.exit is None and person.group in groups]
        due = [person for person in present if person.id not in seen and _has_more_to_do(person)]
        labels = register.free_labels("sim")
        for group in _vacancies(present, groups, per_group):
            person = register.enroll(
                next(labels), design, seed=seed, details=Details(), group=group, source="simulated"
            )
            due.append(person)
        if not due:
            return
        seen |= {person.id for person in (*present, *due)}
        yield due


@dataclass(frozen=True)
class Cohort:
    """Runs simulated people. To save time, their gaze is not stored and their journals are synced once a session."""

    register: Register
    planted: Planted
    refresh_hz: float

    def complete(self, due: tuple[str, Course]) -> list[str]:
        """Run all of one person's remaining sessions, excluding them if that is advised. Return any warnings."""
        label, course = due
        warnings: list[str] = []
        operator = Operator(say=warnings.append)
        with self.register.holding(label) as person:
            log_decisions(person)
            while (planned := next_session(person, course)).stage is not None:
                try:
                    self._run_session(person, course, course.stage(planned.stage), operator)
                except NoThreshold as why:
                    person.add(Excluded(session=None, reason="no usable threshold"))
                    return [*warnings, f"{label} is excluded. {why}"]
            if planned.exclude:
                person.add(Excluded(session=None, reason="did not learn"))
        return warnings

    @collector_paused()
    def _run_session(self, person: Person, course: Course, stage: Stage, operator: Operator) -> None:
        observer = observer_of(person, course, stage, self.planted)
        booth = virtual_booth(observer, refresh_hz=self.refresh_hz, gaze_rate_hz=_GAZE_RATE_HZ)
        session = person.unfinished or create_session(
            person, course, stage, source="simulated", refresh_hz=self.refresh_hz
        )
        recorder = Recorder(session, booth.clock, durable=False)
        texts = SessionTexts(Instructions(), by_task={}, custom={})
        run_sitting(
            person, recorder, booth, texts=texts, operator=operator, gaze="simulated", observer=self.planted.plain()
        )

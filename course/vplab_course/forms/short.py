"""The short form of study.toml: the first paper's study, and others of its shape."""

from typing import Self

from pydantic import model_validator
from vplab_core import limits
from vplab_core.errors import suggest

from vplab_course.forms.design import Design, TiltGroup
from vplab_course.forms.form import Form, Plan
from vplab_course.forms.protocol import CourseSettings, PaperTrial, ScheduleSettings, ShortProtocol, expand
from vplab_course.groups import Row
from vplab_course.planted import PlantedAccuracy


class ShortForm(Design, Form[TiltGroup]):
    """A design in the short form."""

    schedule: ScheduleSettings = ScheduleSettings()
    """How many trials a session has."""
    trial: PaperTrial = PaperTrial()
    """One trial. Durations are rounded to whole frames."""
    course: CourseSettings = CourseSettings()
    """When training ends."""
    observer: PlantedAccuracy = PlantedAccuracy()
    """Simulated people, for `cohort`, `power` and rehearsals. Their effects are planted here."""

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        self._check_trial_counts()
        self._check_test_names()
        self._check_planted_transfer()
        return self

    def _check_trial_counts(self) -> None:
        for group in self.groups:
            count = self.schedule.main_trials(len(group.offsets_deg))
            if not self.schedule.blocks <= count <= limits.SESSION_TRIALS:
                raise ValueError(
                    f"schedule.repeats gives '{group.name}' {count:,} trials, and a session takes from one a block "
                    f"to the limit of {limits.SESSION_TRIALS:,}; change it"
                )

    def _check_test_names(self) -> None:
        """Refuse a test whose columns would collide with others in the tables."""
        taken = {"first", "second", "last"}
        taken |= {f"{test.name}_{end}" for test in self.tests for end in ("low", "high", "threshold")}
        for test in self.tests:
            if test.name in taken:
                raise ValueError(f"a test cannot be called '{test.name}'; rename it")

    def _check_planted_transfer(self) -> None:
        def check_known(name: str, known: list[str]) -> None:
            if name not in known:
                hint = suggest(name, known).rstrip(".")
                raise ValueError(f"observer.transfer names '{name}', which the study lacks. {hint}")

        for name, shares in self.observer.transfer.items():
            check_known(name, [group.name for group in self.groups])
            for tested in shares:
                check_known(tested, [test.name for test in self.tests])

    @property
    def outlier_threshold(self) -> float:
        """The limit of the rule for reaction times."""
        return self.course.outlier_threshold

    def plan(self, group: str, row: Row, reference_deg: float) -> Plan:
        """Return the course of a person, from what their enrolment gave them."""
        design = Design.model_validate(self.design_data(self.group(group)))
        protocol = ShortProtocol(design=design, schedule=self.schedule, trial=self.trial, course=self.course)
        return Plan(expand(protocol, reference_deg), protocol)

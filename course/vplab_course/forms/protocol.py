"""The short form's settings for one group, and their expansion into tasks and stages. Format 1 stores them."""

from typing import Self

from pydantic import Field, model_validator
from vplab_core import limits
from vplab_core.settings import Settings
from vplab_stimuli.gabor import Gabor

from vplab_course.criterion import Criterion
from vplab_course.forms.design import TRAINING, Design, Value
from vplab_course.procedures.constant import Constant
from vplab_course.stages import OUTLIER_THRESHOLD, Course, Stage
from vplab_course.task import Task
from vplab_course.trial import Duration, TimeRange, TrialRules, TrialSettings


class ScheduleSettings(Settings):
    """How many trials a session has."""

    repeats: int = Field(21, ge=1, le=limits.SESSION_TRIALS)
    """Main trials at each offset, shared among the conditions as evenly as possible."""
    zero_offset: bool = True
    """Also show the reference's own orientation. Those trials are unscored and measure bias."""
    blocks: int = Field(4, ge=1, le=100)
    """Blocks in a session, with a break between them."""
    warmup_trials: int = Field(16, ge=0, le=1000)
    """Unscored trials with feedback before each training session."""
    warmup_offset_deg: float = Field(10.0, gt=0, le=45)
    """Their tilt from the reference."""

    def main_trials(self, n_offsets: int) -> int:
        """Return the number of main trials, given the number of offsets on one side."""
        return 2 * n_offsets * self.repeats + self.zero_trials

    @property
    def zero_trials(self) -> int:
        """The number of main trials at the reference's own orientation."""
        return self.repeats if self.zero_offset else 0


class PaperTrial(TrialRules):
    """One trial. Durations are rounded to whole frames."""

    reference_every_trial: bool = True
    """Start each trial with the reference (about 63 min a session). If false, only the reminders show it (48 min)."""
    fixation_s: Duration = 1.0
    """The fixation point alone. Gaze must have reached it by the end."""
    placeholders_s: Duration = 1.5
    """The two grey placeholders."""
    stimulus_s: Duration = 0.25
    """The Gabor."""
    delay_s: TimeRange = (0.5, 3.0)
    """The range of the wait for the go signal."""
    response_s: Duration = 1.0
    """The time to reach a target."""
    feedback_s: Duration = 0.5
    """The tone."""
    interval_s: TimeRange = (0.3, 2.0)
    """The range of the time between trials."""


class CourseSettings(Criterion):
    """When training ends."""

    use_criterion: bool = True
    """If false, everyone trains for max_sessions and nobody is advised for exclusion."""
    outlier_threshold: float = Field(OUTLIER_THRESHOLD, gt=0)
    """Trials whose reaction time lies further out than this, in Sn, are dropped: here and in the report."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.use_criterion and self.max_sessions < 2:
            raise ValueError("the criterion compares two sessions; raise max_sessions or set use_criterion = false")
        return self


class ShortProtocol(Settings):
    """The settings that are stored with a person's first session and hold for all their others."""

    design: Design
    """With that person's group as its only one."""
    schedule: ScheduleSettings
    trial: PaperTrial
    course: CourseSettings


def expand(protocol: ShortProtocol, reference_deg: float) -> Course:
    """Return the course that the short form stands for. Each stage has one task, which has the stage's name."""
    course = protocol.course
    blocks = protocol.schedule.blocks
    criterion = Criterion(**course.model_dump(include=set(Criterion.model_fields)))
    stages = [
        Stage(
            name=TRAINING,
            kind="training",
            tasks=(TRAINING,),
            blocks=blocks,
            performance=True,
            criterion=criterion if course.use_criterion else None,
            sessions=None if course.use_criterion else course.max_sessions,
        )
    ]
    tasks = [_task(protocol, TRAINING, change={}, reference_deg=reference_deg)]
    for test in protocol.design.tests:
        stages.append(Stage(name=test.name, kind="test", tasks=(test.name,), blocks=blocks, performance=True))
        tasks.append(_task(protocol, test.name, change=test.change, reference_deg=reference_deg))
    return Course(stages=tuple(stages), tasks=tuple(tasks), outlier_threshold=course.outlier_threshold)


def _task(protocol: ShortProtocol, name: str, *, change: dict[str, Value], reference_deg: float) -> Task:
    design = protocol.design
    schedule = protocol.schedule
    (group,) = design.groups
    base = design.stimulus
    return Task(
        name=name,
        judge="orientation_deg",
        stimulus=Gabor(orientation_deg=reference_deg, carrier=design.carrier, dither=False, **base.plain() | change),
        vary={feature: values for feature, values in group.vary.items() if feature not in change},
        reference={
            "frequency_cpd": design.reference_frequency_cpd,
            "contrast": base.contrast,
            "size_deg": base.size_deg,
            "eccentricity_deg": 0,
            "phase_deg": "random",
        },
        trial=TrialSettings(
            answer="gaze",
            feedback="tone",
            reference="every-trial" if protocol.trial.reference_every_trial else "reminders",
            **protocol.trial.model_dump(exclude={"reference_every_trial"}),
        ),
        procedure=Constant(
            levels=group.offsets_deg,
            repeats=2 * schedule.repeats,
            zero_trials=schedule.zero_trials,
        ),
        instructions="",  # the welcome holds them
        practice=schedule.warmup_trials if name == TRAINING else 0,
        practice_level=schedule.warmup_offset_deg,
    )

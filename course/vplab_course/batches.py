"""A course reduced to what the networks of Manenti, Dizaji and Schwiedrzik (2023) take: batches of untimed trials."""

from vplab_core.errors import UserError, listed
from vplab_stimuli.gabor import Gabor

from vplab_course.procedures.constant import Constant
from vplab_course.stages import Course, Stage
from vplab_course.task import Task
from vplab_course.template import TemplateTask
from vplab_course.trial_settings import TrialSettings

_UNSEEN = ("dither", "mask_contrast", "noise_element_deg")
_UNSEEN_IN_REFERENCE = (*_UNSEEN, "eccentricity_deg", "direction_deg", "shift_x_deg", "shift_y_deg", "phase_deg")


def _obstacle(task: Task) -> str | None:
    """Say why a task cannot be put into batches, if it cannot."""
    if not isinstance(task, TemplateTask):
        return "writes its own scenes, and the networks see one Gabor beside its reference"
    if task.earlier:
        return "takes a value from an earlier threshold, which a network does not have"
    if not isinstance(task.stimulus, Gabor) or task.judge != "orientation_deg":
        return f"judges the {task.judge} of a {task.stimulus.kind} stimulus, and not a Gabor's orientation_deg"
    if task.adapt or not isinstance(task.procedure, Constant):
        return 'has no fixed tilts, which procedure.kind = "constant" gives where there is no adapt'
    if task.trial.intervals == 2:
        return "has two intervals, and not one stimulus beside its reference"
    if task.condition:
        return "is split into conditions, and a batch can only mix values, as vary does"
    if any(variant.noise_sd for variant in task.variants):
        return "has external noise, and the networks have only their own, network.noise_sd"
    return None


def _as_seen(task: Task) -> Task:
    """Return a task without the settings that make no difference to a network."""
    if obstacle := _obstacle(task):
        raise UserError(f"its task '{task.name}' {obstacle}")
    assert isinstance(task, TemplateTask)
    assert isinstance(task.procedure, Constant)
    return TemplateTask(
        name=task.name,
        judge=task.judge,
        stimulus=Gabor(**{key: value for key, value in task.stimulus.values().items() if key not in _UNSEEN}),
        vary=task.vary,
        reference={key: value for key, value in task.reference.items() if key not in _UNSEEN_IN_REFERENCE},
        trial=TrialSettings(),
        procedure=Constant(levels=tuple(sorted(task.procedure.levels))),
    )


def templates(course: Course) -> list[TemplateTask]:
    """Return the tasks of a course that `in_batches` has made. The trained one is the first."""
    return [task for task in course.tasks if isinstance(task, TemplateTask)]


def suits_batches(course: Course) -> bool:
    """Tell whether the networks can take a course."""
    return len(course.trained) == 1 and not any(map(_obstacle, course.tasks))


def in_batches(course: Course) -> Course:
    """Return only what a network sees of a course: the trained task, and then each other task as a test.

    A change of timing, or of the number of trials, therefore leaves the result as it is. If the networks cannot take
    the course, the message of the `UserError` is a clause that says why, for the caller to put into a sentence.
    """
    if len(course.trained) != 1:
        raise UserError(f"it trains on {listed(sorted(course.trained)) or 'no task'}, and the networks on exactly one")
    untrained = [task for task in course.tasks if task.name not in course.trained]
    trained, *tests = (_as_seen(task) for task in (*course.trained_tasks, *untrained))
    stages = [Stage(name=trained.name, kind="training", tasks=(trained.name,))]
    stages += [Stage(name=test.name, kind="test", tasks=(test.name,)) for test in tests]
    return Course(stages=tuple(stages), tasks=(trained, *tests))

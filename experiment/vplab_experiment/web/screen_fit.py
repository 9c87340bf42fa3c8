"""Whether a design can run in a browser at all, and whether a volunteer's screen can show it."""

from collections.abc import Sequence

from vplab_core.errors import UserError, choose
from vplab_course.design import Design
from vplab_course.task import Task, distinct
from vplab_stimuli.geometry import Screen

from vplab_experiment.needs import Needs
from vplab_experiment.screen.layout import layout_faults, time_faults
from vplab_experiment.screen.luminance import USUAL_GAMMA, Palette, nominal
from vplab_experiment.web.pen import Data
from vplab_experiment.web.requests import BeginRequest
from vplab_experiment.web.settings import OnlineSettings

_DISTANCES_CM = range(30, 121, 10)
_MOST_PIXELS_PER_DEGREE = 200
"""This is more than the finest screen has at arm's length. It limits the drawing that one volunteer can ask for."""


def check_design(design: Design, online: OnlineSettings) -> None:
    """Refuse a design whose online stages no browser can run."""
    courses = [example.course for example in design.examples]
    for name in online.stages or ():
        choose(
            "stage for online.stages in study.toml",
            name,
            {stage.name: None for each in courses for stage in each.stages},
        )
    if online.open_enrolment and not online.consent.strip():
        raise UserError("study.toml: open enrolment needs a consent text. Set online.consent.")
    if not online.id_parameter and any("{id}" in url for url in online.return_urls):
        raise UserError("study.toml: online.return_urls has {id}, so set online.id_parameter.")
    stages = [(course, stage) for course in courses for stage in course.taken if online.has(stage.name)]
    for course, stage in stages:
        if Needs.of([(course, stage)]).tracker:
            raise UserError(
                f"study.toml: the stage '{stage.name}' needs an eye tracker, and a browser has none. List only other "
                'stages in online.stages, or set trial.answer = "keys" and trial.fixation = "instructed".'
            )
    needs = Needs.of(stages)
    for task in distinct(needs.tasks):
        if fault := next(time_faults(task, online.min_refresh_hz), None):
            raise UserError(f"study.toml, task '{task.name}': {fault} Or raise online.min_refresh_hz.")
    palette = Palette(nominal(USUAL_GAMMA))
    for wanted in palette.needed_luminances(needs):
        if wanted.wanted > (white := palette.tables["grey"][-1]):
            raise UserError(
                f"study.toml: {wanted.what} needs {wanted.wanted:.0f} cd/m², and online a screen's white counts as "
                f"{white:g}. Lower trial.background or the contrast."
            )
    if faint := palette.faint_contrasts(needs):
        raise UserError(f"study.toml: {faint[0]}")


def _fits(tasks: Sequence[Task], screen: Screen) -> bool:
    return screen.pixels_per_degree() <= _MOST_PIXELS_PER_DEGREE and not layout_faults(tasks, screen)


def screen_fault(tasks: Sequence[Task], begin: BeginRequest, online: OnlineSettings) -> Data | None:
    """Return None if a volunteer's screen will do. Else return `advice` on where to sit, or why it is `unfit`."""
    words = online.words
    if begin.refresh_hz < online.min_refresh_hz:
        return {"unfit": words.too_slow.replace("{hz}", str(begin.refresh_hz))}
    screen = begin.screen
    if _fits(tasks, screen):
        return None
    for distance_cm in sorted(_DISTANCES_CM, key=lambda each: abs(each - screen.distance_cm)):
        # The stimuli must also fit a little nearer and further, for nobody sits exactly where they are told to.
        if all(_fits(tasks, screen.model_copy(update={"distance_cm": distance_cm + error_cm})) for error_cm in (-3, 3)):
            return {"advice": words.move.replace("{cm}", str(distance_cm))}
    return {"unfit": words.too_small}

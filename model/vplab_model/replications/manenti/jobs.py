"""Making the jobs of the two-stream study, and naming their variants."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed, fingerprint
from vplab_core.system.output import Output
from vplab_course.batches import in_batches, templates
from vplab_course.design import Design
from vplab_course.groups import Group
from vplab_course.stages import Course
from vplab_participants import runs

from vplab_model.networks.backbones import BUILT_IN
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import Weights, find_weights
from vplab_model.replications.manenti.images import Canvas, Stimuli
from vplab_model.replications.manenti.run import LearningRun
from vplab_model.sweep import Job, OwnCode

_SETTINGS_IN_NAME = (
    "input_range",
    "second_softmax",
    "pixels_per_degree",
    "frozen_layers",
    "noise_sd",
    "target_gain",
    "steps",
)
_REMEDY = "Add --observer network, which takes any design trial by trial, or name other groups with --group."


@dataclass(frozen=True)
class _Variant:
    """One set of network settings, with its weights found."""

    settings: NetworkSettings
    weights: Weights
    network: dict[str, Any]
    """All that determines its networks, in the form in which each run stores it."""
    courses: dict[str, list[Course]]
    """For each group that the networks can take, a course for each row of the counterbalancing."""

    def stored_settings(self, group: str, run: int) -> dict[str, Any]:
        """Return all that determines a run, apart from its seed. Runs take the counterbalancing's rows in turn."""
        courses = self.courses[group]
        return {"network": self.network, "course": courses[(run - 1) % len(courses)].plain()}

    def has(self, result: runs.RunResult) -> bool:
        """Tell whether a finished run has this variant's settings."""
        group, run = result.labels["group"], result.labels["run"]
        return group in self.courses and result.settings == self.stored_settings(group, run)


def plan_runs(
    root: Path,
    design: Design,
    settings: NetworkSettings,
    groups: Sequence[Group],
    *,
    engine: str | None,
    keep_weights: bool,
    output: Output,
) -> list[Job]:
    """Return a job for each variant, group and run, below `root`. Weights are fetched and checked first."""
    finished = runs.by_variant(runs.read_runs(root).results.values())
    jobs: dict[Path, Job] = {}
    said: set[str] = set()
    for variant_settings in settings.variants():
        variant = _resolve(design, variant_settings, groups, study_folder=root.parent)
        name = _name(variant, design, finished)
        notes = ["its random weights are a control, and not the paper's network."] if variant.weights.random else []
        works: dict[str, list[LearningRun]] = {group.name: [] for group in groups}
        for group, own in works.items():
            for course in variant.courses[group]:
                own.append(_work(variant, group, course, engine=engine, keep_weights=keep_weights, notes=notes))
        for note in dict.fromkeys(notes):
            say = output.detail if note in said else output.say
            say(f"{name if output.verbose else runs.without_hash(name)}: {note}")
        said.update(notes)
        for run, group in itertools.product(range(1, variant_settings.runs + 1), works):
            folder = runs.folder_of(root / name, group=group, run=run)
            jobs[folder] = Job(  # a variation that changes nothing adds no job
                folder=folder,
                labels={"variant": name, "group": group, "run": run},
                settings=variant.stored_settings(group, run),
                seed=derive_seed(variant_settings.seed, group, run),
                work=works[group][(run - 1) % len(works[group])],
                own_code=OwnCode(root.parent, (variant_settings.backbone,)),
            )
    return list(jobs.values())


def _courses(design: Design, reference_deg: float, wanted: Sequence[Group]) -> dict[str, list[Course]]:
    """Return the courses of the groups that the networks can take. Refuse a `wanted` group that they cannot take."""
    courses = {}
    for group in design.groups:
        try:
            rows = design.counterbalance or ({},)
            courses[group.name] = [in_batches(design.course(group.name, row, reference_deg)) for row in rows]
        except UserError as why:
            if group in wanted:
                raise UserError(f"The paper's networks cannot take group '{group.name}': {why}. {_REMEDY}") from None
    if len({templates(course)[0].stimulus.size_deg for own in courses.values() for course in own}) > 1:
        raise UserError(
            "The groups' trained stimuli differ in size_deg, and network.sigma_px would draw them all alike. "
            "Give them one stimulus.size_deg, and each its own as vary.size_deg = [2]."
        )
    return courses


def _resolve(design: Design, settings: NetworkSettings, groups: Sequence[Group], study_folder: Path) -> _Variant:
    courses = _courses(design, settings.reference_deg, groups)
    weights = find_weights(settings.backbone, settings.weights, study_folder)
    network = settings.deciding() | {
        **identity_of(settings, weights),
        "checkpoints": settings.measured_steps,
        "canvas_px": settings.side_px,
    }
    return _Variant(settings, weights, network, courses)


def _name(variant: _Variant, design: Design, finished: dict[str, list[runs.RunResult]]) -> str:
    """Name a variant. A stored variant whose runs all have these settings lends its name, and else a new one is made.

    A new name has the backbone, the chief settings that differ from their defaults, and a hash of all settings.
    """
    if own := [name for name, results in finished.items() if all(map(variant.has, results))]:
        return max(own, key=lambda name: len(finished[name]))
    courses = {
        group.name: [course.model_dump(mode="json", exclude_defaults=True) for course in variant.courses[group.name]]
        for group in design.main_groups
        if group.name in variant.courses
    }
    parts = name_parts(variant.settings, variant.weights)
    for name in _SETTINGS_IN_NAME:
        if (value := getattr(variant.settings, name)) != NetworkSettings.model_fields[name].default:
            parts.append(f"{name.replace('_', '-')}-{_in_name(value)}")
    return "_".join([*parts, fingerprint([variant.network, courses])[:6]])


def _work(
    variant: _Variant, group: str, course: Course, *, engine: str | None, keep_weights: bool, notes: list[str]
) -> LearningRun:
    """Return the work for one course of a group, and add to `notes` what the user should know about it.

    A group whose training or probe stimuli cannot be drawn is refused.
    """
    trained, *untrained = templates(course)
    canvas = Canvas(trained, variant.settings)
    if fault := canvas.fault(Stimuli.of(trained)) or canvas.fault(canvas.probes()):
        raise UserError(f"Group '{group}' cannot be simulated: {fault}.")
    tests = {task.name: Stimuli.of(task) for task in untrained}
    notes += _notes_on_tests(canvas, tests)
    if engine != "plain" and (obstacle := _fast_obstacle(canvas)):
        notes.append(f"the plain engine takes over, because {obstacle}.")
        engine = "plain"
    return LearningRun(canvas, tests, variant.weights, engine=engine, keeps_weights=keep_weights)


def identity_of(settings: NetworkSettings, weights: Weights) -> dict[str, str]:
    """Return the hashes that identify a backbone's weights and, for a lab's own backbone, its code."""
    if settings.backbone in BUILT_IN:
        return {"weights": weights.identity}
    return {"weights": weights.identity, "backbone_source": settings.architecture.source_hash()}


def name_parts(settings: NetworkSettings, weights: Weights) -> list[str]:
    """Return the words for a backbone and its weights with which a variant's name begins."""
    backbone = re.sub(r"\W", "-", settings.backbone, flags=re.ASCII)[-40:]
    return [backbone, "random-weights"] if weights.random else [backbone]


def _in_name(value: float | tuple[int, ...]) -> str:
    """Write a setting's value for a variant's name."""
    if isinstance(value, tuple):
        return "only-" + "-".join(map(str, value[:10]))
    return "off" if value is False else f"{value:g}"


def _notes_on_tests(canvas: Canvas, tests: dict[str, Stimuli]) -> Iterator[str]:
    """Say which tests cannot be drawn, and which nearer ones stand in for them."""
    measured = {f"test '{name}'": stimuli for name, stimuli in tests.items()}
    for distance in canvas.settings.distances_deg:
        measured[f"the shift of {distance:g}°"] = Stimuli.of(canvas.trained).shifted(distance)
    names_by_fault: dict[str, list[str]] = {}
    for name, stimuli in measured.items():
        if fault := canvas.fault(stimuli):
            names_by_fault.setdefault(fault, []).append(name)
    for fault, names in names_by_fault.items():
        yield f"not measuring {', '.join(names)}: {fault}."
    for name, stimuli in tests.items():
        if nearer := canvas.nearer(stimuli):
            place = f"{nearer.distance_deg:g}° from the centre"
            yield f"a nearer test, {place}, stands in for '{name}'. It is called '{name}_nearer'."


def _fast_obstacle(canvas: Canvas) -> str | None:
    """Say why the fast engine cannot train a group, if it cannot."""
    if not canvas.settings.architecture.has_fast_engine:
        return "the fast one knows only AlexNet"
    if canvas.settings.noise_sd:
        return "noise leaves no part of the canvas blank"
    (top, bottom), (left, right) = canvas.window(Stimuli.of(canvas.trained))
    if (bottom - top) * (right - left) > canvas.settings.side_px**2 / 2:
        return "the stimuli fill most of the canvas"
    return None

"""From settings to the jobs of the two-stream study."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vplab_core.errors import UserError
from vplab_core.provenance import derive_seed, fingerprint
from vplab_course.forms.design import Design, TiltGroup

from vplab_model.learning.backbones import BUILT_IN
from vplab_model.learning.images import Canvas, shifted
from vplab_model.learning.run import LearningRun
from vplab_model.learning.settings import NetworkSettings
from vplab_model.learning.weights import Weights, find_weights
from vplab_model.sweep import Job, OwnCode

_NAMED = ("input_range", "second_softmax", "pixels_per_degree", "frozen_layers", "noise_sd", "target_gain", "steps")


class _Variant(NamedTuple):
    """One set of network settings, with its weights found."""

    name: str
    canvas: Canvas
    weights: Weights
    network: dict[str, Any]
    """All that decides its networks, as each run stores it."""


def plan_runs(
    root: Path,
    design: Design,
    settings: NetworkSettings,
    groups: Sequence[TiltGroup],
    *,
    engine: str | None,
    keep_weights: bool,
    say: Callable[[str], None],
) -> list[Job]:
    """Return a job for each variant, group and run, below `root`. Weights are fetched and checked first."""
    jobs: dict[Path, Job] = {}
    for variant_settings in settings.variants():
        variant = _resolve(design, variant_settings, study_folder=root.parent)
        notes = ["RANDOM WEIGHTS, a control and not the paper's network."] if variant.weights.random else []
        works = []
        for group in groups:
            _check_training(variant.canvas, group)
            notes += _notes_on_tests(variant.canvas, group)
            group_engine = engine
            if engine != "plain" and (obstacle := _fast_obstacle(variant.canvas, group)):
                notes.append(f"the plain engine takes over, because {obstacle}.")
                group_engine = "plain"
            work = LearningRun(variant.canvas, group, variant.weights, engine=group_engine, keeps_weights=keep_weights)
            works.append(work)
        for note in dict.fromkeys(notes):
            say(f"{variant.name}: {note}")
        for run in range(1, variant_settings.runs + 1):
            for work in works:
                job = _job(root, variant, work, run)
                jobs[job.folder] = job  # a variation that changes nothing adds no job
    return list(jobs.values())


def _resolve(design: Design, settings: NetworkSettings, study_folder: Path) -> _Variant:
    weights = find_weights(settings.backbone, settings.weights, study_folder)
    network = settings.deciding() | {
        **identity_of(settings, weights),
        "checkpoints": settings.measured_steps,
        "canvas_px": settings.side_px,
    }
    digest = fingerprint([network, design.design_data(*design.main_groups)])
    return _Variant(_variant_name(settings, weights, digest), Canvas(design, settings), weights, network)


def _job(root: Path, variant: _Variant, work: LearningRun, run: int) -> Job:
    group = work.group
    settings = variant.canvas.settings
    return Job(
        folder=root / variant.name / group.name / f"run-{run:03d}",
        labels={"variant": variant.name, "group": group.name, "run": run},
        settings={"network": variant.network, "design": variant.canvas.design.design_data(group)},
        seed=derive_seed(settings.seed, group.name, run),
        work=work,
        own_code=OwnCode(root.parent, (settings.backbone,)),
    )


def identity_of(settings: NetworkSettings, weights: Weights) -> dict[str, str]:
    """Return what tells a backbone's weights, and a lab's own code, from any other."""
    if settings.backbone in BUILT_IN:
        return {"weights": weights.identity}
    return {"weights": weights.identity, "backbone_source": settings.architecture.source_hash()}


def name_parts(settings: NetworkSettings, weights: Weights) -> list[str]:
    """Name a backbone and its weights, for a folder."""
    backbone = re.sub(r"\W", "-", settings.backbone, flags=re.ASCII)[-40:]
    return [backbone, "random-weights"] if weights.random else [backbone]


def _variant_name(settings: NetworkSettings, weights: Weights, digest: str) -> str:
    parts = name_parts(settings, weights)
    for name in _NAMED:
        if (value := getattr(settings, name)) != NetworkSettings.model_fields[name].default:
            parts.append(f"{name.replace('_', '-')}-{_in_name(value)}")
    return "_".join([*parts, digest[:6]])


def _in_name(value: float | tuple[int, ...]) -> str:
    if isinstance(value, tuple):
        return "only-" + "-".join(map(str, value[:10]))
    return "off" if value is False else f"{value:g}"


def _check_training(canvas: Canvas, group: TiltGroup) -> None:
    """Refuse a group that cannot be trained or probed."""
    finest_cpd = max(canvas.settings.probe_frequencies_cpd)
    probe = canvas.design.stimulus.model_copy(update={"frequency_cpd": finest_cpd})
    if fault := canvas.fault([*canvas.design.conditions(group), probe]):
        raise UserError(f"Group '{group.name}' cannot be simulated: {fault}.")


def _notes_on_tests(canvas: Canvas, group: TiltGroup) -> list[str]:
    """Say which tests cannot be drawn, and which nearer ones stand in for them."""
    design = canvas.design
    trained = design.conditions(group)
    tests = {f"test '{test.name}'": design.conditions(group, test.name) for test in design.tests}
    for distance in canvas.settings.distances_deg:
        tests[f"the shift of {distance:g}°"] = [shifted(condition, distance) for condition in trained]
    names_by_fault: dict[str, list[str]] = {}
    for name, conditions in tests.items():
        if fault := canvas.fault(conditions):
            names_by_fault.setdefault(fault, []).append(name)
    notes = [f"not measuring {', '.join(names)}: {fault}." for fault, names in names_by_fault.items()]
    for test in design.tests:
        if nearer := canvas.nearer(design.conditions(group, test.name)):
            place = f"{nearer.distance_deg:g}° from the centre"
            notes.append(f"a NEARER test, {place}, stands in for '{test.name}'. It is called '{test.name}_nearer'.")
    return notes


def _fast_obstacle(canvas: Canvas, group: TiltGroup) -> str | None:
    """Say why the fast engine cannot train a group, if it cannot."""
    if not canvas.settings.architecture.has_fast_engine:
        return "the fast one knows only AlexNet"
    if canvas.settings.noise_sd:
        return "noise leaves no part of the canvas blank"
    (top, bottom), (left, right) = canvas.window(canvas.design.conditions(group))
    if (bottom - top) * (right - left) > canvas.settings.side_px**2 / 2:
        return "the stimuli fill most of the canvas"
    return None

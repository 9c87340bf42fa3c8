"""From settings to the jobs of the two-stream study."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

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
    for variant in settings.variants():
        weights = find_weights(variant.backbone, variant.weights, root.parent)
        canvas = Canvas(design, variant)
        network = variant.deciding() | {
            **identity_of(variant, weights),
            "checkpoints": variant.measured_steps,
            "canvas_px": variant.side_px,
        }
        name = _variant_name(variant, weights, fingerprint([network, design.design_data(*design.main_groups)]))
        notes = [f"{name}: RANDOM WEIGHTS, a control and not the paper's network."] if weights.random else []
        work = {}
        for group in groups:
            notes += [f"{name}: {note}" for note in _check(canvas, group)]
            obstacle = _fast_obstacle(canvas, group) if engine != "plain" else None
            notes += [f"{name}: the plain engine takes over, because {obstacle}."] if obstacle else []
            work[group.name] = LearningRun(canvas, group, weights, "plain" if obstacle else engine, keep_weights)
        for note in dict.fromkeys(notes):
            say(note)
        for run in range(1, variant.runs + 1):
            for group in groups:
                folder = root / name / group.name / f"run-{run:03d}"
                labels = {"variant": name, "group": group.name, "run": run}
                resolved = {"network": network, "design": design.design_data(group)}
                seed = derive_seed(variant.seed, group.name, run)
                jobs[folder] = Job(
                    folder, labels, resolved, seed, work[group.name], OwnCode(root.parent, (variant.backbone,))
                )
    return list(jobs.values())


def identity_of(settings: NetworkSettings, weights: Weights) -> dict[str, str]:
    """Return what tells a backbone's weights, and a lab's own code, from any other."""
    if settings.backbone in BUILT_IN:
        return {"weights": weights.identity}
    return {"weights": weights.identity, "backbone_source": settings.architecture.source_hash()}


def name_parts(settings: NetworkSettings, weights: Weights) -> list[str]:
    """Name a backbone and its weights, for a folder."""
    return [
        re.sub(r"\W", "-", settings.backbone, flags=re.ASCII)[-40:],
        *(["random-weights"] if weights.random else []),
    ]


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


def _check(canvas: Canvas, group: TiltGroup) -> list[str]:
    """Refuse a group that cannot be trained or probed, and return a note on each test that cannot be drawn."""
    design, settings = canvas.design, canvas.settings
    trained = design.conditions(group)
    probe = design.stimulus.model_copy(update={"frequency_cpd": max(settings.probe_frequencies_cpd)})
    if fault := canvas.fault([*trained, probe]):
        raise UserError(f"Group '{group.name}' cannot be simulated: {fault}.")
    tests = {f"test '{test.name}'": design.conditions(group, test.name) for test in design.tests}
    tests |= {f"the shift of {d:g}°": [shifted(c, d) for c in trained] for d in settings.distances_deg}
    faults = {name: canvas.fault(conditions) for name, conditions in tests.items()}
    reasons = dict.fromkeys(filter(None, faults.values()))
    notes = [f"not measuring {', '.join(n for n, f in faults.items() if f == why)}: {why}." for why in reasons]
    for test in design.tests:
        if nearer := canvas.nearer(design.conditions(group, test.name)):
            place = f"{nearer.distance_deg:g}° from the centre"
            notes.append(f"a NEARER test, {place}, stands in for '{test.name}'. It is called '{test.name}_nearer'.")
    return notes


def _fast_obstacle(canvas: Canvas, group: TiltGroup) -> str | None:
    if not canvas.settings.architecture.has_fast_engine:
        return "the fast one knows only AlexNet"
    if canvas.settings.noise_sd:
        return "noise leaves no part of the canvas blank"
    (top, bottom), (left, right) = canvas.window(canvas.design.conditions(group))
    if (bottom - top) * (right - left) > canvas.settings.side_px**2 / 2:
        return "the stimuli fill most of the canvas"
    return None

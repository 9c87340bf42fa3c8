"""From a design to a job for each model observer."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vplab_core.provenance import derive_seed, fingerprint
from vplab_course.forms.form import Form, design_identity
from vplab_course.groups import Group, draw_reference_deg
from vplab_course.planted import Planted
from vplab_participants.journals.entries import Enrolled
from vplab_stimuli.own import OwnStimulus

from vplab_model.observers.course import CourseRun, Theory
from vplab_model.observers.settings import ModelSettings
from vplab_model.sweep import Job, OwnCode


def plan_observers(
    root: Path,
    design: Form[Group],
    planted: Planted,
    groups: Sequence[Group],
    *,
    theory: Theory,
    settings: ModelSettings,
    name: Sequence[str],
    identity: Mapping[str, Any],
) -> list[Job]:
    """Return a job for each group and observer, below `root`. `name` and `identity` are the theory's.

    The rows of the counterbalancing are dealt out in turn.
    """
    stimuli = [task.stimulus for example in design.examples for task in example.course.tasks]
    resolved = {
        **identity,
        "seed": settings.seed,
        "design": design_identity(design, planted),
        "own_code": {each.kind: each.source_hash() for each in stimuli if isinstance(each, OwnStimulus)},
    }
    variant, jobs = "_".join([*name, fingerprint(resolved)[:6]]), []
    own_code = OwnCode(root.parent, (*resolved["own_code"], identity.get("backbone", "")))
    recipes = {g.name: resolved | {"design": design_identity(design, planted, only_group=g.name)} for g in groups}
    for run in range(1, settings.runs + 1):
        row = design.rows[(run - 1) % len(design.rows)] if design.rows else {}
        for group in groups:
            seed = derive_seed(settings.seed, group.name, run)
            reference_deg = draw_reference_deg(random.Random(seed))
            enrolled = Enrolled(
                id=f"{variant}_{group.name}_{run:03d}",
                source=theory.source,
                seed=seed,
                reference_deg=reference_deg,
                group=group.name,
                counterbalance=row,
            )
            work = CourseRun(theory, enrolled, design.plan(group.name, row, reference_deg), planted)
            labels = {"variant": variant, "source": theory.source, "group": group.name, "run": run}
            folder = root / variant / group.name / f"run-{run:03d}"
            jobs.append(Job(folder, labels, resolved, seed, work, own_code=own_code, recipe=recipes[group.name]))
    return jobs

"""From a design to a job for each model observer."""

import itertools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vplab_core.provenance import derive_seed, fingerprint
from vplab_course.design import Design
from vplab_course.groups import Group, draw_reference_deg
from vplab_course.task import distinct, own_stimuli, parts_of
from vplab_participants import runs
from vplab_participants.journals.log import Enrolled
from vplab_stimuli.own import file_hashes

from vplab_model.observers.course import CourseRun, Theory
from vplab_model.observers.settings import ModelSettings
from vplab_model.sweep import Job, OwnCode


def plan_observers(
    root: Path,
    design: Design,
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
    tasks = distinct(task for example in design.examples for task in example.course.tasks)
    classes = {stimulus.kind: stimulus.source_hash() for stimulus in own_stimuli(tasks)}
    resolved = {
        **identity,
        "seed": settings.seed,
        "design": design.identity(),
        "own_code": classes | file_hashes(parts_of(tasks)),
    }
    variant = "_".join([*name, fingerprint(resolved)[:6]])
    own_code = OwnCode(root.parent, (*classes, identity.get("backbone", "")))
    own_designs = {group.name: design.identity(only_group=group.name) for group in groups}
    jobs = []
    for run, group in itertools.product(range(1, settings.runs + 1), groups):
        row = design.row_in_turn(run)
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
        job = Job(
            folder=runs.folder_of(root / variant, group=group.name, run=run),
            labels={"variant": variant, "source": theory.source, "group": group.name, "run": run},
            settings=resolved,
            seed=seed,
            work=CourseRun(theory, enrolled, design.course(group.name, row, reference_deg), design.observer),
            own_code=own_code,
            recipe=resolved | {"design": own_designs[group.name]},
        )
        jobs.append(job)
    return jobs

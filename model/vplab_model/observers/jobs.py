"""Making the jobs in which a model's observers take a design."""

import itertools
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from vplab_core.provenance import derive_seed, fingerprint
from vplab_course.design import Design
from vplab_course.groups import Group, draw_reference_deg
from vplab_course.stages import Course
from vplab_course.task import distinct, own_stimuli, parts_of
from vplab_participants import runs
from vplab_participants.journals.log import Enrolled
from vplab_stimuli.own import file_hashes

from vplab_model.observers.batch import Player
from vplab_model.observers.course import CourseRun
from vplab_model.observers.observer import Model
from vplab_model.observers.scaling import Anchor, anchors_of, prepare
from vplab_model.observers.settings import ModelSettings
from vplab_model.sweep import Context, Job, Measurements, OwnCode


class NamedModel(NamedTuple):
    """A model, with the name and the settings that identify its stored runs."""

    model: Model
    name: Sequence[str]
    """The words with which its variants' names begin."""
    identity: Mapping[str, Any]
    """All of its settings that determine a run's result."""
    own_code: Sequence[str] = ()
    """The import paths of the lab's own classes that it needs."""

    def variant(self, **more: Any) -> tuple[str, dict[str, Any]]:
        """Return the name of a variant, and the settings behind it."""
        resolved = {**self.identity, **runs.MENDED_MODEL, **more}
        return "_".join([*self.name, fingerprint(resolved)[:6]]), resolved


def plan_observers(
    root: Path, design: Design, groups: Sequence[Group], *, named: NamedModel, settings: ModelSettings
) -> list[Job]:
    """Return a job for each group and observer, below `root`. They get the counterbalancing's rows in turn."""
    tasks = distinct(task for example in design.examples for task in example.course.tasks)
    classes = {stimulus.kind: stimulus.source_hash() for stimulus in own_stimuli(tasks)}
    own_code = classes | file_hashes(parts_of(tasks))
    variant, resolved = named.variant(seed=settings.seed, design=design.identity(), own_code=own_code)
    own_designs = {group.name: design.identity(only_group=group.name) for group in groups}
    jobs = []
    for run, group in itertools.product(range(1, settings.runs + 1), groups):
        row = design.row_in_turn(run)
        seed = derive_seed(settings.seed, group.name, run)
        reference_deg = draw_reference_deg(random.Random(seed))
        enrolled = Enrolled(
            id=f"{variant}_{group.name}_{run:03d}",
            source=named.model.source,
            seed=seed,
            reference_deg=reference_deg,
            group=group.name,
            counterbalance=row,
        )
        course = design.course(group.name, row, reference_deg)
        anchors = anchors_of(design, course, row, reference_deg)
        anchor_values = [(task.model_dump(mode="json", exclude={"instructions"}), *first) for task, *first in anchors]
        job = Job(
            folder=runs.folder_of(root / variant, group=group.name, run=run),
            labels={"variant": variant, "source": named.model.source, "group": group.name, "run": run},
            settings=resolved,
            seed=seed,
            work=CourseRun(named.model, enrolled, course, anchors),
            own_code=OwnCode(root.parent, (*classes, *named.own_code)),
            recipe=resolved | {"design": own_designs[group.name], "anchors": fingerprint(anchor_values)},
        )
        jobs.append(job)
    return jobs


@dataclass(frozen=True)
class BatchRun:
    """The work of a `Job` that plays a batch of observers and their untrained twins, and counts their test trials."""

    model: Model
    course: Course
    anchors: Sequence[Anchor]
    count: int

    def __call__(self, context: Context) -> Measurements:
        """Play the course, unless the model cannot see a task."""
        instructed = prepare(
            self.model, self.course, self.anchors, count=self.count, seed=context.seed, device=context.device
        )
        if instructed.unseen:
            return Measurements({}, {"unseen": instructed.unseen})
        player, played = Player(context.seed), []
        if twin_course := self.course.without_training():
            played.append(player.play(instructed.twin(), twin_course).assign(twin=True))
        played.append(player.play(instructed, self.course, context.report).assign(twin=False))
        counts = pd.concat(played)
        tests = [stage.name for stage in self.course.taken if not stage.trains]
        return Measurements({"counts": counts[counts["stage"].isin(tests)]}, {"unseen": {}})


def plan_batches(root: Path, designs: Mapping[str, Design], *, named: NamedModel, count: int, seed: int) -> list[Job]:
    """Return the jobs that play `count` observers in each group of each design. None may have counterbalancing."""
    variant, resolved = named.variant(seed=seed, designs={name: each.identity() for name, each in designs.items()})
    jobs = []
    for first, (name, design) in itertools.product(range(0, count, named.model.most_together), designs.items()):
        together = min(named.model.most_together, count - first)
        for group, row, course in design.examples:
            job = Job(
                folder=root / variant / name / group / f"observers-{first + 1}-to-{first + together}",
                labels={"variant": variant, "design": name, "arm": group, "first": first + 1},
                settings=resolved,
                seed=derive_seed(seed, name, group, first),
                work=BatchRun(named.model, course, anchors_of(design, course, row, reference_deg=0), together),
                own_code=OwnCode(root.parent, tuple(named.own_code)),
            )
            jobs.append(job)
    return jobs

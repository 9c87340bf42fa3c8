"""Taking over finished runs from another variant, as when a new group has changed the variant's name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from vplab_core.errors import Damaged, UserError
from vplab_core.storage.files import copy_verified
from vplab_core.storage.locks import locked
from vplab_participants import runs

from vplab_model.sweep import Job
from vplab_model.sweep.status import LOCK


def _counterparts(job: Job) -> Iterator[Path]:
    """Yield the finished runs that lie at the job's own place within any variant's folder."""
    variant = next(folder for folder in job.folder.parents if folder.name == job.labels["variant"])
    if not variant.parent.is_dir():
        return
    place = job.folder.relative_to(variant)
    for other in sorted(variant.parent.iterdir()):
        folder = other / place
        if "group" in job.labels:
            folder = runs.folder_of(other, group=job.labels["group"], run=job.labels["run"])
        if (folder / runs.RESULT).exists():
            yield folder


def _is_same_run(job: Job, result: runs.RunResult) -> bool:
    """Tell whether a finished run has the job's labels, recipe and seed, whatever its variant is called."""
    same_labels = result.labels | {"variant": job.labels["variant"]} == job.labels
    same_recipe = result.details.get("recipe", result.settings) == (job.recipe or job.settings)
    return same_labels and same_recipe and result.seed == job.seed


def _copy(source: Path, result: runs.RunResult, job: Job) -> None:
    for path in runs.files_of(source):
        if path.name != runs.RESULT:
            copy_verified(path, job.folder / path.relative_to(source))
    details = {"adopted_from": result.labels["variant"]} | result.details
    if job.recipe:
        details["recipe"] = job.recipe
    # The result comes last, because it marks the run as done.
    changes = {"labels": job.labels, "settings": job.settings, "details": details}
    runs.write_result(job.folder, result.model_copy(update=changes))


def _adopt(job: Job) -> str | None:
    """Copy the job's run from the first variant that has it, and name that variant."""
    for source in _counterparts(job):
        with suppress(Damaged):  # a damaged run is passed over here, and named in the report
            result = runs.read_result(source)
            if _is_same_run(job, result):
                _copy(source, result, job)
                return str(result.labels["variant"])
    return None


def adopt(jobs: Sequence[Job]) -> Counter[str]:
    """Copy each missing run that another variant has finished with the same recipe and seed. Count them by variant."""
    adopted = Counter[str]()
    for job in jobs:
        if any(_counterparts(job)):
            with suppress(UserError), locked(job.folder / LOCK, "busy"):  # another program may be running it
                if not job.is_done and (variant := _adopt(job)):
                    adopted[variant] += 1
    return adopted

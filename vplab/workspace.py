"""A study's folder, its settings and its terminal: what the wiring behind `Study` shares."""

import functools
import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from vplab_core.errors import UserError, choose
from vplab_core.settings import read_settings, read_toml, to_toml
from vplab_core.storage import staging
from vplab_core.storage.files import checksum, copy_verified, write_atomic
from vplab_core.storage.records import FORMAT
from vplab_core.system.output import Output
from vplab_core.system.own_code import importing_from
from vplab_course.task import Task, distinct, own_stimuli
from vplab_experiment.needs import Needs
from vplab_experiment.rig import RigSettings
from vplab_experiment.screen.layout import check_layout
from vplab_participants.register import Register
from vplab_participants.upgrade.study import upgraded_study

from vplab.presets import PRESETS
from vplab.settings import StudySettings, read_study

SETTINGS_FILES = ("study.toml", "rig.toml")
RUN_FOLDERS = ("simulations", "invariance", "models")
_RIG_HEADING = "This booth. Enter the screen's measures, then run `vplab check`, which says what else is needed."


def create_study(folder: Path, preset: str, **changes: Any) -> None:
    """Write a preset as study.toml, with a name and a seed of its own, and a rig.toml unless there is one."""
    document = tomlkit.parse(PRESETS[choose("preset", preset, PRESETS)])
    if (folder / "study.toml").exists():
        raise UserError(f"{folder} holds a study already. Choose another folder.")
    document.update({"name": folder.resolve().name[:200] or "vplab study", "seed": secrets.randbelow(10**9)} | changes)
    write_atomic(folder / "study.toml", tomlkit.dumps(document))
    if not (folder / "rig.toml").exists():
        write_atomic(folder / "rig.toml", to_toml(RigSettings(), _RIG_HEADING))


def upgrade_study(space: "Workspace") -> None:
    """Write study.toml in today's format, with the old file beside it."""
    path = space.folder / "study.toml"
    data, version = read_toml(path)
    if version == FORMAT:
        space.say(f"{path} has format {FORMAT} already.")
        return
    kept = path.with_name(f"study.format-{version}.{checksum(path)[:8]}.toml")
    copy_verified(path, kept)
    write_atomic(path, tomlkit.dumps({"format": FORMAT} | upgraded_study(data, version, path)))
    space.say(f"{path} now has format {FORMAT}, and the same design. The old file, with its comments, is {kept.name}.")


@dataclass(frozen=True)
class Workspace:
    """A study, with its settings as they are at the start of one command."""

    folder: Path
    settings: StudySettings
    output: Output

    @classmethod
    def open(cls, folder: Path, output: Output) -> "Workspace":
        """Read study.toml, after finishing any merge that was killed."""
        if not (folder / "study.toml").exists():
            raise UserError(f"{folder} has no study.toml. Check the path, or start a study with `vplab init`.")
        staging.finish(folder)
        return cls(folder, read_study(folder / "study.toml"), output)

    @functools.cached_property
    def rig(self) -> RigSettings:
        """The contents of rig.toml."""
        return read_settings(RigSettings, self.folder / "rig.toml")

    @property
    def needs(self) -> Needs:
        """What the design calls for, over all groups and rows of the counterbalancing."""
        return Needs.of_courses(example.course for example in self.settings.examples)

    def check_layout(self) -> None:
        """Refuse a design that the rig's screen cannot show."""
        check_layout(self.needs.tasks, self.rig.screen)

    def importing(self, tasks: Iterable[Task]) -> AbstractContextManager[None]:
        """Find the tasks' own stimuli, pictures and fonts beside study.toml."""
        return importing_from(self.folder, (stimulus.kind for stimulus in own_stimuli(distinct(tasks))))

    @property
    def register(self) -> Register:
        """The participants."""
        return Register.of_study(self.folder)

    @property
    def backup(self) -> Path | None:
        """This study's own folder inside the backup folder, if one is set."""
        chosen = self.rig.backup_path(self.folder)
        return chosen / f"vplab-study-{self.settings.seed}" if chosen else None

    def say(self, text: str) -> None:
        """Print a line as it is."""
        self.output.say(text)

    def say_all(self, lines: Iterable[str]) -> None:
        """Print each line."""
        for line in lines:
            self.say(line)

    def write_index(self) -> None:
        """Bring the dataset's top-level files up to date."""
        self.say_all(self.register.write_index(self.settings.name))

"""Planning the changes that give one copy of a person's folder everything that another copy holds.

Merging and the backup both follow this plan. The source *offers* its files, and the target folder *holds* its own.
"""

import fnmatch
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from vplab_core.errors import Damaged, UserError
from vplab_core.storage.files import checksum

from vplab_participants.journals import erased, formats, journal, soundness
from vplab_participants.journals.records import JOURNAL, LOG, Person, StoredSession, data_files


class Conflict(UserError):
    """Two copies of a person's records contradict each other."""


class Diverged(Conflict):
    """A session's journal differs between the two copies, and neither version continues the other."""


@dataclass
class FolderChanges:
    """The changes to make to one person's folder, with paths relative to it."""

    copies: dict[Path, Path] = field(default_factory=dict)
    """The files to copy into the folder, each with the path that it is copied from."""
    removals: list[Path] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The sessions whose journals are replaced or removed. Their derived tables must be deleted too."""
    log: bytes | None = None
    """The new content of the log, or None if it stays as it is."""
    new_entries: int = 0
    """The number of entries that the log gains."""
    erase: bool = False
    """Whether everything except the log must be deleted, because the person is erased."""

    def __bool__(self) -> bool:
        """Tell whether anything changes."""
        return bool(self.copies or self.removals or self.log or self.erase)

    @property
    def journals(self) -> list[Path]:
        """The sessions' journals that are new or longer."""
        return [path for path in self.copies if path.name == JOURNAL and len(path.parts) == 2]


def _join_logs(changes: FolderChanges, source: Person, target: Person | None, label: str) -> None:
    """Plan a log that has the entries of both copies, in the order of their times."""
    held = target.entries_by_order() if target else {}
    offered = source.entries_by_order()
    changes.new_entries = len(offered.keys() - held.keys())
    enrolment = (target or source).enrolment
    if target and not changes.new_entries and enrolment.model_copy(update={"id": label}) == target.enrolment:
        return
    if held.keys() <= offered.keys() and enrolment == source.enrolment and source.id == label:
        changes.log = (source.folder / LOG).read_bytes()
        return
    if enrolment.id != label:
        enrolment = enrolment.model_copy(update={"id": label, "token": source.origin})
    entries = held | offered
    changes.log = formats.log_bytes([enrolment, *(entries[key] for key in sorted(entries))])


def _is_sound(path: Path) -> bool:
    try:
        journal.read_rest(path)
    except Damaged:
        return False
    return True


def _was_replaced(path: Path, folder: Path) -> bool:
    """Tell whether `folder` has archived this journal, as an import or a merge does with one that it replaces."""
    found = folder.glob(f"replaced-*/{path.parent.name}/{JOURNAL}")
    return _is_sound(path) and any(_is_sound(old) and journal.extends(old, path) for old in found)


def _files(folder: Path) -> list[Path]:
    """Return a folder's files with the journals last, so that none is copied before the gaze files that it names."""
    found = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return sorted(found, key=lambda path: (path.name == JOURNAL, path))


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.read_bytes() == other.read_bytes()


def _is_truncated(path: Path, *, of: Path) -> bool:
    """Tell whether a file holds just the start of another, and perhaps zeros where the disk had not written yet."""
    if not (path.exists() and of.exists()):
        return False
    start, whole = path.read_bytes(), of.read_bytes()
    return start != whole and len(start) <= len(whole) and whole.startswith(start.rstrip(b"\0"))


def _add(changes: FolderChanges, path: Path, *, name: Path, folder: Path) -> None:
    """Plan to copy a file that never changes once it is written.

    If the folder has a different file of that name, and neither is a truncated copy of the other, both are kept.
    """
    held = folder / name
    if _same(path, held):
        return
    if not held.exists() or _is_truncated(held, of=path):
        changes.copies[name] = path
    elif not _is_truncated(path, of=held):
        name = name.with_name(f"{name.name}.{checksum(path)[:8]}.replaced")
        if not (folder / name).exists():
            changes.copies[name] = path


def _take_over(changes: FolderChanges, offered: Path, folder: Path) -> None:
    """Plan to make a session's folder hold exactly the offered folder's files, or none if that does not exist."""
    changes.replaced.append(offered.name)
    names = [path.relative_to(offered.parent) for path in _files(offered)]
    for name in names:
        if not _same(offered.parent / name, folder / name):
            changes.copies[name] = offered.parent / name
    held_names = [path.relative_to(folder) for path in _files(folder / offered.name)]
    changes.removals += [name for name in held_names if name not in names]


class _Offer(Enum):
    """How an offered journal compares with the one that is held."""

    NOTHING_NEW = auto()
    NEWER = auto()
    """The offered journal is longer, or none is held."""
    REPAIR = auto()
    """The offered journal is sound, and the held one is damaged."""
    OBSOLETE = auto()
    """The offered journal has since been replaced in the target folder."""
    REPLACEMENT = auto()
    """The source has replaced the held journal by the offered one."""
    DIVERGED = auto()


def _compare(*, theirs: Path, ours: Path) -> _Offer:
    if _same(theirs, ours):
        return _Offer.NOTHING_NEW
    if not _is_sound(theirs):  # the source was checked, so this session must be an excluded one
        return _Offer.NOTHING_NEW if ours.exists() else _Offer.NEWER
    if _was_replaced(theirs, folder=ours.parents[1]):
        return _Offer.OBSOLETE
    if not ours.exists():
        return _Offer.NEWER
    if not _is_sound(ours):
        return _Offer.NEWER if _is_truncated(ours, of=theirs) else _Offer.REPAIR
    if _was_replaced(ours, folder=theirs.parents[1]):
        return _Offer.REPLACEMENT
    if journal.extends(ours, theirs):
        return _Offer.NOTHING_NEW
    if journal.extends(theirs, ours):
        return _Offer.NEWER
    return _Offer.DIVERGED


def _join_session(changes: FolderChanges, offered: Path, folder: Path, *, keep_held: bool) -> None:
    """Plan to bring the session in `offered` into a person's `folder`."""
    name = Path(offered.name, JOURNAL)
    theirs = offered / JOURNAL
    ours = folder / name
    offer = _compare(theirs=theirs, ours=ours)
    if offer is _Offer.OBSOLETE:
        return
    if offer is _Offer.REPLACEMENT:
        _take_over(changes, offered, folder)
        return
    if offer is _Offer.DIVERGED:
        if not keep_held:
            raise Diverged(f"{ours} and {theirs} have diverged: that session was run or imported in both copies.")
        archive = Path(f"replaced-{checksum(theirs)[:8]}")
        for path in _files(offered):
            _add(changes, path, name=archive / path.relative_to(offered.parent), folder=folder)
        return
    if offer is _Offer.REPAIR:
        _add(changes, ours, name=name.with_name(f"{JOURNAL}.damaged"), folder=folder)
    for path in _files(offered):
        if path != theirs:
            _add(changes, path, name=path.relative_to(offered.parent), folder=folder)
    if offer in (_Offer.NEWER, _Offer.REPAIR):
        changes.copies[name] = theirs


def _join_files(changes: FolderChanges, source: Person, folder: Path, *, keep_held: bool) -> None:
    """Plan to bring in all of the source's files except its log."""
    sessions = {session.folder.name for session in source.sessions}
    for path in _files(source.folder):
        name = path.relative_to(source.folder)
        if name.parts[0] not in sessions and not fnmatch.fnmatch(name.parts[0], "log*.jsonl"):
            _add(changes, path, name=name, folder=folder)
    for session in source.sessions:
        _join_session(changes, session.folder, folder, keep_held=keep_held)
    for held in Person.sessions_in(folder):
        if held.folder.name not in sessions and _was_replaced(held.folder / JOURNAL, source.folder):
            _take_over(changes, source.folder / held.folder.name, folder)


def _person_in(folder: Path, source: Person) -> Person | None:
    """Read the person in a folder.

    Return None if the log is missing, or is a copy of the source's log that breaks off within its first line.
    """
    log = folder / LOG
    if not log.exists() or (_is_truncated(log, of=source.folder / LOG) and not _is_sound(log)):
        return None
    return Person.read(folder)


def _belongs(session: StoredSession, source: Person) -> bool:
    """Tell whether a session in a folder with no log belongs to the source's person."""
    offered = source.folder / session.folder.name / JOURNAL
    return _is_truncated(session.folder / JOURNAL, of=offered) or soundness.is_own(source, session)


def plan_changes(source: Person, folder: Path, *, keep_held: bool = False) -> FolderChanges:
    """Plan to bring a person's records, which must be sound, into a folder.

    The folder is refused unless it provably belongs to the same enrolment. A session that has diverged is refused too,
    unless `keep_held` is set. The folder's own version then counts, and the other is archived beside it.
    """
    target = _person_in(folder, source)
    orphans = [] if target else Person.sessions_in(folder)
    if (target and target.origin != source.origin) or not all(_belongs(each, source) for each in orphans):
        raise Conflict(f"{folder} and {source.folder} are not of the same enrolment: two people share one ID.")
    changes = FolderChanges()
    label = folder.name.removeprefix("sub-")
    if source.erased or (target and target.erased):
        log = erased.log_after([source, target] if target else [source], label)
        changes.log = None if target and (folder / LOG).read_bytes() == log else log
        changes.erase = bool(data_files(folder) or (target and erased.may_name(target)))
    else:
        _join_logs(changes, source, target, label=label)
        _join_files(changes, source, folder, keep_held=keep_held)
    return changes

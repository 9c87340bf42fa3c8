"""What one copy of a person's folder needs, to hold all that another does. Merging and the backup both follow this."""

import fnmatch
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from vplab_core.errors import Damaged, UserError
from vplab_core.storage.files import checksum

from vplab_participants.journals import erased, formats, journal, soundness
from vplab_participants.journals.records import JOURNAL, LOG, Person, StoredSession, data_files


class Conflict(UserError):
    """Two copies cannot both be right."""


class Diverged(Conflict):
    """A session went on differently in each."""


@dataclass
class FolderChanges:
    """The changes to one folder, with paths relative to it."""

    copies: dict[Path, Path] = field(default_factory=dict)
    """Each file's source."""
    removals: list[Path] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The sessions whose journal gives way to another, or to none. Their tables must go too."""
    log: bytes | None = None
    """The new log."""
    new_entries: int = 0
    erase: bool = False
    """Whether all but the log must go."""

    def __bool__(self) -> bool:
        """Tell whether anything changes."""
        return bool(self.copies or self.removals or self.log or self.erase)

    @property
    def journals(self) -> list[Path]:
        """The sessions' journals that are new or longer."""
        return [path for path in self.copies if path.name == JOURNAL and len(path.parts) == 2]


def _join_logs(join: FolderChanges, source: Person, target: Person | None, label: str) -> None:
    """Unite the entries in the order of their times."""
    held = target.entries_by_order() if target else {}
    offered = source.entries_by_order()
    join.new_entries = len(offered.keys() - held.keys())
    enrolment = (target or source).enrolment
    if target and not join.new_entries and enrolment.model_copy(update={"id": label}) == target.enrolment:
        return
    if held.keys() <= offered.keys() and enrolment == source.enrolment and source.id == label:
        join.log = (source.folder / LOG).read_bytes()
        return
    if enrolment.id != label:
        enrolment = enrolment.model_copy(update={"id": label, "token": source.origin})
    entries = held | offered
    join.log = formats.log_bytes([enrolment, *(entries[key] for key in sorted(entries))])


def _is_sound(path: Path) -> bool:
    try:
        journal.read_rest(path)
    except Damaged:
        return False
    return True


def _was_replaced(path: Path, folder: Path) -> bool:
    """Tell whether an import or a merge in another folder has set this very journal aside."""
    found = folder.glob(f"replaced-*/{path.parent.name}/{JOURNAL}")
    return _is_sound(path) and any(_is_sound(old) and journal.extends(old, path) for old in found)


def _files(folder: Path) -> list[Path]:
    """Return a folder's files, with a journal after the gaze that it names."""
    found = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return sorted(found, key=lambda path: (path.name == JOURNAL, path))


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.read_bytes() == other.read_bytes()


def _was_cut(path: Path, *, of: Path) -> bool:
    """Tell whether a file holds just the start of another, and perhaps zeros where the disk had not written yet."""
    if not (path.exists() and of.exists()):
        return False
    start, whole = path.read_bytes(), of.read_bytes()
    return start != whole and len(start) <= len(whole) and whole.startswith(start.rstrip(b"\0"))


def _add(join: FolderChanges, path: Path, *, name: Path, folder: Path) -> None:
    """Add a file that never changes. If another has its name, and neither was merely cut, both are kept."""
    held = folder / name
    if _same(path, held):
        return
    if not held.exists() or _was_cut(held, of=path):
        join.copies[name] = path
    elif not _was_cut(path, of=held):
        name = name.with_name(f"{name.name}.{checksum(path)[:8]}.replaced")
        if not (folder / name).exists():
            join.copies[name] = path


def _take_over(join: FolderChanges, offered: Path, folder: Path) -> None:
    """Make a session's folder hold just what the offered one does, if that is there."""
    join.replaced.append(offered.name)
    names = [path.relative_to(offered.parent) for path in _files(offered)]
    for name in names:
        if not _same(offered.parent / name, folder / name):
            join.copies[name] = offered.parent / name
    held_names = [path.relative_to(folder) for path in _files(folder / offered.name)]
    join.removals += [name for name in held_names if name not in names]


class _Offer(Enum):
    """How an offered journal stands to the one that is held."""

    NOTHING_NEW = auto()
    NEWER = auto()
    """It is longer, or none is held."""
    REPAIR = auto()
    """It is sound, and the held one is damaged."""
    OBSOLETE = auto()
    """It has been replaced here."""
    REPLACEMENT = auto()
    """It has replaced the held one there."""
    DIVERGED = auto()


def _compare(*, theirs: Path, ours: Path) -> _Offer:
    if _same(theirs, ours):
        return _Offer.NOTHING_NEW
    if not _is_sound(theirs):  # that of an excluded session
        return _Offer.NOTHING_NEW if ours.exists() else _Offer.NEWER
    if _was_replaced(theirs, folder=ours.parents[1]):
        return _Offer.OBSOLETE
    if not ours.exists():
        return _Offer.NEWER
    if not _is_sound(ours):
        return _Offer.NEWER if _was_cut(ours, of=theirs) else _Offer.REPAIR
    if _was_replaced(ours, folder=theirs.parents[1]):
        return _Offer.REPLACEMENT
    if journal.extends(ours, theirs):
        return _Offer.NOTHING_NEW
    if journal.extends(theirs, ours):
        return _Offer.NEWER
    return _Offer.DIVERGED


def _join_session(join: FolderChanges, offered: Path, folder: Path, *, keep_held: bool) -> None:
    """Plan to bring the session in `offered` into a person's `folder`."""
    name = Path(offered.name, JOURNAL)
    theirs = offered / JOURNAL
    ours = folder / name
    offer = _compare(theirs=theirs, ours=ours)
    if offer is _Offer.OBSOLETE:
        return
    if offer is _Offer.REPLACEMENT:
        _take_over(join, offered, folder)
        return
    if offer is _Offer.DIVERGED:
        if not keep_held:
            raise Diverged(f"{ours} and {theirs} have diverged: that session was run or imported in both copies.")
        archive = Path(f"replaced-{checksum(theirs)[:8]}")
        for path in _files(offered):
            _add(join, path, name=archive / path.relative_to(offered.parent), folder=folder)
        return
    if offer is _Offer.REPAIR:
        _add(join, ours, name=name.with_name(f"{JOURNAL}.damaged"), folder=folder)
    for path in _files(offered):
        if path != theirs:
            _add(join, path, name=path.relative_to(offered.parent), folder=folder)
    if offer in (_Offer.NEWER, _Offer.REPAIR):
        join.copies[name] = theirs


def _join_files(join: FolderChanges, source: Person, folder: Path, *, keep_held: bool) -> None:
    sessions = {session.folder.name for session in source.sessions}
    for path in _files(source.folder):
        name = path.relative_to(source.folder)
        if name.parts[0] not in sessions and not fnmatch.fnmatch(name.parts[0], "log*.jsonl"):
            _add(join, path, name=name, folder=folder)
    for session in source.sessions:
        _join_session(join, session.folder, folder, keep_held=keep_held)
    for held in Person.sessions_in(folder):
        if held.folder.name not in sessions and _was_replaced(held.folder / JOURNAL, source.folder):
            _take_over(join, source.folder / held.folder.name, folder)


def _held(folder: Path, source: Person) -> Person | None:
    """Read a folder's person. It has none if its log is missing, or is the source's, cut within the first line."""
    log = folder / LOG
    if not log.exists() or (_was_cut(log, of=source.folder / LOG) and not _is_sound(log)):
        return None
    return Person.read(folder)


def _belongs(session: StoredSession, source: Person) -> bool:
    offered = source.folder / session.folder.name / JOURNAL
    return _was_cut(session.folder / JOURNAL, of=offered) or soundness.is_own(source, session)


def plan_join(source: Person, folder: Path, *, keep_held: bool = False) -> FolderChanges:
    """Plan to bring a sound person into a folder. One that is not provably of the same enrolment is refused.

    So is a session that has diverged, unless `keep_held`: the folder's own then counts, with the other beside it.
    """
    target = _held(folder, source)
    orphans = [] if target else Person.sessions_in(folder)
    if (target and target.origin != source.origin) or not all(_belongs(each, source) for each in orphans):
        raise Conflict(f"{folder} and {source.folder} are not of the same enrolment: two people share one ID.")
    join = FolderChanges()
    label = folder.name.removeprefix("sub-")
    if source.erased or (target and target.erased):
        log = erased.log_after([source, target] if target else [source], label)
        join.log = None if target and (folder / LOG).read_bytes() == log else log
        join.erase = bool(data_files(folder) or (target and erased.may_name(target)))
    else:
        _join_logs(join, source, target, label=label)
        _join_files(join, source, folder, keep_held=keep_held)
    return join

"""Telling a person's new sessions from those that the study holds already."""

from collections.abc import Sequence

from vplab_core.errors import UserError, listed

from vplab_participants.importing.sessions import ImportedSession

_READ_DIFFERENTLY = (
    "Some sessions are stored with other roles, stages, tasks or choices. To read them anew, add --replace."
)


def _counterpart(session: ImportedSession, stored: Sequence[ImportedSession]) -> ImportedSession | None:
    """Return the stored session that has the same label. One file may have given several, for several stages."""
    alike = [other for other in stored if other.label == session.label]
    if not session.from_column and len(alike) > 1:
        alike = [other for other in alike if other.header.stage == session.header.stage]
    return alike[0] if alike else None


def _twin(session: ImportedSession, others: Sequence[ImportedSession]) -> ImportedSession | None:
    """Return a session with the same data, if this one is named after its file, which may be a renamed copy."""
    if session.from_column:
        return None
    return next((other for other in others if other.same_data(session)), None)


def new_sessions(
    sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession], *, who: str, notes: list[str]
) -> list[ImportedSession]:
    """Return the sessions that the study lacks. Those that it holds are named, and a conflict is refused."""
    new: list[ImportedSession] = []
    held = []
    for session in sessions:
        name = f"'{session.label}' of {who}"
        if earlier := _counterpart(session, stored):
            if not earlier.same_data(session):
                raise UserError(
                    f"{session.place}: session {name} was imported before with other data. "
                    "To correct it, add --replace. If it is a new session, give it another number or name."
                )
            if not earlier.same_reading(session):
                notes.append(_READ_DIFFERENTLY)
            held.append(session.label)
            continue
        twin = _twin(session, [*stored, *new])
        if twin is None:
            new.append(session)
        elif session.is_unmistakable:
            notes.append(f"{name} is a copy of '{twin.label}', and was passed over.")
        else:
            new.append(session)
            notes.append(f"{name} has the same answers as '{twin.label}'. If it is a copy, use `vplab exclude`.")
    if held:
        notes.append(f"The study already holds session {listed(held)} of {who}. Passed over.")
    return new


def all_held(sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession]) -> bool:
    """Tell whether each of the sessions is stored just as it is."""
    for session in sessions:
        earlier = _counterpart(session, stored)
        if earlier is None or earlier.values != session.values or not earlier.same_reading(session):
            return False
    return True


def _under_another_label(session: ImportedSession, stored: Sequence[ImportedSession]) -> ImportedSession | None:
    for other in stored:
        if other.header.files == session.header.files and other.same_data(session):
            return other
    return None


def to_replace(sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession]) -> list[ImportedSession]:
    """Return the stored sessions that these stand for: by their label, or by their data in a file of the same name."""
    by_number: dict[int, ImportedSession] = {}
    for session in sessions:
        unclaimed = [other for other in stored if other.number not in by_number]
        if earlier := _counterpart(session, stored) or _under_another_label(session, unclaimed):
            by_number[earlier.number] = earlier
    return list(by_number.values())

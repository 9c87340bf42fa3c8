"""Telling a person's new sessions from those that the study holds already."""

from collections.abc import Sequence

from vplab_core.errors import UserError, listed

from vplab_participants.importing.sessions import ImportedSession

_READ_DIFFERENTLY = (
    "Some sessions are stored with other roles, stages, tasks or choices. To read them anew, add --replace."
)


def _counterpart(session: ImportedSession, stored: Sequence[ImportedSession]) -> ImportedSession | None:
    """Return the stored session that has the same label, if there is one.

    A file with several stages gives several sessions that are all named after it, and their stages then decide.
    """
    alike = [other for other in stored if other.label == session.label]
    if not session.from_column and len(alike) > 1:
        alike = [other for other in alike if other.header.stage == session.header.stage]
    return alike[0] if alike else None


def _duplicate_of(session: ImportedSession, others: Sequence[ImportedSession]) -> ImportedSession | None:
    """Return another session with the same data, if this one is named after its file, which may be a renamed copy."""
    if session.from_column:
        return None
    return next((other for other in others if other.same_data(session)), None)


def new_sessions(
    sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession], *, who: str, notes: list[str]
) -> list[ImportedSession]:
    """Return the sessions that the study lacks.

    Those that it holds already are mentioned in `notes`. One that is stored with other data is refused.
    """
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
            if not earlier.same_interpretation(session):
                notes.append(_READ_DIFFERENTLY)
            held.append(session.label)
            continue
        duplicate = _duplicate_of(session, [*stored, *new])
        if duplicate is None:
            new.append(session)
        elif session.is_unmistakable:
            notes.append(f"{name} is a copy of '{duplicate.label}', and was passed over.")
        else:
            new.append(session)
            notes.append(f"{name} has the same answers as '{duplicate.label}'. If it is a copy, use `vplab exclude`.")
    if held:
        notes.append(f"The study already holds session {listed(held)} of {who}. Passed over.")
    return new


def all_held(sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession]) -> bool:
    """Tell whether every one of the sessions is already stored, with the same data and the same interpretation."""
    for session in sessions:
        earlier = _counterpart(session, stored)
        if earlier is None or earlier.values != session.values or not earlier.same_interpretation(session):
            return False
    return True


def _under_another_label(session: ImportedSession, stored: Sequence[ImportedSession]) -> ImportedSession | None:
    """Return a stored session that has the same data, and came from files of the same names."""
    for other in stored:
        if other.header.files == session.header.files and other.same_data(session):
            return other
    return None


def to_replace(sessions: Sequence[ImportedSession], stored: Sequence[ImportedSession]) -> list[ImportedSession]:
    """Return the stored sessions that these would replace.

    A session is matched by its label, or else by having the same data in a file of the same name.
    """
    by_number: dict[int, ImportedSession] = {}
    for session in sessions:
        unclaimed = [other for other in stored if other.number not in by_number]
        if earlier := _counterpart(session, stored) or _under_another_label(session, unclaimed):
            by_number[earlier.number] = earlier
    return list(by_number.values())

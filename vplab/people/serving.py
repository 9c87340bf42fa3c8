"""The commands `vplab serve` and `vplab invite`, for sessions in a browser."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from vplab_core.errors import Damaged, UserError, require_extra
from vplab_core.storage.locks import locked
from vplab_course.task import Task, own_stimuli
from vplab_experiment.booth.preparing import check_may_take_part
from vplab_experiment.web import links
from vplab_experiment.web.screen_fit import check_design
from vplab_experiment.web.served import ServedStudy
from vplab_experiment.web.settings import check_address
from vplab_experiment.web.volunteer import source_of
from vplab_participants import rewording
from vplab_participants.journals import soundness
from vplab_participants.journals.log import Details, Invited
from vplab_participants.journals.records import Person, StoredSession
from vplab_participants.progression import choose_course

from vplab.people import sessions
from vplab.people.backups import after_change, update_backup
from vplab.people.blinding import hidden
from vplab.workspace import SETTINGS_FILES, Workspace

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


class StudyFiles:
    """Reloads study.toml and rig.toml after an edit, so that the server uses the same design as the other commands."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._stamp = self._modified()
        self._writing = threading.Lock()
        self._served = self._checked(space)

    def _modified(self) -> list[int] | None:
        with suppress(OSError):  # an editor may be replacing one
            return [(self._space.folder / name).stat().st_mtime_ns for name in SETTINGS_FILES]
        return None

    def _after_change(self, space: Workspace, person: Person, session: StoredSession | None) -> None:
        """Update the index and the backup after a change to a person, and print the summary of any session."""
        with self._writing:
            space.write_index()
            update_backup(space, [person])
            if session and person.course:
                space.say(f"\n{person.id}:")
                sessions.sum_up(space, person, session, person.course)

    def _checked(self, space: Workspace) -> ServedStudy:
        settings = space.settings
        check_design(settings, settings.online)
        return ServedStudy(
            register=space.register,
            design=settings,
            seed=settings.seed,
            blind=settings.blind,
            enrolment=settings.enrolment,
            online=settings.online,
            sound=space.rig.sound,
            course_of=lambda person: choose_course(soundness.check(person), settings)[0],
            texts_of=partial(sessions.texts_of, space),
            group_values_of=lambda person: rewording.group_values(person, settings),
            on_change=partial(self._after_change, space),
            say=lambda text: space.say(hidden(space, text)),
        )

    def current(self) -> ServedStudy:
        """Return the study as its files now have it. If an edit made them invalid, the last valid settings stay."""
        if (stamp := self._modified()) not in (self._stamp, None):
            self._stamp = stamp
            try:
                self._served = self._checked(Workspace.open(self._space.folder, self._space.output))
                self._served.say("The edited settings are in use. Those who have begun keep their design.")
            except (UserError, OSError) as error:
                self._served.say(f"The edited settings are not in use. {error}")
        return self._served


def _stored_tasks(space: Workspace) -> Iterator[Task]:
    """Yield the tasks with a lab's own stimuli from invited people's courses, which study.toml may no longer have."""
    for person in space.register.people():
        with suppress(Damaged):
            if person.events(Invited) and person.course:
                yield from (task for task in person.course.tasks if own_stimuli([task]))


def _rehearsal_link(space: Workspace, url: str, group: str | None) -> str:
    register, settings = space.register, space.settings
    label = next(register.free_labels("rehearsal"))
    register.enroll(label, settings, seed=settings.seed, details=Details(), group=group, source="rehearsal")
    with register.holding(label) as person:
        link = links.invite(person, url)
    space.write_index()
    return link


def serve(space: Workspace, *, host: str, port: int, rehearsal: bool, group: str | None) -> None:
    """Serve the study until Ctrl-C."""
    require_extra("web")
    from vplab_experiment.web import server

    if group is not None and not rehearsal:
        raise UserError("--group is that of a rehearsal. Add --rehearsal, or drop it.")
    busy = f"{space.folder} is being served already. Stop that server first."
    with space.importing([*space.needs.tasks, *_stored_tasks(space)]):
        files = StudyFiles(space)
        with locked(space.register.locks / "server.lock", busy), closing(server.listen(host, port)) as listening:
            name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
            url = f"http://{name}:{listening.getsockname()[1]}"
            if rehearsal:
                link = _rehearsal_link(space, url, group)
                space.say(f"To take the study yourself, as a rehearsal, open this in your browser:\n\n  {link}\n")
            space.say(f"Serving {space.folder} at {url}. Ctrl-C stops it, and loses nothing.")
            with suppress(KeyboardInterrupt):
                server.serve(files.current, listening)


def invite(space: Workspace, label: str, url: str) -> str:
    """Return a new private link for a person, after checking that they may take a session."""
    try:
        check_address(url)
    except ValueError as error:
        raise UserError(f"--url {error}.") from None
    if "#" in url or "?" in url:
        raise UserError(f"--url '{url}' has a # or a ?. Give the server's address alone.")
    settings = space.settings
    check_design(settings, settings.online)
    with space.register.holding(label) as person:
        choose_course(soundness.check(person), settings)
        check_may_take_part(person, source_of(person), consents_later=bool(settings.online.consent))
        if person.source is None:
            settings.enrolment.check_admits(person.id, person.details)
        link = links.invite(person, url)
    after_change(space, [person.id])
    return link

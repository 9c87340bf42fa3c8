"""Open enrolment: a visitor with no link agrees, is screened, and gets one."""

from collections.abc import Sequence
from http import HTTPStatus

from vplab_participants import absent
from vplab_participants.journals.log import Consented, Details, Invited, Joined, LogEntry
from vplab_participants.journals.records import Person

from vplab_experiment.web.links import opens, sha256, token_of
from vplab_experiment.web.pen import Data
from vplab_experiment.web.requests import JoinRequest, Refused, Visitor
from vplab_experiment.web.served import ServedStudy


def _joined(study: ServedStudy) -> list[Person]:
    """Return those who enrolled themselves. While enrolment is closed, no visitor has any log read."""
    if not study.online.open_enrolment:
        return []
    return [person for person in study.register.people() if person.events(Joined)]


def _check_may_join(study: ServedStudy, visitor: Visitor, joined: Sequence[Person]) -> None:
    online = study.online
    outside_ids = {str(entry.outside_id).casefold() for person in joined for entry in person.events(Joined)}
    if online.open_enrolment and online.id_parameter:
        if visitor.outside_id is None:
            raise Refused(HTTPStatus.FORBIDDEN, online.words.no_id)
        if visitor.outside_id.casefold() in outside_ids:
            raise Refused(HTTPStatus.FORBIDDEN, online.words.joined_before)
    if sum(person.exit is None for person in joined) >= online.open_enrolment:
        raise Refused(HTTPStatus.FORBIDDEN, online.words.full)


def consent_form(study: ServedStudy) -> Data:
    """Return the text to agree to."""
    return {"next": "consent", "text": study.online.consent, "sha256": sha256(study.online.consent)}


def form(study: ServedStudy, visitor: Visitor) -> Data:
    """Return what a visitor is asked. It does not show which answers admit."""
    _check_may_join(study, visitor, _joined(study))
    questions = {name: item.question for name, item in study.enrolment.screening.items()}
    return consent_form(study) | {"asks_age": study.enrolment.age is not None, "questions": questions}


def join(study: ServedStudy, asked: JoinRequest) -> Data:
    """Enrol a visitor and return their token, or count one who fails screening. One request is taken at a time."""
    online, enrolment = study.online, study.enrolment
    joined = _joined(study)
    if known := next((person for person in joined if opens(asked.secret, person)), None):
        return {"token": token_of(known.id, asked.secret)}
    _check_may_join(study, asked, joined)
    is_whole = asked.screening.keys() == enrolment.screening.keys() and (asked.age is None) == (enrolment.age is None)
    if not is_whole or asked.sha256 != sha256(online.consent):
        raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
    given = Details(normal_vision=True, no_disease=True, consent=True, age=asked.age, screening=asked.screening)
    details = enrolment.completed(given)
    if failed := enrolment.failed(details):
        absent.count_screened_out(study.register.root, failed)
        raise Refused(HTTPStatus.FORBIDDEN, online.words.not_eligible)
    later: list[LogEntry] = [
        Joined(outside_id=asked.outside_id if online.id_parameter else None),
        Consented(sha256=asked.sha256, text=online.consent),
        Invited(sha256=sha256(asked.secret)),
    ]
    label = next(study.register.free_labels("w"))
    person = study.register.enroll(label, study.design, seed=study.seed, details=details, group=None, later=later)
    study.say(f"{person.id} has joined.")
    study.passed_on(person, None)
    return {"token": token_of(person.id, asked.secret)}

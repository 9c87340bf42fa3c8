"""Open enrolment, in which a visitor consents, is screened, and gets a private link."""

from collections.abc import Sequence
from http import HTTPStatus

from vplab_participants import absent
from vplab_participants.journals.log import Consented, Details, Invited, Joined, LogEntry
from vplab_participants.journals.records import Person

from vplab_experiment.web.links import admits, sha256, token_of
from vplab_experiment.web.pen import Data
from vplab_experiment.web.requests import JoinRequest, Refused, Visitor
from vplab_experiment.web.served import ServedStudy


def _joined(study: ServedStudy) -> list[Person]:
    """Return the people who enrolled themselves, or none if enrolment is closed, so that a visitor costs no reading."""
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
    """Return the consent text and the screening questions, without the answers that admit a visitor."""
    _check_may_join(study, visitor, _joined(study))
    questions = {name: item.question for name, item in study.enrolment.screening.items()}
    return consent_form(study) | {"asks_age": study.enrolment.age is not None, "questions": questions}


def join(study: ServedStudy, request: JoinRequest) -> Data:
    """Enrol a visitor and return their token, or count and refuse one who fails screening. Calls never overlap."""
    online, enrolment = study.online, study.enrolment
    joined = _joined(study)
    if known := next((person for person in joined if admits(request.secret, person)), None):
        return {"token": token_of(known.id, request.secret)}
    _check_may_join(study, request, joined)
    is_complete = request.screening.keys() == enrolment.screening.keys() and (request.age is None) == (
        enrolment.age is None
    )
    if not is_complete or request.sha256 != sha256(online.consent):
        raise Refused(HTTPStatus.UNPROCESSABLE_ENTITY)
    given = Details(normal_vision=True, no_disease=True, consent=True, age=request.age, screening=request.screening)
    details = enrolment.completed(given)
    if failed := enrolment.failed(details):
        absent.count_screened_out(study.register.root, failed)
        raise Refused(HTTPStatus.FORBIDDEN, online.words.not_eligible)
    later: list[LogEntry] = [
        Joined(outside_id=request.outside_id if online.id_parameter else None),
        Consented(sha256=request.sha256, text=online.consent),
        Invited(sha256=sha256(request.secret)),
    ]
    label = next(study.register.free_labels("w"))
    person = study.register.enroll(label, study.design, seed=study.seed, details=details, group=None, later=later)
    study.say(f"{person.id} has joined.")
    study.on_change(person, None)
    return {"token": token_of(person.id, request.secret)}

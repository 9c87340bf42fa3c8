"""The commands `vplab enroll`, `vplab amend` and `vplab pay`."""

from vplab_core.errors import UserError, listed
from vplab_participants import absent
from vplab_participants.journals.log import CRITERIA, Details, Paid, PayAdjusted
from vplab_participants.register import check_id, need_reason

from vplab.people import overview
from vplab.people.backups import after_change, update_backup
from vplab.workspace import Workspace


def enroll(space: Workspace, label: str, details: Details, group: str | None) -> str:
    """Add a person and return their ID. Someone who fails the screening is refused, and only counted."""
    settings, register = space.settings, space.register
    details = settings.enrolment.completed(details)
    if failed := settings.enrolment.failed(details):
        register.check_is_free(check_id(label.removeprefix("sub-")))
        path = absent.count_screened_out(register.root, failed)
        update_backup(space, [], always=True)
        raise UserError(
            f"'{label}' cannot be enrolled without: {listed(failed.values())}. They are counted as screened out, and "
            f"none of their details is stored. If that was a typing error, delete {path}, and enroll them again."
        )
    person = register.enroll(label, settings, seed=settings.seed, details=details, group=group)
    space.say(f"Enrolled {person.id}." if settings.blind else f"Enrolled {person.id} in {person.group}.")
    after_change(space, [person.id])
    if person.id.isalpha():
        space.say("An ID is stored with the data, so it must be a code and not a name or initials.")
    return person.id


def amend(space: Workspace, label: str, details: Details, group: str | None) -> None:
    """Log further or corrected details. Consent can always be taken back."""
    enrolment = space.settings.enrolment
    details = enrolment.completed(details)
    if failed := [wanted for name, wanted in enrolment.failed(details).items() if name not in CRITERIA]:
        raise UserError(
            f"[enrolment] in study.toml asks for {listed(failed)}, so nothing was logged. "
            f"If it is no typing error, run `vplab exclude STUDY {label} --reason TEXT`."
        )
    after_change(space, [space.register.amend(label, details, group, space.settings).id])


def pay(space: Workspace, label: str, *, add: float | None, reason: str | None, paid: bool) -> None:
    """Log an adjustment of a person's pay, if one is given. With `paid`, then log that all they are owed was paid."""
    with space.register.holding(label) as person:
        if person.erased:
            raise UserError(f"'{person.id}' was erased, so nothing more is stored of them.")
        if add is not None:
            person.add(PayAdjusted.of(add, need_reason(reason)))
        owed = overview.owed_to(space, person) if paid else 0
        if owed > 0:
            person.add(Paid(amount=owed))
    if paid:
        currency = space.settings.pay.currency
        space.say(f"Marked {owed:.2f} {currency} as paid to {person.id}." if owed > 0 else "Nothing is owed.")
    after_change(space, [person.id])

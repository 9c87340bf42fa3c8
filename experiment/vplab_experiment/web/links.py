"""Private links. The secret comes after a "#", and browsers never send that part of an address to any server."""

import hashlib
import hmac
import re
import secrets

from vplab_participants.journals.log import Invited
from vplab_participants.journals.records import Person

SECRET = "[0-9a-f]{40}"
TOKEN = re.compile(rf"(?P<label>[A-Za-z0-9]{{1,32}})-(?P<secret>{SECRET})")


def sha256(text: str) -> str:
    """Hash a secret, or a consent text."""
    return hashlib.sha256(text.encode()).hexdigest()


def token_of(label: str, secret: str) -> str:
    """Return what a page sends with each request."""
    return f"{label}-{secret}"


def invite(person: Person, url: str) -> str:
    """Return a new link to the server at `url`. Earlier links stop working. The caller holds the person's lock."""
    secret = secrets.token_hex(20)
    person.add(Invited(sha256=sha256(secret)))
    return f"{url.rstrip('/')}/#{token_of(person.id, secret)}"


def admits(secret: str, person: Person) -> bool:
    """Tell whether a secret is that of a person's latest link, and they are still in the study."""
    invitations = person.events(Invited)
    return bool(invitations) and person.exit is None and hmac.compare_digest(invitations[-1].sha256, sha256(secret))

"""ActiveMQ's pairs of users and groups files."""

import unicodedata
from pathlib import Path

from waystation.config import values
from waystation.config.files import read_properties
from waystation.config.findings import Findings, Place
from waystation.model.settings.plugins import User


def read_users(users_file: Path, groups_file: Path, findings: Findings, *, by_certificate: bool = False) -> list[User]:
    """Lines of `user=password` or `user=subject`, and of `group=user,user`. Raises UnreadableError."""
    entries = read_properties(users_file, findings)
    memberships: dict[str, set[str]] = {}
    for group, members in read_properties(groups_file, findings).items():
        for member in values.words(members):
            memberships.setdefault(member, set()).add(group)
    # A groups file often serves several users files, so only a near miss counts as a mistake.
    roughly = {_roughly(name): name for name in entries}
    for member in memberships:
        if member not in entries and (meant := roughly.get(_roughly(member))):
            findings.warning(Place(str(groups_file)), f"there is no user {member!r}; did you mean {meant!r}?")
    users = []
    for name, secret in entries.items():
        groups = frozenset(memberships.get(name, ()))
        try:
            if not by_certificate:
                users.append(User(name, values.password(secret), groups))
            else:
                users.append(User(name, groups=groups, certificate_subject=_subject(secret)))
        except ValueError as error:
            findings.error(Place(str(users_file)), f"the user {name!r}: {error}")
    return users


def _roughly(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip("\"'.;")


def _subject(text: str) -> str:
    if len(text) > 2 and text[0] == text[-1] == "/":
        values.pattern(text[1:-1])
    elif "=" not in text or text[0] == "/":
        raise ValueError("expected a certificate's subject, as in CN=name, O=firm, or a /regular expression/")
    return text

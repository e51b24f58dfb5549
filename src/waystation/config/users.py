"""ActiveMQ's pairs of users and groups files."""

from pathlib import Path

from waystation.config import values
from waystation.config.files import read_properties
from waystation.config.findings import Findings, Place
from waystation.model.settings.plugins import User


def read_users(users_file: Path, groups_file: Path, findings: Findings, *, by_certificate: bool = False) -> list[User]:
    """Lines of `user=password` or `user=subject`, and of `group=user,user`. Raises UnreadableError."""
    entries = read_properties(users_file)
    memberships: dict[str, set[str]] = {}
    for group, members in read_properties(groups_file).items():
        for member in values.words(members):
            memberships.setdefault(member, set()).add(group)
    users = []
    for name, secret in entries.items():
        groups = frozenset(memberships.get(name, ()))
        try:
            if not by_certificate:
                users.append(User(name, values.password(secret), groups))
            elif not secret or (secret.startswith("/") and secret.endswith("/")):
                findings.warning(
                    Place(str(users_file)), f"{name!r} cannot log in: write the certificate's subject in full"
                )
            else:
                users.append(User(name, groups=groups, certificate_subject=secret))
        except ValueError:
            findings.error(Place(str(users_file)), f"the password of {name!r} is encrypted, which is not supported")
    return users

"""Reads a store from outside. It takes no lock and changes nothing, so a master may be at work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class StoredMessage(NamedTuple):
    number: int
    queue: int
    priority: int
    expiration: int
    size: int
    data: bytes
    """Empty unless the bodies were asked for."""


Take = Callable[[StoredMessage], None]
"""Is given each message, in rising order of number."""


@dataclass
class Snapshot:
    """With the messages that were taken, less `gone`, it is the store as one batch left it."""

    identity: str
    last_number: int
    records: dict[bytes, bytes]
    gone: list[int] = field(default_factory=list)
    """Messages that the master removed after they were taken."""
    epoch: int = 0
    disk_bytes: int = 0

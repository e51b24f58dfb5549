"""How a message asks to be retained. The intake must know, since its retained copies need room like any others."""

from typing import Final

from mypy_extensions import i64

from waystation.model.destination import TOPIC
from waystation.model.message import BLOB, TEXT, Message

RETAIN: Final = "ActiveMQ.Retain"
"""On a message that is to be retained."""

_MARK: Final = RETAIN.encode()


def is_set(message: Message, name: str) -> bool:
    return str(message.properties().get(name)).lower() == "true"


def is_marked(message: Message) -> bool:
    encoded = message.encoded_properties
    return encoded is not None and not message.destination.is_queue and _MARK in encoded and is_set(message, RETAIN)


def has_body(message: Message) -> bool:
    """A marked message without one clears its topic."""
    return message.kind == BLOB or len(message.content or b"") > (4 if message.kind == TEXT else 0)


def stored_retained_copies(message: Message) -> i64:
    """How many retained copies must be in the store before the message is confirmed."""
    if not (message.persistent and is_marked(message) and has_body(message)):
        return 0
    return len([topic for topic in message.destination.parts() if topic.kind == TOPIC])

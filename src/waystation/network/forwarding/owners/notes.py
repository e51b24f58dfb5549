"""What a message says in its `cluster` field on its way to an owner: whom it is for, and its place in its line."""

from waystation.model.ids import BrokerId
from waystation.model.message import Message
from waystation.network.forwarding.copies import OWNER_NOTE


class Note:
    def __init__(self, addressee: str, entry: str, number: int, finished: int = 0) -> None:
        self.addressee = addressee
        self.entry = entry
        """Where the message entered the network."""
        self.number = number
        """Its number there."""
        self.finished = finished
        """The sender knew that the messages of its line had finished up to this number."""


def address(message: Message, note: Note) -> None:
    others = [each for each in message.cluster if not each.value.startswith(OWNER_NOTE)]
    text = f"{OWNER_NOTE}{note.addressee}\n{note.entry}\n{note.number}\n{note.finished}"
    message.cluster = (*others, BrokerId(text))


def addressee(message: Message) -> str:
    note = noted(message)
    return "" if note is None else note.addressee


def noted(message: Message) -> Note | None:
    """Only a note that came over a link counts, since a client may send a received message on with its note."""
    text = message.cluster[-1].value if message.cluster and message.broker_path else ""
    parts = text.removeprefix(OWNER_NOTE).split("\n") if text.startswith(OWNER_NOTE) else []
    if len(parts) != 4 or not (_is_number(parts[2]) and _is_number(parts[3])):
        return None
    return Note(parts[0], parts[1], int(parts[2]), int(parts[3]))


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 18

"""The commands with which brokers find the owner of a message group, or of an exclusive queue.

They belong to version 2 of the native dialect. Each broker that has a consumer answers with a `Bid`, and the lowest
wins.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from mypy_extensions import i64

from waystation.model.destination import NOWHERE, DestinationName
from waystation.model.ids import BrokerId
from waystation.model.java_text import decode_text, encode_text
from waystation.model.structure import Coder, Structure

EXCLUSIVE: Final = "\0exclusive"
"""Stands for a group where all of a queue's messages go to its exclusive consumer."""

OWNS: Final = 0
"""The broker has the group. Its score is since when, so the older of two owners keeps it after a partition."""
CHOSEN: Final = 1
"""The broker has been sent messages of the group, and is about to own it."""
FITS: Final = 2
"""The broker has a consumer for the group."""
NO_BID: Final = 3

WINDING_UP: Final = -1
"""The `idle_ms` of a question that comes from an idle queue, for which no message waits."""


@dataclass
class Bid(Structure):
    group: str = ""
    grade: int = NO_BID
    score: int = 0
    broker: str = ""
    selector: str = ""
    """That of the exclusive consumer."""

    def beats(self, other: "Bid") -> bool:
        return (self.grade, self.score, self.broker) < (other.grade, other.score, other.broker)

    def type_code(self) -> i64:
        return 235

    def walk(self, coder: Coder) -> None:
        self.group = _walk_group(coder, self.group)
        self.grade = coder.int8(self.grade)
        self.score = coder.int64(self.score)
        self.broker = coder.string(self.broker)
        self.selector = coder.string(self.selector)


NOBODY: Final = Bid()
"""Loses to every bid. It is shared, so never change it."""


def draw(group: str, broker: str, consumers: int) -> int:
    """A broker's score for a group with no owner, by rendezvous hashing: it wins in proportion to its consumers."""
    number = int.from_bytes(hashlib.blake2b(encode_text(f"{broker}\n{group}"), digest_size=6).digest())
    return int(-math.log((number + 1) / (1 << 48)) * (1 << 40)) // consumers


@dataclass
class SelectorText(Structure):
    text: str = ""

    def type_code(self) -> i64:
        return 236

    def walk(self, coder: Coder) -> None:
        self.text = coder.string(self.text)


class OwnerCommand(Structure):
    """What a link hands to `NetworkOwnership`."""


@dataclass
class OwnerQuery(OwnerCommand):
    number: int = 0
    queue: DestinationName = NOWHERE
    bids: tuple[Bid, ...] = ()
    """The asker's own bid for each group that it asks about."""
    selectors: tuple[SelectorText, ...] = ()
    """The selectors that match the groups' waiting messages."""
    targets: tuple[BrokerId, ...] = ()
    """The brokers to pass the query on to."""
    open: bool = False
    """The receiver adds the brokers with consumers that it knows of."""
    path: tuple[BrokerId, ...] = ()
    flood: int = 0
    """Unless 0, the query also goes where no route leads yet. With the asker's id it tells one such from another."""

    def type_code(self) -> i64:
        return 237

    def walk(self, coder: Coder) -> None:
        self.number = coder.int64(self.number)
        self.queue = coder.required(self.queue, DestinationName)
        self.bids = coder.array(self.bids, Bid)
        self.selectors = coder.array(self.selectors, SelectorText)
        self.targets = coder.array(self.targets, BrokerId)
        self.open = coder.boolean(self.open)
        self.path = coder.array(self.path, BrokerId)
        self.flood = coder.int64(self.flood)


@dataclass
class OwnerReply(OwnerCommand):
    number: int = 0
    bids: tuple[Bid, ...] = ()
    """The best bid for each group of the query, in its order."""
    complete: bool = True
    """Every target has answered."""

    def type_code(self) -> i64:
        return 238

    def walk(self, coder: Coder) -> None:
        self.number = coder.int64(self.number)
        self.bids = coder.array(self.bids, Bid)
        self.complete = coder.boolean(self.complete)


@dataclass
class ConsumersChanged(OwnerCommand):
    """Tells a leaf that has asked about a queue what its summary hides: the brokers with consumers are others now."""

    queue: DestinationName = NOWHERE
    cut_off: bool = False
    """One is out of reach, and may only be so for a moment."""
    has_left: bool = False
    """One has lost its consumers, or is out of reach."""

    def type_code(self) -> i64:
        return 239

    def walk(self, coder: Coder) -> None:
        self.queue = coder.required(self.queue, DestinationName)
        self.cut_off = coder.boolean(self.cut_off)
        self.has_left = coder.boolean(self.has_left)


@dataclass
class LineMark(Structure):
    """A message of a group, by where it entered the network and its number there."""

    group: str = ""
    entry: str = ""
    number: int = 0
    idle_ms: int = 0
    """In an answer, for how long the later ones have not moved up."""

    def type_code(self) -> i64:
        return 244

    def walk(self, coder: Coder) -> None:
        self.group = _walk_group(coder, self.group)
        self.entry = coder.string(self.entry)
        self.number = coder.int64(self.number)
        self.idle_ms = coder.int64(self.idle_ms)


@dataclass
class LineProgress(OwnerCommand):
    """Says that the messages up to each mark have finished, or asks to be told when they have."""

    queue: DestinationName = NOWHERE
    marks: tuple[LineMark, ...] = ()
    asks: bool = False

    def type_code(self) -> i64:
        return 245

    def walk(self, coder: Coder) -> None:
        self.queue = coder.required(self.queue, DestinationName)
        self.marks = coder.array(self.marks, LineMark)
        self.asks = coder.boolean(self.asks)


def _walk_group(coder: Coder, group: str) -> str:
    return decode_text(coder.blob(encode_text(group)) or b"")


OWNER_COMMANDS: Final[dict[int, Callable[[], Structure]]] = {
    235: Bid,
    236: SelectorText,
    237: OwnerQuery,
    238: OwnerReply,
    239: ConsumersChanged,
    244: LineMark,
    245: LineProgress,
}

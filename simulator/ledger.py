"""The record of what applications sent, were told and received. `checkers.py` judges it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from waystation.model.body import body_text
from waystation.model.message import Message

_KEPT_FIELDS = ("colour", "group_id")
"""What must arrive as it was sent, besides the body."""


def text_of(message: Message) -> str:
    """The first line of a message's body, which is its name in the ledger."""
    return (body_text(message) or "").partition("\n")[0]


@dataclass
class Draft:
    """A message to send, and what is promised for it. An audience is a queue, or one subscriber of a topic."""

    destination: str
    owed_to: tuple[str, ...] = ()
    """The audiences that must get it once it is accepted."""
    kept_from: tuple[str, ...] = ()
    """The audiences that must not get it."""
    fields: dict[str, object] = field(default_factory=dict)
    """Its headers and properties."""
    padding: str = ""
    """What follows the first line of its body."""
    persistent: bool = True
    due_ms: tuple[int, ...] = (0,)
    """The earliest time of each delivery. Only a scheduled message that repeats has several."""
    forbidden: bool = False
    """Its sender has no right to send it."""


@dataclass(eq=False)
class Transaction:
    sends: list["Sent"] = field(default_factory=list)
    takes: list[tuple[str, Message]] = field(default_factory=list)
    """What it acknowledges, and as which audience."""
    barred: str = "its transaction was not committed"
    """Why none of its sends may be delivered. It is empty once a commit has been asked for, unless that is refused."""
    committed: bool = False


@dataclass(eq=False)
class Sent:
    text: str
    draft: Draft
    producer: str
    """Order is promised among the messages that have the same producer."""
    number: int
    sent_ms: int
    transaction: Transaction | None = None
    accepted: bool = False
    """A broker has confirmed it, or has delivered it to somebody."""
    confirmed_ms: int | None = None
    refused: bool = False

    @property
    def body(self) -> str:
        return f"{self.text}\n{self.draft.padding}" if self.draft.padding else self.text

    def is_intact(self, message: Message) -> bool:
        fields = {**message.properties(), "group_id": message.group_id}
        same_fields = all(fields.get(name) == self.draft.fields.get(name) for name in _KEPT_FIELDS)
        return same_fields and body_text(message) == self.body

    def barred(self) -> str:
        """Why no application may receive it, if none may."""
        if self.draft.forbidden:
            return "the access rules forbid it"
        if self.refused:
            return "its send was refused"
        return "" if self.transaction is None else self.transaction.barred


@dataclass
class Receipts:
    """What one audience has done with one message."""

    first_seen_ms: dict[str, int] = field(default_factory=dict)
    """By message id. Each run of a scheduled message has an id of its own."""
    unflagged: Counter = field(default_factory=Counter)
    """The deliveries that had no redelivered flag, by the destination that they came from."""
    unflagged_unexpired: int = 0
    """Those of them that were neither the dead letter of an expired message nor its retry."""
    poisoned: bool = False
    expired: bool = False
    """It has come as a dead letter, or as the retry of one, before it was poisoned."""
    settled: set[str] = field(default_factory=set)
    """The ids for which an acknowledgement was sent. Any other delivery must come again."""
    acknowledged: int = 0
    """The acknowledgements that a broker confirmed. Only one copy can be acknowledged, so a second is a duplicate."""


class Ledger:
    def __init__(self) -> None:
        self.sent: dict[str, Sent] = {}
        self.receipts: dict[tuple[str, str], Receipts] = defaultdict(Receipts)
        """By audience and text, in the order of first delivery."""
        self.complaints: list[str] = []
        """The faults that an application could tell on the spot."""
        self.subscribers: set[str] = set()
        """The audiences that read a topic. The others are queues."""
        self.ordered: set[str] = set()
        """The audiences whose messages have one path only."""
        self.may_repeat: dict[str, str] = {}
        """The audiences that a stated limit lets have a message twice, each with that limit."""
        self.may_repeat_flagged: dict[str, str] = {}
        """Likewise, but only with the redelivered flag."""
        self.restored_ms = 0
        """When a store was last replaced by its backup. Nothing is promised for what was sent before."""
        self.copied_ms = 0
        """When a store was copied. What was sent before may be in both brokers."""
        self.deceived_ms = 0
        """Until when a peer took a copy for the original. Before that, queue messages are only promised to arrive."""
        self.may_release = False
        """Whether a link can have been down for as long as its `inDoubtTimeout`."""

    def accept(self, sent: Sent) -> None:
        """From here on the message is owed to its audiences, and so is the rest of its transaction."""
        sent.accepted = True
        if sent.transaction is not None:
            self.commit(sent.transaction)

    def commit(self, transaction: Transaction) -> None:
        if not transaction.committed:
            transaction.committed = True
            for sent in transaction.sends:
                sent.accepted = True
            for audience, message in transaction.takes:
                self.settle(audience, message)
                self.acknowledge(audience, message)

    def see(self, audience: str, message: Message, now_ms: int) -> None:
        """An application has been handed a message."""
        sent, receipts = self.sent[text_of(message)], self.of(audience, message)
        receipts.first_seen_ms.setdefault(str(message.message_id), now_ms)
        source = message.destination.name
        has_expired = bool(message.properties().get("originalExpiration"))
        if has_expired and not (receipts.poisoned or receipts.expired):
            receipts.expired = True  # a retry starts with no flag, also if the message was seen before it expired
            receipts.unflagged[source] = max(receipts.unflagged[source] - 1, 0)
        receipts.unflagged[source] += not message.redelivery_counter
        receipts.unflagged_unexpired += not (message.redelivery_counter or has_expired)
        if not sent.is_intact(message):
            self.complaints.append(f"{sent.text} reached {audience} with a changed body or header")
        if reason := sent.barred():
            self.complaints.append(f"{sent.text} reached {audience} although {reason}")
        else:
            self.accept(sent)

    def settle(self, audience: str, message: Message) -> None:
        """An application has sent its acknowledgement."""
        self.of(audience, message).settled.add(str(message.message_id))

    def acknowledge(self, audience: str, message: Message) -> None:
        """A broker has confirmed the acknowledgement."""
        self.of(audience, message).acknowledged += 1

    def of(self, audience: str, message: Message) -> Receipts:
        return self.receipts[audience, text_of(message)]

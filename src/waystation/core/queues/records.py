"""The core's records in the store.

A store holds messages, each in a numbered queue and encoded as in OpenWire or as a patch, and records by key. Numbers
are signed, 8 bytes and big-endian. A map is encoded as OpenWire's properties are. The store's format version covers
these layouts, and those of the links' records in `network/__init__.py`.

- `broker/epoch`: How many times a broker has started on the store.
- `broker/master`: JSON: the last master's name, host, file and ports, whether it took over, and when it stopped
  cleanly.
- `store/backlog`: On PostgreSQL only, and hidden from the core: the master's epoch while there are sure to be
  messages.
- `queue/<id>`: A map: the destination, the queue's role (`queue`, `durable`, `transaction`, `prepared`, `scheduled`,
  `relay`, `retained`, or `deleted` while its messages are being removed) and its details, such as a prepared branch's
  `user`, `room` and `resenders`, the cached `selectors`, or a moving subscription's `stamp`.
- `commit/<id>`: Nothing: the transaction in that queue is committed, and is being carried out.
- `topic/<name>`: Nothing: the topic exists.
- `redelivered/<id>`: The redelivery counts in a queue, written at a clean stop. A count of 0 is a flag alone.
- `job/<number>`: How far a scheduled message has got with its repeats.
- `job-audit/<scope>/<chunk>`: As for `audit`: a subscription has had a run of a scheduled message that a link
  brought.
- `audit/<scope>/<chunk>`: An age, and a bit for each of 60 sequence numbers that a producer has used.
- `idempotency/<user's digest><digest>/0`: As for `audit`: a user has sent an idempotency key to a destination.
- `mqtt/filters/`, `mqtt/flights/`, `mqtt/user/`, `mqtt/used/`, each with `<client>`: A persistent MQTT session's
  subscriptions, its packet ids in flight and the last one used, who last opened it, and when, in decimal
  milliseconds.
- `moves/lineage/<digest>`, `moves/ended/<digest>`: A map: the lineage of a subscription that moved away, or the
  description of one that was ended.
- `moves/forgotten`: A map: the ids of the peers that an operator has forgotten.
- `moves/seen/<scope>/<chunk>`: As for `audit`: a moving subscription has had the message.
- `import/unfinished`, `import/activemq`: An import is under way, or ActiveMQ's store has the data. Either stops a
  start.
"""

from typing import Final

from librt.strings import BytesWriter, read_i64_be, write_i64_be

from waystation.model.destination import DestinationName
from waystation.model.properties import decode_map, encode_map

QUEUE_KEY: Final = b"queue/"
TOPIC_KEY: Final = b"topic/"
REDELIVERED_KEY: Final = b"redelivered/"
JOB_KEY: Final = b"job/"
EPOCH_KEY: Final = b"broker/epoch"

PLAIN: Final = "queue"
DURABLE: Final = "durable"
PREPARED: Final = "prepared"
SCHEDULED: Final = "scheduled"
DELETED: Final = "deleted"
"""A queue that is gone, while its messages are being removed. A restart goes on with that."""

REMOTE_CONSUMERS: Final = "remote_consumers"
"""A detail that the network sets on a queue which collects for consumers on other brokers."""


class QueueRecord:
    """What a stored queue is for. Subscriptions, prepared transactions and links keep messages in queues too."""

    def __init__(self, role: str, destination: DestinationName, details: dict[str, object] | None = None) -> None:
        self.role = role
        self.destination = destination
        self.details: dict[str, object] = details or {}

    def text(self, name: str) -> str:
        return str(self.details.get(name, ""))

    def number(self, name: str) -> int:
        value = self.details.get(name)
        return value if isinstance(value, int) else 0

    def blob(self, name: str) -> bytes:
        value = self.details.get(name)
        return value if isinstance(value, bytes) else b""

    def encode(self) -> bytes:
        return encode_map(
            {**self.details, "role": self.role, "kind": self.destination.kind, "name": self.destination.name}
        )


def decode_record(value: bytes) -> QueueRecord:
    details = decode_map(value)
    return QueueRecord(
        str(details.pop("role")), DestinationName(int(str(details.pop("kind"))), str(details.pop("name"))), details
    )


def pack_numbers(numbers: list[int]) -> bytes:
    packed = BytesWriter()
    for number in numbers:
        write_i64_be(packed, number)
    return packed.getvalue()


def unpack_numbers(value: bytes) -> list[int]:
    return [int(read_i64_be(value, at)) for at in range(0, len(value), 8)]


def queue_names(records: dict[bytes, bytes]) -> dict[int, str]:
    """A name for each stored queue, for people who look into a store."""
    names: dict[int, str] = {}
    for key, value in records.items():
        if key.startswith(QUEUE_KEY):
            record = decode_record(value)
            purpose = (
                f"{record.role} {record.text('client_id')}:{record.text('subscription')}"
                if record.role == DURABLE
                else record.role
            )
            names[int(key[len(QUEUE_KEY) :])] = str(record.destination) + (
                "" if record.role == PLAIN else f" ({purpose})"
            )
    return names
